//! The functions that compiled code needs and the C library lacks.

#![allow(unsafe_code)]

use std::f64::consts::{FRAC_2_SQRT_PI, PI};
use std::ffi::c_void;
use std::ops::{Div, Rem};

use half::{bf16, f16};

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

/// Enough steps for each Newton iteration here to converge from its first guess.
const NEWTON_STEPS: usize = 6;

/// Every function, with its symbol. Those of libdevice keep their names.
pub const FUNCTIONS: [(&str, *const c_void); 22] = [
    ("__nv_sinpi", sinpi as _),
    ("__nv_cospi", cospi as _),
    ("__nv_erfinv", erfinv as _),
    ("__nv_erfcinv", erfcinv as _),
    ("__nv_erfcx", erfcx as _),
    ("__nv_cyl_bessel_i0", bessel_i::<0> as _),
    ("__nv_cyl_bessel_i1", bessel_i::<1> as _),
    ("__nv_norm", norm::<f64> as _),
    ("__nv_normf", norm::<f32> as _),
    ("__nv_mul64hi", mul64hi as _),
    ("__nv_umul64hi", umul64hi as _),
    ("__nv_byte_perm", byte_perm as _),
    // LLVM calls these where the processor has no instruction.
    ("__truncdfhf2", to_half::<f64> as _),
    ("__truncsfhf2", to_half::<f32> as _),
    ("__extendhfsf2", half_to_single as _),
    ("__extendhfdf2", half_to_double as _),
    ("__truncdfbf2", to_bfloat::<f64> as _),
    ("__truncsfbf2", to_bfloat::<f32> as _),
    // The closed form of a loop can need 128 bits.
    ("__divti3", quotient::<i128> as _),
    ("__udivti3", quotient::<u128> as _),
    ("__modti3", remainder::<i128> as _),
    ("__umodti3", remainder::<u128> as _),
];

extern "C" fn quotient<T: Div<Output = T>>(a: T, b: T) -> T {
    a / b
}

extern "C" fn remainder<T: Rem<Output = T>>(a: T, b: T) -> T {
    a % b
}

/// The symbol of the function of libdevice with this name, less `__nv_`, if it is here.
pub fn symbol(name: &str) -> Option<&'static str> {
    let mut symbols = FUNCTIONS.into_iter().map(|(symbol, _)| symbol);
    symbols.find(|symbol| symbol.strip_prefix("__nv_") == Some(name))
}

/// `sin(π(x + quarter_turns / 2))`. The reduction to within a quarter of zero is exact.
fn sine_of_half_turns(x: f64, quarter_turns: i64) -> f64 {
    let x = x % 2.0;
    let nearest = (2.0 * x).round();
    let angle = PI * (x - nearest / 2.0);
    match (nearest as i64 + quarter_turns).rem_euclid(4) {
        0 => angle.sin(),
        1 => angle.cos(),
        2 => -angle.sin(),
        _ => -angle.cos(),
    }
}

extern "C" fn sinpi(x: f64) -> f64 {
    let sine = sine_of_half_turns(x, 0);
    if sine == 0.0 { sine.copysign(x) } else { sine }
}

extern "C" fn cospi(x: f64) -> f64 {
    sine_of_half_turns(x, 1) + 0.0
}

extern "C" fn erfcx(x: f64) -> f64 {
    if x > 25.0 {
        // `erfc` is about to underflow, and the asymptotic series is exact to a double.
        let series = (1..=8).rev().fold(1.0, |sum, k| 1.0 - (f64::from(k) - 0.5) / x / x * sum);
        return series * FRAC_2_SQRT_PI / 2.0 / x;
    }
    let square = x * x;
    let lost = if square.is_finite() { x.mul_add(x, -square) } else { 0.0 };
    square.exp() * (1.0 + lost) * erfc(x)
}

extern "C" fn erfinv(y: f64) -> f64 {
    if y.abs() > 0.5 {
        return erfcinv(1.0 - y.abs()).copysign(y);
    }
    let step = |x: f64, _| x - (erf(x) - y) * (x * x).exp() / FRAC_2_SQRT_PI;
    (0..NEWTON_STEPS).fold(y / FRAC_2_SQRT_PI, step)
}

extern "C" fn erfcinv(y: f64) -> f64 {
    match y {
        0.0 => f64::INFINITY,
        0.5..=1.5 => erfinv(1.0 - y),
        1.5.. => -erfcinv(2.0 - y),
        // Solves `ln(erfc(x)) = ln(y)`, which holds up where `erfc` underflows.
        _ => (0..NEWTON_STEPS).fold((-y.ln()).sqrt(), |x, _| {
            let scaled = erfcx(x);
            x + (scaled.ln() - x.mul_add(x, y.ln())) * scaled / FRAC_2_SQRT_PI
        }),
    }
}

/// The modified Bessel function of order 0 or 1, by its power series, whose terms never cancel.
extern "C" fn bessel_i<const ORDER: i32>(x: f64) -> f64 {
    let half = x / 2.0;
    let mut term = half.powi(ORDER);
    let mut sum = term;
    for k in 1.. {
        term *= half * half / f64::from(k * (k + ORDER));
        sum += term;
        if !sum.is_finite() || term.abs() <= sum.abs() * f64::EPSILON / 4.0 {
            break;
        }
    }
    sum
}

unsafe extern "C" fn norm<T: Copy + Into<f64>>(count: i32, items: *const T) -> f64 {
    // SAFETY: the kernel passes an array of that many items.
    let item = |index: i32| unsafe { items.offset(index as isize).read_unaligned() };
    (0..count).fold(0.0, |norm, index| norm.hypot(item(index).into()))
}

extern "C" fn mul64hi(a: i64, b: i64) -> i64 {
    ((i128::from(a) * i128::from(b)) >> 64) as i64
}

extern "C" fn umul64hi(a: u64, b: u64) -> u64 {
    ((u128::from(a) * u128::from(b)) >> 64) as u64
}

extern "C" fn byte_perm(low: u32, high: u32, selector: u32) -> u32 {
    let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
    u32::from_le_bytes([0, 4, 8, 12].map(|shift| bytes[(selector >> shift & 7) as usize]))
}

/// Rounding to odd first keeps a second rounding from going the wrong way at a tie.
fn round_to_odd(x: f64) -> f32 {
    let nearest = x as f32;
    let inexact = f64::from(nearest) != x && nearest.is_finite();
    let toward_zero = nearest.to_bits() - u32::from(inexact && f64::from(nearest).abs() > x.abs());
    f32::from_bits(toward_zero | u32::from(inexact))
}

/// A half travels in the low bits of the register that would hold a single.
extern "C" fn to_half<T: Into<f64>>(x: T) -> f32 {
    f32::from_bits(f16::from_f32(round_to_odd(x.into())).to_bits().into())
}

/// As [`to_half`], for a `bf16`.
extern "C" fn to_bfloat<T: Into<f64>>(x: T) -> f32 {
    f32::from_bits(bf16::from_f32(round_to_odd(x.into())).to_bits().into())
}

extern "C" fn half_to_single(half: f32) -> f32 {
    f16::from_bits(half.to_bits() as u16).to_f32()
}

extern "C" fn half_to_double(half: f32) -> f64 {
    half_to_single(half).into()
}
