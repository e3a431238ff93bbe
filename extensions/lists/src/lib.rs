//! Lists that change and grow, and generator expressions.
//!
//! A list starts as a *fixed* list, a [`ListType`](treadle_builtins::ListType), whose items are
//! registers. Its *origins* are the expressions that may have made it. Changing it marks them, and
//! when the kernel is typed again they make a *growable* list: a pointer to a header, which holds
//! the address of the items, their count and the capacity. The items' type is an
//! [assumption](Typing::assume) about each origin, widened by whatever is put in.

mod arrays;
mod build;
mod change;
mod compare;
mod generators;
mod picking;
mod read;
mod sort;
mod storage;
mod totals;
mod types;

use treadle_core::prelude::*;

pub use generators::GENERATORS;

/// The extension.
pub static LISTS: Extension = Extension {
    name: "lists",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["arrays", "constants", "iterators", "tuples"],
    install: |registry| {
        registry.overrides("constants");
        registry.overrides("ragged");
        registry.overrides("tuples");
        types::install(registry);
        build::install(registry);
        read::install(registry);
        arrays::install(registry);
        change::install(registry);
        compare::install(registry);
        sort::install(registry);
    },
};

inventory::submit!(&LISTS);
