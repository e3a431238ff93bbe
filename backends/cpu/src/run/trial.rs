//! Checks a launch on all cores, in the hope that it has no bug.
//!
//! In a *trial* each worker has a checker of its own, and at the end their footprints are compared.
//! If none found a bug and none touched what another wrote, the order of the blocks made no
//! difference. Otherwise the arrays that it updated are put back and the launch runs again on one
//! core, so a report never depends on timing.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::{iter, slice, thread};

use treadle_runtime::Launch;

use super::mapping::{Mapping, Purpose};
use super::{Program, worker_count};
use crate::check::Arguments;

/// Copying more would take longer than the cores save.
const MAX_COPIED_BYTES_A_THREAD: u64 = 4096;
/// Copying this much repays starting a thread.
const PIECE_BYTES: usize = 4 << 20;
/// A worker claims about this many threads at once, so that few pages are in several shadows.
const THREADS_OF_A_CLAIM: u64 = 1 << 16;

/// What is needed to run a launch again: the arrays that it both reads and writes. What it only
/// writes, it writes again.
pub struct Trial<'a> {
    launch: &'a Launch<'a>,
    /// Each array's address, and where its bytes are in `copies`.
    arrays: Vec<(u64, Range<usize>)>,
    copies: Mapping,
}

impl<'a> Trial<'a> {
    /// `None` if the launch cannot be repeated, or would gain nothing.
    pub fn prepare(
        program: &Program,
        arguments: &Arguments,
        launch: &'a Launch<'a>,
    ) -> Option<Self> {
        let (instruments, shape) = (program.manifest.instruments.as_ref()?, launch.shape);
        let can_split = instruments.is_contained
            && !program.plan.is_cooperative()
            && instruments.accesses.iter().all(|site| arguments.is_plain(site));
        if !can_split || worker_count() == 1 || shape.block_count() == 1 {
            return None;
        }
        let updated = launch.arguments.buffers.iter().filter(|own| arguments.is_updated(own.word));
        let threads = shape.block_count().saturating_mul(shape.threads_per_block());
        let (mut arrays, mut end) = (vec![], 0);
        for array in updated.map(|buffer| &buffer.array) {
            // The gaps of any other array are not the launch's to put back.
            let is_dense = array.is_c_contiguous() || array.is_f_contiguous();
            let (span, start) = (is_dense.then(|| array.byte_span())?, end);
            end += (span.end - span.start) as usize;
            arrays.extend((start < end).then_some((span.start, start..end)));
        }
        if end as u64 > threads.saturating_mul(MAX_COPIED_BYTES_A_THREAD) {
            return None;
        }
        let mut copies = Mapping::take(Purpose::Trial, end.max(1))?;
        for (address, place) in &arrays {
            // SAFETY: these are the bytes of an argument, which the launch keeps alive.
            let array = unsafe { slice::from_raw_parts(*address as *const u8, place.len()) };
            copy(array, &mut copies.bytes()[place.clone()]);
        }
        Some(Self { launch, arrays, copies })
    }

    /// The fewest blocks that a worker claims at once.
    pub fn least_claim(&self) -> u64 {
        let shape = self.launch.shape;
        let share = shape.block_count() / (4 * worker_count() as u64);
        share.min(THREADS_OF_A_CLAIM / shape.threads_per_block()).max(1)
    }

    /// Ends a trial whose results stand.
    pub fn accept(self) {
        self.copies.recycle(Purpose::Trial);
    }

    /// Puts the arrays back, once the workers have left.
    pub fn undo(mut self) {
        for (address, place) in self.arrays {
            // SAFETY: these are the bytes of an argument that is still alive, and may be written.
            let array = unsafe { slice::from_raw_parts_mut(address as *mut u8, place.len()) };
            copy(&self.copies.bytes()[place], array);
        }
    }
}

/// It starts threads of its own, since those of the pool may be held by another launch.
fn copy(from: &[u8], to: &mut [u8]) {
    let pieces = Mutex::new(to.chunks_mut(PIECE_BYTES).zip(from.chunks(PIECE_BYTES)));
    let next = || pieces.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || iter::from_fn(next).for_each(|(to, from)| to.copy_from_slice(from));
    thread::scope(|scope| {
        for _ in 1..worker_count().min(from.len() / PIECE_BYTES) {
            // The others do the share of a thread that cannot be started.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}
