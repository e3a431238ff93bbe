//! Whether a value is still needed at some point of a function.

use rustc_hash::FxHashSet;

use crate::{Function, Value};

impl Function {
    /// Whether some path from the instruction with an `index` in a `block` goes on to use a value
    /// without defining it again. It walks those paths, so it is for the occasional question.
    pub fn is_live_after(&self, value: Value, block: usize, index: usize) -> bool {
        let (mut pending, mut seen) = (vec![(block, index + 1)], FxHashSet::default());
        'paths: while let Some((block, first)) = pending.pop() {
            let block = &self.blocks[block];
            for instruction in &block.instructions[first..] {
                if instruction.result == value {
                    continue 'paths;
                }
                if instruction.op.operands().contains(&value) {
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
