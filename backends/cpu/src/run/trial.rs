//! Checks a launch on all cores, in the hope that it has no bug.
//!
//! In a *trial* each worker has a checker of its own, and at the end their footprints are compared.
//! If none found a bug and none touched what another wrote, the order of the blocks made no
//! difference. Otherwise the arrays are put back and the launch runs again on one core, so a report
//! never depends on timing.

#![allow(unsafe_code)]

use std::slice;

use rayon::prelude::*;
use treadle_runtime::Launch;

use super::{Program, pool, worker_count};
use crate::check::Arguments;

/// Keeping more than this for each thread would take longer than the cores save.
const MAX_KEPT_BYTES: u64 = 4096;
const PIECE_BYTES: usize = 64 << 10;
/// A worker claims about this many threads at once, so that few pages are in several shadows.
const THREADS_OF_A_CLAIM: u64 = 1 << 16;

/// What is needed to run a launch again: the arrays that it both reads and writes, in pieces with
/// their addresses. What it only writes, it writes again.
pub struct Trial<'a> {
    pieces: Vec<(u64, Vec<u8>)>,
    launch: &'a Launch<'a>,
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
        let (mut room, mut pieces) = (threads.saturating_mul(MAX_KEPT_BYTES), vec![]);
        for array in updated.map(|buffer| &buffer.array) {
            // The gaps of any other array are not the launch's to put back.
            let is_dense = array.is_c_contiguous() || array.is_f_contiguous();
            let span = is_dense.then(|| array.byte_span())?;
            room = room.checked_sub(span.end - span.start)?;
            let piece = |start: u64| (start, PIECE_BYTES.min((span.end - start) as usize));
            pieces.extend(span.clone().step_by(PIECE_BYTES).map(piece));
        }
        let copy = |&(start, bytes): &(u64, usize)| {
            // SAFETY: the piece is part of an argument, which the launch keeps alive.
            (start, unsafe { slice::from_raw_parts(start as *const u8, bytes) }.to_vec())
        };
        let pieces = match pieces.len() > worker_count() {
            true => pool::helpers()?.install(|| pieces.par_iter().map(copy).collect()),
            false => pieces.iter().map(copy).collect(),
        };
        Some(Self { pieces, launch })
    }

    /// The fewest blocks that a worker claims at once.
    pub fn least_claim(&self) -> u64 {
        let shape = self.launch.shape;
        let share = shape.block_count() / (4 * worker_count() as u64);
        share.min(THREADS_OF_A_CLAIM / shape.threads_per_block()).max(1)
    }

    /// Puts the arrays back, once the workers have left.
    pub fn undo(self) {
        for (start, bytes) in self.pieces {
            // SAFETY: the bytes came from an argument that is still alive, and that may be written.
            unsafe { (start as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
    }
}
