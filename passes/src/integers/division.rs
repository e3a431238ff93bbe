//! Floor division and modulo by a divisor that is not negative, as unsigned division.

use treadle_core::draft::{IntoRegister, Register, Writer};
use treadle_runtime::Scalar;
use treadle_runtime::size::{IntOp, Interval, Relation, Sign};

use super::UNSIGNED;

/// The dividends that fit in 32 bits once the negative ones are complemented.
const NARROW_DIVIDENDS: Interval = Interval::new(-(1 << 32), u32::MAX as i64);

/// Whether [`floor`] applies to operands in these intervals, and beats the general expansion.
pub(super) fn is_cheaper(left: Interval, right: Interval) -> bool {
    match right.single() {
        _ if right.low < 0 => false,
        _ if left.low >= 0 => true,
        Some(divisor) => divisor.count_ones() != 1,
        // LLVM divides 64-bit values in 32 bits if they turn out to be small, but not after an `xor`.
        None => NARROW_DIVIDENDS.contains(left) && UNSIGNED.contains(right),
    }
}

/// `a // b` or `a % b`, given their intervals. Both give zero where `b` is zero.
///
/// For a negative `a`, `a // b` is `~(~a // b)`, and `a % b` is `~(~a % b) + b`.
pub(super) fn floor(
    w: &mut Writer,
    op: IntOp,
    [a, b]: [Register; 2],
    [left, right]: [Interval; 2],
    narrows: bool,
) -> Register {
    let wide = a.scalar();
    // All divisors above the dividend give the same result, so the greatest of 32 bits stands for them.
    let (b, right) =
        if narrows && left.low >= 0 && left.high < UNSIGNED.high && right.high > UNSIGNED.high {
            (w.min(b, UNSIGNED.high), Interval::new(right.low.min(UNSIGNED.high), UNSIGNED.high))
        } else {
            (b, right)
        };
    let fits = NARROW_DIVIDENDS.contains(left) && UNSIGNED.contains(right);
    let width = if narrows && fits && wide == Scalar::I64 { Scalar::I32 } else { wide };
    let [dividend, b] = [a, b].map(|operand| w.cast(operand, Sign::Signed, width));
    // All ones if `a` is negative.
    let sign = if left.low >= 0 {
        0.like(width)
    } else {
        let signed = if Interval::of(width).contains(left) { dividend } else { a };
        let sign = w.int(IntOp::ShrSigned, signed, i64::from(signed.scalar().bits()) - 1);
        w.cast(sign, Sign::Signed, width)
    };
    let dividend = w.int(IntOp::Xor, dividend, sign);
    let divisor = if right.low > 0 { b } else { w.int(IntOp::MaxUnsigned, b, 1) };
    if op == IntOp::FloorMod {
        let remainder = w.int(IntOp::RemUnsigned, dividend, divisor);
        let (flipped, period) = (w.int(IntOp::Xor, remainder, sign), w.and(divisor, sign));
        let remainder = w.add(flipped, period);
        return w.cast(remainder, Sign::Unsigned, wide);
    }
    let quotient = w.int(IntOp::DivUnsigned, dividend, divisor);
    let result = if Interval::of(width).contains(left) || left.low >= 0 { width } else { wide };
    let (quotient, sign) =
        (w.cast(quotient, Sign::Unsigned, result), w.cast(sign, Sign::Signed, result));
    let mut quotient = w.int(IntOp::Xor, quotient, sign);
    if right.low == 0 {
        let by_zero = w.compare(Relation::Eq, b, 0);
        quotient = w.select(by_zero, 0.like(result), quotient);
    }
    w.cast(
        quotient,
        if Interval::of(result).contains(left) { Sign::Signed } else { Sign::Unsigned },
        wide,
    )
}
