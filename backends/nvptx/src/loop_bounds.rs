//! Keeps LLVM from making the bound of a loop such as `range(x - r, x + r + 1)` inclusive.
//!
//! It turns `i < last + 1` into `i <= last` if the sum is marked as not overflowing. It then forgets
//! that the counter does not overflow either, unless that starts at a constant, and so each unrolled
//! iteration computes its own addresses. Without the mark they differ by immediate offsets.

use std::collections::HashSet;

use treadle_core::analysis::{ControlFlow, Loop, Loops};
use treadle_core::draft::{Function, NoWrap, OpKind, Register};
use treadle_runtime::size::{IntOp, Relation};

pub fn keep_exclusive(function: &mut Function) {
    let loops = Loops::of(function, &ControlFlow::of(function));
    let innermost = loops.iter().filter(|found| found.is_innermost);
    let bounds: HashSet<_> = innermost.filter_map(|found| bound(found, function)).collect();
    for op in function.blocks.iter_mut().flat_map(|block| &mut block.ops) {
        if let OpKind::Int(IntOp::Add, no_wrap) = &mut op.kind
            && op.operands[1].as_int() == Some(1)
            && bounds.contains(&op.results[0])
        {
            *no_wrap = NoWrap::default();
        }
    }
}

/// What a loop's header compares its counter with, unless the counter starts at a constant.
fn bound(found: &Loop, function: &Function) -> Option<Register> {
    let header = &function.blocks[found.header.0];
    let condition = header.terminator.operands().first()?;
    let test = header.ops.iter().find(|op| op.results.contains(condition))?;
    let (OpKind::Compare(Relation::Lt, _), &[counter, bound]) = (&test.kind, &test.operands[..])
    else {
        return None;
    };
    let position = header.parameters.iter().position(|&parameter| parameter == counter)?;
    let mut entering = function.blocks[found.entries.first()?.0].terminator.edges().iter();
    let start = entering.find(|edge| edge.target == found.header)?.arguments[position];
    start.bits().is_none().then_some(bound)
}
