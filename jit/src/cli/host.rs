//! What the command needs of the program that it is part of.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use treadle_core::Compiler;
use treadle_frontend::Module;

use super::Failure;
use crate::{Kernel, KernelOptions, Plugin, parse_signature, standard_compiler};

/// Names the interpreter that the binary hands programs to.
const PYTHON_VARIABLE: &str = "TREADLE_PYTHON";

/// A kernel that the command line names.
pub struct KernelRequest<'a> {
    /// Its file.
    pub path: &'a Path,
    /// Its name among the file's globals.
    pub name: &'a str,
    /// The types to compile it for, in place of any that it declares.
    pub signature: Option<&'a str>,
}

/// The program that the command is part of.
pub trait Host {
    /// The compiler with every extension that the program has.
    fn compiler(&self) -> Result<Arc<Compiler>, Failure>;

    /// A kernel, with the signatures that it is to be compiled for among its options.
    fn kernel(&self, request: &KernelRequest<'_>) -> Result<Kernel, Failure>;

    /// A command that takes Python's own arguments, and runs that program with treadle answering
    /// its `numba.cuda` imports.
    fn python(&self) -> Result<Command, Failure>;

    /// Loads the plugins at some paths and gives true, if the host has its own way to. Otherwise the
    /// command adds them to [`compiler`](Self::compiler), and reads files as [`Standalone`] does.
    fn load_plugins(&self, _paths: &[PathBuf]) -> Result<bool, Failure> {
        Ok(false)
    }
}

/// A host with no interpreter of its own. It reads Python files without running them.
pub struct Standalone;

impl Host for Standalone {
    fn compiler(&self) -> Result<Arc<Compiler>, Failure> {
        Ok(standard_compiler()?)
    }

    fn kernel(&self, request: &KernelRequest<'_>) -> Result<Kernel, Failure> {
        read_kernel(self.compiler()?, request)
    }

    fn python(&self) -> Result<Command, Failure> {
        let candidates = match std::env::var_os(PYTHON_VARIABLE).filter(|name| !name.is_empty()) {
            Some(chosen) => vec![chosen],
            None => ["python3", "python"].map(OsString::from).into(),
        };
        let has_treadle = |python: &&OsString| {
            let mut probe = Command::new(python);
            probe.args(["-c", "import treadle._native"]).stdin(Stdio::null());
            probe.output().is_ok_and(|output| output.status.success())
        };
        let python = candidates.iter().find(has_treadle).ok_or_else(|| {
            format!(
                "running a program takes a Python that has the treadle package, and none of \
                 {candidates:?} does; install treadle's wheel, or set {PYTHON_VARIABLE} to an \
                 interpreter that has it"
            )
        })?;
        let mut command = Command::new(python);
        command.args(["-m", "treadle", "run"]);
        Ok(command)
    }
}

fn read_kernel(compiler: Arc<Compiler>, request: &KernelRequest<'_>) -> Result<Kernel, Failure> {
    let path = request.path.display().to_string();
    let text = std::fs::read_to_string(request.path)
        .map_err(|error| format!("cannot read {path}: {error}"))?;
    let function = Module::parse(path, text)?.function(request.name)?;
    let signature = request.signature.map(|text| parse_signature(&compiler, text)).transpose()?;
    let signatures = signature.into_iter().map(|signature| signature.arguments).collect();
    Ok(Kernel::new(compiler, function, KernelOptions { signatures, ..KernelOptions::default() }))
}

/// A host, and the plugins that it has not loaded itself.
pub(super) struct WithPlugins<'a> {
    host: &'a dyn Host,
    plugins: Vec<Plugin>,
}

impl<'a> WithPlugins<'a> {
    pub fn new(host: &'a dyn Host, paths: &[PathBuf]) -> Result<Self, Failure> {
        let left = if host.load_plugins(paths)? { &[] } else { paths };
        Ok(Self { host, plugins: left.iter().map(Plugin::load).collect::<Result<_, _>>()? })
    }
}

impl Host for WithPlugins<'_> {
    fn compiler(&self) -> Result<Arc<Compiler>, Failure> {
        Ok(Arc::new(Plugin::install_all(&self.plugins, &*self.host.compiler()?)?))
    }

    fn kernel(&self, request: &KernelRequest<'_>) -> Result<Kernel, Failure> {
        match self.plugins.is_empty() {
            true => self.host.kernel(request),
            false => read_kernel(self.compiler()?, request),
        }
    }

    fn python(&self) -> Result<Command, Failure> {
        self.host.python()
    }
}
