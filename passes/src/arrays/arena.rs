//! Holds the local arrays that are made in a loop and whose addresses are stored, as in a list.
//!
//! Liveness cannot tell when one of those is free. So each takes the next bytes of the thread's
//! *arena*, which is emptied only where none can be reached. The arena's first chunk is a stack slot,
//! and each later one is on the heap and at least twice as large.

use treadle_core::draft::{Emit, IntoRegister, Register, Spill, Writer};
use treadle_core::{Message, Result};
use treadle_runtime::Scalar;
use treadle_runtime::size::{IntOp, Relation};

pub(super) const FIRST_CHUNK_BYTES: u64 = 2048;
/// The last of this many chunks on the heap would have 256 GiB.
const MOST_CHUNKS: i64 = 27;
/// No reservation has this index.
const POOL: u32 = i32::MAX as u32;

/// The words of its state: the current chunk, that one's used and total bytes, and the count of chunks
/// on the heap.
const CHUNK: i64 = 0;
const USED: i64 = 1;
const CAPACITY: i64 = 2;
const COUNT: i64 = 3;

#[derive(Clone, Copy)]
pub(super) struct Arena {
    state: Register,
    first_chunk: Register,
    /// The addresses of the chunks on the heap.
    chunks: Register,
    /// The alignment of every array in it.
    align: u64,
}

impl Arena {
    /// An empty one, at the kernel's entry.
    pub fn new(w: &mut Writer, align: u64) -> Self {
        let (state, chunks) = (w.stack_slot(32, 8), w.stack_slot(8 * MOST_CHUNKS as u64, 8));
        let first_chunk = w.stack_slot(FIRST_CHUNK_BYTES, align);
        let arena = Self { state, first_chunk, chunks, align };
        arena.clear(w);
        arena
    }

    /// Its chunks on the heap are reused when it next grows.
    pub fn clear(self, w: &mut Writer) {
        let [zero, bytes] = [0, FIRST_CHUNK_BYTES as i64].map(|n| n.like(Scalar::I64));
        self.start_chunk(w, self.first_chunk, bytes, zero);
    }

    fn start_chunk(self, w: &mut Writer, chunk: Register, bytes: Register, count: Register) {
        let zero = Register::zero(Scalar::I64);
        for (word, value) in [(CHUNK, chunk), (USED, zero), (CAPACITY, bytes), (COUNT, count)] {
            self.set(w, word, value);
        }
    }

    fn get(self, w: &mut Writer, word: i64, scalar: Scalar) -> Register {
        let place = w.offset(self.state, word, 8);
        w.load(place, scalar)
    }

    fn set(self, w: &mut Writer, word: i64, value: Register) {
        let place = w.offset(self.state, word, 8);
        w.store(place, value);
    }

    /// Room for an array. If the device is full it raises `MemoryError` with the message.
    pub fn allocate(self, w: &mut Writer, bytes: Register, if_full: Message) -> Result<Register> {
        // Even an empty array has an address of its own.
        let bytes = w.min(bytes, i64::MAX / 2);
        let bytes = w.max(bytes, 1);
        let padded = w.add(bytes, self.align as i64 - 1);
        let bytes = w.and(padded, -(self.align as i64));
        let [used, capacity] = [USED, CAPACITY].map(|word| self.get(w, word, Scalar::I64));
        let room = w.sub(capacity, used);
        let is_too_large = w.compare(Relation::Gt, bytes, room);
        w.if_then(is_too_large, |w| {
            self.grow(w, bytes, if_full);
            Ok(())
        })?;
        let (chunk, used) = (self.get(w, CHUNK, Scalar::Pointer), self.get(w, USED, Scalar::I64));
        let end = w.add(used, bytes);
        self.set(w, USED, end);
        Ok(w.offset(chunk, used, 1))
    }

    fn grow(self, w: &mut Writer, bytes: Register, if_full: Message) {
        let (count, null) = (self.get(w, COUNT, Scalar::I64), Register::zero(Scalar::Pointer));
        let doubled = w.int(IntOp::Shl, (2 * FIRST_CHUNK_BYTES as i64).like(Scalar::I64), count);
        let bytes = w.max(bytes, doubled);
        let in_use = |index: i64| {
            let (place, exists) =
                (w.offset(self.chunks, index, 8), w.compare(Relation::Gt, count, index));
            let chunk = w.load(place, Scalar::Pointer);
            w.select(exists, chunk, null)
        };
        let survivors: Vec<_> = (0..MOST_CHUNKS).map(in_use).collect();
        let chunk = w.spill(Spill::new(POOL, self.align), self.first_chunk, bytes, &survivors);
        let (has_failed, is_one_too_many) =
            (w.compare(Relation::Eq, chunk, null), w.compare(Relation::Eq, count, MOST_CHUNKS));
        let is_full = w.or(has_failed, is_one_too_many);
        w.raise_if(is_full, "MemoryError", if_full);
        let (place, count) = (w.offset(self.chunks, count, 8), w.add(count, 1));
        w.store(place, chunk);
        self.start_chunk(w, chunk, bytes, count);
    }
}
