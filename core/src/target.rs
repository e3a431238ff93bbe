//! The interface of a back end.

use crate::draft::Draft;
use crate::{Options, Result};

/// What lowerings may know about the back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetInfo {
    /// The name under which lowerings and expansions are registered for it, such as `cuda` or `cpu`.
    pub name: &'static str,
    /// The CUDA compute capability that it has or models, as (major, minor).
    pub compute_capability: (u32, u32),
}

impl TargetInfo {
    /// Whether it is a GPU, where 32-bit integers are much cheaper than 64-bit ones.
    pub fn is_gpu(&self) -> bool {
        self.name == "cuda"
    }

    /// Whether 64-bit integers that fit are to be computed in 32 bits.
    pub fn narrows(&self, options: &Options) -> bool {
        self.is_gpu() || options.narrow_integers
    }
}

/// A form that a back end can show a kernel in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The MLIR module, before any MLIR pass.
    Mlir,
    /// Optimised LLVM IR.
    Llvm,
    /// PTX, or the host's assembly.
    Assembly,
}

/// A back end: turns a finished [`Draft`] into code for one kind of device.
pub trait Target: Send + Sync {
    /// What lowerings may know about it.
    fn info(&self) -> TargetInfo;

    /// Everything beside the draft that decides the code, for cache keys.
    fn fingerprint(&self) -> String;

    /// The code that the matching [`Device`](treadle_runtime::Device) loads.
    fn compile(&self, draft: &Draft) -> Result<Vec<u8>>;

    /// The kernel as text. It holds no path or address unless `lineinfo` is on.
    fn render(&self, draft: &Draft, stage: Stage) -> Result<String>;
}
