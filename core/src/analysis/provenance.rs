//! Which memory each pointer may point into: its *roots*.
//!
//! This is a forward data-flow analysis. A pointer has the roots of what it is an offset from, and
//! where pointers meet, their roots join. All calls of a recursive function share one answer.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::draft::{Draft, Function, HIDDEN_PARAMETER, Op, OpKind, Register};

/// A piece of memory that pointers are derived from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Root {
    /// The kernel's parameter with this index.
    Parameter(usize),
    /// The allocation site with this index. Once arrays are placed, only a checked kernel has these.
    Site(usize),
    /// The global with this index.
    Global(usize),
    /// A stack slot or the thread's frame, which no other thread can reach.
    Stack,
    /// Memory that the launch supplies through a hidden parameter.
    Hidden,
    /// The memory at this constant address. Only [`Provenance::with_addresses`] gives it.
    Address(u64),
    /// Any memory: the pointer was loaded, computed from an integer or passed by an unknown caller.
    Unknown,
}

type Roots = SmallVec<[Root; 2]>;

/// A scalar of a function's result: the function's index, and the scalar's offset in bytes.
type ResultPart = (usize, i64);

/// The roots of every pointer in a function or a draft.
#[derive(Default)]
pub struct Provenance {
    roots: FxHashMap<Register, Roots>,
    /// The addresses at which a function stores its result, and from which its callers load it.
    result_addresses: FxHashMap<Register, ResultPart>,
    returned: FxHashMap<ResultPart, Roots>,
    /// The pointers that `Allocated` ops mark as the start of an array, which inherit no other root.
    arrays: FxHashSet<Register>,
    /// Whether a constant address has a root of its own in `roots`.
    has_addresses: bool,
    has_changed: bool,
}

impl Provenance {
    /// Analyses one function. Pointers from its callers and its callees are unknown.
    pub fn of(function: &Function, is_kernel: bool) -> Self {
        let mut known = Self::default();
        known.mark_arrays(function.ops());
        for (index, &parameter) in function.parameters().iter().enumerate() {
            known.add(parameter, &[if is_kernel { Root::Parameter(index) } else { Root::Unknown }]);
        }
        known.solve(|known| known.propagate(function))
    }

    /// Analyses every function, following pointers into calls and out of them.
    pub fn across_calls(draft: &Draft) -> Self {
        Self::default().of_draft(draft)
    }

    /// Like [`across_calls`](Self::across_calls), but a constant address is a [`Root::Address`] and
    /// not unknown. Two of those may be the same memory, or that of a parameter.
    pub fn with_addresses(draft: &Draft) -> Self {
        let mut known = Self { has_addresses: true, ..Self::default() };
        let blocks = draft.functions.iter().flat_map(|function| &function.blocks);
        let edges = blocks.flat_map(|block| block.terminator.edges());
        let operands = draft.ops().flat_map(|op| op.operands.iter());
        for &register in operands.chain(edges.flat_map(|edge| edge.arguments.iter())) {
            if let Some(address) = register.bits().filter(|&address| address != 0) {
                known.add(register, &[Root::Address(address)]);
            }
        }
        known.of_draft(draft)
    }

    fn of_draft(self, draft: &Draft) -> Self {
        let mut known = Self { result_addresses: result_addresses(draft), ..self };
        known.mark_arrays(draft.ops());
        for (index, &parameter) in draft.functions[0].parameters().iter().enumerate() {
            known.add(parameter, &[Root::Parameter(index)]);
        }
        known.solve(|known| {
            draft.functions.iter().for_each(|function| known.propagate(function));
            draft.ops().for_each(|op| known.propagate_between_functions(draft, op));
        })
    }

    /// The roots of a register. The null pointer has none, nor has what is not a pointer.
    pub fn roots(&self, register: Register) -> &[Root] {
        match register.bits() {
            Some(1..) if register.ty().holds_address() && !self.has_addresses => &[Root::Unknown],
            _ => self.roots.get(&register).map_or(&[], |roots| roots),
        }
    }

    fn mark_arrays<'a>(&mut self, ops: impl Iterator<Item = &'a Op>) {
        for op in ops {
            if let OpKind::Allocated(site) = op.kind {
                join(self.roots.entry(op.operands[0]).or_default(), &[Root::Site(site)]);
                self.arrays.insert(op.operands[0]);
            }
        }
    }

    fn solve(mut self, step: impl Fn(&mut Self)) -> Self {
        loop {
            self.has_changed = false;
            step(&mut self);
            if !self.has_changed {
                return self;
            }
        }
    }

    fn propagate(&mut self, function: &Function) {
        for block in &function.blocks {
            let gives_pointer = |op: &&Op| op.results.iter().any(|r| r.ty().holds_address());
            for op in block.ops.iter().filter(gives_pointer) {
                let roots = self.roots_of_results(op);
                op.results.iter().for_each(|&result| self.add(result, &roots));
            }
            for edge in block.terminator.edges() {
                self.pass(&edge.arguments, &function.blocks[edge.target.0].parameters);
            }
        }
    }

    fn roots_of_results(&self, op: &Op) -> Roots {
        let mut roots: Roots = match op.kind {
            OpKind::Load(_) => {
                return match self.result_addresses.get(&op.operands[0]) {
                    Some(part) => self.returned.get(part).cloned().unwrap_or_default(),
                    None => smallvec![Root::Unknown],
                };
            }
            OpKind::Offset(_) | OpKind::Select => smallvec![],
            OpKind::Allocate(site) => smallvec![Root::Site(site)],
            OpKind::Address(global) => smallvec![Root::Global(global)],
            OpKind::StackSlot { .. } | OpKind::Frame(_) => smallvec![Root::Stack],
            OpKind::Hidden(_) => smallvec![Root::Hidden],
            _ if op.named(HIDDEN_PARAMETER).is_some() => smallvec![Root::Hidden],
            _ if let Some(operand) = op.declaration().points_into => {
                return Roots::from_slice(self.roots(op.operands[operand]));
            }
            _ => smallvec![Root::Unknown],
        };
        roots.extend(op.operands.iter().flat_map(|&operand| self.roots(operand)).copied());
        roots
    }

    fn propagate_between_functions(&mut self, draft: &Draft, op: &Op) {
        match op.kind {
            OpKind::Call(callee) => self.pass(&op.operands, draft.functions[callee].parameters()),
            OpKind::Store(_) if let Some(&part) = self.result_addresses.get(&op.operands[0]) => {
                let roots = Roots::from_slice(self.roots(op.operands[1]));
                self.has_changed |= join(self.returned.entry(part).or_default(), &roots);
            }
            _ => {}
        }
    }

    fn pass(&mut self, arguments: &[Register], parameters: &[Register]) {
        for (&argument, &parameter) in arguments.iter().zip(parameters) {
            let roots = Roots::from_slice(self.roots(argument));
            self.add(parameter, &roots);
        }
    }

    fn add(&mut self, register: Register, roots: &[Root]) {
        if register.ty().holds_address() && !self.arrays.contains(&register) {
            self.has_changed |= join(self.roots.entry(register).or_default(), roots);
        }
    }
}

/// Adds roots to a set, and says whether any was new.
fn join(set: &mut Roots, roots: &[Root]) -> bool {
    let before = set.len();
    for root in roots {
        if !set.contains(root) {
            set.push(*root);
        }
    }
    set.len() > before
}

/// A call's first operand points to a slot that holds nothing but that call's result.
fn result_addresses(draft: &Draft) -> FxHashMap<Register, ResultPart> {
    let mut addresses = FxHashMap::default();
    for op in draft.ops() {
        if let (&OpKind::Call(callee), Some(&slot)) = (&op.kind, op.operands.first()) {
            addresses.insert(slot, (callee, 0));
            addresses.insert(draft.functions[callee].parameters()[0], (callee, 0));
        }
    }
    for op in draft.ops() {
        if let (&OpKind::Offset(step), &[base, index]) = (&op.kind, op.operands.as_slice())
            && let Some((&(callee, 0), index)) = addresses.get(&base).zip(index.as_int())
        {
            addresses.insert(op.results[0], (callee, index * step as i64));
        }
    }
    addresses
}
