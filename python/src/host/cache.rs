//! What has been worked out about a type or a dtype, by its identity.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use pyo3::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// A program that makes classes in a loop must not fill memory with them.
const CAPACITY: usize = 512;

/// Each entry holds its key alive, so no other object can take its address.
type Entries<T> = FxHashMap<usize, (Py<PyAny>, T)>;

pub(crate) struct IdentityCache<T> {
    /// Most programs have only these few, which stay for good and are read with no lock.
    first: [OnceLock<(Py<PyAny>, T)>; 8],
    rest: Mutex<Entries<T>>,
}

impl<T: Clone> IdentityCache<T> {
    pub const fn new() -> Self {
        let rest = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
        Self { first: [const { OnceLock::new() }; _], rest }
    }

    /// No Python code runs while this is held.
    fn entries(&self) -> MutexGuard<'_, Entries<T>> {
        self.rest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn get(&self, key: &Bound<'_, PyAny>) -> Option<T> {
        let mut first = self.first.iter().map_while(OnceLock::get);
        if let Some((_, value)) = first.find(|(known, _)| known.is(key)) {
            return Some(value.clone());
        }
        self.entries().get(&(key.as_ptr() as usize)).map(|(_, value)| value.clone())
    }

    pub fn insert(&self, key: &Bound<'_, PyAny>, value: T) {
        if let Some(vacant) = self.first.iter().find(|slot| slot.get().is_none()) {
            vacant.get_or_init(|| (key.clone().unbind(), value));
            return;
        }
        let mut entries = self.entries();
        let _evicted = (entries.len() >= CAPACITY).then(|| std::mem::take(&mut *entries));
        entries.insert(key.as_ptr() as usize, (key.clone().unbind(), value));
        drop(entries);
    }
}
