//! NumPy's arrays and scalars, read without linking NumPy.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};
use treadle_runtime::{Allocation, DType, ElementRef, HostArray, HostValue, Residence};

use super::dtype_from_numpy;

/// The start of `PyArrayObject`, which is part of the ABI of NumPy 1 and 2.
#[repr(C)]
struct ArrayObject {
    header: ffi::PyObject,
    data: *mut u8,
    rank: c_int,
    shape: *const i64,
    strides: *const i64,
    base: *mut ffi::PyObject,
    dtype: *mut ffi::PyObject,
    flags: c_int,
}

const WRITEABLE: c_int = 0x0400;

pub(super) fn numpy(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(NUMPY.get_or_try_init(py, || py.import("numpy").map(Bound::unbind))?.bind(py))
}

/// An object known to be a `numpy.ndarray`.
#[derive(Clone, Copy)]
pub(super) struct IsNdarray(());

impl IsNdarray {
    /// Proof for all instances of a class, if it is `numpy.ndarray` or a subclass.
    pub fn of_class(class: &Bound<'_, pyo3::types::PyType>) -> PyResult<Option<Self>> {
        Ok(class.is_subclass(&numpy(class.py())?.getattr("ndarray")?)?.then_some(Self(())))
    }

    /// Reads an instance of that class.
    pub fn read(self, object: &Bound<'_, PyAny>) -> PyResult<HostArray> {
        // SAFETY: The object is an ndarray, and nothing changes it while we are attached.
        unsafe {
            let dtype = (*object.as_ptr().cast::<ArrayObject>()).dtype;
            let dtype = dtype_from_numpy(&Bound::from_borrowed_ptr(object.py(), dtype))?;
            let array = &*object.as_ptr().cast::<ArrayObject>();
            Ok(HostArray {
                address: array.data as u64,
                dtype,
                shape: read_extents(array.shape, array.rank).collect(),
                strides: read_extents(array.strides, array.rank).collect(),
                writable: array.flags & WRITEABLE != 0,
                residence: Residence::Host,
                owner: Some(Arc::new(object.clone().unbind())),
            })
        }
    }
}

/// # Safety
///
/// `start` must point to `rank` integers, if `rank` is positive.
#[inline]
pub(super) unsafe fn read_extents(start: *const i64, rank: c_int) -> impl Iterator<Item = i64> {
    // SAFETY: The caller vouches for these.
    (0..rank.max(0) as usize).map(move |axis| unsafe { *start.add(axis) })
}

/// The memory of a `numpy.generic`.
pub(super) fn scalar_bytes<'a>(object: &'a Bound<'_, PyAny>) -> PyResult<&'a [u8]> {
    let mut view = MaybeUninit::<ffi::Py_buffer>::uninit();
    // SAFETY: The view is read only once filled. A scalar's bytes stay put for as long as it lives.
    unsafe {
        if ffi::PyObject_GetBuffer(object.as_ptr(), view.as_mut_ptr(), ffi::PyBUF_SIMPLE) != 0 {
            return Err(PyErr::fetch(object.py()));
        }
        let view = view.assume_init_mut();
        let bytes = std::slice::from_raw_parts(view.buf.cast::<u8>(), view.len as usize);
        ffi::PyBuffer_Release(view);
        Ok(bytes)
    }
}

/// Reads a `numpy.generic`. A structured one is a view of its array's element, as in NumPy.
pub(super) fn read_scalar(object: &Bound<'_, PyAny>) -> PyResult<HostValue> {
    let dtype = dtype_from_numpy(&object.getattr(intern!(object.py(), "dtype"))?)?;
    let bytes = scalar_bytes(object)?;
    if !matches!(dtype, DType::Record { .. }) {
        return Ok(HostValue::Scalar(dtype, bytes.into()));
    }
    let writable = object.getattr("flags")?.getattr("writeable")?.is_truthy()?;
    let owner = Arc::new(object.clone().unbind());
    let memory = Allocation { address: bytes.as_ptr() as u64, residence: Residence::Host, owner };
    Ok(HostValue::object(ElementRef(HostArray { writable, ..memory.into_array(dtype, &[]) })))
}
