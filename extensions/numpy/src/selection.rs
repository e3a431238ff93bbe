//! Choosing elements by a condition: `where`, `select`, `nonzero` and their relatives.

use treadle_builtins::NumberType::{self, I64};
use treadle_core::prelude::*;

use crate::routine::{Context, Expr, Outcome, View, define, define_if};

pub(crate) fn install(registry: &mut Registry) {
    let has_array = |operands: &[Operand]| {
        !operands.iter().all(|x| x.ty.is::<NumberType>() || x.ty.decays_to().is_some())
    };
    let parameters = "condition, x=None, y=None";
    define_if(registry, "numpy.where", parameters, has_array, |r, [condition, x, y]| {
        match (x.given(), y.given()) {
            (None, None) => nonzero_tuple(r, [condition]),
            (Some(x), Some(y)) => {
                let (x, y) = (x.array_or_scalar()?, y.array_or_scalar()?);
                let ty = r.result_type(&[x, y])?;
                r.map([condition, x, y], |[holds, x, y]| y.cast(&ty).unless(holds.truth(), x))
            }
            _ => reject!("either both or neither of x and y must be given"),
        }
    });
    define(registry, "numpy.select", "condlist, choicelist, default=0", select);
    define(registry, "numpy.nonzero method.nonzero", "a", nonzero_tuple);
    define(registry, "numpy.flatnonzero", "a", |r, [a]| {
        Ok(nonzero(r, &a.array()?.raveled())[0].expr())
    });
    define(registry, "numpy.argwhere", "a", |r, [a]| {
        let mask = a.array()?;
        let result = r.empty(&I64.ty(), &[count_true(r, &mask), r.int(mask.ndim() as i64)]);
        each_true(r, &mask, |n, at| {
            (0..).zip(at).for_each(|(axis, &i)| result.set(&[n, r.int(axis)], i));
        });
        Ok(result.expr())
    });
    define(registry, "numpy.extract", "condition, arr", |r, [condition, a]| {
        let positions = r.call("numpy.flatnonzero", &[condition]);
        Ok(r.call("numpy.take", &[a, positions]))
    });
    define(registry, "numpy.trim_zeros", "filt, trim='fb'", |r, [a, trim]| {
        let (a, trim) = (a.array_of_rank(1, "filt")?, trim.choice("trim", &["fb", "f", "b"])?);
        let (size, is_set) = (a.size(), |i| a.get(&[i]).truth());
        let first = r.fold(0, size, size, |i, first| first.unless(is_set(i), first.min(i)));
        let end = r.fold(0, size, r.int(0), |i, end| end.unless(is_set(i), i + 1));
        let first = if trim.contains('f') { first } else { r.int(0) };
        let end = if trim.contains('b') { end } else { size };
        Ok(a.rows(first, (end - first).max(0).at_most(size)).expr())
    });
}

/// How many elements are true.
pub(crate) fn count_true<'r>(r: &'r Context<'r>, mask: &View<'r>) -> Expr<'r> {
    mask.fold(r.int(0), |count, x| count + x.truth().to(I64)).at_most(mask.size())
}

/// Runs `body` with the number and the index of each true element, in C order.
pub(crate) fn each_true<'r>(
    r: &'r Context<'r>,
    mask: &View<'r>,
    body: impl Fn(Expr<'r>, &[Expr<'r>]),
) {
    r.fold_indices(mask.shape(), r.int(0), &|index, number| {
        let is_true = mask.get(index).truth();
        r.when(is_true, || body(number, index));
        number + is_true.to(I64)
    });
}

/// For each axis, the indices of the true elements.
pub(crate) fn nonzero<'r>(r: &'r Context<'r>, mask: &View<'r>) -> Vec<View<'r>> {
    let count = count_true(r, mask);
    let results: Vec<_> = (0..mask.ndim()).map(|_| r.empty(&I64.ty(), &[count])).collect();
    each_true(r, mask, |n, at| results.iter().zip(at).for_each(|(all, &i)| all.set(&[n], i)));
    results
}

/// A new vector of those of a vector's elements whose positions `keeps` holds of.
pub(crate) fn filter<'r>(
    r: &'r Context<'r>,
    vector: &View<'r>,
    keeps: impl Fn(Expr<'r>) -> Expr<'r>,
) -> View<'r> {
    let result = r.empty(vector.element(), vector.shape());
    let count = r.fold(0, vector.size(), r.int(0), |i, count| {
        result.set(&[count], vector.get(&[i]));
        count + keeps(i).to(I64)
    });
    result.rows(r.int(0), count.at_most(vector.size()))
}

fn nonzero_tuple<'r>(r: &'r Context<'r>, [a]: [Expr<'r>; 1]) -> Outcome<'r> {
    let mask = a.array()?;
    if mask.ndim() == 0 {
        reject!("needs an array with at least one axis, not {}", a.ty());
    }
    Ok(r.tuple(&nonzero(r, &mask).iter().map(View::expr).collect::<Vec<_>>()))
}

fn select<'r>(r: &'r Context<'r>, [conditions, choices, default]: [Expr<'r>; 3]) -> Outcome<'r> {
    let conditions = conditions.items()?;
    let choices = choices.items()?.into_iter().map(Expr::array_or_scalar);
    let choices = choices.collect::<Result<Vec<_>, _>>()?;
    if conditions.len() != choices.len() || choices.is_empty() {
        reject!("takes as many choices as conditions, and at least one");
    }
    let ty = r.result_type(&[&choices[..], &[default]].concat())?;
    conditions.into_iter().zip(choices).rev().try_fold(default, |otherwise, (holds, choice)| {
        r.map([holds, choice, otherwise], |[holds, x, y]| y.cast(&ty).unless(holds.truth(), x))
    })
}
