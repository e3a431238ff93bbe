//! What a template written in Python is asked, and what it answers.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use treadle_core::prelude::{self as core, Constant, Signature, Typing};

use super::loan::{Lendable, Loan};
use super::names::CONVERSIONS;
use crate::compile::{
    compiled_constant, constant_of, constant_to_python, to_compile_error, type_from_python,
    type_to_python,
};

/// What is known of a value while typing.
#[pyclass(module = "treadle._native", frozen)]
pub(super) struct Operand(pub core::Operand);

#[pymethods]
impl Operand {
    /// Its type.
    #[getter]
    fn r#type<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        type_to_python(py, &self.0.ty)
    }

    /// Its value if that is the same whenever the code runs, and else `None`.
    #[getter]
    fn constant<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.constant.as_ref().map(|constant| constant_to_python(py, constant)).transpose()
    }

    fn __repr__(&self) -> String {
        format!("<operand {}>", self.0.ty)
    }
}

/// An operand, or a type that stands for one.
fn operand(object: &Bound<'_, PyAny>) -> PyResult<core::Operand> {
    match object.cast::<Operand>() {
        Ok(operand) => Ok(operand.get().0.clone()),
        Err(_) => type_from_python(object).map(Into::into),
    }
}

/// What an extension means by a function: a dotted name, anything that kernels can call, or a
/// plain Python function, which is compiled.
pub(super) fn callee(function: &Bound<'_, PyAny>) -> PyResult<Constant> {
    if let Ok(name) = function.cast::<PyString>() {
        return Ok(Constant::symbol(&name.to_cow()?));
    }
    compiled_constant(function)
}

pub(super) struct LentTyping;

impl Lendable for LentTyping {
    type Target<'a> = &'a Typing<'a>;

    const EXPIRED: &str = "a query can be used only by the template that it was given to";
}

/// The typing of a kernel, as a template or a rule sees it.
#[pyclass(module = "treadle._native", frozen)]
pub(super) struct Query {
    typing: Loan<LentTyping>,
    /// The dotted name of the function that is called.
    #[pyo3(get)]
    function: String,
}

impl Query {
    /// Runs Python code with a query.
    pub fn ask<'py, 'a, T>(
        py: Python<'py>,
        mut typing: &'a Typing<'a>,
        function: &str,
        code: impl FnOnce(&Bound<'py, Self>) -> PyResult<T>,
    ) -> PyResult<T> {
        let query = Bound::new(py, Self { typing: Loan::new(), function: function.into() })?;
        query.get().typing.lend(&mut typing, || code(&query))
    }
}

#[pymethods]
impl Query {
    /// The back end: "cuda" or "cpu".
    #[getter]
    fn target(&self) -> PyResult<&'static str> {
        self.typing.with(|typing| Ok(typing.target.name))
    }

    /// The compute capability that the back end has or models.
    #[getter]
    fn compute_capability(&self) -> PyResult<(u32, u32)> {
        self.typing.with(|typing| Ok(typing.target.compute_capability))
    }

    /// The type that a function gives for these operands or types. It may raise `TypingError`.
    #[pyo3(signature = (function, *arguments))]
    fn call<'py>(
        &self,
        function: &Bound<'py, PyAny>,
        arguments: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let callee = callee(function)?;
        let arguments = arguments.iter().map(|a| operand(&a)).collect::<PyResult<Vec<_>>>()?;
        let result = self.typing.with(|typing| {
            let result =
                typing.constant(&callee).and_then(|f| typing.call_value(&f, &arguments, &[]));
            result.map_err(to_compile_error)
        })?;
        type_to_python(function.py(), &result.ty)
    }

    /// The type of `object.name`. It may raise `TypingError`.
    fn attribute<'py>(
        &self,
        object: &Bound<'py, PyAny>,
        name: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let own = operand(object)?;
        let result = self.typing.with(|t| t.attribute(&own, name).map_err(to_compile_error))?;
        type_to_python(object.py(), &result.ty)
    }

    /// How well one type converts to another: "exact", "promotion", "safe", "unsafe" or `None`.
    fn conversion(
        &self,
        source: &Bound<'_, PyAny>,
        target: &Bound<'_, PyAny>,
    ) -> PyResult<Option<&'static str>> {
        let (from, to) = (operand(source)?.ty, operand(target)?.ty);
        let quality = self.typing.with(|typing| Ok(typing.conversion(&from, &to)))?;
        Ok(CONVERSIONS.iter().find(|(_, known)| Some(*known) == quality).map(|(name, _)| *name))
    }

    /// The type of a variable that may hold either of two types, if there is one.
    fn unify<'py>(
        &self,
        first: &Bound<'py, PyAny>,
        second: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (a, b) = (operand(first)?.ty, operand(second)?.ty);
        let unified = self.typing.with(|typing| Ok(typing.unify(&a, &b)))?;
        unified.map(|ty| type_to_python(first.py(), &ty)).transpose()
    }
}

/// A template's acceptance of a call: the types, and what computes the result.
#[pyclass(module = "treadle._native", frozen)]
pub(super) struct Answer(pub Signature);

/// What a template hands to its lowering.
pub(super) type Data = Arc<Py<PyAny>>;

#[pymethods]
impl Answer {
    /// The template's lowering gives a value of this type.
    #[staticmethod]
    fn returning(result: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Signature::returning(type_from_python(result)?)))
    }

    /// The result is this constant. Nothing is lowered.
    #[staticmethod]
    fn constant(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Signature::constant(constant_of(value)?)))
    }

    /// The result is the argument at this index. Nothing is lowered.
    #[staticmethod]
    fn argument(index: usize) -> Self {
        Self(Signature::argument(index))
    }

    /// The arguments are passed on to another function, which may be plain Python.
    #[staticmethod]
    fn forward(function: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Signature::forward(callee(function)?)))
    }

    /// The result is a function with the arguments bound, as a method is.
    #[staticmethod]
    fn bind(function: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Signature::bind(callee(function)?)))
    }

    /// Converts the first arguments to these types. If one does not convert, the call is rejected.
    #[pyo3(signature = (*types))]
    fn parameters(&self, types: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let types = types.iter().map(|ty| type_from_python(&ty)).collect::<PyResult<Vec<_>>>()?;
        Ok(Self(self.0.clone().parameters(types)))
    }

    /// After converting, passes on only the positional arguments at these indices.
    #[pyo3(signature = (*indices))]
    fn selecting(&self, indices: Vec<usize>) -> Self {
        Self(self.0.clone().selecting(indices))
    }

    /// Converts the result of a constant, an argument or a forwarded call.
    fn converted_to(&self, result: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(self.0.clone().converted_to(type_from_python(result)?)))
    }

    /// Lowers another operation than the template's own.
    fn lowered_by(&self, operation: &str) -> Self {
        Self(self.0.clone().lowered_by(operation))
    }

    /// Tells later templates and branches what the lowered result will be.
    fn known(&self, value: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(self.0.clone().known(Some(constant_of(value)?))))
    }

    /// Hands what the template worked out to the lowering, as `call.data`.
    fn with_data(&self, data: Py<PyAny>) -> Self {
        Self(self.0.clone().with(Data::new(data)))
    }

    /// Yields to any other template that accepts the call.
    fn fallback(&self) -> Self {
        Self(self.0.clone().fallback())
    }
}
