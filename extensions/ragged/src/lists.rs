//! What a list can do. With a length and items it can also be iterated, searched and summed.

use treadle_array::{Array, ArrayType, arguments, slicing};
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, NumberType, SliceType, TupleType};
use treadle_core::prelude::*;
use treadle_structs::attribute_name;

use crate::items::{Reader, axis, item_type};
use crate::types::{List, is_columnar};
use crate::{Coverage, ListType};

pub(crate) fn install(registry: &mut Registry) {
    registry.define(
        [names::LEN],
        "ragged.len",
        |query| {
            query.exactly::<1>()?[0]
                .require::<ListType>()
                .map(|_| Signature::returning(NumberType::I64))
        },
        |_, call| call.returns([List::open(&call[0])?.length]),
    );
    registry.define(
        [names::BOOL],
        "ragged.truth",
        |query| {
            query.exactly::<1>()?[0]
                .require::<ListType>()
                .map(|_| Signature::returning(NumberType::Bool))
        },
        |b, call| call.returns([b.compare(Relation::Ne, List::open(&call[0])?.length, 0)]),
    );
    registry.define([names::GETITEM], "ragged.item", type_item, lower_item);
    registry.define([names::GETITEM], "ragged.slice", type_slice, lower_slice);
    registry.define([names::GETITEM, keys::GETATTR], "ragged.project", type_project, |_, call| {
        let list = List::open(&call[0])?;
        let pointers = call.data::<Vec<usize>>()?.iter().map(|&kept| list.pointers[kept]).collect();
        Ok(List { ty: call.result.require::<ListType>()?.clone(), pointers, ..list }.value())
    });
    composite::define(registry, &[names::GETITEM], "ragged.nested_item", nested_item);
    // It is refused only when lowered, or the list would decay to an array and be written.
    registry.define(
        [names::SETITEM, keys::SETATTR],
        "ragged.assign",
        |query| {
            require_columnar(&query.exactly::<3>()?[0].ty)
                .map(|()| Signature::returning(Type::none()))
        },
        |_, _| {
            Err(Diagnostic::new(ErrorKind::Typing, "ragged data cannot be changed")
                .note("write to a plain array"))
        },
    );
    registry.conversion(
        "ragged.to_array",
        |_, from, to| (from.get::<ListType>()?.decays_to()? == *to).then_some(Conversion::Safe),
        to_array,
    );
    registry.template(["numpy.asarray", "numpy.array"], "ragged.asarray", type_asarray);
}

fn type_item(query: &Query<'_>) -> Resolved {
    let [list, index] = query.exactly()?;
    let list = list.require::<ListType>()?;
    if !arguments::is_integer(&index.ty) {
        return Err(Rejection::Mismatch("integer", index.ty.clone()));
    }
    Ok(Signature::returning(item_type(query.typing, &list.form)?))
}

fn lower_item(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let list = List::open(&call[0])?;
    let index = axis(b, &call[0], list.length)?.resolve_index(b, 0, &call[1])?;
    let position = list.position(b, index);
    Reader { form: &list.ty.form, pointers: &list.pointers }.item(b, position)
}

fn type_slice(query: &Query<'_>) -> Resolved {
    let [list, slice] = query.exactly()?;
    let list = list.require::<ListType>()?;
    let own = if slice.require::<SliceType>()?.step { Coverage::Strided } else { Coverage::Range };
    Ok(Signature::returning(ListType { form: list.form.clone(), coverage: list.coverage.max(own) }))
}

fn lower_slice(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let list = List::open(&call[0])?;
    let selected = slicing::resolve(b, &call[1], list.length)?;
    let (start, step) = (list.position(b, selected.start), b.mul(list.step, selected.step));
    let ty = call.result.require::<ListType>()?.clone();
    Ok(List { ty, length: selected.length, start, step, ..list }.value())
}

fn type_project(query: &Query<'_>) -> Resolved {
    let list = query.exactly::<2>()?[0].require::<ListType>()?;
    let (form, kept) = list.form.project(attribute_name(query)?)?;
    Ok(Signature::returning(ListType { form, coverage: list.coverage }).with(kept))
}

/// `data[i, "x", j]` is `data[i]["x"][j]`.
fn nested_item(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [data, index] = exactly(arguments)?;
    require_columnar(&data.ty)?;
    let TupleType(parts) = index.ty.require()?;
    if index.ty.is::<treadle_builtins::ListType>() {
        reject!("indexing by a list is not supported; write data[i, j] for one item, or loop");
    }
    let mut after_a_slice = parts.iter().skip_while(|part| !part.is::<SliceType>()).skip(1);
    if after_a_slice.any(|part| part.only_value().and_then(Constant::as_str).is_none()) {
        reject!("only the name of a field can follow a slice; index each list in a loop");
    }
    c.fold(&index, data, |c, data, part| c.call(names::GETITEM, &[&data, &part]))
}

fn require_columnar(ty: &Type) -> Result<(), Rejection> {
    if is_columnar(ty) { Ok(()) } else { Err(Rejection::Mismatch("list", ty.clone())) }
}

fn type_asarray(query: &Query<'_>) -> Resolved {
    let list = query.exactly::<1>()?[0].require::<ListType>()?;
    let Some(array) = list.decays_to() else {
        reject!(
            "only numbers in lists of one length are a plain array, and these are {}",
            list.form
        );
    };
    let copy = Signature::forward(Constant::symbol(&keys::method("copy")));
    Ok(if query.function == "numpy.array" { copy } else { Signature::argument(0) }
        .parameters([array]))
}

fn to_array(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let (list, ty) = (List::open(&call[0])?, call.result.require::<ArrayType>()?.clone());
    let inner = list
        .ty
        .form
        .regular_axes()
        .0
        .into_iter()
        .map(|size| Register::int(Scalar::I64, size as i64));
    let shape = std::iter::once(list.length).chain(inner).collect();
    let mut array = Array::dense(b, ty, list.pointers[0], shape)?;
    let mut first = vec![Register::int(Scalar::I64, 0); array.ty.ndim];
    first[0] = list.start;
    array.data = array.element_pointer(b, &first);
    array.strides[0] = b.mul(array.strides[0], list.step);
    Ok(array.value())
}
