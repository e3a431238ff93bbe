//! `sum` and `math.prod` of a generator, and of any items whose total cannot have the start's type.
//!
//! Python adds the first of some arrays to the number 0, but no one type holds both. The consumer
//! then leaves its start as it is, and keeps the total *apart*, in its last member: a pair of the start if
//! that is a literal, which must not widen an array's elements, and of `None` or a tuple of the total.

use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, NumberType, TupleType};
use treadle_core::prelude::*;

use crate::generators::{GeneratorType, consume, unwrap};

pub(crate) fn install(registry: &mut Registry) {
    for (function, operator, unit) in [("sum", "operator.add", 0), ("math.prod", "operator.mul", 1)]
    {
        let operation = format!("generator.{function}");
        composite::define(registry, &[function], &operation, move |c, arguments| {
            let [items, start] = exactly(arguments)?;
            let start = if start.ty.is_none() { c.int(unit)? } else { start };
            if !items.ty.is::<GeneratorType>() && !outgrows_start(c, operator, &items, &start) {
                return Err(Rejection::Mismatch("generator", items.ty));
            }
            let literal = NumberType::of_literal(&start.operand()).and(start.constant.clone());
            let literal = Value::new(ConstantType(literal.unwrap_or(Constant::None)), []);
            let apart = c.tuple(&[literal, Value::none()])?;
            let [start, apart] = consume(c, &items, function, [start, apart])?;
            let [_, total] = exactly(&c.members(&apart)?)?;
            if total.ty.is_none() {
                return Ok(start);
            }
            let (has_total, total) = unwrap(c, &total)?;
            let total = c.members(&total)?.swap_remove(0);
            let problem = format!(
                "{function}() has no items, and its start is not a {}; give it a start of that type",
                total.ty
            );
            c.require(&has_total, "ValueError", &problem);
            Ok(total)
        })
        .keywords(&["iterable", "start"]);
    }
}

/// Whether a loop over some items would give a total that no type holds along with the start.
fn outgrows_start(c: &Composer<'_, '_>, operator: &str, items: &Value, start: &Value) -> bool {
    let c = &mut c.rehearsal();
    let first =
        c.call(names::ITER, &[items]).and_then(|iterator| c.call(names::ITEM, &[&iterator]));
    let total = first.and_then(|first| c.call(operator, &[start, &first]));
    !items.ty.is::<TupleType>() && total.is_ok_and(|total| c.unify(&start.ty, &total.ty).is_err())
}

/// The last two members of a consumer after one more item.
pub(crate) fn add_item(
    c: &mut Composer<'_, '_>,
    operator: &str,
    [result, apart]: [Value; 2],
    item: Value,
) -> Composed<[Value; 2]> {
    let [literal, total] = exactly(&c.members(&apart)?)?;
    let plain = c.rehearsal().call(operator, &[&result, &item])?;
    if total.ty.is_none() && c.unify(&result.ty, &plain.ty).is_ok() {
        return Ok([c.call(operator, &[&result, &item])?, apart]);
    }
    let start = match literal.ty.only_value() {
        Some(Constant::None) | None => result.clone(),
        Some(number) => c.constant(number.clone())?,
    };
    let total = match total.ty.is_none() {
        true => c.call(operator, &[&start, &item])?,
        false => add_to_total(c, operator, [&start, &total], &item)?,
    };
    let total = c.tuple(&[total])?;
    Ok([result, c.tuple(&[literal, total])?])
}

/// Applies the operator to the total and an item, or to the start while there is no total.
fn add_to_total(
    c: &mut Composer<'_, '_>,
    operator: &str,
    [start, total]: [&Value; 2],
    item: &Value,
) -> Composed {
    let (has_total, total) = unwrap(c, total)?;
    let total = c.members(&total)?.swap_remove(0);
    let [first, later] = [start, &total].map(|left| c.rehearsal().call(operator, &[left, item]));
    let ty = c.unify(&first?.ty, &later?.ty)?;
    c.write(&ty, |b| {
        let add_to = |b: &mut Builder<'_>, left: &Value| {
            let sum = b.call(operator, &[left.clone(), item.clone()])?;
            Ok(b.convert(&sum, &ty)?.registers.to_vec())
        };
        Ok(b.if_else(has_total.register(), |b| add_to(b, &total), |b| add_to(b, start))?.into())
    })
}
