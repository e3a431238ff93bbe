//! Numbers between the host and a device.

use half::f16;
use treadle_core::prelude::*;
use treadle_core::runtime::word_of;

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

/// Pushes a value as a `number`, if it can be one.
fn push(number: NumberType, value: &HostValue, out: &mut Arguments) -> bool {
    let words = match value {
        HostValue::Scalar(dtype, bytes) if *dtype == number.dtype() => Some(number.read(bytes)),
        _ => host_number(value)
            .filter(|value| number.holds(value))
            .and_then(|value| number.encode(&value)),
    };
    let Some(words) = words else { return false };
    out.push(words[0]);
    if number.is_complex() {
        out.push(words[1]);
    }
    true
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

    fn unbox(
        &self,
        _: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let number = NumberType::of(ty).ok_or_else(|| value.unfit_for(ty))?;
        if push(number, value, out) {
            return Ok(());
        }
        Err(match host_number(value).filter(|value| !number.holds(value)) {
            Some(large) => format!("{large} does not fit in {ty}; declare a wider type"),
            None => value.unfit_for(ty),
        })
    }

    fn shortcut(&self, _: &Compiler, own: &Type, ty: &Type) -> Option<Shortcut> {
        let (own, number) = (NumberType::of(own)?, NumberType::of(ty)?);
        Some(Box::new(move |value, out| own_type(value) == Some(own) && push(number, value, out)))
    }

    fn boxed(&self, _: &Compiler, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        let number = NumberType::of(ty).ok_or_else(|| format!("{ty} is not a number"))?;
        let width = number.scalar().bytes() as usize;
        let bytes = words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(width));
        Ok(HostValue::Scalar(number.dtype(), bytes.collect()))
    }
}

/// The value of a Python number or a NumPy scalar.
fn host_number(value: &HostValue) -> Option<Constant> {
    Some(match *value {
        HostValue::Bool(value) => Constant::Bool(value),
        HostValue::Int(value) => Constant::Int(value),
        HostValue::Float(value) => Constant::Float(value),
        HostValue::Complex(real, imaginary) => Constant::Complex(real, imaginary),
        HostValue::Scalar(ref dtype, ref bytes) => {
            let number = NumberType::from_dtype(dtype)?;
            number.decode(number.read(bytes))
        }
        _ => return None,
    })
}

/// The bits of a number's real and imaginary parts.
type Words = [u64; 2];

impl NumberType {
    fn read(self, bytes: &[u8]) -> Words {
        let mut parts = bytes.chunks(self.scalar().bytes() as usize).map(word_of);
        [(); 2].map(|()| parts.next().unwrap_or(0))
    }

    /// Whether passing a number as this type keeps its high bits. An integer may fit as signed or
    /// as unsigned, since masks and hashes are written either way.
    fn holds(self, value: &Constant) -> bool {
        let whole = match *value {
            Constant::Float(real) => Some(real as i128),
            _ => value.as_int(),
        };
        let count = 1_i128 << self.scalar().bits();
        !self.is_integer() || whole.is_none_or(|whole| (-count / 2..count).contains(&whole))
    }

    /// A number cast to this type. Integers wrap, and a complex number does not become real.
    pub(super) fn encode(self, value: &Constant) -> Option<Words> {
        let scalar = self.scalar();
        let (real, imaginary) = match *value {
            Constant::Float(real) => (real, 0.0),
            Constant::Complex(real, imaginary) if self.is_complex() => (real, imaginary),
            // A captured float with a type of its own, which must not pass for a literal.
            Constant::Foreign(ref foreign) => {
                let host: &HostValue = foreign.payload.downcast_ref()?;
                let own = own_type(host).filter(|own| own.is_float())?;
                return self.encode(&match *host {
                    HostValue::Float(real) => Constant::Float(real),
                    HostValue::Scalar(_, ref bytes) => own.decode([word_of(bytes), 0]),
                    _ => return None,
                });
            }
            _ => match value.as_int()? {
                whole if self.is_integer() => return Some([scalar.unsigned(whole as u64), 0]),
                whole if scalar == Scalar::F32 => ((whole as f32).into(), 0.0),
                whole => (whole as f64, 0.0),
            },
        };
        let bits = |part: f64| match scalar {
            Scalar::Bool => u64::from(part != 0.0),
            Scalar::F16 => f16::from_f64(part).to_bits().into(),
            Scalar::F32 => (part as f32).to_bits().into(),
            Scalar::F64 => part.to_bits(),
            _ => scalar.unsigned(part as i128 as u64),
        };
        (!self.is_integer() || real.is_finite()).then(|| [bits(real), bits(imaginary)])
    }

    pub(super) fn decode(self, [first, second]: Words) -> Constant {
        let float = |word: u64| match self.scalar() {
            Scalar::F16 => f16::from_bits(word as u16).to_f64(),
            Scalar::F32 => f32::from_bits(word as u32).into(),
            _ => f64::from_bits(word),
        };
        match self {
            Bool => Constant::Bool(first != 0),
            I8 | I16 | I32 | I64 => Constant::Int(self.scalar().signed(first).into()),
            U8 | U16 | U32 | U64 => Constant::Int(first.into()),
            F16 | F32 | F64 => Constant::Float(float(first)),
            C64 | C128 => Constant::Complex(float(first), float(second)),
        }
    }
}
