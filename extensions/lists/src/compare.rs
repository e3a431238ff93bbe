//! Comparing a growable list with another list. The first items that differ decide, or else the
//! lengths.

use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, NumberType, RELATIONS, TupleType};
use treadle_core::prelude::*;

use crate::types::{GrowableType, is_list, item_types};

pub(crate) fn install(registry: &mut Registry) {
    for (function, relation) in RELATIONS {
        let operation = function.replace("operator", "list");
        composite::define(registry, &[function], &operation, move |c, arguments| {
            compare(c, function, relation, arguments)
        });
    }
}

fn compare(
    c: &mut Composer<'_, '_>,
    function: &str,
    relation: Relation,
    arguments: &[Value],
) -> Composed {
    let sides: [_; 2] = exactly(arguments)?;
    let is_sequence = |side: &Value| is_list(&side.ty) || side.ty.is::<TupleType>();
    if !sides.iter().any(|side| side.ty.is::<GrowableType>()) || !sides.iter().all(is_sequence) {
        return Err(Rejection::Mismatch("list", sides[0].ty.clone()));
    }
    if !sides.iter().all(|side| is_list(&side.ty)) {
        if !matches!(relation, Relation::Eq | Relation::Ne) {
            reject!("a list and a tuple have no order");
        }
        return c.constant(Constant::Bool(relation == Relation::Ne));
    }
    let [left, right] = &sides;
    let lengths = (c.call(names::LEN, &[left])?, c.call(names::LEN, &[right])?);
    let by_length = c.holds(function, &lengths.0, &lengths.1)?;
    if item_types(c.typing, &left.ty)?.is_empty() || item_types(c.typing, &right.ty)?.is_empty() {
        return Ok(by_length);
    }
    let (pairs, yes) = (c.call("zip", &[left, right])?, c.constant(Constant::Bool(true))?);
    let start = c.pack(TupleType::uniform(NumberType::Bool.ty(), 2), &[by_length, yes]);
    let end = c.fold(&pairs, start, |c, state, pair| {
        let ([answer, were_equal], [a, b]) =
            (exactly(&c.items(&state)?)?, exactly(&c.items(&pair)?)?);
        let (are_equal, here) = (c.holds("operator.eq", &a, &b)?, c.holds(function, &a, &b)?);
        let here = c.select(&are_equal, &answer, &here)?;
        let answer = c.select(&were_equal, &here, &answer)?;
        let are_equal = c.call("operator.and_", &[&were_equal, &are_equal])?;
        c.tuple(&[answer, are_equal])
    })?;
    Ok(c.items(&end)?.swap_remove(0))
}
