//! Ragged output: `out[i].append(x)`.
//!
//! No thread knows how long the rows before its own will be, so a kernel appends to a log that all
//! rows share. An entry has the value, its row and its position in that row, each claimed with an
//! atomic addition, so any number of threads may append to one row. The host then moves the values
//! into place.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_array::{Array, ArrayType};
use treadle_builtins::NumberType;
use treadle_builtins::composite::{self, exactly};
use treadle_core::prelude::*;

/// The members of a builder. All but the values are 64-bit integers.
const MEMBERS: [&str; 5] = ["used", "counts", "rows", "positions", "values"];

/// The buffers of ragged output, as an argument of a kernel.
#[derive(Clone, Debug)]
pub struct RaggedOutput([HostValue; 5]);

impl RaggedOutput {
    /// All five are vectors, and all but `values` hold `int64`.
    ///
    /// The one element of `used` counts the appends, and `counts` those to each row; both start at
    /// zero. The other three are the log, and have one length. An append that finds it full is
    /// still counted, and raises `MemoryError`.
    pub fn new(used: HostArray, counts: HostArray, log: [HostArray; 3]) -> Result<Self, String> {
        let [rows, positions, values] = log;
        let is_index =
            |buffer: &&HostArray| buffer.dtype == DType::Int(8) && buffer.shape.len() == 1;
        if ![&used, &counts, &rows, &positions].iter().all(is_index) || used.is_empty() {
            return Err(
                "the counters, rows and positions of ragged output are vectors of int64".into()
            );
        }
        if rows.shape != positions.shape || rows.shape != values.shape {
            return Err("the rows, positions and values of ragged output have one length".into());
        }
        Ok(Self([used, counts, rows, positions, values].map(HostValue::from)))
    }
}

impl HostObject for RaggedOutput {
    fn describe(&self) -> String {
        "RaggedBuilder".into()
    }
}

/// The type of a builder: those of its members.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct BuilderType(Vec<Type>);

#[typetag::serde(name = "ragged_builder")]
impl TypeKind for BuilderType {}

impl BuilderType {
    fn element(&self) -> Result<&Type, Rejection> {
        Ok(&self.0[MEMBERS.len() - 1].require::<ArrayType>()?.element)
    }
}

impl fmt::Display for BuilderType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RaggedBuilder({})", self.element().map_err(|_| fmt::Error)?)
    }
}

/// A builder, and the index of one of its rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct OutputRowType(BuilderType);

#[typetag::serde(name = "ragged_builder_row")]
impl TypeKind for OutputRowType {}

impl fmt::Display for OutputRowType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row of {}", self.0)
    }
}

pub(crate) fn install(registry: &mut Registry) {
    registry.model(|BuilderType(types)| {
        let members = MEMBERS.iter().zip(types);
        Ok(members.fold(Model::new(), |model, (name, ty)| model.member(name, ty.clone())))
    });
    registry.model(|OutputRowType(builder)| {
        Ok(Model::new()
            .member("builder", builder.clone().into())
            .member("index", NumberType::I64.ty()))
    });
    registry.boxing::<BuilderType>(BuilderBoxing);
    composite::define(registry, &[names::LEN], "ragged_builder.len", |c, arguments| {
        let [builder] = exactly(arguments)?;
        builder.ty.require::<BuilderType>()?;
        c.write(&NumberType::I64.ty(), |b| Ok([member(b, &builder, "counts")?.shape[0]][..].into()))
    });
    registry.define([names::GETITEM], "ragged_builder.row", type_row, row);
    registry.define([names::APPEND], "ragged_builder.append", type_append, append);
    composite::define(
        registry,
        &[&keys::method("extend")],
        "ragged_builder.extend",
        |c, arguments| {
            let [row, items] = exactly(arguments)?;
            row.ty.require::<OutputRowType>()?;
            c.fold(&items, Value::none(), |c, _, item| c.call(names::APPEND, &[&row, &item]))
        },
    );
}

fn member(b: &mut Builder<'_>, builder: &Value, name: &str) -> Result<Array> {
    let array = b.member(builder, name)?;
    Array::open(b, &array)
}

fn type_row(query: &Query<'_>) -> Resolved {
    let [builder, index] = query.exactly()?;
    let ty = builder.require::<BuilderType>()?;
    if !NumberType::of(&index.ty).is_some_and(NumberType::is_integer) {
        reject!("the index of a row is an integer, not {}", index.ty);
    }
    Ok(Signature::returning(OutputRowType(ty.clone())))
}

/// The index is always checked: a value appended to no row would be lost.
fn row(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let (given, rows) = (
        b.convert(&call[1], &NumberType::I64.ty())?.register(),
        member(b, &call[0], "counts")?.shape[0],
    );
    let sign = call[1].ty.require::<NumberType>()?.sign();
    let (is_negative, from_end) = (b.compare_as(sign, Relation::Lt, given, 0), b.add(given, rows));
    let index = b.select(is_negative, from_end, given);
    let is_outside = b.compare_as(Sign::Unsigned, Relation::Ge, index, rows);
    let message =
        Message::from("row ").number(given).text(" is out of bounds for a RaggedBuilder with ");
    b.raise_if(is_outside, "IndexError", message.number(rows).text(" rows"));
    call.returns(call[0].registers.iter().copied().chain([index]))
}

fn type_append(query: &Query<'_>) -> Resolved {
    let [row, _] = query.exactly()?;
    let element = row.require::<OutputRowType>()?.0.element()?;
    Ok(Signature::returning(Type::none()).parameters([row.ty.clone(), element.clone()]))
}

fn append(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let (builder, row) = (b.member(&call[0], "builder")?, b.member(&call[0], "index")?);
    let [used, counts, rows, positions, values] = MEMBERS.map(|name| member(b, &builder, name));
    let (values, one) = (values?, [1.like(Scalar::I64)]);
    let entry = b.atomic(AtomicOp::Add, used?.data, &one);
    let is_full = b.compare(Relation::Ge, entry, values.shape[0]);
    let message = Message::from("the RaggedBuilder is full at ").number(values.shape[0]);
    b.raise_if(is_full, "MemoryError", message.text(" items; make it with a larger capacity="));
    let count = counts?.element_pointer(b, &[row.register()]);
    let position = Value::new(NumberType::I64, [b.atomic(AtomicOp::Add, count, &one)]);
    for (array, value) in [(rows?, &row), (positions?, &position), (values, &call[1])] {
        let pointer = array.element_pointer(b, &[entry]);
        array.store(b, pointer, value)?;
    }
    Ok(Value::none())
}

struct BuilderBoxing;

impl Boxing for BuilderBoxing {
    fn type_of(&self, compiler: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        let types =
            value.downcast::<RaggedOutput>()?.0.iter().map(|buffer| compiler.type_of(buffer));
        Some(types.collect::<Result<_, _>>().map(|types| BuilderType(types).into()))
    }

    fn unbox(
        &self,
        compiler: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let (Some(BuilderType(types)), Some(RaggedOutput(buffers))) = (ty.get(), value.downcast())
        else {
            return Err(value.unfit_for(ty));
        };
        types.iter().zip(buffers).try_for_each(|(ty, buffer)| compiler.unbox(ty, buffer, out))
    }
}
