//! Lays out a kernel's reservations for one launch.

mod frame;

use crate::size::Interval;
use crate::{DeviceLimits, Error, Hidden, LaunchPlan, LaunchShape, Reservation, Space};
use frame::Frame;
pub use frame::UNBOUNDED_SLOT_BYTES;

/// The largest frame kept on a GPU thread's stack. Each KiB of stack limit takes about 264 MiB of
/// an H200's memory, context-wide, so larger frames go to a scratch buffer.
pub const STACK_FRAME_LIMIT: u64 = 16 * 1024;

/// Where one reservation lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// Its start in dynamic shared memory or in the thread's frame.
    pub offset: u64,
    /// The bytes that each of its slots holds.
    pub capacity: u64,
    /// The most that a slot could have held. If the kernel can spill, that is the size of the slots
    /// that the reservation shares with others.
    pub limit: u64,
}

/// Where the reservations of one launch lie.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryLayout {
    /// One placement for each of [`LaunchPlan::reservations`].
    pub placements: Vec<Placement>,
    /// Dynamic shared memory: the bytes given at launch, then the shared reservations.
    pub shared_bytes: u64,
    /// A thread's frame. It is a multiple of 16 and of every local reservation's alignment.
    pub frame_bytes: u64,
}

impl Reservation {
    /// The distance between two slots. With several, a gap keeps the end of one out of the next.
    pub fn stride(&self, capacity: u64) -> u64 {
        let padded = capacity.saturating_add((self.slots > 1).into());
        padded.checked_next_multiple_of(self.align).unwrap_or(u64::MAX)
    }

    /// The size of all its slots.
    pub fn bytes(&self, capacity: u64) -> u64 {
        if self.slots <= 1 { capacity } else { self.stride(capacity).saturating_mul(self.slots) }
    }

    /// Whether a launch bounds its size, given what [`SizeProgram::bounded`](crate::SizeProgram::bounded) says.
    pub fn is_bounded(&self, bounded: &[bool]) -> bool {
        self.extents.iter().all(|&node| bounded[node as usize])
    }

    fn intervals(&self, sizes: &[Interval]) -> Vec<Interval> {
        self.extents.iter().map(|&node| sizes[node as usize]).collect()
    }

    fn describe(&self, extents: &[Interval]) -> String {
        let exact = extents.iter().all(|extent| extent.single().is_some());
        let shape: Vec<_> = extents.iter().map(|extent| extent.high.to_string()).collect();
        let comma = if shape.len() == 1 { "," } else { "" };
        let up_to = if exact { "" } else { "up to " };
        format!("{} of shape {up_to}({}{comma})", self.label, shape.join(", "))
    }

    /// The bytes of the largest array that any thread can ask for.
    fn largest(&self, extents: &[Interval]) -> u128 {
        let highs = extents.iter().map(|extent| extent.high.max(0) as u128);
        highs.fold(self.item_bytes.into(), u128::saturating_mul)
    }
}

impl LaunchPlan {
    /// Sizes and places every reservation, given the words of the launch's arguments.
    pub fn layout(
        &self,
        shape: &LaunchShape,
        words: &[u64],
        limits: &DeviceLimits,
    ) -> Result<MemoryLayout, Error> {
        let mut layout = MemoryLayout { shared_bytes: shape.shared_bytes, ..Default::default() };
        let shared_bytes = shape.shared_bytes.saturating_add(self.static_shared_bytes);
        if self.reservations.is_empty() && shared_bytes <= limits.shared_bytes {
            return Ok(layout);
        }
        let sizes = self.sizes.evaluate(shape, words);
        let mut frame = Frame::new(self, shape, &sizes, limits);
        for reservation in self.reservations.iter().filter(|reservation| reservation.certain) {
            if reservation.extents.iter().any(|&node| sizes[node as usize].high < 0) {
                return Err(Error::Launch(format!(
                    "{} has a negative size; check the arguments it is computed from\n{}",
                    reservation.describe(&reservation.intervals(&sizes)),
                    reservation.location
                )));
            }
        }
        let shares = |a: &Reservation, b: &Reservation| a.space == Space::Local && b.slots == 0;
        for pool in self.reservations.chunk_by(shares) {
            let first = &pool[0];
            if first.space == Space::Local {
                frame.add(pool, &mut layout.placements)?;
                continue;
            }
            let capacity = first.largest(&first.intervals(&sizes)).try_into().unwrap_or(u64::MAX);
            let offset = layout.shared_bytes.checked_next_multiple_of(first.align);
            let offset = offset.unwrap_or(u64::MAX);
            layout.shared_bytes = offset.saturating_add(first.bytes(capacity));
            layout.placements.push(Placement { offset, capacity, limit: limits.shared_bytes });
        }
        frame.finish(&mut layout);
        let shared_bytes = layout.shared_bytes.saturating_add(self.static_shared_bytes);
        if shared_bytes > limits.shared_bytes {
            let shared = self.reservations.iter().filter(|r| r.space == Space::Shared);
            let sized = shared.map(|reservation| (reservation, reservation.intervals(&sizes)));
            return Err(self.too_much_shared(shape, sized, shared_bytes, limits.shared_bytes));
        }
        Ok(layout)
    }

    fn too_much_shared<'a>(
        &self,
        shape: &LaunchShape,
        reservations: impl Iterator<Item = (&'a Reservation, Vec<Interval>)>,
        needed: u64,
        limit: u64,
    ) -> Error {
        let needed = if needed == u64::MAX { "over 2^64".into() } else { needed.to_string() };
        let mut lines = vec![format!(
            "{} needs {needed} bytes of shared memory for each block, but the device's limit is \
             {limit}; use smaller shared arrays or smaller blocks",
            self.name
        )];
        lines.extend(reservations.map(|(reservation, extents)| {
            let (what, bytes) = (reservation.describe(&extents), reservation.largest(&extents));
            format!("{what}: {bytes} bytes\n{}", reservation.location)
        }));
        let statics = self.statics.iter().filter(|fixed| fixed.space == Space::Shared);
        lines.extend(statics.map(|s| format!("{}: {} bytes\n{}", s.label, s.bytes, s.location)));
        if shape.shared_bytes > 0 {
            lines.push(format!("given at launch: {} bytes", shape.shared_bytes));
        }
        Error::Launch(lines.join("\n"))
    }
}

impl MemoryLayout {
    /// Whether a GPU must keep this launch's frames in a scratch buffer.
    pub fn needs_scratch(&self) -> bool {
        self.frame_bytes > STACK_FRAME_LIMIT
    }

    /// The word of a hidden parameter, unless it is one that only the device can give.
    pub fn word(&self, hidden: Hidden, shape: &LaunchShape) -> Option<u64> {
        match hidden {
            Hidden::HEAP | Hidden::SCRATCH_WARPS => None,
            Hidden::GivenSharedBytes => Some(shape.shared_bytes),
            Hidden::Offset(index) => Some(self.placements[index as usize].offset),
            Hidden::Capacity(index) => Some(self.placements[index as usize].capacity),
            Hidden::Limit(index) => Some(self.placements[index as usize].limit),
            Hidden::FrameBytes => Some(self.frame_bytes),
            Hidden::ErrorRecord | Hidden::KernelTag | Hidden::Scratch | Hidden::GridBarrier => None,
        }
    }
}
