//! Numbers between the host and a device.

use treadle_core::prelude::*;
use treadle_core::runtime::passing::{Casting, Passing};

use super::NumberType::{self, *};

pub(super) struct NumberBoxing;

fn own_type(value: &HostValue) -> Option<NumberType> {
    match *value {
        HostValue::Bool(_) => Some(Bool),
        HostValue::Int(whole) if i64::try_from(whole).is_ok() => Some(I64),
        HostValue::Int(whole) if u64::try_from(whole).is_ok() => Some(U64),
        HostValue::Float(_) => Some(F64),
        HostValue::Complex(..) => Some(C128),
        HostValue::Scalar(ref dtype, _) => NumberType::from_dtype(dtype),
        _ => None,
    }
}

impl Boxing for NumberBoxing {
    fn type_of(&self, _: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        match (value, own_type(value)) {
            (HostValue::Int(_), None) => Some(Err("the integer does not fit in 64 bits".into())),
            (HostValue::Scalar(..), _) => None, // It has the type of its dtype.
            (_, number) => number.map(|number| Ok(number.ty())),
        }
    }

    fn type_of_dtype(&self, _: &Compiler, dtype: &DType) -> Option<Result<Type, String>> {
        NumberType::from_dtype(dtype).map(|number| Ok(number.ty()))
    }

    fn dtype(&self, _: &Compiler, ty: &Type) -> Option<DType> {
        NumberType::of(ty).map(NumberType::dtype)
    }

    fn passing(&self, _: &Compiler, ty: &Type) -> Result<Passing, String> {
        let number = NumberType::of(ty).ok_or_else(|| format!("{ty} is not a number"))?;
        Ok(Passing::Scalar(number.dtype()))
    }

    fn shortcut(&self, compiler: &Compiler, own: &Type, ty: &Type) -> Option<Shortcut> {
        let (own, passing) = (NumberType::of(own)?, self.passing(compiler, ty).ok()?);
        Some(Box::new(move |value, out| {
            own_type(value) == Some(own) && passing.unbox(value, Casting::Unsafe, out).is_ok()
        }))
    }

    fn boxed(&self, _: &Compiler, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        let number = NumberType::of(ty).ok_or_else(|| format!("{ty} is not a number"))?;
        let width = number.scalar().bytes() as usize;
        let bytes = words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(width));
        Ok(HostValue::Scalar(number.dtype(), bytes.collect()))
    }
}

/// The bits of a number's real and imaginary parts.
type Words = [u64; 2];

impl NumberType {
    /// A number cast to this type. Integers wrap, and a complex number does not become real.
    pub(super) fn encode(self, value: &Constant) -> Option<Words> {
        self.dtype().encode_number(&match *value {
            Constant::Float(real) => HostValue::Float(real),
            Constant::Complex(real, imaginary) => HostValue::Complex(real, imaginary),
            // A captured float with a type of its own, which must not pass for a literal.
            Constant::Foreign(ref foreign) => {
                let host: &HostValue = foreign.payload.downcast_ref()?;
                own_type(host).filter(|own| own.is_float())?;
                host.clone()
            }
            _ => HostValue::Int(value.as_int()?),
        })
    }

    pub(super) fn decode(self, words: Words) -> Constant {
        match self.dtype().decode_number(words) {
            Some(HostValue::Bool(value)) => Constant::Bool(value),
            Some(HostValue::Int(value)) => Constant::Int(value),
            Some(HostValue::Float(value)) => Constant::Float(value),
            Some(HostValue::Complex(real, imaginary)) => Constant::Complex(real, imaginary),
            _ => unreachable!("the dtype of a number is numeric"),
        }
    }
}
