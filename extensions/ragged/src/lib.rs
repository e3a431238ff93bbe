//! Ragged, columnar data, as Awkward Array and Apache Arrow lay it out.
//!
//! A *column* is a tree of nodes, each with a few flat buffers. Its [`Form`] is the tree without
//! the buffers, and is part of a type, so a kernel walks no tree when it runs. A value is the
//! pointer to every buffer, and positions: a list is a range of a column, and a record is one
//! position in it. The pointers are the kernel's own parameters, which leaves only the loads that
//! code over hand-passed offsets would make.

mod boxing;
mod builder;
mod form;
mod instance_tests;
mod items;
mod lists;
mod records;
mod text;
mod types;
mod unions;

use treadle_core::prelude::*;

pub use boxing::{Column, Ragged};
pub use builder::RaggedOutput;
pub use form::{Form, Node, RecordForm};
pub use text::TextType;
pub use types::{Coverage, ListType, RowType};
pub use unions::UnionType;

/// The extension.
pub static RAGGED: Extension = Extension {
    name: "ragged",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["arrays", "iterators", "optionals", "structs"],
    install: |registry| {
        registry.overrides("constants");
        registry.overrides("structs");
        types::install(registry);
        boxing::install(registry);
        builder::install(registry);
        lists::install(registry);
        records::install(registry);
        text::install(registry);
        unions::install(registry);
        instance_tests::install(registry);
    },
};

inventory::submit!(&RAGGED);
