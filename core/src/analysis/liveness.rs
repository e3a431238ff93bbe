//! Whether a register is live at a point.
//!
//! Each question is answered by walking back from the register's uses towards its definition, so it
//! takes time that depends only on how long the register lives.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ControlFlow, Definition, Definitions};
use crate::draft::{BlockId, Function, Register};

/// A block, and the position of an op in it. The terminator comes after every op.
pub type ProgramPoint = (BlockId, usize);

/// The uses of each register of a function.
pub struct Liveness<'f> {
    flow: &'f ControlFlow,
    definitions: &'f Definitions<'f>,
    uses: FxHashMap<Register, Vec<ProgramPoint>>,
}

impl<'f> Liveness<'f> {
    /// Finds the uses in a function's reachable blocks.
    pub fn of(
        function: &Function,
        flow: &'f ControlFlow,
        definitions: &'f Definitions<'f>,
    ) -> Self {
        let mut uses = FxHashMap::<_, Vec<_>>::default();
        for &id in &flow.order {
            let block = &function.blocks[id.0];
            let of_ops = block.ops.iter().map(|op| op.operands.as_slice());
            let of_edges = block.terminator.edges().iter().map(|edge| edge.arguments.as_slice());
            let all = of_ops.chain([block.terminator.operands()]).chain(of_edges);
            for (position, operands) in all.enumerate() {
                for &register in operands.iter().filter(|register| register.bits().is_none()) {
                    uses.entry(register).or_default().push((id, position.min(block.ops.len())));
                }
            }
        }
        Self { flow, definitions, uses }
    }

    /// The registers that are used anywhere, in no order.
    pub fn used(&self) -> impl Iterator<Item = Register> {
        self.uses.keys().copied()
    }

    /// Where a register is used.
    pub fn uses(&self, register: Register) -> &[ProgramPoint] {
        self.uses.get(&register).map_or(&[], Vec::as_slice)
    }

    /// Whether a register is defined before a point, and some path from there uses that value.
    pub fn is_live(&self, register: Register, (block, position): ProgramPoint) -> bool {
        let home = match self.definitions.get(register) {
            Some(Definition::Op(home, at, _)) if home != block || at < position => home,
            Some(Definition::Parameter(home, _)) => home,
            _ => return false,
        };
        if !self.flow.dominates(home, block) {
            return false;
        }
        let uses = self.uses(register);
        if uses.iter().any(|&(user, at)| user == block && at >= position) {
            return true;
        }
        let mut worklist: Vec<_> = uses.iter().map(|&(user, _)| user).collect();
        let mut seen = FxHashSet::from_iter([home]);
        while let Some(live_in) = worklist.pop() {
            if seen.insert(live_in) {
                let sources = self.flow.predecessors(live_in).iter().map(|&(from, _)| from);
                if sources.clone().any(|from| from == block) {
                    return true;
                }
                worklist.extend(sources);
            }
        }
        false
    }
}
