//! Ufuncs on scalars, with NumPy's types: the sum of two `int32` is an `int32`.

use std::f64::consts::{LN_2, PI};

use treadle_builtins::NumberType::*;
use treadle_builtins::formula::{self, Outcome, Outcomes, exactly};
use treadle_builtins::{Number, RELATIONS};
use treadle_cmath::{Function, functions as complex};
use treadle_core::prelude::*;

use crate::elementwise;

type Unary = for<'s> fn(Number<'s>) -> Outcome<'s>;
type Binary = for<'s> fn(Number<'s>, Number<'s>) -> Outcome<'s>;

/// Ufuncs with the function of libdevice for real numbers, and the formula for complex ones.
const ANALYTIC: [(&str, &str, Function); 19] = [
    ("sin", "sin", complex::sin),
    ("cos", "cos", complex::cos),
    ("tan", "tan", complex::tan),
    ("arcsin asin", "asin", complex::asin),
    ("arccos acos", "acos", complex::acos),
    ("arctan atan", "atan", complex::atan),
    ("sinh", "sinh", complex::sinh),
    ("cosh", "cosh", complex::cosh),
    ("tanh", "tanh", complex::tanh),
    ("arcsinh asinh", "asinh", complex::asinh),
    ("arccosh acosh", "acosh", complex::acosh),
    ("arctanh atanh", "atanh", complex::atanh),
    ("exp", "exp", complex::exp),
    ("exp2", "exp2", |z| complex::exp(complex::scaled(z, z.real().constant(LN_2)))),
    ("expm1", "expm1", expm1),
    ("log", "log", complex::log),
    ("log2", "log2", |z| complex::scaled(complex::log(z), z.real().constant(1.0 / LN_2))),
    ("log10", "log10", complex::log10),
    ("log1p", "log1p", |z| complex::log(z + 1)),
];

const UNARY: [(&str, Unary); 24] = [
    ("negative", |x| Ok(-numeric([x])[0])),
    ("positive", |x| Ok(x)),
    ("absolute abs", |x| Ok(x.abs())),
    ("fabs", |x| Ok(real([x])?[0].abs())),
    ("conjugate conj", |x| Ok(x.conjugate())),
    ("square", |x| Ok(numeric([x]).map(|x| x * x)[0])),
    ("reciprocal", reciprocal),
    ("sign", |x| Ok(sign(numeric([x])[0]))),
    ("sqrt", |x| {
        Ok(inexact([x]).map(|x| if x.ty.is_complex() { complex::sqrt(x) } else { x.sqrt() })[0])
    }),
    ("cbrt", |x| Ok(real([x])?[0].library("cbrt", &[]))),
    ("floor", |x| rounded(x, FloatOp::Floor)),
    ("ceil", |x| rounded(x, FloatOp::Ceil)),
    ("trunc fix", |x| rounded(x, FloatOp::Trunc)),
    ("rint", |x| Ok(partwise(inexact([x])[0], |part| part.float(FloatOp::RoundEven, &[])))),
    ("degrees rad2deg", |x| Ok(real([x])?[0] * (180.0 / PI))),
    ("radians deg2rad", |x| Ok(real([x])?[0] * (PI / 180.0))),
    ("isnan", |x| Ok(x.is_nan())),
    ("isinf", |x| Ok(x.is_infinite())),
    ("isfinite", |x| Ok(x.is_finite())),
    ("signbit", |x| Ok(real([x])?.map(|x| x.constant(1).copysign(x).lt(0))[0])),
    ("spacing", |x| {
        let [x] = real([x])?;
        let x = x.unless(x.eq(0), 0);
        let further = (x.view(x.ty.unsigned()) + 1).view(x.ty);
        Ok((further - x).unless(!x.is_finite(), f64::NAN))
    }),
    ("logical_not", |x| Ok(!x.cast(Bool))),
    ("invert bitwise_not bitwise_invert", |x| Ok(!x.require_whole()?)),
    ("bitwise_count", |x| Ok(x.require_whole()?.bit_count().cast(U8))),
];

const BINARY: [(&str, Binary); 31] = [
    ("add", |a, b| with(promoted([a, b]), |a, b| if a.ty == Bool { a | b } else { a + b })),
    ("subtract", |a, b| with(Ok(numeric([a, b])), |a, b| a - b)),
    ("multiply", |a, b| with(promoted([a, b]), |a, b| a * b)),
    ("divide true_divide", |a, b| with(Ok(Number::inexact([a, b])), |a, b| a / b)),
    ("floor_divide", |a, b| with(ordered([a, b]), |a, b| a.divmod(b).0)),
    ("remainder mod", |a, b| with(ordered([a, b]), |a, b| a % b)),
    ("fmod", |a, b| with(ordered([a, b]), fmod)),
    ("power pow", |a, b| Ok(power(numeric([a, b])[0], b))),
    ("float_power", |a, b| Ok(power(a.cast(a.ty.promote(b.ty).promote(F64)), b))),
    ("gcd", |a, b| with(whole(numeric([a, b])), Number::gcd)),
    ("lcm", |a, b| with(whole(numeric([a, b])), Number::lcm)),
    ("maximum", |a, b| with(promoted([a, b]), |a, b| (a.ge(b) | a.is_nan()).select(a, b))),
    ("minimum", |a, b| with(promoted([a, b]), |a, b| (a.le(b) | a.is_nan()).select(a, b))),
    ("fmax", |a, b| with(promoted([a, b]), |a, b| (a.ge(b) | b.is_nan()).select(a, b))),
    ("fmin", |a, b| with(promoted([a, b]), |a, b| (a.le(b) | b.is_nan()).select(a, b))),
    ("arctan2 atan2", |a, b| with(real([a, b]), |a, b| a.library("atan2", &[b]))),
    ("hypot", |a, b| with(real([a, b]), |a, b| a.library("hypot", &[b]))),
    ("copysign", |a, b| with(real([a, b]), Number::copysign)),
    ("nextafter", |a, b| with(real([a, b]), nextafter)),
    ("heaviside", |a, b| {
        with(real([a, b]), |x, at_zero| sign(x).unless(x.lt(0), 0).unless(x.eq(0), at_zero))
    }),
    ("logaddexp", |a, b| with(real([a, b]), |a, b| log_of_sum(a, b, "exp", 1.0))),
    ("logaddexp2", |a, b| with(real([a, b]), |a, b| log_of_sum(a, b, "exp2", 1.0 / LN_2))),
    ("ldexp", |x, exponent| Ok(real([x])?[0].ldexp(exponent.require_whole()?))),
    ("logical_and", |a, b| Ok(a.cast(Bool) & b.cast(Bool))),
    ("logical_or", |a, b| Ok(a.cast(Bool) | b.cast(Bool))),
    ("logical_xor", |a, b| Ok(a.cast(Bool) ^ b.cast(Bool))),
    ("bitwise_and", |a, b| with(whole([a, b]), |a, b| a & b)),
    ("bitwise_or", |a, b| with(whole([a, b]), |a, b| a | b)),
    ("bitwise_xor", |a, b| with(whole([a, b]), |a, b| a ^ b)),
    ("left_shift bitwise_left_shift", |a, b| with(whole(numeric([a, b])), |a, b| a << b)),
    ("right_shift bitwise_right_shift", |a, b| with(whole(numeric([a, b])), |a, b| a >> b)),
];

pub(crate) fn install(registry: &mut Registry) {
    for (names, of_real, of_complex) in ANALYTIC {
        ufunc(registry, names, 1, move |[x]| {
            let [x] = inexact([x]);
            Ok(vec![if x.ty.is_complex() { of_complex(x) } else { x.library(of_real, &[]) }])
        });
    }
    for (names, formula) in UNARY {
        ufunc(registry, names, 1, move |[x]| Ok(vec![formula(x)?]));
    }
    for (names, formula) in BINARY {
        ufunc(registry, names, 1, move |[a, b]| Ok(vec![formula(a, b)?]));
    }
    for (operator, name) in treadle_array::operators::all() {
        if let Some(&(_, relation)) = RELATIONS.iter().find(|(own, _)| *own == operator) {
            let name = name.trim_start_matches("numpy.");
            ufunc(registry, name, 1, move |[a, b]| Ok(vec![a.compare_mixed(relation, b)]));
        }
    }
    ufunc(registry, "modf", 2, |x: [_; 1]| Ok(real(x)?[0].modf().into()));
    ufunc(registry, "frexp", 2, |x: [_; 1]| Ok(real(x)?[0].frexp().into()));
    ufunc(registry, "divmod", 2, |both| {
        ordered(both).map(|[a, b]| <[_; 2]>::from(a.divmod(b)).into())
    });
    ufunc(registry, "clip", 1, |all| {
        let [x, low, high] = ordered(all)?;
        Ok(vec![x.unless(x.lt(low), low).unless(x.gt(high) | low.gt(high), high)])
    });
    install_functions(registry);
}

/// The functions of scalars that are not ufuncs.
fn install_functions(registry: &mut Registry) {
    for name in ["real", "imag"] {
        registry.constant(&format!("numpy.{name}"), Constant::symbol(&keys::attribute(name)));
    }
    formula::unary(registry, &["numpy.angle"], |z| Ok(inexact([z])[0].phase()));
    formula::define(registry, &["numpy.where"], |arguments| {
        let [condition, yes, no] = exactly(arguments)?;
        let [yes, no] = Number::promoted([yes, no]);
        Ok(vec![condition.cast(Bool).select(yes, no)])
    });
    let round = formula::define(registry, &["numpy.round", "numpy.around"], |arguments| {
        let [x] = exactly(&arguments[..1])?;
        Ok(vec![match arguments[1].map(Number::require_whole).transpose()? {
            Some(digits) if x.ty.is_whole() => x.unless(digits.lt(0), x.round_to(digits)),
            Some(digits) => partwise(x, |part| part.round_to(digits)),
            None if x.ty.is_whole() => x,
            None => partwise(x, |part| part.float(FloatOp::RoundEven, &[])),
        }])
    });
    round.keywords(&["a", "decimals"]);
}

/// Registers a ufunc of `N` inputs under the first of some names, and the others as its aliases.
fn ufunc<const N: usize>(
    registry: &mut Registry,
    names: &str,
    outputs: usize,
    scalar: impl Fn([Number<'_>; N]) -> Outcomes<'_> + Send + Sync + 'static,
) {
    let names: Vec<_> = names.split(' ').map(|name| format!("numpy.{name}")).collect();
    formula::define(registry, &[&names[0]], move |arguments| scalar(exactly(arguments)?));
    elementwise::install(registry, &names[0], N, outputs);
    for alias in &names[1..] {
        registry.constant(alias, Constant::symbol(&names[0]));
    }
}

type Operands<'s, const N: usize> = Result<[Number<'s>; N], Rejection>;

fn with<'s>(
    both: Operands<'s, 2>,
    formula: impl Fn(Number<'s>, Number<'s>) -> Number<'s>,
) -> Outcome<'s> {
    both.map(|[a, b]| formula(a, b))
}

fn promoted<const N: usize>(numbers: [Number<'_>; N]) -> Operands<'_, N> {
    Ok(Number::promoted(numbers))
}

/// Promoted, with booleans as `int8`.
fn numeric<const N: usize>(numbers: [Number<'_>; N]) -> [Number<'_>; N] {
    Number::promoted(numbers).map(|x| if x.ty == Bool { x.cast(I8) } else { x })
}

fn ordered<const N: usize>(numbers: [Number<'_>; N]) -> Operands<'_, N> {
    let numbers = numeric(numbers);
    numbers[0].require_real().map(|_| numbers)
}

fn whole<const N: usize>(numbers: [Number<'_>; N]) -> Operands<'_, N> {
    let numbers = Number::promoted(numbers);
    numbers[0].require_whole().map(|_| numbers)
}

/// Promoted, with integers as the least of `float32` and `float64` that they fit in.
fn inexact<const N: usize>(numbers: [Number<'_>; N]) -> [Number<'_>; N] {
    Number::promoted(numbers).map(|x| if x.ty.is_whole() { x.cast(x.ty.promote(F32)) } else { x })
}

fn real<const N: usize>(numbers: [Number<'_>; N]) -> Operands<'_, N> {
    ordered(inexact(numbers))
}

fn partwise<'s>(x: Number<'s>, formula: impl Fn(Number<'s>) -> Number<'s>) -> Number<'s> {
    if x.ty.is_complex() {
        Number::complex(formula(x.real()), formula(x.imag()))
    } else {
        formula(x)
    }
}

fn rounded(x: Number<'_>, direction: FloatOp) -> Outcome<'_> {
    Ok(if x.require_real()?.ty.is_whole() { x } else { x.float(direction, &[]) })
}

fn reciprocal(x: Number<'_>) -> Outcome<'_> {
    let [x] = numeric([x]);
    Ok(if x.ty.is_whole() { x.abs().eq(1).select(x, 0) } else { 1.0 / x })
}

fn sign(x: Number<'_>) -> Number<'_> {
    if x.ty.is_complex() {
        return partwise(x, |part| part / x.abs()).unless(x.eq(0), 0);
    }
    x.unless(x.gt(0), 1).unless(x.lt(0), -1).unless(x.eq(0), 0)
}

fn expm1(z: Number<'_>) -> Number<'_> {
    let (x, y) = z.parts();
    let half_sine = (y * 0.5).library("sin", &[]);
    let real = x.library("expm1", &[]) * y.library("cos", &[]) - half_sine * half_sine * 2;
    Number::complex(real, x.library("exp", &[]) * y.library("sin", &[]))
}

/// The remainder with the sign of the dividend.
fn fmod<'s>(a: Number<'s>, b: Number<'s>) -> Number<'s> {
    if a.ty.is_float() {
        return a.library("fmod", &[b]);
    }
    let rest = (a.unsigned_abs() % b.unsigned_abs()).view(a.ty);
    rest.unless(a.lt(0), -rest)
}

fn power<'s>(base: Number<'s>, exponent: Number<'s>) -> Number<'s> {
    base.pow(if exponent.ty.is_whole() { exponent } else { exponent.cast(base.ty) })
}

/// libdevice has none for `float16`, so this steps through the bits.
fn nextafter<'s>(x: Number<'s>, goal: Number<'s>) -> Number<'s> {
    let bits = x.view(x.ty.unsigned());
    let stepped = (x.lt(goal) ^ x.lt(0)).select(bits + 1, bits - 1).view(x.ty);
    let least = bits.constant(1).view(x.ty).copysign(goal);
    stepped
        .unless(x.eq(0), least)
        .unless(x.eq(goal), goal)
        .unless(x.is_nan() | goal.is_nan(), f64::NAN)
}

/// `log(exp(a) + exp(b))` for some exponential, whose logarithm is `scale` times the natural one.
fn log_of_sum<'s>(a: Number<'s>, b: Number<'s>, exp: &str, scale: f64) -> Number<'s> {
    let gap = (a - b).abs().unless(a.eq(b), 0);
    a.max(b) + (-gap).library(exp, &[]).library("log1p", &[]) * scale
}
