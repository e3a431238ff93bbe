//! The back end that compiles to PTX. It needs no GPU.
//!
//! A draft's abstract ops are expanded, MLIR lowers the `gpu` dialect to NVVM, and LLVM links what
//! is needed of libdevice, optimises and writes PTX.

mod architecture;
mod assembler;
mod differences;
mod expand;
mod export;
mod fastmath;
pub mod libdevice;
mod local_atomics;
mod loop_bounds;
mod optimization;
mod pipeline;
mod printf;
mod private_memory;
mod raise;

// The linker drops the registrations of a crate that nothing names.
use treadle_core::draft::Draft;
use treadle_core::ir::{Diagnostic, ErrorKind};
use treadle_core::mlir::Flavor;
use treadle_core::{Result, Stage, Target, TargetFeatures, TargetInfo};
use treadle_passes as _;

use architecture::Architecture;
pub use assembler::{FoldedApproximations, avoid_assembler_faults};
pub use export::{Abi, Export};

/// NVIDIA GPUs of one compute capability, and all later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NvptxTarget {
    architecture: Architecture,
    features: TargetFeatures,
}

impl NvptxTarget {
    /// The target for a compute capability of 7.0 or later, as (major, minor). One that LLVM does
    /// not know gets the code of the nearest earlier one, which the driver adapts.
    ///
    /// `newest_ptx_version` is the newest that the driver reads. Without it the PTX is as old as
    /// the chip and CUDA 12 allow, so that any driver can load it.
    pub fn new(
        compute_capability: (u32, u32),
        newest_ptx_version: Option<(u32, u32)>,
    ) -> Result<Self> {
        let architecture = Architecture::choose(compute_capability, newest_ptx_version)?;
        let mut features = TargetFeatures::default();
        features.newest_ptx_version = newest_ptx_version;
        Ok(Self { architecture, features })
    }

    /// The target for chips of just this compute capability, with the instructions that later ones
    /// lack: `sm_90a` for (9, 0).
    pub fn exact(compute_capability: (u32, u32)) -> Result<Self> {
        let mut target = Self::new(compute_capability, None)?.exact_if_needed(compute_capability);
        target.architecture.is_exact = true;
        let (major, minor) = compute_capability;
        target.features.allows_exact_chip.then_some(target).ok_or_else(|| {
            Diagnostic::new(ErrorKind::Backend, format!("there is no target sm_{major}{minor}a"))
                .note("the first chip with instructions of its own is sm_90a")
        })
    }

    /// For code that runs only on a GPU of this compute capability: lets a kernel that needs the
    /// chip's own instructions have them. Other kernels compile as before.
    #[must_use]
    pub fn exact_if_needed(mut self, compute_capability: (u32, u32)) -> Self {
        self.features.allows_exact_chip = self.architecture.can_be_exact(compute_capability);
        self
    }

    /// The PTX of a device function that other code can link with, from the draft that
    /// [`lower_entry`](treadle_core::TypedKernel::lower_entry) gives. Raising traps.
    pub fn export(&self, draft: &Draft, export: &Export<'_>) -> Result<String> {
        let architecture = self.architecture.raised_for(draft, self.features)?;
        let expanded = expand::expand(draft, architecture, Flavor::GpuLibrary)?;
        pipeline::run(&export.wrap(expanded)?, architecture, Flavor::GpuLibrary, Stage::Assembly)
    }
}

impl Target for NvptxTarget {
    fn info(&self) -> TargetInfo {
        let chip = self.architecture.chip;
        TargetInfo { name: "cuda", compute_capability: (chip / 10, chip % 10) }
    }

    fn features(&self) -> TargetFeatures {
        self.features
    }

    fn fingerprint(&self) -> String {
        format!("{:?} {}", self.architecture, libdevice::fingerprint())
    }

    fn compile(&self, draft: &Draft) -> Result<Vec<u8>> {
        self.render(draft, Stage::Assembly).map(String::into_bytes)
    }

    fn render(&self, draft: &Draft, stage: Stage) -> Result<String> {
        let architecture = self.architecture.raised_for(draft, self.features)?;
        let expanded = expand::expand(draft, architecture, Flavor::Gpu)?;
        pipeline::run(&expanded, architecture, Flavor::Gpu, stage)
    }
}
