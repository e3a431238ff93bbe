//! The base class of jitted functions: from Python's arguments to a launch that is ready.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyTuple};
use smallvec::SmallVec;
use treadle_core::ir::FunctionRef;
use treadle_jit::{HostValue, Kernel, KernelOptions, LaunchShape, Prepared};

use super::configuration::{Configuration, Configured};
use super::inspect::Overload;
use super::options::{RegisteredOptions, kernel_options};
use crate::compile::{Function, TypeHandle, to_exception, until_settled};
use crate::extending::write_back;
use crate::host;
use crate::ragged::lazy;

/// The arguments of one launch.
pub(super) type Values = SmallVec<[HostValue; 8]>;

/// What a dispatcher launches. It is replaced whole, so that no lock is held while Python runs.
#[derive(Clone)]
struct State {
    function: FunctionRef,
    options: KernelOptions,
    registered: RegisteredOptions,
    /// The counts of positional arguments that need no binding.
    plain_counts: Option<RangeInclusive<usize>>,
    /// One kernel for each compiler or definition that something was compiled with, newest first.
    kernels: Vec<Arc<Kernel>>,
    /// Whether the first of those has the present definition.
    is_defined: bool,
}

/// A jitted function. It holds no strong reference to its Python function.
#[pyclass(module = "treadle._native", subclass, frozen)]
pub(super) struct Dispatcher(Mutex<Option<Arc<State>>>);

impl Dispatcher {
    fn state(&self) -> PyResult<Arc<State>> {
        let state = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        state.ok_or_else(|| PyTypeError::new_err("the kernel has no function; use cuda.jit"))
    }

    fn set_state(&self, state: State) {
        let _dropped_once_unlocked =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).replace(Arc::new(state));
    }

    /// Every kernel that something was compiled with.
    pub fn kernels(&self) -> PyResult<Vec<Arc<Kernel>>> {
        Ok(self.state()?.kernels.clone())
    }

    /// The kernel that compiles, which sees every extension defined so far.
    pub fn compiling_kernel(&self, py: Python<'_>) -> PyResult<Arc<Kernel>> {
        let state = self.state()?;
        let compiler = state.registered.compiler(py)?;
        let is_current = |kernel: &&Arc<Kernel>| {
            state.is_defined && kernel.compiler().shares_registries(&compiler)
        };
        if let Some(kernel) = state.kernels.first().filter(is_current) {
            return Ok(kernel.clone());
        }
        let kernel = Arc::new(Kernel::new(compiler, state.function.clone(), state.options.clone()));
        let mut next = State { is_defined: true, ..State::clone(&state) };
        next.kernels.retain(|older| !older.overloads().is_empty());
        next.kernels.insert(0, kernel.clone());
        self.set_state(next);
        Ok(kernel)
    }

    /// A launch with these arguments, which are read into `values`. Only if something must be
    /// compiled is the GIL released.
    pub fn prepare(
        this: &Bound<'_, Self>,
        launch: &Configuration,
        arguments: &Bound<'_, PyTuple>,
        keywords: Option<&Bound<'_, PyDict>>,
        values: &mut Values,
    ) -> PyResult<Prepared> {
        let (py, state) = (this.py(), this.get().state()?);
        let is_plain = keywords.is_none_or(|keywords| keywords.is_empty())
            && state.plain_counts.as_ref().is_some_and(|counts| counts.contains(&arguments.len()));
        if is_plain {
            return this.get().prepare_plain(&state, launch.shape, arguments, values);
        }
        let stream =
            launch.stream_owner.as_ref().map_or(PyInt::new(py, 0).as_any(), |s| s.bind(py)).clone();
        let given = PyTuple::new(py, [stream].into_iter().chain(arguments).collect::<Vec<_>>())?;
        let (bound, afterwards): (Bound<'_, PyTuple>, Vec<Py<PyAny>>) =
            this.call_method(intern!(py, "_bind"), given, keywords)?.extract()?;
        let mut prepared = this.get().prepare_plain(&state, launch.shape, &bound, values)?;
        afterwards.into_iter().for_each(|callback| prepared.then(write_back(callback)));
        Ok(prepared)
    }

    #[inline]
    fn prepare_plain(
        &self,
        state: &State,
        shape: LaunchShape,
        arguments: &Bound<'_, PyTuple>,
        values: &mut Values,
    ) -> PyResult<Prepared> {
        let py = arguments.py();
        loop {
            let (read, has_stand_ins) = lazy::without_loading(|| {
                for (index, argument) in arguments.iter_borrowed().enumerate() {
                    values.push(HostValue::None);
                    host::extract_into(&argument, &mut values[index])
                        .map_err(|error| (index, error))?;
                }
                Ok(())
            });
            read.map_err(|(index, error)| self.name_argument(py, index, error))?;
            let prepared = self.prepare_values(py, state, shape, values)?;
            if !has_stand_ins || !lazy::request_used(py, &prepared)? {
                return Ok(prepared);
            }
            values.clear();
        }
    }

    #[inline]
    fn prepare_values(
        &self,
        py: Python<'_>,
        state: &State,
        shape: LaunchShape,
        values: &[HostValue],
    ) -> PyResult<Prepared> {
        let backend = host::current_backend()?;
        for kernel in &state.kernels {
            // Any error is found again below, by the kernel that knows every extension.
            if let Ok(Some(prepared)) = kernel.ready(backend, shape, values) {
                return Ok(prepared);
            }
        }
        self.compile(py, |kernel| kernel.prepare(backend, shape, values))
    }

    /// Runs a step that may compile, without the GIL, and issues the warnings of new overloads.
    fn compile<T: Send>(
        &self,
        py: Python<'_>,
        step: impl Fn(&Kernel) -> Result<T, treadle_jit::Error> + Sync,
    ) -> PyResult<T> {
        until_settled(|| {
            let kernel = self.compiling_kernel(py)?;
            let known = kernel.overloads().len();
            let outcome = py.detach(|| step(&kernel));
            for overload in &kernel.overloads()[known..] {
                crate::compile::issue_warnings(py, overload.typed())?;
            }
            outcome.map_err(to_exception)
        })
    }

    /// The error for an argument that cannot be passed, with its name.
    #[cold]
    fn name_argument(&self, py: Python<'_>, index: usize, error: PyErr) -> PyErr {
        let class = error.get_type(py);
        let plain = [
            py.get_type::<PyTypeError>(),
            py.get_type::<PyValueError>(),
            py.get_type::<PyOverflowError>(),
        ];
        match self.compiling_kernel(py) {
            Ok(kernel) if plain.iter().any(|plain| plain.is(&class)) => {
                let named = kernel.bad_argument(index, &error.value(py).to_string());
                PyErr::from_type(class, named.to_string())
            }
            _ => error,
        }
    }
}

fn types(handles: Vec<TypeHandle>) -> Vec<treadle_jit::Type> {
    handles.into_iter().map(|handle| handle.0).collect()
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*_arguments, **_keywords))]
    fn new(_arguments: &Bound<'_, PyTuple>, _keywords: Option<&Bound<'_, PyDict>>) -> Self {
        Self(Mutex::default())
    }

    /// Says what to compile from now on. What has been compiled stays.
    fn _define(
        &self,
        function: &Function,
        options: &Bound<'_, PyAny>,
        signatures: Vec<Vec<TypeHandle>>,
        plain_counts: Option<(usize, usize)>,
    ) -> PyResult<()> {
        let signatures = signatures.into_iter().map(types).collect();
        self.set_state(State {
            function: function.body.clone(),
            options: KernelOptions { signatures, ..kernel_options(options)? },
            registered: RegisteredOptions::read(options)?,
            plain_counts: plain_counts.map(|(fewest, most)| fewest..=most),
            kernels: self.state().map(|state| state.kernels.clone()).unwrap_or_default(),
            is_defined: false,
        });
        Ok(())
    }

    fn __getitem__(this: Py<Self>, subscript: &Bound<'_, PyAny>) -> PyResult<Configured> {
        Configured::new(this, subscript)
    }

    /// What it has been compiled for on the current device, oldest first.
    fn _overloads(&self) -> PyResult<Vec<Overload>> {
        let (state, backend) = (self.state()?, host::current_backend()?);
        let all = state.kernels.iter().rev().flat_map(|kernel| kernel.overloads());
        Ok(all.filter(|overload| overload.backend() == backend).map(Overload).collect())
    }

    /// Compiles it for these types on the current device, unless that has been done.
    fn _overload(&self, py: Python<'_>, arguments: Vec<TypeHandle>) -> PyResult<Overload> {
        let arguments = types(arguments);
        let known = self._overloads()?.into_iter().rfind(|o| o.0.typed().arguments() == arguments);
        if let Some(known) = known {
            return Ok(known);
        }
        let backend = host::current_backend()?;
        self.compile(py, |kernel| kernel.overload(backend, &arguments)).map(Overload)
    }
}
