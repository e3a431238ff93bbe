//! Finds a warp its frames in the scratch buffer.
//!
//! The buffer has room for as many warps as the GPU holds at once. In a larger launch a warp
//! *claims* its room: it sets that room's word to the number of its lanes, each of which takes one
//! off as it ends. The search starts at the warp's place in the hardware, which is nearly always
//! free, though PTX does not promise that it is unique.

use treadle_core::Result;
use treadle_core::draft::{AtomicOp, Emit, GenericOp, Register, Writer};
use treadle_runtime::size::{Geometry, IntOp, Relation, Sign};
use treadle_runtime::{Hidden, Scalar};

use super::{fence, int32, linear, widen};
use crate::expand::hidden;

const WARP_SIZE: i64 = 32;
const MAX_WARPS_PER_MULTIPROCESSOR: i64 = 64;

/// The frames of the thread's warp.
#[derive(Clone, Copy)]
pub struct Frames {
    pub start: Register,
    pub lane: Register,
    /// How many there are: 32, unless the whole block has fewer threads.
    pub lanes: Register,
    /// The word that holds the warp's claim, or null if the launch needs no claims.
    pub claim: Register,
}

impl Frames {
    /// The thread's frame, if they lie one after another.
    pub fn contiguous(self, w: &mut Writer, frame_bytes: Register) -> Register {
        let offset = w.mul(self.lane, frame_bytes);
        w.offset(self.start, offset, 1)
    }
}

/// Every thread must run this, at the start of the kernel.
pub fn claim(w: &mut Writer, frame_bytes: Register) -> Result<Frames> {
    let (buffer, rooms) = (hidden(w, Hidden::Scratch)?, hidden(w, Hidden::SCRATCH_WARPS)?);
    let (thread, threads) = linear(w, Geometry::Thread, Geometry::BlockSize);
    let (block, blocks) = linear(w, Geometry::Block, Geometry::GridSize);
    let (lane, lanes) = (w.and(thread, WARP_SIZE - 1), w.min(threads, WARP_SIZE));
    let rounded_up = w.add(threads, WARP_SIZE - 1);
    let [warp, warps] = [thread, rounded_up].map(|n| w.int(IntOp::DivUnsigned, n, WARP_SIZE));
    let (room_bytes, launched) = (w.mul(lanes, frame_bytes), w.mul(blocks, warps));
    let must_claim = w.compare(Relation::Gt, launched, rooms);
    let found = w.if_else(
        must_claim,
        |w| {
            let end = w.mul(rooms, room_bytes);
            let (words, first_lane) = (w.offset(buffer, end, 1), w.sub(thread, lane));
            let rest = w.sub(threads, first_lane);
            let present = w.min(rest, WARP_SIZE);
            let [rooms, present] = [rooms, present].map(|n| w.cast(n, Sign::Unsigned, Scalar::I32));
            let leads = w.compare(Relation::Eq, lane, 0);
            let room =
                w.if_else(leads, |w| search(w, words, rooms, present), |_| Ok(vec![int32(0)]))?;
            let absent = w.sub(int32(WARP_SIZE), present);
            let mask = w.int(IntOp::ShrUnsigned, int32(-1), absent);
            let shuffle =
                GenericOp::intrinsic("llvm.nvvm.shfl.sync.idx.i32", 4).result(Scalar::I32);
            let room = w.generic(shuffle, &[mask, room[0], int32(0), int32(WARP_SIZE - 1)])[0];
            fence(w);
            let room = widen(w, room);
            Ok(vec![room, w.offset(words, room, 4)])
        },
        |w| {
            let before = w.mul(block, warps);
            Ok(vec![w.add(before, warp), Register::zero(Scalar::Pointer)])
        },
    )?;
    let offset = w.mul(found[0], room_bytes);
    Ok(Frames { start: w.offset(buffer, offset, 1), lane, lanes, claim: found[1] })
}

/// Claims the first free room for this many lanes, and gives its index.
fn search(
    w: &mut Writer,
    words: Register,
    rooms: Register,
    lanes: Register,
) -> Result<Vec<Register>> {
    let [multiprocessor, warp] = ["smid", "warpid"].map(|name| {
        let read = GenericOp::intrinsic(&format!("llvm.nvvm.read.ptx.sreg.{name}"), 0);
        w.generic(read.result(Scalar::I32), &[])[0]
    });
    let before = w.mul(multiprocessor, MAX_WARPS_PER_MULTIPROCESSOR);
    let place = w.add(before, warp);
    let first = w.int(IntOp::RemUnsigned, place, rooms);
    w.while_loop(
        &[first],
        |w, room| {
            let word = w.offset(words, room[0], 4);
            let holders = w.atomic(AtomicOp::CompareExchange, word, &[int32(0), lanes]);
            Ok(w.compare(Relation::Ne, holders, 0))
        },
        |w, room| {
            let next = w.add(room[0], 1);
            Ok(vec![w.int(IntOp::RemUnsigned, next, rooms)])
        },
    )
}

/// Gives up the thread's part of a claim.
pub fn release(w: &mut Writer, claim: Register) -> Result<()> {
    let has_claim = w.compare(Relation::Ne, claim, Register::zero(Scalar::Pointer));
    w.if_then(has_claim, |w| {
        fence(w);
        w.atomic(AtomicOp::Add, claim, &[int32(-1)]);
        Ok(())
    })
}
