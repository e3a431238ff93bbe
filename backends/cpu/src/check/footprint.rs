//! Which bytes of global memory some blocks have touched.

use std::collections::hash_map::Entry;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::shadow::PAGE_BITS;

/// A bit for each byte of a page.
#[derive(Clone, Copy)]
pub struct Bytes([u64; 1 << (PAGE_BITS - 6)]);

impl Bytes {
    pub const NONE: Self = Self([0; _]);

    /// Adds a cell, which is aligned to its size and so lies within one word.
    #[inline]
    pub fn add(&mut self, cell: Range<usize>) {
        self.0[cell.start / 64] |= u64::MAX >> (64 - cell.len()) << (cell.start % 64);
    }

    fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(own, others)| own & others != 0)
    }

    fn join(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, others)| *own |= others);
    }
}

/// The bytes that were written, and those that were read, by the number of their page.
#[derive(Default)]
pub struct Footprint(pub FxHashMap<u64, Box<[Bytes; 2]>>);

impl Footprint {
    /// Takes in another, and says whether either touched what the other wrote.
    pub fn absorb(&mut self, other: Self) -> bool {
        let mut clashes = false;
        for (number, page) in other.0 {
            match self.0.entry(number) {
                Entry::Vacant(place) => drop(place.insert(page)),
                Entry::Occupied(place) => {
                    let ([written, read], [also_written, also_read]) =
                        (&mut **place.into_mut(), &*page);
                    clashes |= written.meets(also_written)
                        || written.meets(also_read)
                        || read.meets(also_written);
                    written.join(also_written);
                    read.join(also_read);
                }
            }
        }
        clashes
    }
}
