//! Python objects as [`HostValue`]s. This runs for every argument of every launch, so how to read
//! a class is decided once.

use std::cell::Cell;

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyComplex, PyDict, PyFloat, PyInt, PyList, PyMemoryView, PyString, PyTuple, PyType,
};
use smallvec::SmallVec;
use treadle_core::limits::{MEMBERS_OF_A_VALUE, VALUE_DEPTH};
use treadle_runtime::{DType, HostArray, HostValue};

use super::array::Array;
use super::cache::IdentityCache;
use super::dlpack::{self, ExchangeApi};
use super::numpy::{IsNdarray, numpy, read_scalar, scalar_bytes};
use super::{cuda_interface, dtype_from_numpy, torch, writes};

/// How to read the instances of a class.
#[derive(Clone, Copy)]
enum Extractor {
    None,
    Bool,
    Int,
    Float,
    Complex,
    Str,
    Tuple,
    /// A list of arrays, which is passed as their tuple.
    List,
    DeviceArray,
    Ndarray(IsNdarray),
    NumpyScalar,
    /// A NumPy scalar whose class settles its dtype, given as a kind and a size.
    NumpyNumber(fn(u8) -> DType, u8),
    Torch(Option<ExchangeApi>),
    Exchange(ExchangeApi),
    Jax,
    Cupy,
    /// By whatever each instance offers.
    Protocols,
}

/// The extractor of a class, and whether that settles it. Other classes, such as an enum or a
/// subclass of `ndarray`, may be a user's or an extension's, which get the first say.
#[inline]
fn extractor(object: &Bound<'_, PyAny>) -> PyResult<(Extractor, bool)> {
    static KNOWN: IdentityCache<(Extractor, bool)> = IdentityCache::new();
    let class = object.get_type();
    if let Some(known) = KNOWN.get(&class) {
        return Ok(known);
    }
    let chosen = choose(object, &class)?;
    KNOWN.insert(&class, chosen);
    Ok(chosen)
}

#[cold]
fn choose(object: &Bound<'_, PyAny>, class: &Bound<'_, PyType>) -> PyResult<(Extractor, bool)> {
    let py = object.py();
    let builtins = [
        (py.None().into_bound(py).get_type(), Extractor::None),
        (py.get_type::<PyBool>(), Extractor::Bool),
        (py.get_type::<PyInt>(), Extractor::Int),
        (py.get_type::<PyFloat>(), Extractor::Float),
        (py.get_type::<PyComplex>(), Extractor::Complex),
        (py.get_type::<PyString>(), Extractor::Str),
        (py.get_type::<PyTuple>(), Extractor::Tuple),
        (py.get_type::<PyList>(), Extractor::List),
    ];
    if let Some(&(_, extractor)) = builtins.iter().find(|(builtin, _)| builtin.is(class)) {
        return Ok((extractor, true));
    }
    if object.is_instance_of::<Array>() {
        return Ok((Extractor::DeviceArray, true));
    }
    let module = class.module().map(|module| module.to_string()).unwrap_or_default();
    let package = module.split('.').next().unwrap_or_default();
    if torch::is_tensor(class)? {
        return Ok((Extractor::Torch(ExchangeApi::of_class(class)), package == "torch"));
    }
    if matches!(package, "jax" | "jaxlib") && class.hasattr("__dlpack__")? {
        return Ok((Extractor::Jax, false));
    }
    if let Some(api) = ExchangeApi::of_class(class) {
        return Ok((Extractor::Exchange(api), false));
    }
    if package == "cupy" && class.name()? == "ndarray" {
        return Ok((Extractor::Cupy, true));
    }
    // No object is NumPy's until NumPy is imported, and importing it takes a while.
    if py.import("sys")?.getattr("modules")?.contains("numpy")? {
        if let Some(proof) = IsNdarray::of_class(class)? {
            return Ok((Extractor::Ndarray(proof), module == "numpy"));
        }
        if class.is_subclass(&numpy(py)?.getattr("generic")?)?
            && !object.is_instance_of::<PyString>()
        {
            let extractor = match dtype_from_numpy(&object.getattr("dtype")?) {
                Ok(DType::Int(size)) => Extractor::NumpyNumber(DType::Int, size),
                Ok(DType::UInt(size)) => Extractor::NumpyNumber(DType::UInt, size),
                Ok(DType::Float(size)) => Extractor::NumpyNumber(DType::Float, size),
                _ => Extractor::NumpyScalar,
            };
            return Ok((extractor, true));
        }
    }
    for (builtin, extractor) in &builtins {
        if class.is_subclass(builtin)? {
            return Ok((*extractor, false));
        }
    }
    Ok((Extractor::Protocols, false))
}

/// Describes a Python object, or says why it cannot be passed to a kernel. No array is copied.
pub fn extract(object: &Bound<'_, PyAny>) -> PyResult<HostValue> {
    let mut value = HostValue::None;
    extract_into(object, &mut value).map(|()| value)
}

/// Writes what [`extract`] gives where it is needed. A value is large, and this spares it from being
/// moved through several results.
#[inline]
pub(crate) fn extract_into(object: &Bound<'_, PyAny>, value: &mut HostValue) -> PyResult<()> {
    if let Ok(real) = object.cast_exact::<PyFloat>() {
        *value = HostValue::Float(real.value());
    } else if object.is_exact_instance_of::<PyInt>() {
        *value = HostValue::Int(read_integer(object)?);
    } else if let (extractor, true) = extractor(object)? {
        if !extractor.read_into(object, value)? {
            return Err(unsupported(object));
        }
    } else {
        *value = nested(1, || crate::objects::extract(object))?;
    }
    Ok(())
}

/// Makes a value an array that is still to be filled in.
#[inline]
pub(super) fn unset_array(value: &mut HostValue) -> &mut HostArray {
    *value = const { HostValue::Array(HostArray::UNSET) };
    let HostValue::Array(array) = value else { unreachable!() };
    array
}

/// Describes an object by the standard class that it derives from, or by the array protocol that
/// it has. It is `None` if there is neither.
pub fn extract_by_protocol(object: &Bound<'_, PyAny>) -> PyResult<Option<HostValue>> {
    match extractor(object)?.0 {
        // A subclass may be mapped or managed memory, which the GPU can use where it is.
        ndarray @ Extractor::Ndarray(_) => match read_cuda_interface(object)? {
            Some(array) => Ok(Some(array.into())),
            None if object.hasattr("mask")? && object.hasattr("filled")? => {
                Err(PyTypeError::new_err(
                    "a masked array would lose its mask; pass its data and its mask as two arrays",
                ))
            }
            None => ndarray.read(object),
        },
        extractor => extractor.read(object),
    }
}

/// The error for an object that nothing can describe.
pub fn unsupported(object: &Bound<'_, PyAny>) -> PyErr {
    let class = object.get_type().name().map(|name| name.to_string()).unwrap_or_default();
    let remedy = match object.is_instance_of::<PyList>() {
        true => "convert it with numpy.asarray(), or to a tuple",
        false => "pass a number, a tuple, an array, a struct or a type that an extension registers",
    };
    PyTypeError::new_err(format!(
        "an object of type {class} cannot be passed to a kernel; {remedy}"
    ))
}

impl Extractor {
    fn read(self, object: &Bound<'_, PyAny>) -> PyResult<Option<HostValue>> {
        let mut value = HostValue::None;
        Ok(self.read_into(object, &mut value)?.then_some(value))
    }

    /// Says whether the object could be read.
    fn read_into(self, object: &Bound<'_, PyAny>, value: &mut HostValue) -> PyResult<bool> {
        let put = |read: Option<HostValue>| read.map(|read| *value = read).is_some();
        match self {
            Self::None => *value = HostValue::None,
            Self::Bool => *value = HostValue::Bool(object.extract()?),
            Self::Int => *value = HostValue::Int(read_integer(object)?),
            Self::Float => *value = HostValue::Float(object.extract()?),
            Self::Complex => {
                let complex = object.cast::<PyComplex>()?;
                *value = HostValue::Complex(complex.real(), complex.imag());
            }
            Self::Str => *value = HostValue::Str(object.cast::<PyString>()?.to_cow()?.into()),
            Self::Tuple => {
                let items = object.cast::<PyTuple>()?.iter_borrowed();
                *value = HostValue::Tuple(nested(items.len(), || {
                    items.map(|item| extract(&item)).collect()
                })?);
            }
            Self::List => return read_list_of_arrays(object.cast::<PyList>()?).map(put),
            Self::DeviceArray => object.cast::<Array>()?.get().read_into(value),
            Self::Ndarray(proof) => *value = proof.read(object)?.into(),
            Self::NumpyScalar => *value = read_scalar(object)?,
            Self::NumpyNumber(kind, size) => {
                *value = HostValue::Scalar(kind(size), SmallVec::from_slice(scalar_bytes(object)?));
            }
            Self::Torch(api) => torch::read(object, api, unset_array(value))?,
            Self::Jax => *value = writes::read_jax(object)?.into(),
            Self::Exchange(api) => *value = api.read(object)?.into(),
            Self::Cupy => cuda_interface::read_cupy(object, unset_array(value))?,
            Self::Protocols => return read_protocols(object).map(put),
        }
        Ok(true)
    }
}

fn read_list_of_arrays(list: &Bound<'_, PyList>) -> PyResult<Option<HostValue>> {
    let mut arrays = vec![];
    for item in list {
        match nested(1, || extract(&item))? {
            array @ HostValue::Array(_) => arrays.push(array),
            _ => return Ok(None),
        }
    }
    Ok((!arrays.is_empty()).then(|| HostValue::Tuple(arrays.into_iter().collect())))
}

fn read_integer(object: &Bound<'_, PyAny>) -> PyResult<i128> {
    (object.extract::<i64>().map(i128::from).or_else(|_| object.extract()))
        .map_err(|_| PyOverflowError::new_err("the integer is too large for 64 bits"))
}

fn read_protocols(object: &Bound<'_, PyAny>) -> PyResult<Option<HostValue>> {
    let py = object.py();
    if object.is_instance_of::<PyType>() || object.is_instance_of::<PyModule>() {
        return Ok(None);
    }
    if let Some(array) = read_cuda_interface(object)? {
        return Ok(Some(array.into()));
    }
    if object.hasattr(intern!(py, "__dlpack__"))? {
        return Ok(Some(dlpack::import(object)?.into()));
    }
    match PyMemoryView::from(object) {
        Ok(buffer) => extract(&numpy(py)?.call_method1("asarray", (buffer,))?).map(Some),
        Err(_) => Ok(None),
    }
}

fn read_cuda_interface(object: &Bound<'_, PyAny>) -> PyResult<Option<HostArray>> {
    let py = object.py();
    let Some(interface) = object.getattr_opt(intern!(py, "__cuda_array_interface__"))? else {
        return Ok(None);
    };
    let interface = interface.cast::<PyDict>()?;
    // Before version 3 the interface says nothing of pending work, so DLPack is safer.
    let version =
        interface.get_item("version")?.map_or(Ok(0), |version| version.extract::<i64>())?;
    if version < 3 && object.hasattr(intern!(py, "__dlpack__"))? {
        return dlpack::import(object).map(Some);
    }
    cuda_interface::read(interface, object).map(Some)
}

/// Reads the `count` members of a value, within the limits on the whole that it is part of.
pub fn nested<T>(count: usize, read: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    thread_local! {
        /// How deep the reading is, and how many members it has met.
        static PROGRESS: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    }
    let (depth, before) = PROGRESS.get();
    let members = if depth == 0 { count } else { before + count };
    if depth == VALUE_DEPTH {
        return Err(PyTypeError::new_err(format!(
            "the value nests more than {VALUE_DEPTH} levels deep, or contains itself"
        )));
    }
    if members > MEMBERS_OF_A_VALUE {
        return Err(PyTypeError::new_err(format!(
            "the value has more than {MEMBERS_OF_A_VALUE} members; put large data in an array"
        )));
    }
    PROGRESS.set((depth + 1, members));
    let value = stacker::maybe_grow(128 << 10, 1 << 20, read);
    PROGRESS.set((depth, PROGRESS.get().1));
    value
}
