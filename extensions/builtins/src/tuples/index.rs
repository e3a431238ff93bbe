//! Indexing, slicing and unpacking tuples.

use treadle_core::prelude::*;

use super::{ListType, SliceType, TupleType};
use crate::composite::{self, Composed, exactly};
use crate::{Composer, NumberType};

/// From this many items on, constants are looked up in a table and not by comparisons.
const LEAST_TABLE: usize = 8;

pub(super) fn install(registry: &mut Registry) {
    composite::define(registry, &[names::GETITEM], "tuple.getitem", getitem);
    registry.template([names::SETITEM], "tuple.setitem", |query| {
        let tuple = &query.exactly::<3>()?[0].ty;
        if !tuple.is::<TupleType>() || tuple.is::<ListType>() {
            return Err(Rejection::Mismatch("tuple", tuple.clone()));
        }
        reject!("a tuple cannot be changed; use a list or cuda.local.array")
    });
    registry.template([names::UNPACK], "tuple.unpack", |query| {
        let [tuple, count] = query.exactly()?;
        let length = tuple.require::<TupleType>()?.0.len();
        match count.as_int() {
            Some(count) if count != length as i128 => {
                reject!("a tuple of {length} cannot be unpacked into {count} targets")
            }
            _ => Ok(Signature::argument(0)),
        }
    });
}

fn getitem(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [tuple, index] = exactly(arguments)?;
    let mut items = c.items(&tuple)?;
    if index.ty.is::<SliceType>() {
        let positions = positions(&index, items.len() as i128)?;
        return c
            .sequence(&tuple, &positions.map(|at| items[at as usize].clone()).collect::<Vec<_>>());
    }
    if !NumberType::of(&index.ty).is_some_and(NumberType::is_whole) {
        reject!("the index of a tuple is an integer or a slice, not {}", index.ty);
    }
    let length = items.len() as i128;
    match index.operand().as_int() {
        Some(at) if (-length..length).contains(&at) => {
            Ok(items.swap_remove(at.rem_euclid(length) as usize))
        }
        Some(at) => reject!("the index {at} is out of range for a tuple of {length}"),
        None => pick(c, &items, &index),
    }
}

/// The positions that a constant slice takes from a sequence.
fn positions(slice: &Value, length: i128) -> Composed<impl Iterator<Item = i128>> {
    let Some(Constant::Tuple(parts)) = &slice.constant else {
        reject!("the slice of a tuple must be constant, since it decides the type of the result");
    };
    let step = parts[2].as_int().unwrap_or(1);
    let (low, high) = match step {
        0 => reject!("the step of a slice cannot be zero"),
        1.. => (0, length),
        _ => (-1, length - 1),
    };
    let clamp = |at: i128| (if at < 0 { at + length } else { at }).clamp(low, high);
    let (first, last) = if step > 0 { (low, high) } else { (high, low) };
    let (start, stop) =
        (parts[0].as_int().map_or(first, clamp), parts[1].as_int().map_or(last, clamp));
    let all = std::iter::successors(Some(start), move |at| Some(at + step));
    Ok(all.take_while(move |at| (stop - at).signum() == step.signum()))
}

/// The item at an index known only at run time. Unchecked, one out of range gives some item.
fn pick(c: &mut Composer<'_, '_>, items: &[Value], index: &Value) -> Composed {
    let Some(first) = items.first() else { reject!("an empty tuple has no items") };
    let ty = items.iter().try_fold(first.ty.clone(), |ty, item| c.unify(&ty, &item.ty));
    let ty = ty.map_err(|reason| format!("the index must be constant, since {reason}"))?;
    let items = items.iter().map(|item| c.convert(item, &ty)).collect::<Composed<Vec<_>>>()?;
    let index = c.convert(index, &NumberType::I64.ty())?;
    c.write(&ty, |b| {
        let (index, length) = (index.register(), items.len() as i64);
        let (is_negative, from_end) = (b.compare(Relation::Lt, index, 0), b.add(index, length));
        let index = b.select(is_negative, from_end, index);
        if b.options().checks_indices() {
            let is_outside = b.compare_as(Sign::Unsigned, Relation::Ge, index, length);
            b.raise_if(is_outside, "IndexError", "tuple index out of range");
        }
        let column = |part| items.iter().map(|item| item.registers[part]).collect::<Vec<_>>();
        Ok((0..items[0].registers.len()).map(|part| choose(b, &column(part), index)).collect())
    })
}

fn choose(b: &mut Builder<'_>, choices: &[Register], index: Register) -> Register {
    let (scalar, last) = (choices[0].scalar(), choices.len() - 1);
    let constants: Option<Vec<_>> = choices.iter().map(|choice| choice.bits()).collect();
    if let Some(words) =
        constants.filter(|_| choices.len() >= LEAST_TABLE && index.bits().is_none())
    {
        let width = scalar.bytes();
        let bytes =
            words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(width as usize));
        let table =
            b.global(Global { contents: GlobalContents::Constant(bytes.collect()), align: width });
        let index = b.int(IntOp::MinUnsigned, index, last as i64);
        let place = b.offset(table, index, width);
        return b.load(place, scalar);
    }
    (0..).zip(&choices[..last]).fold(choices[last], |others, (at, &choice)| {
        let is_here = b.compare(Relation::Eq, index, at);
        b.select(is_here, choice, others)
    })
}
