//! What one compilation has read from Python's objects.
//!
//! Other threads run meanwhile and may rebind a name: unpickling a class again replaces all its
//! methods. Inference reads an attribute in each of its rounds and needs the same answer, and a
//! function that is held weakly must live until it is translated.

use std::cell::RefCell;

use pyo3::prelude::*;
use rustc_hash::FxHashMap;

/// What is read from an object. One class may be asked for both, with different answers.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Lookup {
    /// An attribute, as Python finds it.
    Attribute(String),
    /// What a class defines for its instances in kernels.
    Member(String),
}

#[derive(Default)]
struct Lookups {
    /// By the address of the object, which is among those kept alive.
    answers: FxHashMap<(usize, Lookup), Py<PyAny>>,
    alive: Vec<Py<PyAny>>,
}

scoped_tls::scoped_thread_local!(static CURRENT: RefCell<Lookups>);

/// Runs a compilation on this thread. What it reads is released when it ends.
pub(crate) fn remembered<T>(compile: impl FnOnce() -> T) -> T {
    CURRENT.set(&RefCell::default(), compile)
}

/// No Python code may run in `step`.
fn with_current<T>(step: impl FnOnce(&mut Lookups) -> T) -> Option<T> {
    CURRENT.is_set().then(|| CURRENT.with(|lookups| step(&mut lookups.borrow_mut())))
}

/// Keeps an object alive until this thread's compilation ends, if there is one.
pub(super) fn keep_alive(object: &Bound<'_, PyAny>) {
    with_current(|lookups| lookups.alive.push(object.clone().unbind()));
}

/// What `read` gave when this thread's compilation first made this lookup.
pub(crate) fn read_once<'py>(
    object: &Bound<'py, PyAny>,
    lookup: Lookup,
    read: impl FnOnce() -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let key = (object.as_ptr() as usize, lookup);
    let known = with_current(|lookups| Some(lookups.answers.get(&key)?.bind(object.py()).clone()));
    if let Some(known) = known.flatten() {
        return Ok(known);
    }
    let answer = read()?;
    keep_alive(object);
    with_current(|lookups| lookups.answers.insert(key, answer.clone().unbind()));
    Ok(answer)
}
