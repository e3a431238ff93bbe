//! Bare pointers: `CPointer(T)` with indexing, `carray` and `farray`, and cffi's
//! `ffi.from_buffer(array)`.

mod boxing;
mod indexing;
mod types;
mod views;

use treadle_core::prelude::*;

pub use boxing::Pointer;
pub use types::PointerType;

/// The extension.
pub static POINTERS: Extension = Extension {
    name: "c_pointers",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["arrays", "numbers"],
    install: |registry| {
        types::install(registry);
        boxing::install(registry);
        indexing::install(registry);
        views::install(registry);
    },
};

inventory::submit!(&POINTERS);
