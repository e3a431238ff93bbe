//! The `treadle` command, with this interpreter as its host.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use pyo3::prelude::*;
use treadle_jit::cli::{self, Failure, Host, KernelRequest};
use treadle_jit::{Compiler, Kernel};

use super::dispatcher::Dispatcher;
use crate::compile::{current_compiler, lookups, with_python};

/// Runs the command, and gives its exit status.
#[pyfunction]
pub(super) fn command_line(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    lookups::remembered(|| py.detach(|| cli::main(arguments, &Interpreter)))
}

/// A host that imports files, and so knows their structs, extensions and computed globals.
struct Interpreter;

impl Host for Interpreter {
    fn compiler(&self) -> Result<Arc<Compiler>, Failure> {
        Ok(with_python(current_compiler)?)
    }

    fn kernel(&self, request: &KernelRequest<'_>) -> Result<Kernel, Failure> {
        let kernel = with_python(|py| {
            let arguments = (request.path, request.name, request.signature);
            let found = py.import("treadle._command")?.call_method1("find_kernel", arguments)?;
            found.cast::<Dispatcher>()?.get().compiling_kernel(py)
        })?;
        Ok(Kernel::new(
            kernel.compiler().clone(),
            kernel.function().clone(),
            kernel.options().clone(),
        ))
    }

    fn load_plugins(&self, paths: &[PathBuf]) -> Result<bool, Failure> {
        with_python(|py| {
            py.import("treadle._registry")?.call_method1("load_plugins", (paths,)).map(drop)
        })?;
        Ok(true)
    }

    fn python(&self) -> Result<Command, Failure> {
        Ok(with_python(|py| {
            py.import("treadle._numba")?.call_method0("redirect_in_children")?;
            Ok(Command::new(py.import("sys")?.getattr("executable")?.extract::<OsString>()?))
        })?)
    }
}
