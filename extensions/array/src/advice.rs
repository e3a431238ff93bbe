//! What to tell someone who indexes an array wrongly, or takes one for a number.

use std::slice;

use treadle_builtins::{NumberType, TupleType};
use treadle_core::prelude::*;

use crate::{ArrayType, element_rank};

pub(crate) fn install(registry: &mut Registry) {
    registry
        .advice([names::GETITEM, names::SETITEM], |query| index(query).or_else(|| stored(query)));
    registry.advice([keys::GETATTR], attribute);
    for (functions, remedy) in [
        (&[keys::CALL][..], "not a function; index it with square brackets"),
        (&[keys::SETATTR], "whose attributes cannot be assigned; slice or reshape it"),
        (
            &["method.append", "method.extend", "method.insert", "method.pop"],
            "whose size is fixed; store at an index, which cuda.atomic.add can hand out to threads",
        ),
        (
            &[names::BOOL, "operator.not_"],
            "but a condition is one value; test one element, or use .any() or .all()",
        ),
    ] {
        registry.advice(functions, move |query| {
            let array = query.arguments.first()?.ty.get::<ArrayType>()?;
            Some(format!("$0 is an array ({array}), {remedy}"))
        });
    }
    registry.advice(["range"], |query| {
        let (at, array) = first_array(query)?;
        Some(format!("${at} is an array ({array}), but range() takes integers; pass its len()"))
    });
    registry.advice(["math", "cmath", "int", "float", "min", "max"], whole_array);
}

fn first_array<'a>(query: &Query<'a>) -> Option<(usize, &'a ArrayType)> {
    query.arguments.iter().enumerate().find_map(|(at, operand)| Some((at, operand.ty.get()?)))
}

/// For a function of numbers that would take an element of the array.
fn whole_array(query: &Query<'_>) -> Option<String> {
    let ((at, array), function) = (first_array(query)?, query.function);
    let element = |operand: &Operand| match operand.ty.get::<ArrayType>() {
        Some(array) => array.element.clone().into(),
        None => operand.clone(),
    };
    let elements: Vec<_> = query.arguments.iter().map(element).collect();
    query.typing.call(function, &elements).ok().filter(|_| query.keywords.is_empty())?;
    let ufunc = match function {
        "min" | "max" => format!("numpy.{function}imum"),
        _ => format!("numpy.{}", function.rsplit('.').next()?),
    };
    let other = query.typing.call(&ufunc, query.arguments).map(|_| format!(", or use {ufunc}"));
    let other = other.unwrap_or_default();
    Some(format!("${at} is an array ({array}), but {function}() takes numbers; index it{other}"))
}

fn index(query: &Query<'_>) -> Option<String> {
    let [array, index, ..] = query.arguments else { return None };
    let array = array.ty.get::<ArrayType>()?;
    let parts = index.ty.get::<TupleType>().map_or(slice::from_ref(&index.ty), |tuple| &tuple.0);
    if let Some(float) = parts.iter().filter_map(NumberType::of).find(|number| number.is_float()) {
        return Some(format!(
            "an array index must be an integer, not {float}; use // to divide, or convert with int()"
        ));
    }
    let count = element_rank(&index.ty).filter(|&count| count > array.ndim)?;
    let axes = if array.ndim == 1 { "1 axis".into() } else { format!("{} axes", array.ndim) };
    let indices = if count == 1 { "an index".into() } else { format!("{count} indices") };
    Some(format!("$0 has {axes}, but is given {indices}; give one index for each axis"))
}

/// For a store of what an element cannot hold.
fn stored(query: &Query<'_>) -> Option<String> {
    let [array, index, value] = query.exactly().ok()?;
    let array = array.ty.get::<ArrayType>()?;
    let element = NumberType::of(&array.element)?;
    if NumberType::of(&value.ty).is_some_and(NumberType::is_complex) && !element.is_complex() {
        return Some(format!(
            "$0 holds {element}, so it cannot take a complex number; store .real or abs() of it"
        ));
    }
    let is_several = value.ty.is::<ArrayType>() || value.ty.is::<TupleType>();
    (is_several && element_rank(&index.ty)? == array.ndim).then(|| {
        format!(
            "$2 is {}, but an element of $0 holds one number; index it, or assign to a slice",
            value.ty
        )
    })
}

fn attribute(query: &Query<'_>) -> Option<String> {
    let [object, name] = query.exactly().ok()?;
    match (name.as_str()?, object.ty.is::<ArrayType>()) {
        (name @ ("length" | "len" | "count"), true) => {
            Some(format!("an array has no attribute '{name}'; use len(), .size or .shape[axis]"))
        }
        (name @ ("copy_to_host" | "copy_to_device" | "get" | "cpu" | "numpy"), true) => {
            Some(format!("{name}() works only on the host; call it outside the kernel"))
        }
        (name @ ("shape" | "size" | "ndim"), false) if object.ty.is::<NumberType>() => {
            Some(format!(
                "$0 is a single number ({}), so it has no attribute '{name}'; use the array itself",
                object.ty
            ))
        }
        _ => None,
    }
}

/// Advice for a function that makes an array from a shape and then a dtype.
pub fn advise_on_new_array(query: &Query<'_>) -> Option<String> {
    let function = query.function;
    let is_dtype = |operand| crate::arguments::element_type(query.typing, operand).is_ok();
    let is_float = |ty: &Type| NumberType::of(ty).is_some_and(NumberType::is_float);
    let has_float =
        |ty: &Type| is_float(ty) || ty.get().is_some_and(|TupleType(all)| all.iter().any(is_float));
    let example = format!("as in {function}((16, 16), float32)");
    match &query.arguments[..query.arguments.len() - query.keywords.len()] {
        [shape, ..] if has_float(&shape.ty) => Some(format!(
            "a shape is made of integers, but $0 is {}; use // to divide, or convert with int()",
            shape.ty
        )),
        [first, ..] if first.ty.is::<ClassType>() => {
            Some(format!("{function}() takes the shape first and then the dtype, {example}"))
        }
        [_, second, ..] if second.ty.is::<NumberType>() => {
            Some(format!("{function}() takes all the extents in one tuple, {example}"))
        }
        [shape]
            if query.keywords.is_empty() && !is_dtype(shape) && function.starts_with("cuda.") =>
        {
            element_rank(&shape.ty)?;
            Some(format!("{function}() needs a dtype after the shape, {example}"))
        }
        _ => None,
    }
}
