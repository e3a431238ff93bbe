//! Keeps mutable objects in registers.
//!
//! An *object* is a local allocation of rank 0 that is initialised at once: a struct that changes,
//! or the header of a list. A *group* is a set of pointers to objects that meet in block parameters
//! and selects. If a group's pointers are only loaded from, stored to and compared, its memory
//! goes: each pointer carries a copy of its object's fields, and becomes a number that tells
//! objects apart. A store updates the copy of every pointer that is equal.
//!
//! LLVM would do this only where pointers never meet, and too late for array placement, which must
//! see the pointer to a list's items in a register to know when their memory is free.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_core::analysis::{ControlFlow, Definition, Definitions};
use treadle_core::draft::{BlockId, Draft, Function};
use treadle_core::prelude::*;

static PROMOTION: Extension = Extension {
    name: "object_promotion",
    version: env!("CARGO_PKG_VERSION"),
    requires: &[],
    install: |registry| {
        registry.pass("promote_objects", PassStage::BeforePlacement, |writer, _| run(writer));
    },
};

inventory::submit!(DefaultExtension::new(&PROMOTION));

fn run(writer: &mut Writer) -> Result<()> {
    // These are no addresses, and each round has a range of its own.
    let mut first_number = i64::MIN;
    for index in 0..writer.draft.functions.len() {
        // An object that another refers to is free to go once that one has gone.
        while let Some(groups) = Groups::find(&writer.draft, &writer.draft.functions[index]) {
            promote(writer, index, &groups, first_number)?;
            writer.simplify()?;
            first_number += 1 << 48;
        }
    }
    Ok(())
}

/// The type of each field of a group's objects, by its offset.
type Fields = BTreeMap<i64, RegisterType>;

/// The groups of a function that can be promoted.
#[derive(Default)]
struct Groups {
    /// The results of the allocations.
    objects: FxHashSet<Register>,
    group_of: FxHashMap<Register, usize>,
    fields: Vec<Fields>,
    /// For each pointer of a group and each constant offset from one: that pointer, and the offset.
    addresses: FxHashMap<Register, (Register, i64)>,
}

impl Groups {
    fn find(draft: &Draft, function: &Function) -> Option<Self> {
        let is_object = |op: &&Op| {
            matches!(op.kind, OpKind::Allocate(site)
                if draft.allocations[site].rank == 0 && draft.allocations[site].space == Space::Local)
        };
        let objects: Vec<_> = function.ops().filter(is_object).map(|op| op.results[0]).collect();
        if objects.is_empty() {
            return None;
        }
        let mut groups = Self { objects: objects.iter().copied().collect(), ..Self::default() };
        groups.connect(function, objects);
        let mut escaping = groups.check_uses(function);
        escaping.extend(groups.check_definitions(function));
        groups.group_of.retain(|_, group| !escaping.contains(group));
        groups.addresses.retain(|_, (pointer, _)| groups.group_of.contains_key(pointer));
        (!groups.group_of.is_empty()).then_some(groups)
    }

    fn connect(&mut self, function: &Function, objects: Vec<Register>) {
        let selects = function.ops().filter(|op| op.kind == OpKind::Select);
        let chosen = selects.flat_map(|op| [1, 2].map(|at| (op.operands[at], op.results[0])));
        let edges = function.blocks.iter().flat_map(|block| block.terminator.edges());
        let passed = edges.flat_map(|edge| {
            let parameters = &function.blocks[edge.target.0].parameters;
            edge.arguments.iter().copied().zip(parameters.iter().copied())
        });
        let mut neighbours = FxHashMap::<_, Vec<_>>::default();
        for (from, to) in chosen.chain(passed).filter(|(from, _)| from.bits().is_none()) {
            neighbours.entry(from).or_default().push(to);
            neighbours.entry(to).or_default().push(from);
        }
        self.fields = vec![Fields::new(); objects.len()];
        for (group, object) in objects.into_iter().enumerate() {
            let mut pending = vec![object];
            while let Some(pointer) = pending.pop() {
                self.group_of.entry(pointer).or_insert(group);
                self.addresses.insert(pointer, (pointer, 0));
                pending.extend(neighbours.remove(&pointer).unwrap_or_default());
            }
        }
    }

    fn group_at(&self, address: Register) -> Option<usize> {
        Some(self.group_of[&self.addresses.get(&address)?.0])
    }

    /// Finds the addresses and the fields, and gives the groups that are used in any other way.
    fn check_uses(&mut self, function: &Function) -> FxHashSet<usize> {
        let (mut escaping, mut as_integers) = (FxHashSet::default(), FxHashMap::default());
        for op in function.ops() {
            let is_equality = matches!(op.kind, OpKind::Compare(Relation::Eq | Relation::Ne, _));
            for (position, operand) in op.operands.iter().enumerate() {
                escaping.extend(as_integers.get(operand).filter(|_| !is_equality).copied());
                let Some(&(pointer, offset)) = self.addresses.get(operand) else { continue };
                let (group, is_whole) = (self.group_of[&pointer], pointer == *operand);
                let fields = &mut self.fields[group];
                let stays = match op.kind {
                    OpKind::Load(access) => !access.volatile && add(fields, offset, op.results[0]),
                    OpKind::Store(access) => {
                        position == 0 && !access.volatile && add(fields, offset, op.operands[1])
                    }
                    OpKind::Offset(step) if let Some(index) = op.operands[1].as_int() => {
                        let offset = offset.wrapping_add(index.wrapping_mul(step as i64));
                        self.addresses.insert(op.results[0], (pointer, offset));
                        true
                    }
                    OpKind::Convert(_) | OpKind::Bitcast => {
                        as_integers.insert(op.results[0], group);
                        is_whole
                    }
                    _ => is_whole && (is_equality || op.kind == OpKind::Select),
                };
                escaping.extend((!stays).then_some(group));
            }
        }
        for terminator in function.blocks.iter().map(|block| &block.terminator) {
            let passed = terminator.edges().iter().flat_map(|edge| &edge.arguments);
            for register in passed.chain(terminator.operands()) {
                let is_field = !self.group_of.contains_key(register);
                escaping.extend(self.group_at(*register).filter(|_| is_field));
                escaping.extend(as_integers.get(register).copied());
            }
        }
        escaping
    }

    /// The groups with a pointer to other memory, or to an object that is not initialised at once.
    fn check_definitions(&self, function: &Function) -> Vec<usize> {
        let definitions = Definitions::of(function);
        let is_sound = |pointer: Register, group: usize| match definitions.get(pointer) {
            Some(Definition::Parameter(block, _)) => block != BlockId(0),
            Some(Definition::Op(block, position, _)) if self.objects.contains(&pointer) => {
                let accesses = function.blocks[block.0].ops[position..].iter().filter_map(|op| {
                    let &(base, offset) = self.addresses.get(op.operands.first()?)?;
                    (base == pointer).then_some((&op.kind, offset))
                });
                let first = accesses.take_while(|(kind, _)| !matches!(kind, OpKind::Load(_)));
                let stores = first.filter(|(kind, _)| matches!(kind, OpKind::Store(_)));
                let offsets: FxHashSet<_> = stores.map(|(_, offset)| offset).collect();
                offsets.len() == self.fields[group].len()
            }
            _ => definitions.op(pointer).is_some_and(|op| op.kind == OpKind::Select),
        };
        let unsound = self.group_of.iter().filter(|&(&pointer, &group)| !is_sound(pointer, group));
        unsound.map(|(_, &group)| group).collect()
    }

    fn fields_of(&self, pointer: Register) -> &Fields {
        &self.fields[self.group_of[&pointer]]
    }

    /// For each block, the pointers from other blocks whose objects are still to be used.
    fn live_in(&self, function: &Function, flow: &ControlFlow) -> Vec<Vec<Register>> {
        let (definitions, mut live) =
            (Definitions::of(function), vec![vec![]; function.blocks.len()]);
        for (index, block) in function.blocks.iter().enumerate() {
            let passed = block.terminator.edges().iter().flat_map(|edge| &edge.arguments);
            let used = block.ops.iter().flat_map(|op| &op.operands).chain(passed);
            for &(pointer, _) in used.filter_map(|address| self.addresses.get(address)) {
                let Some(Definition::Op(home, ..) | Definition::Parameter(home, _)) =
                    definitions.get(pointer)
                else {
                    continue;
                };
                let mut pending = vec![BlockId(index)];
                while let Some(block) = pending.pop() {
                    if block != home && !live[block.0].contains(&pointer) {
                        live[block.0].push(pointer);
                        pending.extend(flow.predecessors(block).iter().map(|&(from, _)| from));
                    }
                }
            }
        }
        live
    }
}

/// Notes an access to a field, and says whether it agrees with the others.
fn add(fields: &mut Fields, offset: i64, value: Register) -> bool {
    let end = |(&offset, ty): (&i64, &RegisterType)| {
        offset.saturating_add(ty.bytes().unwrap_or_default() as i64)
    };
    *fields.entry(offset).or_insert(value.ty()) == value.ty()
        && fields.iter().zip(fields.keys().skip(1)).all(|(field, &next)| end(field) <= next)
}

/// The objects at one point of the function.
struct State<'g> {
    groups: &'g Groups,
    /// The number of the next object.
    counter: Register,
    /// Each live pointer's copy of the fields.
    copies: Vec<(Register, BTreeMap<i64, Register>)>,
}

impl State<'_> {
    /// The fields at a pointer of the same group as `like`. They are zero at a constant, such as
    /// null.
    fn fields(&self, pointer: Register, like: Register) -> BTreeMap<i64, Register> {
        let zeros = self.groups.fields_of(like).iter().map(|(&at, &ty)| (at, Register::zero(ty)));
        let copy = self.copies.iter().rfind(|(own, _)| *own == pointer);
        copy.map_or_else(|| zeros.collect(), |(_, fields)| fields.clone())
    }

    /// Applies an op, and gives what replaces its result, if it has one and is not kept.
    fn apply(&mut self, w: &mut Writer, op: Op) -> Option<(Register, Register)> {
        let groups = self.groups;
        let address = op.operands.first().and_then(|first| groups.addresses.get(first)).copied();
        let made =
            op.results.first().copied().filter(|result| groups.group_of.contains_key(result));
        match (&op.kind, address, made) {
            (OpKind::Load(_), Some((pointer, offset)), _) => {
                return Some((op.results[0], self.fields(pointer, pointer)[&offset]));
            }
            (OpKind::Store(_), Some((pointer, offset)), _) => {
                self.store(w, pointer, offset, op.operands[1]);
                return None;
            }
            (OpKind::Allocate(_), _, Some(object)) => {
                self.copies.push((object, self.fields(object, object)));
                self.counter = w.add(self.counter, 1);
                return Some((object, w.cast(self.counter, Sign::Unsigned, Scalar::Pointer)));
            }
            (OpKind::Select, _, Some(chosen)) => {
                let [yes, no] = [1, 2].map(|at| self.fields(op.operands[at], chosen));
                let choose = |(at, yes)| (at, w.select(op.operands[0], yes, no[&at]));
                self.copies.push((chosen, yes.into_iter().map(choose).collect()));
            }
            _ => {}
        }
        let (function, block) = w.position();
        w.draft.functions[function].blocks[block.0].ops.push(op);
        None
    }

    fn store(&mut self, w: &mut Writer, pointer: Register, offset: i64, value: Register) {
        let Groups { objects, group_of, .. } = self.groups;
        for (other, fields) in &mut self.copies {
            let are_distinct = objects.contains(other) && objects.contains(&pointer);
            if *other == pointer {
                fields.insert(offset, value);
            } else if group_of[other] == group_of[&pointer] && !are_distinct {
                let is_same = w.compare(Relation::Eq, pointer, *other);
                fields.insert(offset, w.select(is_same, value, fields[&offset]));
            }
        }
    }
}

/// Passes the state along every edge. Simplification then drops the parameters that are not needed.
fn promote(w: &mut Writer, index: usize, groups: &Groups, first_number: i64) -> Result<()> {
    let function = &w.draft.functions[index];
    let live = groups.live_in(function, &ControlFlow::of(function));
    let parameters: Vec<_> = function.blocks.iter().map(|block| block.parameters.clone()).collect();
    // Each pointer that a block starts with, and what it is on an edge with some arguments.
    let incoming = |block: usize, arguments: &[Register]| -> Vec<(Register, Register)> {
        let own = parameters[block].iter().copied().zip(arguments.iter().copied());
        let own = own.filter(|(parameter, _)| groups.group_of.contains_key(parameter));
        own.chain(live[block].iter().map(|&pointer| (pointer, pointer))).collect()
    };
    let mut replaced = FxHashMap::default();
    for (block, own) in parameters.iter().enumerate() {
        w.set_position((index, BlockId(block)));
        let mut state = State { groups, counter: first_number.like(Scalar::I64), copies: vec![] };
        if block > 0 {
            state.counter = w.register(Scalar::I64);
            let mut added = vec![state.counter];
            for (pointer, _) in incoming(block, own) {
                let fields = groups.fields_of(pointer).iter();
                let fields: BTreeMap<_, _> =
                    fields.map(|(&at, &ty)| (at, w.register_of(ty))).collect();
                added.extend(fields.values());
                state.copies.push((pointer, fields));
            }
            w.draft.functions[index].blocks[block].parameters.extend(added);
        }
        for op in std::mem::take(&mut w.draft.functions[index].blocks[block].ops) {
            w.set_origin(op.origin);
            if let Some((old, new)) = state.apply(w, op) {
                replaced.insert(old, replaced.get(&new).copied().unwrap_or(new));
            }
        }
        for edge in w.draft.functions[index].blocks[block].terminator.parts_mut().1 {
            let pointers = incoming(edge.target.0, &edge.arguments).into_iter();
            let fields = pointers.flat_map(|(own, passed)| state.fields(passed, own).into_values());
            edge.arguments.extend(std::iter::once(state.counter).chain(fields));
        }
    }
    w.rewrite_replacing(index, replaced, &mut |w: &mut Writer, op: &Op| Ok(w.push_copy(op)))
}
