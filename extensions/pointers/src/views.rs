//! From a pointer to an array, and back.

use treadle_array::arguments::{element_type, extents, is_integer};
use treadle_array::{Array, ArrayType, Order, element_rank};
use treadle_builtins::NumberType;
use treadle_core::prelude::*;

use crate::PointerType;

/// Kernels may address arrays in 32 bits, and a launch cannot see the size of one at a pointer.
const MAX_BYTES: i64 = i32::MAX as i64;

pub(crate) fn install(registry: &mut Registry) {
    for (name, order) in [("carray", Order::C), ("farray", Order::F)] {
        let functions = [format!("treadle.{name}"), format!("cuda.{name}")];
        let typing = move |query: &Query<'_>| type_view(query, order);
        registry
            .define(functions, &format!("pointer.{name}"), typing, lower_view)
            .keywords(&["ptr", "shape", "dtype"]);
    }
    registry.define(["cffi.from_buffer"], "pointer.from_array", type_from_buffer, |_, call| {
        call.returns([call[0].register()])
    });
}

fn type_from_buffer(query: &Query<'_>) -> Resolved {
    let array = query.exactly::<1>()?[0].require::<ArrayType>()?;
    Ok(Signature::returning(PointerType(array.element.clone())))
}

fn type_view(query: &Query<'_>, order: Order) -> Resolved {
    let [start, shape, dtype] = query.exactly()?;
    let pointer = start.ty.get::<PointerType>();
    if pointer.is_none() && !start.ty.get::<NumberType>().is_some_and(|n| n.is_integer()) {
        reject!("{} is neither a pointer nor an address", start.ty);
    }
    let Some(ndim) = element_rank(&shape.ty) else {
        reject!("the shape must be an integer or a tuple of them, not {}", shape.ty);
    };
    let given = (!dtype.ty.is_none()).then(|| element_type(query.typing, dtype)).transpose()?;
    let element = match (pointer, given) {
        (Some(pointer), Some(given)) if pointer.0 != given && *pointer != PointerType::void() => {
            reject!("{pointer} does not point to {given}")
        }
        (_, Some(given)) => given,
        (Some(PointerType(element)), None) => element.clone(),
        (None, None) => reject!("an address needs a dtype"),
    };
    Ok(Signature::returning(ArrayType::new(element, ndim, order)))
}

fn lower_view(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let ty = call.result.require::<ArrayType>()?;
    let data = if is_integer(&call[0].ty) {
        let address = b.convert(&call[0], &NumberType::U64.ty())?.register();
        b.cast(address, Sign::Unsigned, Scalar::Pointer)
    } else {
        call[0].register()
    };
    let shape = extents(b, &call[1])?;
    let mut bytes = Register::int(Scalar::I64, b.layout(&ty.element)?.size as i64);
    for &extent in &shape {
        bytes = b.mul(bytes, extent);
        let [bad_extent, bad_size] =
            [extent, bytes].map(|n| b.compare_as(Sign::Unsigned, Relation::Gt, n, MAX_BYTES));
        let is_bad = b.or(bad_extent, bad_size);
        let problem = "the shape of an array at a pointer is negative, or takes 2 GiB or more";
        b.raise_if(is_bad, "ValueError", problem);
    }
    Ok(Array::dense(b, ty.clone(), data, shape)?.value())
}
