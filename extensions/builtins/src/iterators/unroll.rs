//! `literal_unroll`: a loop over a tuple whose body is compiled once for each item.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_core::prelude::*;

use crate::composite::{self, Composed, exactly};
use crate::{Composer, TupleType};

/// A tuple that is to be unrolled, or an iterator over it. To anything but `for` it is the tuple.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct UnrolledType {
    tuple: Type,
    /// The index of the next item, once a loop has begun.
    position: Option<usize>,
}

#[typetag::serde(name = "unrolled")]
impl TypeKind for UnrolledType {
    fn decays_to(&self) -> Option<Type> {
        self.position.is_none().then(|| self.tuple.clone())
    }
}

impl fmt::Display for UnrolledType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "literal_unroll({})", self.tuple)
    }
}

pub(super) fn install(registry: &mut Registry) {
    registry.model(|ty: &UnrolledType| Ok(Model::sequence([ty.tuple.clone()])));
    registry.conversion(
        "unrolled.tuple",
        |_, from, to| (from.get::<UnrolledType>()?.decays_to()? == *to).then_some(Conversion::Safe),
        |_, call| call.returns(call[0].registers.clone()),
    );
    composite::define(registry, &["treadle.literal_unroll"], "literal_unroll", |_, arguments| {
        let [tuple] = exactly(arguments)?;
        tuple.ty.require::<TupleType>()?;
        Ok(at(tuple, None))
    });
    composite::define(registry, &[names::ITER], "unrolled.iter", |c, arguments| {
        let (tuple, _) = open(arguments)?;
        match c.typing.expression().applies(names::ITER) {
            true => Ok(at(tuple, Some(0))),
            false => c.call(names::ITER, &[&tuple]),
        }
    });
    composite::define(registry, &[names::UNROLLED_LENGTH], "unrolled.length", |c, arguments| {
        let (items, position) = remaining(c, arguments)?;
        c.int(items.len().saturating_sub(position) as i128)
    });
    composite::define(registry, &[names::HAS_NEXT], "unrolled.has_next", |c, arguments| {
        let (items, position) = remaining(c, arguments)?;
        c.constant(Constant::Bool(position < items.len()))
    });
    composite::define(registry, &[names::ITEM], "unrolled.item", |c, arguments| {
        let (items, position) = remaining(c, arguments)?;
        items.into_iter().nth(position).ok_or(Rejection::Declined)
    });
    composite::define(registry, &[names::ADVANCE], "unrolled.advance", |_, arguments| {
        let (tuple, position) = open(arguments)?;
        Ok(at(tuple, position.map(|position| position + 1)))
    });
}

/// It is known as its tuple is, so that constant items stay constant.
fn at(tuple: Value, position: Option<usize>) -> Value {
    Value { ty: UnrolledType { tuple: tuple.ty.clone(), position }.into(), ..tuple }
}

fn open(arguments: &[Value]) -> Composed<(Value, Option<usize>)> {
    let [value] = exactly(arguments)?;
    let UnrolledType { tuple, position } = value.ty.require::<UnrolledType>()?.clone();
    Ok((Value { ty: tuple, ..value }, position))
}

fn remaining(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed<(Vec<Value>, usize)> {
    let (tuple, position) = open(arguments)?;
    Ok((c.items(&tuple)?, position.ok_or(Rejection::Declined)?))
}
