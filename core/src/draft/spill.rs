//! The op that moves a local array to the heap when it has outgrown its slot.

use serde::{Deserialize, Serialize};
use treadle_runtime::Scalar;

use super::{Attribute, Effects, GenericOp, Op, OpDeclaration, Register, Writer};

const SPILL: &str = "treadle.spill";

/// The constant part of a request for heap memory. The back end replaces the op.
///
/// Its operands are the slot that is too small, the bytes needed, and the *survivors*: the live
/// pointers that may point into memory from earlier requests with the same `pool`. The rest of that
/// memory is reused, and all is freed when the thread ends. The result is the address, or null if
/// the device is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spill {
    /// Names the arrays that take turns in the same memory.
    pub pool: u32,
    /// The alignment of the address, from 16 to 1024.
    pub align: u64,
}

impl Spill {
    /// A request for one of a pool's arrays.
    pub fn new(pool: u32, align: u64) -> Self {
        Self { pool, align }
    }
}

impl Writer {
    /// Writes a [`Spill`]. Analyses take its result to point into the slot, as both are private.
    pub fn spill(
        &mut self,
        spill: Spill,
        slot: Register,
        bytes: Register,
        survivors: &[Register],
    ) -> Register {
        let op = GenericOp::new(SPILL)
            .attribute("request", Attribute::encode(&spill))
            .declare(&OpDeclaration::new(Effects::Reads).pointing_into(0));
        self.generic(op.result(Scalar::Pointer), &[&[slot, bytes], survivors].concat())[0]
    }
}

impl Op {
    /// Its request, if it is a [`Spill`].
    pub fn spill(&self) -> Option<Spill> {
        self.named(SPILL)?.get("request")?.decode()
    }
}
