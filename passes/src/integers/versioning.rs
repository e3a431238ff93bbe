//! Gives a hot loop a second copy for the usual case that its indices are not negative.
//!
//! In `for k in range(offsets[row], offsets[row + 1]): values[k]`, nothing proves that `k` never
//! counts from the end. If an index is made by adding and multiplying *leaves* that are fixed
//! before an innermost loop, the loop is copied under a test that every leaf is below 2^30 and not
//! negative. Range analysis then clears the copy of its wraparound and narrows it.
//!
//! Likewise a loop that squares its counter, as a filter does with `dx * dx + dy * dy`, gets a copy
//! for leaves so small that the squares fit in 32 bits.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_core::analysis::{
    self, ControlFlow, Definition, Definitions, Loops, Ranges, Uniformities,
};
use treadle_core::draft::{
    BlockId, Edge, Function, Op, OpKind, Register, Terminator, Uniformity, Writer,
};
use treadle_runtime::size::{IntOp, Interval, Relation, Sign};

/// In a longer loop the wraparound costs too little to pay for the copy.
const MAX_OPS: usize = 160;
const SMALL_INDEX: Interval = Interval::new(0, i32::MAX as i64);
/// What the leaves are tested against. The sum of two still fits in 32 bits.
const INDEX_LEAVES: Interval = Interval::new(0, (1 << 30) - 1);
/// The same for squares. Three squares of a difference of two still fit.
const SQUARED_LEAVES: Interval = Interval::new(-(1 << 13), 1 << 13);

/// An innermost loop with one way in.
struct Loop {
    /// Its header, its other blocks, and the blocks that only lead out of it.
    blocks: Vec<BlockId>,
    entry: BlockId,
    /// The one block through which its values can reach later code.
    exit: BlockId,
    leaves: Vec<Register>,
    /// Where the leaves lie in the copy.
    usual: Interval,
}

/// Whether any loop was copied.
pub(super) fn run(writer: &mut Writer, index: usize, ranges: &Ranges, narrows: bool) -> bool {
    let function = &writer.draft.functions[index];
    let (flow, definitions) = (ControlFlow::of(function), Definitions::of(function));
    let all = Loops::of(function, &flow);
    let uniformities = LazyCell::new(|| Uniformities::of(function, &flow, &all, index == 0));
    let mut loops: Vec<_> =
        all.iter().filter_map(|found| Loop::new(found, function, &flow)).collect();
    loops.retain_mut(|found| {
        found.leaves = found.doubtful_leaves(function, &definitions, ranges);
        if found.leaves.is_empty() && narrows {
            found.usual = SQUARED_LEAVES;
            found.leaves = found.squared_leaves(function, &definitions, ranges);
        }
        // Threads that took different copies would not meet at a convergent op.
        let is_uniform = |leaf: &Register| uniformities.get(*leaf) <= Uniformity::Block;
        !found.leaves.is_empty()
            && (!found.ops(function).any(|op| op.declaration().is_convergent)
                || found.leaves.iter().all(is_uniform))
    });
    close(writer, index, &mut loops);
    loops.iter().for_each(|found| found.copy(writer, index));
    !loops.is_empty()
}

/// Makes what each loop defines for later code leave through its exit's parameters.
fn close(w: &mut Writer, index: usize, loops: &mut [Loop]) {
    let mut function = std::mem::take(&mut w.draft.functions[index]);
    let (mut loop_of_block, mut loop_of_register) = (FxHashMap::default(), FxHashMap::default());
    for (number, found) in loops.iter().enumerate() {
        loop_of_block.extend(found.blocks.iter().map(|block| (block.0, number)));
        loop_of_register.extend(found.defined(&function).map(|register| (register, number)));
    }
    let mut outside = FxHashMap::default();
    let mut rename = |register: &mut Register, user: Option<&usize>| {
        if loop_of_register.get(register).is_some_and(|home| Some(home) != user) {
            *register = *outside.entry(*register).or_insert_with(|| w.register_of(register.ty()));
        }
    };
    for (id, block) in function.blocks.iter_mut().enumerate() {
        block.registers_mut().for_each(|register| rename(register, loop_of_block.get(&id)));
    }
    loops.iter_mut().flat_map(|found| &mut found.leaves).for_each(|leaf| rename(leaf, None));
    for found in loops {
        let leaving: Vec<_> =
            found.defined(&function).filter(|r| outside.contains_key(r)).collect();
        function.blocks[found.exit.0].parameters.extend(leaving.iter().map(|old| outside[old]));
        for block in &found.blocks {
            let edges = function.blocks[block.0].terminator.parts_mut().1.iter_mut();
            let exits = edges.filter(|edge| edge.target == found.exit);
            exits.for_each(|edge| edge.arguments.extend(&leaving));
        }
    }
    w.draft.functions[index] = function;
}

impl Loop {
    fn new(natural: &analysis::Loop, function: &Function, flow: &ControlFlow) -> Option<Self> {
        let sources = |block| flow.predecessors(block).iter().map(|&(from, _)| from);
        let is_candidate = natural.is_innermost && natural.blocks.len() <= MAX_OPS;
        let (&[entry], true) = (natural.entries.as_slice(), is_candidate) else { return None };
        let terminator = |block: BlockId| &function.blocks[block.0].terminator;
        let ways_out = natural.exits(function).map(|(_, edge)| edge.target);
        let (raising, mut exits): (Vec<_>, Vec<_>) =
            ways_out.partition(|&block| matches!(terminator(block), Terminator::Raise(..)));
        let mut blocks = [natural.blocks.clone(), raising].concat();
        if exits.len() > 1 {
            // `break`, `return` and each side of an `and` leave through a block of their own.
            for exit in exits.iter_mut().filter(|exit| sources(**exit).count() == 1) {
                if let Terminator::Jump(edge) = terminator(*exit) {
                    blocks.push(std::mem::replace(exit, edge.target));
                }
            }
            // Code that can be reached without the loop reads none of its registers.
            exits.retain(|&exit| flow.dominates(natural.header, exit) && exit != natural.header);
            exits.dedup();
        }
        let &[exit] = exits.as_slice() else { return None };
        let is_simple = blocks[natural.blocks.len()..].iter().all(|&b| sources(b).count() == 1)
            && sources(exit).all(|source| blocks.contains(&source))
            && matches!(terminator(entry), Terminator::Jump(_));
        let found = Self { blocks, entry, exit, leaves: vec![], usual: INDEX_LEAVES };
        (is_simple && found.ops(function).count() <= MAX_OPS).then_some(found)
    }

    fn ops<'f>(&self, function: &'f Function) -> impl Iterator<Item = &'f Op> {
        self.blocks.iter().flat_map(|block| &function.blocks[block.0].ops)
    }

    /// The values that the header's test compares.
    fn bounds(&self, function: &Function, definitions: &Definitions<'_>) -> Vec<Register> {
        let condition = function.blocks[self.blocks[0].0].terminator.operands().first();
        // A range with a step chooses between two tests, of which the first has the bound.
        let test = condition.and_then(|&c| definitions.op(c)).and_then(|op| match op.kind {
            OpKind::Select => definitions.op(op.operands[1]),
            _ => Some(op),
        });
        test.map_or(vec![], |op| op.operands.to_vec())
    }

    /// The leaves behind the loop's bound and its squares that need 64 bits, if one of those squares
    /// depends on the counter that the bound limits.
    fn squared_leaves(
        &self,
        function: &Function,
        definitions: &Definitions<'_>,
        ranges: &Ranges,
    ) -> Vec<Register> {
        let is_square = |op: &&Op| {
            matches!(op.kind, OpKind::Int(IntOp::Mul, _))
                && op.operands[0] == op.operands[1]
                && !SMALL_INDEX.contains(ranges.interval(op.results[0]))
        };
        let (mut leaves, mut seen) = (vec![], FxHashSet::default());
        let mut collect = |register, seen: &mut _| {
            self.collect_leaves(register, function, definitions, &mut leaves, seen).is_some()
        };
        let counters = &function.blocks[self.blocks[0].0].parameters;
        let bounds = self.bounds(function, definitions);
        let is_worthwhile =
            self.ops(function).filter(is_square).all(|op| collect(op.operands[0], &mut seen))
                && counters.iter().any(|c| seen.contains(c) && bounds.contains(c))
                && bounds.iter().all(|&bound| collect(bound, &mut seen));
        leaves.retain(|&leaf| !SQUARED_LEAVES.contains(ranges.interval(leaf)));
        let is_possible = leaves.iter().all(|leaf| leaf.bits().is_none());
        if is_worthwhile && is_possible { leaves } else { vec![] }
    }

    /// The leaves behind the loop's undecided tests for a negative value, and behind its bound.
    fn doubtful_leaves(
        &self,
        function: &Function,
        definitions: &Definitions<'_>,
        ranges: &Ranges,
    ) -> Vec<Register> {
        let range = |register| ranges.interval(register);
        let counters = &function.blocks[self.blocks[0].0].parameters;
        let leaves_of = |register, must_vary: bool| {
            let (mut leaves, mut seen) = (vec![], FxHashSet::default());
            self.collect_leaves(register, function, definitions, &mut leaves, &mut seen)?;
            // LLVM moves the wraparound of an invariant index out of the loop.
            if must_vary && !counters.iter().any(|counter| seen.contains(counter)) {
                return None;
            }
            leaves.retain(|&leaf| !SMALL_INDEX.contains(range(leaf)));
            leaves
                .iter()
                .all(|&leaf| range(leaf).high > 0 && leaf.bits().is_none())
                .then_some(leaves)
        };
        let mut leaves = vec![];
        for op in self.ops(function) {
            let is_test = op.kind == OpKind::Compare(Relation::Lt, Sign::Signed)
                && op.operands[1].as_int() == Some(0);
            if is_test && range(op.results[0]).single().is_none() {
                leaves.extend(leaves_of(op.operands[0], true).unwrap_or_default());
            }
        }
        if !leaves.is_empty() {
            let bounds = self.bounds(function, definitions).into_iter();
            leaves.extend(bounds.filter_map(|bound| leaves_of(bound, false)).flatten());
        }
        leaves.sort_by_key(|leaf| leaf.index());
        leaves.dedup();
        leaves
    }

    /// Fails if the value is not made by adding and multiplying leaves.
    fn collect_leaves(
        &self,
        register: Register,
        function: &Function,
        definitions: &Definitions<'_>,
        leaves: &mut Vec<Register>,
        seen: &mut FxHashSet<Register>,
    ) -> Option<()> {
        let sources = match definitions.get(register) {
            _ if !seen.insert(register) => vec![],
            _ if !register.scalar().is_integer() || register.scalar().bits() < 32 => return None,
            Some(Definition::Op(block, _, op)) if self.blocks.contains(&block) => match op.kind {
                OpKind::Int(IntOp::Add | IntOp::Mul, _) => op.operands.to_vec(),
                OpKind::Int(IntOp::Sub, _) if self.usual.low < 0 => op.operands.to_vec(),
                OpKind::Convert(_) | OpKind::Within => vec![op.operands[0]],
                _ => return None,
            },
            Some(Definition::Parameter(block, position)) if self.blocks.contains(&block) => {
                let edges = self
                    .blocks
                    .iter()
                    .chain([&self.entry])
                    .flat_map(|b| function.blocks[b.0].terminator.edges());
                edges
                    .filter(|edge| edge.target == block)
                    .map(|edge| edge.arguments[position])
                    .collect()
            }
            _ => {
                leaves.push(register);
                vec![]
            }
        };
        sources
            .into_iter()
            .try_for_each(|source| self.collect_leaves(source, function, definitions, leaves, seen))
    }

    fn defined(&self, function: &Function) -> impl Iterator<Item = Register> {
        let blocks = self.blocks.iter().map(|block| &function.blocks[block.0]);
        let of_each =
            blocks.map(|b| b.parameters.iter().chain(b.ops.iter().flat_map(|op| &op.results)));
        of_each.flatten().copied()
    }

    fn copy(&self, w: &mut Writer, index: usize) {
        let mut function = std::mem::take(&mut w.draft.functions[index]);
        let copied: FxHashMap<_, _> =
            self.defined(&function).map(|old| (old, w.register_of(old.ty()))).collect();
        let first_copy = function.blocks.len();
        for &id in &self.blocks {
            let mut block = function.blocks[id.0].clone();
            block
                .registers_mut()
                .for_each(|register| *register = *copied.get(register).unwrap_or(register));
            for edge in block.terminator.parts_mut().1 {
                let inside = self.blocks.iter().position(|&other| other == edge.target);
                edge.target = inside.map_or(edge.target, |position| BlockId(first_copy + position));
            }
            function.blocks.push(block);
        }
        let (original, origin) = (
            function.blocks[self.entry.0].terminator.edges()[0].clone(),
            function.blocks[self.entry.0].origin,
        );
        w.draft.functions[index] = function;
        w.set_position((index, self.entry));
        w.set_origin(origin);
        let mut are_small = Register::from(true);
        for &leaf in &self.leaves {
            let Interval { low, high } = self.usual;
            let is_small = if low == 0 {
                w.compare_as(Sign::Unsigned, Relation::Le, leaf, high)
            } else {
                let (above, below) =
                    (w.compare(Relation::Ge, leaf, low), w.compare(Relation::Le, leaf, high));
                w.and(above, below)
            };
            are_small = w.and(are_small, is_small);
        }
        let usual = w.add_block(&[]).0;
        w.branch(are_small, usual, original.clone());
        w.switch_to(usual);
        w.terminate(Terminator::Jump(Edge { target: BlockId(first_copy), ..original }));
    }
}
