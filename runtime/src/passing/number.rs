//! Converts between a host's numbers and the bits of a numeric dtype.

use half::f16;

use super::Casting;
use crate::{Arguments, DType, HostValue, word_of};

/// The bits of a number's real and imaginary parts.
type Words = [u64; 2];

/// A number of any width. A boolean is an integer.
#[derive(Clone, Copy)]
enum Number {
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

impl DType {
    /// The bits of the real and imaginary parts of a number that is cast to this dtype. Integers
    /// wrap. It is `None` unless both are numeric, and where a complex number would become real or
    /// a float that is not finite an integer.
    pub fn encode_number(&self, value: &HostValue) -> Option<[u64; 2]> {
        Number::of(value)?.encode(self)
    }

    /// The number whose real and imaginary parts have these bits, if the dtype is numeric.
    pub fn decode_number(&self, words: [u64; 2]) -> Option<HostValue> {
        Some(match Number::decode(self, words)? {
            Number::Integer(value) if *self == Self::Bool => HostValue::Bool(value != 0),
            Number::Integer(value) => HostValue::Int(value),
            Number::Real(value) => HostValue::Float(value),
            Number::Complex(real, imaginary) => HostValue::Complex(real, imaginary),
        })
    }
}

/// Pushes a value as a number of a numeric dtype, or says why it cannot be one.
#[inline]
pub(super) fn unbox(
    dtype: &DType,
    value: &HostValue,
    casting: Casting,
    out: &mut Arguments,
) -> Result<(), String> {
    let words = match value {
        // Its bits are kept, those of a NaN too.
        HostValue::Scalar(own, bytes) if own == dtype => read(own, bytes),
        _ => Number::of(value).filter(|n| n.fits(dtype, casting)).and_then(|n| n.encode(dtype)),
    };
    let Some([real, imaginary]) = words else { return Err(refusal(dtype, value, casting)) };
    out.push(real);
    if let DType::Complex(_) = dtype {
        out.push(imaginary);
    }
    Ok(())
}

#[cold]
fn refusal(dtype: &DType, value: &HostValue, casting: Casting) -> String {
    let too_large = Number::of(value).filter(|number| !number.fits(dtype, casting));
    let number = match (casting, too_large) {
        (Casting::Unsafe, Some(Number::Integer(value))) => value.to_string(),
        (Casting::Unsafe, Some(Number::Real(value))) => format!("{value:?}"),
        _ => return value.unfit_for(dtype),
    };
    format!("{number} does not fit in {dtype}; declare a wider type")
}

#[inline]
fn read(dtype: &DType, bytes: &[u8]) -> Option<Words> {
    let width = if let DType::Complex(size) = dtype { usize::from(size / 2) } else { dtype.size() };
    let fits = (1..=8).contains(&width) && bytes.len() == dtype.size();
    fits.then(|| [word_of(&bytes[..width]), word_of(&bytes[width..])])
}

impl Number {
    #[inline]
    fn of(value: &HostValue) -> Option<Self> {
        match *value {
            HostValue::Bool(value) => Some(Self::Integer(value.into())),
            HostValue::Int(value) => Some(Self::Integer(value)),
            HostValue::Float(value) => Some(Self::Real(value)),
            HostValue::Complex(real, imaginary) => Some(Self::Complex(real, imaginary)),
            HostValue::Scalar(ref dtype, ref bytes) => Self::decode(dtype, read(dtype, bytes)?),
            _ => None,
        }
    }

    /// Whether the casting allows it to become an integer or a boolean. Other dtypes take any size.
    #[inline]
    fn fits(self, dtype: &DType, casting: Casting) -> bool {
        let count = |size: u8| 1_i128 << (8 * size);
        let range = match (dtype, casting) {
            (&DType::Int(size) | &DType::UInt(size), Casting::Unsafe) => {
                -count(size) / 2..count(size)
            }
            (&DType::Int(size), _) => -count(size) / 2..count(size) / 2,
            (&DType::UInt(size), _) => 0..count(size),
            (DType::Bool, Casting::SameKind) => 0..2,
            _ => return true,
        };
        match self {
            Self::Integer(value) => range.contains(&value),
            Self::Real(value) => casting == Casting::Unsafe && range.contains(&(value as i128)),
            Self::Complex(..) => false,
        }
    }

    #[inline]
    fn encode(self, dtype: &DType) -> Option<Words> {
        let float = |size: u8, part: f64| match size {
            2 => f16::from_f64(part).to_bits().into(),
            4 => (part as f32).to_bits().into(),
            _ => part.to_bits(),
        };
        let wrap = |size: u8, value: i128| value as u64 & (u64::MAX >> (64 - 8 * size));
        // An integer that became a double first would be rounded twice.
        let rounded = |size: u8, value: i128| match size {
            4 => (value as f32).to_bits().into(),
            _ => float(size, value as f64),
        };
        Some(match (dtype, self) {
            (DType::Bool, Self::Integer(value)) => [(value != 0).into(), 0],
            (DType::Bool, Self::Real(value)) => [(value != 0.0).into(), 0],
            (&DType::Int(size) | &DType::UInt(size), Self::Integer(value)) => {
                [wrap(size, value), 0]
            }
            (&DType::Int(size) | &DType::UInt(size), Self::Real(value)) if value.is_finite() => {
                [wrap(size, value as i128), 0]
            }
            (&DType::Float(size), Self::Integer(value)) => [rounded(size, value), 0],
            (&DType::Float(size), Self::Real(value)) => [float(size, value), 0],
            (&DType::Complex(size), Self::Integer(value)) => [rounded(size / 2, value), 0],
            (&DType::Complex(size), Self::Real(value)) => [float(size / 2, value), 0],
            (&DType::Complex(size), Self::Complex(real, imaginary)) => {
                [float(size / 2, real), float(size / 2, imaginary)]
            }
            _ => return None,
        })
    }

    fn decode(dtype: &DType, [first, second]: Words) -> Option<Self> {
        let float = |size: u8, word: u64| match size {
            2 => f16::from_bits(word as u16).to_f64(),
            4 => f32::from_bits(word as u32).into(),
            _ => f64::from_bits(word),
        };
        Some(match *dtype {
            DType::Bool => Self::Integer((first != 0).into()),
            DType::UInt(_) => Self::Integer(first.into()),
            DType::Int(size) => {
                let spare = 128 - 8 * size;
                Self::Integer(i128::from(first) << spare >> spare)
            }
            DType::Float(size) => Self::Real(float(size, first)),
            DType::Complex(size) => Self::Complex(float(size / 2, first), float(size / 2, second)),
            _ => return None,
        })
    }
}
