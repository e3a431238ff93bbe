//! NumPy's view of a growable list.

use treadle_array::{Array, ArrayType, Order};
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, NumberType, TupleType};
use treadle_core::prelude::*;

use crate::storage::List;
use crate::types::GrowableType;

/// The NumPy functions that take a list as their one argument, and never return a view of it.
const NUMPY_FUNCTIONS: &str = "all any argmax argmin argsort cumprod cumsum linalg.norm max mean \
    median min prod ptp sort std sum unique var";

/// The type of the numbers in an item, if they have one, and the shape in which tuples nest them.
fn numbers_in(item: &Type) -> Option<(Type, Vec<i64>)> {
    let Some(TupleType(members)) = item.get() else {
        return item.is::<NumberType>().then(|| (item.clone(), vec![]));
    };
    let (first, mut others) = (numbers_in(members.first()?)?, members.iter().skip(1));
    let is_regular = others.all(|other| numbers_in(other).as_ref() == Some(&first));
    is_regular.then(|| (first.0, [vec![members.len() as i64], first.1].concat()))
}

/// What nested lists and arrays hold in the end, and along how many axes.
fn innermost(ty: &Type) -> Result<(Type, usize), Rejection> {
    if let Some(list) = ty.get::<GrowableType>() {
        return innermost(list.item()?).map(|(item, axes)| (item, axes + 1));
    }
    Ok(ty.get::<ArrayType>().map_or((ty.clone(), 0), |array| (array.element.clone(), array.ndim)))
}

/// The numbers of a list as an array, which must not outlive the call that it is made for.
fn view(c: &mut Composer<'_, '_>, list: &Value) -> Composed {
    let own = list.ty.require::<GrowableType>()?.item()?;
    let (item, axes) = innermost(&list.ty)?;
    let Some((element, inner)) = numbers_in(&item) else {
        reject!("{} converts to no array: its items must be numbers, or rows of one type", list.ty);
    };
    c.write(&ArrayType::new(element, axes + inner.len(), Order::C).into(), |b| {
        let (shape, mut flat) = (shape_of_first(b, list, axes)?, List::open(b, list)?);
        if *own != item {
            flat = List::of(b, item, &[])?;
            flatten(b, list, &shape, &flat)?;
        }
        let inner = inner.iter().map(|extent| extent.like(Scalar::I64));
        Ok([flat.items(b)].into_iter().chain(shape).chain(inner).collect())
    })
}

/// The extents along some axes, going by the first item of each list. Below an empty list they are 0.
fn shape_of_first(b: &mut Builder<'_>, value: &Value, axes: usize) -> Result<Vec<Register>> {
    if value.ty.is::<ArrayType>() {
        return Ok(Array::open(b, value)?.shape);
    }
    let (list, zero) = (List::open(b, value)?, Register::zero(Scalar::I64));
    let mut shape = vec![list.length(b)];
    if axes > 1 {
        let of_first = |b: &mut Builder<'_>| {
            let first = list.load(b, zero);
            shape_of_first(b, &first, axes - 1)
        };
        let has_first = b.compare(Relation::Gt, shape[0], 0);
        shape.extend(b.if_else(has_first, of_first, |_| Ok(vec![zero; axes - 1]))?);
    }
    Ok(shape)
}

/// Appends the innermost items of a value to `flat`. Raises unless the value has this shape.
fn flatten(b: &mut Builder<'_>, value: &Value, shape: &[Register], flat: &List) -> Result<()> {
    let check = |b: &mut Builder<'_>, found: &[Register]| {
        for (&found, &expected) in found.iter().zip(shape) {
            let differs = b.compare(Relation::Ne, found, expected);
            let message = Message::from("cannot make an array of rows of the lengths ");
            b.raise_if(differs, "ValueError", message.number(expected).text(" and ").number(found));
        }
    };
    if value.ty.is::<ArrayType>() {
        let array = Array::open(b, value)?;
        check(b, &array.shape);
        let append = |b: &mut Builder<'_>, indices: &[Register], _: &[Register]| {
            let pointer = array.element_pointer(b, indices);
            array.load(b, pointer).and_then(|element| flat.append(b, &element)).map(|()| vec![])
        };
        return array.for_each(b, &[], append).map(drop);
    }
    if !value.ty.is::<GrowableType>() {
        return flat.append(b, value);
    }
    let list = List::open(b, value)?;
    let length = list.length(b);
    check(b, &[length]);
    let flatten_item = |b: &mut Builder<'_>, index, _: &[Register]| {
        let item = list.load(b, index);
        flatten(b, &item, &shape[1..], flat).map(|()| vec![])
    };
    b.for_range(0, length, &[], flatten_item).map(drop)
}

pub(crate) fn install(registry: &mut Registry) {
    let converters = ["numpy.array", "numpy.asarray"];
    composite::define(registry, &converters, "list.to_array", |c, arguments| {
        let [list, dtype] = exactly(arguments)?;
        let items = view(c, &list)?;
        let (array, whole) =
            (c.call("numpy.empty_like", &[&items, &dtype])?, c.call(names::SLICE, &[])?);
        c.call(names::SETITEM, &[&array, &whole, &items])?;
        Ok(array)
    })
    .keywords(&["object", "dtype"]);
    for name in NUMPY_FUNCTIONS.split_whitespace() {
        let function = format!("numpy.{name}");
        composite::fallback(
            registry,
            &[&function.clone()],
            &format!("list.{function}"),
            move |c, arguments| {
                let [list] = exactly(arguments)?;
                let items = view(c, &list)?;
                c.call(&function, &[&items])
            },
        );
    }
    for name in ["add", "sub", "mul", "truediv", "iadd", "isub", "imul", "itruediv"] {
        let (function, operation) = (format!("operator.{name}"), format!("list.array_{name}"));
        composite::define(registry, &[&function.clone()], &operation, move |c, arguments| {
            match exactly(arguments)? {
                [array, list] if array.ty.is::<ArrayType>() && list.ty.is::<GrowableType>() => {
                    let items = view(c, &list)?;
                    c.call(&function, &[&array, &items])
                }
                [other, _] => Err(Rejection::Mismatch("array", other.ty)),
            }
        });
    }
    composite::fallback(registry, &[names::SETITEM], "list.assign_to_array", |c, arguments| {
        let [array, index, list] = exactly(arguments)?;
        if !array.ty.is::<ArrayType>() || !list.ty.is::<GrowableType>() {
            return Err(Rejection::Mismatch("array", array.ty));
        }
        let items = view(c, &list)?;
        c.call(names::SETITEM, &[&array, &index, &items])
    });
}
