//! `cuda.cg.this_grid().sync()`: a barrier across the grid. Using it makes the launch cooperative.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_core::prelude::*;

use crate::operands::fixed;
use crate::ops::{barrier, fence};
use crate::threads::axes;

/// The group of all threads, and its barrier.
pub static COOPERATIVE_GROUPS: Extension =
    Extension { name: "cooperative_groups", version: crate::VERSION, requires: &[], install };

inventory::submit!(&COOPERATIVE_GROUPS);

/// The type of `cuda.cg.this_grid()`. It takes no scalars.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct GridGroupType;

#[typetag::serde(name = "grid_group")]
impl TypeKind for GridGroupType {}

impl fmt::Display for GridGroupType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GridGroup")
    }
}

fn install(registry: &mut Registry) {
    registry.model(|_: &GridGroupType| Ok(Model::new()));
    let name = "cuda.cg.this_grid";
    registry.define([name], name, fixed(&[], GridGroupType.into()), |_, call| call.returns([]));
    registry.template([keys::method("sync")], "grid.sync", |query| {
        query.exactly::<1>()?[0].require::<GridGroupType>()?;
        Ok(Signature::returning(Type::none()))
    });
    registry.lowering("grid.sync", |b, call| {
        barrier(b);
        let leads = is_first(b, Geometry::Thread);
        b.if_then(leads, meet_other_blocks)?;
        barrier(b);
        call.returns([])
    });
    registry.lowering_for("cpu", "grid.sync", |b, call| {
        let counter = b.hidden(Hidden::GridBarrier);
        call.returns(b.external("__treadle_grid_sync", Effects::Synchronizes, &[counter], None))
    });
}

fn is_first(b: &mut Builder<'_>, geometry: Geometry) -> Register {
    let [x, y, z] = axes(b, geometry);
    let any = [y, z].into_iter().fold(x, |any, place| b.or(any, place));
    b.compare(Relation::Eq, any, 0)
}

/// What the blocks add to a counter sums to 2^31, so the last to arrive flips its top bit and leaves
/// the others zero for the next time.
fn meet_other_blocks(b: &mut Builder<'_>) -> Result<()> {
    let counter = b.hidden(Hidden::GridBarrier);
    let [x, y, z] = axes(b, Geometry::GridSize);
    let blocks = [y, z].into_iter().fold(x, |blocks, size| b.mul(blocks, size));
    let remainder = b.sub(Register::int(Scalar::I32, (1 << 31) + 1), blocks);
    let first = is_first(b, Geometry::Block);
    let share = b.select(first, remainder, 1);
    fence(b, FenceScope::Device);
    let arrival = b.atomic(AtomicOp::Add, counter, &[share]);
    let unflipped = |b: &mut Builder<'_>, _: &[Register]| {
        let now = b.load_with(counter, Scalar::I32, MemoryAccess { align: 4, volatile: true });
        let changed = b.int(IntOp::Xor, now, arrival);
        Ok(b.compare(Relation::Ge, changed, 0))
    };
    b.while_loop(&[], unflipped, |_, _| Ok(vec![]))?;
    fence(b, FenceScope::Device);
    Ok(())
}
