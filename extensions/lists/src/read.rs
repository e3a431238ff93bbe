//! Reading a growable list: its length, items and slices, and iteration.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_array::slicing;
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, ListType, NumberType, SliceType};
use treadle_core::prelude::*;
use treadle_structs::instance_tests;

use crate::storage::List;
use crate::types::{GrowableType, is_list, item_types};

/// An index and a list. As in Python, it sees the items that are appended while it runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct ListIteratorType(Type);

#[typetag::serde(name = "list_iterator")]
impl TypeKind for ListIteratorType {
    fn is_iterator(&self) -> bool {
        true
    }
}

impl fmt::Display for ListIteratorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "iter({})", self.0)
    }
}

pub(crate) fn install(registry: &mut Registry) {
    composite::define(registry, &[names::LEN], "list.len", length);
    composite::define(registry, &[names::BOOL], "list.truth", |c, arguments| {
        let length = length(c, arguments)?;
        c.call(names::BOOL, &[&length])
    });
    composite::define(registry, &[names::GETITEM], "list.getitem", getitem);
    for (method, function) in [("count", "operator.countOf"), ("index", "operator.indexOf")] {
        registry.template([keys::method(method)], &format!("list.{method}"), move |query| {
            query.exactly::<2>()?[0].require::<GrowableType>()?;
            Ok(Signature::forward(Constant::symbol(function)))
        });
    }
    instance_tests::install(
        registry,
        "list.isinstance",
        |ty, _| ty.is::<GrowableType>(),
        |c, _, class| {
            c.constant(Constant::Bool(class.only_value() == Some(&Constant::symbol("list"))))
        },
    );
    registry.template(["type"], "list.type", |query| match &query.exactly::<1>()?[0].ty {
        list if is_list(list) => Ok(Signature::constant(Constant::symbol("list"))),
        other => Err(Rejection::Mismatch("list", other.clone())),
    });
    install_iteration(registry);
}

fn length(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [list] = exactly(arguments)?;
    list.ty.require::<GrowableType>()?;
    c.write(&NumberType::I64.ty(), |b| Ok([List::open(b, &list)?.length(b)][..].into()))
}

pub(crate) fn require_index(index: &Type) -> Result<(), Rejection> {
    if !NumberType::of(index).is_some_and(NumberType::is_whole) {
        reject!("the index of a list is an integer or a slice, not {index}");
    }
    Ok(())
}

fn getitem(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [list, index] = exactly(arguments)?;
    let stays_fixed = list.ty.is::<ListType>() && index.constant.is_some();
    if index.ty.is::<SliceType>() && is_list(&list.ty) && !stays_fixed {
        return slice(c, &list, &index);
    }
    let item = list.ty.require::<GrowableType>()?.item()?;
    require_index(&index.ty)?;
    c.write(item, |b| {
        let list = List::open(b, &list)?;
        let position = list.position(b, &index, "the")?;
        Ok(list.load(b, position).registers)
    })
}

fn slice(c: &mut Composer<'_, '_>, list: &Value, slice: &Value) -> Composed {
    let ty = GrowableType::made_here(c.typing, &item_types(c.typing, &list.ty)?)?;
    let item = ty.stored_item();
    c.write(&ty.into(), |b| {
        let source = List::reading(b, list, &item)?;
        let length = source.length(b);
        let selected = slicing::resolve(b, slice, length)?;
        let part = List::new(b, item, selected.length)?;
        part.fill(b, 0, selected.length, |b, index| {
            let distance = b.mul(index, selected.step);
            let position = b.add(selected.start, distance);
            Ok(source.load(b, position))
        })?;
        Ok([part.header][..].into())
    })
}

fn install_iteration(registry: &mut Registry) {
    registry
        .model(|ListIteratorType(list)| Ok(Model::sequence([NumberType::I64.ty(), list.clone()])));
    registry.unification(|typing, a, b| {
        let (ListIteratorType(a), ListIteratorType(b)) = (a.get()?, b.get()?);
        Some(ListIteratorType(typing.unify(a, b)?).into())
    });
    registry.conversion(
        "list_iterator.convert",
        |typing, from, to| {
            typing.conversion(&from.get::<ListIteratorType>()?.0, &to.get::<ListIteratorType>()?.0)
        },
        composite::convert_members,
    );
    composite::define(registry, &[names::ITER], "list.iter", |c, arguments| {
        let ([list], start) = (exactly(arguments)?, c.int(0)?);
        list.ty.require::<GrowableType>()?;
        Ok(c.pack(ListIteratorType(list.ty.clone()), &[start, list]))
    });
    fn open(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed<[Value; 2]> {
        let [iterator] = exactly(arguments)?;
        iterator.ty.require::<ListIteratorType>()?;
        exactly(&c.members(&iterator)?)
    }
    composite::define(registry, &[names::HAS_NEXT], "list.has_next", |c, arguments| {
        let [index, list] = open(c, arguments)?;
        let length = length(c, &[list])?;
        c.call("operator.lt", &[&index, &length])
    });
    composite::define(registry, &[names::ITEM], "list.item", |c, arguments| {
        let [index, list] = open(c, arguments)?;
        c.write(list.ty.require::<GrowableType>()?.item()?, |b| {
            Ok(List::open(b, &list)?.load(b, index.register()).registers)
        })
    });
    composite::define(registry, &[names::ADVANCE], "list.advance", |c, arguments| {
        let [index, list] = open(c, arguments)?;
        let next = c.count_on(&index, 1)?;
        Ok(c.pack(arguments[0].ty.clone(), &[next, list]))
    });
}
