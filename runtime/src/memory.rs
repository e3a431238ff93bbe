//! Memory that a device hands out.
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::Arc;

use crate::{DType, Error, HostArray, Owner, Residence};

/// The alignment of every allocation, which is CUDA's.
const ALIGNMENT: u64 = 256;

/// Who can address an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// The device alone.
    Device,
    /// The host, and the device across the bus. Copies to and from it do not block.
    Pinned {
        /// Whether it bypasses the host's caches: faster for the device to read, slow for the host.
        write_combined: bool,
    },
    /// Both: the driver moves its pages on demand.
    Managed,
}

/// A block of memory.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// Its start, as the device sees it.
    pub address: u64,
    /// Where it is.
    pub residence: Residence,
    /// Frees it when the last clone is dropped.
    pub owner: Owner,
}

impl Allocation {
    /// Zeroed memory from the host's heap.
    pub fn on_heap(bytes: u64) -> Result<Self, Error> {
        // SAFETY: `calloc` takes any size. It zeroes large blocks lazily, which `alloc_zeroed`
        // does not at this alignment.
        let start = unsafe { libc::calloc(1, bytes.saturating_add(ALIGNMENT) as usize) } as u64;
        if start == 0 {
            return Err(Error::Memory(format!("out of memory: cannot allocate {bytes} bytes")));
        }
        let address = start.next_multiple_of(ALIGNMENT);
        Ok(Self { address, residence: Residence::Host, owner: Arc::new(HeapBlock(start)) })
    }

    /// A C-ordered array at its start.
    pub fn into_array(self, dtype: DType, shape: &[i64]) -> HostArray {
        HostArray {
            address: self.address,
            strides: HostArray::c_strides(shape, dtype.size()),
            shape: shape.into(),
            dtype,
            writable: true,
            residence: self.residence,
            owner: Some(self.owner),
        }
    }
}

/// The [`Owner`] of memory whose allocator reuses it only in the order of the array's own stream, as
/// PyTorch's and CuPy's do. A device that orders that stream after its work need not hold on to it.
pub struct StreamOrdered(pub Box<dyn Any + Send + Sync>);

/// The [`Owner`] of memory whose library works on streams that it does not reveal, as JAX does.
/// Before writing such memory a device waits for all its work, and afterwards for the write.
pub struct Unordered(Box<dyn Any + Send + Sync>);

impl Unordered {
    /// Wraps what keeps the memory alive.
    pub fn new(owner: impl Any + Send + Sync) -> Self {
        Self(Box::new(owner))
    }

    /// What it wraps.
    pub fn inner(&self) -> &(dyn Any + Send + Sync) {
        &*self.0
    }
}

struct HeapBlock(u64);

impl Drop for HeapBlock {
    fn drop(&mut self) {
        // SAFETY: The address came from `calloc`, and is freed only here.
        unsafe { libc::free(self.0 as *mut _) }
    }
}

/// The size of a device's memory in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUsage {
    /// What is not in use.
    pub free: u64,
    /// All of it.
    pub total: u64,
}

impl MemoryUsage {
    /// That of the host's physical memory.
    pub fn of_host() -> Self {
        // SAFETY: `sysconf` has no preconditions.
        let read = |name| unsafe { libc::sysconf(name) }.max(0) as u64;
        let page = read(libc::_SC_PAGESIZE);
        Self { free: page * read(libc::_SC_AVPHYS_PAGES), total: page * read(libc::_SC_PHYS_PAGES) }
    }
}
