//! `with`, as calls of a value's `__enter__` and `__exit__` methods.
//!
//! An exception ends the thread, so `__exit__` never sees one and always gets three `None`s.

use ruff_python_ast as ast;
use ruff_text_size::Ranged;
use treadle_ir::{Constant, Passing, names};

use super::Translator;
use crate::Result;
use crate::emit::Callee;

impl Translator<'_, '_> {
    pub(super) fn with_statement(&mut self, node: &ast::StmtWith) -> Result<()> {
        let outer = self.exits.len();
        for item in &node.items {
            let manager = self.expression(&item.context_expr)?;
            let emitter = self.at(&item.context_expr);
            let exit = emitter.attribute(manager.clone(), names::EXIT);
            let enter = emitter.attribute(manager, names::ENTER);
            let entered = emitter.call(Callee::Operand(enter), vec![])?;
            self.exits.push((exit, item.context_expr.range()));
            if let Some(target) = &item.optional_vars {
                self.assign(target, entered)?;
            }
        }
        self.statements(&node.body)?;
        self.exit_managers(outer)?;
        self.exits.truncate(outer);
        Ok(())
    }

    /// Calls `__exit__` of all but the `kept` outermost managers, innermost first.
    pub(super) fn exit_managers(&mut self, kept: usize) -> Result<()> {
        for index in (kept..self.exits.len()).rev() {
            let (exit, manager) = self.exits[index].clone();
            let no_exception = vec![(Passing::Positional, Constant::None.into()); 3];
            self.at(manager).call(Callee::Operand(exit), no_exception)?;
        }
        Ok(())
    }
}
