//! The declaration of an external function.

use std::sync::Arc;

use treadle_core::ir::Foreign;
use treadle_core::prelude::*;

/// How a function returns its result. In both, a value is passed as the scalars of its model, and an
/// array as Numba passes it: two null pointers, its size, its item size, its data, its shape and its
/// strides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Abi {
    /// `int f(Result *result, ...)`. The status that it returns is ignored.
    #[default]
    Numba,
    /// `Result f(...)`, where the result is at most one scalar.
    C,
}

/// A device function that is defined by code which the kernel is linked with.
#[derive(Clone, Debug)]
pub struct ExternalFunction {
    pub(crate) symbol: Name,
    pub(crate) result: Type,
    pub(crate) parameters: Vec<Type>,
    pub(crate) abi: Abi,
    pub(crate) link_inputs: Vec<(String, Arc<[u8]>)>,
}

impl ExternalFunction {
    /// Declares the `extern "C"` function with this symbol, in [`Abi::Numba`].
    pub fn new(
        symbol: &str,
        result: impl Into<Type>,
        parameters: impl IntoIterator<Item = Type>,
    ) -> Self {
        Self {
            symbol: symbol.into(),
            result: result.into(),
            parameters: parameters.into_iter().collect(),
            abi: Abi::default(),
            link_inputs: vec![],
        }
    }

    /// The same function in another calling convention.
    #[must_use]
    pub fn with_abi(self, abi: Abi) -> Self {
        Self { abi, ..self }
    }

    /// Links a file with every kernel that calls the function, as [`Writer::link`] does.
    #[must_use]
    pub fn linked_with(mut self, name: &str, contents: impl Into<Arc<[u8]>>) -> Self {
        self.link_inputs.push((name.into(), contents.into()));
        self
    }
}

/// The constant that a kernel calls.
impl From<ExternalFunction> for Constant {
    fn from(function: ExternalFunction) -> Self {
        let label = format!("external function {}", function.symbol).into();
        Self::Foreign(Foreign { label, payload: Arc::new(function) })
    }
}
