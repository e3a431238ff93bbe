//! The device functions. Each takes an array of states and the index of the one that it changes.

use std::f64::consts::TAU;

use treadle_builtins::NumberType::{self, *};
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, Number, formula};
use treadle_core::prelude::*;

use crate::generator::{JUMP, Word, seeded, step};

const FIELDS: [&str; 2] = ["s0", "s1"];

/// The least fraction above zero that 53 bits give.
const LEAST_FRACTION: f64 = 1.0 / (1_u64 << 53) as f64;

/// The greatest `float32` below one.
const BELOW_ONE: f64 = 1.0_f32.next_down() as f64;

/// Computes the next state and then any result from the two words of a state.
type Draw = for<'s> fn([Number<'s>; 2]) -> Vec<Number<'s>>;

const DRAWS: [(&str, Draw); 6] = [
    ("jump", |state| jump(state).into()),
    ("next", |state| draw(state, |bits| bits)),
    ("uniform_float32", |state| draw(state, unit_float32)),
    ("uniform_float64", |state| draw(state, |bits| fraction(bits, F64))),
    ("normal_float32", |state| normal(state, F32)),
    ("normal_float64", |state| normal(state, F64)),
];

pub(crate) fn install(registry: &mut Registry) {
    for (name, formula) in DRAWS {
        let function = format!("cuda.random.xoroshiro128p_{name}");
        let composite = move |c: &mut Composer<'_, '_>, arguments: &[Value]| {
            let [states, index] = exactly(arguments)?;
            let state = c.call(names::GETITEM, &[&states, &index])?;
            let words = [read(c, &state, FIELDS[0])?, read(c, &state, FIELDS[1])?];
            update(c, &state, &words, |words| formula([words[0], words[1]]))
        };
        composite::define(registry, &[&function], &format!("random.{name}"), composite)
            .keywords(&["states", "index"]);
    }
    composite::define(registry, &["cuda.random.init_xoroshiro128p_state"], "random.seed", seed)
        .keywords(&["states", "index", "seed"]);
    formula::define(registry, &["cuda.random.uint64_to_unit_float32"], |arguments| {
        Ok(vec![unit_float32(formula::exactly::<1>(arguments)?[0].require_real()?.cast(U64))])
    })
    .keywords(&["x"]);
    formula::define(registry, &["cuda.random.uint64_to_unit_float64"], |arguments| {
        Ok(vec![fraction(formula::exactly::<1>(arguments)?[0].require_real()?.cast(U64), F64)])
    })
    .keywords(&["x"]);
}

fn seed(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [states, index, seed] = exactly(arguments)?;
    let (state, seed) = (c.call(names::GETITEM, &[&states, &index])?, c.convert(&seed, &U64.ty())?);
    update(c, &state, &[seed], |seed| seeded(seed[0]).into())
}

fn read(c: &mut Composer<'_, '_>, state: &Value, field: &str) -> Composed {
    let name = c.constant(Constant::Str(field.into()))?;
    let word = c.call(names::GETITEM, &[state, &name]).ok().filter(|word| word.ty == U64.ty());
    let problem = || format!("a state must be a record of xoroshiro128p_dtype, not {}", state.ty);
    Ok(word.ok_or_else(problem)?)
}

/// Stores the first two results of a formula in a state, and gives the third if there is one.
fn update(
    c: &mut Composer<'_, '_>,
    state: &Value,
    inputs: &[Value],
    compute: impl for<'s> Fn(&[Number<'s>]) -> Vec<Number<'s>>,
) -> Composed {
    let operands: Vec<_> = inputs.iter().map(Value::operand).collect();
    let ty =
        formula::rehearse(c.typing, &operands, |all| Ok(compute(&formula::required(all)?)))?.ty;
    let results = c.write(&ty, |b| {
        Ok(formula::lower(b, inputs, |all| Ok(compute(&formula::required(all)?)))?.registers)
    })?;
    let mut results = c.members(&results)?.into_iter();
    for (field, word) in FIELDS.into_iter().zip(&mut results) {
        let name = c.constant(Constant::Str(field.into()))?;
        c.call(names::SETITEM, &[state, &name, &word])?;
    }
    Ok(results.next().unwrap_or_else(Value::none))
}

fn output([low, high]: [Number<'_>; 2]) -> Number<'_> {
    low + high
}

fn draw<'s>(state: [Number<'s>; 2], result: impl Fn(Number<'s>) -> Number<'s>) -> Vec<Number<'s>> {
    let [low, high] = step(state);
    vec![low, high, result(output(state))]
}

/// The top 53 bits as a fraction. As a `float32` it may be rounded up to one.
fn fraction(bits: Number<'_>, ty: NumberType) -> Number<'_> {
    bits.shift_right(11).cast(ty) * LEAST_FRACTION
}

fn unit_float32(bits: Number<'_>) -> Number<'_> {
    let rounded = fraction(bits, F32);
    rounded.min(rounded.constant(BELOW_ONE))
}

/// The Box-Muller transform. Numba draws both fractions as `float32`, whatever the result's type.
fn normal(state: [Number<'_>; 2], ty: NumberType) -> Vec<Number<'_>> {
    let second = step(state);
    let [radial, angular] = [state, second].map(|state| fraction(output(state), F32));
    // The logarithm of zero would make the result infinite.
    let radial = radial.max(radial.constant(LEAST_FRACTION));
    let radius = (radial.library("log", &[]).cast(ty) * -2.0).sqrt();
    let [low, high] = step(second);
    vec![low, high, radius * (angular.cast(ty) * TAU).library("cos", &[])]
}

/// The state 2^64 steps on: the sum of those of the next 128 that the polynomial selects.
fn jump([low, high]: [Number<'_>; 2]) -> [Number<'_>; 2] {
    let zero = low.constant(0);
    let [first, second] = JUMP.map(|bits| zero.plus(bits));
    let [.., sum_low, sum_high] = Number::repeat(
        [zero, low, high, zero, zero],
        |[power, ..]| power.lt(128),
        |[power, low, high, sum_low, sum_high]| {
            let is_selected = (power.lt(64).select(first, second) >> (power & 63) & 1).ne(0);
            let [next_low, next_high] = step([low, high]);
            let sum_low = is_selected.select(sum_low ^ low, sum_low);
            let sum_high = is_selected.select(sum_high ^ high, sum_high);
            [power + 1, next_low, next_high, sum_low, sum_high]
        },
    );
    [sum_low, sum_high]
}
