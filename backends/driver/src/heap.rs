//! The memory that local arrays spill to. Kernels share it out among themselves.
//!
//! It is plain device memory, of a size fixed when it is made. Managed memory would cost nothing
//! until touched, but a kernel that touches more of it than the GPU has free can hang the GPU.
#![allow(unsafe_code)]

use cudarc::driver::sys;
use treadle_runtime::{Allocation, Error, HeapHeader, MemoryKind, Stream};

use crate::context::Current;
use crate::driver::check;
use crate::lock;

/// The variable that sets the heap's size.
const SIZE_VARIABLE: &str = "TREADLE_HEAP_BYTES";
/// Without that variable, the heap takes one part in this many of the GPU's free memory.
const DEFAULT_SHARE: u64 = 8;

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

    fn heap_bytes(&self) -> Result<u64, Error> {
        let Some(text) = std::env::var_os(SIZE_VARIABLE).filter(|text| !text.is_empty()) else {
            return Ok(self.memory_usage()?.free / DEFAULT_SHARE);
        };
        text.to_str().and_then(|text| text.parse().ok()).ok_or_else(|| {
            Error::Device(format!("{SIZE_VARIABLE} is {text:?}; set it to a whole number of bytes"))
        })
    }

    fn create_heap(&self) -> Result<Heap, Error> {
        let bytes = self.heap_bytes()?;
        let blocks = self.allocate(bytes, MemoryKind::Device)?;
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
