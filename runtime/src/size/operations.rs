//! Machine arithmetic, shared by size programs and by the compiler's constant folding.

use serde::{Deserialize, Serialize};

use crate::Scalar;

/// An operation on two integers of one width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum IntOp {
    /// Wrapping addition.
    Add,
    /// Wrapping subtraction.
    Sub,
    /// Wrapping multiplication.
    Mul,
    /// Signed division, rounding to zero.
    DivSigned,
    /// Unsigned division.
    DivUnsigned,
    /// The remainder of [`DivSigned`](Self::DivSigned).
    RemSigned,
    /// The remainder of [`DivUnsigned`](Self::DivUnsigned).
    RemUnsigned,
    /// Signed division, rounding down as Python's `//` does. Dividing by zero gives zero.
    FloorDiv,
    /// The remainder of [`FloorDiv`](Self::FloorDiv), with the sign of the divisor.
    FloorMod,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
    /// Shift left, by less than the width.
    Shl,
    /// Arithmetic shift right, by less than the width.
    ShrSigned,
    /// Logical shift right, by less than the width.
    ShrUnsigned,
    /// Signed minimum.
    MinSigned,
    /// Signed maximum.
    MaxSigned,
    /// Unsigned minimum.
    MinUnsigned,
    /// Unsigned maximum.
    MaxUnsigned,
}

impl IntOp {
    /// The bits of the result, unless it is undefined.
    pub fn apply(self, scalar: Scalar, a: u64, b: u64) -> Option<u64> {
        let (sa, sb) = (i128::from(scalar.signed(a)), i128::from(scalar.signed(b)));
        let (ua, ub) = (scalar.unsigned(a), scalar.unsigned(b));
        let shift = (ub < scalar.bits().into()).then_some(ub);
        let bits = match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::DivSigned => sa.checked_div(sb)? as u64,
            Self::DivUnsigned => ua.checked_div(ub)?,
            Self::RemSigned => sa.checked_rem(sb)? as u64,
            Self::RemUnsigned => ua.checked_rem(ub)?,
            Self::FloorDiv | Self::FloorMod if sb == 0 => 0,
            Self::FloorDiv => floor_div(sa, sb)? as u64,
            Self::FloorMod => (sa - floor_div(sa, sb)? * sb) as u64,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a << shift?,
            Self::ShrSigned => (sa >> shift?) as u64,
            Self::ShrUnsigned => ua >> shift?,
            Self::MinSigned => sa.min(sb) as u64,
            Self::MaxSigned => sa.max(sb) as u64,
            Self::MinUnsigned => ua.min(ub),
            Self::MaxUnsigned => ua.max(ub),
        };
        Some(scalar.unsigned(bits))
    }
}

pub(crate) fn floor_div(a: i128, b: i128) -> Option<i128> {
    let quotient = a.checked_div(b)?;
    Some(quotient - i128::from(a % b != 0 && (a < 0) != (b < 0)))
}

/// A comparison of two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Relation {
    /// `==`.
    Eq,
    /// `!=`.
    Ne,
    /// `<`.
    Lt,
    /// `<=`.
    Le,
    /// `>`.
    Gt,
    /// `>=`.
    Ge,
}

impl Relation {
    /// Whether it holds of two numbers.
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::Gt => a > b,
            Self::Ge => a >= b,
        }
    }

    /// The relation that holds of two integers when this one does not.
    pub fn negated(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
        }
    }

    /// The same relation with its operands exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Eq | Self::Ne => self,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
        }
    }
}

/// How the bits of an integer are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sign {
    /// In two's complement.
    Signed,
    /// As a natural number.
    Unsigned,
}

/// An operation on floats of one width, rounded as IEEE 754 says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FloatOp {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`.
    Div,
    /// `-a`.
    Neg,
    /// The magnitude of `a`.
    Abs,
    /// The square root of `a`.
    Sqrt,
    /// `a` rounded down.
    Floor,
    /// `a` rounded up.
    Ceil,
    /// `a` rounded to zero.
    Trunc,
    /// `a` rounded to the nearest integer, ties to even.
    RoundEven,
    /// The magnitude of `a` with the sign of `b`.
    CopySign,
    /// The lesser of `a` and `b`, ignoring one NaN.
    Min,
    /// The greater of `a` and `b`, ignoring one NaN.
    Max,
    /// `a * b + c`, rounded once.
    MulAdd,
}

impl FloatOp {
    /// How many operands it takes.
    pub fn arity(self) -> usize {
        match self {
            Self::MulAdd => 3,
            Self::Add | Self::Sub | Self::Mul | Self::Div => 2,
            Self::CopySign | Self::Min | Self::Max => 2,
            _ => 1,
        }
    }

    /// The result for operands of a float type, as a double that rounds to it.
    pub fn apply_in(self, scalar: Scalar, operands: &[f64]) -> Option<f64> {
        match (self, scalar, operands) {
            (Self::MulAdd, Scalar::F32, &[a, b, c]) => {
                Some((a as f32).mul_add(b as f32, c as f32).into())
            }
            // A double has enough bits that rounding twice does a `float16` no harm.
            (Self::MulAdd, _, &[a, b, c]) => Some(a.mul_add(b, c)),
            _ => self.apply(operands),
        }
    }

    /// The result as a double. Rounding that to a narrower float gives the narrower result, which
    /// is not so for `MulAdd`: it has none.
    pub fn apply(self, operands: &[f64]) -> Option<f64> {
        Some(match (self, operands) {
            (Self::Add, &[a, b]) => a + b,
            (Self::Sub, &[a, b]) => a - b,
            (Self::Mul, &[a, b]) => a * b,
            (Self::Div, &[a, b]) => a / b,
            (Self::Neg, &[a]) => -a,
            (Self::Abs, &[a]) => a.abs(),
            (Self::Sqrt, &[a]) => a.sqrt(),
            (Self::Floor, &[a]) => a.floor(),
            (Self::Ceil, &[a]) => a.ceil(),
            (Self::Trunc, &[a]) => a.trunc(),
            (Self::RoundEven, &[a]) => a.round_ties_even(),
            (Self::CopySign, &[a, b]) => a.copysign(b),
            (Self::Min, &[a, b]) => a.min(b),
            (Self::Max, &[a, b]) => a.max(b),
            _ => return None,
        })
    }
}
