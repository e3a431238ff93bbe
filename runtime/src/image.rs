//! Room for a copy of a span of bytes, in which arrays keep their strides, alignment and overlaps.

use std::ops::Range;

use crate::{Allocation, Error, HostArray};

/// A byte of an image lies at the same offset from a multiple of this as its original.
const ALIGNMENT: u64 = 256;

/// Memory that stands in for a span of addresses.
pub struct Image {
    memory: Allocation,
    /// The address that the first byte of the memory stands for.
    base: u64,
}

impl Image {
    /// Allocates it, and copies nothing.
    pub fn of(
        span: Range<u64>,
        allocate: impl FnOnce(u64) -> Result<Allocation, Error>,
    ) -> Result<Self, Error> {
        let base = span.start - span.start % ALIGNMENT;
        Ok(Self { memory: allocate(span.end - base)?, base })
    }

    /// The writable counterpart of an array that lies within the span.
    pub fn view(&self, array: &HostArray) -> HostArray {
        HostArray {
            address: self.memory.address + (array.address - self.base),
            residence: self.memory.residence,
            owner: Some(self.memory.owner.clone()),
            writable: true,
            ..array.clone()
        }
    }
}
