//! What a function takes from outside its own text.

use treadle_ir::{Constant, Diagnostic, Name, Parameter, ParameterKind};

/// The meaning of the names that a function does not bind: closure cells, globals and builtins.
pub trait Scope: Send + Sync {
    /// What a name stands for, or `None` if it is not defined. An error with no span is placed at
    /// the use of the name.
    fn lookup(&self, name: &str) -> Result<Option<Constant>, Diagnostic>;

    /// The class that every value assigned to a variable of the function is converted to, if any.
    fn declared_type(&self, _variable: &str) -> Option<Constant> {
        None
    }
}

/// The evaluated default values of a function's parameters.
#[derive(Clone, Debug)]
pub struct Defaults<T = Constant> {
    /// `__defaults__`: those of the last positional parameters.
    pub positional: Vec<T>,
    /// `__kwdefaults__`: those of keyword-only parameters.
    pub keyword: Vec<(Name, T)>,
}

impl<T> Default for Defaults<T> {
    fn default() -> Self {
        Self { positional: vec![], keyword: vec![] }
    }
}

impl<T> Defaults<T> {
    /// The default of the parameter at an index.
    pub(crate) fn of(&self, parameters: &[Parameter], index: usize) -> Option<&T> {
        let is_positional = |parameter: &Parameter| {
            matches!(parameter.kind, ParameterKind::PositionalOnly | ParameterKind::Ordinary)
        };
        match parameters.partition_point(is_positional).checked_sub(index + 1) {
            Some(from_end) => self.positional.iter().nth_back(from_end),
            None => self.keyword.iter().find(|e| e.0 == parameters[index].name).map(|e| &e.1),
        }
    }
}
