//! Python's builtin functions on numbers, and the attributes and methods of numbers.

use treadle_core::prelude::*;

use super::Number;
use super::NumberType::{self, *};
use super::casts::warn_if_integers_become_floats;
use super::formula::{self, Outcomes, define, exactly, required, unary};

pub(super) fn install(registry: &mut Registry) {
    unary(registry, &[names::BOOL], |x| Ok(x.cast(Bool)));
    unary(registry, &["int"], |x| {
        Ok(if x.require_real()?.ty.is_integer() { x } else { x.cast(I64) })
    });
    unary(registry, &["float"], |x| Ok(Number::inexact([x.require_real()?])[0]));
    registry.template(["float"], "float.parse", |query| {
        let [text] = query.exactly()?;
        let text = text.as_str().ok_or_else(|| Rejection::Mismatch("string", text.ty.clone()))?;
        let value = text.trim().parse().map_err(|_| format!("{text:?} is not a float"))?;
        Ok(Signature::constant(Constant::Float(value)))
    });
    define(registry, &["complex"], complex).keywords(&["real", "imag"]);
    unary(registry, &["abs"], |x| Ok(if x.ty == Bool { x.cast(I8) } else { x.abs() }));
    define_extreme(registry, "min", |a, b| a.min(b));
    define_extreme(registry, "max", |a, b| a.max(b));
    define(registry, &["round"], round).keywords(&["number", "ndigits"]);
    unary(registry, &[&keys::attribute("real")], |x| Ok(x.real()));
    unary(registry, &[&keys::attribute("imag")], |x| Ok(x.imag()));
    unary(registry, &[&keys::method("conjugate")], |x| Ok(x.conjugate()));
    unary(registry, &[&keys::method("item")], |x| Ok(x));
    unary(registry, &[&keys::method("is_integer")], |x| {
        let [x] = Number::inexact([x.require_real()?]);
        Ok((x - x.float(FloatOp::Trunc, &[])).eq(0))
    });
    unary(registry, &[&keys::method("bit_count")], |x| Ok(x.require_whole()?.bit_count()));
    unary(registry, &[&keys::method("bit_length")], |x| {
        let bits = x.require_whole()?.unsigned_abs().cast(U64);
        Ok([1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, by| bits | bits >> by).bit_count())
    });
}

fn complex<'s>(arguments: &[Option<Number<'s>>]) -> Outcomes<'s> {
    let numbers = required(&arguments[..1 + usize::from(arguments[1].is_some())])?;
    let part = match Number::common_type(&numbers, NumberType::promote).real() {
        F16 | F32 => F32,
        _ => F64,
    };
    let (real, imag) = numbers[0].cast(part.promote(C64)).parts();
    Ok(vec![match numbers[..] {
        [first, second] if first.ty.is_complex() || second.ty.is_complex() => {
            Number::complex(real - second.imag().cast(part), imag + second.cast(part))
        }
        [_, second] => Number::complex(real, second.cast(part)),
        _ => Number::complex(real, imag),
    }])
}

fn define_extreme(
    registry: &mut Registry,
    function: &str,
    pick: for<'s> fn(Number<'s>, Number<'s>) -> Number<'s>,
) {
    let template = move |query: &Query<'_>| {
        let Query { typing, arguments, .. } = *query;
        let types: Option<Vec<_>> = arguments.iter().map(|a| NumberType::of(&a.ty)).collect();
        if let Some(types) = types.filter(|types| types.contains(&U64)) {
            let result = formula::rehearse(typing, arguments, |all| extreme(all, pick))?;
            warn_if_integers_become_floats(typing, &types, *result.require()?);
        }
        formula::signature(typing, arguments, |numbers| extreme(numbers, pick))
    };
    registry.define([function], &format!("number.{function}"), template, move |b, call| {
        formula::lower(b, call, |numbers| extreme(numbers, pick))
    });
}

fn extreme<'s>(
    arguments: &[Option<Number<'s>>],
    pick: fn(Number<'s>, Number<'s>) -> Number<'s>,
) -> Outcomes<'s> {
    let numbers = required(arguments)?;
    if numbers.len() < 2 {
        return Err(Rejection::Arity(2, numbers.len()));
    }
    let ty = Number::common_type(&numbers, NumberType::promote);
    let first = numbers[0].cast(ty).require_real()?;
    Ok(vec![numbers[1..].iter().fold(first, |best, next| pick(best, next.cast(ty)))])
}

fn round<'s>(arguments: &[Option<Number<'s>>]) -> Outcomes<'s> {
    let [x] = exactly(&arguments[..1])?;
    Ok(vec![match (x.require_real()?, arguments[1]) {
        (x, Some(digits)) => Number::inexact([x])[0].round_to(digits.require_whole()?),
        (x, None) if x.ty.is_whole() => x.cast(I64),
        (x, None) => x.float(FloatOp::RoundEven, &[]).cast(I64),
    }])
}

impl Number<'_> {
    /// How many bits are set in the magnitude of an integer, as an `int64`.
    pub fn bit_count(self) -> Self {
        let bits = self.unsigned_abs().cast(U64).register();
        let count = GenericOp::new("llvm.intr.ctpop").result(Scalar::I64).effects(Effects::Pure);
        self.write(I64, |w| match bits.bits() {
            Some(known) => Register::int(Scalar::I64, known.count_ones().into()),
            None => w.generic(count, &[bits])[0],
        })
    }

    /// A float rounded to some decimal digits, which are left of the point if negative.
    pub fn round_to(self, digits: Self) -> Self {
        /// Ten to this power is the greatest that a double holds exactly.
        const EXACT_DIGITS: i64 = 22;
        let (x, digits) = (self.cast(F64), digits.cast(I64));
        let ten_to = |count: Self| x.constant(10).pow(count.min(400));
        let nearest = |y: Self| y.float(FloatOp::RoundEven, &[]);
        let right_of_point = || {
            let first = digits.min(EXACT_DIGITS);
            let (low, high) = (ten_to(first), ten_to(digits - first));
            let scaled = x * low * high;
            // A product that only rounding has made a tie goes the way of the exact one.
            let error = (x * high).float(FloatOp::MulAdd, &[low, -scaled]);
            let is_false_tie = (scaled - nearest(scaled)).abs().eq(0.5) & error.ne(0);
            let whole =
                nearest(scaled).unless(is_false_tie, scaled + x.constant(0.5).copysign(error));
            let has_no_fraction = !scaled.abs().lt((1_u64 << f64::MANTISSA_DIGITS) as f64);
            (whole / high / low).copysign(x).unless(has_no_fraction, x)
        };
        let left_of_point = || {
            let unit = ten_to(digits.unsigned_abs());
            let whole = nearest(x / unit);
            (whole * unit).unless(whole.eq(0), whole).unless(x.is_infinite(), x)
        };
        digits.ge(0).branch(F64, right_of_point, left_of_point).cast(self.ty)
    }
}
