//! Cheaper integer arithmetic, from the ranges that values are known to lie in.

mod addresses;
mod counters;
mod division;
mod maxima;
mod narrow;
mod parameters;
mod versioning;

pub use narrow::run;
use treadle_runtime::size::Interval;

/// What 32 bits hold with a sign.
const SIGNED: Interval = Interval::new(i32::MIN as i64, i32::MAX as i64);
/// What they hold without one.
const UNSIGNED: Interval = Interval::new(0, u32::MAX as i64);
