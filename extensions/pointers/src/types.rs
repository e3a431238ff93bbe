//! The type of pointers, and its model.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::NumberType;
use treadle_core::prelude::*;

/// The type of a generic address of aligned values of the type that it holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PointerType(pub Type);

impl PointerType {
    /// `voidptr`, which is indexed in bytes and can be viewed as an array of any type.
    pub fn void() -> Self {
        Self(NumberType::U8.ty())
    }
}

#[typetag::serde(name = "c_pointer")]
impl TypeKind for PointerType {}

impl fmt::Display for PointerType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}*", self.0)
    }
}

pub(crate) fn install(registry: &mut Registry) {
    registry.model(|_: &PointerType| Ok(Model::new().scalar("address", Scalar::Pointer)));
    registry.constant("treadle.voidptr", Type::from(PointerType::void()).to_constant());
}
