//! Values that refer to something that changes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Compiler, Type, TypeKind};

/// The [base](TypeKind::base) of a type whose value is one pointer to an object that can change.
/// `is` compares such pointers whatever their types, and the host is given what one decays to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reference;

#[typetag::serde(name = "reference")]
impl TypeKind for Reference {}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("reference")
    }
}

impl Type {
    /// Whether its base is [`Reference`].
    pub fn is_reference(&self) -> bool {
        self.is::<Reference>()
    }
}

impl Compiler {
    /// Whether a type, or a member of it at any depth, passes a test.
    pub fn holds(&self, ty: &Type, test: impl Fn(&Type) -> bool) -> bool {
        let mut pending = vec![ty.clone()];
        while let Some(ty) = pending.pop() {
            if test(&ty) {
                return true;
            }
            let members = self.layout(&ty).unwrap_or_default().members;
            let mut types: Vec<_> = members.into_iter().filter_map(|member| member.ty).collect();
            types.dedup();
            pending.extend(types);
        }
        false
    }
}
