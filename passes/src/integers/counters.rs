//! Marks the increments of 64-bit counters as not overflowing, so that a counter keeps its sign.
//!
//! A *counter* starts from a value of 32 bits and only ever has small constants added to it, as `d`
//! in `while d * d <= n: d += 1`. No loop bounds it, but it would take years to wrap.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_core::draft::{Function, OpKind, Register};
use treadle_runtime::Scalar;
use treadle_runtime::size::{IntOp, Interval};

use super::SIGNED;

const STEPS: RangeInclusive<i64> = 1..=8;

pub(super) fn mark(function: &mut Function) {
    let counters = find(function);
    for op in function.blocks.iter_mut().flat_map(|block| &mut block.ops) {
        if let OpKind::Int(IntOp::Add, no_wrap) = &mut op.kind {
            no_wrap.signed |= counters.contains(&op.results[0]);
        }
    }
}

/// Supposes that every register of the right form is a counter, and rules out those that take a
/// value from one that is not.
fn find(function: &Function) -> FxHashSet<Register> {
    let (mut counters, mut users) = (FxHashSet::default(), FxHashMap::<_, Vec<_>>::default());
    let mut suppose = |register: Register, sources: &[Register]| {
        if register.scalar() == Scalar::I64 {
            counters.insert(register);
            sources.iter().for_each(|&source| users.entry(source).or_default().push(register));
        }
    };
    for op in function.ops() {
        match (&op.kind, &op.operands[..]) {
            (OpKind::Int(IntOp::Add, _), &[value, step])
                if step.as_int().is_some_and(|step| STEPS.contains(&step)) =>
            {
                suppose(op.results[0], &[value]);
            }
            (OpKind::Select, &[_, yes, no]) => suppose(op.results[0], &[yes, no]),
            (OpKind::Convert(_), &[value]) if value.scalar() == Scalar::I32 => {
                suppose(op.results[0], &[]);
            }
            _ => {}
        }
    }
    for edge in function.blocks.iter().flat_map(|block| block.terminator.edges()) {
        let pairs = function.blocks[edge.target.0].parameters.iter().zip(&edge.arguments);
        pairs.for_each(|(&parameter, &argument)| suppose(parameter, &[argument]));
    }
    let is_small = |r: &Register| r.as_int().is_some_and(|n| SIGNED.contains(Interval::exactly(n)));
    let mut others: Vec<_> =
        users.keys().copied().filter(|r| !counters.contains(r) && !is_small(r)).collect();
    while let Some(other) = others.pop() {
        others.extend(users.get(&other).into_iter().flatten().filter(|user| counters.remove(user)));
    }
    counters
}
