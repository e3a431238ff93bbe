//! Numbers as the untyped bits that PTX moves and compares.

use treadle_builtins::NumberType;
use treadle_core::prelude::*;

/// The bits of a number, cut or padded with zeros to fit an integer type.
pub fn to_bits(b: &mut Builder<'_>, number: Register, width: Scalar) -> Register {
    let bits = b.bitcast(number, number.scalar().as_integer());
    b.cast(bits, Sign::Unsigned, width)
}

/// The number that has the low bits of an integer.
pub fn from_bits(b: &mut Builder<'_>, bits: Register, scalar: Scalar) -> Register {
    let bits = b.cast(bits, Sign::Unsigned, scalar.as_integer());
    b.bitcast(bits, scalar)
}

/// An integer argument as the 32 bits of a mask, a lane or a count.
pub fn word(b: &mut Builder<'_>, integer: &Value) -> Register {
    let sign = NumberType::of(&integer.ty).map_or(Sign::Signed, NumberType::sign);
    b.cast(integer.register(), sign, Scalar::I32)
}

/// Whether a boolean or an integer is true.
pub fn is_set(b: &mut Builder<'_>, predicate: &Value) -> Register {
    b.compare(Relation::Ne, predicate.register(), 0)
}
