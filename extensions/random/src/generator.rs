//! The arithmetic of xoroshiro128+, written once for the host's integers and a kernel's numbers.

use std::ops::{BitOr, BitXor};

use treadle_builtins::Number;

/// The polynomial in one step that equals 2^64 steps, lowest bit first.
pub(crate) const JUMP: [u64; 2] = [0xBEAC_0467_EBA5_FACB, 0xD86B_048B_86AA_9922];

/// An unsigned 64-bit integer, with arithmetic that wraps.
pub(crate) trait Word: Copy + BitOr<Output = Self> + BitXor<Output = Self> {
    fn plus(self, term: u64) -> Self;
    fn times(self, factor: u64) -> Self;
    fn shift_left(self, bits: u8) -> Self;
    fn shift_right(self, bits: u8) -> Self;

    fn rotated(self, bits: u8) -> Self {
        self.shift_left(bits) | self.shift_right(64 - bits)
    }
}

impl Word for u64 {
    fn plus(self, term: u64) -> Self {
        self.wrapping_add(term)
    }

    fn times(self, factor: u64) -> Self {
        self.wrapping_mul(factor)
    }

    fn shift_left(self, bits: u8) -> Self {
        self << bits
    }

    fn shift_right(self, bits: u8) -> Self {
        self >> bits
    }
}

impl Word for Number<'_> {
    fn plus(self, term: u64) -> Self {
        self + term as i64
    }

    fn times(self, factor: u64) -> Self {
        self * factor as i64
    }

    fn shift_left(self, bits: u8) -> Self {
        self << i64::from(bits)
    }

    fn shift_right(self, bits: u8) -> Self {
        self >> i64::from(bits)
    }
}

/// The state of a seed: the first output of SplitMix64, twice.
pub(crate) fn seeded<W: Word>(seed: W) -> [W; 2] {
    let bits = seed.plus(0x9E37_79B9_7F4A_7C15);
    let bits = (bits ^ bits.shift_right(30)).times(0xBF58_476D_1CE4_E5B9);
    let bits = (bits ^ bits.shift_right(27)).times(0x94D0_49BB_1331_11EB);
    [bits ^ bits.shift_right(31); 2]
}

pub(crate) fn step<W: Word>([low, high]: [W; 2]) -> [W; 2] {
    let both = low ^ high;
    [low.rotated(55) ^ both ^ both.shift_left(14), both.rotated(36)]
}
