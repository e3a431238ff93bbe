//! Which threads have the same value in a register, when they compute it together.
//!
//! This is a forward data-flow analysis, repeated until nothing changes. A result varies as its op
//! declares, or else as its operands do. A block parameter also varies with the branches that decide
//! which edge reaches it, and that of a loop's header with the branches that leave the loop, since
//! threads that leave at different iterations keep different values. The answer is conservative.

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_runtime::size::Geometry;

use super::{ControlFlow, Loops};
use crate::draft::{BlockId, Function, Op, OpKind, Register, Terminator, Uniformity};

/// The uniformity of each register of a function.
pub struct Uniformities(FxHashMap<Register, Uniformity>);

impl Uniformities {
    /// Analyses a function. The parameters of a kernel are the same in every thread.
    pub fn of(function: &Function, flow: &ControlFlow, loops: &Loops, is_kernel: bool) -> Self {
        let mut known = Self(FxHashMap::default());
        for &parameter in function.parameters().iter().filter(|_| !is_kernel) {
            known.raise(parameter, Uniformity::Thread);
        }
        let deciders: Vec<_> = flow
            .order
            .iter()
            .map(|&block| deciding_conditions(function, flow, loops, block))
            .collect();
        loop {
            let mut has_changed = false;
            for (&id, conditions) in flow.order.iter().zip(&deciders) {
                let (block, control) = (&function.blocks[id.0], known.least(conditions));
                for &(from, side) in flow.predecessors(id) {
                    let edge = &function.blocks[from.0].terminator.edges()[side];
                    for (&parameter, &passed) in block.parameters.iter().zip(&edge.arguments) {
                        has_changed |= known.raise(parameter, control.max(known.get(passed)));
                    }
                }
                for op in block.ops.iter().filter(|op| !op.results.is_empty()) {
                    let own = known.of_results(op);
                    op.results.iter().for_each(|&result| has_changed |= known.raise(result, own));
                }
            }
            if !has_changed {
                return known;
            }
        }
    }

    /// The largest group of threads in which a register is known to be the same.
    pub fn get(&self, register: Register) -> Uniformity {
        self.0.get(&register).copied().unwrap_or(Uniformity::Grid)
    }

    fn least(&self, registers: &[Register]) -> Uniformity {
        registers.iter().map(|&register| self.get(register)).max().unwrap_or(Uniformity::Grid)
    }

    fn of_results(&self, op: &Op) -> Uniformity {
        match op.kind {
            OpKind::Geometry(Geometry::Thread, _) => Uniformity::Thread,
            OpKind::Geometry(Geometry::Block, _) => Uniformity::Block,
            _ => op.declaration().uniformity.unwrap_or_else(|| self.least(&op.operands)),
        }
    }

    /// Notes that a register may vary as much as this, and says whether that is news.
    fn raise(&mut self, register: Register, uniformity: Uniformity) -> bool {
        let is_news = uniformity > self.get(register);
        if is_news {
            self.0.insert(register, uniformity);
        }
        is_news
    }
}

/// The conditions of the branches that can give threads different values of a block's parameters.
fn deciding_conditions(
    function: &Function,
    flow: &ControlFlow,
    loops: &Loops,
    block: BlockId,
) -> Vec<Register> {
    let terminator = |block: BlockId| &function.blocks[block.0].terminator;
    let branches: Vec<_> = match loops.around(block) {
        _ if function.blocks[block.0].parameters.is_empty() => vec![],
        Some(own) if own.header == block && own.entries.len() == 1 && own.latches.len() == 1 => {
            // A thread that raises computes nothing more.
            let goes_on = |target| !matches!(terminator(target), Terminator::Raise(..));
            own.exits(function)
                .filter(|(_, edge)| goes_on(edge.target))
                .map(|(from, _)| from)
                .collect()
        }
        _ => {
            // Every block between the immediate dominator and this one.
            let mut seen: FxHashSet<_> = flow.immediate_dominator(block).into_iter().collect();
            let mut worklist = vec![block];
            while let Some(later) = worklist.pop() {
                let sources = flow.predecessors(later).iter().map(|&(from, _)| from);
                worklist.extend(sources.filter(|&from| seen.insert(from)));
            }
            seen.into_iter().collect()
        }
    };
    let conditions = branches.into_iter().filter_map(|branch| match terminator(branch) {
        Terminator::Branch(condition, _) => Some(*condition),
        _ => None,
    });
    conditions.collect()
}
