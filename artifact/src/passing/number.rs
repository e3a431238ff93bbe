//! Converts a host's number to an argument's type. A float may be rounded, but nothing wraps or is
//! truncated: an integer must be in range, and no kind becomes a narrower one.

use half::f16;
use treadle_runtime::{DType, HostValue, word_of};

/// A number of any width.
#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Real(f64),
    Complex(f64, f64),
}

/// The words of a value as a scalar of this type, if it can be one.
pub(super) fn words(dtype: &DType, value: &HostValue) -> Option<Vec<u64>> {
    let number = match *value {
        HostValue::Scalar(ref own, ref bytes) if own == dtype => return read(own, bytes),
        HostValue::Scalar(ref own, ref bytes) => decode(own, &read(own, bytes)?)?,
        HostValue::Bool(value) => Number::Whole(value.into()),
        HostValue::Int(value) => Number::Whole(value),
        HostValue::Float(value) => Number::Real(value),
        HostValue::Complex(real, imaginary) => Number::Complex(real, imaginary),
        _ => return None,
    };
    encode(dtype, number)
}

fn read(dtype: &DType, bytes: &[u8]) -> Option<Vec<u64>> {
    let width = if matches!(dtype, DType::Complex(_)) { dtype.size() / 2 } else { dtype.size() };
    let fits = (1..=8).contains(&width) && bytes.len() == dtype.size();
    fits.then(|| bytes.chunks(width).map(word_of).collect())
}

fn decode(dtype: &DType, words: &[u64]) -> Option<Number> {
    let float = |size, word: u64| match size {
        2 => f16::from_bits(word as u16).to_f64(),
        4 => f32::from_bits(word as u32).into(),
        _ => f64::from_bits(word),
    };
    Some(match *dtype {
        DType::Bool | DType::UInt(_) => Number::Whole(words[0].into()),
        DType::Int(size) => {
            let spare = 128 - 8 * size;
            Number::Whole(i128::from(words[0]) << spare >> spare)
        }
        DType::Float(size) => Number::Real(float(size, words[0])),
        DType::Complex(size) => {
            Number::Complex(float(size / 2, words[0]), float(size / 2, words[1]))
        }
        _ => return None,
    })
}

fn encode(dtype: &DType, number: Number) -> Option<Vec<u64>> {
    let float = |size, value: f64| match size {
        2 => f16::from_f64(value).to_bits().into(),
        4 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    };
    let whole = |value: i128, least: i128, bits: u8| {
        let count = 1 << bits;
        (least..least + count).contains(&value).then(|| vec![value.rem_euclid(count) as u64])
    };
    match (dtype, number) {
        (DType::Bool, Number::Whole(value)) => whole(value, 0, 1),
        (&DType::UInt(size), Number::Whole(value)) => whole(value, 0, 8 * size),
        (&DType::Int(size), Number::Whole(value)) => whole(value, -1 << (8 * size - 1), 8 * size),
        (DType::Float(_) | DType::Complex(_), Number::Whole(value)) => {
            encode(dtype, Number::Real(value as f64))
        }
        (&DType::Float(size), Number::Real(value)) => Some(vec![float(size, value)]),
        (&DType::Complex(size), Number::Real(real)) => Some(vec![float(size / 2, real), 0]),
        (&DType::Complex(size), Number::Complex(real, imaginary)) => {
            Some(vec![float(size / 2, real), float(size / 2, imaginary)])
        }
        _ => None,
    }
}
