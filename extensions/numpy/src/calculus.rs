//! Running sums and products, differences, interpolation, integration and convolution.

use treadle_builtins::NumberType::{self, Bool, F64};
use treadle_core::prelude::*;

use crate::quantiles::inexact;
use crate::routine::{Context, Expr, Outcome, View, define};
use crate::sorting::bisect;

pub(crate) fn install(registry: &mut Registry) {
    for (functions, ufunc, identity, skips_nan) in [
        ("numpy.cumsum method.cumsum", "numpy.add", 0, false),
        ("numpy.cumprod method.cumprod", "numpy.multiply", 1, false),
        ("numpy.nancumsum", "numpy.add", 0, true),
        ("numpy.nancumprod", "numpy.multiply", 1, true),
    ] {
        define(registry, functions, "a, axis=None, dtype=None", move |r, [a, axis, dtype]| {
            let array = a.array()?;
            let widened = array.number().map_or(array.element().clone(), |own| own.widened().ty());
            let ty = dtype.dtype_or(widened)?;
            let terms = r.build(array.shape(), |index| {
                let x = array.get(index);
                if skips_nan { x.unless(x.is_nan(), identity) } else { x }.cast(&ty)
            });
            let (result, axis) = terms.along(axis)?;
            View::lanes([&result], axis, |[lane]| {
                r.range(1, lane.size(), |i| {
                    lane.set(&[i], r.call(ufunc, &[lane.get(&[i - 1]), lane.get(&[i])]));
                });
            });
            Ok(result.expr())
        });
    }
    define(registry, "numpy.diff", "a, n=1, axis=-1, prepend=None, append=None", diff);
    define(registry, "numpy.ediff1d", "ary, to_end=None, to_begin=None", ediff1d);
    define(registry, "numpy.interp", "x, xp, fp, left=None, right=None", interp);
    define(registry, "numpy.trapezoid numpy.trapz", "y, x=None, dx=1.0, axis=-1", trapezoid);
    let parameters = "p, discont=None, axis=-1, *, period=6.283185307179586";
    define(registry, "numpy.unwrap", parameters, unwrap);
    define(registry, "numpy.convolve", "a, v, mode='full'", |r, all| slide(r, all, false));
    define(registry, "numpy.correlate", "a, v, mode='valid'", |r, all| slide(r, all, true));
}

fn diff<'r>(r: &'r Context<'r>, [a, n, axis, before, after]: [Expr<'r>; 5]) -> Outcome<'r> {
    let mut array = a.array()?;
    let (order, axis) = (n.integer("n")?, axis.axis(array.ndim())?);
    r.require(order.ge(0), "the order must be non-negative, not {}", &[order]);
    if !before.is_none() || !after.is_none() {
        let edge = axis.replace(array.shape(), r.int(1));
        let stretch = |part: Expr<'r>| {
            let part = part.array()?;
            Ok(if part.ndim() == 0 { part.stretched(&edge) } else { part }.expr())
        };
        let parts = [before, array.expr(), after].into_iter().filter_map(Expr::given).map(stretch);
        let parts = r.tuple(&parts.collect::<Result<Vec<_>, Rejection>>()?);
        // NumPy adds nothing to an array whose differences are of order zero.
        r.require(order.gt(0), "prepend and append need an order of at least 1", &[]);
        array = r.call("numpy.concatenate", &[parts, axis]).array()?;
    }
    let length = axis.pick(array.shape());
    let shortened = |by: Expr<'r>| axis.replace(array.shape(), (length - by).max(0));
    let step = |array: &View<'r>, index: &[Expr<'r>]| {
        let (x, next) = (array.get(index), array.get(&axis.replace(index, axis.pick(index) + 1)));
        if x.is(Bool) { next.ne(x) } else { next - x }
    };
    if n.operand().as_int() == Some(1) {
        return Ok(r.build(&shortened(order), |index| step(&array, index)).expr());
    }
    let work = array.copy_as(array.element());
    r.range(0, order.min(length), |done| {
        r.each(&shortened(done + 1), |index| work.set(index, step(&work, index)));
    });
    Ok(r.build(&shortened(order), |index| work.get(index)).expr())
}

fn ediff1d<'r>(r: &'r Context<'r>, [a, end, begin]: [Expr<'r>; 3]) -> Outcome<'r> {
    let differences = a.array()?.raveled().expr().apply("numpy.diff");
    let convert = |part: Expr<'r>| Ok(part.array()?.copy_as(&differences.element_type()).expr());
    let parts = [begin, differences, end].into_iter().filter_map(Expr::given).map(convert);
    let parts = parts.collect::<Result<Vec<_>, Rejection>>()?;
    Ok(r.call("numpy.concatenate", &[r.tuple(&parts), r.none()]))
}

fn interp<'r>(r: &'r Context<'r>, [x, xp, fp, left, right]: [Expr<'r>; 5]) -> Outcome<'r> {
    let (xp, fp) = (xp.array_of_rank(1, "xp")?, fp.array_of_rank(1, "fp")?);
    let (count, ty) = (xp.size(), fp.number()?.promote(F64));
    r.require(count.eq(fp.size()), "xp and fp differ in length: {} and {}", &[count, fp.size()]);
    let (knot, height) = (|i| xp.get(&[i]).to(F64), |i| fp.get(&[i]).to(ty));
    let between = |x: Expr<'r>, j: Expr<'r>| {
        let ([x0, x1], [y0, y1]) = ([j, j + 1].map(knot), [j, j + 1].map(height));
        let slope = (y1 - y0) / (x1 - x0).to(ty);
        // Next to an infinity, only the line from the other end is a number.
        let y = slope * (x - x0).to(ty) + y0;
        let y = y.unless(y.is_nan(), slope * (x - x1).to(ty) + y1);
        y.unless(y.is_nan() & y0.eq(y1), y0).unless(x.eq(x0), y0)
    };
    r.map([x], |[x]| {
        r.require(count.gt(0), "the array of sample points is empty", &[]);
        let (x, last) = (x.to(F64), count - 1);
        let j = bisect(r, count, |i| knot(i).le(x)) - 1;
        let y = r.choose(j.ge(0) & j.lt(last), || between(x, j), || height(j.max(0)));
        let y = left.given().map_or(y, |left| y.unless(x.lt(knot(r.int(0))), left));
        let y = right.given().map_or(y, |right| y.unless(x.gt(knot(last)), right));
        y.unless(x.is_nan() & count.gt(1), x)
    })
}

fn trapezoid<'r>(r: &'r Context<'r>, [y, x, dx, axis]: [Expr<'r>; 4]) -> Outcome<'r> {
    let (heights, x) = (y.array()?, x.given().map(Expr::array).transpose()?);
    let axis = axis.axis(heights.ndim())?;
    let ty = r.result_type(&[heights.expr(), x.as_ref().map_or(dx, View::expr)])?;
    let (ty, heights) = (inexact(*ty.require::<NumberType>()?), heights.with_last(&[axis]));
    let x = match x {
        Some(x) if x.ndim() == 1 => Some(x.broadcast_to(heights.shape())),
        Some(x) if x.ndim() == heights.ndim() => {
            Some(x.with_last(&[axis]).broadcast_to(heights.shape()))
        }
        Some(_) => reject!("x must have one axis, or as many as y"),
        None => None,
    };
    let (others, length) = heights.shape().split_at(heights.ndim() - 1);
    Ok(r.build_or_scalar(others, |index| {
        r.sum(1, length[0], |i| {
            let ends = |array: &View<'r>| [i - 1, i].map(|i| array.at(index).get(&[i]).to(ty));
            let width = x.as_ref().map(ends).map_or_else(|| dx.to(ty), |[from, to]| to - from);
            let [low, high] = ends(&heights);
            width * (low + high) * 0.5
        })
    }))
}

fn unwrap<'r>(r: &'r Context<'r>, [p, jump, axis, period]: [Expr<'r>; 4]) -> Outcome<'r> {
    let angles = p.array()?;
    let ty = *r.result_type(&[angles.expr(), period])?.require::<NumberType>()?;
    if !ty.is_float() {
        reject!("takes floats, or a period that is one");
    }
    let (result, period) = (angles.copy_as(&ty.ty()), period.to(ty));
    let half = period * 0.5;
    let jump = jump.given().map_or(half, |jump| jump.to(ty));
    View::lanes([&angles, &result], axis.axis(angles.ndim())?, |[from, to]| {
        r.fold(1, from.size(), r.zero(&ty.ty()), |i, correction| {
            let step = from.get(&[i]).to(ty) - from.get(&[i - 1]).to(ty);
            let wrapped = (step + half) % period - half;
            let wrapped = wrapped.unless(wrapped.eq(-half) & step.gt(0), half);
            let correction = correction + (wrapped - step).unless(step.abs().lt(jump), 0);
            to.set(&[i], to.get(&[i]) + correction);
            correction
        });
    });
    Ok(result.expr())
}

/// A correlation is the convolution with the second operand reversed and conjugated.
fn slide<'r>(r: &'r Context<'r>, [a, v, mode]: [Expr<'r>; 3], correlates: bool) -> Outcome<'r> {
    let (a, v) = (a.array_of_rank(1, "a")?, v.array_of_rank(1, "v")?);
    let (n, m) = (a.size(), v.size());
    let (short, long) = (n.min(m), n.max(m));
    r.require(short.gt(0), "neither array may be empty", &[]);
    let (first, length) = match mode.choice("mode", &["full", "same", "valid"])? {
        "full" => (r.int(0), n + m - 1),
        "valid" => (short - 1, long - short + 1),
        // NumPy correlates with the longer array first, and then reverses the result.
        _ => ((short - 1).unless(r.bool(correlates) & n.lt(m), short).floor_div(2), long),
    };
    let weight = |j: Expr<'r>| if correlates { v.get(&[m - 1 - j]).conj() } else { v.get(&[j]) };
    let result = r.build(&[length], |index| {
        let k = index[0] + first;
        r.sum((k - m + 1).max(0), (k + 1).min(n), |i| a.get(&[i]) * weight(k - i))
    });
    Ok(result.expr())
}
