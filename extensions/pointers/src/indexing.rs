//! `pointer[i]`, with or without a cache hint. As in C, an index is never checked, and a negative
//! one counts back from the pointer.

use treadle_array::arguments::is_integer;
use treadle_array::{ArrayType, Order};
use treadle_builtins::NumberType;
use treadle_core::prelude::*;

use crate::PointerType;

const HINTED: [&str; 9] = [
    "cuda.ldca",
    "cuda.ldcg",
    "cuda.ldcs",
    "cuda.ldlu",
    "cuda.ldcv",
    "cuda.stcg",
    "cuda.stcs",
    "cuda.stwb",
    "cuda.stwt",
];

pub(crate) fn install(registry: &mut Registry) {
    registry.define(["operator.getitem"], "pointer.load", type_load, |b, call| {
        let address = element_address(b, call)?;
        b.load_value(address, &call.result, None)
    });
    registry.define(["operator.setitem"], "pointer.store", type_store, |b, call| {
        let address = element_address(b, call)?;
        b.store_value(address, &call[2], None)?;
        call.returns([])
    });
    registry.define(HINTED, "pointer.hinted", type_hinted, lower_hinted);
}

/// The element type of a call that starts with a pointer and an index, and the types of those two.
fn indexed<'a>(query: &Query<'a>) -> Result<(&'a Type, [Type; 2]), Rejection> {
    let [pointer, index, ..] = query.arguments else {
        return Err(Rejection::Arity(2, query.arguments.len()));
    };
    let PointerType(element) = pointer.require()?;
    if !is_integer(&index.ty) {
        reject!("the index of a pointer must be an integer, not {}", index.ty);
    }
    Ok((element, [pointer.ty.clone(), NumberType::I64.ty()]))
}

fn type_load(query: &Query<'_>) -> Resolved {
    let (element, parameters) = indexed(query)?;
    query.exactly::<2>()?;
    Ok(Signature::returning(element.clone()).parameters(parameters))
}

fn type_store(query: &Query<'_>) -> Resolved {
    let (element, [pointer, index]) = indexed(query)?;
    query.exactly::<3>()?;
    Ok(Signature::returning(Type::none()).parameters([pointer, index, element.clone()]))
}

fn element_address(b: &mut Builder<'_>, call: &Call) -> Result<Register> {
    let item_bytes = b.layout(&call[0].ty.require::<PointerType>()?.0)?.size;
    Ok(b.offset(call[0].register(), call[1].register(), item_bytes))
}

/// An access with a cache hint is that of an array of one element.
fn type_hinted(query: &Query<'_>) -> Resolved {
    let (element, parameters) = indexed(query)?;
    let array = Type::from(ArrayType::new(element.clone(), 1, Order::C));
    let mut arguments = vec![array.clone().into(), NumberType::I64.ty().into()];
    arguments.extend_from_slice(&query.arguments[2..]);
    let result = query.typing.call(query.function, &arguments)?;
    Ok(Signature::returning(result.ty).parameters(parameters).with(array))
}

fn lower_hinted(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let [zero, one] = [0, 1].map(|number| Register::int(Scalar::I64, number));
    let array = Value::new(call.data::<Type>()?.clone(), [element_address(b, call)?, one]);
    let mut arguments = vec![array, Value::new(NumberType::I64, [zero])];
    arguments.extend(call.iter().skip(2).cloned());
    b.call(call.function(), &arguments)
}
