//! Values of the classes that users and extensions define.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use treadle_core::prelude::{Constant, ConstantType, Type};
use treadle_jit::pointers::{Pointer, PointerType};
use treadle_runtime::HostValue;

use crate::compile::{TypeHandle, constant_to_python, meaning, type_to_python};
use crate::extending::Instance;
use crate::{host, ragged, structs};

/// Describes an object whose exact type [`host::extract`] does not know.
pub(crate) fn extract(object: &Bound<'_, PyAny>) -> PyResult<HostValue> {
    describe(object)?.ok_or_else(|| host::unsupported(object))
}

/// As [`extract`], with `None` for an object that nothing knows.
pub(crate) fn describe(object: &Bound<'_, PyAny>) -> PyResult<Option<HostValue>> {
    for reader in [
        by_extension,
        crate::enums::describe,
        structs::extract,
        ragged::extract,
        host::extract_by_protocol,
        by_meaning,
    ] {
        if let Some(value) = reader(object)? {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

/// An object of a class that an extension written in Python has registered.
fn by_extension(object: &Bound<'_, PyAny>) -> PyResult<Option<HostValue>> {
    static RECOGNISE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let answer =
        RECOGNISE.import(object.py(), "treadle._registry", "recognise")?.call1((object,))?;
    if answer.is(object) {
        return Ok(None);
    }
    Ok(Some(match answer.cast::<TypeHandle>() {
        Ok(ty) if let Some(PointerType(element)) = ty.get().0.get() => {
            let address = object.py().import("operator")?.call_method1("index", (object,))?;
            HostValue::object(Pointer::new(element.clone(), HostValue::Int(address.extract()?)))
        }
        Ok(ty) => {
            HostValue::object(Instance { object: object.clone().unbind(), ty: ty.get().0.clone() })
        }
        Err(_) => host::extract(&answer)?,
    }))
}

/// A function or a type.
fn by_meaning(object: &Bound<'_, PyAny>) -> PyResult<Option<HostValue>> {
    Ok(ragged::lazy::with_loading(|| meaning(object))?.and_then(|constant| match constant {
        Constant::Foreign(foreign) => foreign.payload.downcast_ref().cloned(),
        constant => Some(HostValue::object(ConstantType(constant))),
    }))
}

/// The object behind a record or an opaque value.
pub(crate) fn to_python<'py>(py: Python<'py>, value: &HostValue) -> PyResult<Bound<'py, PyAny>> {
    if let HostValue::Record(record) = value {
        return structs::to_python(py, record);
    }
    if let Some(instance) = value.downcast::<Instance>() {
        return Ok(instance.object.bind(py).clone());
    }
    if let Some(ty) = value.downcast::<Type>() {
        return type_to_python(py, ty);
    }
    if let Some(ConstantType(constant)) = value.downcast() {
        return constant_to_python(py, constant);
    }
    Err(PyTypeError::new_err(format!("{} has no Python form", value.describe())))
}
