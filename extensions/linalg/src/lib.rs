//! Linear algebra in one thread: products, norms, and the factorisations of `numpy.linalg`.
//!
//! Each function is a [`routine`](treadle_numpy::routine). For constant extents up to
//! [`REGISTER_EXTENT`] its loops are written out, and no algorithm indexes by data, so the matrices
//! stay in registers.

mod cholesky;
mod eigen;
mod elimination;
mod norms;
mod products;
mod stack;

use treadle_core::prelude::*;

/// Loops over constant extents up to this are written out.
const REGISTER_EXTENT: i64 = 4;

/// The class of the exception for a matrix that a function cannot take.
const LINALG_ERROR: &str = "numpy.linalg.LinAlgError";

/// The extension.
pub static LINALG: Extension = Extension {
    name: "linalg",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["numpy"],
    install: |registry| {
        products::install(registry);
        norms::install(registry);
        elimination::install(registry);
        cholesky::install(registry);
        eigen::install(registry);
    },
};

inventory::submit!(&LINALG);
