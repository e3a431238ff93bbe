//! `median`, `percentile` and `quantile`, with their `nan` forms. Each sorts a copy.

use treadle_builtins::NumberType::{self, F32, F64, I64};
use treadle_core::prelude::*;

use crate::routine::{Context, Expr, Outcome, Reduction, View, define};
use crate::sorting::sorted_elements;

pub(crate) fn install(registry: &mut Registry) {
    for (prefix, skips_nan) in [("numpy.", false), ("numpy.nan", true)] {
        let parameters = "a, axis=None, *, keepdims=False";
        define(registry, &format!("{prefix}median"), parameters, move |r, [a, axis, keepdims]| {
            let array = a.array()?;
            let ty = inexact(array.number()?);
            let reduction = Reduction::new(&array, axis, keepdims)?;
            Ok(reduction.run(|part| Sample::new(r, &part, skips_nan).median(ty)))
        });
        for (name, scale) in [("percentile", 100), ("quantile", 1)] {
            let parameters = "a, q, axis=None, *, method='linear', keepdims=False";
            define(registry, &format!("{prefix}{name}"), parameters, move |r, arguments| {
                quantiles(r, arguments, scale, skips_nan)
            });
        }
    }
}

/// The type of a mean of such numbers.
pub(crate) fn inexact(number: NumberType) -> NumberType {
    if number.is_whole() { F64 } else { number }
}

/// Sorted numbers.
struct Sample<'r> {
    r: &'r Context<'r>,
    sorted: View<'r>,
    /// How many of the first are used. It is zero if a NaN makes the result NaN.
    count: Expr<'r>,
    /// The count, given that it is not zero. Unless NaN is skipped this is the array's size, so
    /// that positions are constants if the size is one.
    length: Expr<'r>,
}

impl<'r> Sample<'r> {
    fn new(r: &'r Context<'r>, array: &View<'r>, skips_nan: bool) -> Self {
        let (sorted, size) = (sorted_elements(r, array), array.size());
        if skips_nan {
            let count = sorted.fold(r.int(0), |count, x| count + (!x.is_nan()).to(I64));
            return Self { r, sorted, count, length: count };
        }
        let has_nan = r.choose(size.gt(0), || sorted.get(&[size - 1]).is_nan(), || r.bool(false));
        Self { r, sorted, count: size.unless(has_nan, 0), length: size }
    }

    fn or_nan(&self, ty: NumberType, value: impl FnOnce() -> Expr<'r>) -> Expr<'r> {
        let nan = || self.r.float(f64::NAN).to(ty);
        self.r.choose(self.count.gt(0), || value().to(ty), nan)
    }

    fn median(&self, ty: NumberType) -> Expr<'r> {
        self.or_nan(ty, || {
            let at = |twice: Expr<'r>| self.sorted.get(&[twice.floor_div(2)]).to(ty.promote(F32));
            let (low, high) = (at(self.length - 1), at(self.length));
            low.unless((self.length % 2).eq(0), (low + high) * 0.5)
        })
    }

    /// `fraction` is a `float64` from zero to one.
    fn quantile(&self, fraction: Expr<'r>, method: &str, ty: NumberType) -> Expr<'r> {
        self.or_nan(ty, || {
            let position = (self.length - 1).to(F64) * fraction;
            let at = |rounding: &str| self.sorted.get(&[position.apply(rounding).to(I64)]).to(ty);
            match method {
                "lower" => return at("numpy.floor"),
                "higher" => return at("numpy.ceil"),
                "nearest" => return at("numpy.rint"),
                _ => {}
            }
            let below = position.apply("numpy.floor");
            let (low, mut weight) = (at("numpy.floor"), position - below);
            let high = if method == "midpoint" {
                weight = weight.unless(weight.gt(0), 0.5);
                at("numpy.ceil")
            } else {
                self.sorted.get(&[(below.to(I64) + 1).min(self.length - 1)]).to(ty)
            };
            // Measuring from the nearer end keeps the result between the two.
            let from_high = high + (high - low) * (weight - 1).to(ty);
            (low + (high - low) * weight.to(ty)).unless(weight.ge(0.5), from_high)
        })
    }
}

fn quantiles<'r>(
    r: &'r Context<'r>,
    [a, q, axis, method, keepdims]: [Expr<'r>; 5],
    scale: i64,
    skips_nan: bool,
) -> Outcome<'r> {
    let (array, q) = (a.array()?, q.array_or_scalar()?);
    let method = method.choice("method", &["linear", "lower", "higher", "midpoint", "nearest"])?;
    let own = array.number()?;
    if own.is_complex() || q.number()?.is_complex() {
        reject!("takes real numbers");
    }
    let ty = match method {
        "linear" | "midpoint" if q.is_array_like() => inexact(own).promote(inexact(q.number()?)),
        "linear" | "midpoint" => inexact(own),
        _ => own,
    };
    let problem = format!("q must be in the range [0, {scale}], not {{}}");
    let fractions = r.map([q], |[q]| {
        let q = q.to(F64);
        r.require(q.ge(0) & q.le(scale), &problem, &[q]);
        q / scale
    })?;
    let reduction = Reduction::new(&array, axis, keepdims)?;
    if !skips_nan || ty.is_whole() {
        let is_empty = r.size(reduction.part_shape()).eq(0);
        r.raise_if(is_empty, "IndexError", "an axis of size zero has no quantiles", &[]);
    }
    let sample = |part: View<'r>| Sample::new(r, &part, skips_nan);
    if !fractions.is_array_like() {
        return Ok(reduction.run(|part| sample(part).quantile(fractions, method, ty)));
    }
    let fractions = fractions.array()?;
    let result = r.empty(&ty.ty(), &[fractions.shape(), reduction.kept_shape()].concat());
    r.each(reduction.kept_shape(), |index| {
        let sample = sample(reduction.part(index));
        r.each(fractions.shape(), |at| {
            result.set(&[at, index].concat(), sample.quantile(fractions.get(at), method, ty));
        });
    });
    Ok(result.reshaped(&[fractions.shape(), reduction.result_shape()].concat()).expr())
}
