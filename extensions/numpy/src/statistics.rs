//! `average`, `bincount`, `histogram`, `cov` and `corrcoef`.

use treadle_builtins::NumberType::{F64, I64};
use treadle_core::prelude::*;

use crate::joining::concatenate;
use crate::patterns::linspace;
use crate::quantiles::inexact;
use crate::routine::{Context, Expr, Outcome, Reduction, View, define};
use crate::sorting::bisect;
use crate::views::at_least;

pub(crate) fn install(registry: &mut Registry) {
    define(registry, "numpy.average", "a, axis=None, weights=None, *, keepdims=False", average);
    define(registry, "numpy.bincount", "x, weights=None, minlength=0", bincount);
    define(registry, "numpy.histogram", "a, bins=10, range=None", histogram);
    let parameters = "m, y=None, rowvar=True, bias=False, ddof=None";
    define(registry, "numpy.cov", parameters, |r, [x, y, rowvar, bias, ddof]| {
        let ddof = ddof.given().map_or(Ok((!bias.truth()).to(I64)), |n| n.integer("ddof"))?;
        let matrix = covariance(r, [x, y, rowvar], ddof)?;
        squeezed(r, &matrix, x, y)
    });
    define(registry, "numpy.corrcoef", "x, y=None, rowvar=True", |r, [x, y, rowvar]| {
        let matrix = covariance(r, [x, y, rowvar], r.int(1))?;
        if matrix.number()?.is_complex() {
            reject!("takes real numbers");
        }
        let spread = |i| matrix.get(&[i, i]).sqrt();
        let result = r.build(matrix.shape(), |at| {
            (matrix.get(at) / spread(at[0]) / spread(at[1])).max(-1).min(1)
        });
        squeezed(r, &result, x, y)
    });
}

fn average<'r>(r: &'r Context<'r>, [a, axis, weights, keepdims]: [Expr<'r>; 4]) -> Outcome<'r> {
    let array = a.array()?;
    let values = Reduction::new(&array, axis, keepdims)?;
    let Some(weights) = weights.given().map(Expr::array).transpose()? else {
        return Ok(values.run(|part| part.expr().apply("numpy.mean")));
    };
    let ty = inexact(array.number()?).promote(weights.number()?);
    let per_element =
        (weights.ndim() == array.ndim()).then(|| Reduction::new(&weights, axis, keepdims));
    let per_element = per_element.transpose()?;
    let wanted = if per_element.is_some() { array.shape() } else { values.part_shape() };
    if weights.ndim() != wanted.len() {
        reject!("weights must have the shape of the array, or of the axes that are averaged");
    }
    let shapes = [r.tuple(weights.shape()), r.tuple(wanted)];
    r.require(r.same_shape(weights.shape(), wanted), "weights have shape {}, not {}", &shapes);
    let result = r.build(values.kept_shape(), |index| {
        let part = values.part(index);
        let weights = per_element.as_ref().map_or(weights.clone(), |all| all.part(index));
        let total = weights.fold(r.zero(&ty.ty()), |total, weight| total + weight.to(ty));
        r.raise_if(total.eq(0), "ZeroDivisionError", "the weights sum to zero", &[]);
        let term = |at: &[Expr<'r>], sum| part.get(at).to(ty) * weights.get(at).to(ty) + sum;
        r.fold_indices(part.shape(), r.zero(&ty.ty()), &term) / total
    });
    Ok(result.reshaped(values.result_shape()).expr_or_scalar())
}

fn bincount<'r>(r: &'r Context<'r>, [x, weights, least]: [Expr<'r>; 3]) -> Outcome<'r> {
    let (x, least) = (x.array_of_rank(1, "x")?, least.integer("minlength")?);
    if !x.number()?.is_whole() {
        reject!("counts integers, not {}", x.element());
    }
    let weights = weights.given().map(|w| w.array_of_rank(1, "weights")).transpose()?;
    if let Some(weights) = &weights {
        r.require(weights.size().eq(x.size()), "x and weights differ in length", &[]);
    }
    r.require(least.ge(0), "minlength must not be negative", &[]);
    let length = x.fold(least, |length, bin| {
        r.require(bin.to(I64).ge(0), "cannot count the negative number {}", &[bin]);
        length.max(bin.to(I64).min(i64::MAX - 1) + 1)
    });
    let counts = r.build(&[length], |_| if weights.is_some() { r.float(0.0) } else { r.int(0) });
    r.each(x.shape(), |index| {
        let (bin, weight) = (x.get(index).to(I64), weights.as_ref().map(|w| w.get(index).to(F64)));
        counts.set(&[bin], counts.get(&[bin]) + weight.unwrap_or_else(|| r.int(1)));
    });
    Ok(counts.expr())
}

fn histogram<'r>(r: &'r Context<'r>, [a, bins, range]: [Expr<'r>; 3]) -> Outcome<'r> {
    let array = a.array()?;
    let edges = if bins.is_array_like() {
        let edges = bins.array_of_rank(1, "bins")?;
        r.range(1, edges.size(), |i| {
            r.require(!edges.get(&[i]).lt(edges.get(&[i - 1])), "bins must increase", &[]);
        });
        edges
    } else {
        even_edges(r, &array, bins.integer("bins")?, range)?
    };
    let count = (edges.size() - 1).max(0);
    let counts = r.build(&[count], |_| r.int(0));
    r.each(array.shape(), |index| {
        let x = array.get(index);
        let bin = bisect(r, count, |i| edges.get(&[i]).le(x)) - 1;
        r.when(bin.ge(0), || {
            counts.set(&[bin], counts.get(&[bin]) + x.le(edges.get(&[count])).to(I64));
        });
    });
    Ok(r.tuple(&[counts.expr(), edges.expr()]))
}

fn even_edges<'r>(
    r: &'r Context<'r>,
    array: &View<'r>,
    count: Expr<'r>,
    range: Expr<'r>,
) -> Result<View<'r>, Rejection> {
    let ty = inexact(array.number()?);
    let extreme = |function, if_empty| {
        let found = || array.expr().apply(function).to(ty);
        r.choose(array.size().gt(0), found, || r.int(if_empty).to(ty))
    };
    let [low, high] = match range.given().map(Expr::items).transpose()?.as_deref() {
        None => [extreme("numpy.min", 0), extreme("numpy.max", 1)],
        Some(&[low, high]) => [low.to(F64), high.to(F64)],
        Some(_) => reject!("range must be a pair of numbers"),
    };
    r.require(count.gt(0), "bins must be positive, not {}", &[count]);
    let is_valid = low.le(high) & low.apply("numpy.isfinite") & high.apply("numpy.isfinite");
    r.require(is_valid, "the range [{}, {}] is not finite and ascending", &[low, high]);
    let ends = [low.unless(low.eq(high), low - 0.5), high.unless(low.eq(high), high + 0.5)];
    Ok(linspace(r, [ends[0], ends[1], count + 1, r.bool(true)])?.copy_as(&ty.ty()))
}

fn covariance<'r>(
    r: &'r Context<'r>,
    [x, y, rowvar]: [Expr<'r>; 3],
    ddof: Expr<'r>,
) -> Result<View<'r>, Rejection> {
    let by_rows = rowvar.flag("rowvar")?;
    let variables = |data: Expr<'r>| match data.array()? {
        data if data.ndim() > 2 => reject!("takes vectors or matrices"),
        data if data.ndim() == 2 && !by_rows => Ok(data.with_last(&[r.int(0)])),
        data => Ok(at_least(r, &data, 2)),
    };
    let parts = [x, y].into_iter().filter_map(Expr::given).map(variables);
    let data =
        concatenate(r, &parts.collect::<Result<Vec<_>, _>>()?, r.int(0), r.none())?.array()?;
    let (ty, count, samples) = (data.number()?.promote(F64), data.shape()[0], data.shape()[1]);
    let means = r.build(&[count], |i| r.sum(0, samples, |k| data.get(&[i[0], k]).to(ty)) / samples);
    let deviation = |i, k| data.get(&[i, k]).to(ty) - means.get(&[i]);
    Ok(r.build(&[count, count], |at| {
        let total = r.sum(0, samples, |k| deviation(at[0], k) * deviation(at[1], k).conj());
        total / (samples - ddof).max(0)
    }))
}

/// One vector gives a scalar. A matrix gives a matrix, even of one variable, where NumPy's type
/// depends on the shape.
fn squeezed<'r>(r: &'r Context<'r>, matrix: &View<'r>, x: Expr<'r>, y: Expr<'r>) -> Outcome<'r> {
    let is_one_vector = y.is_none() && x.array()?.ndim() < 2;
    Ok(if is_one_vector { matrix.get(&[r.int(0); 2]) } else { matrix.expr() })
}
