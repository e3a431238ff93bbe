//! Reading a growable list: its length, items and slices, iteration, and NumPy's view of it.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_array::{ArrayType, Order, slicing};
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, ListType, NumberType, SliceType, TupleType};
use treadle_core::prelude::*;
use treadle_structs::instance_tests;

use crate::storage::List;
use crate::types::{GrowableType, is_list, item_types};

/// The NumPy functions that take a list as their one argument, and never return a view of it.
const NUMPY_FUNCTIONS: &str = "all any argmax argmin argsort cumprod cumsum linalg.norm max mean \
    median min prod ptp sort std sum unique var";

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
    install_numpy(registry);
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

/// The type of the numbers in an item, if they have one, and the shape in which tuples nest them.
fn numbers_in(item: &Type) -> Option<(Type, Vec<i64>)> {
    let Some(TupleType(members)) = item.get() else {
        return item.is::<NumberType>().then(|| (item.clone(), vec![]));
    };
    let (first, mut others) = (numbers_in(members.first()?)?, members.iter().skip(1));
    let is_regular = others.all(|other| numbers_in(other).as_ref() == Some(&first));
    is_regular.then(|| (first.0, [vec![members.len() as i64], first.1].concat()))
}

/// The numbers of a list as an array, which must not outlive the call that it is made for.
fn view(c: &mut Composer<'_, '_>, list: &Value) -> Composed {
    let Some((element, inner)) = numbers_in(list.ty.require::<GrowableType>()?.item()?) else {
        reject!("{} converts to no array: its items must be numbers, or rows of one type", list.ty);
    };
    c.write(&ArrayType::new(element, 1 + inner.len(), Order::C).into(), |b| {
        let list = List::open(b, list)?;
        let inner = inner.iter().map(|extent| extent.like(Scalar::I64));
        Ok([list.items(b), list.length(b)].into_iter().chain(inner).collect())
    })
}

fn install_numpy(registry: &mut Registry) {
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
