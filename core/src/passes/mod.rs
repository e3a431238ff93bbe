//! The passes between lowering and the back end, in the order that [`finish`] runs them.

mod access;
mod block_shape;
mod contract;
mod definitions;
mod expand;
mod hidden;
mod memory;
mod narrow;
mod ranges;
mod simplify;
mod sizes;
mod slots;
mod verify;
mod versioning;

use crate::draft::{Draft, Writer};
use crate::{Compiler, Result, TargetInfo};

/// Runs every pass, leaving a draft with no early op.
pub(crate) fn finish(mut writer: Writer, compiler: &Compiler, target: TargetInfo) -> Result<Draft> {
    verify::run(&writer.draft)?;
    contract::run(&mut writer, compiler)?;
    block_shape::run(&mut writer)?;
    writer.simplify()?;
    access::run(&mut writer)?;
    memory::run(&mut writer)?;
    narrow::run(&mut writer, target)?;
    expand::run(&mut writer)?;
    writer.simplify()?;
    contract::restrain_fastmath(&mut writer, compiler)?;
    hidden::run(&mut writer)?;
    Ok(writer.draft)
}
