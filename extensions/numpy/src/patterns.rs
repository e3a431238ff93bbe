//! New arrays whose elements follow a pattern: identities, diagonals, triangles, evenly spaced
//! numbers and windows.

use std::f64::consts::PI;

use treadle_builtins::NumberType::{self, F64, I64};
use treadle_core::prelude::*;

use crate::routine::{Context, Expr, Outcome, View, define, define_if};
use crate::views::at_least;

type Comparison = for<'r> fn(Expr<'r>, Expr<'r>) -> Expr<'r>;

const ON_DIAGONAL: Comparison = |offset, k| offset.eq(k);
const IN_LOWER: Comparison = |offset, k| offset.le(k);
const IN_UPPER: Comparison = |offset, k| offset.ge(k);

pub(crate) fn install(registry: &mut Registry) {
    for (function, is_one) in [("numpy.eye", ON_DIAGONAL), ("numpy.tri", IN_LOWER)] {
        define(registry, function, "N, M=None, k=0, dtype=None", move |r, [n, m, k, dtype]| {
            Ok(band(r, [n, m, k], is_one, &dtype.dtype_or(F64.ty())?)?.expr())
        });
    }
    define(registry, "numpy.identity", "n, dtype=None", |r, [n, dtype]| {
        Ok(band(r, [n, n, r.int(0)], ON_DIAGONAL, &dtype.dtype_or(F64.ty())?)?.expr())
    });
    for (name, is_kept) in [("numpy.tril", IN_LOWER), ("numpy.triu", IN_UPPER)] {
        define(registry, name, "m, k=0", move |r, [a, k]| {
            let (array, k) = (a.array()?, k.integer("k")?);
            let array = match array.shape() {
                [] => reject!("needs an array with at least one axis"),
                &[n] => array.stretched(&[n, n]),
                _ => array,
            };
            let result = r.build(array.shape(), |index| {
                let offset = index[index.len() - 1] - index[index.len() - 2];
                r.zero(array.element()).unless(is_kept(offset, k), array.get(index))
            });
            Ok(result.expr())
        });
        define(registry, &format!("{name}_indices"), "n, k=0, m=None", move |r, [n, k, m]| {
            Ok(band(r, [n, m, k], is_kept, &NumberType::Bool.ty())?.expr().apply("numpy.nonzero"))
        });
        define(registry, &format!("{name}_indices_from"), "arr, k=0", move |r, [a, k]| {
            let matrix = a.array_of_rank(2, "arr")?;
            Ok(r.call(&format!("{name}_indices"), &[matrix.shape()[0], k, matrix.shape()[1]]))
        });
    }
    define(registry, "numpy.diag", "v, k=0", |r, [v, k]| match v.array()?.ndim() {
        1 => diagflat(r, [v, k]),
        2 => Ok(r.call("numpy.diagonal", &[v, k])),
        _ => reject!("takes a vector or a matrix, not {}", v.ty()),
    });
    define(registry, "numpy.diagflat", "v, k=0", diagflat);
    define(registry, "numpy.fill_diagonal", "a, val", fill_diagonal);
    define(registry, "numpy.vander", "x, N=None, increasing=False", |r, [x, n, increasing]| {
        let (x, increasing) = (x.array_of_rank(1, "x")?, increasing.flag("increasing")?);
        let n = n.given().map_or(Ok(x.size()), |n| n.integer("N"))?;
        let ty = x.number()?.promote(I64);
        let result = r.empty(&ty.ty(), &[x.size(), n]);
        r.range(0, x.size(), |i| {
            r.fold(0, n, r.int(1).to(ty), |j, power| {
                result.set(&[i, if increasing { j } else { n - 1 - j }], power);
                power * x.get(&[i])
            });
        });
        Ok(result.expr())
    });
    define(registry, "numpy.indices", "dimensions", |r, [shape]| {
        let shape = shape.integers("an extent")?;
        let shape = [&[r.int(shape.len() as i64)], &shape[..]].concat();
        Ok(r.build(&shape, |index| (index[0] + 1).pick(index)).expr())
    });
    install_spaces(registry);
    install_windows(registry);
}

fn install_spaces(registry: &mut Registry) {
    let has_float = |operands: &[Operand]| {
        operands.iter().any(|bound| NumberType::of(&bound.ty).is_some_and(NumberType::is_float))
    };
    let parameters = "start, stop=None, step=None, dtype=None";
    define_if(registry, "numpy.arange", parameters, has_float, |r, [start, stop, step, dtype]| {
        let (start, stop) = if stop.is_none() { (r.int(0), start) } else { (start, stop) };
        let [start, stop, step] =
            [start, stop, step.given().unwrap_or(r.int(1))].map(|x| x.to(F64));
        r.raise_if(step.eq(0), "ZeroDivisionError", "the step of a range cannot be zero", &[]);
        let count = ((stop - start) / step).apply("numpy.ceil");
        r.require(count.abs().lt(2f64.powi(62)), "a range cannot have {} elements", &[count]);
        // As in NumPy, the step is the difference of the first two elements.
        let ty = dtype.dtype_or(F64.ty())?;
        let (first, second) = (start.cast(&ty), (start + step).cast(&ty));
        Ok(r.build(&[count.to(I64).max(0)], |i| i[0].cast(&ty) * (second - first) + first).expr())
    });
    let parameters = "start, stop, num=50, endpoint=True, *, dtype=None";
    define(registry, "numpy.linspace", parameters, |r, [start, stop, count, endpoint, dtype]| {
        let points = linspace(r, [start, stop, count, endpoint])?;
        let ty = dtype.dtype_or(points.element().clone())?;
        if NumberType::of(&ty).is_some_and(NumberType::is_integer) {
            points.fill(|index| points.get(index).apply("numpy.floor"));
        }
        Ok(if ty == *points.element() { points } else { points.copy_as(&ty) }.expr())
    });
    let parameters = "start, stop, num=50, endpoint=True, base=10.0";
    define(registry, "numpy.logspace", parameters, |r, [start, stop, count, endpoint, base]| {
        let points = linspace(r, [start, stop, count, endpoint])?;
        points.fill(|at| r.call("numpy.power", &[base.cast(points.element()), points.get(at)]));
        Ok(points.expr())
    });
    let parameters = "start, stop, num=50, endpoint=True";
    define(registry, "numpy.geomspace", parameters, |r, [start, stop, count, endpoint]| {
        let ty = start.number()?.promote(stop.number()?).promote(F64);
        let (start, stop) = (start.to(ty), stop.to(ty));
        r.require(start.ne(0) & stop.ne(0), "a geometric sequence cannot include zero", &[]);
        let sign = start.apply("numpy.sign");
        let [low, high] = [start, stop].map(|end| (end / sign).apply("numpy.log10"));
        let points = linspace(r, [low, high, count, endpoint])?;
        points.fill(|at| {
            let x = r.call("numpy.power", &[r.float(10.0).to(ty), points.get(at)]) * sign;
            let is_last = at[0].eq(points.size() - 1) & endpoint.truth();
            x.unless(is_last, stop).unless(at[0].eq(0), start)
        });
        Ok(points.expr())
    });
}

/// Each window is a function of a position from -1 to 1.
fn install_windows(registry: &mut Registry) {
    type Window = for<'r> fn(Expr<'r>) -> Expr<'r>;
    fn cosine(x: Expr<'_>, periods: f64) -> Expr<'_> {
        (x * (PI * periods)).apply("numpy.cos")
    }
    let windows: [(&str, Window); 4] = [
        ("numpy.bartlett", |x| -x.abs() + 1),
        ("numpy.hanning", |x| cosine(x, 1.0) * 0.5 + 0.5),
        ("numpy.hamming", |x| cosine(x, 1.0) * 0.46 + 0.54),
        ("numpy.blackman", |x| cosine(x, 1.0) * 0.5 + 0.42 + cosine(x, 2.0) * 0.08),
    ];
    for (function, height) in windows {
        define(registry, function, "M", move |r, [count]| window(r, count, height));
    }
    define(registry, "numpy.kaiser", "M, beta", |r, [count, beta]| {
        let bessel = |x| Expr::apply(x * beta.to(F64), "cuda.libdevice.cyl_bessel_i0");
        window(r, count, |x| bessel((-(x * x) + 1).sqrt()) / bessel(r.float(1.0)))
    });
}

fn window<'r>(
    r: &'r Context<'r>,
    count: Expr<'r>,
    height: impl Fn(Expr<'r>) -> Expr<'r>,
) -> Outcome<'r> {
    let count = count.integer("M")?.max(0);
    let position = |i| (i + i - count + 1) / (count - 1);
    Ok(r.build(&[count], |i| height(position(i[0])).unless(count.eq(1), 1)).expr())
}

/// A matrix that has ones where a comparison holds of the diagonal's number and `k`.
fn band<'r>(
    r: &'r Context<'r>,
    [rows, columns, k]: [Expr<'r>; 3],
    is_one: Comparison,
    element: &Type,
) -> Result<View<'r>, Rejection> {
    let shape = [rows.integer("N")?, columns.given().unwrap_or(rows).integer("M")?];
    let k = k.integer("k")?;
    Ok(r.build(&shape, |index| is_one(index[1] - index[0], k).cast(element)))
}

fn diagflat<'r>(r: &'r Context<'r>, [v, k]: [Expr<'r>; 2]) -> Outcome<'r> {
    let (vector, k) = (v.array()?.raveled(), k.integer("k")?);
    let side = vector.size() + k.abs();
    let result = r.build(&[side, side], |_| r.zero(vector.element()));
    r.range(0, vector.size(), |i| result.set(&[i - k.min(0), i + k.max(0)], vector.get(&[i])));
    Ok(result.expr())
}

fn fill_diagonal<'r>(r: &'r Context<'r>, [a, values]: [Expr<'r>; 2]) -> Outcome<'r> {
    let ndim = a.ty().require::<treadle_array::ArrayType>()?.ndim;
    if ndim < 2 {
        reject!("needs an array of at least 2 dimensions, not {}", a.ty());
    }
    let array = a.array()?;
    let values = at_least(r, &values.array()?, 1).copy_as(array.element()).raveled();
    let length = array.shape()[0].min(array.shape()[1]);
    if ndim > 2 {
        let is_cube = r.same_shape(array.shape(), &vec![length; ndim]);
        r.require(is_cube, "the axes must be of equal length, not {}", &[r.tuple(array.shape())]);
    }
    r.range(0, length.unless(values.size().eq(0), 0), |i| {
        array.set(&vec![i; ndim], values.get(&[i % values.size()]));
    });
    Ok(r.none())
}

pub(crate) fn linspace<'r>(
    r: &'r Context<'r>,
    [start, stop, count, endpoint]: [Expr<'r>; 4],
) -> Result<View<'r>, Rejection> {
    let ty = crate::quantiles::inexact(*r.result_type(&[start, stop])?.require()?);
    let (start, stop, count, endpoint) =
        (start.to(ty), stop.to(ty), count.integer("num")?, endpoint.truth());
    let step = (stop - start) / (count - endpoint.to(I64)).max(1).to(ty);
    Ok(r.build(&[count], |index| {
        let i = index[0];
        (i.to(ty) * step + start).unless(endpoint & i.gt(0) & i.eq(count - 1), stop)
    }))
}
