//! Finds where a list can be changed in place.
//!
//! A list of fixed length is a value, so `items += more` gives a new one. That is Python's result
//! only if the old list is *unshared*: this function made it, nothing has kept a reference to it,
//! and nothing reads it afterwards. Such operators are renamed here, and the others make their list
//! growable.

use rustc_hash::FxHashSet;
use treadle_ir::{Constant, Function, Op, Value, names};

/// The functions whose result never refers to their argument.
const READERS: [&str; 8] = ["len", "sum", "min", "max", "any", "all", "tuple", "print"];

pub(super) fn mark_unshared(function: &mut Function) {
    let (mut lists, mut readers) = (FxHashSet::default(), FxHashSet::default());
    for block in 0..function.blocks.len() {
        for index in 0..function.blocks[block].instructions.len() {
            let instruction = &function.blocks[block].instructions[index];
            let result = instruction.result;
            let (name, operands) = match &instruction.op {
                Op::Apply(name, operands) => (&**name, operands),
                Op::Constant(Constant::Symbol(name)) if READERS.contains(&&**name) => {
                    readers.insert(result);
                    continue;
                }
                _ => continue,
            };
            match name {
                names::LIST | names::STARRED_TARGET => {}
                "operator.add" | "operator.mul" if operands.iter().any(|o| lists.contains(o)) => {}
                "operator.iadd" | "operator.imul"
                    if lists.contains(&operands[0])
                        && !is_kept(function, operands[0], &readers)
                        && !function.is_live_after(operands[0], block, index) =>
                {
                    let unshared = match name {
                        "operator.iadd" => names::EXTEND_UNSHARED,
                        _ => names::REPEAT_UNSHARED,
                    };
                    let renamed = Op::Apply(unshared.into(), operands.clone());
                    function.blocks[block].instructions[index].op = renamed;
                }
                _ => continue,
            }
            lists.insert(result);
        }
    }
}

/// Whether another value may refer to a list.
fn is_kept(function: &Function, list: Value, readers: &FxHashSet<Value>) -> bool {
    let keeps = |op: &Op| match op {
        Op::Apply(name, _) => {
            [names::TUPLE, names::LIST, names::VARIABLES, names::PRESENT, names::CONVERT]
                .contains(&&**name)
        }
        Op::Call(callee, _) => !readers.contains(callee),
        _ => true,
    };
    function.blocks.iter().any(|block| {
        block.instructions.iter().any(|i| keeps(&i.op) && i.op.operands().contains(&list))
            || block.terminator.edges().iter().any(|edge| edge.arguments.contains(&list))
    })
}
