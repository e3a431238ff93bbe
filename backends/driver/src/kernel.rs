//! A kernel loaded on a GPU, and what the driver knows of it.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUdevice_attribute, CUfunction_attribute as Attribute};
use treadle_runtime::{Error, Hidden, HostArray, LaunchPlan, Owner};

use crate::context::{Context, Current, Handle, attribute};
use crate::driver::{check, query};
use crate::release::{Owned, Resource};
use crate::{CudaDevice, LoadOptions, lock};

/// What a kernel's machine code uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelAttributes {
    /// The registers of a thread.
    pub registers: u32,
    /// The local memory of a thread, run-time-sized arrays left out.
    pub local_bytes: u64,
    /// The static shared memory of a block.
    pub shared_bytes: u64,
    /// Constant memory.
    pub constant_bytes: u64,
    /// The largest block that it can be launched with.
    pub max_threads_per_block: u32,
}

/// A kernel loaded on a GPU.
pub struct CudaKernel {
    pub(crate) context: &'static Context,
    pub(crate) function: Handle<sys::CUfunc_st>,
    pub(crate) plan: Arc<LaunchPlan>,
    pub(crate) tag: u64,
    /// The address of the heap, if the kernel can spill.
    pub(crate) heap: u64,
    pub(crate) watched_constants: Vec<HostArray>,
    synchronous: bool,
    attributes: KernelAttributes,
    /// The most dynamic shared memory that the function is allowed so far.
    dynamic_shared_bytes: AtomicU64,
    raising_shared: Mutex<()>,
    pub(crate) module: Owner,
}

impl Current {
    pub fn load(
        &self,
        ptx: &[u8],
        plan: Arc<LaunchPlan>,
        options: &LoadOptions,
    ) -> Result<CudaKernel, Error> {
        self.release_module_backlog()?;
        let module = self.retry_after_release(|| self.load_module(ptx, options))?;
        self.kernel_in(module, ptx, plan, options, true)
    }

    fn kernel_in(
        &self,
        module: Handle<sys::CUmod_st>,
        image: &[u8],
        plan: Arc<LaunchPlan>,
        options: &LoadOptions,
        is_asked_for: bool,
    ) -> Result<CudaKernel, Error> {
        let can_spill = plan.hidden.contains(&Hidden::HEAP);
        let tag = self.context.exceptions.register(plan.clone());
        let resource = Resource::Module { module, tag, is_asked_for };
        let owned = Owned { context: self.context, resource, bytes: 0 };
        let function = self.function(module, &plan.entry)?;
        // SAFETY: The function is loaded, and the call fills its argument.
        let read = |attribute| unsafe {
            query("inspect a kernel", |out| sys::cuFuncGetAttribute(out, attribute, function.0))
                .map(|value| value as u32)
        };
        let attributes = KernelAttributes {
            registers: read(Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            local_bytes: read(Attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?.into(),
            shared_bytes: read(Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?.into(),
            constant_bytes: read(Attribute::CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)?.into(),
            max_threads_per_block: read(Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        };
        let dynamic_shared_bytes =
            read(Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?;
        Ok(CudaKernel {
            context: self.context,
            function,
            plan,
            tag,
            heap: if can_spill { self.heap()? } else { 0 },
            watched_constants: self.watched_constants(module, image),
            synchronous: options.synchronous,
            attributes,
            dynamic_shared_bytes: AtomicU64::new(dynamic_shared_bytes.into()),
            raising_shared: Mutex::new(()),
            module: Arc::new(owned),
        })
    }
}

impl CudaDevice {
    /// Compiles PTX to a cubin. Unlike loading it, this holds up no other thread's launches.
    pub fn assemble(&self, ptx: &[u8], options: &LoadOptions) -> Result<Vec<u8>, Error> {
        let current = self.enter()?;
        let _relaxed = current.relax_capture();
        current.link(ptx, options)
    }

    /// As [`load_with`](Self::load_with), for PTX or a cubin that the program has not asked for: it
    /// frees nothing to make room, and so disturbs no graph capture.
    pub fn load_unobtrusively(
        &self,
        ptx: &[u8],
        plan: Arc<LaunchPlan>,
        options: &LoadOptions,
    ) -> Result<Arc<CudaKernel>, Error> {
        let current = self.enter()?;
        let _relaxed = current.relax_capture();
        let module = current.load_module(ptx, options)?;
        current.kernel_in(module, ptx, plan, options, false).map(Arc::new)
    }
}

impl CudaKernel {
    /// What its machine code uses.
    pub fn attributes(&self) -> KernelAttributes {
        self.attributes
    }

    /// Whether each launch waits for it, unless a graph is being captured.
    pub fn is_synchronous(&self) -> bool {
        self.synchronous
    }

    /// How many blocks of this size, with this much dynamic shared memory, fit one multiprocessor.
    pub fn blocks_per_multiprocessor(&self, threads: u32, shared_bytes: u64) -> Result<u32, Error> {
        self.allow_dynamic_shared(shared_bytes)?;
        let _current = self.context.enter()?;
        let occupancy = sys::cuOccupancyMaxActiveBlocksPerMultiprocessor;
        // SAFETY: The function is loaded, and the call fills its argument.
        let blocks = unsafe {
            query("compute a kernel's occupancy", |out| {
                occupancy(out, self.function.0, threads as _, shared_bytes as _)
            })
        }?;
        Ok(blocks as u32)
    }

    /// How many such blocks the whole GPU holds at once: the largest cooperative grid.
    pub fn resident_blocks(&self, threads: u32, shared_bytes: u64) -> Result<u32, Error> {
        let count = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
        let multiprocessors = attribute(self.context.ordinal, count)? as u32;
        Ok(multiprocessors * self.blocks_per_multiprocessor(threads, shared_bytes)?)
    }

    /// The block size with the best occupancy, given this much dynamic shared memory.
    pub fn best_block_size(&self, shared_bytes: u64) -> Result<u32, Error> {
        self.allow_dynamic_shared(shared_bytes)?;
        let _current = self.context.enter()?;
        let best = sys::cuOccupancyMaxPotentialBlockSize;
        // SAFETY: The function is loaded, and the call fills its first two arguments.
        let threads = unsafe {
            query("choose a block size", |out| {
                best(&mut 0, out, self.function.0, None, shared_bytes as _, 0)
            })
        }?;
        Ok(threads as u32)
    }

    /// Lets launches use this much dynamic shared memory. Each launch does so for itself.
    #[inline]
    pub fn allow_dynamic_shared(&self, bytes: u64) -> Result<(), Error> {
        let is_allowed = || bytes <= self.dynamic_shared_bytes.load(Ordering::Acquire);
        if is_allowed() {
            return Ok(());
        }
        let _alone = lock(&self.raising_shared);
        if !is_allowed() {
            let action = format!("give {} {bytes} bytes of dynamic shared memory", self.plan.name);
            let value = bytes.try_into().unwrap_or(i32::MAX);
            self.set(Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, value, &action)?;
            self.dynamic_shared_bytes.store(bytes, Ordering::Release);
        }
        Ok(())
    }

    /// Says what percentage of the L1 cache should be shared memory; -1 leaves it to the driver.
    pub fn prefer_shared_carveout(&self, percent: i32) -> Result<(), Error> {
        let carveout = Attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
        self.set(carveout, percent, "set the shared memory carveout")
    }

    fn set(&self, attribute: Attribute, value: i32, action: &str) -> Result<(), Error> {
        let _current = self.context.enter()?;
        // SAFETY: The function is loaded.
        check(unsafe { sys::cuFuncSetAttribute(self.function.0, attribute, value) }, action)
    }
}
