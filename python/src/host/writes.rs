//! What another library is told when a kernel or a copy writes one of its arrays.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use treadle_runtime::{
    Access, Arguments, CapturedArray, HostArray, LaunchPlan, Owner, StreamOrdered, Unordered,
};

use super::array::Adopted;
use super::{dlpack, torch};

/// What the [`Unordered`] owner of a JAX array's memory holds.
struct JaxArray {
    _memory: Option<Owner>,
}

/// Reads a JAX array, marked so that a write to it is warned of.
pub(super) fn read_jax(object: &Bound<'_, PyAny>) -> PyResult<HostArray> {
    let mut array = dlpack::import(object)?;
    array.owner = Some(Arc::new(Unordered::new(JaxArray { _memory: array.owner.take() })));
    Ok(array)
}

/// Announces the writes of a launch that is about to be queued.
#[inline]
pub(crate) fn announce_writes(
    py: Python<'_>,
    arguments: &Arguments,
    plan: &LaunchPlan,
) -> PyResult<()> {
    let mut written = arguments.written(plan);
    written.try_for_each(|(array, access)| announce(py, array, matches!(access, Access::Write(_))))
}

/// Announces the writes to the device arrays that a kernel captures, given its draft's owners.
#[inline]
pub(crate) fn announce_captured_writes(py: Python<'_>, owners: &[Owner]) -> PyResult<()> {
    let mut written = CapturedArray::among(owners);
    written.try_for_each(|own| announce(py, &own.array, matches!(own.access, Access::Write(_))))
}

/// Announces a write. One that is only possible is no reason for a warning.
#[inline]
pub(super) fn announce(py: Python<'_>, array: &HostArray, is_certain: bool) -> PyResult<()> {
    let Some(owner) = &array.owner else { return Ok(()) };
    let owner = owner.downcast_ref().map_or(owner, |Adopted(inner)| inner);
    if let Some(StreamOrdered(inner)) = owner.downcast_ref() {
        return inner.downcast_ref::<torch::Tensor>().map_or(Ok(()), |t| t.bump_version(py));
    }
    let is_jax = || owner.downcast_ref::<Unordered>().is_some_and(|o| o.inner().is::<JaxArray>());
    if is_certain && is_jax() { warn_of_jax(py) } else { Ok(()) }
}

#[cold]
fn warn_of_jax(py: Python<'_>) -> PyResult<()> {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if HAS_WARNED.load(Ordering::Relaxed) {
        return Ok(());
    }
    let message = c"a JAX array is being written, but JAX arrays are immutable: JAX may share its \
        memory with other arrays, or keep a copy of its old values; write to cuda.device_array() \
        and pass that to jax.numpy.from_dlpack()";
    PyErr::warn(py, &py.import("treadle.errors")?.getattr("TreadleWarning")?, message, 1)?;
    HAS_WARNED.store(true, Ordering::Relaxed);
    Ok(())
}
