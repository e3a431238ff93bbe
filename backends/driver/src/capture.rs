//! Gets along with graph capture, which any library may have begun on any stream.
//!
//! The driver cannot be asked whether some stream is being captured. So nothing that happens behind
//! the user's back waits for the whole GPU, which would end every capture with an error, and calls
//! that a capture forbids by default are made in [`Relaxed`] mode.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUresult, CUstreamCaptureMode, CUstreamCaptureStatus};
use treadle_runtime::{Error, Owner, Stream, StreamOrdered};

use crate::context::{Context, Current};
use crate::driver::{check, query};

/// While it lives, this thread may allocate, free and query without invalidating a capture.
pub(crate) struct Relaxed {
    previous: CUstreamCaptureMode,
    _not_send: PhantomData<*const ()>,
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // SAFETY: The call only swaps its argument with the thread's mode.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.previous) };
    }
}

/// The graph that a stream is being captured into.
pub(crate) struct Graph {
    context: &'static Context,
    handle: sys::CUgraph,
}

impl Current {
    pub fn relax_capture(&self) -> Relaxed {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: The call only swaps its argument with the thread's mode.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
        Relaxed { previous: mode, _not_send: PhantomData }
    }

    /// Whether work queued on a stream goes into a graph instead of running.
    #[inline]
    pub fn is_capturing(&self, stream: Stream) -> Result<bool, Error> {
        if stream.explicit() == Stream::LEGACY {
            return Ok(false);
        }
        // SAFETY: Whoever names a stream keeps it alive, and the call fills its argument.
        let status = unsafe {
            query("inspect a stream", |out| sys::cuStreamIsCapturing(stream.0 as _, out))
        }?;
        Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// Whether a blocking stream is being captured. Any use of the legacy stream would end that.
    pub fn is_legacy_stream_barred(&self) -> bool {
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: The context is current.
        let outcome = unsafe { sys::cuStreamIsCapturing(Stream::LEGACY.0 as _, &mut status) };
        outcome == CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
    }

    /// The graph that work queued on a stream goes into, if any.
    #[inline]
    pub fn graph_of(&self, stream: Stream) -> Result<Option<Graph>, Error> {
        if !self.is_capturing(stream)? {
            return Ok(None);
        }
        let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let (stream, mut handle) = (stream.0 as _, null_mut());
        // SAFETY: The stream is alive, and the outputs that are null are optional.
        let outcome = unsafe {
            let (id, nodes, count) = (null_mut(), null_mut(), null_mut());
            sys::cuStreamGetCaptureInfo_v2(stream, &mut status, id, &mut handle, nodes, count)
        };
        check(outcome, "inspect a graph capture")?;
        Ok(Some(Graph { context: self.context, handle }))
    }
}

impl Graph {
    /// Keeps owners alive as long as the graph or any of its instances. PyTorch's and CuPy's arrays
    /// are left to their allocators, which reuse memory within a graph.
    pub fn keep_alive(&self, owners: impl Iterator<Item = Owner>) -> Result<(), Error> {
        type Held = (&'static Context, Vec<Owner>);
        /// This runs on the driver's thread, where a destructor must not call CUDA.
        unsafe extern "C" fn let_go(held: *mut c_void) {
            // SAFETY: This is the box made below, and the driver calls back once.
            let (context, owners) = *unsafe { Box::from_raw(held.cast::<Held>()) };
            context.releases.drop_later(owners);
        }
        const ACTION: &str = "keep arrays alive with a graph";
        let owners = owners.filter(|owner| !owner.is::<StreamOrdered>()).collect();
        self.context.releases.drop_postponed();
        let held = Box::into_raw(Box::<Held>::new((self.context, owners)));
        let unsynchronized = sys::CUuserObject_flags::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC as u32;
        // SAFETY: The user object takes the box over if it is created. The graph lives while it is
        // being captured, and takes a reference of its own before ours is released.
        unsafe {
            let create =
                |out| sys::cuUserObjectCreate(out, held.cast(), Some(let_go), 1, unsynchronized);
            let object = query(ACTION, create).inspect_err(|_| drop(Box::from_raw(held)))?;
            let retained = sys::cuGraphRetainUserObject(self.handle, object, 1, 0);
            sys::cuUserObjectRelease(object, 1);
            check(retained, ACTION)
        }
    }
}
