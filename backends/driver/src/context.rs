//! A GPU's primary context, and what all its users share.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::{Mutex, OnceLock};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUlimit};
use treadle_runtime::{Error, Stream};

use crate::driver::{check, check_not_forked, query};
use crate::exceptions::Exceptions;
use crate::heap::LazyHeap;
use crate::memory::create_pool;
use crate::release::Releases;
use crate::{CudaDevice, lock};

const MAKE_CURRENT: &str = "make the GPU's context current";

/// A driver handle that any thread may use.
#[derive(Debug)]
pub(crate) struct Handle<T>(pub *mut T);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}
// SAFETY: The driver API is thread-safe, and the pointer is only ever handed back to it.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: As above.
unsafe impl<T> Sync for Handle<T> {}

/// A retained primary context. It is never released, so it is passed around as `&'static`.
pub(crate) struct Context {
    handle: Handle<sys::CUctx_st>,
    pub ordinal: u32,
    pub total_bytes: u64,
    pub pool: Option<Handle<sys::CUmemPoolHandle_st>>,
    pub exceptions: Exceptions,
    pub releases: Releases,
    pub copy_kernel: OnceLock<Handle<sys::CUfunc_st>>,
    pub probe_cubin: OnceLock<Result<Vec<u8>, Error>>,
    pub heap: LazyHeap,
    /// Whether the process sees other GPUs too.
    pub has_peers: bool,
    growing_stack: Mutex<()>,
}

/// Proof that a context is current on this thread. Driver calls on a context are its methods.
pub(crate) struct Current {
    pub context: &'static Context,
    _scope: Scope,
}

/// Keeps a context current, and then restores the one that it displaced, if any.
struct Scope {
    pushed: bool,
    _not_send: PhantomData<*const ()>,
}

impl Scope {
    /// A thread with no context is on GPU 0 for every library, so that GPU's context may stay
    /// current there, which saves a push and a pop at each later call.
    #[inline]
    fn enter(handle: Handle<sys::CUctx_st>, may_stay: bool) -> Result<Self, Error> {
        check_not_forked()?;
        // SAFETY: The call fills its argument.
        let current = unsafe { query(MAKE_CURRENT, |out| sys::cuCtxGetCurrent(out)) }?;
        let pushed = current != handle.0 && !(current.is_null() && may_stay);
        if current != handle.0 {
            let make_current = if pushed { sys::cuCtxPushCurrent_v2 } else { sys::cuCtxSetCurrent };
            // SAFETY: The context is retained for good, or has a live stream.
            check(unsafe { make_current(handle.0) }, MAKE_CURRENT)?;
        }
        Ok(Self { pushed, _not_send: PhantomData })
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: This undoes the push made on the same thread.
            unsafe { sys::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
        }
    }
}

/// Reads an attribute of the GPU with this ordinal.
pub(crate) fn attribute(ordinal: u32, attribute: Attribute) -> Result<i32, Error> {
    check_not_forked()?;
    // SAFETY: The call fills its argument.
    unsafe {
        query("read a GPU's attribute", |out| {
            sys::cuDeviceGetAttribute(out, attribute, ordinal as _)
        })
    }
}

impl Context {
    pub fn retain(ordinal: u32, total_bytes: u64) -> Result<&'static Self, Error> {
        // SAFETY: The call fills its argument.
        let handle = Handle(unsafe {
            query("open the GPU", |out| sys::cuDevicePrimaryCtxRetain(out, ordinal as _))
        }?);
        let _scope = Scope::enter(handle, false)?;
        Ok(Box::leak(Box::new(Self {
            handle,
            ordinal,
            total_bytes,
            pool: create_pool(ordinal),
            exceptions: Exceptions::new()?,
            releases: Releases::default(),
            copy_kernel: OnceLock::new(),
            probe_cubin: OnceLock::new(),
            heap: LazyHeap::default(),
            has_peers: CudaDevice::all()?.len() > 1,
            growing_stack: Mutex::new(()),
        })))
    }

    #[inline]
    pub fn enter(&'static self) -> Result<Current, Error> {
        Ok(Current { context: self, _scope: Scope::enter(self.handle, self.ordinal == 0)? })
    }

    /// Makes it current in place of the thread's current context.
    pub fn set_current(&self) -> Result<(), Error> {
        check_not_forked()?;
        // SAFETY: The context is retained for good.
        check(unsafe { sys::cuCtxSetCurrent(self.handle.0) }, MAKE_CURRENT)
    }

    /// Makes it current on top of the thread's stack of contexts.
    pub fn push(&self) -> Result<(), Error> {
        check_not_forked()?;
        // SAFETY: The context is retained for good.
        check(unsafe { sys::cuCtxPushCurrent_v2(self.handle.0) }, MAKE_CURRENT)
    }

    /// The primary context of the GPU that a stream is on. A default stream is taken to be this one's.
    #[inline]
    pub fn owning(&'static self, stream: Stream) -> Result<&'static Self, Error> {
        if !self.has_peers || stream.is_default() {
            return Ok(self);
        }
        const ACTION: &str = "find a stream's GPU";
        // SAFETY: Whoever names a stream keeps it alive, and the call fills its argument.
        let handle = unsafe { query(ACTION, |out| sys::cuStreamGetCtx(stream.0 as _, out)) }?;
        if handle == self.handle.0 {
            return Ok(self);
        }
        let _scope = Scope::enter(Handle(handle), false)?;
        // SAFETY: A context is current, and the call fills its argument.
        let ordinal = unsafe { query(ACTION, |out| sys::cuCtxGetDevice(out)) }?;
        CudaDevice::get(ordinal as u32)?.context()
    }
}

impl Current {
    /// Waits for all the context's work, leaving any kernel's exception in the record.
    pub fn wait_until_idle(&self) -> Result<(), Error> {
        // SAFETY: The context is current.
        check(unsafe { sys::cuCtxSynchronize() }, "wait for the GPU")
    }

    /// Raises the stack limit of every thread to at least `bytes`. The limit is read each time,
    /// since any library in the process can lower it.
    #[inline]
    pub fn grow_stack(&self, bytes: u64) -> Result<(), Error> {
        const LIMIT: CUlimit = CUlimit::CU_LIMIT_STACK_SIZE;
        let is_enough = || {
            // SAFETY: The context is current, and the call fills its argument.
            unsafe { query("read the stack limit", |out| sys::cuCtxGetLimit(out, LIMIT)) }
                .map(|limit| limit as u64 >= bytes)
        };
        if bytes == 0 || is_enough()? {
            return Ok(());
        }
        let _alone = lock(&self.context.growing_stack);
        if is_enough()? {
            return Ok(());
        }
        let action = format!("give each GPU thread {bytes} bytes of stack for its local arrays");
        // SAFETY: The context is current.
        let raise = || check(unsafe { sys::cuCtxSetLimit(LIMIT, bytes as usize) }, &action);
        self.retry_after_release(raise)
    }
}
