//! Strided arrays: their type, indexing, slicing, attributes and iteration.
//!
//! Other extensions work with an array through [`Array`], and read `shape` and `dtype` arguments
//! with [`arguments`].

mod address;
mod advice;
pub mod arguments;
mod assign;
mod attributes;
mod boxing;
mod expression;
mod flags;
mod indexing;
mod membership;
pub mod operators;
mod overlap;
pub mod slicing;
mod types;
mod view;

use treadle_core::prelude::*;

pub use advice::advise_on_new_array;
pub use expression::Expression;
pub use indexing::element_rank;
pub use overlap::Elementwise;
pub use types::{ArrayType, MAX_RANK, Order};
pub use view::Array;

/// The extension.
pub static ARRAYS: Extension = Extension {
    name: "arrays",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["iterators", "numbers", "tuples"],
    install: |registry| {
        types::install(registry);
        boxing::install(registry);
        indexing::install(registry);
        assign::install(registry);
        attributes::install(registry);
        address::install(registry);
        flags::install(registry);
        membership::install(registry);
        advice::install(registry);
    },
};

inventory::submit!(&ARRAYS);
