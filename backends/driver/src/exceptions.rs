//! Brings the exceptions that kernels raise to the host, through one record in mapped memory.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys;
use treadle_runtime::{Error, ErrorRecord, LaunchPlan};

use crate::context::{Current, Handle};
use crate::driver::query;
use crate::lock;

/// From this site on, the record reports a write to the read-only array at parameter 0, 1 and so on.
/// The site after the last parameter's stands for every captured array.
pub(crate) const READ_ONLY_SITES: u32 = 1 << 31;

pub(crate) struct Exceptions {
    record: Handle<ErrorRecord>,
    next_tag: AtomicU64,
    /// The plan of each kernel that may yet sign the record, by its tag.
    plans: Mutex<HashMap<u64, Arc<LaunchPlan>>>,
}

impl Exceptions {
    /// Allocates the record in the current context.
    pub fn new() -> Result<Self, Error> {
        let flags = sys::CU_MEMHOSTALLOC_DEVICEMAP | sys::CU_MEMHOSTALLOC_PORTABLE;
        // SAFETY: The call fills its argument with page-aligned memory of the record's size.
        let record = unsafe {
            let allocate = |out| sys::cuMemHostAlloc(out, size_of::<ErrorRecord>(), flags);
            let record = query("allocate the error record", allocate)?.cast::<ErrorRecord>();
            record.write(ErrorRecord::default());
            Handle(record)
        };
        Ok(Self { record, next_tag: AtomicU64::new(1), plans: Mutex::default() })
    }

    /// The record's address, which under unified addressing is the same for the GPU.
    pub fn address(&self) -> u64 {
        self.record.0 as u64
    }

    /// Gives a kernel its tag.
    pub fn register(&self, plan: Arc<LaunchPlan>) -> u64 {
        let tag = self.next_tag.fetch_add(1, Ordering::Relaxed);
        lock(&self.plans).insert(tag, plan);
        tag
    }

    /// Forgets a kernel that will not run again, unless its exception is still to be reported.
    pub fn forget(&self, tag: u64) {
        let mut plans = lock(&self.plans);
        if self.read().is_none_or(|record| record.tag != tag) {
            plans.remove(&tag);
        }
    }

    #[inline]
    fn is_ready(&self) -> bool {
        // SAFETY: The record lives for good, and the GPU writes this word whole.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.record.0).ready) }.load(Ordering::Acquire) != 0
    }

    fn read(&self) -> Option<ErrorRecord> {
        // SAFETY: No thread of the GPU changes the fields of a ready record.
        self.is_ready().then(|| unsafe { self.record.0.read_volatile() })
    }

    fn take(&self) -> Option<Error> {
        let plans = lock(&self.plans);
        let record = self.read()?;
        // SAFETY: The lock keeps other host threads out. `claimed` is cleared last, since from then
        // on the GPU may write again.
        unsafe {
            self.record.0.write_volatile(ErrorRecord { claimed: 1, ..ErrorRecord::default() });
            AtomicU32::from_ptr(&raw mut (*self.record.0).claimed).store(0, Ordering::Release);
        }
        Some(match plans.get(&record.tag) {
            Some(plan) => {
                match record.site.checked_sub(READ_ONLY_SITES).map(|word| word as usize) {
                    Some(word) if word < plan.parameters.len() => plan.wrote_read_only(word),
                    Some(word) if word == plan.parameters.len() => plan.wrote_captured(),
                    _ => record.to_error(plan),
                }
            }
            None => Error::Device("a kernel overwrote the device's error record".into()),
        })
    }
}

impl Current {
    /// Reports, once, an exception that a kernel has raised by now.
    #[inline]
    pub fn raise_pending(&self) -> Result<(), Error> {
        if !self.context.exceptions.is_ready() {
            return Ok(());
        }
        // Other threads of the failed kernel would fill the record again if it were cleared now.
        let idle = self.wait_until_idle();
        self.context.exceptions.take().map_or(idle, Err)
    }

    /// The outcome of a wait. A kernel's own exception says more than the trap that may follow it.
    pub fn after_wait(&self, waited: Result<(), Error>) -> Result<(), Error> {
        self.raise_pending().and(waited)
    }
}
