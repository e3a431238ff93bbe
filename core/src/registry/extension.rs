//! Extensions, their discovery and their order.

use std::collections::BTreeMap;

use treadle_ir::{Diagnostic, ErrorKind};

use crate::{Registry, Result};

/// A feature. Make it a `pub static` and announce it with `inventory::submit!(&MINE)`.
#[derive(Debug)]
pub struct Extension {
    /// Its name, which errors and `requires` use.
    pub name: &'static str,
    /// Its version.
    pub version: &'static str,
    /// The extensions that it builds on.
    pub requires: &'static [&'static str],
    /// Fills the registries.
    pub install: fn(&mut Registry),
}

inventory::collect!(&'static Extension);

/// An extension that every [`Compiler`](crate::Compiler) has, whichever others it is given: announce
/// it with `inventory::submit!(DefaultExtension::new(&MINE))`. treadle's own passes are one.
///
/// Its passes are trusted: the draft is verified after them only if the compiler is told to.
pub struct DefaultExtension(&'static Extension);

inventory::collect!(DefaultExtension);

impl DefaultExtension {
    /// Marks an extension as a default one.
    pub const fn new(extension: &'static Extension) -> Self {
        Self(extension)
    }

    pub(crate) fn all() -> impl Iterator<Item = &'static Extension> {
        inventory::iter::<Self>.into_iter().map(|default| default.0)
    }
}

impl Extension {
    /// Every extension linked into the program.
    pub fn discovered() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<&'static Self>.into_iter().copied()
    }
}

/// Orders extensions by dependency and then by name, so that link order never matters.
pub(crate) fn in_order<'a>(
    chosen: impl IntoIterator<Item = &'a Extension>,
) -> Result<Vec<&'a Extension>> {
    let fault = |problem: String| Diagnostic::new(ErrorKind::Extension, problem);
    let mut waiting = BTreeMap::new();
    for extension in chosen {
        if waiting
            .insert(extension.name, extension)
            .is_some_and(|old| !std::ptr::eq(old, extension))
        {
            return Err(fault(format!("two extensions are named '{}'", extension.name)));
        }
    }
    for extension in waiting.values() {
        if let Some(missing) = extension.requires.iter().find(|name| !waiting.contains_key(*name)) {
            let name = extension.name;
            return Err(fault(format!(
                "the extension '{name}' requires '{missing}', which is missing"
            )));
        }
    }
    let mut ordered = vec![];
    while !waiting.is_empty() {
        let is_ready = |e: &&&Extension| !e.requires.iter().any(|name| waiting.contains_key(name));
        let Some(&next) = waiting.values().find(is_ready) else {
            return Err(fault(format!("the extensions {:?} require each other", waiting.keys())));
        };
        waiting.remove(next.name);
        ordered.push(next);
    }
    Ok(ordered)
}
