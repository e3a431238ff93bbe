//! The names that a Rust program defines for the text of its kernels.

use treadle_core::host_constant;
use treadle_core::ir::{Constant, Name};
use treadle_runtime::{DType, HostValue};
use treadle_structs::Struct;

/// Global names for [`Kernel::from_source_with`](crate::Kernel::from_source_with). The text's own
/// definitions hide them.
#[derive(Clone, Debug, Default)]
pub struct Globals(Vec<(Name, Constant)>);

impl Globals {
    /// No names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a struct under its own name, as a constructor, a dtype and a class for `isinstance`.
    #[must_use]
    pub fn class<T: Struct>(self) -> Self {
        self.define(&T::class().name, T::ty().to_constant())
    }

    /// Adds any value that a launch can pass. It is compiled in, so an integer can size an array.
    ///
    /// `i64`, `usize`, `f64`, `bool` and text are Python's literals; an `f32` is a `float32`.
    #[must_use]
    pub fn constant(self, name: &str, value: impl Into<HostValue>) -> Self {
        self.define(name, constant_of(value.into()))
    }

    /// Adds any constant of the IR, such as a type, a symbol or a function of another text.
    #[must_use]
    pub fn define(mut self, name: &str, constant: Constant) -> Self {
        self.0.push((name.into(), constant));
        self
    }
}

impl IntoIterator for Globals {
    type Item = (Name, Constant);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// A literal where there is one, since the top level of a text can compute with those.
fn constant_of(value: HostValue) -> Constant {
    match value {
        HostValue::None => Constant::None,
        HostValue::Bool(truth) => Constant::Bool(truth),
        HostValue::Int(integer) => Constant::Int(integer),
        HostValue::Float(real) => Constant::Float(real),
        HostValue::Str(text) => Constant::Str(text),
        HostValue::Tuple(items) => Constant::Tuple(items.into_iter().map(constant_of).collect()),
        HostValue::Scalar(DType::Int(8), ref bytes) if let Ok(word) = bytes[..].try_into() => {
            Constant::Int(i64::from_ne_bytes(word).into())
        }
        HostValue::Scalar(DType::Float(8), ref bytes) if let Ok(word) = bytes[..].try_into() => {
            Constant::Float(f64::from_ne_bytes(word))
        }
        other => host_constant(other),
    }
}
