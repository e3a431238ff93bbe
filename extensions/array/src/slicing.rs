//! What a slice selects from one axis, by Python's rules.

use treadle_builtins::SliceType;
use treadle_core::prelude::*;

use crate::Array;

/// The indices that a slice selects.
pub struct Selected {
    /// The first of them.
    pub start: Register,
    /// How many there are.
    pub length: Register,
    /// The distance from one to the next.
    pub step: Register,
}

/// What a slice selects from an axis of some extent.
pub fn resolve(b: &mut Builder<'_>, slice: &Value, extent: Register) -> Result<Selected> {
    let [start, stop, step] = slice.ty.require::<SliceType>()?.parts(&slice.registers);
    let [zero, one] = [0, 1].map(|value| Register::int(Scalar::I64, value));
    let step = step.unwrap_or(one);
    let stands_still = b.compare(Relation::Eq, step, 0);
    b.raise_if(stands_still, "ValueError", "slice step cannot be zero");

    // Going backwards, both ends of the axis lie one lower.
    let backwards = b.compare(Relation::Lt, step, 0);
    let low = b.select(backwards, (-1).like(Scalar::I64), zero);
    let high = b.add(extent, low);
    let mut end = |given: Option<Register>, if_backwards, if_forwards| match given {
        Some(index) => clamp(b, index, extent, low, high),
        None => b.select(backwards, if_backwards, if_forwards),
    };
    let (first, last) = (end(start, high, low), end(stop, low, high));
    let (ahead, behind, reversed) = (b.sub(last, first), b.sub(first, last), b.negate(step));
    let (distance, pace) =
        (b.select(backwards, behind, ahead), b.select(backwards, reversed, step));
    let mut length = b.max(distance, 0);
    if pace != one {
        let rounded_up = b.add(length, pace);
        let rounded_up = b.sub(rounded_up, 1);
        length = b.int(IntOp::DivUnsigned, rounded_up, pace);
    }
    length = Array::extent(b, length);
    if let (Some(start), Some(stop), true) = (start, stop, step == one) {
        length = at_most_the_difference(b, length, start, stop);
    }
    Ok(Selected { start: first, length, step })
}

/// Selects, unlike `min` and `max`, give the host no bound: a local array as long as a slice that
/// depends on data is not given room for the whole of the sliced array.
fn clamp(
    b: &mut Builder<'_>,
    index: Register,
    extent: Register,
    low: Register,
    high: Register,
) -> Register {
    let (negative, wrapped) = (b.compare(Relation::Lt, index, 0), b.add(index, extent));
    let (before, beyond) =
        (b.compare(Relation::Lt, wrapped, low), b.compare(Relation::Gt, index, high));
    let (from_end, from_start) = (b.select(before, low, wrapped), b.select(beyond, high, index));
    b.select(negative, from_end, from_start)
}

/// Lets the host see that `a[i : i + n]` is at most `n` long, whatever `i` is.
fn at_most_the_difference(
    b: &mut Builder<'_>,
    length: Register,
    start: Register,
    stop: Register,
) -> Register {
    let (least, difference) = (b.min(start, stop), b.sub(stop, start));
    let (wraps, difference) = (b.compare(Relation::Lt, least, 0), b.max(difference, 0));
    let most = b.select(wraps, i64::MAX.like(Scalar::I64), difference);
    b.within(length, 0, most)
}
