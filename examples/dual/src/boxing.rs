//! Dual numbers on the host: a Rust struct, or an element of the dtype `[(value), (slope)]`.

use treadle_builtins::NumberType;
use treadle_core::prelude::*;
use treadle_core::runtime::passing::Passing;
use treadle_core::runtime::{Element, ElementRef, Field};

use crate::DualType;
use crate::types::PARTS;

/// A dual number of doubles, as an argument or in a device buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Dual {
    /// The value of a function.
    pub value: f64,
    /// Its derivative.
    pub slope: f64,
}

// SAFETY: It is two doubles with no padding, as its dtype says.
unsafe impl Element for Dual {
    fn dtype() -> DType {
        dtype_of(DualType(NumberType::F64))
    }
}

impl From<Dual> for HostValue {
    fn from(dual: Dual) -> Self {
        Self::Scalar(Dual::dtype(), [dual.value, dual.slope].map(f64::to_ne_bytes).concat().into())
    }
}

fn dtype_of(DualType(part): DualType) -> DType {
    let size = part.dtype().size();
    let field = |index: usize| Field {
        name: PARTS[index].into(),
        dtype: part.dtype(),
        offset: index * size,
    };
    DType::Record { fields: [0, 1].map(field).into(), size: 2 * size, aligned: false, class: None }
}

fn type_of(dtype: &DType) -> Option<DualType> {
    let is_record = matches!(dtype, DType::Record { .. });
    [NumberType::F32, NumberType::F64]
        .map(DualType)
        .into_iter()
        .find(|&ty| is_record && dtype_of(ty) == *dtype)
}

pub(crate) fn install(registry: &mut Registry) {
    registry.boxing::<DualType>(DualBoxing);
}

struct DualBoxing;

impl Boxing for DualBoxing {
    /// NumPy's structured scalar is a reference to an element. Other scalars go by their dtype.
    fn type_of(&self, _: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        let ElementRef(element) = value.downcast()?;
        Some(Ok(type_of(&element.dtype).filter(|_| element.residence.is_host())?.into()))
    }

    fn type_of_dtype(&self, _: &Compiler, dtype: &DType) -> Option<Result<Type, String>> {
        Some(Ok(type_of(dtype)?.into()))
    }

    fn dtype(&self, _: &Compiler, ty: &Type) -> Option<DType> {
        ty.get().copied().map(dtype_of)
    }

    /// Unboxing follows from this, in a launch and in an artifact. Each part is converted.
    fn passing(&self, _: &Compiler, ty: &Type) -> Result<Passing, String> {
        let dual = ty.require::<DualType>().map_err(|reason| reason.to_string())?;
        Ok(Passing::Scalar(dtype_of(*dual)))
    }

    fn is_typed_by_passing(&self) -> bool {
        true
    }
}
