//! The memory that local arrays spill to. Kernels share it out among themselves.
//!
//! It is managed memory as large as the GPU, whose pages cost nothing until a thread touches them.
#![allow(unsafe_code)]

use cudarc::driver::sys::{self, CUdevice_attribute};
use treadle_runtime::{Allocation, Error, HeapHeader, MemoryKind, Stream};

use crate::context::{Current, attribute};
use crate::driver::check;
use crate::lock;

/// The heap's share of a GPU that cannot fault pages in, as under WSL, where all of it is resident.
const RESIDENT_SHARE: u64 = 16;

pub(crate) struct Heap {
    header: Allocation,
    _blocks: Allocation,
}

impl Current {
    /// The address of the context's [`HeapHeader`]. The heap is made on first use, and kept.
    pub fn heap(&self) -> Result<u64, Error> {
        let mut heap = lock(&self.context.heap);
        match &*heap {
            Some(heap) => Ok(heap.header.address),
            None => Ok(heap.insert(self.create_heap()?).header.address),
        }
    }

    fn create_heap(&self) -> Result<Heap, Error> {
        let on_demand = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
        let share =
            if attribute(self.context.ordinal, on_demand)? == 0 { RESIDENT_SHARE } else { 1 };
        let bytes = self.context.total_bytes / share;
        let blocks = self.allocate(bytes, MemoryKind::Managed)?;
        let header = self.allocate(HeapHeader::BYTES, MemoryKind::Device)?;
        let empty = HeapHeader::new(blocks.address, bytes);
        // A stream of its own disturbs no graph capture.
        let _relaxed = self.relax_capture();
        let mut stream = std::ptr::null_mut();
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: The context is current, and the call fills its first argument.
        check(unsafe { sys::cuStreamCreate(&mut stream, flags) }, "create a stream")?;
        let (own, source) = (Stream(stream as _), (&raw const empty) as u64);
        let filled = self
            .zero(header.address, HeapHeader::BYTES as usize, own)
            .and_then(|()| self.copy_bytes(header.address, source, size_of_val(&empty) as u64, own))
            .and_then(|()| self.wait_for(own));
        // SAFETY: The stream was created above, and nothing else has it.
        unsafe { sys::cuStreamDestroy_v2(stream) };
        filled.map(|()| Heap { header, _blocks: blocks })
    }
}
