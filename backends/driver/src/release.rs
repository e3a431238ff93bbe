//! Frees things only once queued work can no longer be using them.
//!
//! Dropping a resource of ours lists it, so a drop is safe in a stream callback and after a fork.
//! The list is emptied whenever the host waits for the whole GPU anyway, and when memory runs out.
//! When it grows large, memory and streams are freed with no explicit wait, which a graph capture
//! would not survive: the driver itself lets the work that uses them end first. What belongs to
//! another library or another GPU is kept alive beside an event instead.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use cudarc::driver::sys::{self, CUresult};
use treadle_runtime::{Error, Event, Owner, Stream, StreamOrdered};

use crate::context::{Context, Current, Handle};
use crate::driver::forked_after_use;
use crate::lock;
use crate::stream::CudaEvent;

/// How many dropped resources may wait before making a new one frees them.
const BACKLOG: usize = 64;

/// Dropped memory is freed at once when it passes one in this many bytes of the GPU's.
const IDLE_MEMORY_SHARE: u64 = 16;

type DropHook = fn(&mut (dyn FnMut() + Send));

static BLOCKING_DROP_HOOK: OnceLock<DropHook> = OnceLock::new();

/// Gives `hook` the part of a destructor that waits for a GPU, to call once. An interpreter can
/// release its lock there, which a stream callback may need. Only the first hook is kept.
pub fn set_blocking_drop_hook(hook: fn(&mut (dyn FnMut() + Send))) {
    BLOCKING_DROP_HOOK.get_or_init(|| hook);
}

/// Runs the part of a destructor that waits. It cannot report a failure, which the next use of the
/// GPU will meet again.
pub(crate) fn blocking_drop(context: &'static Context, wait: impl Fn(&Current) + Sync) {
    let mut run = || context.enter().iter().for_each(&wait);
    match BLOCKING_DROP_HOOK.get() {
        Some(hook) => hook(&mut run),
        None => run(),
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Resource {
    DeviceMemory(u64),
    PinnedMemory(u64),
    /// One that the program has not asked for is never a reason to wait for the GPU.
    Module {
        module: Handle<sys::CUmod_st>,
        tag: u64,
        is_asked_for: bool,
    },
    Stream(Stream),
}

impl Resource {
    pub fn is_memory(&self) -> bool {
        matches!(self, Self::DeviceMemory(_) | Self::PinnedMemory(_))
    }
}

/// Owns a resource.
pub(crate) struct Owned {
    pub context: &'static Context,
    pub resource: Resource,
    pub bytes: u64,
}

impl Drop for Owned {
    fn drop(&mut self) {
        if forked_after_use() {
            return;
        }
        let releases = &self.context.releases;
        let waiting_bytes = lock(&releases.dropped).add(self.resource, self.bytes);
        let is_large =
            self.bytes > 0 && waiting_bytes > self.context.total_bytes / IDLE_MEMORY_SHARE;
        if is_large && !releases.is_deferred() {
            blocking_drop(self.context, |current| current.free(releases.take(Resource::is_memory)));
        }
    }
}

/// Resources with their sizes, and the sum of those.
#[derive(Default)]
struct Dropped {
    resources: Vec<(Resource, u64)>,
    bytes: u64,
}

impl Dropped {
    /// Returns the new sum.
    fn add(&mut self, resource: Resource, bytes: u64) -> u64 {
        self.resources.push((resource, bytes));
        self.bytes += bytes;
        self.bytes
    }
}

#[derive(Default)]
pub(crate) struct Releases {
    dropped: Mutex<Dropped>,
    borrowed: Mutex<VecDeque<(CudaEvent, Vec<Owner>)>>,
    postponed: Mutex<Vec<Owner>>,
    deferrals: AtomicUsize,
}

impl Releases {
    fn is_deferred(&self) -> bool {
        self.deferrals.load(Ordering::Acquire) > 0
    }

    fn take(&self, is_wanted: impl Fn(&Resource) -> bool) -> Vec<(Resource, u64)> {
        let mut dropped = lock(&self.dropped);
        let taken: Vec<_> = dropped.resources.extract_if(.., |(r, _)| is_wanted(r)).collect();
        dropped.bytes -= taken.iter().map(|(_, bytes)| bytes).sum::<u64>();
        taken
    }

    fn put_back(&self, resources: Vec<(Resource, u64)>) {
        let mut dropped = lock(&self.dropped);
        for (resource, bytes) in resources {
            dropped.add(resource, bytes);
        }
    }

    fn has_backlog(&self, counts: impl Fn(&Resource) -> bool) -> bool {
        let count = lock(&self.dropped).resources.iter().filter(|(r, _)| counts(r)).count();
        count >= BACKLOG && !self.is_deferred()
    }

    /// Takes over owners from a thread on which their destructors may not run.
    pub fn drop_later(&self, owners: Vec<Owner>) {
        lock(&self.postponed).extend(owners);
    }

    pub fn drop_postponed(&self) {
        let _dropped_once_unlocked = std::mem::take(&mut *lock(&self.postponed));
    }
}

/// While one of these lives, the GPU is not waited for just to free memory, short of running out.
pub(crate) struct Deferral(&'static Releases);

impl Deferral {
    pub fn new(context: &'static Context) -> Self {
        context.releases.deferrals.fetch_add(1, Ordering::AcqRel);
        Self(&context.releases)
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        self.0.deferrals.fetch_sub(1, Ordering::AcqRel);
    }
}

impl Current {
    /// Waits for the GPU, and frees what was dropped before the wait unless that is deferred.
    pub fn synchronize(&self) -> Result<(), Error> {
        let is_deferred = self.context.releases.is_deferred();
        self.after_wait(if is_deferred { self.wait_until_idle() } else { self.release_dropped() })
    }

    /// Frees dropped memory or streams, if many of that kind have piled up.
    pub fn release_backlog(&self, is_of_kind: fn(&Resource) -> bool) {
        let releases = &self.context.releases;
        releases.drop_postponed();
        if releases.has_backlog(is_of_kind) {
            self.free(releases.take(is_of_kind));
        }
    }

    /// Unloads dropped modules, if many have piled up. Their kernels must be waited for.
    pub fn release_module_backlog(&self) -> Result<(), Error> {
        let is_module =
            |resource: &Resource| matches!(resource, Resource::Module { is_asked_for: true, .. });
        if self.context.releases.has_backlog(is_module) { self.release_dropped() } else { Ok(()) }
    }

    /// Tries something that needs memory, and if there is none, frees what it can and tries again.
    pub fn retry_after_release<T>(
        &self,
        attempt: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        match attempt() {
            Err(Error::Memory(_)) => {
                self.release_dropped()?;
                self.shrink_heap();
                attempt()
            }
            outcome => outcome,
        }
    }

    fn release_dropped(&self) -> Result<(), Error> {
        let releases = &self.context.releases;
        let mut dropped = releases.take(|_| true);
        if let Err(error) = self.wait_until_idle() {
            releases.put_back(dropped);
            return Err(error);
        }
        self.return_borrowed();
        dropped.extend(releases.take(Resource::is_memory));
        self.free(dropped);
        Ok(())
    }

    /// Frees resources whose owners are gone. The kernels of any module among them must have ended.
    fn free(&self, mut resources: Vec<(Resource, u64)>) {
        if resources.is_empty() {
            return;
        }
        let _relaxed = self.relax_capture();
        resources.retain(|&(resource, _)| {
            // SAFETY: Nothing else names the resource. The driver waits for queued work before it
            // frees memory, and keeps a destroyed stream until its work has ended.
            let status = unsafe {
                match resource {
                    Resource::DeviceMemory(address) => sys::cuMemFree_v2(address),
                    Resource::PinnedMemory(address) => sys::cuMemFreeHost(address as _),
                    Resource::Stream(stream) => sys::cuStreamDestroy_v2(stream.0 as _),
                    Resource::Module { module, tag, .. } => {
                        self.context.exceptions.forget(tag);
                        sys::cuModuleUnload(module.0)
                    }
                }
            };
            status == CUresult::CUDA_ERROR_NOT_PERMITTED // We are in another library's callback.
        });
        self.context.releases.put_back(resources);
    }

    /// Whether an owner's memory outlasts the work queued so far, even if the owner is dropped now.
    #[inline]
    pub fn is_freed_in_order(&self, owner: &Owner) -> bool {
        match owner.downcast_ref::<Owned>() {
            Some(owned) => std::ptr::eq(owned.context, self.context),
            None => owner.is::<StreamOrdered>(),
        }
    }

    /// Keeps owners alive until the work now queued on a stream ends. It is not being captured.
    pub fn keep_alive(
        &self,
        owners: impl Iterator<Item = Owner>,
        stream: Stream,
    ) -> Result<(), Error> {
        let owners: Vec<_> = owners.filter(|owner| !self.is_freed_in_order(owner)).collect();
        if owners.is_empty() {
            return Ok(());
        }
        self.return_borrowed();
        let done = self.create_event(false)?;
        done.record(stream)?;
        lock(&self.context.releases.borrowed).push_back((done, owners));
        Ok(())
    }

    /// Lets go of the oldest owners whose work has ended, and of those whose graphs are gone.
    pub fn return_borrowed(&self) {
        self.context.releases.drop_postponed();
        let next = || {
            let mut borrowed = lock(&self.context.releases.borrowed);
            borrowed.pop_front_if(|(done, _)| done.is_reached().unwrap_or(true))
        };
        // Each is dropped outside the lock, since its destructor may use the GPU.
        std::iter::from_fn(next).for_each(drop);
    }
}
