//! Makes states on the host, far apart along the sequence.
//!
//! A step is linear in the 128 bits of a state, so any number of steps is a matrix, found by
//! squaring.

use std::sync::LazyLock;

use treadle_core::runtime::{DType, Element, Field};

use crate::generator::{seeded, step};

/// The state of one generator. A kernel sees a record with the fields `s0` and `s1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct State([u64; 2]);

impl State {
    /// Its words `s0` and `s1`.
    pub fn words(self) -> [u64; 2] {
        self.0
    }

    fn from_bits(bits: u128) -> Self {
        Self([bits as u64, (bits >> 64) as u64])
    }

    fn bits(self) -> u128 {
        u128::from(self.0[0]) | u128::from(self.0[1]) << 64
    }
}

// SAFETY: It is two `u64` with no padding, as the dtype says, and any bits are valid.
#[allow(unsafe_code)]
unsafe impl Element for State {
    fn dtype() -> DType {
        let field = |name: &str, offset| Field { name: name.into(), dtype: u64::dtype(), offset };
        let fields = [field("s0", 0), field("s1", 8)].into();
        DType::Record { fields, size: size_of::<Self>(), aligned: true, class: None }
    }
}

/// Some number of steps: for each byte of a state and each of its values, where those bits go.
#[derive(Clone)]
struct Leap(Vec<[u128; 256]>);

impl Leap {
    /// The leap that moves states as a linear function does.
    fn of(function: impl Fn(u128) -> u128) -> Self {
        let table = |byte: usize| {
            let mut table = [0; 256];
            for bit in 0..8 {
                let image = function(1 << (8 * byte + bit));
                for lower in 0..1 << bit {
                    table[lower | 1 << bit] = table[lower] ^ image;
                }
            }
            table
        };
        Self((0..size_of::<State>()).map(table).collect())
    }

    fn apply(&self, bits: u128) -> u128 {
        let parts = self.0.iter().zip(bits.to_le_bytes());
        parts.fold(0, |image, (table, byte)| image ^ table[usize::from(byte)])
    }

    fn doubled(&self) -> Self {
        Self::of(|bits| self.apply(self.apply(bits)))
    }
}

/// 2^64 steps.
static JUMP: LazyLock<Leap> = LazyLock::new(|| {
    let one_step = Leap::of(|bits| State(step(State::from_bits(bits).0)).bits());
    (0..64).fold(one_step, |leap, _| leap.doubled())
});

/// States 2^64 steps apart, without end. The first is `subsequence_start` such jumps from the
/// seed's.
pub fn states(seed: u64, subsequence_start: u128) -> impl Iterator<Item = State> {
    let (mut first, mut leap, mut jumps) =
        (State(seeded(seed)).bits(), JUMP.clone(), subsequence_start);
    while jumps > 0 {
        if jumps & 1 == 1 {
            first = leap.apply(first);
        }
        (leap, jumps) = (leap.doubled(), jumps >> 1);
    }
    std::iter::successors(Some(first), |&bits| Some(JUMP.apply(bits))).map(State::from_bits)
}
