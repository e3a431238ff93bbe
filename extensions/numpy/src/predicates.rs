//! Element-wise functions that are not ufuncs, such as `isclose` and `nan_to_num`, and the
//! comparisons of whole arrays.

use std::f64::consts::PI;

use treadle_array::ArrayType;
use treadle_builtins::NumberType::{self, F16, F32};
use treadle_core::prelude::*;

use crate::quantiles::inexact;
use crate::routine::{Context, Expr, Outcome, define, define_if};

pub(crate) fn install(registry: &mut Registry) {
    const CLOSE: &str = "a, b, rtol=1e-5, atol=1e-8, equal_nan=False";
    define(registry, "numpy.isclose", CLOSE, |r, [a, b, rtol, atol, equal_nan]| {
        let (a, b) = (a.array_or_scalar()?, b.array_or_scalar()?);
        let ty = inexact(*r.result_type(&[a, b])?.require()?);
        r.map([a, b, rtol, atol], |[a, b, rtol, atol]| {
            let (a, b, [rtol, atol]) = (a.to(ty), b.to(ty), [rtol, atol].map(|x| x.to(ty.real())));
            let is_near = (a - b).abs().le(atol + rtol * b.abs()) & b.apply("numpy.isfinite");
            is_near | a.eq(b) | (equal_nan.truth() & a.is_nan() & b.is_nan())
        })
    });
    define(registry, "numpy.allclose", CLOSE, |r, arguments: [_; 5]| {
        let close = r.call("numpy.isclose", &arguments);
        Ok(if close.is_array_like() { close.apply("numpy.all") } else { close })
    });
    define(registry, "numpy.array_equal", "a1, a2, equal_nan=False", array_equal);
    let parameters = "x, copy=True, nan=0.0, posinf=None, neginf=None";
    define(registry, "numpy.nan_to_num", parameters, nan_to_num);
    for (function, infinity) in
        [("numpy.isposinf", f64::INFINITY), ("numpy.isneginf", -f64::INFINITY)]
    {
        define(registry, function, "x", move |r, [x]| {
            if x.array_or_scalar()?.number()?.is_complex() {
                reject!("takes real numbers");
            }
            r.map([x], |[x]| x.eq(infinity))
        });
    }
    define(registry, "numpy.iscomplex", "x", |r, [x]| r.map([x], |[x]| x.imag().ne(0)));
    define(registry, "numpy.isreal", "x", |r, [x]| r.map([x], |[x]| x.imag().eq(0)));
    define(registry, "numpy.sinc", "x", |r, [x]| {
        let ty = inexact(x.array_or_scalar()?.number()?);
        r.map([x], |[x]| {
            let angle = x.to(ty) * PI;
            (angle.apply("numpy.sin") / angle).unless(angle.eq(0), 1)
        })
    });
    define(registry, "numpy.asarray_chkfinite", "a, dtype=None", |r, [a, dtype]| {
        let array = r.call("numpy.asarray", &[a, dtype]).array()?;
        let is_finite = array.fold(r.bool(true), |all, x| all & x.apply("numpy.isfinite"));
        r.require(is_finite, "the array must not contain infinities or NaNs", &[]);
        Ok(array.expr())
    });
    install_type_tests(registry);
    install_array_forms(registry);
}

fn install_type_tests(registry: &mut Registry) {
    fn is_complex(ty: &Type) -> bool {
        let element = ty.get::<ArrayType>().map_or(ty, |array| &array.element);
        NumberType::of(element).is_some_and(NumberType::is_complex)
    }
    type Test = fn(&Compiler, &Operand) -> bool;
    let tests: [(&str, Test); 3] = [
        ("numpy.iscomplexobj", |_, x| is_complex(&x.ty)),
        ("numpy.isrealobj", |_, x| !is_complex(&x.ty)),
        ("numpy.isscalar", |compiler, x| x.as_str().is_some() || compiler.dtype(&x.ty).is_some()),
    ];
    for (function, test) in tests {
        registry.template([function], function, move |query| {
            let [x] = query.exactly()?;
            Ok(Signature::constant(Constant::Bool(test(query.typing.compiler, x))))
        });
    }
}

/// Extends functions of scalars to arrays, and gives arrays the methods that stand for ufuncs.
fn install_array_forms(registry: &mut Registry) {
    let of_array = |operands: &[Operand]| operands.first().is_some_and(|a| a.ty.is::<ArrayType>());
    let functions = "numpy.round numpy.around method.round";
    define_if(registry, functions, "a, decimals=None", of_array, |r, [a, decimals]| {
        r.map([a], |[x]| r.call("numpy.round", &[x, decimals]))
    });
    define_if(registry, "numpy.angle", "z", of_array, |r, [z]| {
        r.map([z], |[z]| z.apply("numpy.angle"))
    });
    define(registry, "method.conj method.conjugate", "a", |_, [a]| Ok(a.conj()));
    define(registry, "method.clip", "a, min=None, max=None", clip);
    let lacks_bound = |operands: &[Operand]| operands.iter().any(|bound| bound.ty.is_none());
    define_if(registry, "numpy.clip", "a, a_min, a_max", lacks_bound, clip);
}

fn clip<'r>(r: &'r Context<'r>, [a, low, high]: [Expr<'r>; 3]) -> Outcome<'r> {
    Ok(match (low.given(), high.given()) {
        (Some(low), Some(high)) => r.call("numpy.clip", &[a, low, high]),
        (Some(low), None) => r.call("numpy.maximum", &[a, low]),
        (None, Some(high)) => r.call("numpy.minimum", &[a, high]),
        (None, None) => a.apply("numpy.positive"),
    })
}

fn array_equal<'r>(r: &'r Context<'r>, [a, b, equal_nan]: [Expr<'r>; 3]) -> Outcome<'r> {
    let (a, b) = (a.array()?, b.array()?);
    if a.ndim() != b.ndim() {
        return Ok(r.bool(false));
    }
    let compare = || {
        r.fold_indices(a.shape(), r.bool(true), &|index, same| {
            let (x, y) = (a.get(index), b.get(index));
            same & (x.eq(y) | (equal_nan.truth() & x.is_nan() & y.is_nan()))
        })
    };
    Ok(r.choose(r.same_shape(a.shape(), b.shape()), compare, || r.bool(false)))
}

fn nan_to_num<'r>(r: &'r Context<'r>, [x, copy, nan, high, low]: [Expr<'r>; 5]) -> Outcome<'r> {
    let x = x.array_or_scalar()?;
    let ty = x.number()?;
    let largest = match ty.real() {
        F16 => 65504.0,
        F32 => f32::MAX.into(),
        _ => f64::MAX,
    };
    let [high, low] = [(high, largest), (low, -largest)]
        .map(|(given, default)| given.given().unwrap_or_else(|| r.float(default)));
    let fix_part = |x: Expr<'r>| {
        let infinity = f64::INFINITY;
        x.unless(x.is_nan(), nan).unless(x.eq(infinity), high).unless(x.eq(-infinity), low)
    };
    let fix = |x: Expr<'r>| match ty {
        _ if ty.is_whole() => x,
        _ if ty.is_float() => fix_part(x),
        _ => r.call("complex", &[fix_part(x.real()), fix_part(x.imag())]).to(ty),
    };
    if copy.flag("copy")? || !x.is_array_like() {
        return r.map([x], |[x]| fix(x));
    }
    let array = x.array()?;
    array.fill(|index| fix(array.get(index)));
    Ok(x)
}
