//! Takes a launch that repeats earlier types straight to its overload, without consulting the
//! registries.

use std::sync::Arc;

use treadle_core::{Compiler, Shortcut, Type};
use treadle_runtime::{Arguments, HostValue};

use crate::Overload;
use crate::append_only::AppendOnly;
use crate::destination::Destination;

/// The overload that arguments of some types were dispatched to.
struct Entry {
    own: Vec<Type>,
    overload: Arc<Overload>,
    shortcut: Option<Shortcut<[HostValue]>>,
}

#[derive(Default)]
pub(crate) struct DispatchCache(AppendOnly<Entry>);

impl DispatchCache {
    /// The overload of some values, which are then unboxed into `arguments`. If no entry fits, that
    /// stays empty.
    #[inline]
    pub fn find(
        &self,
        backend: &impl Destination,
        check: bool,
        values: &[HostValue],
        arguments: &mut Arguments,
    ) -> Option<&Overload> {
        for entry in self.0.iter().filter(|entry| entry.overload.runs_on(backend, check)) {
            let Some(unbox) = &entry.shortcut else { continue };
            if unbox(values, arguments) {
                return Some(&entry.overload);
            }
            arguments.clear();
        }
        None
    }

    /// Notes that values of their `own` types go to an overload.
    pub fn remember(&self, compiler: &Compiler, own: &[Type], overload: &Arc<Overload>) {
        let is_same = |entry: &Entry| Arc::ptr_eq(&entry.overload, overload) && entry.own == own;
        if self.0.iter().any(is_same) {
            return;
        }
        let shortcut = compiler.shortcuts(own, overload.typed().arguments());
        let entry = Entry { own: own.to_vec(), overload: overload.clone(), shortcut };
        self.0.insert(entry, is_same);
    }
}
