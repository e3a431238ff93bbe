//! Replaces the block's size with constants, in a variant for one block shape.
//!
//! Lowerings never see these constants. They would pick other code for them, such as a chain of
//! multiplications for a power, and variants would then round differently.

use treadle_core::Result;
use treadle_core::draft::{Op, OpKind, Register, Registers, Writer};
use treadle_runtime::size::Geometry;

pub fn run(writer: &mut Writer) -> Result<()> {
    let Some(shape) = writer.draft.specialization.block else { return Ok(()) };
    let constant = |op: &Op| {
        let OpKind::Geometry(geometry, axis) = op.kind else { return None };
        let value = match (geometry, shape[usize::from(axis)]) {
            (Geometry::BlockSize, size) => size,
            (Geometry::Thread, 1) => 0,
            _ => return None,
        };
        Some(Registers::from_slice(&[Register::int(op.results[0].scalar(), value.into())]))
    };
    for function in 0..writer.draft.functions.len() {
        writer.rewrite(function, &mut |writer: &mut Writer, op: &Op| {
            Ok(constant(op).unwrap_or_else(|| writer.push_copy(op)))
        })?;
    }
    Ok(())
}
