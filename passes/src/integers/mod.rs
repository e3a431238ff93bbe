//! Cheaper integer arithmetic, from the ranges that values are known to lie in.

mod narrow;
mod versioning;

pub use narrow::run;
