//! Atomic updates of local memory, for which a GPU has no instruction.
//!
//! No other thread can reach that memory, so a load and a store do the same. Where a pointer may
//! be local or not, the kernel asks at run time.

use std::collections::HashMap;

use treadle_core::Result;
use treadle_core::analysis::{Provenance, Root};
use treadle_core::draft::{
    AtomicOp, Draft, Effects, Emit, GenericOp, Op, OpKind, Register, Writer,
};
use treadle_runtime::Scalar;
use treadle_runtime::size::{IntOp, Relation, Sign};

/// Whether the address of an atomic update is in local memory.
#[derive(Clone, Copy)]
pub enum Locality {
    Always,
    Sometimes,
}

/// The atomic updates that may be of local memory, by their results. The parameters of a function
/// that foreign code calls can point anywhere.
pub fn find(draft: &Draft, is_launched: bool) -> HashMap<Register, Locality> {
    let atomics = || draft.ops().filter(|op| matches!(op.kind, OpKind::Atomic(_)));
    let is_local_memory = |op: &Op| matches!(op.kind, OpKind::StackSlot { .. } | OpKind::Frame(_));
    if atomics().next().is_none() || is_launched && !draft.ops().any(is_local_memory) {
        return HashMap::new();
    }
    let provenance = Provenance::across_calls(draft);
    let may_be_local = |root: &Root| match root {
        Root::Global(_) | Root::Hidden => false,
        Root::Parameter(_) => !is_launched,
        _ => true,
    };
    let classify = |op: &Op| {
        let roots = provenance.roots(op.operands[0]);
        let locality = if roots == [Root::Stack] { Locality::Always } else { Locality::Sometimes };
        roots.iter().any(may_be_local).then_some((op.results[0], locality))
    };
    atomics().filter_map(classify).collect()
}

/// Writes an update, and gives the old value.
pub fn update(
    writer: &mut Writer,
    atomic: AtomicOp,
    operands: &[Register],
    locality: Locality,
) -> Result<Register> {
    let (pointer, values) = (operands[0], &operands[1..]);
    let is_local = match locality {
        Locality::Always => true.into(),
        Locality::Sometimes => {
            let test = GenericOp::intrinsic("llvm.nvvm.isspacep.local", 1);
            writer.generic(test.result(Scalar::Bool).effects(Effects::Pure), &[pointer])[0]
        }
    };
    let plainly = |writer: &mut Writer| {
        let old = writer.load(pointer, values[0].scalar());
        let new = updated(writer, atomic, old, values);
        writer.store(pointer, new);
        Ok(vec![old])
    };
    Ok(writer
        .if_else(is_local, plainly, |writer| Ok(vec![writer.atomic(atomic, pointer, values)]))?[0])
}

fn updated(writer: &mut Writer, atomic: AtomicOp, old: Register, values: &[Register]) -> Register {
    let value = values[0];
    match atomic {
        AtomicOp::Add => writer.add(old, value),
        AtomicOp::And => writer.and(old, value),
        AtomicOp::Or => writer.or(old, value),
        AtomicOp::Xor => writer.int(IntOp::Xor, old, value),
        AtomicOp::Min(Sign::Signed) => writer.min(old, value),
        AtomicOp::Max(Sign::Signed) => writer.max(old, value),
        AtomicOp::Min(Sign::Unsigned) => writer.int(IntOp::MinUnsigned, old, value),
        AtomicOp::Max(Sign::Unsigned) => writer.int(IntOp::MaxUnsigned, old, value),
        AtomicOp::Increment => {
            let is_below = writer.compare_as(Sign::Unsigned, Relation::Lt, old, value);
            let next = writer.add(old, 1);
            writer.select(is_below, next, 0)
        }
        AtomicOp::Decrement => {
            // Zero wraps round to the greatest integer, so it too gives `value`.
            let previous = writer.sub(old, 1);
            writer.int(IntOp::MinUnsigned, previous, value)
        }
        AtomicOp::Exchange => value,
        AtomicOp::CompareExchange => {
            let is_expected = writer.compare(Relation::Eq, old, value);
            writer.select(is_expected, values[1], old)
        }
    }
}
