//! Loads and launches kernels that were compiled ahead of time. It links no compiler and no LLVM.
//!
//! An [`Artifact`] is one kernel for one signature. It holds several *variants*, each compiled for
//! the launches that meet some [`Assumptions`]; a launch takes the first that it meets, and the
//! last assumes nothing. Each variant's launch plan sizes its local and shared arrays.
//!
//! ```no_run
//! use treadle_artifact::runtime::{DeviceArray, LaunchShape};
//! use treadle_artifact::{Artifact, CudaDevice};
//!
//! let gpu = CudaDevice::get(0)?;
//! let kernel = Artifact::read("scale.treadle")?.load(&gpu)?;
//! let mut x = DeviceArray::from_slice(kernel.device(), &[1.0_f32, 2.0, 3.0])?;
//! kernel.launch(LaunchShape::linear(1, 3), &[2.0_f32.into(), (&mut x).into()])?;
//! assert_eq!(x.to_vec()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod contents;
mod file;
mod launch;
mod validate;

pub use contents::{
    Argument, Artifact, Assumptions, Code, HostCode, Interface, Processor, Variant,
};
pub use file::{FORMAT_VERSION, ReadError};
pub use launch::{LoadedArtifact, Prepared};
pub use treadle_driver::CudaDevice;
pub use treadle_runtime as runtime;
pub use treadle_runtime::passing::{Order, Passing};
