//! Keeps a kernel from writing a constant array through a pointer that the compiler has lost track
//! of, such as one loaded from a list, or that may be to a local array instead. Each such write first
//! tests its address.

use rustc_hash::FxHashSet;
use treadle_core::Result;
use treadle_core::analysis::{Provenance, Root};
use treadle_core::draft::{Op, OpKind, Register, Writer};
use treadle_runtime::Scalar;
use treadle_runtime::size::{Relation, Sign};

pub const PROBLEM: &str = "cannot write to a constant array; pass it as an argument";

/// `constants` has the index and the bytes of each global that such a pointer may point into.
pub fn insert(
    writer: &mut Writer,
    provenance: &Provenance,
    constants: &[(usize, u64)],
) -> Result<()> {
    let may_be_constant = |root: &Root| {
        *root == Root::Unknown || constants.iter().any(|&(global, _)| *root == Root::Global(global))
    };
    let needs_test = |register| provenance.roots(register).iter().any(may_be_constant);
    // The rewrite gives each result a new register, which the analysis has not seen.
    let mut renamed = FxHashSet::default();
    let mut guard = |writer: &mut Writer, op: &Op| {
        for access in op.declaration().accesses.iter().filter(|access| access.kind.writes()) {
            let pointer = op.operands[access.pointer];
            if needs_test(pointer) || renamed.contains(&pointer) {
                test(writer, pointer, constants);
            }
        }
        let results = writer.push_copy(op);
        let pairs = op.results.iter().zip(&results);
        renamed.extend(pairs.filter(|(old, _)| needs_test(**old)).map(|(_, &new)| new));
        Ok(results)
    };
    (0..writer.draft.functions.len()).try_for_each(|function| writer.rewrite(function, &mut guard))
}

fn test(writer: &mut Writer, pointer: Register, constants: &[(usize, u64)]) {
    let address = writer.cast(pointer, Sign::Unsigned, Scalar::I64);
    let mut is_constant = false.into();
    for &(global, bytes) in constants {
        let start = writer.push(OpKind::Address(global), &[], &[Scalar::Pointer])[0];
        let start = writer.cast(start, Sign::Unsigned, Scalar::I64);
        let offset = writer.sub(address, start);
        let is_inside = writer.compare_as(Sign::Unsigned, Relation::Lt, offset, bytes as i64);
        is_constant = writer.or(is_constant, is_inside);
    }
    writer.raise_if(is_constant, "TypeError", PROBLEM);
}
