//! Iterators that are made of other values.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_core::prelude::*;

use crate::composite::{self, Composed, exactly};
use crate::{Composer, NumberType, TupleType};

/// What an iterator does, and so what its members are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Adapter {
    /// An index, a length and a sequence.
    Forward,
    /// The same, with the index going down.
    Reversed,
    /// A count and an iterator.
    Enumerate,
    /// Any number of iterators.
    Zip,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct IteratorType {
    adapter: Adapter,
    members: TupleType,
}

#[typetag::serde(name = "iterator")]
impl TypeKind for IteratorType {
    fn is_iterator(&self) -> bool {
        true
    }
}

impl fmt::Display for IteratorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, counters) = match self.adapter {
            Adapter::Forward => ("iter", 2),
            Adapter::Reversed => ("reversed", 2),
            Adapter::Enumerate => ("enumerate", 1),
            Adapter::Zip => ("zip", 0),
        };
        let sources: Vec<_> = self.members.0[counters..].iter().map(Type::to_string).collect();
        write!(f, "{name}({})", sources.join(", "))
    }
}

pub(super) fn install(registry: &mut Registry) {
    registry.model(|ty: &IteratorType| Ok(Model::sequence(ty.members.0.iter().cloned())));
    registry.unification(|typing, a, b| {
        let (a, b) = alike(a, b)?;
        Some(IteratorType { members: a.members.unify(typing, &b.members)?, ..*a }.into())
    });
    registry.conversion(
        "iterator.convert",
        |typing, from, to| {
            alike(from, to).and_then(|(a, b)| a.members.conversion(typing, &b.members))
        },
        composite::convert_members,
    );
    composite::fallback(registry, &[names::ITER], "sequence.iter", |c, arguments| {
        let [iterable] = exactly(arguments)?;
        match c.rehearsal().call(names::HAS_NEXT, &[&iterable]) {
            Ok(_) => Ok(iterable),
            Err(_) => walk(c, Adapter::Forward, iterable),
        }
    });
    composite::fallback(registry, &["reversed"], "sequence.reversed", |c, arguments| {
        let [sequence] = exactly(arguments)?;
        walk(c, Adapter::Reversed, sequence)
    });
    composite::fallback(registry, &["enumerate"], "enumerate", enumerate)
        .keywords(&["iterable", "start"]);
    composite::fallback(registry, &["zip"], "zip", |c, iterables| {
        let iterators = iterables.iter().map(|iterable| c.call(names::ITER, &[iterable]));
        let iterators = iterators.collect::<Composed<Vec<_>>>()?;
        Ok(Adapter::Zip.of(c, &iterators))
    });
    composite::define(registry, &[names::HAS_NEXT], "adapter.has_next", has_next);
    composite::define(registry, &[names::ITEM], "adapter.item", item);
    composite::define(registry, &[names::ADVANCE], "adapter.advance", advance);
}

fn alike<'t>(a: &'t Type, b: &'t Type) -> Option<(&'t IteratorType, &'t IteratorType)> {
    a.get::<IteratorType>().zip(b.get::<IteratorType>()).filter(|(a, b)| a.adapter == b.adapter)
}

impl Adapter {
    fn of(self, c: &Composer<'_, '_>, members: &[Value]) -> Value {
        let types = TupleType(members.iter().map(|member| member.ty.clone()).collect());
        c.pack(IteratorType { adapter: self, members: types }, members)
    }
}

/// The adapter and the members of the one argument.
fn open(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed<(Adapter, Vec<Value>)> {
    let [iterator] = exactly(arguments)?;
    Ok((iterator.ty.require::<IteratorType>()?.adapter, c.members(&iterator)?))
}

/// The iterator over anything that has a length and takes an integer index.
fn walk(c: &mut Composer<'_, '_>, adapter: Adapter, sequence: Value) -> Composed {
    let Ok(length) = c.call(names::LEN, &[&sequence]) else {
        reject!("{} is not a sequence: it has no length", sequence.ty);
    };
    let length = c.convert(&length, &NumberType::I64.ty())?;
    let first = if adapter == Adapter::Forward { c.int(0)? } else { c.count_on(&length, -1)? };
    Ok(adapter.of(c, &[first, length, sequence]))
}

fn enumerate(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [iterable, start] = exactly(arguments)?;
    let start = match NumberType::of(&start.ty) {
        _ if start.ty.is_none() => c.int(0)?,
        Some(number) if number.is_whole() => c.convert(&start, &NumberType::I64.ty())?,
        _ => return Err(Rejection::Mismatch("integer", start.ty)),
    };
    let iterator = c.call(names::ITER, &[&iterable])?;
    Ok(Adapter::Enumerate.of(c, &[start, iterator]))
}

fn has_next(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let (adapter, members) = open(c, arguments)?;
    let no = c.constant(Constant::Bool(false))?;
    match adapter {
        // The body of a loop over an empty tuple has no types, so it must be seen not to run.
        Adapter::Forward | Adapter::Reversed if members[2].ty.get() == Some(&TupleType(vec![])) => {
            Ok(no)
        }
        Adapter::Forward => c.call("operator.lt", &[&members[0], &members[1]]),
        Adapter::Reversed => {
            let zero = c.int(0)?;
            c.call("operator.ge", &[&members[0], &zero])
        }
        Adapter::Enumerate => c.call(names::HAS_NEXT, &[&members[1]]),
        Adapter::Zip => {
            let any = c.constant(Constant::Bool(!members.is_empty()))?;
            members.iter().try_fold(any, |others, iterator| {
                let own = c.call(names::HAS_NEXT, &[iterator])?;
                c.select(&own, &others, &no)
            })
        }
    }
}

fn item(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let (adapter, members) = open(c, arguments)?;
    let items = match adapter {
        Adapter::Forward | Adapter::Reversed => {
            let last = c.count_on(&members[1], -1)?;
            let index = c.write(&last.ty, |b| {
                Ok([b.within(members[0].register(), 0, last.register())][..].into())
            })?;
            return c.call(names::GETITEM, &[&members[2], &index]);
        }
        Adapter::Enumerate => vec![members[0].clone(), c.call(names::ITEM, &[&members[1]])?],
        Adapter::Zip => each(c, names::ITEM, &members)?,
    };
    c.tuple(&items)
}

fn advance(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let (adapter, mut members) = open(c, arguments)?;
    match adapter {
        Adapter::Forward => members[0] = c.count_on(&members[0], 1)?,
        Adapter::Reversed => members[0] = c.count_on(&members[0], -1)?,
        Adapter::Enumerate => {
            members = vec![c.count_on(&members[0], 1)?, c.call(names::ADVANCE, &[&members[1]])?];
        }
        Adapter::Zip => members = each(c, names::ADVANCE, &members)?,
    }
    Ok(adapter.of(c, &members))
}

fn each(c: &mut Composer<'_, '_>, function: &str, iterators: &[Value]) -> Composed<Vec<Value>> {
    iterators.iter().map(|iterator| c.call(function, &[iterator])).collect()
}
