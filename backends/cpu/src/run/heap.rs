//! The memory that a thread's local arrays spill to.

#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, dealloc};
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use treadle_runtime::MemoryUsage;

/// The bytes that all threads together may still take. The system would promise more than it has,
/// and kill the process when they were touched.
static AVAILABLE: LazyLock<AtomicU64> = LazyLock::new(|| (MemoryUsage::of_host().total / 2).into());

/// The blocks of one fiber, which its threads use one after another.
#[derive(Default)]
pub struct Heap(Vec<Block>);

struct Block {
    pool: u32,
    start: NonNull<u8>,
    layout: Layout,
}

impl Heap {
    /// Memory for an array of a pool, or `None` if the host is full. The pool's blocks that no
    /// survivor points into are reused or freed.
    pub fn spill(&mut self, pool: u32, bytes: u64, align: u64, survivors: &[u64]) -> Option<u64> {
        let mut found = None;
        self.0.retain(|block| {
            let (start, size) = (block.address(), block.layout.size() as u64);
            if block.pool != pool || survivors.iter().any(|p| p.wrapping_sub(start) <= size) {
                return true;
            }
            let is_taken = found.is_none() && size >= bytes;
            found = found.or(is_taken.then_some(start));
            is_taken
        });
        found.or_else(|| {
            self.0.push(Block::new(pool, bytes, align)?);
            self.0.last().map(Block::address)
        })
    }
}

impl Block {
    fn new(pool: u32, bytes: u64, align: u64) -> Option<Self> {
        let layout = Layout::from_size_align(bytes.max(1) as usize, align as usize).ok()?;
        let size = layout.size() as u64;
        let take = |available: u64| available.checked_sub(size);
        AVAILABLE.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc(layout) });
        if start.is_none() {
            AVAILABLE.fetch_add(size, Ordering::Relaxed);
        }
        Some(Self { pool, start: start?, layout })
    }

    fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) };
        AVAILABLE.fetch_add(self.layout.size() as u64, Ordering::Relaxed);
    }
}
