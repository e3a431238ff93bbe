//! The native module of the treadle Python package.
//!
//! A crate that links extensions of its own builds the same module by calling [`populate`] from
//! its `#[pymodule]`.

use pyo3::prelude::*;

pub mod compile;
mod dispatch;
mod enums;
mod extending;
pub mod host;
mod objects;
mod ragged;
mod random;
mod structs;

/// Adds everything that the package expects of `treadle._native` to a module.
pub fn populate(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    host::populate(module)?;
    compile::populate(module)?;
    module.add_function(wrap_pyfunction!(structs::struct_type, module)?)?;
    module.add_function(wrap_pyfunction!(random::random_states, module)?)?;
    dispatch::populate(module)?;
    extending::populate(module)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    populate(module)
}
