//! Sizes the slots of a thread's frame.
//!
//! A *pool* is a run of local reservations that are never live together, and so share their slots.
//! The first states how many slots there are, and the others state none.

use std::cell::OnceCell;

use super::{MemoryLayout, Placement, STACK_FRAME_LIMIT};
use crate::size::{Interval, UNBOUNDED_EXTENT};
use crate::{DeviceLimits, Error, Hidden, LaunchPlan, LaunchShape, Reservation, Space};

/// The largest frame of all, so that a local array never makes a launch large.
const FRAME_LIMIT: u64 = i32::MAX as u64;

/// The slot of a local reservation whose size has no useful bound. A larger array spills.
pub const UNBOUNDED_SLOT_BYTES: u64 = 1024;

/// More threads than any GPU holds at once.
const MAX_RESIDENT_THREADS: u64 = 1 << 19;

/// A frame that is being filled.
pub(super) struct Frame<'a> {
    plan: &'a LaunchPlan,
    sizes: &'a [Interval],
    /// Which sizes are bounded. Only a large array asks.
    bounded: OnceCell<Vec<bool>>,
    limits: &'a DeviceLimits,
    /// Whether the kernel has a heap, and reads the size of its slots from [`Hidden::Limit`] alone.
    /// Older artifacts and third parties' targets have none.
    can_spill: bool,
    /// How many frames exist at once.
    threads: u64,
    bytes: u64,
    align: u64,
    /// Whether an array may outgrow a slot that it cannot spill from while frames are on the stack.
    needs_scratch: bool,
}

impl<'a> Frame<'a> {
    pub fn new(
        plan: &'a LaunchPlan,
        shape: &LaunchShape,
        sizes: &'a [Interval],
        limits: &'a DeviceLimits,
    ) -> Self {
        let can_spill = plan.hidden.iter().any(|&hidden| {
            matches!(hidden, Hidden::Limit(index) if !plan.hidden.contains(&Hidden::Capacity(index)))
        });
        let threads = |blocks: u64| blocks.saturating_mul(shape.threads_per_block()).max(1);
        let threads = match limits.resident_blocks {
            Some(blocks) => threads(blocks.min(shape.block_count())),
            None if can_spill => threads(shape.block_count()).min(MAX_RESIDENT_THREADS),
            None => threads(shape.block_count()),
        };
        Self {
            plan,
            sizes,
            bounded: OnceCell::new(),
            limits,
            can_spill,
            threads,
            bytes: 0,
            align: 16,
            needs_scratch: false,
        }
    }

    /// Adds a pool's slots, and a placement for each of its reservations.
    pub fn add(&mut self, pool: &[Reservation], out: &mut Vec<Placement>) -> Result<(), Error> {
        debug_assert_eq!(pool[0].space, Space::Local);
        let (first, start) = (&pool[0], out.len());
        let most = (self.limits.scratch_bytes / self.threads).clamp(STACK_FRAME_LIMIT, FRAME_LIMIT);
        let room = most.saturating_sub(self.bytes) / first.slots.max(1);
        let offset = self.bytes.next_multiple_of(first.align);
        for reservation in pool {
            out.push(Placement {
                offset,
                capacity: self.capacity(reservation, room)?,
                limit: room,
            });
        }
        let slot = out[start..].iter().map(|place| place.capacity).max().unwrap_or(0);
        if self.can_spill {
            out[start..].iter_mut().for_each(|place| place.limit = slot);
        }
        (self.bytes, self.align) = (offset + first.bytes(slot), self.align.max(first.align));
        Ok(())
    }

    pub fn finish(self, layout: &mut MemoryLayout) {
        let least = if self.needs_scratch { STACK_FRAME_LIMIT + 1 } else { 0 };
        layout.frame_bytes = self.bytes.max(least).next_multiple_of(self.align);
    }

    /// The bytes to set aside for an array. A thread that asks for more spills, or else raises.
    fn capacity(&mut self, reservation: &Reservation, room: u64) -> Result<u64, Error> {
        let extents = reservation.intervals(self.sizes);
        let largest = reservation.largest(&extents);
        let unbounded = |extent: &Interval| extent.low <= 0 && extent.high >= UNBOUNDED_EXTENT;
        let is_exact = extents.iter().all(|extent| extent.single().is_some());
        // Data that is divided, or is of a narrow type, has a bound too, but one that says nothing.
        let is_loose = || {
            self.can_spill
                && !is_exact
                && largest > STACK_FRAME_LIMIT.into()
                && !self.is_bounded(reservation)
        };
        if largest == 0 || largest <= room.into() && !extents.iter().any(unbounded) && !is_loose() {
            return Ok(largest as u64);
        }
        // `scratch_bytes` is half of a device's memory.
        let limit = if self.can_spill { self.limits.scratch_bytes.saturating_mul(2) } else { room };
        if reservation.certain && is_exact && largest > limit.into() {
            return Err(Error::Memory(format!(
                "{} needs {largest} bytes in each of {} threads, but the limit for this launch is \
                 {limit} bytes a thread; use a smaller array or fewer threads\n{}",
                reservation.describe(&extents),
                self.threads,
                reservation.location
            )));
        }
        if self.can_spill && self.limits.resident_blocks.is_none() && !self.needs_scratch {
            self.needs_scratch = self.is_bounded(reservation);
        }
        Ok(UNBOUNDED_SLOT_BYTES)
    }

    /// Whether its size is bounded by the launch's arguments and shape.
    fn is_bounded(&self, reservation: &Reservation) -> bool {
        reservation.is_bounded(self.bounded.get_or_init(|| self.plan.sizes.bounded()))
    }
}
