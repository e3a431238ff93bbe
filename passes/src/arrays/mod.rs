//! Sizes and places local and shared arrays.

mod placement;
mod sizes;
mod slots;

pub use placement::run;
