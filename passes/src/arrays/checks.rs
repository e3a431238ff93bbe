//! The checks that a kernel makes of an array's size, with their messages.

use treadle_core::Message;
use treadle_core::draft::{AllocationSite, IntoRegister, Register, Writer};
use treadle_runtime::size::Relation;
use treadle_runtime::{Hidden, Scalar};

use super::sizes::Varies;

/// Raises if a shape is negative or past its bounds. Gives its bytes, at most `i64::MAX`.
pub(super) fn check_shape(
    w: &mut Writer,
    site: &AllocationSite,
    extents: &[Register],
    bounds: &[Register],
) -> Register {
    let [mut negative, mut empty, mut overflows, mut beyond] = [Register::from(false); 4];
    let mut bytes = (site.item_bytes as i64).like(Scalar::I64);
    for (axis, &extent) in extents.iter().enumerate() {
        let (is_negative, is_zero) =
            (w.compare(Relation::Lt, extent, 0), w.compare(Relation::Eq, extent, 0));
        let (product, too_large) = w.multiply_sizes(bytes, extent);
        (negative, empty) = (w.or(negative, is_negative), w.or(empty, is_zero));
        (bytes, overflows) = (product, w.or(overflows, too_large));
        if let Some(&bound) = bounds.get(axis) {
            let exceeds = w.compare(Relation::Gt, extent, bound);
            beyond = w.or(beyond, exceeds);
        }
    }
    let overflows = w.select(empty, false.into(), overflows);
    let bytes = w.select(overflows, i64::MAX.like(Scalar::I64), bytes);
    let subject = Message::from(format!("{} of shape ", site.label())).shape(extents);
    w.raise_if(
        negative,
        "ValueError",
        subject.clone().text(" has a negative size; check the values it is computed from"),
    );
    let message = subject
        .text(" needs ")
        .number(bytes)
        .text(" bytes and exceeds its max_shape of ")
        .shape(bounds);
    w.raise_if(beyond, "ValueError", message.text("; give a larger max_shape"));
    bytes
}

/// The start of the message of a `MemoryError`.
pub(super) fn needs(site: &AllocationSite, extents: &[Register], bytes: Register) -> Message {
    let subject = Message::from(format!("{} of shape ", site.label())).shape(extents);
    subject.text(" needs ").number(bytes).text(" bytes")
}

/// Raises if an array that has no heap to spill to is larger than its reservation.
pub(super) fn check_room(
    w: &mut Writer,
    needs: Message,
    bytes: Register,
    index: u32,
    varies: Varies,
) {
    let capacity = w.hidden(Hidden::Capacity(index));
    let (limit, advice) = match varies {
        Varies::Loop | Varies::Data => (
            capacity,
            "; its size is not known at launch, so state a bound with cuda.local.array(..., max_shape=...)",
        ),
        Varies::Thread | Varies::Block => {
            (capacity, "; use fewer threads, or state a bound with max_shape=")
        }
        Varies::Launch => (
            w.hidden(Hidden::Limit(index)),
            " in this launch; use a smaller array or fewer threads",
        ),
    };
    let too_large = w.compare(Relation::Gt, bytes, capacity);
    w.raise_if(
        too_large,
        "MemoryError",
        needs.text(", but its limit is ").number(limit).text(advice),
    );
}
