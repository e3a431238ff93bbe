//! The builder's methods in Python. Each reads its arguments and calls its namesake in core.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyAttributeError, PyKeyError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use treadle_core::draft::Writer;
use treadle_core::prelude::{
    self as core, Allocation, Attribute, Emit, FloatOp, GenericOp, MemoryAccess, Name, Scalar,
};
use treadle_jit::builtins::NumberType;

use super::{Any, Builder, element_address};
use crate::compile::{constant_to_python, type_from_python};
use crate::dispatch::link_input;
use crate::extending::names::{self, sign, variant};
use crate::extending::typing::callee;
use crate::extending::values::{Register, Value};

fn exception_name(class: &Any<'_>) -> PyResult<String> {
    class.py().import("treadle.errors")?.call_method1("register_exception", (class,))?.extract()
}

#[pymethods]
impl Builder {
    /// The back end: "cuda" or "cpu".
    #[getter]
    fn target(&self) -> PyResult<&'static str> {
        self.build(|builder| Ok(builder.typing.target.name))
    }

    /// The compute capability that the back end has or models.
    #[getter]
    fn compute_capability(&self) -> PyResult<(u32, u32)> {
        self.build(|builder| Ok(builder.typing.target.compute_capability))
    }

    /// The kernel's options.
    #[getter]
    fn options<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let text = self.build(|builder| Ok(serde_json::json!(builder.options()).to_string()))?;
        py.import("json")?.call_method1("loads", (text,))
    }

    /// The value of an option that an extension has registered.
    fn option<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Any<'py>> {
        let value = self.build(|builder| Ok(builder.typing.compiler.option(name).cloned()))?;
        let unknown = || PyKeyError::new_err(format!("no extension registers the option {name:?}"));
        constant_to_python(py, &value.ok_or_else(unknown)?)
    }

    /// Tells the kernel's author, in its report, of something slow on this line.
    fn remark(&self, text: &str) -> PyResult<()> {
        self.act(|builder| builder.remark(text))
    }

    /// Links the kernel with some code when it is loaded on a GPU.
    fn link(&self, code: &Any<'_>) -> PyResult<()> {
        let input = link_input(code)?;
        self.act(|builder| builder.link(&input.name, &input.data))
    }

    /// Calls a function or a value as a kernel would. A plain Python function is compiled.
    #[pyo3(signature = (function, /, *arguments, **keywords))]
    fn call(
        &self,
        function: &Any<'_>,
        arguments: &Bound<'_, PyTuple>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Value> {
        let function = match self.run.value(function)? {
            Some(value) => value,
            None => callee(function).and_then(|f| self.build(|builder| builder.constant(&f)))?,
        };
        let (names, named): (Vec<Name>, Vec<_>) =
            keywords.into_iter().flatten().map(|(k, v)| (k.to_string().into(), v)).unzip();
        let values = arguments.iter().chain(named).map(|argument| self.value_of(&argument));
        let values = values.collect::<PyResult<Vec<_>>>()?;
        self.typed(|builder| builder.call_value(&function, &values, &names))
    }

    /// `value.name`, as in a kernel.
    fn attribute(&self, value: &Any<'_>, name: &str) -> PyResult<Value> {
        let value = self.value_of(value)?;
        self.typed(|builder| builder.attribute(&value, name))
    }

    /// Converts a value, or a constant, as an assignment would.
    fn convert(&self, value: &Any<'_>, r#type: &Any<'_>) -> PyResult<Value> {
        let (value, ty) = (self.value_of(value)?, type_from_python(r#type)?);
        self.typed(|builder| builder.convert(&value, &ty))
    }

    /// The value of a constant.
    fn constant(&self, value: &Any<'_>) -> PyResult<Value> {
        Ok(self.run.wrap_value(self.value_of(value)?))
    }

    /// The truth of a value, as a boolean register.
    fn truth(&self, value: &Any<'_>) -> PyResult<Register> {
        let value = self.value_of(value)?;
        self.build(|builder| Ok(self.run.wrap(builder.truth(&value)?)))
    }

    /// The value of a type whose scalars are all zero.
    fn zero(&self, r#type: &Any<'_>) -> PyResult<Value> {
        let ty = type_from_python(r#type)?;
        self.typed(|builder| builder.zero(&ty))
    }

    /// The value of a type that is made of these values and registers.
    #[pyo3(signature = (r#type, *members))]
    fn pack(&self, r#type: &Any<'_>, members: &Any<'_>) -> PyResult<Value> {
        let value = core::Value::new(type_from_python(r#type)?, self.run.registers(members)?);
        let wanted = self.build(|builder| Ok(builder.layout(&value.ty)?.scalars.clone()))?;
        let found: Vec<_> = value.registers.iter().map(|register| register.scalar()).collect();
        if found != wanted {
            let problem = format!("a {} is made of {wanted:?}, not {found:?}", value.ty);
            return Err(PyTypeError::new_err(problem));
        }
        Ok(self.run.wrap_value(value))
    }

    /// The members of a value in order: values, and registers for the bare scalars.
    fn members<'py>(&self, value: &Any<'py>) -> PyResult<Vec<Any<'py>>> {
        let (py, value) = (value.py(), self.value_of(value)?);
        let members = self.build(|builder| Ok(builder.layout(&value.ty)?.members.clone()))?;
        let members = members.into_iter().map(|member| {
            let registers = value.registers[member.scalars].to_vec();
            match member.ty {
                Some(ty) => {
                    self.run.wrap_value(core::Value::new(ty, registers)).into_bound_py_any(py)
                }
                None => self.run.wrap(registers[0]).into_bound_py_any(py),
            }
        });
        members.collect()
    }

    /// The member with this name.
    fn member<'py>(&self, value: &Any<'py>, name: &str) -> PyResult<Any<'py>> {
        let ty = self.value_of(value)?.ty;
        let index =
            self.build(|b| Ok(b.layout(&ty)?.members.iter().position(|m| *m.name == *name)));
        let missing = || PyAttributeError::new_err(format!("{ty} has no member '{name}'"));
        Ok(self.members(value)?.swap_remove(index?.ok_or_else(missing)?))
    }

    /// The size and the alignment of a type in memory.
    fn size_and_align(&self, r#type: &Any<'_>) -> PyResult<(u64, u64)> {
        let ty = type_from_python(r#type)?;
        self.build(|builder| builder.layout(&ty).map(|layout| (layout.size, layout.align)))
    }

    /// A constant register of a scalar type.
    fn literal(&self, scalar: &str, number: &Any<'_>) -> PyResult<Register> {
        Ok(self.run.wrap(self.run.register_like(number, variant(scalar)?)?))
    }

    /// `a + b`, of integers or of floats.
    fn add(&self, a: &Any<'_>, b: &Any<'_>) -> PyResult<Register> {
        self.binary(a, b, Writer::add)
    }

    /// `a - b`, of integers or of floats.
    fn sub(&self, a: &Any<'_>, b: &Any<'_>) -> PyResult<Register> {
        self.binary(a, b, Writer::sub)
    }

    /// `a * b`, of integers or of floats.
    fn mul(&self, a: &Any<'_>, b: &Any<'_>) -> PyResult<Register> {
        self.binary(a, b, Writer::mul)
    }

    /// `a / b` of floats, or `a // b` of signed integers.
    fn div(&self, a: &Any<'_>, b: &Any<'_>) -> PyResult<Register> {
        self.binary(a, b, Writer::div)
    }

    /// `a & b`, of integers or of booleans.
    fn and_(&self, a: &Any<'_>, b: &Any<'_>) -> PyResult<Register> {
        self.binary(a, b, Writer::and)
    }

    /// `a | b`, of integers or of booleans.
    fn or_(&self, a: &Any<'_>, b: &Any<'_>) -> PyResult<Register> {
        self.binary(a, b, Writer::or)
    }

    /// Every bit flipped: `not` of a boolean.
    fn not_(&self, a: &Any<'_>) -> PyResult<Register> {
        let a = self.run.register(a)?;
        self.write(|writer| writer.not(a))
    }

    /// Any integer arithmetic, such as "xor", "shl" or "div_unsigned". It wraps.
    fn integer(&self, op: &str, a: &Any<'_>, b: &Any<'_>) -> PyResult<Register> {
        let op = variant(op)?;
        self.binary(a, b, |writer, a, b| writer.int(op, a, b))
    }

    /// Any float arithmetic, such as "neg", "sqrt" or "min".
    #[pyo3(signature = (op, *operands))]
    fn floating(&self, op: &str, operands: &Any<'_>) -> PyResult<Register> {
        let (op, operands): (FloatOp, _) = (variant(op)?, self.run.registers(operands)?);
        self.write(|writer| writer.float(op, &operands))
    }

    /// Compares by "==", "!=", "<", "<=", ">" or ">=".
    #[pyo3(signature = (relation, a, b, *, signed = true))]
    fn compare(
        &self,
        relation: &str,
        a: &Any<'_>,
        b: &Any<'_>,
        signed: bool,
    ) -> PyResult<Register> {
        let relation = names::relation(relation)?;
        self.binary(a, b, |writer, a, b| writer.compare_as(sign(signed), relation, a, b))
    }

    /// Converts a number to another scalar type. The sign is that of the integer side.
    #[pyo3(signature = (register, scalar, *, signed = true))]
    fn cast(&self, register: &Any<'_>, scalar: &str, signed: bool) -> PyResult<Register> {
        let (register, scalar) = (self.run.register(register)?, variant(scalar)?);
        self.write(|writer| writer.cast(register, sign(signed), scalar))
    }

    /// Reads the same bits as another scalar type of the same width.
    fn bitcast(&self, register: &Any<'_>, scalar: &str) -> PyResult<Register> {
        let (register, scalar) = (self.run.register(register)?, variant(scalar)?);
        self.write(|writer| writer.bitcast(register, scalar))
    }

    /// `a if condition else b`, of two registers or of two values of one type.
    fn select<'py>(&self, condition: &Any<'py>, a: &Any<'py>, b: &Any<'py>) -> PyResult<Any<'py>> {
        let (py, condition) = (a.py(), self.run.register(condition)?);
        match (self.run.value(a)?, self.run.value(b)?) {
            (Some(a), Some(b)) if a.ty == b.ty => {
                self.typed(|own| Ok(own.select_value(condition, &a, &b)))?.into_bound_py_any(py)
            }
            _ => self.binary(a, b, |w, a, b| w.select(condition, a, b))?.into_bound_py_any(py),
        }
    }

    /// An integer that is known to lie from `low` to `high`, which helps to size arrays.
    fn within(&self, register: &Any<'_>, low: &Any<'_>, high: &Any<'_>) -> PyResult<Register> {
        let [_, low] = self.run.pair(register, low)?;
        self.binary(register, high, |writer, register, high| writer.within(register, low, high))
    }

    /// A pointer moved by a signed index times `step` bytes.
    #[pyo3(signature = (pointer, index, step = 1))]
    fn offset(&self, pointer: &Any<'_>, index: &Any<'_>, step: u64) -> PyResult<Register> {
        let (pointer, index) = (self.run.register(pointer)?, self.run.register(index)?);
        self.write(|writer| writer.offset(pointer, index, step))
    }

    /// The address of `array[indices]`, with one integer for each axis or a tuple of them. Negative
    /// indices and bounds checks are as for indexing.
    #[pyo3(signature = (array, *indices))]
    fn element_address(&self, array: &Any<'_>, indices: &Bound<'_, PyTuple>) -> PyResult<Register> {
        let array = self.value_of(array)?;
        let indices = indices.iter().map(|index| match index.is_instance_of::<Register>() {
            true => {
                let register = self.run.register(&index)?;
                if register.scalar().is_float() || register.scalar() == Scalar::Pointer {
                    return Err(PyTypeError::new_err("a register for an index must be an integer"));
                }
                let wide = self.build(|b| Ok(b.cast(register, sign(true), Scalar::I64)))?;
                Ok(core::Value::new(NumberType::I64, [wide]))
            }
            false => self.value_of(&index),
        });
        let indices = indices.collect::<PyResult<Vec<_>>>()?;
        self.build(|builder| Ok(self.run.wrap(element_address(builder, &array, &indices)?)))
    }

    /// The offset in bytes of a member of a type in memory.
    fn offset_of(&self, r#type: &Any<'_>, name: &str) -> PyResult<u64> {
        let ty = type_from_python(r#type)?;
        let layout = self.build(|builder| builder.layout(&ty).map(|l| l.members.clone()))?;
        let missing = || PyAttributeError::new_err(format!("{ty} has no member '{name}'"));
        Ok(layout.iter().find(|member| *member.name == *name).ok_or_else(missing)?.offset)
    }

    /// Loads a register of a scalar type.
    #[pyo3(signature = (pointer, scalar, *, align = None, volatile = false))]
    fn load(
        &self,
        pointer: &Any<'_>,
        scalar: &str,
        align: Option<u64>,
        volatile: bool,
    ) -> PyResult<Register> {
        let (pointer, scalar): (_, Scalar) = (self.run.register(pointer)?, variant(scalar)?);
        let access = MemoryAccess { align: align.unwrap_or(scalar.bytes()), volatile };
        self.write(|writer| writer.load_with(pointer, scalar, access))
    }

    /// Stores a register.
    #[pyo3(signature = (pointer, register, *, align = None, volatile = false))]
    fn store(
        &self,
        pointer: &Any<'_>,
        register: &Any<'_>,
        align: Option<u64>,
        volatile: bool,
    ) -> PyResult<()> {
        let (pointer, register) = (self.run.register(pointer)?, self.run.register(register)?);
        let access = MemoryAccess { align: align.unwrap_or(register.scalar().bytes()), volatile };
        self.act(|builder| builder.store_with(pointer, register, access))
    }

    /// Loads a value of a type.
    #[pyo3(signature = (pointer, r#type, *, align = None))]
    fn load_value(
        &self,
        pointer: &Any<'_>,
        r#type: &Any<'_>,
        align: Option<u64>,
    ) -> PyResult<Value> {
        let (pointer, ty) = (self.run.register(pointer)?, type_from_python(r#type)?);
        self.typed(|builder| builder.load_value(pointer, &ty, align))
    }

    /// Stores a value.
    #[pyo3(signature = (pointer, value, *, align = None))]
    fn store_value(&self, pointer: &Any<'_>, value: &Any<'_>, align: Option<u64>) -> PyResult<()> {
        let (pointer, value) = (self.run.register(pointer)?, self.value_of(value)?);
        self.build(|builder| builder.store_value(pointer, &value, align))
    }

    /// Updates memory atomically, by "add", "min", "exchange" and so on, and gives the old value.
    #[pyo3(signature = (op, pointer, *operands, signed = true))]
    fn atomic(
        &self,
        op: &str,
        pointer: &Any<'_>,
        operands: &Any<'_>,
        signed: bool,
    ) -> PyResult<Register> {
        let (op, pointer) = (names::atomic(op, sign(signed))?, self.run.register(pointer)?);
        let operands = self.run.registers(operands)?;
        self.write(|writer| writer.atomic(op, pointer, &operands))
    }

    /// The address of new "local" or "shared" memory for elements of a type. The extents may be
    /// known only at run time.
    #[pyo3(signature = (space, r#type, *extents, bounds = None, what = "buffer"))]
    fn allocate(
        &self,
        space: &str,
        r#type: &Any<'_>,
        extents: &Any<'_>,
        bounds: Option<&Any<'_>>,
        what: &str,
    ) -> PyResult<Register> {
        let (space, (item_bytes, align)) = (variant(space)?, self.size_and_align(r#type)?);
        let extents = &self.run.registers(extents)?;
        let bounds = bounds.map(|bounds| self.run.registers(bounds)).transpose()?;
        let request =
            Allocation { what, space, extents, bounds: bounds.as_deref(), item_bytes, align };
        self.build(|builder| Ok(self.run.wrap(builder.allocate(&request)?)))
    }

    /// Runs one of two functions, which give registers of the same types, and gives those.
    #[pyo3(signature = (condition, if_true, if_false = None))]
    fn if_else(
        &self,
        condition: &Any<'_>,
        if_true: &Any<'_>,
        if_false: Option<&Any<'_>>,
    ) -> PyResult<Vec<Register>> {
        let condition = self.run.register(condition)?;
        let results = self.build(|builder| {
            builder.if_else(
                condition,
                |builder| self.nested(builder, if_true, &[]),
                |builder| if_false.map_or(Ok(vec![]), |arm| self.nested(builder, arm, &[])),
            )
        });
        Ok(self.run.wrap_all(&results?))
    }

    /// Replaces a state with `body(*state)` while `condition(*state)` holds, and gives the last.
    fn while_loop(
        &self,
        initial: &Any<'_>,
        condition: &Any<'_>,
        body: &Any<'_>,
    ) -> PyResult<Vec<Register>> {
        let initial = self.run.registers(initial)?;
        let test = |builder: &mut core::Builder<'_>, state: &[core::Register]| match self
            .nested(builder, condition, state)?[..]
        {
            [more] => Ok(more),
            _ => Err(builder.error("the condition of a loop must give one register")),
        };
        let last = self.build(|b| b.while_loop(&initial, test, |b, s| self.nested(b, body, s)))?;
        Ok(self.run.wrap_all(&last))
    }

    /// Replaces a state with `body(index, *state)` for each index from `start` up to `stop`.
    fn for_range(
        &self,
        start: &Any<'_>,
        stop: &Any<'_>,
        initial: &Any<'_>,
        body: &Any<'_>,
    ) -> PyResult<Vec<Register>> {
        let ([start, stop], initial) = (self.run.pair(start, stop)?, self.run.registers(initial)?);
        let last = self.build(|builder| {
            builder.for_range(start, stop, &initial, |builder, index, state| {
                self.nested(builder, body, &[&[index], state].concat())
            })
        })?;
        Ok(self.run.wrap_all(&last))
    }

    /// Raises an exception if a condition holds. The message is made of strings and registers.
    #[pyo3(signature = (condition, exception, *message))]
    fn raise_if(
        &self,
        condition: &Any<'_>,
        exception: &Any<'_>,
        message: &Bound<'_, PyTuple>,
    ) -> PyResult<()> {
        let (condition, class) = (self.run.register(condition)?, exception_name(exception)?);
        let message = self.message(message)?;
        self.act(|builder| builder.raise_if(condition, &class, message))
    }

    /// Calls a function of libdevice by its name less `__nv_`. The CPU back end has the same.
    #[pyo3(signature = (name, *arguments, result))]
    fn library(&self, name: &str, arguments: &Any<'_>, result: &str) -> PyResult<Register> {
        let (arguments, result) = (self.run.registers(arguments)?, variant(result)?);
        self.write(|writer| writer.library(name, &arguments, result))
    }

    /// Calls a function that is linked in later.
    #[pyo3(signature = (symbol, *arguments, result = None, effects = "synchronizes"))]
    fn external(
        &self,
        symbol: &str,
        arguments: &Any<'_>,
        result: Option<&str>,
        effects: &str,
    ) -> PyResult<Option<Register>> {
        let (arguments, effects) = (self.run.registers(arguments)?, names::effects(effects)?);
        let result = result.map(variant).transpose()?;
        let register = self.build(|b| Ok(b.external(symbol, effects, &arguments, result)))?;
        Ok(register.map(|register| self.run.wrap(register)))
    }

    /// Appends any upstream MLIR op that has no regions. Attributes, and results that are not
    /// scalars, are in MLIR's syntax.
    #[pyo3(signature = (name, *operands, results = vec![], attributes = None, effects = "synchronizes"))]
    fn op(
        &self,
        name: &str,
        operands: &Any<'_>,
        results: Vec<String>,
        attributes: Option<&Bound<'_, PyDict>>,
        effects: &str,
    ) -> PyResult<Vec<Register>> {
        let op = attributes.into_iter().flatten().fold(GenericOp::new(name), |op, (key, text)| {
            op.attribute(&key.to_string(), Attribute::Mlir(text.to_string().into()))
        });
        self.emit(op, &self.run.registers(operands)?, &results, effects)
    }

    /// Calls the function with a name in a module given as MLIR text.
    #[pyo3(signature = (text, function, *arguments, results = vec![]))]
    fn call_mlir(
        &self,
        text: &str,
        function: &str,
        arguments: &Any<'_>,
        results: Vec<String>,
    ) -> PyResult<Vec<Register>> {
        let arguments = self.run.registers(arguments)?;
        let results: Vec<_> = results.iter().map(|name| super::register_type(name)).collect();
        self.build(|b| Ok(self.run.wrap_all(&b.call_mlir(text, function, &arguments, &results))))
    }

    /// Has the back end run upstream MLIR passes, written as for `mlir-opt`, on the kernel's module.
    fn run_mlir_passes(&self, pipeline: &str) -> PyResult<()> {
        self.act(|builder| builder.run_mlir_passes(pipeline))
    }

    /// Calls an intrinsic of LLVM, such as `llvm.ctpop.i32`.
    #[pyo3(signature = (name, *operands, results = vec![], effects = "synchronizes"))]
    fn intrinsic(
        &self,
        name: &str,
        operands: &Any<'_>,
        results: Vec<String>,
        effects: &str,
    ) -> PyResult<Vec<Register>> {
        let operands = self.run.registers(operands)?;
        self.emit(GenericOp::intrinsic(name, operands.len()), &operands, &results, effects)
    }

    /// Appends inline PTX in LLVM's notation, such as `("mov.u32 $0, %smid;", "=r")`, with one of
    /// `results` for each output.
    #[pyo3(signature = (text, constraints, *operands, results = vec![], effects = "synchronizes"))]
    fn inline_ptx(
        &self,
        text: &str,
        constraints: &str,
        operands: &Any<'_>,
        results: Vec<String>,
        effects: &str,
    ) -> PyResult<Vec<Register>> {
        let op = GenericOp::inline_assembly(text, constraints);
        self.emit(op, &self.run.registers(operands)?, &results, effects)
    }
}
