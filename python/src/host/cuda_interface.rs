//! Arrays that have `__cuda_array_interface__`, up to its version 3.
#![allow(unsafe_code)]

use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};
use treadle_jit::Backend;
use treadle_jit::driver::CudaDevice;
use treadle_runtime::{DType, Extents, HostArray, Residence, Stream, StreamOrdered};

use super::numpy::numpy;
use super::{current_backend, dtype_from_numpy};

#[inline]
pub(super) fn extents(sequence: &Bound<'_, PyAny>) -> PyResult<Extents> {
    let Ok(tuple) = sequence.cast::<PyTuple>() else {
        return sequence.try_iter()?.map(|item| item?.extract()).collect();
    };
    let mut extents = Extents::new();
    for item in tuple.iter_borrowed() {
        extents.push(item.extract()?);
    }
    Ok(extents)
}

/// Refuses a shape and strides that no array has.
pub(super) fn check_layout(shape: &[i64], strides: &[i64]) -> PyResult<()> {
    if shape.len() == strides.len() && shape.iter().all(|&extent| extent >= 0) {
        return Ok(());
    }
    Err(PyValueError::new_err(format!("no array has shape {shape:?} and strides {strides:?}")))
}

/// Reads the interface's dictionary.
pub(super) fn read(interface: &Bound<'_, PyDict>, owner: &Bound<'_, PyAny>) -> PyResult<HostArray> {
    let optional = |key| Ok::<_, PyErr>(interface.get_item(key)?.filter(|value| !value.is_none()));
    let required = |key| {
        optional(key)?
            .ok_or_else(|| PyTypeError::new_err(format!("__cuda_array_interface__ has no '{key}'")))
    };
    if optional("mask")?.is_some() {
        return Err(PyTypeError::new_err(
            "masked arrays are not supported; pass the data and the mask",
        ));
    }
    let dtype = read_dtype(required("typestr")?, optional("descr")?)?;
    let shape = extents(&required("shape")?)?;
    let strides = match optional("strides")? {
        Some(strides) => extents(&strides)?,
        None => HostArray::c_strides(&shape, dtype.size()),
    };
    check_layout(&shape, &strides)?;
    let data = required("data")?;
    let address = data.get_item(0)?.extract::<Option<u64>>()?.unwrap_or(0);
    let stream = optional("stream")?.map(|stream| stream.extract().map(Stream)).transpose()?;
    // The CPU device's own arrays have this interface too, so that programs run unchanged on it.
    let residence = match current_backend()? {
        Backend::Cpu(_) if shape.contains(&0) || is_readable(address) => Residence::Cpu,
        Backend::Cuda(_) if CudaDevice::all().is_ok_and(|gpus| gpus.len() > 1) => {
            Residence::Gpu { stream, device: CudaDevice::ordinal_at(address) }
        }
        _ => Residence::Gpu { stream, device: None },
    };
    Ok(HostArray {
        address,
        dtype,
        shape,
        strides,
        writable: !data.get_item(1)?.is_truthy()?,
        residence,
        owner: Some(Arc::new(owner.clone().unbind())),
    })
}

fn read_dtype(typestr: Bound<'_, PyAny>, fields: Option<Bound<'_, PyAny>>) -> PyResult<DType> {
    let py = typestr.py();
    let is_structured = typestr.extract::<String>()?.contains('V');
    dtype_from_numpy(&match fields.filter(|_| is_structured) {
        Some(fields) => py.import("numpy.lib.format")?.call_method1("descr_to_dtype", (fields,))?,
        None => numpy(py)?.call_method1(intern!(py, "dtype"), (typestr,))?,
    })
}

/// Whether the host can read this address, found out without the risk of a fault.
fn is_readable(address: u64) -> bool {
    let mut byte = 0u8;
    let local = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let remote = libc::iovec { iov_base: address as _, iov_len: 1 };
    // SAFETY: The kernel checks the remote address, and writes only our own byte.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    copied == 1 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// Fills an unset array from a `cupy.ndarray`'s attributes, several times faster than CuPy builds the
/// dictionary.
pub(super) fn read_cupy(object: &Bound<'_, PyAny>, array: &mut HostArray) -> PyResult<()> {
    static CURRENT_STREAM: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = object.py();
    let data = object.getattr(intern!(py, "data"))?;
    let device = data.getattr(intern!(py, "device_id"))?;
    let stream = CURRENT_STREAM.import(py, "cupy.cuda", "get_current_stream")?.call1((&device,))?;
    // An unsigned integer would go through Python's byte arrays, and no address has its top bit set.
    let pointer = |of: Bound<'_, PyAny>| of.getattr(intern!(py, "ptr"))?.extract::<i64>();
    let stream = Some(Stream(pointer(stream)? as u64));
    array.residence = Residence::Gpu { stream, device: device.extract::<i32>()?.try_into().ok() };
    (array.address, array.writable) = (pointer(data)? as u64, true);
    array.dtype = dtype_from_numpy(&object.getattr(intern!(py, "dtype"))?)?;
    array.shape = extents(&object.getattr(intern!(py, "shape"))?)?;
    array.strides = extents(&object.getattr(intern!(py, "strides"))?)?;
    array.owner = Some(Arc::new(StreamOrdered(Box::new(object.clone().unbind()))));
    Ok(())
}
