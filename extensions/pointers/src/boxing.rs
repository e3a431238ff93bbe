//! Pointers as kernel arguments.

use treadle_core::prelude::*;
use treadle_core::runtime::passing::{Casting, Passing};

use crate::PointerType;

/// A host value whose type is a pointer. A kernel with an explicit signature does not need one: it
/// takes the array, the address or `None` itself.
pub struct Pointer {
    ty: PointerType,
    target: HostValue,
}

impl Pointer {
    /// A pointer to the first element of an array, to an integer address, or with `None`, null.
    /// The array's dtype is not checked against `element`.
    pub fn new(element: impl Into<Type>, target: impl Into<HostValue>) -> Self {
        Self { ty: PointerType(element.into()), target: target.into() }
    }
}

impl HostObject for Pointer {
    fn describe(&self) -> String {
        self.ty.to_string()
    }
}

pub(crate) fn install(registry: &mut Registry) {
    registry.boxing::<PointerType>(PointerBoxing);
}

struct PointerBoxing;

impl Boxing for PointerBoxing {
    fn type_of(&self, _: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        value.downcast().map(|pointer: &Pointer| Ok(pointer.ty.clone().into()))
    }

    fn passing(&self, _: &Compiler, _: &Type) -> Result<Passing, String> {
        Ok(Passing::POINTER)
    }

    fn unbox(
        &self,
        _: &Compiler,
        _: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let target = value.downcast().map_or(value, |pointer: &Pointer| &pointer.target);
        // An address may be written as a signed integer, but a float is never truncated to one.
        let casting = match target {
            HostValue::Int(_) | HostValue::Scalar(DType::Int(_), _) => Casting::Unsafe,
            _ => Casting::SameKind,
        };
        Passing::POINTER.unbox(target, casting, out)
    }
}
