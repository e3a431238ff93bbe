//! Sizes and places local and shared arrays.
//!
//! A *site* is an `Allocate` op, and a *slot* is room for one of its arrays.

mod arena;
mod by_value;
mod checks;
mod escapes;
mod induction;
mod lifetimes;
mod placement;
mod pools;
mod shapes;
mod sizes;
mod slots;
mod statics;
mod unread;

pub use by_value::run as pass_by_value;
pub use placement::run as place;
pub use shapes::run as follow_shapes;
pub use unread::run as remove_unread;

use treadle_core::analysis::Definitions;
use treadle_core::draft::{Draft, Function, OpKind, Register};
use treadle_runtime::Space;

/// The largest array that may stay in registers.
const REGISTER_BYTES: u64 = 256;

fn makes_local_arrays(draft: &Draft, function: &Function) -> bool {
    let is_local = |site: usize| draft.allocations[site].space == Space::Local;
    function.ops().any(|op| matches!(op.kind, OpKind::Allocate(site) if is_local(site)))
}

/// The pointer that another is an offset from.
fn base(definitions: &Definitions<'_>, mut pointer: Register) -> Register {
    while let Some(op) = definitions.op(pointer)
        && matches!(op.kind, OpKind::Offset(_))
    {
        pointer = op.operands[0];
    }
    pointer
}
