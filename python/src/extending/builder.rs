//! What a lowering written in Python writes its code with.

mod methods;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use treadle_core::draft::Writer;
use treadle_core::prelude::{self as core, GenericOp, Message, Name, RegisterType};
use treadle_jit::array::{Array, ArrayType, element_rank};

use super::loan::{Lendable, Loan};
use super::names::{self, variant};
use super::registry::blame;
use super::values::{Call, Register, Run, Value};
use crate::compile::{constant_of, to_compile_error};

type Any<'py> = Bound<'py, PyAny>;

struct LentBuilder;

impl Lendable for LentBuilder {
    type Target<'a> = core::Builder<'a>;

    const EXPIRED: &str = "a builder can be used only by the lowering that it was given to";
}

/// Writes the code of a lowering. Where it takes a register, it also takes a value of one scalar
/// or a Python number; where it takes a value, it also takes any constant.
#[pyclass(module = "treadle._native", frozen)]
pub(super) struct Builder {
    builder: Loan<LentBuilder>,
    run: Run,
    extension: Name,
}

impl Builder {
    /// Runs a lowering, which gives a value or else the scalars of the call's result.
    pub fn lower(
        extension: Name,
        lowering: &Any<'_>,
        builder: &mut core::Builder<'_>,
        call: &core::Call,
    ) -> PyResult<core::Value> {
        let own = Self { builder: Loan::new(), run: Run::new(), extension };
        let own = Bound::new(lowering.py(), own)?;
        let run = &own.get().run;
        let values: Vec<_> = call.iter().map(|value| run.wrap_value(value.clone())).collect();
        let keywords: Vec<&str> = call.keywords().iter().map(|name| &**name).collect();
        let arguments = (&own, Call::from(call), values, keywords);
        let result = own.get().builder.lend(builder, || lowering.call1(arguments))?;
        match run.value(&result)? {
            Some(value) => Ok(value),
            None if result.is_none() => Ok(core::Value::none()),
            None => Ok(core::Value::new(call.result.clone(), run.registers(&result)?)),
        }
    }

    fn build<T>(
        &self,
        code: impl FnOnce(&mut core::Builder<'_>) -> core::Result<T>,
    ) -> PyResult<T> {
        self.builder.with(|builder| code(builder).map_err(to_compile_error))
    }

    fn act(&self, code: impl FnOnce(&mut core::Builder<'_>)) -> PyResult<()> {
        self.build(|builder| {
            code(builder);
            Ok(())
        })
    }

    fn typed(
        &self,
        code: impl FnOnce(&mut core::Builder<'_>) -> core::Result<core::Value>,
    ) -> PyResult<Value> {
        self.build(code).map(|value| self.run.wrap_value(value))
    }

    fn write(&self, code: impl FnOnce(&mut Writer) -> core::Register) -> PyResult<Register> {
        self.build(|builder| Ok(self.run.wrap(code(builder))))
    }

    fn binary(
        &self,
        a: &Any<'_>,
        b: &Any<'_>,
        op: impl FnOnce(&mut Writer, core::Register, core::Register) -> core::Register,
    ) -> PyResult<Register> {
        let [a, b] = self.run.pair(a, b)?;
        self.write(|writer| op(writer, a, b))
    }

    fn value_of(&self, object: &Any<'_>) -> PyResult<core::Value> {
        if object.is_instance_of::<Register>() {
            return Err(PyTypeError::new_err("a register has no type; give it one with pack()"));
        }
        if let Some(value) = self.run.value(object)? {
            return Ok(value);
        }
        let constant = constant_of(object)?;
        self.build(|builder| builder.constant(&constant))
    }

    /// Runs the Python function for an arm or the body of a loop, and gives its scalars.
    fn nested(
        &self,
        builder: &mut core::Builder<'_>,
        body: &Any<'_>,
        state: &[core::Register],
    ) -> core::Result<Vec<core::Register>> {
        let py = body.py();
        let run = || self.run.registers(&body.call1(PyTuple::new(py, self.run.wrap_all(state))?)?);
        self.run
            .scoped(|| self.builder.lend(builder, run))
            .map_err(|error| blame(py, &self.extension, error))
    }

    fn message(&self, parts: &Bound<'_, PyTuple>) -> PyResult<Message> {
        parts.iter().try_fold(Message::default(), |message, part| match part.cast::<PyString>() {
            Ok(text) => Ok(message.text(text.to_string())),
            Err(_) => Ok(message.number(self.run.register(&part)?)),
        })
    }

    fn emit(
        &self,
        op: GenericOp,
        operands: &[core::Register],
        results: &[String],
        effects: &str,
    ) -> PyResult<Vec<Register>> {
        let op = results.iter().map(|name| register_type(name)).fold(op, GenericOp::result);
        let op = op.effects(names::effects(effects)?);
        self.build(|builder| Ok(self.run.wrap_all(&builder.generic(op, operands))))
    }
}

/// A scalar by its name in `SCALARS`, or else any type in MLIR's syntax.
fn register_type(name: &str) -> RegisterType {
    variant::<core::Scalar>(name).map_or_else(|_| RegisterType::mlir(name), RegisterType::from)
}

/// The address of an element of an array, or of anything that decays to one.
fn element_address(
    builder: &mut core::Builder<'_>,
    array: &core::Value,
    indices: &[core::Value],
) -> core::Result<core::Register> {
    let array = builder.convert(array, &array.ty.decays_to().unwrap_or(array.ty.clone()))?;
    let index = match indices {
        [index] => index.clone(),
        _ => builder.call(core::names::TUPLE, indices)?,
    };
    let ndim = array.ty.require::<ArrayType>()?.ndim;
    if element_rank(&index.ty) != Some(ndim) {
        let (array, index) = (&array.ty, &index.ty);
        return Err(builder.error(format!("{array} needs one integer for each axis, not {index}")));
    }
    Array::open(builder, &array)?.pointer_at(builder, &index)
}
