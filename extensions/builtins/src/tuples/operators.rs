//! Operators and builtin functions on tuples.

use treadle_core::prelude::*;

use super::{ListType, TupleType};
use crate::composite::{self, Composed, exactly};
use crate::numbers::RELATIONS;
use crate::{Composer, NumberType};

pub(super) fn install(registry: &mut Registry) {
    let length = |query: &Query<'_>| -> Composed<usize> {
        Ok(query.exactly::<1>()?[0].require::<TupleType>()?.0.len())
    };
    registry.template([names::LEN], "tuple.len", move |query| {
        Ok(Signature::constant(Constant::Int(length(query)? as i128)))
    });
    registry.template([names::BOOL], "tuple.truth", move |query| {
        Ok(Signature::constant(Constant::Bool(length(query)? > 0)))
    });
    registry.template(["tuple"], "tuple.copy", move |query| {
        if query.arguments.is_empty() {
            return Ok(Signature::constant(Constant::Tuple([].into())));
        }
        let [items] = query.exactly()?;
        let tuple = items.require::<TupleType>()?.clone();
        Ok(Signature::argument(0).converted_to(tuple).known(items.constant.clone()))
    });
    composite::define(registry, &["operator.add"], "tuple.concatenate", |c, arguments| {
        let [first, second] = exactly(arguments)?;
        let items = [c.items(&first)?, c.items(&second)?].concat();
        c.sequence(&first, &items)
    });
    composite::define(registry, &["operator.mul"], "tuple.repeat", repeat);
    for (function, relation) in RELATIONS {
        let operation = function.replace("operator", "tuple");
        composite::define(registry, &[function], &operation, move |c, arguments| {
            compare(c, function, relation, arguments)
        });
    }
}

fn repeat(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [a, b] = exactly(arguments)?;
    let (tuple, count) = if b.ty.is::<TupleType>() { (b, a) } else { (a, b) };
    let items = c.items(&tuple)?;
    let Some(count) = count.operand().as_int().filter(|_| count.ty.is::<NumberType>()) else {
        reject!("a tuple can be repeated only a constant number of times");
    };
    let length = count.max(0) * items.len() as i128;
    if length > limits::SCALARS_OF_A_VALUE as i128 {
        if tuple.ty.is::<ListType>() {
            reject!("a list of {length} items is too long for registers");
        }
        return Err(limits::exceeded("a tuple is too long", limits::SCALARS_OF_A_VALUE).into());
    }
    c.sequence(&tuple, &items.into_iter().cycle().take(length as usize).collect::<Vec<_>>())
}

/// The first items that differ decide, and if there are none the lengths do.
fn compare(
    c: &mut Composer<'_, '_>,
    function: &str,
    relation: Relation,
    arguments: &[Value],
) -> Composed {
    let [left, right] = exactly(arguments)?;
    let are_unlike = left.ty.is::<ListType>() != right.ty.is::<ListType>();
    let (left, right) = (c.items(&left)?, c.items(&right)?);
    if are_unlike && matches!(relation, Relation::Eq | Relation::Ne) {
        return c.constant(Constant::Bool(relation == Relation::Ne));
    }
    let by_length = c.constant(Constant::Bool(relation.holds(left.len(), right.len())))?;
    if left.len() != right.len() && matches!(relation, Relation::Eq | Relation::Ne) {
        return Ok(by_length);
    }
    left.iter().zip(&right).rev().try_fold(by_length, |later, (a, b)| {
        let (are_equal, here) = (c.holds("operator.eq", a, b)?, c.holds(function, a, b)?);
        c.select(&are_equal, &later, &here)
    })
}
