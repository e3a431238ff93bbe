//! `cuda.random`: Blackman and Vigna's xoroshiro128+, with Numba's states and streams.
//!
//! Each thread draws from a [`State`] of its own. [`states`] makes them on the host, `2^64` steps
//! apart along one sequence, so no two threads overlap. Copy them to a device like any elements,
//! and pass the array to `xoroshiro128p_uniform_float32(states, index)` and its relatives.

mod draws;
mod generator;
mod seeding;

use treadle_core::prelude::*;

pub use seeding::{State, states};

/// The extension.
pub static RANDOM: Extension = Extension {
    name: "cuda_random",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["arrays", "math", "numbers"],
    install: draws::install,
};

inventory::submit!(&RANDOM);
