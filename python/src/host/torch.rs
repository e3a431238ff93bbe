//! PyTorch's tensors.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use treadle_runtime::{DType, HostArray, Residence, Stream, StreamOrdered};

use super::dlpack::{self, ExchangeApi};

/// What the [`StreamOrdered`] owner of a tensor's memory holds.
pub(super) struct Tensor(Py<PyAny>);

/// Whether a class is `torch.Tensor` or derives from it.
pub(super) fn is_tensor(class: &Bound<'_, PyType>) -> PyResult<bool> {
    let modules = class.py().import("sys")?.getattr("modules")?;
    let tensor = modules.call_method1("get", ("torch",))?.getattr_opt("Tensor")?;
    tensor.map_or(Ok(false), |tensor| class.is_subclass(&tensor))
}

/// Reads a tensor, with PyTorch's current stream. The exchange API is new in PyTorch 2.10.
pub(super) fn read(object: &Bound<'_, PyAny>, api: Option<ExchangeApi>) -> PyResult<HostArray> {
    let py = object.py();
    // `conj()`, and the `imag` of that, only set a flag that DLPack cannot carry.
    let refuse = |remedy| {
        Err(PyTypeError::new_err(format!(
            "the tensor's memory does not hold its values yet; pass tensor.resolve_{remedy}()"
        )))
    };
    if object.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
        return refuse("neg");
    }
    let mut array = api.map_or_else(|| view_by_capsule(object), |api| api.view(object))?;
    if matches!(array.dtype, DType::Complex(_))
        && object.call_method0(intern!(py, "is_conj"))?.is_truthy()?
    {
        return refuse("conj");
    }
    array.owner = Some(Arc::new(StreamOrdered(Box::new(Tensor(object.clone().unbind())))));
    Ok(array)
}

/// `__dlpack__` would not say which stream has to wait for the kernel, and refuses a tensor that
/// requires a gradient.
fn view_by_capsule(object: &Bound<'_, PyAny>) -> PyResult<HostArray> {
    static TO_DLPACK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static CURRENT_STREAM: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = object.py();
    let capsule = TO_DLPACK.import(py, "torch.utils.dlpack", "to_dlpack")?.call1((object,))?;
    let mut array = dlpack::read_capsule(&capsule, None)?;
    if let Residence::Gpu { stream, device } = &mut array.residence {
        let current =
            CURRENT_STREAM.import(py, "torch.cuda", "current_stream")?.call1((*device,))?;
        *stream = Some(Stream(current.getattr(intern!(py, "cuda_stream"))?.extract()?));
    }
    Ok(array)
}

impl Tensor {
    /// Tells autograd of a write, so that it refuses to use a value that it saved before.
    pub fn bump_version(&self, py: Python<'_>) -> PyResult<()> {
        static INCREMENT: PyOnceLock<Option<Py<PyAny>>> = PyOnceLock::new();
        let increment = INCREMENT.get_or_try_init(py, || {
            let found = py.import("torch.autograd.graph")?.getattr_opt("increment_version")?;
            PyResult::Ok(found.map(Bound::unbind)) // It is new in PyTorch 2.1.
        })?;
        increment.iter().try_for_each(|increment| increment.call1(py, (&self.0,)).map(drop))
    }
}
