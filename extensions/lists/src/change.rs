//! The methods and operators that change a list.

use treadle_array::slicing;
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, NumberType, SliceType};
use treadle_core::prelude::*;

use crate::read::require_index;
use crate::storage::List;
use crate::types::{GrowableType, item_types};

type Change = fn(&mut Composer<'_, '_>, &GrowableType, &[Value]) -> Composed;

pub(crate) fn install(registry: &mut Registry) {
    let changes: [(&str, Change); 11] = [
        (names::APPEND, append),
        (&keys::method("extend"), extend),
        (&keys::method("insert"), insert),
        (&keys::method("pop"), pop),
        (&keys::method("remove"), remove),
        (&keys::method("clear"), clear),
        (&keys::method("reverse"), reverse),
        (names::SETITEM, setitem),
        (names::DELITEM, delitem),
        ("operator.iadd", |c, ty, arguments| {
            extend(c, ty, arguments).map(|_| arguments[0].clone())
        }),
        ("operator.imul", repeat),
    ];
    for (function, change) in changes {
        let operation = format!("list.{}", function.rsplit('.').next().unwrap_or(function));
        composite::define(registry, &[function], &operation, move |c, arguments| {
            let list = arguments.first().ok_or(Rejection::Arity(1, 0))?;
            let ty = GrowableType::changing(c.typing, &list.ty)?;
            change(c, &ty, arguments)
        });
    }
    registry.template([names::DELITEM], "list.delitem_of_other", |query| {
        let [container, _] = query.exactly()?;
        if crate::types::is_list(&container.ty) {
            return Err(Rejection::Mismatch("container", container.ty.clone()));
        }
        let problem = format!("`del` of an item of {} is not supported in a kernel", container.ty);
        Err(Diagnostic::new(ErrorKind::Unsupported, problem).into())
    });
}

/// Lowers a change that gives `None`.
pub(crate) fn update(
    c: &mut Composer<'_, '_>,
    list: &Value,
    code: impl FnOnce(&mut Builder<'_>, &List) -> Result<()>,
) -> Composed {
    c.write(&Type::none(), |b| {
        let list = List::open(b, list)?;
        code(b, &list).map(|()| Registers::new())
    })
}

/// Lowers a change that puts an item in the list.
fn put(
    c: &mut Composer<'_, '_>,
    ty: &GrowableType,
    list: &Value,
    item: &Value,
    code: impl FnOnce(&mut Builder<'_>, &List) -> Result<()>,
) -> Composed {
    let Err(refusal) = ty.admit(c.typing, &item.ty) else { return update(c, list, code) };
    let copies = std::iter::successors(Some(item.ty.clone()), Type::decays_to);
    let mut copies = copies.skip_while(|ty| !ty.is_reference()).skip(1);
    // A rejected object would be offered again as a copy of itself, so its error waits for
    // lowering.
    match copies.next() {
        Some(copy) => {
            drop(ty.admit(c.typing, &copy));
            update(c, list, |_, _| Err(refusal.into()))
        }
        None => Err(refusal),
    }
}

fn append(c: &mut Composer<'_, '_>, ty: &GrowableType, arguments: &[Value]) -> Composed {
    let [list, item] = exactly(arguments)?;
    put(c, ty, &list, &item, |b, list| list.append(b, &item))
}

fn extend(c: &mut Composer<'_, '_>, ty: &GrowableType, arguments: &[Value]) -> Composed {
    let [list, more] = exactly(arguments)?;
    if more.ty.is::<crate::generators::GeneratorType>() {
        return crate::generators::extend(c, &list, &more);
    }
    ty.admit_all(c.typing, &more.ty)?;
    if !more.ty.is::<GrowableType>() {
        return c.fold(&more, Value::none(), |c, _, item| c.call(names::APPEND, &[&list, &item]));
    }
    if item_types(c.typing, &more.ty)?.is_empty() {
        return Ok(Value::none());
    }
    // The count is taken first, since the two may be the same list.
    update(c, &list, |b, list| {
        let more = List::open(b, &more)?;
        let count = more.length(b);
        let end = list.grow(b, count)?;
        list.fill(b, end, count, |b, index| Ok(more.load(b, index)))
    })
}

fn insert(c: &mut Composer<'_, '_>, ty: &GrowableType, arguments: &[Value]) -> Composed {
    let [list, index, item] = exactly(arguments)?;
    require_index(&index.ty)?;
    let head = c.call(names::SLICE, &[&index])?;
    put(c, ty, &list, &item, |b, list| {
        let length = list.length(b);
        let position = slicing::resolve(b, &head, length)?.length;
        list.open_gap(b, position, 1.like(Scalar::I64))?;
        list.store(b, position, &item)
    })
}

fn pop(c: &mut Composer<'_, '_>, ty: &GrowableType, arguments: &[Value]) -> Composed {
    let [list, index] = match arguments {
        [list] => [list.clone(), c.int(-1)?],
        both => exactly(both)?,
    };
    require_index(&index.ty)?;
    c.write(ty.item()?, |b| {
        let list = List::open(b, &list)?;
        let position = list.position(b, &index, "the pop")?;
        let item = list.load(b, position);
        list.remove(b, position, 1).map(|()| item.registers)
    })
}

fn remove(c: &mut Composer<'_, '_>, ty: &GrowableType, arguments: &[Value]) -> Composed {
    let [list, item] = exactly(arguments)?;
    let index = c.call("operator.indexOf", &[&list, &item])?;
    delitem(c, ty, &[list, index])
}

fn clear(c: &mut Composer<'_, '_>, _: &GrowableType, arguments: &[Value]) -> Composed {
    let [list] = exactly(arguments)?;
    update(c, &list, |b, list| {
        let length = list.length(b);
        list.remove(b, 0.like(Scalar::I64), length)
    })
}

fn reverse(c: &mut Composer<'_, '_>, _: &GrowableType, arguments: &[Value]) -> Composed {
    let [list] = exactly(arguments)?;
    update(c, &list, |b, list| {
        let length = list.length(b);
        let (half, last) = (b.div(length, 2), b.sub(length, 1));
        b.for_range(0, half, &[], |b, low, _| {
            let high = b.sub(last, low);
            let (first, second) = (list.load(b, low), list.load(b, high));
            list.store(b, low, &second)?;
            list.store(b, high, &first).map(|()| vec![])
        })
        .map(drop)
    })
}

/// Whether an index is a slice. Otherwise it is an integer.
fn is_slice(index: &Value) -> Composed<bool> {
    match index.ty.get::<SliceType>() {
        Some(slice) if slice.step => {
            reject!("a slice of a list that is changed cannot have a step")
        }
        Some(_) => Ok(true),
        None => require_index(&index.ty).map(|()| false),
    }
}

/// Removes the items at an index or a slice, and gives the position of the first.
fn cut(b: &mut Builder<'_>, list: &List, index: &Value) -> Result<Register> {
    let (start, count) = if index.ty.is::<SliceType>() {
        let length = list.length(b);
        let selected = slicing::resolve(b, index, length)?;
        (selected.start, selected.length)
    } else {
        (list.position(b, index, "the")?, 1.like(Scalar::I64))
    };
    list.remove(b, start, count).map(|()| start)
}

fn delitem(c: &mut Composer<'_, '_>, _: &GrowableType, arguments: &[Value]) -> Composed {
    let [list, index] = exactly(arguments)?;
    is_slice(&index)?;
    update(c, &list, |b, list| cut(b, list, &index).map(drop))
}

fn setitem(c: &mut Composer<'_, '_>, ty: &GrowableType, arguments: &[Value]) -> Composed {
    let [list, index, value] = exactly(arguments)?;
    if !is_slice(&index)? {
        return put(c, ty, &list, &value, |b, list| {
            let position = list.position(b, &index, "the assigned")?;
            list.store(b, position, &value)
        });
    }
    // The new items are read first, since they may come from the list itself.
    let copy = crate::build::collect(c, &[value])?;
    ty.admit_all(c.typing, &copy.ty)?;
    let is_empty = item_types(c.typing, &copy.ty)?.is_empty();
    update(c, &list, |b, list| {
        let (start, new) = (cut(b, list, &index)?, List::open(b, &copy)?);
        if is_empty {
            return Ok(());
        }
        let count = new.length(b);
        list.open_gap(b, start, count)?;
        list.fill(b, start, count, |b, index| Ok(new.load(b, index)))
    })
}

fn repeat(c: &mut Composer<'_, '_>, ty: &GrowableType, arguments: &[Value]) -> Composed {
    let [list, count] = exactly(arguments)?;
    count.ty.require::<NumberType>()?;
    let (repeated, whole) = (c.call("operator.mul", &[&list, &count])?, c.call(names::SLICE, &[])?);
    setitem(c, ty, &[list.clone(), whole, repeated])?;
    Ok(list)
}
