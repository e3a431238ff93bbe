//! Places the arrays of constant size, while their space has room.

use treadle_core::draft::{Draft, Register};
use treadle_runtime::{Reservation, STACK_FRAME_LIMIT, Space, StaticAllocation};

use super::REGISTER_BYTES;
use super::lifetimes::Interference;
use super::placement::Home;

/// CUDA's limit on static shared memory.
const STATIC_SHARED_LIMIT: u64 = 48 << 10;
/// Half of CUDA's limit on a thread's stack.
const STATIC_LOCAL_LIMIT: u64 = 256 << 10;
/// Arrays this large are aligned to it, so that neighbouring elements load as one vector.
pub(super) const VECTOR_BYTES: u64 = 16;

/// The alignment of a constant array, which lets it be viewed as any type that fits in it.
pub(super) fn natural_alignment(bytes: u64, least: u64) -> u64 {
    least.max(1 << bytes.clamp(1, VECTOR_BYTES).ilog2())
}

pub(super) struct Statics<'a> {
    pub interference: &'a Interference,
    pub shareable: Vec<SharedSlot>,
    /// Whether a large local array may go to the frame instead, and so to a scratch buffer. A GPU
    /// reserves its stack for every thread that it can hold, however few are launched.
    pub has_frame: bool,
}

/// A stack slot that arrays of its size take in turn.
pub(super) struct SharedSlot {
    home: Home,
    bytes: u64,
    align: u64,
    offset: u64,
    sites: Vec<usize>,
}

impl Statics<'_> {
    /// The home of the allocation with this site and result, if its sizes are constants that fit.
    pub fn place(
        &mut self,
        draft: &mut Draft,
        request: &Reservation,
        (site, result): (usize, Register),
        sizes: &[Register],
    ) -> Option<Home> {
        let times =
            |bytes: u64, size: &Register| bytes.checked_mul(size.as_int()?.try_into().ok()?);
        let capacity = sizes.iter().try_fold(request.item_bytes, times)?;
        let align = natural_alignment(capacity, draft.allocations[site].align);
        let bytes = Reservation { align, ..request.clone() }.bytes(capacity);
        let (plan, space) = (&mut draft.plan, request.space);
        let (label, location) = (request.label.clone(), request.location.clone());
        let listed = |offset| StaticAllocation { label, location, space, bytes, offset };

        // Sharing would keep a small array out of registers, and hide its site from the checker.
        let can_share = space == Space::Local
            && request.slots == 1
            && bytes > REGISTER_BYTES
            && !draft.options.check;
        let is_free = |slot: &&mut SharedSlot| {
            (slot.bytes, slot.align) == (bytes, align)
                && slot.sites.iter().all(|&other| !self.interference.between(site, other))
        };
        if let Some(slot) = self.shareable.iter_mut().find(is_free).filter(|_| can_share) {
            // The plan's last array of a space marks its end.
            let same =
                plan.statics.iter().rposition(|s| (s.space, s.offset) == (space, slot.offset));
            plan.statics.insert(same? + 1, listed(slot.offset));
            slot.sites.push(site);
            return Some(slot.home);
        }

        let offset = plan.static_bytes(space).next_multiple_of(align);
        let limit = match space {
            Space::Shared => STATIC_SHARED_LIMIT,
            Space::Local if self.has_frame && bytes > REGISTER_BYTES => STACK_FRAME_LIMIT,
            Space::Local => STATIC_LOCAL_LIMIT,
        };
        let end = offset.checked_add(bytes).filter(|&end| end <= limit)?;
        if space == Space::Shared {
            // Dynamic shared memory starts at the next multiple.
            plan.static_shared_bytes = end.next_multiple_of(VECTOR_BYTES);
        }
        plan.statics.push(listed(offset));
        let home = Home::Static { capacity, bytes, align, first: result };
        if can_share {
            self.shareable.push(SharedSlot { home, bytes, align, offset, sites: vec![site] });
        }
        Some(home)
    }
}
