//! The compiler of the process: the standard extensions, and those that Python has loaded or defined.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use treadle_core::Compiler;
use treadle_jit::nvptx::libdevice;
use treadle_jit::standard_compiler;

use super::declared::Declared;
use super::plugins::Plugin;
use super::{lookups, opaque, to_compile_error};
use crate::extending;

/// How many times the extensions written in Python have changed.
static CHANGES: AtomicU64 = AtomicU64::new(0);

/// The latest compiler, with the count of changes that it has seen.
static LATEST: Mutex<Option<(u64, Arc<Compiler>)>> = Mutex::new(None);

/// The base compiler with the plugins so far, once there are any.
static WITH_PLUGINS: Mutex<Option<(Vec<treadle_jit::Plugin>, Arc<Compiler>)>> = Mutex::new(None);

/// Adds the extensions of some plugins, or else raises and adds none.
#[pyfunction]
pub(super) fn install_plugins(py: Python<'_>, plugins: Vec<Plugin>) -> PyResult<()> {
    let base = base_compiler(py)?;
    let installed = {
        let mut known = WITH_PLUGINS.lock().unwrap_or_else(PoisonError::into_inner);
        // All are installed again, so that their order does not depend on that of imports.
        let earlier = known.iter().flat_map(|(earlier, _)| earlier).cloned();
        let all: Vec<_> = earlier.chain(plugins.into_iter().map(|plugin| plugin.0)).collect();
        let compiler = treadle_jit::Plugin::install_all(&all, base);
        compiler.map(|compiler| known.replace((all, Arc::new(compiler))))
    };
    installed.map_err(to_compile_error)?;
    extensions_changed();
    Ok(())
}

/// The compiler with every extension written in Rust.
fn native_compiler(py: Python<'_>) -> PyResult<Arc<Compiler>> {
    let base = base_compiler(py)?;
    let loaded = WITH_PLUGINS.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(loaded.as_ref().map_or(base, |(_, compiler)| compiler).clone())
}

/// Makes the next compilation install the extensions written in Python afresh.
#[pyfunction]
pub(super) fn extensions_changed() {
    CHANGES.fetch_add(1, Ordering::SeqCst);
}

/// The compiler for whatever is compiled now. It is the same one until an extension changes.
pub fn current_compiler(py: Python<'_>) -> PyResult<Arc<Compiler>> {
    let latest = || LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    let changes = || CHANGES.load(Ordering::SeqCst);
    if let Some((_, compiler)) = latest().clone().filter(|(seen, _)| *seen == changes()) {
        return Ok(compiler);
    }
    let registry = py.import("treadle._registry")?;
    registry.call_method0("discover")?;
    let (seen, mut compiler) = (changes(), native_compiler(py)?);
    let extensions = registry.call_method0("extensions")?;
    if extensions.is_truthy()? {
        extending::install_all(Arc::make_mut(&mut compiler), &extensions)?;
    }
    let _dropped_once_unlocked = latest().replace((seen, compiler.clone()));
    Ok(compiler)
}

/// Compiles, and if that fails after it has brought in an extension, as looking a name up can,
/// compiles again.
pub fn until_settled<T>(compile: impl Fn() -> PyResult<T>) -> PyResult<T> {
    const MOST_ROUNDS: usize = 64;
    let compile = || lookups::remembered(&compile);
    for _ in 1..MOST_ROUNDS {
        let before = CHANGES.load(Ordering::SeqCst);
        match compile() {
            Err(error) if CHANGES.load(Ordering::SeqCst) != before && is_typing(&error) => {}
            outcome => return outcome,
        }
    }
    compile()
}

fn is_typing(error: &PyErr) -> bool {
    Python::attach(|py| {
        let class = py.import("treadle.errors").and_then(|errors| errors.getattr("TypingError"));
        class.is_ok_and(|class| error.is_instance(py, &class))
    })
}

/// The standard compiler, with what lets kernels use Python's own objects.
fn base_compiler(py: Python<'_>) -> PyResult<&'static Arc<Compiler>> {
    static BASE: PyOnceLock<Arc<Compiler>> = PyOnceLock::new();
    BASE.get_or_try_init(py, || {
        for folder in py.import("sys")?.getattr("path")?.try_iter()? {
            let folder = folder?.extract::<PathBuf>().ok();
            if let Some(folder) = folder.filter(|folder| folder.join("nvidia").is_dir()) {
                treadle_jit::driver::suggest_site_packages(&folder);
                libdevice::suggest(folder);
            }
        }
        let mut compiler = Compiler::clone(&*standard_compiler().map_err(to_compile_error)?);
        let installed = compiler.install("python", env!("CARGO_PKG_VERSION"), |registry| {
            opaque::install(registry);
            Declared::install(registry);
        });
        installed.map(|()| Arc::new(compiler)).map_err(to_compile_error)
    })
}

/// The names directly under a dotted name, among those that kernels can use.
#[pyfunction]
pub(super) fn symbols_under(py: Python<'_>, namespace: &str) -> PyResult<HashSet<String>> {
    let compiler = current_compiler(py)?;
    let member = |symbol: &str| {
        Some(symbol.strip_prefix(namespace)?.strip_prefix('.')?.split('.').next()?.to_owned())
    };
    Ok(compiler.symbols().filter_map(member).collect())
}

/// The names of the extensions written in Rust.
#[pyfunction]
pub(super) fn standard_extensions(py: Python<'_>) -> PyResult<Vec<String>> {
    Ok(native_compiler(py)?.extension_names().map(String::from).collect())
}
