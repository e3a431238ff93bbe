//! Variables that only some paths assign.
//!
//! Where an assigned and an unassigned path join, the variable has a [`MaybeUnassigned`] type. An
//! instruction that reads it sees only the type of its value, so extensions need not know of this.
//! An unassigned variable reads as zero, unless it would hold a pointer: then the read raises.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_ir::{Op, names};

use super::Operand;
use crate::{Model, Type, TypeKind};
use treadle_runtime::Scalar;

/// The type of a variable that may be unassigned. Its scalars are a flag that says it is assigned,
/// and then those of its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct MaybeUnassigned(pub Type);

#[typetag::serde(name = "maybe_unassigned")]
impl TypeKind for MaybeUnassigned {}

impl MaybeUnassigned {
    pub fn model(&self) -> crate::Result<Model> {
        Ok(Model::new().scalar("assigned", Scalar::Bool).member("value", self.0.clone()))
    }
}

impl fmt::Display for MaybeUnassigned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl Type {
    /// The type of a variable's value once it is assigned.
    pub(crate) fn once_assigned(&self) -> &Self {
        self.get().map_or(self, |MaybeUnassigned(value)| value)
    }

    pub(super) fn may_be_unassigned(&self) -> bool {
        self.is_undefined() || self.is::<MaybeUnassigned>()
    }
}

impl Operand {
    /// What reading the variable gives.
    pub(super) fn read(&self) -> Self {
        self.ty.get().map_or_else(|| self.clone(), |MaybeUnassigned(value)| value.clone().into())
    }
}

/// Whether an op reads its operand with this index. An inner function captures variables, and hands
/// back those that it assigns, without reading them.
pub(crate) fn reads_operand(op: &Op, index: usize) -> bool {
    index == 0
        || !(matches!(op, Op::Bind(..))
            || matches!(op, Op::Apply(f, _) if **f == *names::VARIABLES))
}
