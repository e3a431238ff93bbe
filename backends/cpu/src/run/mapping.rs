//! Address space whose pages cost memory only once they are touched.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::ptr::null_mut;

/// A mapping larger than this is not kept for the next launch.
const MAX_KEPT_BYTES: usize = 128 << 20;

/// What a mapping is for. A thread keeps one for each.
#[derive(Clone, Copy)]
pub enum Purpose {
    Block,
    Trial,
}

thread_local! {
    static SPARE: [Cell<Option<Mapping>>; 2] = const { [Cell::new(None), Cell::new(None)] };
}

/// Page-aligned memory of unspecified contents.
pub struct Mapping(Range<usize>);

impl Mapping {
    /// At least this many bytes, if the system has them.
    pub fn take(purpose: Purpose, bytes: usize) -> Option<Self> {
        let spare = SPARE.with(|spare| spare[purpose as usize].take());
        if let Some(spare) = spare.filter(|spare| spare.0.len() >= bytes) {
            return Some(spare);
        }
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping affects no other memory.
        unsafe {
            let start =
                libc::mmap(null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            if start == libc::MAP_FAILED {
                return None;
            }
            // Each stack touches a page or two; a huge page would fill in all between them.
            #[cfg(target_os = "linux")]
            libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE);
            Some(Self(start as usize..start as usize + bytes))
        }
    }

    /// Keeps it for this thread's next [`take`](Self::take), unless it is large.
    pub fn recycle(self, purpose: Purpose) {
        if self.0.len() <= MAX_KEPT_BYTES {
            SPARE.with(|spare| spare[purpose as usize].set(Some(self)));
        }
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0.clone()
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are those of the mapping, which nothing else is using.
        unsafe { std::slice::from_raw_parts_mut(self.0.start as *mut u8, self.0.len()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours alone.
        unsafe { libc::munmap(self.0.start as _, self.0.len()) };
    }
}
