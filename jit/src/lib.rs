//! Compile and launch GPU kernels written in Python, from Rust. No Python interpreter is involved.
//!
//! ```no_run
//! use treadle_jit::{Backend, DeviceArray, Kernel, LaunchShape};
//!
//! let source = "
//! from treadle import cuda
//!
//! def scale(a, x):
//!     x[cuda.grid(1)] *= a
//! ";
//! let backend = Backend::current()?;
//! let kernel = Kernel::from_source("scale.py", source, "scale")?;
//! let mut x = DeviceArray::from_slice(&backend, &[1.0_f32, 2.0, 3.0])?;
//! kernel.launch(&backend, LaunchShape::linear(1, 3), &[2.0_f32.into(), (&mut x).into()])?;
//! assert_eq!(x.to_vec()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), treadle_jit::Error>(())
//! ```

mod append_only;
pub mod artifact;
mod backend;
mod build_id;
pub mod cache;
mod checking;
pub mod cli;
mod destination;
mod dispatch_cache;
mod dump;
pub mod environment;
mod error;
mod extras;
mod globals;
mod kernel;
mod launch;
mod loading;
mod overload;
mod remarks;
mod render;
mod signature;
mod standard;
mod tuning;

pub use backend::Backend;
pub use error::Error;
pub use globals::Globals;
pub use kernel::{Kernel, KernelOptions};
pub use launch::Prepared;
pub use overload::{Overload, Variant};
pub use render::{Form, View, render};
pub use signature::{KernelSignature, parse_signature, parse_type};
pub use standard::standard_compiler;
#[allow(deprecated)]
pub use treadle_core::runtime::DeviceBuffer;
pub use treadle_core::runtime::{
    DeviceArray, HostValue, LaunchShape, MemoryReport, MemoryUse, Stream,
};
pub use treadle_core::{Compiler, Options, Platform, Specialization, Target, Type};
pub use treadle_cpu::CpuTarget;
pub use treadle_nvptx::NvptxTarget;
pub use treadle_plugin::Plugin;
pub use tuning::{stop_tuning, with_same_bits};
pub use {
    treadle_array as array, treadle_builtins as builtins, treadle_core as core, treadle_cpu as cpu,
    treadle_cuda as cuda, treadle_driver as driver, treadle_external as external,
    treadle_frontend as frontend, treadle_nvptx as nvptx, treadle_pointers as pointers,
    treadle_ragged as ragged, treadle_random as random, treadle_small_floats as small_floats,
    treadle_structs as structs, treadle_tuner as tuner,
};
