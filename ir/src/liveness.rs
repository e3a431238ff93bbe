//! Whether a value is still needed at some point of a function.

use rustc_hash::FxHashSet;

use crate::{Function, Instruction, Value};

impl Function {
    /// Whether some path from the instruction with an `index` in a `block` goes on to use a value
    /// without defining it again. It walks those paths, so it is for the occasional question.
    pub fn is_live_after(&self, value: Value, block: usize, index: usize) -> bool {
        self.is_used_after(value, block, index, |_| true)
    }

    /// As [`is_live_after`](Self::is_live_after), but of the instructions that use the value only
    /// some count.
    pub fn is_used_after(
        &self,
        value: Value,
        block: usize,
        index: usize,
        counts: impl Fn(&Instruction) -> bool,
    ) -> bool {
        let (mut pending, mut seen) = (vec![(block, index + 1)], FxHashSet::default());
        'paths: while let Some((block, first)) = pending.pop() {
            let block = &self.blocks[block];
            for instruction in &block.instructions[first..] {
                if instruction.result == value {
                    continue 'paths;
                }
                if instruction.op.operands().contains(&value) && counts(instruction) {
                    return true;
                }
            }
            if block.terminator.operand() == Some(value) {
                return true;
            }
            for edge in block.terminator.edges() {
                let target = edge.target.index();
                if edge.arguments.contains(&value) {
                    return true;
                }
                if !self.blocks[target].parameters.contains(&value) && seen.insert(target) {
                    pending.push((target, 0));
                }
            }
        }
        false
    }
}
