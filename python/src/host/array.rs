//! The base class of device arrays. It holds a ready [`HostArray`], so a launch only clones it.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use treadle_jit::Backend;
use treadle_runtime::{ElementRef, HostArray, HostValue, Owner, Residence, Stream, StreamOrdered};

use super::cuda_interface::{self, check_layout, extents};
use super::device::detached;
use super::extract::unset_array;
use super::{current_backend, dlpack, dtype_from_numpy, dtype_to_numpy, extract, to_python_error};

/// A view of strided memory, which it keeps alive.
#[pyclass(module = "treadle._native", subclass, frozen)]
pub(super) struct Array {
    view: HostArray,
    /// Its `numpy.dtype`.
    #[pyo3(get)]
    dtype: Py<PyAny>,
    /// Whether kernels see a record, and not an array of no axes.
    is_record: bool,
}

/// Hides that an owner is [`StreamOrdered`], once its allocator no longer knows which stream uses it.
pub(super) struct Adopted(pub Owner);

/// The memory of any object that is an array or a record.
pub(super) fn extract_array(object: &Bound<'_, PyAny>) -> PyResult<HostArray> {
    match extract(object)? {
        HostValue::Array(array) => Ok(array),
        other => {
            (other.downcast::<ElementRef>().map(|element| element.0.clone())).ok_or_else(|| {
                PyTypeError::new_err(format!("expected an array, not {}", other.describe()))
            })
        }
    }
}

impl Array {
    pub fn wrap(py: Python<'_>, view: HostArray) -> PyResult<Self> {
        Ok(Self { dtype: dtype_to_numpy(py, &view.dtype)?.unbind(), view, is_record: false })
    }

    #[inline]
    pub fn read_into(&self, value: &mut HostValue) {
        if self.is_record {
            *value = HostValue::object(ElementRef(self.view.clone()));
        } else {
            unset_array(value).clone_from(&self.view);
        }
    }

    /// Wraps another library's array for longer than its stream may last. If `sync`, the default
    /// stream of its GPU is made to wait for that one, and stands in for it.
    fn adopt(py: Python<'_>, mut view: HostArray, sync: bool) -> PyResult<Self> {
        if let Residence::Gpu { stream, device } = &mut view.residence
            && let Some(producer) = stream.take().filter(|_| sync)
        {
            let backend = match (current_backend()?, *device) {
                (Backend::Cuda(_), Some(own)) => Backend::cuda(own).map_err(to_python_error)?,
                (current, _) => current.clone(),
            };
            detached(py, || backend.device().order_streams(producer, Stream::LEGACY))?;
            *stream = Some(Stream::LEGACY);
        }
        if let Some(owner) = view.owner.take_if(|owner| owner.is::<StreamOrdered>()) {
            view.owner = Some(Arc::new(Adopted(owner)));
        }
        Self::wrap(py, view)
    }
}

#[pymethods]
impl Array {
    /// Another view of the memory of `base`, starting `offset` bytes after its first element.
    #[new]
    #[pyo3(signature = (base, offset, shape, strides, dtype, is_record = false))]
    fn new(
        base: &Self,
        offset: i64,
        shape: &Bound<'_, PyAny>,
        strides: &Bound<'_, PyAny>,
        dtype: Bound<'_, PyAny>,
        is_record: bool,
    ) -> PyResult<Self> {
        let view = HostArray {
            address: base.view.address.wrapping_add_signed(offset),
            dtype: dtype_from_numpy(&dtype)?,
            shape: extents(shape)?,
            strides: extents(strides)?,
            owner: base.view.owner.clone(),
            ..base.view
        };
        check_layout(&view.shape, &view.strides)?;
        Ok(Self { view, dtype: dtype.unbind(), is_record })
    }

    /// A view of any array that a kernel would take.
    #[staticmethod]
    fn _of(object: &Bound<'_, PyAny>, sync: bool) -> PyResult<Self> {
        Self::adopt(object.py(), extract_array(object)?, sync)
    }

    /// A view of the array that a `__cuda_array_interface__` dictionary describes.
    #[staticmethod]
    fn _described(
        interface: &Bound<'_, PyDict>,
        owner: &Bound<'_, PyAny>,
        sync: bool,
    ) -> PyResult<Self> {
        Self::adopt(owner.py(), cuda_interface::read(interface, owner)?, sync)
    }

    /// The extent of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.view.shape)
    }

    /// The step along each axis, in bytes.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.view.strides)
    }

    /// Whether the elements lie in C order with no gaps.
    fn is_c_contiguous(&self) -> bool {
        self.view.is_c_contiguous()
    }

    /// Whether the elements lie in Fortran order with no gaps.
    fn is_f_contiguous(&self) -> bool {
        self.view.is_f_contiguous()
    }

    #[getter]
    fn _address(&self) -> u64 {
        self.view.address
    }

    #[getter]
    fn _writable(&self) -> bool {
        self.view.writable
    }

    #[getter]
    fn _on_gpu(&self) -> bool {
        !self.view.residence.is_host()
    }

    /// The ordinal of the only GPU that can address it, if that is known.
    #[getter]
    fn _ordinal(&self) -> Option<u32> {
        let Residence::Gpu { device, .. } = self.view.residence else { return None };
        device
    }

    fn _dlpack_device(&self, ordinal: u32) -> (i32, i32) {
        dlpack::device_of(&self.view, ordinal)
    }

    fn _dlpack<'py>(
        &self,
        py: Python<'py>,
        ordinal: u32,
        is_versioned: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        dlpack::export(py, &self.view, ordinal, is_versioned)
    }
}
