//! Registers, values and calls, as a lowering written in Python sees them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyTuple};
use treadle_core::prelude::{self as core, IntoRegister, Scalar, Type};

use super::names::snake_case;
use super::typing::Data;
use crate::compile::{constant_to_python, type_to_python};

/// A lowering, or an arm or the body of a loop inside one.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Scope(u64);

impl Scope {
    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// One run of a lowering, with its open scopes, innermost last. What a scope makes can be used
/// only while it is open.
pub(super) struct Run(Mutex<Vec<Scope>>);

impl Run {
    pub fn new() -> Self {
        Self(Mutex::new(vec![Scope::new()]))
    }

    fn open(&self) -> MutexGuard<'_, Vec<Scope>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn innermost(&self) -> Scope {
        *self.open().last().expect("the lowering's own scope never closes")
    }

    /// Runs `code` in a scope of its own.
    pub fn scoped<T>(&self, code: impl FnOnce() -> T) -> T {
        self.open().push(Scope::new());
        let result = code();
        self.open().pop();
        result
    }

    fn admit(&self, maker: Scope) -> PyResult<()> {
        let problem =
            "a register or value can be used only in the lowering, arm or loop that made it";
        if self.open().contains(&maker) { Ok(()) } else { Err(PyValueError::new_err(problem)) }
    }

    pub fn wrap(&self, register: core::Register) -> Register {
        Register { register, scope: self.innermost() }
    }

    pub fn wrap_all(&self, registers: &[core::Register]) -> Vec<Register> {
        registers.iter().map(|&register| self.wrap(register)).collect()
    }

    pub fn wrap_value(&self, value: core::Value) -> Value {
        Value { value, scope: self.innermost() }
    }

    /// The value that an object is, unless it is not a [`Value`].
    pub fn value(&self, object: &Bound<'_, PyAny>) -> PyResult<Option<core::Value>> {
        let Ok(value) = object.cast::<Value>() else { return Ok(None) };
        self.admit(value.get().scope).map(|()| Some(value.get().value.clone()))
    }

    /// The scalars of a register, a value, a number, `None`, or a sequence of those.
    pub fn registers(&self, object: &Bound<'_, PyAny>) -> PyResult<Vec<core::Register>> {
        if let Some(value) = self.value(object)? {
            return Ok(value.registers.to_vec());
        }
        if object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>() {
            let mut registers = vec![];
            for item in object.try_iter()? {
                let item = item?;
                match self.value(&item)? {
                    Some(value) => registers.extend(value.registers),
                    None => registers.push(self.register(&item)?),
                }
            }
            return Ok(registers);
        }
        if object.is_none() { Ok(vec![]) } else { Ok(vec![self.register(object)?]) }
    }

    /// A register, a value of one scalar, or a Python number, which takes 64 bits.
    pub fn register(&self, object: &Bound<'_, PyAny>) -> PyResult<core::Register> {
        let scalar = if object.is_instance_of::<PyBool>() { Scalar::Bool } else { Scalar::I64 };
        self.register_like(object, scalar)
    }

    /// As [`register`](Self::register), but a Python number takes this type.
    pub fn register_like(
        &self,
        object: &Bound<'_, PyAny>,
        scalar: Scalar,
    ) -> PyResult<core::Register> {
        if let Ok(register) = object.cast::<Register>() {
            return self.admit(register.get().scope).map(|()| register.get().register);
        }
        if let Some(value) = self.value(object)? {
            return only_register(&value);
        }
        if object.is_instance_of::<PyInt>() && !scalar.is_float() {
            return Ok(core::Register::from_bits(scalar, object.extract::<i128>()? as u64));
        }
        if object.is_instance_of::<PyInt>() || object.is_instance_of::<PyFloat>() {
            return Ok(object.extract::<f64>()?.like(scalar));
        }
        Err(PyTypeError::new_err(format!("expected a register or a number, not {object:?}")))
    }

    /// Two operands, of which a Python number takes the type of the other.
    pub fn pair(
        &self,
        a: &Bound<'_, PyAny>,
        b: &Bound<'_, PyAny>,
    ) -> PyResult<[core::Register; 2]> {
        let is_number = a.is_instance_of::<PyInt>() || a.is_instance_of::<PyFloat>();
        let scalar = self.register(if is_number { b } else { a })?.scalar();
        Ok([self.register_like(a, scalar)?, self.register_like(b, scalar)?])
    }
}

fn only_register(value: &core::Value) -> PyResult<core::Register> {
    match value.registers[..] {
        [register] => Ok(register),
        ref all => {
            let problem = format!("a {} has {} scalars, not one", value.ty, all.len());
            Err(PyTypeError::new_err(problem))
        }
    }
}

fn no_truth() -> PyErr {
    PyTypeError::new_err("its truth is known only when the kernel runs; use the builder's if_else")
}

/// One machine scalar.
#[pyclass(module = "treadle._native", frozen)]
pub(super) struct Register {
    register: core::Register,
    scope: Scope,
}

#[pymethods]
impl Register {
    /// Its type, such as "i32", "f64", "bool" or "pointer". Any other is in MLIR's syntax.
    #[getter]
    fn scalar(&self) -> String {
        let ty = self.register.ty();
        ty.as_scalar().map_or_else(|| ty.to_string(), |scalar| snake_case(&format!("{scalar:?}")))
    }

    /// Its value if it is a constant number, and else `None`.
    #[getter]
    fn constant<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.register.as_float() {
            Some(float) => float.into_bound_py_any(py),
            None => self.register.as_int().into_bound_py_any(py),
        }
    }

    fn __bool__(&self) -> PyResult<bool> {
        Err(no_truth())
    }

    fn __repr__(&self) -> String {
        format!("<register {}>", self.scalar())
    }
}

/// A typed value: the scalars of its model, flattened.
#[pyclass(module = "treadle._native", frozen)]
pub(super) struct Value {
    value: core::Value,
    scope: Scope,
}

#[pymethods]
impl Value {
    /// Its type.
    #[getter]
    fn r#type<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        type_to_python(py, &self.value.ty)
    }

    /// Its scalars.
    #[getter]
    fn registers(&self) -> Vec<Register> {
        self.value
            .registers
            .iter()
            .map(|&register| Register { register, scope: self.scope })
            .collect()
    }

    /// Its one scalar.
    #[getter]
    fn register(&self) -> PyResult<Register> {
        Ok(Register { register: only_register(&self.value)?, scope: self.scope })
    }

    /// What typing knew it to be, and else `None`.
    #[getter]
    fn constant<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.value.constant.as_ref().map(|constant| constant_to_python(py, constant)).transpose()
    }

    fn __bool__(&self) -> PyResult<bool> {
        Err(no_truth())
    }

    fn __repr__(&self) -> String {
        format!("<value {}>", self.value.ty)
    }
}

/// A call to be lowered.
#[pyclass(module = "treadle._native", frozen)]
pub(super) struct Call {
    /// The dotted name of the function that was called.
    #[pyo3(get)]
    function: String,
    result: Type,
    data: Option<Data>,
}

impl From<&core::Call> for Call {
    fn from(call: &core::Call) -> Self {
        let data = call.data::<Data>().ok().cloned();
        Self { function: call.function().into(), result: call.result.clone(), data }
    }
}

#[pymethods]
impl Call {
    /// The type that the lowering must give.
    #[getter]
    fn result<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        type_to_python(py, &self.result)
    }

    /// What the template handed on with `Answer.with_data`.
    #[getter]
    fn data(&self) -> Option<&Py<PyAny>> {
        self.data.as_deref()
    }
}
