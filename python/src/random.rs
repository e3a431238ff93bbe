//! The seeding of `cuda.random`.

use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use treadle_jit::random::{State, states};

/// The bytes of `count` states, the first `start` jumps from the seed's.
#[pyfunction]
pub fn random_states(
    py: Python<'_>,
    seed: u64,
    start: u128,
    count: usize,
) -> PyResult<Bound<'_, PyBytes>> {
    let length = count.checked_mul(size_of::<State>()).ok_or_else(|| PyMemoryError::new_err(()))?;
    PyBytes::new_with(py, length, |bytes| {
        let places = bytes.as_chunks_mut().0.iter_mut();
        let words = states(seed, start).flat_map(State::words);
        places.zip(words).for_each(|(place, word)| *place = word.to_ne_bytes());
        Ok(())
    })
}
