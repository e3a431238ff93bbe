//! New arrays with given contents: `array`, `asarray`, `arange`, `astype` and `flatten`. They take
//! their memory from whichever extension provides `numpy.empty`.

use treadle_array::{ArrayType, arguments};
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, NumberType, TupleType};
use treadle_core::prelude::*;

pub(crate) fn install(registry: &mut Registry) {
    composite::define(registry, &["numpy.array"], "numpy.array", array)
        .keywords(&["object", "dtype"]);
    composite::define(registry, &["numpy.asarray"], "numpy.asarray", |c, arguments| {
        let [source, dtype] = exactly(arguments)?;
        match source.ty.get::<ArrayType>() {
            Some(own) if element(c, &dtype, &own.element)? == own.element => Ok(source),
            _ => array(c, arguments),
        }
    })
    .keywords(&["a", "dtype"]);
    composite::define(registry, &[&keys::method("astype")], "array.astype", |c, arguments| {
        exactly::<2>(arguments)?[0].ty.require::<ArrayType>()?;
        array(c, arguments)
    })
    .keywords(&["self", "dtype"]);
    composite::define(registry, &[&keys::method("flatten")], "array.flatten", |c, arguments| {
        let [source] = exactly(arguments)?;
        let own = &source.ty.require::<ArrayType>()?.element;
        let elements = c.attribute(&source, "flat")?;
        collect(c, &elements, own)
    });
    composite::define(registry, &["numpy.arange"], "numpy.arange", arange)
        .keywords(&["start", "stop", "step", "dtype"]);
}

/// What a `dtype` argument names, or if it is `None`, a default.
fn element(c: &Composer<'_, '_>, dtype: &Value, default: &Type) -> Composed<Type> {
    if dtype.ty.is_none() {
        return Ok(default.clone());
    }
    arguments::element_type(c.typing, &dtype.operand())
}

fn empty(c: &mut Composer<'_, '_>, shape: &Value, element: &Type) -> Composed {
    let dtype = c.constant(element.to_constant())?;
    c.call("numpy.empty", &[shape, &dtype])
}

/// A new array of the items of a sequence.
fn collect(c: &mut Composer<'_, '_>, items: &Value, element: &Type) -> Composed {
    let (length, zero) = (c.call(names::LEN, &[items])?, c.int(0)?);
    let result = empty(c, &length, element)?;
    c.fold(items, zero, |c, position, item| {
        c.call(names::SETITEM, &[&result, &position, &item])?;
        c.count_on(&position, 1)
    })?;
    Ok(result)
}

fn array(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [source, dtype] = exactly(arguments)?;
    if let Some(own) = source.ty.get::<ArrayType>() {
        let (shape, element) = (c.attribute(&source, "shape")?, element(c, &dtype, &own.element)?);
        let (result, all) = (empty(c, &shape, &element)?, c.constant(Constant::Ellipsis)?);
        return c.call(names::SETITEM, &[&result, &all, &source]).map(|_| result);
    }
    let is_number = source.ty.is::<NumberType>();
    if !is_number && source.ty.require::<TupleType>()?.0.iter().any(|item| item.is::<ArrayType>()) {
        let stacked = c.call("numpy.stack", &[&source])?;
        return c.call("numpy.asarray", &[&stacked, &dtype]);
    }
    // A row that is an object, such as a list that grows, knows how to convert itself.
    let converts = |row: &Type| {
        row.is_reference() && c.typing.call("numpy.asarray", &[row.clone().into()]).is_ok()
    };
    if source.ty.get().is_some_and(|TupleType(rows)| rows.iter().any(converts)) {
        let rows = c.items(&source)?;
        let rows = rows.iter().map(|row| c.call("numpy.asarray", &[row]));
        let rows = rows.collect::<Composed<Vec<_>>>()?;
        let rows = c.tuple(&rows)?;
        return array(c, &[rows, dtype]);
    }
    let (mut extents, mut leaves) = (vec![], vec![source]);
    while let Some(TupleType(first)) = leaves.first().and_then(|leaf| leaf.ty.get()) {
        let length = first.len();
        if leaves.iter().any(|leaf| leaf.ty.get::<TupleType>().map(|t| t.0.len()) != Some(length)) {
            reject!("the rows of an array must all have the same length");
        }
        extents.push(c.int(length as i128)?);
        leaves = leaves.iter().map(|row| c.items(row)).collect::<Composed<Vec<_>>>()?.concat();
    }
    let first = leaves.first().map_or(NumberType::F64.ty(), |leaf| leaf.ty.clone());
    let own = leaves.iter().try_fold(first, |ty, leaf| c.unify(&ty, &leaf.ty))?;
    if own.is::<ArrayType>() {
        reject!("cannot stack arrays that are nested in several lists; use numpy.stack");
    }
    let (shape, element) = (c.tuple(&extents)?, element(c, &dtype, &own)?);
    let result = empty(c, &shape, &element)?;
    let flat = c.attribute(&result, "flat")?;
    for (position, leaf) in leaves.iter().enumerate() {
        let position = c.int(position as i128)?;
        c.call(names::SETITEM, &[&flat, &position, leaf])?;
    }
    Ok(result)
}

fn arange(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [start, stop, step, dtype] = exactly(arguments)?;
    let zero = c.int(0)?;
    let mut bounds = if stop.ty.is_none() { vec![&zero, &start] } else { vec![&start, &stop] };
    bounds.extend(Some(&step).filter(|step| !step.ty.is_none()));
    if let Some(bound) = bounds.iter().find(|bound| !arguments::is_integer(&bound.ty)) {
        return Err(Rejection::Mismatch("integer", bound.ty.clone()));
    }
    let (numbers, element) =
        (c.call("range", &bounds)?, element(c, &dtype, &NumberType::I64.ty())?);
    collect(c, &numbers, &element)
}
