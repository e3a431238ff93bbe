//! Reads the options that `treadle.cuda._options` has checked.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use treadle_core::ir::Constant;
use treadle_jit::driver::{LinkInput, LinkKind};
use treadle_jit::{Compiler, KernelOptions, Options};

use crate::compile::{constant_of, current_compiler};

/// The values given for options that extensions have registered.
#[derive(Clone)]
pub(super) struct RegisteredOptions(Vec<(String, Constant)>);

impl RegisteredOptions {
    pub fn read(options: &Bound<'_, PyAny>) -> PyResult<Self> {
        let given: Vec<(String, Bound<'_, PyAny>)> = options.getattr("registered")?.extract()?;
        let read = given.into_iter().map(|(name, value)| Ok((name, constant_of(&value)?)));
        read.collect::<PyResult<_>>().map(Self)
    }

    /// The current compiler, with these options set.
    pub fn compiler(&self, py: Python<'_>) -> PyResult<Arc<Compiler>> {
        self.0.iter().try_fold(current_compiler(py)?, |compiler, (name, value)| {
            let set = compiler.with_option(name, value.clone());
            set.map(Arc::new).map_err(|error| PyValueError::new_err(error.message.clone()))
        })
    }
}

/// The names of the options that extensions have registered.
#[pyfunction]
pub(super) fn registered_options(py: Python<'_>) -> PyResult<Vec<String>> {
    Ok(current_compiler(py)?.option_names().map(String::from).collect())
}

/// Raises if an extension refuses the value given for its option.
#[pyfunction]
pub(super) fn check_registered_options(options: &Bound<'_, PyAny>) -> PyResult<()> {
    RegisteredOptions::read(options)?.compiler(options.py()).map(drop)
}

/// What the compiler is asked for.
pub(super) fn compile_options(options: &Bound<'_, PyAny>) -> PyResult<Options> {
    let flag = |name: &str| options.getattr(name)?.is_truthy();
    let count = |name: &str| options.getattr(name)?.extract::<Option<u32>>();
    let bounds: Vec<u32> = options.getattr("launch_bounds")?.extract()?;
    Ok(Options {
        debug: flag("debug")?,
        bounds_check: flag("boundscheck")?,
        check: flag("check")?,
        fastmath: flag("fastmath")?,
        weak_literals: flag("weak_literals")?,
        lineinfo: flag("lineinfo")?,
        unoptimized: !flag("opt")?,
        narrow_integers: flag("narrow_integers")?,
        max_registers: count("max_registers")?,
        max_threads_per_block: bounds.first().copied(),
        min_blocks_per_multiprocessor: bounds.get(1).copied(),
        max_blocks_per_cluster: bounds.get(2).copied(),
    })
}

/// How a kernel is compiled and loaded, but for its signatures.
pub(super) fn kernel_options(options: &Bound<'_, PyAny>) -> PyResult<KernelOptions> {
    let link: Vec<Bound<'_, PyAny>> = options.getattr("link")?.extract()?;
    Ok(KernelOptions {
        compile: compile_options(options)?,
        link: link.iter().map(link_input).collect::<PyResult<_>>()?,
        max_dynamic_shared_memory: options.getattr("max_dynamic_shared_memory")?.extract()?,
        shared_memory_carveout: options.getattr("shared_memory_carveout")?.extract()?,
        uncached: !options.getattr("cache")?.is_truthy()?,
        ..KernelOptions::default()
    })
}

/// Reads a `cuda.LinkableCode`. Its name is made to end as its kind does, which is how a draft
/// records the kind.
pub(crate) fn link_input(code: &Bound<'_, PyAny>) -> PyResult<LinkInput> {
    let extension: String = code.getattr("extension")?.extract()?;
    let unknown = || PyValueError::new_err(format!("a .{extension} file cannot be linked"));
    let (name, ending) = (code.getattr("name")?.extract::<String>()?, format!(".{extension}"));
    Ok(LinkInput {
        name: if name.ends_with(&ending) { name } else { name + &ending },
        kind: LinkKind::from_extension(&extension).ok_or_else(unknown)?,
        data: code.getattr("data")?.extract()?,
    })
}
