//! What resolving an instruction leaves behind, so that lowering never matches signatures again.

use std::any::Any;
use std::sync::Arc;

use treadle_ir::Name;
use treadle_runtime::HostValue;

use crate::{Operand, Type};

/// A typed expression over the operands of one instruction.
#[derive(Clone)]
pub(crate) struct Term {
    pub operand: Operand,
    pub kind: TermKind,
    pub arguments: Arc<[Term]>,
}

#[derive(Clone)]
pub(crate) enum TermKind {
    /// The instruction's operand with this index.
    Input(usize),
    /// A value whose scalars, if it has any, are zero.
    Zero,
    /// A constant, made by unboxing.
    Host(Arc<HostValue>),
    /// The member of the one argument with this index.
    Member(usize),
    /// The scalars of the arguments, one after another.
    Pack,
    /// The one argument, as the type of a variable that may be unassigned.
    WidenVariable,
    /// A registered lowering.
    Operation(Arc<Operation>),
    /// The function with this index in the function table.
    Function(usize),
}

pub(crate) struct Operation {
    pub name: Name,
    /// The extension whose template asked for it.
    pub extension: Name,
    pub function: Name,
    pub keywords: Vec<Name>,
    pub data: Option<Arc<dyn Any + Send + Sync>>,
}

impl Term {
    pub fn new(operand: impl Into<Operand>, kind: TermKind, arguments: &[Term]) -> Self {
        Self { operand: operand.into(), kind, arguments: arguments.into() }
    }

    /// One leaf for each operand of an instruction.
    pub fn inputs(operands: impl IntoIterator<Item = Operand>) -> Vec<Self> {
        let numbered = operands.into_iter().enumerate();
        numbered.map(|(index, operand)| Self::new(operand, TermKind::Input(index), &[])).collect()
    }

    pub fn ty(&self) -> &Type {
        &self.operand.ty
    }

    /// Calls `visit` with this term and every one inside it.
    pub fn walk(&self, visit: &mut impl FnMut(&Term)) {
        visit(self);
        self.arguments.iter().for_each(|argument| argument.walk(visit));
    }
}
