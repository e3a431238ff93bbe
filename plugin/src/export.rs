//! The plugin's side: the extensions that a library offers.

use treadle_core::boundary::Item;
use treadle_core::prelude::{Extension, Name, Registry, inventory};

use crate::link::{Request, messages};
use crate::wire::wire_struct;

/// Offers an [`Extension`](treadle_core::Extension) to the programs that load this crate's `cdylib`:
/// `treadle_plugin::export!(MINE);`. The crate can still be linked, beside any other that does this.
#[macro_export]
macro_rules! export {
    ($extension:path) => {
        #[cfg(panic = "abort")]
        compile_error!("a plugin must unwind, or its panics would end the program that loads it");

        $crate::inventory::submit!($crate::Exported::new(&$extension, module_path!()));
    };
}

/// What [`export!`] announces.
pub struct Exported {
    extension: &'static Extension,
    module: &'static str,
}

inventory::collect!(Exported);

impl Exported {
    /// The export of an extension from a module.
    pub const fn new(extension: &'static Extension, module: &'static str) -> Self {
        Self { extension, module }
    }

    /// The exports of the crates in this library or program.
    pub(crate) fn offers() -> impl Iterator<Item = Offer> {
        inventory::iter::<Self>.into_iter().map(|Self { extension, module }| Offer {
            name: extension.name.into(),
            version: extension.version.into(),
            requires: extension.requires.iter().map(|&name| name.into()).collect(),
            module: (*module).into(),
        })
    }
}

/// An exported extension. Two libraries make equal offers if both contain its crate.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Offer {
    pub name: Name,
    pub version: Name,
    pub requires: Vec<Name>,
    module: Name,
}

wire_struct!(Offer { name: Name, version: Name, requires: Vec<Name>, module: Name });

messages! {
    /// The first message. It tells the plugin the host's version of the boundary.
    ListExtensions { version: u32 } -> Vec<Offer>;
    /// Runs an extension's `install`.
    Install { name: Name } -> Vec<Item>;
}

pub(crate) fn serve(request: &Request<'_>) -> bool {
    request.answer(|ListExtensions { .. }| Exported::offers().collect())
        || request.answer(|Install { name }| {
            let found =
                inventory::iter::<Exported>.into_iter().find(|e| *e.extension.name == *name);
            let found = found.unwrap_or_else(|| request.link.breach("asked for no extension"));
            let mut registry = Registry::default();
            (found.extension.install)(&mut registry);
            registry.into_items()
        })
}
