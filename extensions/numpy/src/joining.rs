//! New arrays of the elements of others: `concatenate`, the stacks, `repeat`, `roll` and `delete`.

use treadle_builtins::NumberType::{Bool, I64};
use treadle_core::prelude::*;

use crate::advanced_indexing::{checked, index_array};
use crate::routine::{Context, Expr, Outcome, View, define};
use crate::selection::{count_true, each_true};
use crate::views::at_least;

pub(crate) fn install(registry: &mut Registry) {
    let (functions, parameters) =
        ("numpy.concatenate numpy.concat", "arrays, axis=0, *, dtype=None");
    define(registry, functions, parameters, |r, [parts, axis, dtype]| {
        concatenate(r, &arrays(parts)?, axis, dtype)
    });
    define(registry, "numpy.append", "arr, values, axis=None", |r, [a, values, axis]| {
        concatenate(r, &[a.array()?, values.array()?], axis, r.none())
    });
    define(registry, "numpy.stack", "arrays, axis=0", |r, [parts, axis]| {
        let parts = arrays(parts)?;
        let axis = axis.axis(parts[0].ndim() + 1)?;
        let parts: Vec<_> = parts.iter().map(|part| part.expanded(axis)).collect();
        concatenate(r, &parts, axis, r.none())
    });
    for (functions, ndim, axis) in
        [("numpy.hstack", 1, 1), ("numpy.vstack numpy.row_stack", 2, 0), ("numpy.dstack", 3, 2)]
    {
        define(registry, functions, "tup", move |r, [parts]| {
            let parts: Vec<_> = arrays(parts)?.iter().map(|a| at_least(r, a, ndim)).collect();
            concatenate(r, &parts, r.int(axis.min(parts[0].ndim() as i64 - 1)), r.none())
        });
    }
    define(registry, "numpy.column_stack", "tup", |r, [parts]| {
        let parts = arrays(parts)?.into_iter().map(|part| match part.ndim() {
            0 | 1 => at_least(r, &part, 1).expanded(r.int(1)),
            _ => part,
        });
        concatenate(r, &parts.collect::<Vec<_>>(), r.int(1), r.none())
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

fn arrays(parts: Expr<'_>) -> Result<Vec<View<'_>>, Rejection> {
    let parts = parts.items()?;
    if parts.is_empty() {
        reject!("needs at least one array");
    }
    parts.into_iter().map(Expr::array).collect()
}

pub(crate) fn concatenate<'r>(
    r: &'r Context<'r>,
    parts: &[View<'r>],
    axis: Expr<'r>,
    dtype: Expr<'r>,
) -> Outcome<'r> {
    let along = parts.iter().map(|part| part.along(axis));
    let (parts, axes): (Vec<_>, Vec<_>) = along.collect::<Result<_, _>>()?;
    let (first, axis) = (&parts[0], axes[0]);
    if let Some(other) = parts.iter().find(|part| part.ndim() != first.ndim()) {
        reject!("the arrays must have as many axes, not {} and {}", first.ndim(), other.ndim());
    }
    let ty = dtype.dtype_or(r.result_type(&parts.iter().map(View::expr).collect::<Vec<_>>())?)?;
    let length = |part: &View<'r>| axis.pick(part.shape());
    for part in &parts[1..] {
        let fits = r.same_shape(&axis.replace(first.shape(), length(part)), part.shape());
        let values = [r.tuple(first.shape()), r.tuple(part.shape()), axis];
        r.require(fits, "arrays of shapes {} and {} cannot be joined along axis {}", &values);
    }
    let total = parts.iter().fold(r.int(0), |total, part| total + length(part));
    let result = r.empty(&ty, &axis.replace(first.shape(), total));
    parts.iter().fold(r.int(0), |start, part| {
        r.each(part.shape(), |index| {
            result.set(&axis.replace(index, axis.pick(index) + start), part.get(index));
        });
        start + length(part)
    });
    Ok(result.expr())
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
