//! `unique`, `isin` and the operations on sets that are held as sorted vectors.

use treadle_core::prelude::*;

use crate::joining::concatenate;
use crate::routine::{Context, Expr, View, define};
use crate::selection::filter;
use crate::sorting::{bisect, precedes, sorted_elements};

pub(crate) fn install(registry: &mut Registry) {
    define(registry, "numpy.unique", "ar, *, return_counts=False", |r, [a, with_counts]| {
        let sorted = sorted_elements(r, &a.array()?);
        let values = distinct(r, &sorted);
        if !with_counts.flag("return_counts")? {
            return Ok(values.expr());
        }
        let counts = r.build(values.shape(), |index| {
            let x = values.get(index);
            let start = bisect(r, sorted.size(), |i| precedes(sorted.get(&[i]), x));
            let stop = bisect(r, sorted.size(), |i| !precedes(x, sorted.get(&[i])));
            stop.unless(x.is_nan(), sorted.size()) - start
        });
        Ok(r.tuple(&[values.expr(), counts.expr()]))
    });
    let parameters = "element, test_elements, assume_unique=False, invert=False";
    define(registry, "numpy.isin", parameters, |r, [a, set, _, invert]| {
        let set = set.array()?;
        r.map([a], |[x]| set.fold(r.bool(false), |found, y| found | x.eq(y)) ^ invert.truth())
    });
    define(registry, "numpy.union1d", "ar1, ar2", |r, [a, b]| {
        let both = concatenate(r, &[a.array()?, b.array()?], r.none(), r.none())?;
        Ok(unique(r, both)?.expr())
    });
    define(registry, "numpy.setdiff1d", "ar1, ar2", |r, [a, b]| {
        let (a, b) = (unique(r, a)?, unique(r, b)?);
        Ok(filter(r, &a, |i| !contains(r, &b, a.get(&[i]))).expr())
    });
    for (function, is_in_both) in [("numpy.intersect1d", true), ("numpy.setxor1d", false)] {
        define(registry, function, "ar1, ar2", move |r, [a, b]| {
            let both = concatenate(r, &[unique(r, a)?, unique(r, b)?], r.none(), r.none())?;
            let all = sorted_elements(r, &both.array()?);
            let equals_next = |i| has_neighbour(r, &all, i, 1);
            let result = filter(r, &all, |i| match is_in_both {
                true => equals_next(i),
                false => !(equals_next(i) | has_neighbour(r, &all, i, -1)),
            });
            Ok(result.expr())
        });
    }
}

/// Whether an element equals the one a step away.
fn has_neighbour<'r>(r: &'r Context<'r>, vector: &View<'r>, i: Expr<'r>, step: i64) -> Expr<'r> {
    let j = i + step;
    let is_equal = || vector.get(&[i]).eq(vector.get(&[j]));
    r.choose(j.ge(0) & j.lt(vector.size()), is_equal, || r.bool(false))
}

/// The first of each run of equal elements. All NaNs count as equal.
fn distinct<'r>(r: &'r Context<'r>, sorted: &View<'r>) -> View<'r> {
    filter(r, sorted, |i| {
        let before = sorted.get(&[(i - 1).max(0)]);
        i.eq(0) | (before.ne(sorted.get(&[i])) & !before.is_nan())
    })
}

fn unique<'r>(r: &'r Context<'r>, a: Expr<'r>) -> Result<View<'r>, Rejection> {
    Ok(distinct(r, &sorted_elements(r, &a.array()?)))
}

fn contains<'r>(r: &'r Context<'r>, sorted: &View<'r>, x: Expr<'r>) -> Expr<'r> {
    let position = bisect(r, sorted.size(), |i| precedes(sorted.get(&[i]), x));
    r.choose(position.lt(sorted.size()), || sorted.get(&[position]).eq(x), || r.bool(false))
}
