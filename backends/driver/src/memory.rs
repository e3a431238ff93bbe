//! Allocates and pins memory, and finds out whose it is.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys;
use treadle_runtime::{Allocation, Error, MemoryKind, MemoryUsage, Residence, Stream};

use crate::context::{Context, Current, Handle};
use crate::driver::{check, query};
use crate::release::{Owned, Resource, blocking_drop};

/// Memory that every GPU can address.
const ANY_GPU: Residence = Residence::Gpu { stream: None, device: None };

/// What the pool keeps between launches. Mapping memory anew costs far more than a small launch.
const POOL_RESERVE_BYTES: u64 = 256 << 20;

/// The pool keeps at most this fraction of the GPU besides.
const MOST_KEPT_SHARE: u64 = 8;

/// A pool for temporaries, if the GPU has pools. The default one is left to other libraries.
pub(crate) fn create_pool(ordinal: u32) -> Option<Handle<sys::CUmemPoolHandle_st>> {
    let mut properties = MaybeUninit::<sys::CUmemPoolProps>::zeroed();
    let (properties, mut reserve) = (properties.as_mut_ptr(), POOL_RESERVE_BYTES);
    let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    // SAFETY: The other properties must be zero, and the threshold is a 64-bit integer.
    unsafe {
        (*properties).allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        (*properties).location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        (*properties).location.id = ordinal as _;
        let pool = query("create a pool", |out| sys::cuMemPoolCreate(out, properties)).ok()?;
        sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut reserve).cast());
        Some(Handle(pool))
    }
}

/// The ordinal of the GPU whose own memory holds an address.
pub(crate) fn ordinal_at(address: u64) -> Option<u32> {
    use sys::CUpointer_attribute::*;
    let mut names = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    ];
    let mut values = [0_u32; 3];
    let mut outputs = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
    // SAFETY: Each of these attributes takes at most four bytes. Any address may be asked about.
    let status = unsafe {
        sys::cuPointerGetAttributes(3, names.as_mut_ptr(), outputs.as_mut_ptr(), address)
    };
    let [memory_type, is_managed, ordinal] = values;
    let is_own = memory_type == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32 && is_managed == 0;
    (status == sys::CUresult::CUDA_SUCCESS && is_own).then_some(ordinal)
}

impl Current {
    pub fn memory_usage(&self) -> Result<MemoryUsage, Error> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: The context is current.
        check(unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) }, "measure the GPU's memory")?;
        Ok(MemoryUsage { free: free as u64, total: total as u64 })
    }

    fn residence(&self) -> Residence {
        Residence::Gpu { stream: None, device: Some(self.context.ordinal) }
    }

    pub fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<Allocation, Error> {
        self.release_backlog(Resource::is_memory);
        let _relaxed = self.relax_capture();
        let address = self.allocate_with(bytes, |out, size| match kind {
            // SAFETY: The context is current, and `out` is writable.
            MemoryKind::Device => unsafe { sys::cuMemAlloc_v2(out, size) },
            // SAFETY: As above.
            MemoryKind::Managed => unsafe {
                sys::cuMemAllocManaged(out, size, sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as _)
            },
            MemoryKind::Pinned { write_combined } => {
                let flags = sys::CU_MEMHOSTALLOC_PORTABLE
                    | sys::CU_MEMHOSTALLOC_DEVICEMAP
                    | if write_combined { sys::CU_MEMHOSTALLOC_WRITECOMBINED } else { 0 };
                // SAFETY: As above.
                unsafe { sys::cuMemHostAlloc(out.cast(), size, flags) }
            }
        })?;
        let (resource, residence) = match kind {
            MemoryKind::Device => (Resource::DeviceMemory(address), self.residence()),
            MemoryKind::Managed => (Resource::DeviceMemory(address), ANY_GPU),
            MemoryKind::Pinned { .. } => (Resource::PinnedMemory(address), ANY_GPU),
        };
        let owner = Arc::new(Owned { context: self.context, resource, bytes });
        Ok(Allocation { address, residence, owner })
    }

    /// Allocates memory for work on one stream. Drop it once that work is queued.
    pub fn allocate_temporary(&self, bytes: u64, stream: Stream) -> Result<Allocation, Error> {
        let Some(Handle(pool)) = self.context.pool else {
            return self.allocate(bytes, MemoryKind::Device);
        };
        // SAFETY: The context is current, its pool lasts for good, and `out` is writable.
        let allocate =
            |out, size| unsafe { sys::cuMemAllocFromPoolAsync(out, size, pool, stream.0 as _) };
        let address = self.allocate_with(bytes, allocate)?;
        let owner = Arc::new(Temporary { context: self.context, address, stream });
        Ok(Allocation { address, residence: self.residence(), owner })
    }

    /// Has the pool keep a scratch buffer of this size for the next launch, as a stack is kept,
    /// unless it is a large part of the GPU.
    pub fn keep_in_pool(&self, bytes: u64) {
        let Some(Handle(pool)) = self.context.pool else { return };
        let mut reserve =
            POOL_RESERVE_BYTES + bytes.min(self.context.total_bytes / MOST_KEPT_SHARE);
        let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: The pool lasts for good, and the threshold is a 64-bit integer.
        unsafe { sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut reserve).cast()) };
    }

    fn allocate_with(
        &self,
        bytes: u64,
        allocate: impl Fn(*mut u64, usize) -> sys::CUresult,
    ) -> Result<u64, Error> {
        // The driver calls other sizes invalid. An atomic update of one or two bytes accesses the
        // whole word around them.
        let size = bytes.clamp(1, 1 << 60).next_multiple_of(4) as usize;
        // SAFETY: Each of the driver's allocators fills its first argument.
        let attempt = || unsafe { query("allocate memory", |out| allocate(out, size)) };
        self.retry_after_release(attempt).map_err(|error| match (&error, self.memory_usage()) {
            (Error::Memory(_), Ok(MemoryUsage { free, total })) => Error::Memory(format!(
                "out of memory on GPU {}: cannot allocate {bytes} bytes, with {free} of {total} free",
                self.context.ordinal
            )),
            _ => error,
        })
    }

    pub fn pin(&self, span: Range<u64>) -> Result<Allocation, Error> {
        const ACTION: &str = "pin host memory";
        if span.is_empty() {
            return Ok(Allocation { address: span.start, residence: ANY_GPU, owner: Arc::new(()) });
        }
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        let (start, size) = (span.start as _, (span.end - span.start) as usize);
        // SAFETY: The driver checks that the span is mapped.
        check(unsafe { sys::cuMemHostRegister_v2(start, size, flags) }, ACTION)?;
        let owner = Arc::new(Pinned { context: self.context, start: span.start });
        // SAFETY: The span is registered, and the call fills its argument.
        let address =
            unsafe { query(ACTION, |out| sys::cuMemHostGetDevicePointer_v2(out, start, 0)) }?;
        Ok(Allocation { address, residence: ANY_GPU, owner })
    }

    pub fn zero(&self, address: u64, bytes: usize, stream: Stream) -> Result<(), Error> {
        // SAFETY: The driver checks that the bytes are its own.
        check(unsafe { sys::cuMemsetD8Async(address, 0, bytes, stream.0 as _) }, "clear memory")
    }
}

/// Stream-ordered memory: it is freed after the work queued on its stream so far.
struct Temporary {
    context: &'static Context,
    address: u64,
    stream: Stream,
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Ok(_current) = self.context.enter() {
            // SAFETY: The address came from the pool, and is freed only here.
            unsafe { sys::cuMemFreeAsync(self.address, self.stream.0 as _) };
        }
    }
}

/// Host memory that is page-locked for a while.
struct Pinned {
    context: &'static Context,
    start: u64,
}

impl Drop for Pinned {
    fn drop(&mut self) {
        blocking_drop(self.context, |current| {
            let _ = current.wait_until_idle();
            // SAFETY: The span was registered, and no queued work uses it.
            unsafe { sys::cuMemHostUnregister(self.start as _) };
        });
    }
}
