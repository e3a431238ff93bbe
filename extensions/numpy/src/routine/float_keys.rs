//! A one-to-one map from floats to integers in NumPy's order, which has every NaN last.
//!
//! Inverting the magnitude of a negative float orders all but the negative NaNs, and a subtraction
//! wraps those round to the top.

use treadle_builtins::NumberType::{self, F16, F32, F64, I16, I32, I64};
use treadle_core::prelude::*;

use super::{Context, Expr};

#[derive(Clone, Copy)]
pub(crate) struct FloatKeys {
    float: NumberType,
    key: NumberType,
    negative_nans: i64,
}

impl FloatKeys {
    pub fn of(float: NumberType) -> Option<Self> {
        let (key, fraction_bits) = match float {
            F16 => (I16, 10),
            F32 => (I32, 23),
            F64 => (I64, 52),
            _ => return None,
        };
        Some(Self { float, key, negative_nans: (1 << fraction_bits) - 1 })
    }

    pub fn encode<'r>(self, r: &'r Context<'r>, x: Expr<'r>) -> Expr<'r> {
        r.scalar(self.key, |w| {
            let bits = w.bitcast(x.register(), self.key.scalar());
            let ordered = invert_if_negative(w, bits);
            w.sub(ordered, self.negative_nans)
        })
    }

    pub fn decode<'r>(self, r: &'r Context<'r>, key: Expr<'r>) -> Expr<'r> {
        r.scalar(self.float, |w| {
            let ordered = w.add(key.register(), self.negative_nans);
            let bits = invert_if_negative(w, ordered);
            w.bitcast(bits, self.float.scalar())
        })
    }
}

/// Inverts every bit of a negative integer but its sign.
fn invert_if_negative(w: &mut Writer, bits: Register) -> Register {
    let signs = w.int(IntOp::ShrSigned, bits, i64::from(bits.scalar().bits()) - 1);
    let mask = w.int(IntOp::ShrUnsigned, signs, 1);
    w.int(IntOp::Xor, bits, mask)
}
