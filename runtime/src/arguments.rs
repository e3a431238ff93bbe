//! Kernel arguments flattened to launch parameters.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Access, Error, HostArray, LaunchPlan, Owner, Role};

/// The scalars of a launch, one word each, and the memory that they point to.
///
/// A word holds its scalar's bits at the low end. Boxing pushes the scalars of each argument in
/// the order of its data model.
#[derive(Default)]
pub struct Arguments {
    /// The scalars.
    pub words: SmallVec<[u64; 32]>,
    /// The arrays behind the words that are pointers.
    pub buffers: SmallVec<[Buffer; 4]>,
    /// Other things to keep alive until the kernel has finished.
    pub owners: Vec<Owner>,
    /// What to do once the kernel has finished and host arrays are copied back. A launch that has
    /// any of these waits for its kernel.
    pub write_backs: Vec<Box<dyn FnOnce() -> Result<(), Error> + Send>>,
}

/// An array that a launch parameter points to.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The index of the word that holds its address.
    pub word: usize,
    /// The memory.
    pub array: HostArray,
}

/// A device array whose address is a constant in a kernel that may write it. A launch finds these
/// among its [`owners`](Arguments::owners), beside those that keep the memory alive.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CapturedArray {
    /// The memory.
    pub array: HostArray,
    /// What the kernel does to it.
    pub access: Access,
}

impl CapturedArray {
    /// Records an array. Until the kernel has been analysed its access is [`Access::Unknown`].
    pub fn new(array: HostArray, access: Access) -> Self {
        Self { array, access }
    }

    /// The captured arrays among some owners.
    #[inline]
    pub fn among(owners: &[Owner]) -> impl Iterator<Item = &Self> {
        owners.iter().filter_map(|owner| owner.downcast_ref())
    }
}

impl Arguments {
    /// Empties it.
    #[inline]
    pub fn clear(&mut self) {
        let Self { words, buffers, owners, write_backs } = self;
        words.clear();
        buffers.clear();
        owners.clear();
        write_backs.clear();
    }

    /// Appends a scalar, given as its bits.
    #[inline]
    pub fn push(&mut self, bits: u64) {
        self.words.push(bits);
    }

    /// Appends a pointer to an array's first element. The launch makes the memory reachable from
    /// the device, keeps it alive and brings changes back.
    #[inline]
    pub fn push_buffer(&mut self, array: HostArray) {
        self.words.push(array.address);
        self.buffers.push(Buffer { word: self.words.len() - 1, array });
    }

    /// Whether every extent, stride, size and byte span is under 2^31, given the role of each word.
    pub fn are_small(&self, roles: impl Iterator<Item = Role>) -> bool {
        let fits = |(role, &word): (Role, &u64)| match role {
            Role::Extent => word <= i32::MAX as u64,
            Role::Stride => (word as i64).unsigned_abs() <= i32::MAX as u64,
            Role::Plain => true,
        };
        // A broadcast array has more elements than bytes, and a reshape can make an extent of them.
        let is_small = |Buffer { array, .. }: &Buffer| {
            let span = array.byte_span();
            let size = array.shape.iter().fold(1_u64, |size, &n| size.saturating_mul(n as u64));
            size.max(span.end - span.start) <= i32::MAX as u64
        };
        roles.zip(&self.words).all(fits) && self.buffers.iter().all(is_small)
    }

    /// One bit for each of the first 64 words: it is from 0 to 2^31 - 1.
    pub fn naturals(&self) -> u64 {
        self.naturals_up_to(i32::MAX as u32)
    }

    /// One bit for each of the first 64 words: it is from 0 to `greatest`.
    pub fn naturals_up_to(&self, greatest: u32) -> u64 {
        let is_natural = self.words.iter().take(64).map(|&word| u64::from(word <= greatest.into()));
        is_natural.rev().fold(0, |bits, bit| bits << 1 | bit)
    }

    /// Whether no array that the kernel may write overlaps another argument.
    pub fn are_disjoint(&self, plan: &LaunchPlan) -> bool {
        // Hidden parameters that extensions fill come last, and may have no words yet.
        let pointers = plan
            .parameters
            .iter()
            .take(self.words.len())
            .filter(|p| p.scalar == crate::Scalar::Pointer);
        if pointers.count() != self.buffers.len() {
            return false; // A bare address could point anywhere.
        }
        let mut earlier = SmallVec::<[(Range<u64>, bool); 8]>::new();
        for buffer in &self.buffers {
            let (own, is_written) = (buffer.array.byte_span(), plan.may_write(buffer.word));
            for (other, is_other_written) in &earlier {
                if (is_written | is_other_written) && own.start < other.end && other.start < own.end
                {
                    return false;
                }
            }
            earlier.push((own, is_written));
        }
        true
    }

    /// The arrays that the kernel may write, each with what is known of its access.
    pub fn written<'a>(
        &'a self,
        plan: &'a LaunchPlan,
    ) -> impl Iterator<Item = (&'a HostArray, &'a Access)> {
        let written = self.buffers.iter().filter(|buffer| plan.may_write(buffer.word));
        written.map(|buffer| (&buffer.array, &plan.parameters[buffer.word].access))
    }
}

/// The word that holds a scalar of up to eight little-endian bytes.
pub fn word_of(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}
