//! The base classes of streams and events.

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt};
use treadle_jit::Backend;
use treadle_runtime as runtime;

use super::device::{Device, detached, without_gil};

/// The stream that an object names: ours, `0` or `None` for the default, a raw handle, or another
/// library's stream.
pub fn extract_stream(object: &Bound<'_, PyAny>) -> PyResult<runtime::Stream> {
    let py = object.py();
    if let Ok(own) = object.cast::<Stream>() {
        return Ok(own.get().stream);
    }
    if object.is_none() {
        return Ok(runtime::Stream::default());
    }
    let handle = if object.is_instance_of::<PyInt>() && !object.is_instance_of::<PyBool>() {
        Some(object.clone())
    } else if let Some(protocol) = object.getattr_opt(intern!(py, "__cuda_stream__"))? {
        Some(if protocol.is_callable() { protocol.call0()? } else { protocol }.get_item(1)?)
    } else if let Some(pytorch) = object.getattr_opt(intern!(py, "cuda_stream"))? {
        Some(pytorch)
    } else {
        object.getattr_opt(intern!(py, "ptr"))?
    };
    let handle = handle.and_then(|handle| handle.extract().ok());
    handle.and_then(runtime::Stream::from_handle).ok_or_else(|| {
        PyTypeError::new_err(format!(
            "{object:?} is not a stream; pass cuda.stream(), or 0 for the default"
        ))
    })
}

/// The driver's handle of a stream.
#[pyfunction]
pub(super) fn stream_handle(stream: &Bound<'_, PyAny>) -> PyResult<u64> {
    Ok(extract_stream(stream)?.0)
}

/// A queue of work on a device.
#[pyclass(module = "treadle._native", subclass, frozen)]
pub(super) struct Stream {
    backend: Backend,
    stream: runtime::Stream,
    _owner: Option<runtime::Owner>,
}

#[pymethods]
impl Stream {
    /// A new stream, or else the one with this handle.
    #[new]
    fn new(py: Python<'_>, device: &Device, handle: Option<u64>) -> PyResult<Self> {
        let backend = device.backend.clone();
        if let Some(handle) = handle {
            return Ok(Self { backend, stream: runtime::Stream(handle), _owner: None });
        }
        let (stream, owner) = detached(py, || backend.device().create_stream())?;
        Ok(Self { backend, stream, _owner: Some(owner) })
    }

    fn __int__(&self) -> u64 {
        self.stream.0
    }

    /// Waits for all the work queued on it, and raises any exception from a kernel.
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.backend.device().synchronize_stream(self.stream))
    }

    /// Whether all the work queued on it has finished.
    fn query(&self, py: Python<'_>) -> PyResult<bool> {
        detached(py, || self.backend.device().is_idle(self.stream))
    }

    fn _precede(&self, py: Python<'_>, waiter: u64) -> PyResult<()> {
        detached(py, || self.backend.device().order_streams(self.stream, runtime::Stream(waiter)))
    }

    fn _call_back(&self, py: Python<'_>, function: Py<PyAny>) -> PyResult<()> {
        let callback = move || {
            Python::try_attach(|py| {
                let function = function.into_bound(py);
                if let Err(error) = function.call0() {
                    error.write_unraisable(py, Some(&function));
                }
            });
        };
        detached(py, || self.backend.device().call_back(self.stream, Box::new(callback)))
    }
}

/// A mark in a stream.
#[pyclass(module = "treadle._native", frozen)]
pub(super) struct Event(Option<Box<dyn runtime::Event>>);

impl Event {
    fn get(&self) -> &dyn runtime::Event {
        self.0.as_deref().expect("the event is taken only when it is dropped")
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        without_gil(&mut || self.0 = None);
    }
}

fn or_default(stream: Option<&Bound<'_, PyAny>>) -> PyResult<runtime::Stream> {
    stream.map_or(Ok(runtime::Stream::default()), extract_stream)
}

#[pymethods]
impl Event {
    #[new]
    fn new(py: Python<'_>, device: &Device, timing: bool) -> PyResult<Self> {
        Ok(Self(Some(detached(py, || device.backend.device().create_event(timing))?)))
    }

    /// Moves the mark to the end of the work now queued on a stream.
    #[pyo3(signature = (stream = None))]
    fn record(&self, py: Python<'_>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let stream = or_default(stream)?;
        detached(py, || self.get().record(stream))
    }

    /// Makes later work on a stream wait for the mark. The host does not wait.
    #[pyo3(signature = (stream = None))]
    fn wait(&self, py: Python<'_>, stream: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let stream = or_default(stream)?;
        detached(py, || self.get().hold(stream))
    }

    /// Whether the work before the mark has finished.
    fn query(&self, py: Python<'_>) -> PyResult<bool> {
        detached(py, || self.get().is_reached())
    }

    /// Waits for the work before the mark, and raises any exception from a kernel.
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.get().synchronize())
    }

    /// The milliseconds from this event to a later one.
    fn elapsed_time(&self, py: Python<'_>, evtend: &Self) -> PyResult<f64> {
        detached(py, || self.get().milliseconds_until(evtend.get()))
    }
}
