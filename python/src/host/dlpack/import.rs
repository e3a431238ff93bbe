//! Takes arrays from other libraries.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::Arc;

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyType};
use pyo3::{ffi, intern};
use treadle_runtime::{HostArray, Residence, Stream, StreamOrdered, Unordered};

use super::{CUDA, CUDA_MANAGED, MAJOR_VERSION, Managed, Tensor, Unversioned, Versioned};

/// Reads an object through `__dlpack__`. Its producer orders the default stream after its work,
/// but the protocol has no way to order the producer after ours.
pub fn import(object: &Bound<'_, PyAny>) -> PyResult<HostArray> {
    let py = object.py();
    let (device_type, _): (i32, i32) =
        object.call_method0(intern!(py, "__dlpack_device__"))?.extract()?;
    let stream = matches!(device_type, CUDA | CUDA_MANAGED).then_some(Stream::LEGACY);
    let options = PyDict::new(py);
    options.set_item("stream", stream.map(|stream| stream.0))?;
    options.set_item("max_version", (MAJOR_VERSION, 0))?;
    let export = || object.call_method(intern!(py, "__dlpack__"), (), Some(&options));
    let capsule = match export() {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            options.del_item("max_version").and_then(|()| export())
        }
        capsule => capsule,
    }?;
    read_capsule(&capsule, stream)
}

/// Takes over the tensor in a capsule, whose pending work is on `stream`.
pub fn read_capsule(capsule: &Bound<'_, PyAny>, stream: Option<Stream>) -> PyResult<HostArray> {
    let capsule = capsule.cast::<PyCapsule>()?;
    if capsule.is_valid_checked(Some(Versioned::NAME)) {
        consume::<Versioned>(capsule, stream)
    } else {
        consume::<Unversioned>(capsule, stream)
    }
}

fn consume<T: Managed>(
    capsule: &Bound<'_, PyCapsule>,
    stream: Option<Stream>,
) -> PyResult<HostArray> {
    let managed = capsule.pointer_checked(Some(T::NAME))?.cast::<T>();
    // SAFETY: A capsule of this name holds a valid `T`, which renaming it makes ours.
    unsafe {
        ffi::PyCapsule_SetName(capsule.as_ptr(), T::USED_NAME.as_ptr());
        let owner = Arc::new(Unordered::new(Consumed(managed)));
        let (tensor, writable) = (managed.as_ref().contents())
            .ok_or_else(|| PyBufferError::new_err("the array's DLPack version is too new"))?;
        let mut array = HostArray::UNSET;
        tensor.view_in(stream, &mut array)?;
        Ok(HostArray { writable, owner: Some(owner), ..array })
    }
}

struct Consumed<T: Managed>(NonNull<T>);

// SAFETY: DLPack lets any thread call a deleter, which is all that is done with the pointer.
unsafe impl<T: Managed> Send for Consumed<T> {}
// SAFETY: As above.
unsafe impl<T: Managed> Sync for Consumed<T> {}

impl<T: Managed> Drop for Consumed<T> {
    fn drop(&mut self) {
        // SAFETY: The tensor is ours, and is deleted only here.
        unsafe {
            if let Some(delete) = self.0.as_ref().deleter() {
                delete(self.0.as_ptr());
            }
        }
    }
}

type ViewTensor = unsafe extern "C" fn(*mut ffi::PyObject, *mut Tensor) -> c_int;
type CurrentStream = unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int;

/// `DLPackExchangeAPI`.
#[repr(C)]
struct Table {
    major: u32,
    minor: u32,
    older: *const Table,
    owning_functions: [*const c_void; 3],
    view_tensor: Option<ViewTensor>,
    current_stream: Option<CurrentStream>,
}

/// The C functions that a class publishes as `__dlpack_c_exchange_api__`.
#[derive(Clone, Copy)]
pub struct ExchangeApi {
    view_tensor: ViewTensor,
    current_stream: CurrentStream,
}

impl ExchangeApi {
    pub fn of_class(class: &Bound<'_, PyType>) -> Option<Self> {
        let capsule =
            class.getattr("__dlpack_c_exchange_api__").ok()?.cast_into::<PyCapsule>().ok()?;
        let mut table =
            capsule.pointer_checked(Some(c"dlpack_exchange_api")).ok()?.as_ptr() as *const Table;
        // SAFETY: The tables last as long as the process, and every version starts the same way.
        unsafe {
            while !table.is_null() && (*table).major != MAJOR_VERSION {
                table = (*table).older;
            }
            let table = table.as_ref()?;
            Some(Self { view_tensor: table.view_tensor?, current_stream: table.current_stream? })
        }
    }

    /// Reads an instance of the class, and keeps it alive.
    pub fn read(self, object: &Bound<'_, PyAny>) -> PyResult<HostArray> {
        let mut array = HostArray::UNSET;
        self.view_in(object, &mut array)?;
        array.owner = Some(Arc::new(StreamOrdered(Box::new(object.clone().unbind()))));
        Ok(array)
    }

    /// Makes an unset array a view of an instance of the class, with the stream that its library is
    /// using, but with no owner.
    #[inline]
    pub fn view_in(self, object: &Bound<'_, PyAny>, array: &mut HostArray) -> PyResult<()> {
        let check = |status| if status == 0 { Ok(()) } else { Err(PyErr::fetch(object.py())) };
        let (mut tensor, mut stream) = (MaybeUninit::<Tensor>::zeroed(), std::ptr::null_mut());
        // SAFETY: The object is of the class, and the tensor is read before Python runs again.
        unsafe {
            check((self.view_tensor)(object.as_ptr(), tensor.as_mut_ptr()))?;
            let tensor = tensor.assume_init_ref();
            tensor.view_in(None, array)?;
            if let Residence::Gpu { stream: pending, .. } = &mut array.residence {
                check((self.current_stream)(tensor.device_type, tensor.device_id, &mut stream))?;
                *pending = Some(Stream(stream as u64));
            }
            Ok(())
        }
    }
}
