//! Python objects as the constants that a kernel captures.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyFunction, PyInt, PyList, PyRange, PySet,
    PySlice, PyString, PyTuple,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use treadle_core::host_constant;
use treadle_core::ir::{Constant, Deferred, Foreign, names};

use super::function::Function;
use super::lookups;
use super::types::TypeHandle;
use crate::{host, objects};

/// The constant for a global, a default value or an attribute of a module.
pub fn constant_of(object: &Bound<'_, PyAny>) -> PyResult<Constant> {
    if let Ok(tuple) = object.cast_exact::<PyTuple>() {
        let items = || tuple.iter().map(|item| constant_of(&item)).collect();
        return host::nested(tuple.len(), items).map(Constant::Tuple);
    }
    if let Ok(list) = object.cast_exact::<PyList>() {
        let items =
            host::nested(list.len(), || list.iter().map(|item| constant_of(&item)).collect())?;
        return Ok(Deferred::Call(names::CAPTURED_LIST.into(), items).into());
    }
    if let Ok(dict) = object.cast_exact::<PyDict>() {
        let parts =
            [dict.keys(), dict.values()].into_iter().map(|part| constant_of(&part.to_tuple()));
        let parts = host::nested(2, || parts.collect())?;
        return Ok(Deferred::Call(names::CAPTURED_DICT.into(), parts).into());
    }
    if let Some(literal) = literal(object)? {
        return Ok(literal);
    }
    if object.is_instance_of::<PySlice>() || object.is_instance_of::<PyRange>() {
        let function = if object.is_instance_of::<PySlice>() { names::SLICE } else { "range" };
        let parts =
            ["start", "stop", "step"].into_iter().map(|name| constant_of(&object.getattr(name)?));
        let parts = host::nested(3, || parts.collect())?;
        return Ok(Deferred::Call(function.into(), parts).into());
    }
    if let Some(meaning) = meaning(object)? {
        return Ok(meaning);
    }
    let is_collection = object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyDict>()
        || object.is_instance_of::<PySet>();
    match host::extract(object) {
        Ok(value) => Ok(host_constant(value)),
        Err(_) if !is_collection && objects::describe(object)?.is_none() => Opaque::intern(object),
        Err(error) => Err(error),
    }
}

/// As [`constant_of`], but a plain Python function is one to compile, and is kept alive.
pub(crate) fn compiled_constant(object: &Bound<'_, PyAny>) -> PyResult<Constant> {
    if object.is_instance_of::<PyFunction>() && meaning(object)?.is_none() {
        return Function::plain(object).map(Constant::Function);
    }
    constant_of(object)
}

fn literal(object: &Bound<'_, PyAny>) -> PyResult<Option<Constant>> {
    Ok(Some(if object.is_none() {
        Constant::None
    } else if object.is(object.py().Ellipsis()) {
        Constant::Ellipsis
    } else if let Ok(truth) = object.cast_exact::<PyBool>() {
        Constant::Bool(truth.is_true())
    } else if object.is_exact_instance_of::<PyInt>() {
        let too_large = |_| PyOverflowError::new_err("the integer is too large for 64 bits");
        Constant::Int(object.extract().map_err(too_large)?)
    } else if let Ok(float) = object.cast_exact::<PyFloat>() {
        Constant::Float(float.value())
    } else if let Ok(complex) = object.cast_exact::<PyComplex>() {
        Constant::Complex(complex.real(), complex.imag())
    } else if let Ok(text) = object.cast_exact::<PyString>() {
        Constant::Str(text.to_string_lossy().into())
    } else if let Ok(bytes) = object.cast_exact::<PyBytes>() {
        Constant::Bytes(bytes.as_bytes().into())
    } else {
        return Ok(None);
    }))
}

/// The symbol, function or type that an object stands for, as `treadle._meaning` says.
pub(crate) fn meaning(object: &Bound<'_, PyAny>) -> PyResult<Option<Constant>> {
    static MEANING: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let meaning = MEANING.import(object.py(), "treadle._meaning", "meaning")?.call1((object,))?;
    Ok(if let Ok(function) = meaning.cast::<Function>() {
        lookups::keep_alive(object);
        Some(Constant::Function(function.get().callee.clone()))
    } else if let Ok(handle) = meaning.cast::<TypeHandle>() {
        Some(handle.get().0.to_constant())
    } else {
        meaning.extract::<Option<String>>()?.as_deref().map(Constant::symbol)
    })
}

/// The Python form of a constant. It is `None` for one that has none.
pub fn constant_to_python<'py>(
    py: Python<'py>,
    constant: &Constant,
) -> PyResult<Bound<'py, PyAny>> {
    match constant {
        Constant::Bool(value) => value.into_bound_py_any(py),
        Constant::Int(value) => value.into_bound_py_any(py),
        Constant::Float(value) => value.into_bound_py_any(py),
        Constant::Complex(real, imaginary) => {
            Ok(PyComplex::from_doubles(py, *real, *imaginary).into_any())
        }
        Constant::Str(text) => (&**text).into_bound_py_any(py),
        Constant::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Constant::Ellipsis => Ok(py.Ellipsis().into_bound(py)),
        Constant::Tuple(items) => {
            let items = items.iter().map(|item| constant_to_python(py, item));
            Ok(PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
        }
        Constant::Symbol(name) => py.import("treadle._symbols")?.call_method1("symbol", (&**name,)),
        Constant::Foreign(foreign) => {
            Ok(match (Opaque::of(constant), foreign.payload.downcast_ref()) {
                (Some(Opaque(object)), _) => object.bind(py).clone(),
                (_, Some(value)) if let Ok(object) = host::to_python(py, value) => object,
                _ => py.None().into_bound(py),
            })
        }
        Constant::None | Constant::Undefined | Constant::Function(_) => {
            Ok(py.None().into_bound(py))
        }
    }
}

/// An object that is no value in a kernel, though its attributes may be: a module, say.
pub(crate) struct Opaque(pub Py<PyAny>);

impl Opaque {
    /// The one constant for an object, as constants are compared by identity.
    fn intern(object: &Bound<'_, PyAny>) -> PyResult<Constant> {
        static LIVE: Mutex<FxHashMap<usize, Weak<Opaque>>> =
            Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
        let class = object.get_type().name()?;
        let label = match object.getattr("__name__").and_then(|name| name.extract::<String>()) {
            Ok(name) => format!("{class} {name}"),
            Err(_) => format!("{class} object"),
        };
        let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
        let address = object.as_ptr() as usize;
        let payload = live.get(&address).and_then(Weak::upgrade).unwrap_or_else(|| {
            let opaque = Arc::new(Self(object.clone().unbind()));
            live.retain(|_, other| other.strong_count() > 0);
            live.insert(address, Arc::downgrade(&opaque));
            opaque
        });
        Ok(Constant::Foreign(Foreign { label: label.into(), payload }))
    }

    /// The object behind a constant, if it is opaque.
    pub fn of(constant: &Constant) -> Option<&Self> {
        let Constant::Foreign(foreign) = constant else { return None };
        foreign.payload.downcast_ref()
    }
}
