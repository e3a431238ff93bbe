//! PyTorch's tensors.
#![allow(unsafe_code)]

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use pyo3::{ffi, intern};
use treadle_runtime::{DType, HostArray, Residence, Stream, StreamOrdered};

use super::dlpack::{self, ExchangeApi};

/// What the [`StreamOrdered`] owner of a tensor's memory holds.
pub(super) struct Tensor {
    object: Py<PyAny>,
    /// Whether its PyTorch has the exchange API.
    is_recent: bool,
}

/// Whether a class is `torch.Tensor` or derives from it.
pub(super) fn is_tensor(class: &Bound<'_, PyType>) -> PyResult<bool> {
    let modules = class.py().import("sys")?.getattr("modules")?;
    let tensor = modules.call_method1("get", ("torch",))?.getattr_opt("Tensor")?;
    tensor.map_or(Ok(false), |tensor| class.is_subclass(&tensor))
}

/// Fills an unset array from a tensor, with PyTorch's current stream. The exchange API is new in
/// PyTorch 2.10.
pub(super) fn read(
    object: &Bound<'_, PyAny>,
    api: Option<ExchangeApi>,
    array: &mut HostArray,
) -> PyResult<()> {
    let py = object.py();
    // `conj()`, and the `imag` of that, only set a flag that DLPack cannot carry.
    let refuse = |remedy| {
        Err(PyTypeError::new_err(format!(
            "the tensor's memory does not hold its values yet; pass tensor.resolve_{remedy}()"
        )))
    };
    if is_negated(object)? {
        return refuse("neg");
    }
    match api {
        Some(api) => api.view_in(object, array)?,
        None => *array = view_by_capsule(object)?,
    }
    if matches!(array.dtype, DType::Complex(_))
        && object.call_method0(intern!(py, "is_conj"))?.is_truthy()?
    {
        return refuse("conj");
    }
    array.owner = Some(Arc::new(StreamOrdered(Box::new(Tensor {
        object: object.clone().unbind(),
        is_recent: api.is_some(),
    }))));
    Ok(())
}

/// `tensor.is_neg()`, with no search for the method and no tuple of arguments.
fn is_negated(tensor: &Bound<'_, PyAny>) -> PyResult<bool> {
    static IS_NEG: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = tensor.py();
    let method = IS_NEG.get_or_try_init(py, || {
        py.import("torch")?.getattr("Tensor")?.getattr("is_neg").map(Bound::unbind)
    })?;
    call(method, tensor)?.is_truthy()
}

/// `function(argument)`. Under the stable ABI, PyO3's own call makes a tuple of the arguments.
#[inline]
fn call<'py>(function: &Py<PyAny>, argument: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let end = std::ptr::null_mut::<ffi::PyObject>();
    // SAFETY: Both objects are alive, a null ends the arguments, and the result is a new reference.
    unsafe {
        let result = ffi::PyObject_CallFunctionObjArgs(function.as_ptr(), argument.as_ptr(), end);
        Bound::from_owned_ptr_or_err(argument.py(), result)
    }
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
        static INCREMENT_EACH: PyOnceLock<Option<Py<PyAny>>> = PyOnceLock::new();
        static INCREMENT: PyOnceLock<Option<Py<PyAny>>> = PyOnceLock::new();
        let find =
            |module, name| PyResult::Ok(py.import(module)?.getattr_opt(name)?.map(Bound::unbind));
        // The public function only wraps this one, whose argument was one tensor in older releases.
        if self.is_recent
            && let Some(each) =
                INCREMENT_EACH.get_or_try_init(py, || find("torch._C", "_increment_version"))?
        {
            return call(each, (&self.object,).into_pyobject(py)?.as_any()).map(drop);
        }
        // It is new in PyTorch 2.1.
        let increment =
            INCREMENT.get_or_try_init(py, || find("torch.autograd.graph", "increment_version"))?;
        increment.iter().try_for_each(|increment| increment.call1(py, (&self.object,)).map(drop))
    }
}
