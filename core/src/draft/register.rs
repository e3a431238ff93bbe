//! Registers: the SSA values of a draft.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use treadle_runtime::Scalar;

use super::RegisterType;

/// One machine value: a constant, or the result of an op or a block parameter.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Register {
    ty: RegisterType,
    is_constant: bool,
    /// The bits of a constant, or else the register's index.
    payload: u64,
}

/// The scalars of a value, or the operands of an op.
pub type Registers = SmallVec<[Register; 3]>;

impl Register {
    /// The constant with these low bits. Zero bits give zero of any type, and the null pointer.
    pub fn from_bits(scalar: Scalar, bits: u64) -> Self {
        Self { ty: scalar.into(), is_constant: true, payload: scalar.unsigned(bits) }
    }

    /// The constant of any type whose bits are all zero.
    pub fn zero(ty: impl Into<RegisterType>) -> Self {
        Self { ty: ty.into(), is_constant: true, payload: 0 }
    }

    pub(super) fn numbered(ty: RegisterType, index: usize) -> Self {
        Self { ty, is_constant: false, payload: index as u64 }
    }

    /// An integer constant, wrapped to its type.
    pub fn int(scalar: Scalar, value: i64) -> Self {
        Self::from_bits(scalar, value as u64)
    }

    /// A float constant, rounded to its type.
    pub fn float(scalar: Scalar, value: f64) -> Self {
        let bits = match scalar {
            Scalar::F16 => half::f16::from_f64(value).to_bits().into(),
            Scalar::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        };
        Self::from_bits(scalar, bits)
    }

    /// Its type, if that is a scalar. A vector or another MLIR type gives `Pointer`, which no
    /// arithmetic accepts; [`ty`](Self::ty) tells them apart.
    pub fn scalar(self) -> Scalar {
        self.ty.scalar()
    }

    /// Its full type.
    pub fn ty(self) -> RegisterType {
        self.ty
    }

    /// Its bits, if it is a constant.
    pub fn bits(self) -> Option<u64> {
        self.is_constant.then_some(self.payload)
    }

    /// Its signed value, if it is an integer constant.
    pub fn as_int(self) -> Option<i64> {
        self.bits().filter(|_| self.scalar().is_integer()).map(|bits| self.scalar().signed(bits))
    }

    /// Its value, if it is a float constant.
    pub fn as_float(self) -> Option<f64> {
        match (self.scalar(), self.bits()?) {
            (Scalar::F16, bits) => Some(half::f16::from_bits(bits as u16).to_f64()),
            (Scalar::F32, bits) => Some(f32::from_bits(bits as u32).into()),
            (Scalar::F64, bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// Its place in side tables, below [`Draft::register_count`], unless it is a constant.
    pub fn index(self) -> Option<usize> {
        (!self.is_constant).then_some(self.payload as usize)
    }
}

impl From<bool> for Register {
    fn from(value: bool) -> Self {
        Self::from_bits(Scalar::Bool, value.into())
    }
}

impl std::fmt::Debug for Register {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mark = if self.is_constant { "#" } else { "%" };
        write!(f, "{mark}{}:{:?}", self.payload, self.ty)
    }
}

/// A register, or a Rust number that takes the type of the register it is used with.
pub trait IntoRegister: Copy {
    /// The register, given the type that the other operand has.
    fn like(self, scalar: Scalar) -> Register;
}

impl IntoRegister for Register {
    fn like(self, _: Scalar) -> Register {
        self
    }
}

impl IntoRegister for i64 {
    fn like(self, scalar: Scalar) -> Register {
        if scalar.is_float() { (self as f64).like(scalar) } else { Register::int(scalar, self) }
    }
}

impl IntoRegister for f64 {
    fn like(self, scalar: Scalar) -> Register {
        Register::float(if scalar.is_float() { scalar } else { Scalar::F64 }, self)
    }
}
