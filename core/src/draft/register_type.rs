//! The types of registers: scalars, vectors and opaque MLIR types.

use std::fmt;
use std::sync::{PoisonError, RwLock};

use serde::{Deserialize, Serialize};
use treadle_runtime::Scalar;

use super::ResultType;

/// The text of each MLIR type in use. A register holds an index into it, and so stays `Copy`.
static MLIR_TYPES: RwLock<Vec<&'static str>> = RwLock::new(Vec::new());

const SCALAR_NAMES: [(Scalar, &str); 9] = [
    (Scalar::Bool, "i1"),
    (Scalar::I8, "i8"),
    (Scalar::I16, "i16"),
    (Scalar::I32, "i32"),
    (Scalar::I64, "i64"),
    (Scalar::F16, "f16"),
    (Scalar::F32, "f32"),
    (Scalar::F64, "f64"),
    (Scalar::Pointer, "!llvm.ptr"),
];

/// The type of a register. It displays in MLIR's syntax.
///
/// Only generic ops compute with a type that is not a scalar, but a register of any type can be
/// selected, passed along an edge and be part of a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct RegisterType {
    scalar: Scalar,
    /// Zero for a scalar, or else one more than the index in [`MLIR_TYPES`].
    mlir: u32,
}

impl RegisterType {
    /// The type written in MLIR's syntax, such as `vector<4xf32>` or `!llvm.struct<(i32, f32)>`.
    /// MLIR checks the text when the kernel is compiled.
    pub fn mlir(text: &str) -> Self {
        if let Some(&(scalar, _)) = SCALAR_NAMES.iter().find(|(_, name)| *name == text) {
            return scalar.into();
        }
        let mut known = MLIR_TYPES.write().unwrap_or_else(PoisonError::into_inner);
        let index = known.iter().position(|other| *other == text).unwrap_or_else(|| {
            known.push(text.to_owned().leak());
            known.len() - 1
        });
        Self { scalar: Scalar::Pointer, mlir: index as u32 + 1 }
    }

    /// A one-dimensional vector of scalars.
    pub fn vector(element: Scalar, lanes: u32) -> Self {
        Self::mlir(&format!("vector<{lanes}x{}>", Self::from(element)))
    }

    /// The scalar that it is, if it is one.
    pub fn as_scalar(self) -> Option<Scalar> {
        (self.mlir == 0).then_some(self.scalar)
    }

    /// The element and the number of lanes, if it is a one-dimensional vector of scalars.
    pub fn as_vector(self) -> Option<(Scalar, u32)> {
        let (lanes, element) = self.text().strip_prefix("vector<")?.split_once('x')?;
        let element = element.strip_suffix('>')?;
        let &(element, _) = SCALAR_NAMES.iter().find(|(_, name)| *name == element)?;
        Some((element, lanes.parse().ok()?))
    }

    /// Its size in memory. Opaque types have none, nor have vectors of booleans, which are packed.
    pub fn bytes(self) -> Option<u64> {
        let vector = || self.as_vector().filter(|(element, _)| *element != Scalar::Bool);
        let (element, lanes) = self.as_scalar().map(|scalar| (scalar, 1)).or_else(vector)?;
        Some(element.bytes() * u64::from(lanes))
    }

    /// Whether it is a pointer, in any address space, or an aggregate that contains one.
    pub fn holds_address(self) -> bool {
        self.scalar == Scalar::Pointer && (self.mlir == 0 || self.text().contains("ptr"))
    }

    pub(super) fn scalar(self) -> Scalar {
        self.scalar
    }

    fn text(self) -> &'static str {
        match self.mlir.checked_sub(1) {
            Some(index) => {
                MLIR_TYPES.read().unwrap_or_else(PoisonError::into_inner)[index as usize]
            }
            None => SCALAR_NAMES[self.scalar as usize].1,
        }
    }
}

impl From<Scalar> for RegisterType {
    fn from(scalar: Scalar) -> Self {
        Self { scalar, mlir: 0 }
    }
}

impl From<&ResultType> for RegisterType {
    fn from(ty: &ResultType) -> Self {
        match ty {
            ResultType::Scalar(scalar) => (*scalar).into(),
            ResultType::Mlir(text) => Self::mlir(text),
        }
    }
}

impl From<RegisterType> for ResultType {
    fn from(ty: RegisterType) -> Self {
        ty.as_scalar().map_or_else(|| Self::Mlir(ty.text().into()), Self::Scalar)
    }
}

impl From<String> for RegisterType {
    fn from(text: String) -> Self {
        Self::mlir(&text)
    }
}

impl From<RegisterType> for String {
    fn from(ty: RegisterType) -> Self {
        ty.text().into()
    }
}

impl fmt::Display for RegisterType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl fmt::Debug for RegisterType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_scalar() {
            Some(scalar) => scalar.fmt(f),
            None => f.write_str(self.text()),
        }
    }
}
