//! Replaces floor division and stated bounds with ops that MLIR has.

use smallvec::smallvec;
use treadle_runtime::size::{IntOp, Relation, Sign};

use crate::Result;
use crate::draft::{IntoRegister, Op, OpKind, Register, Writer};

pub(super) fn run(writer: &mut Writer) -> Result<()> {
    for function in 0..writer.draft.functions.len() {
        writer.rewrite(function, &mut |w: &mut Writer, op: &Op| {
            Ok(match (&op.kind, op.operands.as_slice()) {
                (OpKind::Within, &[value, ..]) => smallvec![value],
                (OpKind::Int(IntOp::FloorDiv, _), &[a, b]) => smallvec![floor_divide(w, a, b).0],
                (OpKind::Int(IntOp::FloorMod, _), &[a, b]) => smallvec![floor_divide(w, a, b).1],
                _ => w.push_copy(op),
            })
        })?;
    }
    Ok(())
}

/// Python's `divmod`. The two divisors that trap on a CPU, 0 and -1, never reach the division.
fn floor_divide(w: &mut Writer, a: Register, b: Register) -> (Register, Register) {
    if let Some(divisor) = b.as_int().filter(|&divisor| divisor > 0 && divisor.count_ones() == 1) {
        return (
            w.int(IntOp::ShrSigned, a, i64::from(divisor.trailing_zeros())),
            w.and(a, divisor - 1),
        );
    }
    let successor = w.add(b, 1);
    let special = w.compare_as(Sign::Unsigned, Relation::Le, successor, 1);
    let divisor = w.select(special, 1.like(b.scalar()), b);
    let quotient = w.int(IntOp::DivSigned, a, divisor);
    let remainder = w.int(IntOp::RemSigned, a, divisor);
    let signs = w.int(IntOp::Xor, remainder, divisor);
    let (inexact, opposed) =
        (w.compare(Relation::Ne, remainder, 0), w.compare(Relation::Lt, signs, 0));
    let rounded_up = w.and(inexact, opposed);
    let (lower, wrapped, product) = (w.sub(quotient, 1), w.add(remainder, divisor), w.mul(a, b));
    let quotient = w.select(rounded_up, lower, quotient);
    (w.select(special, product, quotient), w.select(rounded_up, wrapped, remainder))
}
