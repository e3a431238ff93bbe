//! Dual numbers on the host: a Rust struct, or an element of the dtype `[(value), (slope)]`.

use treadle_builtins::NumberType;
use treadle_core::prelude::*;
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

/// The type and bytes of a dual number. NumPy's scalar is a reference to host memory.
fn read(value: &HostValue) -> Option<(DualType, &[u8])> {
    let (dtype, bytes) = match (value, value.downcast()) {
        (HostValue::Scalar(dtype, bytes), _) => (dtype, &bytes[..]),
        (_, Some(ElementRef(element))) => (&element.dtype, element.spanned_bytes()),
        _ => return None,
    };
    Some((type_of(dtype)?, bytes)).filter(|_| bytes.len() == dtype.size())
}

pub(crate) fn install(registry: &mut Registry) {
    registry.boxing::<DualType>(DualBoxing);
}

struct DualBoxing;

impl Boxing for DualBoxing {
    fn type_of(&self, _: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        Some(Ok(read(value)?.0.into()))
    }

    fn type_of_dtype(&self, _: &Compiler, dtype: &DType) -> Option<Result<Type, String>> {
        Some(Ok(type_of(dtype)?.into()))
    }

    fn dtype(&self, _: &Compiler, ty: &Type) -> Option<DType> {
        ty.get().copied().map(dtype_of)
    }

    fn unbox(
        &self,
        compiler: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let (Some(DualType(wanted)), Some((DualType(own), bytes))) = (ty.get(), read(value)) else {
            return Err(value.unfit_for(ty));
        };
        let mut parts =
            bytes.chunks(bytes.len() / 2).map(|part| HostValue::Scalar(own.dtype(), part.into()));
        parts.try_for_each(|part| compiler.unbox(&wanted.ty(), &part, out))
    }
}
