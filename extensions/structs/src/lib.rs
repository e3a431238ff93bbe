//! Values with named fields.
//!
//! A *struct* is an instance of a [`Class`]: a `@treadle.struct`, a dataclass, a named tuple, or a
//! Rust struct that derives [`Struct`]. It is a value, made of its fields' scalars, unless the
//! kernel assigns a field of its class: then it is held by reference, as a Python object is. A
//! *record* is an element of a NumPy structured array. It is a reference to that element's bytes,
//! as in NumPy.
//!
//! [`methods`] gives any type the methods and operators of a class.

mod boxing;
mod changes;
mod class;
mod construct;
pub mod derived;
mod fields;
mod initializer;
pub mod instance_tests;
pub mod methods;
mod promotion;
mod protocols;
mod records;
mod references;
mod types;

use treadle_core::prelude::*;

pub use changes::STRUCT_ELEMENTS;
pub use class::{Class, Comparison, FieldDefinition, Member, Namespace, Passing};
pub use derived::{Field, Struct};
pub use records::{RECORDS, RecordType};
pub use treadle_structs_derive::Struct;
pub use types::StructType;

/// Structs, dataclasses and named tuples.
pub static STRUCTS: Extension = Extension {
    name: "structs",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["constants", "records"],
    install: |registry| {
        registry.overrides("constants");
        registry.overrides("records");
        types::install(registry);
        boxing::install(registry);
        fields::install(registry);
        references::install(registry);
        changes::install(registry);
        initializer::install(registry);
        construct::install(registry);
        methods::install(registry, "struct", |ty| Some(&class_of(ty)?.namespace));
        protocols::install(registry);
    },
};

inventory::submit!(&STRUCTS);

/// The class of a struct, finished or not.
fn class_of(ty: &Type) -> Option<&Class> {
    let ty = ty.get().map_or(ty, |initializer::UnfinishedType(ty)| ty);
    Some(&references::struct_of(ty)?.class)
}

/// The name in `object.name`, which is the second argument.
pub fn attribute_name<'a>(query: &'a Query<'_>) -> Result<&'a str, Rejection> {
    let name = query.arguments.get(1).ok_or(Rejection::Arity(2, query.arguments.len()))?;
    name.as_str().ok_or_else(|| Rejection::Mismatch("string", name.ty.clone()))
}

/// The reason for rejecting a name that is none of some fields'.
pub fn no_such_field<'a>(name: &str, fields: impl Iterator<Item = &'a str>) -> Rejection {
    let fields: Vec<_> = fields.collect();
    Rejection::Reason(format!("there is no field '{name}'; the fields are {}", fields.join(", ")))
}
