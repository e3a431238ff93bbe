//! Making a list: displays, `list`, `copy`, `+` and `*`.

use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, ListType, NumberType, TupleType};
use treadle_core::prelude::*;

use crate::storage::List;
use crate::types::{GrowableType, grows_here, is_list, item_types};

pub(crate) fn install(registry: &mut Registry) {
    registry.define(
        [names::LIST],
        "list.growable",
        |query| {
            if !grows_here(query.typing) {
                return Err(Rejection::Declined);
            }
            let items: Vec<_> = query.arguments.iter().map(|item| item.ty.clone()).collect();
            Ok(Signature::returning(GrowableType::made_here(query.typing, &items)?))
        },
        |b, call| {
            let item = call.result.require::<GrowableType>()?.stored_item();
            call.returns([List::of(b, item, call)?.header])
        },
    );
    composite::define(registry, &["list"], "list.from_iterable", |c, arguments| match arguments {
        [] => c.call(names::LIST, &[]),
        [iterable] => copy(c, iterable),
        _ => Err(Rejection::Arity(1, arguments.len())),
    });
    let copiers = [&keys::method("copy"), "copy.copy"];
    composite::define(registry, &copiers, "list.copy", |c, arguments| {
        let [list] = exactly(arguments)?;
        if is_list(&list.ty) { copy(c, &list) } else { Err(Rejection::Mismatch("list", list.ty)) }
    });
    composite::define(registry, &["operator.add"], "list.concatenate", |c, arguments| {
        let lists: [_; 2] = exactly(arguments)?;
        let are_fixed = lists.iter().all(|list| list.ty.is::<ListType>());
        if are_fixed || !lists.iter().all(|list| is_list(&list.ty)) {
            return Err(Rejection::Mismatch("list", lists[0].ty.clone()));
        }
        collect(c, &lists)
    });
    composite::define(registry, &["operator.mul"], "list.repeat", repeat);
}

fn copy(c: &mut Composer<'_, '_>, iterable: &Value) -> Composed {
    if !iterable.ty.is::<TupleType>() {
        return collect(c, std::slice::from_ref(iterable));
    }
    let items = c.items(iterable)?;
    c.call(names::LIST, &items.iter().collect::<Vec<_>>())
}

/// A new growable list of the items of some iterables.
pub(crate) fn collect(c: &mut Composer<'_, '_>, iterables: &[Value]) -> Composed {
    // A generator has no type of item to tell; it is found when the generator appends.
    let known = iterables.iter().filter_map(|iterable| item_types(c.typing, &iterable.ty).ok());
    let ty = GrowableType::made_here(c.typing, &known.flatten().collect::<Vec<_>>())?;
    let item = ty.stored_item();
    let list = c.write(&ty.into(), |b| Ok([List::of(b, item, &[])?.header][..].into()))?;
    for iterable in iterables {
        c.call(&keys::method("extend"), &[&list, iterable])?;
    }
    Ok(list)
}

fn repeat(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [first, second] = exactly(arguments)?;
    let mismatch = Rejection::Mismatch("list", first.ty.clone());
    let (list, count) = if is_list(&second.ty) { (second, first) } else { (first, second) };
    // A long list of constant length is better filled by a loop than kept in registers.
    let stays_fixed =
        list.ty.get().zip(count.operand().as_int()).is_some_and(|(TupleType(items), n)| {
            let is_short =
                n.saturating_mul(items.len() as i128) <= limits::SCALARS_OF_A_VALUE as i128;
            is_short && !grows_here(c.typing)
        });
    if !is_list(&list.ty)
        || stays_fixed
        || !NumberType::of(&count.ty).is_some_and(NumberType::is_whole)
    {
        return Err(mismatch);
    }
    let ty = GrowableType::made_here(c.typing, &item_types(c.typing, &list.ty)?)?;
    let (item, count) = (ty.stored_item(), c.convert(&count, &NumberType::I64.ty())?);
    c.write(&ty.into(), |b| {
        let source = List::reading(b, &list, &item)?;
        let period = match list.ty.get() {
            Some(TupleType(items)) => (items.len() as i64).like(Scalar::I64),
            None => source.length(b),
        };
        let count = b.max(count.register(), 0);
        let (length, is_too_long) = b.multiply_sizes(count, period);
        b.raise_if(is_too_long, "MemoryError", "the repeated list is too long");
        let repeated = List::new(b, item, length)?;
        repeated.fill(b, 0, length, |b, index| {
            let index = b.int(IntOp::RemUnsigned, index, period);
            Ok(source.load(b, index))
        })?;
        Ok([repeated.header][..].into())
    })
}
