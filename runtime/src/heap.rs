//! The heap that local arrays spill to on a GPU, as compiled kernels and the driver both see it.
//!
//! It is counted in *units*, and a block is named by the number of its first unit. Unit 0 is not
//! used, so that 0 can mean no block. Artifacts hold code that depends on this layout.

/// The start of the memory that [`Hidden::HEAP`](crate::Hidden::HEAP) points to. The heads of the
/// free lists follow it, one 64-bit word each, and are zero at first.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HeapHeader {
    /// The address of unit 0.
    pub base: u64,
    /// The number of the last unit.
    pub units: u64,
    /// How many units have been cut into blocks.
    pub top: u64,
    /// How many blocks are in use. It is negative while a thread empties the free lists.
    pub blocks_in_use: i64,
}

impl HeapHeader {
    /// The size and the alignment of a unit.
    pub const UNIT_BYTES: u64 = 1024;
    /// The size classes, four for each power of two.
    pub const CLASSES: u64 = 128;
    /// The most free lists of one class. Threads use different ones, so that they seldom contend.
    pub const LISTS_PER_CLASS: u64 = 4096;
    /// The size of the header with its free lists.
    pub const BYTES: u64 = size_of::<Self>() as u64 + 8 * Self::CLASSES * Self::LISTS_PER_CLASS;

    /// The header of an empty heap in these bytes.
    pub fn new(address: u64, bytes: u64) -> Self {
        let base = address.next_multiple_of(Self::UNIT_BYTES);
        let units = (bytes / Self::UNIT_BYTES).saturating_sub(2).min(i32::MAX as u64);
        Self { base, units, top: 0, blocks_in_use: 0 }
    }
}
