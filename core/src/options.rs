//! What a kernel's author asks for, and what a launch lets the compiler assume.

use serde::{Deserialize, Serialize};

/// The options of `cuda.jit` that affect compilation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// Runs `assert` statements and raises on integer division by zero.
    pub debug: bool,
    /// Raises `IndexError` for an index out of bounds.
    pub bounds_check: bool,
    /// Instruments the kernel for the CPU back end's checker.
    pub check: bool,
    /// Allows approximate and reassociated float arithmetic.
    pub fastmath: bool,
    /// Gives a Python literal the type of the number it meets, as NumPy 2 does.
    pub weak_literals: bool,
    /// Keeps source lines in the code, for profilers.
    pub lineinfo: bool,
    /// Skips LLVM's optimisations.
    pub unoptimized: bool,
    /// Computes in 32 bits what fits, as on a GPU, whatever the target. It lets tests on the CPU
    /// cover that code.
    pub narrow_integers: bool,
    /// The most registers that a thread may use.
    pub max_registers: Option<u32>,
    /// The most threads that a block will have.
    pub max_threads_per_block: Option<u32>,
    /// The fewest blocks that should fit on a multiprocessor.
    pub min_blocks_per_multiprocessor: Option<u32>,
    /// The most blocks that a cluster will have.
    pub max_blocks_per_cluster: Option<u32>,
}

impl Options {
    /// Whether an index out of range raises.
    pub fn checks_indices(&self) -> bool {
        self.bounds_check || self.debug || self.check
    }
}

/// Facts about a launch that one variant of a kernel relies on. The default assumes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Specialization {
    /// Every extent, stride and byte span, and the threads along each axis, are under 2^31.
    pub small: bool,
    /// No array that the kernel may write overlaps another argument.
    pub disjoint: bool,
    /// One bit for each of the first 64 parameters: it is an integer from 0 to 2^31 - 1. Lowering
    /// clears the bits that it has no use for.
    pub naturals: u64,
    /// The shape of a block.
    pub block: Option<[u32; 3]>,
    /// Frames are in a scratch buffer and not on the stack.
    pub scratch: bool,
}

impl Specialization {
    /// What nearly every launch meets: small and disjoint.
    pub const TYPICAL: Self =
        Self { small: true, disjoint: true, naturals: 0, block: None, scratch: false };
}
