//! Loads only those buffers of a lazy Awkward array that a kernel uses.
//!
//! A launch first reads its arguments with an empty *stand-in* for each buffer that is not loaded.
//! If the chosen variant uses the pointer of a stand-in, that buffer is marked as needed and the
//! arguments are read again. Every other reader, such as that of a captured global, loads them all.

use std::cell::Cell;
use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use rustc_hash::FxHashSet;
use treadle_jit::Prepared;
use treadle_runtime::HostArray;

use super::array_of;

thread_local! {
    /// While stand-ins are allowed, whether one has been made.
    static STAND_INS: Cell<Option<bool>> = const { Cell::new(None) };
}

/// The owner of a stand-in: the `LazyBuffer` of `treadle._ragged` that it stands for.
struct StandIn(Py<PyAny>);

/// Reads values with stand-ins allowed, and says whether there may be any among them.
#[inline]
pub(crate) fn without_loading<T>(read: impl FnOnce() -> T) -> (T, bool) {
    STAND_INS.with(|state| {
        state.set(Some(false));
        // A launch that Python code makes meanwhile ends the permission, and loses the answer.
        (read(), state.take().unwrap_or(true))
    })
}

/// Reads what is kept beyond one launch, and so must be loaded, even amid a launch's arguments.
pub(crate) fn with_loading<T>(read: impl FnOnce() -> T) -> T {
    let (outer, value) = (STAND_INS.take(), read());
    STAND_INS.set(outer);
    value
}

/// The array of a `LazyBuffer`, or a stand-in for it.
pub(super) fn read(buffer: &Bound<'_, PyAny>) -> PyResult<HostArray> {
    let py = buffer.py();
    if STAND_INS.get().is_none() || buffer.getattr(intern!(py, "is_needed"))?.is_truthy()? {
        return array_of(&buffer.call_method0(intern!(py, "load"))?);
    }
    STAND_INS.set(Some(true));
    let empty = array_of(&buffer.getattr(intern!(py, "stand_in"))?)?;
    Ok(HostArray { owner: Some(Arc::new(StandIn(buffer.clone().unbind()))), ..empty })
}

/// Marks the buffers whose stand-ins a launch would use as needed, and says whether there are any.
pub(crate) fn request_used(py: Python<'_>, prepared: &Prepared) -> PyResult<bool> {
    let kernel = &prepared.variant().draft.functions[0];
    let mut used: FxHashSet<_> = kernel.ops().flat_map(|op| op.operands.iter().copied()).collect();
    for terminator in kernel.blocks.iter().map(|block| &block.terminator) {
        used.extend(terminator.operands());
        for edge in terminator.edges() {
            used.extend(edge.arguments.iter().copied());
        }
    }
    let mut has_requested = false;
    for buffer in &prepared.arguments().buffers {
        if let Some(StandIn(lazy)) = buffer.array.owner.as_ref().and_then(|o| o.downcast_ref())
            && used.contains(&kernel.parameters()[buffer.word])
        {
            lazy.setattr(py, intern!(py, "is_needed"), true)?;
            has_requested = true;
        }
    }
    Ok(has_requested)
}
