//! The plugins that Python has loaded.

use std::path::PathBuf;

use pyo3::prelude::*;

use super::to_compile_error;

/// A plugin's library, whose extensions are not installed yet.
#[pyclass(module = "treadle._native", frozen, from_py_object)]
#[derive(Clone)]
pub(super) struct Plugin(pub treadle_jit::Plugin);

#[pymethods]
impl Plugin {
    #[new]
    fn load(path: PathBuf) -> PyResult<Self> {
        treadle_jit::Plugin::load(path).map(Self).map_err(to_compile_error)
    }

    #[getter]
    fn extensions(&self) -> Vec<&str> {
        self.0.extension_names().collect()
    }

    #[getter]
    fn requirements(&self) -> Vec<&str> {
        self.0.requirements().collect()
    }
}
