//! Where the local and shared arrays of one launch lie, for people to read.

use std::fmt;

use crate::{LaunchPlan, LaunchShape, Location, MemoryLayout, Reservation, Space};

/// The local and shared memory of one launch.
#[derive(Clone, Debug)]
pub struct MemoryReport {
    /// The arrays: first those of constant size, then those sized by the launch.
    pub arrays: Vec<MemoryUse>,
    /// The shared memory of a block.
    pub shared_bytes: u64,
    /// The local memory of a thread, before any is promoted to registers.
    pub local_bytes: u64,
    /// Whether local arrays are in a scratch buffer and not on the stack.
    pub uses_scratch: bool,
}

/// One array of a [`MemoryReport`].
#[derive(Clone, Debug)]
pub struct MemoryUse {
    /// What it is.
    pub label: String,
    /// Where it is made.
    pub location: Option<Location>,
    /// Who sees it.
    pub space: Space,
    /// Its place in its space. The assembler may reorder the arrays of constant size, and local
    /// arrays that are never live together may have the same place.
    pub offset: u64,
    /// Its size, with all its slots.
    pub bytes: u64,
}

impl MemoryReport {
    /// The report of a launch that has been laid out.
    pub fn new(
        plan: &LaunchPlan,
        shape: &LaunchShape,
        layout: &MemoryLayout,
        uses_scratch: bool,
    ) -> Self {
        let fixed = plan.statics.iter().map(|fixed| MemoryUse {
            label: fixed.label.clone(),
            location: Some(fixed.location.clone()),
            space: fixed.space,
            offset: fixed.offset,
            bytes: fixed.bytes,
        });
        let given = (shape.shared_bytes > 0).then(|| MemoryUse {
            label: "shared memory given at launch".into(),
            location: None,
            space: Space::Shared,
            offset: plan.static_shared_bytes,
            bytes: shape.shared_bytes,
        });
        let mut slots = 1;
        let reserved =
            plan.reservations.iter().zip(&layout.placements).map(|(reservation, place)| {
                slots = if reservation.slots == 0 { slots } else { reservation.slots };
                MemoryUse {
                    label: reservation.label.clone(),
                    location: Some(reservation.location.clone()),
                    space: reservation.space,
                    offset: plan.static_bytes(reservation.space) + place.offset,
                    bytes: Reservation { slots, ..reservation.clone() }.bytes(place.capacity),
                }
            });
        Self {
            arrays: fixed.chain(given).chain(reserved).collect(),
            shared_bytes: plan.static_bytes(Space::Shared) + layout.shared_bytes,
            local_bytes: plan.static_bytes(Space::Local) + layout.frame_bytes,
            uses_scratch,
        }
    }
}

impl fmt::Display for MemoryReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let home = if self.uses_scratch { ", in a scratch buffer" } else { "" };
        write!(
            f,
            "{} shared bytes a block; {} local bytes a thread{home}",
            self.shared_bytes, self.local_bytes
        )?;
        for array in &self.arrays {
            write!(f, "\n{}: {} bytes at offset {}", array.label, array.bytes, array.offset)?;
            array.location.iter().try_for_each(|location| write!(f, "\n{location}"))?;
        }
        Ok(())
    }
}
