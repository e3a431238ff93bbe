//! Calls from a kernel to device functions written in CUDA C++ or PTX: Numba's `declare_device`.
//!
//! Give an [`ExternalFunction`] a name with [`Registry::constant`], and kernels can call it.

mod call;
mod function;

use treadle_core::prelude::*;

pub use function::{Abi, ExternalFunction};

/// The extension.
pub static EXTERNAL_FUNCTIONS: Extension = Extension {
    name: "external_functions",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["arrays"],
    install: call::install,
};

inventory::submit!(&EXTERNAL_FUNCTIONS);
