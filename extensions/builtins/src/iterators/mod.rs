//! Iteration over anything that has a length and items, and the builtins that take iterables.

mod adapters;
mod reductions;
mod unroll;

use treadle_core::prelude::*;

/// `iter`, `reversed`, `enumerate`, `zip`, unpacking, `in`, `sum`, `min`, `max`, `any` and `all`.
pub static ITERATORS: Extension = Extension {
    name: "iterators",
    version: crate::VERSION,
    requires: &["numbers", "tuples"],
    install: |registry| {
        adapters::install(registry);
        reductions::install(registry);
        unroll::install(registry);
    },
};

inventory::submit!(&ITERATORS);
