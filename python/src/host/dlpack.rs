//! DLPack 1: the structures of `dlpack.h`, and how they map to a [`HostArray`].
#![allow(unsafe_code)]

mod export;
mod import;

use std::ffi::{CStr, c_void};

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use treadle_runtime::{DType, HostArray, Residence, Stream};

pub(super) use export::{device_of, export};
pub(super) use import::{ExchangeApi, import, read_capsule};

use super::cuda_interface::check_layout;
use super::numpy::read_extents;

const MAJOR_VERSION: u32 = 1;
const READ_ONLY: u64 = 1;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;

/// The code, the bits and the name of each float that NumPy lacks.
const NAMED: [(u8, u8, &str); 3] =
    [(4, 16, "bfloat16"), (10, 8, "float8_e4m3fn"), (12, 8, "float8_e5m2")];

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements; null for C order.
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensor`, the form before version 1.
#[repr(C)]
struct Unversioned {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

/// A tensor with a deleter, which travels in a capsule that its consumer renames.
trait Managed: Sized + 'static {
    const NAME: &CStr;
    const USED_NAME: &CStr;

    fn new(tensor: Tensor, writable: bool, deleter: unsafe extern "C" fn(*mut Self)) -> Self;
    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
    /// The tensor and whether it is writable, unless its layout is of an unknown version.
    fn contents(&self) -> Option<(&Tensor, bool)>;
}

impl Managed for Unversioned {
    const NAME: &CStr = c"dltensor";
    const USED_NAME: &CStr = c"used_dltensor";

    fn new(tensor: Tensor, _writable: bool, deleter: unsafe extern "C" fn(*mut Self)) -> Self {
        Self { tensor, context: std::ptr::null_mut(), deleter: Some(deleter) }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }

    fn contents(&self) -> Option<(&Tensor, bool)> {
        Some((&self.tensor, true))
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";
    const USED_NAME: &CStr = c"used_dltensor_versioned";

    fn new(tensor: Tensor, writable: bool, deleter: unsafe extern "C" fn(*mut Self)) -> Self {
        let (context, flags) = (std::ptr::null_mut(), if writable { 0 } else { READ_ONLY });
        Self { major: MAJOR_VERSION, minor: 0, context, deleter: Some(deleter), flags, tensor }
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }

    fn contents(&self) -> Option<(&Tensor, bool)> {
        (self.major == MAJOR_VERSION).then_some((&self.tensor, self.flags & READ_ONLY == 0))
    }
}

impl Tensor {
    #[inline]
    fn dtype(&self) -> PyResult<DType> {
        Ok(match (self.code, self.bits, self.lanes) {
            (BOOL, 8, 1) => DType::Bool,
            (INT, 8 | 16 | 32 | 64, 1) => DType::Int(self.bits / 8),
            (UINT, 8 | 16 | 32 | 64, 1) => DType::UInt(self.bits / 8),
            (FLOAT, 16 | 32 | 64, 1) => DType::Float(self.bits / 8),
            (COMPLEX, 64 | 128, 1) => DType::Complex(self.bits / 8),
            (code, bits, 1)
                if let Some(own) = NAMED.iter().find(|n| (n.0, n.1) == (code, bits)) =>
            {
                DType::Named(own.2.into(), usize::from(bits / 8))
            }
            (code, bits, lanes) => {
                return Err(PyBufferError::new_err(format!(
                    "DLPack's type with code {code}, {bits} bits and {lanes} lanes is not supported"
                )));
            }
        })
    }

    fn code_of(dtype: &DType) -> PyResult<u8> {
        Ok(match dtype {
            DType::Bool => BOOL,
            DType::Int(_) => INT,
            DType::UInt(_) => UINT,
            DType::Float(_) => FLOAT,
            DType::Complex(_) => COMPLEX,
            DType::Named(name, _) if let Some(own) = NAMED.iter().find(|n| n.2 == &**name) => own.0,
            _ => return Err(PyBufferError::new_err(format!("DLPack has no type for {dtype}"))),
        })
    }

    /// Makes an unset array a writable view with no owner.
    ///
    /// # Safety
    ///
    /// The shape and strides must point to `rank` integers each.
    unsafe fn view_in(&self, stream: Option<Stream>, array: &mut HostArray) -> PyResult<()> {
        array.residence = match self.device_type {
            CPU | CUDA_HOST => Residence::Host,
            CUDA => Residence::Gpu { stream, device: self.device_id.try_into().ok() },
            CUDA_MANAGED => Residence::Gpu { stream, device: None },
            other => {
                return Err(PyBufferError::new_err(format!(
                    "the array is on a device of DLPack type {other}, neither the CPU nor CUDA"
                )));
            }
        };
        array.dtype = self.dtype()?;
        let item_bytes = array.dtype.size();
        // SAFETY: The caller vouches for it.
        unsafe { read_extents(self.shape, self.rank) }.for_each(|extent| array.shape.push(extent));
        if self.strides.is_null() {
            array.strides = HostArray::c_strides(&array.shape, item_bytes);
        } else {
            // SAFETY: As above.
            let steps = unsafe { read_extents(self.strides, self.rank) };
            steps.for_each(|step| array.strides.push(step.wrapping_mul(item_bytes as i64)));
        }
        check_layout(&array.shape, &array.strides)?;
        if self.data.is_null() && !array.is_empty() {
            return Err(PyBufferError::new_err("the array has a shape but no data"));
        }
        (array.address, array.writable) = (self.data as u64 + self.byte_offset, true);
        Ok(())
    }
}
