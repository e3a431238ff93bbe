//! New arrays of the elements of others: `concatenate`, the stacks, `repeat`, `roll` and `delete`.

use treadle_builtins::NumberType::{Bool, I64};
use treadle_builtins::TupleType;
use treadle_core::prelude::*;

use crate::advanced_indexing::{checked, index_array};
use crate::routine::{Context, Expr, Outcome, View, define};
use crate::selection::{count_true, each_true};
use crate::views::at_least;

pub(crate) fn install(registry: &mut Registry) {
    let (functions, parameters) =
        ("numpy.concatenate numpy.concat", "arrays, axis=0, *, dtype=None");
    define(registry, functions, parameters, |r, [parts, axis, dtype]| {
        join(r, parts, dtype, |part| part.along(axis))
    });
    define(registry, "numpy.append", "arr, values, axis=None", |r, [a, values, axis]| {
        concatenate(r, &[a.array()?, values.array()?], axis, r.none())
    });
    define(registry, "numpy.stack", "arrays, axis=0", |r, [parts, axis]| {
        join(r, parts, r.none(), |part| {
            let axis = axis.axis(part.ndim() + 1)?;
            Ok((part.expanded(axis), axis))
        })
    });
    for (functions, ndim, axis) in
        [("numpy.hstack", 1, 1), ("numpy.vstack numpy.row_stack", 2, 0), ("numpy.dstack", 3, 2)]
    {
        define(registry, functions, "tup", move |r, [parts]| {
            join(r, parts, r.none(), |part| {
                let part = at_least(r, &part, ndim);
                part.along(r.int(axis.min(part.ndim() as i64 - 1)))
            })
        });
    }
    define(registry, "numpy.column_stack", "tup", |r, [parts]| {
        join(r, parts, r.none(), |part| match part.ndim() {
            0 | 1 => at_least(r, &part, 1).expanded(r.int(1)).along(r.int(1)),
            _ => part.along(r.int(1)),
        })
    });
    define(registry, "numpy.repeat method.repeat", "a, repeats, axis=None", repeat);
    define(registry, "numpy.tile", "A, reps", tile);
    define(registry, "numpy.roll", "a, shift, axis=None", roll);
    define(registry, "numpy.resize", "a, new_shape", |r, [a, shape]| {
        let source = a.array()?.raveled();
        let (size, ty) = (source.size(), source.element());
        let result = r.empty(ty, &shape.integers("a shape")?);
        result
            .raveled()
            .fill(|i| r.choose(size.gt(0), || source.get(&[i[0] % size]), || r.zero(ty)));
        Ok(result.expr())
    });
    define(registry, "numpy.delete", "arr, obj, axis=None", delete);
}

/// An array as it is joined to others, and the axis along which.
type Part<'r> = (View<'r>, Expr<'r>);

/// Joins what `prepare` makes of each item of a tuple, or of a sequence of any length.
fn join<'r>(
    r: &'r Context<'r>,
    items: Expr<'r>,
    dtype: Expr<'r>,
    prepare: impl Fn(View<'r>) -> Result<Part<'r>, Rejection>,
) -> Outcome<'r> {
    if items.ty().is::<TupleType>() || !items.is_array_like() {
        let parts = items.items()?.into_iter().map(|item| prepare(item.array()?));
        return join_known(r, parts.collect::<Result<_, _>>()?, dtype);
    }
    let count = items.apply(names::LEN);
    r.require(count.gt(0), "there must be at least one array to join", &[]);
    let part = |index| prepare(r.call(names::GETITEM, &[items, index]).array()?);
    let (first, axis) = part(r.int(0))?;
    // All the items have the type of the first, so none is rejected.
    let length =
        |index| part(index).map_or(r.int(0), |(part, _)| check_fit(r, &first, &part, axis));
    let shape = axis.replace(first.shape(), r.sum(0, count, length));
    let result = r.empty(&dtype.dtype_or(first.element().clone())?, &shape);
    r.fold(0, count, r.int(0), |index, start| {
        part(index).map_or(start, |(part, _)| copy_part(r, &result, &part, axis, start))
    });
    Ok(result.expr())
}

pub(crate) fn concatenate<'r>(
    r: &'r Context<'r>,
    parts: &[View<'r>],
    axis: Expr<'r>,
    dtype: Expr<'r>,
) -> Outcome<'r> {
    join_known(r, parts.iter().map(|part| part.along(axis)).collect::<Result<_, _>>()?, dtype)
}

/// Joins parts whose number is known while compiling, and whose types may differ.
fn join_known<'r>(r: &'r Context<'r>, parts: Vec<Part<'r>>, dtype: Expr<'r>) -> Outcome<'r> {
    let Some((first, axis)) = parts.first().cloned() else { reject!("needs at least one array") };
    let parts: Vec<_> = parts.into_iter().map(|(part, _)| part).collect();
    if let Some(other) = parts.iter().find(|part| part.ndim() != first.ndim()) {
        reject!("the arrays must have as many axes, not {} and {}", first.ndim(), other.ndim());
    }
    let ty = dtype.dtype_or(r.result_type(&parts.iter().map(View::expr).collect::<Vec<_>>())?)?;
    let others = parts[1..].iter().map(|part| check_fit(r, &first, part, axis));
    let total = others.fold(axis.pick(first.shape()), |total, length| total + length);
    let result = r.empty(&ty, &axis.replace(first.shape(), total));
    parts.iter().fold(r.int(0), |start, part| copy_part(r, &result, part, axis, start));
    Ok(result.expr())
}

/// The extent of a part along the axis. Raises unless its other extents are those of the first.
fn check_fit<'r>(
    r: &'r Context<'r>,
    first: &View<'r>,
    part: &View<'r>,
    axis: Expr<'r>,
) -> Expr<'r> {
    let length = axis.pick(part.shape());
    let fits = r.same_shape(&axis.replace(first.shape(), length), part.shape());
    let values = [r.tuple(first.shape()), r.tuple(part.shape()), axis];
    r.require(fits, "arrays of shapes {} and {} cannot be joined along axis {}", &values);
    length
}

/// Copies a part to the result from `start` along the axis, and gives where it ends.
fn copy_part<'r>(
    r: &'r Context<'r>,
    result: &View<'r>,
    part: &View<'r>,
    axis: Expr<'r>,
    start: Expr<'r>,
) -> Expr<'r> {
    r.each(part.shape(), |index| {
        result.set(&axis.replace(index, axis.pick(index) + start), part.get(index));
    });
    start + axis.pick(part.shape())
}

fn repeat<'r>(r: &'r Context<'r>, [a, repeats, axis]: [Expr<'r>; 3]) -> Outcome<'r> {
    let (array, axis) = a.array()?.along(axis)?;
    let (length, counts) = (axis.pick(array.shape()), index_array(r, repeats)?);
    let counts = counts.broadcast_to(&[length]);
    let non_negative = |count: Expr<'r>| {
        r.require(count.to(I64).ge(0) | length.eq(0), "repeats may not be negative: {}", &[count]);
        count.to(I64)
    };
    let total = match repeats.is_array_like() {
        true => r.sum(0, length, |i| non_negative(counts.get(&[i]))),
        false => length * non_negative(repeats),
    };
    let result = r.empty(array.element(), &axis.replace(array.shape(), total));
    let (from, to) = (array.with_first(&[axis]), result.with_first(&[axis]));
    r.fold(0, length, r.int(0), |i, start| {
        let stop = start + counts.get(&[i]).to(I64);
        r.range(start, stop, |j| to.at(&[j]).assign(&from.at(&[i])));
        stop
    });
    Ok(result.expr())
}

fn roll<'r>(r: &'r Context<'r>, [a, shifts, axes]: [Expr<'r>; 3]) -> Outcome<'r> {
    let (original, shifts, axes) = (a.array()?, shifts.integers("shift")?, axes.items_or_self());
    let count = shifts.len().max(axes.len());
    if ![shifts.len(), axes.len()].iter().all(|&length| length == 1 || length == count) {
        reject!("shift and axis must have the same length");
    }
    let (mut array, mut totals) = (original.clone(), vec![r.int(0); original.ndim().max(1)]);
    for (&shift, &given) in shifts.iter().cycle().zip(axes.iter().cycle()).take(count) {
        let axis;
        (array, axis) = array.along(given)?;
        totals = axis.replace(&totals, (axis.pick(&totals) + shift) % axis.pick(array.shape()));
    }
    let result = r.build(array.shape(), |index| {
        let axes = index.iter().zip(&totals).zip(array.shape());
        let from = axes.map(|((&i, &shift), &n)| (i - shift).unless(i.lt(shift), i - shift + n));
        array.get(&from.collect::<Vec<_>>())
    });
    Ok(result.reshaped(original.shape()).expr())
}

fn tile<'r>(r: &'r Context<'r>, [a, reps]: [Expr<'r>; 2]) -> Outcome<'r> {
    let (mut array, mut counts) = (a.array()?, reps.integers("reps")?);
    while array.ndim() < counts.len() {
        array = array.expanded(r.int(0));
    }
    counts.splice(0..0, vec![r.int(1); array.ndim() - counts.len()]);
    let shape: Vec<_> = array.shape().iter().zip(counts).map(|(&n, count)| n * count).collect();
    let result = r.build(&shape, |index| {
        array.get(&index.iter().zip(array.shape()).map(|(&i, &n)| i % n).collect::<Vec<_>>())
    });
    Ok(result.expr())
}

fn delete<'r>(r: &'r Context<'r>, [a, deleted, axis]: [Expr<'r>; 3]) -> Outcome<'r> {
    let (array, axis) = a.array()?.along(axis)?;
    let length = axis.pick(array.shape());
    let kept = r.build(&[length], |_| r.bool(true));
    if deleted.is_array_like() && deleted.array()?.number()? == Bool {
        let mask = deleted.array_of_rank(1, "a mask")?;
        r.require(mask.size().eq(length), "the mask must have {} elements", &[length]);
        kept.fill(|index| !mask.get(index));
    } else if deleted.number().is_ok() && !deleted.is_array_like() {
        kept.set(&[checked(r, deleted.integer("obj")?, length)], r.bool(false));
    } else {
        r.call(names::SETITEM, &[kept.expr(), deleted.array_or_scalar()?, r.bool(false)]);
    }
    let result = r.empty(array.element(), &axis.replace(array.shape(), count_true(r, &kept)));
    let (from, to) = (array.with_first(&[axis]), result.with_first(&[axis]));
    each_true(r, &kept, |number, index| to.at(&[number]).assign(&from.at(index)));
    Ok(result.expr())
}
