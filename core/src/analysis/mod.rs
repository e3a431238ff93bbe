//! Facts about a draft's functions, for passes and back ends. Each analysis is computed on demand,
//! and describes the function as it was then: compute it again after a change.
//!
//! | Analysis | Answers |
//! |---|---|
//! | [`ControlFlow`] | Block order, predecessors and dominance |
//! | [`Definitions`] | Which op or block defines a register |
//! | [`Loops`] | The natural loops and their nesting |
//! | [`Liveness`] | Whether a register is still needed at a point |
//! | [`Provenance`] | Which memory a pointer may point into |
//! | [`Uniformities`] | Which threads have the same value in a register |
//! | [`Ranges`] | The interval that an integer lies in |

mod definitions;
mod liveness;
mod loops;
mod provenance;
mod ranges;
mod uniformity;

pub use crate::draft::ControlFlow;
pub use definitions::{Definition, Definitions};
pub use liveness::{Liveness, ProgramPoint};
pub use loops::{Loop, Loops};
pub use provenance::{Provenance, Root};
pub use ranges::{RangeFacts, Ranges};
pub use uniformity::Uniformities;
