//! Statements.

use ruff_python_ast::{self as ast, Expr, Stmt};
use treadle_ir::{Block, ErrorKind, Passing, names};

use super::definition::{Syntax, named_lambda};
use super::{Loop, Translator};
use crate::emit::{Callee, Operand, Sequence};
use crate::{Result, limits};

/// What to call a statement that kernels cannot have.
fn describe(statement: &Stmt) -> &'static str {
    match statement {
        Stmt::Try(_) => "`try`",
        Stmt::With(_) => "`async with`",
        Stmt::ClassDef(_) => "a class definition",
        Stmt::Import(_) | Stmt::ImportFrom(_) => "`import`",
        Stmt::TypeAlias(_) => "a `type` statement",
        Stmt::For(_) => "`async for`",
        _ => "this statement",
    }
}

/// The items of a tuple or list display.
pub(super) fn items(expression: &Expr) -> Option<&[Expr]> {
    match expression {
        Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
            Some(elts)
        }
        _ => None,
    }
}

impl Translator<'_, '_> {
    pub(super) fn statements(&mut self, statements: &[Stmt]) -> Result<()> {
        statements.iter().try_for_each(|statement| {
            let outcome = limits::recurse(|| self.statement(statement));
            self.deferring(outcome)
        })
    }

    fn statement(&mut self, node: &Stmt) -> Result<()> {
        match node {
            Stmt::Pass(_) | Stmt::Global(_) | Stmt::Nonlocal(_) => Ok(()),
            Stmt::Expr(statement) => self.expression(&statement.value).map(drop),
            Stmt::Assign(assignment) => self.assignment(assignment),
            Stmt::AugAssign(assignment) => self.augmented_assignment(assignment),
            Stmt::AnnAssign(assignment) => {
                let Some(value) = &assignment.value else { return Ok(()) };
                let value = self.expression(value)?;
                self.assign(&assignment.target, value)
            }
            Stmt::Delete(delete) => delete.targets.iter().try_for_each(|t| self.delete(t)),
            Stmt::FunctionDef(function) => match function.decorator_list.first() {
                Some(decorator) => self.refuse(decorator, "a decorator on an inner function"),
                None => self.define(&function.name, Syntax::Def(function)),
            },
            Stmt::Return(statement) => {
                let result = self.expression_or_none(statement.value.as_deref())?;
                self.exit_managers(0)?;
                self.at(node).return_value(result);
                Ok(())
            }
            Stmt::If(statement) => self.if_statement(statement),
            Stmt::Match(statement) => self.match_statement(statement),
            Stmt::While(statement) => self.while_loop(statement),
            Stmt::For(statement) if !statement.is_async => self.for_loop(statement),
            Stmt::With(statement) if !statement.is_async => self.with_statement(statement),
            Stmt::Break(_) | Stmt::Continue(_) => {
                let Some(&Loop { head, after, outer_exits }) = self.loops.last() else {
                    return Err(self.at(node).error(ErrorKind::Syntax, "this is not in a loop"));
                };
                self.exit_managers(outer_exits)?;
                self.at(node).builder.jump(if node.is_break_stmt() { after } else { head });
                Ok(())
            }
            Stmt::Raise(ast::StmtRaise { exc: None, .. }) => self.refuse(node, "a bare `raise`"),
            Stmt::Raise(ast::StmtRaise { exc: Some(exception), cause: None, .. }) => {
                let exception = self.expression(exception)?;
                self.at(node).raise(exception);
                Ok(())
            }
            Stmt::Raise(_) => self.refuse(node, "`raise ... from`"),
            Stmt::Assert(assertion) => self.assertion(assertion),
            _ => self.refuse_statement(node, describe(node)),
        }
    }

    fn define(&mut self, name: &str, function: Syntax) -> Result<()> {
        let name = self.context.name(name);
        let function = self.inner_function(Some(&name), function)?;
        self.emitter.store(&name, function)
    }

    fn assignment(&mut self, assignment: &ast::StmtAssign) -> Result<()> {
        if let Some((name, lambda)) = named_lambda(assignment) {
            return self.define(&name.id, lambda);
        }
        // `a, b = b, a` needs no tuple.
        if let [target] = assignment.targets.as_slice()
            && let (Some(targets), Some(sources)) = (items(target), items(&assignment.value))
            && targets.len() == sources.len()
            && !targets.iter().chain(sources).any(Expr::is_starred_expr)
        {
            let values = sources.iter().map(|source| self.expression(source));
            let values = values.collect::<Result<_>>()?;
            return self.assign_each(targets, values);
        }
        let value = self.expression(&assignment.value)?;
        assignment.targets.iter().try_for_each(|target| self.assign(target, value.clone()))
    }

    pub(super) fn assign(&mut self, target: &Expr, value: Operand) -> Result<()> {
        match target {
            Expr::Name(name) => {
                let name = self.context.name(&name.id);
                self.at(target).store(&name, value)?;
            }
            Expr::Attribute(attribute) => {
                let object = self.expression(&attribute.value)?;
                let name = self.context.name(&attribute.attr);
                self.at(target).set_attribute(object, name, value);
            }
            Expr::Subscript(subscript) => {
                let [container, index] = self.subscript(subscript)?;
                self.at(target).apply(names::SETITEM, [container, index, value]);
            }
            _ => {
                let Some(targets) = items(target) else {
                    let refusal = self.refuse(target, "assigning to this expression");
                    return self.deferring(refusal);
                };
                let values = match targets.iter().position(Expr::is_starred_expr) {
                    Some(at) => self.at(target).unpack_starred(value, at, targets.len() - at - 1),
                    None => self.at(target).unpack(value, targets.len()),
                }?;
                limits::recurse(|| self.assign_each(targets, values))?;
            }
        }
        Ok(())
    }

    fn assign_each(&mut self, targets: &[Expr], values: Vec<Operand>) -> Result<()> {
        let star = targets.iter().position(Expr::is_starred_expr);
        for (index, (target, value)) in targets.iter().zip(values).enumerate() {
            let starred = target.as_starred_expr().filter(|_| star == Some(index));
            self.assign(starred.map_or(target, |starred| &starred.value), value)?;
        }
        Ok(())
    }

    /// `target op= value`, which evaluates the parts of the target once.
    fn augmented_assignment(&mut self, node: &ast::StmtAugAssign) -> Result<()> {
        let target = &*node.target;
        let update = |this: &mut Self, old| -> Result<Operand> {
            let value = this.expression(&node.value)?;
            Ok(this.at(node).in_place(node.op, old, value))
        };
        match target {
            Expr::Attribute(attribute) => {
                let object = self.expression(&attribute.value)?;
                let name = self.context.name(&attribute.attr);
                let old = self.at(target).attribute(object.clone(), &name);
                let new = update(self, old)?;
                self.at(target).set_attribute(object, name, new);
            }
            Expr::Subscript(subscript) => {
                let place = self.subscript(subscript)?;
                let old = self.at(target).apply(names::GETITEM, place.clone());
                let new = update(self, old)?;
                self.at(target).apply(names::SETITEM, place.into_iter().chain([new]));
            }
            _ => {
                let old = self.expression(target)?;
                let new = update(self, old)?;
                self.assign(target, new)?;
            }
        }
        Ok(())
    }

    fn delete(&mut self, target: &Expr) -> Result<()> {
        if let Expr::Name(name) = target {
            let name = self.context.name(&name.id);
            return self.at(target).delete(&name);
        }
        if let Expr::Subscript(subscript) = target {
            let operands = self.subscript(subscript)?;
            self.at(target).apply(names::DELITEM, operands);
            return Ok(());
        }
        match items(target) {
            Some(targets) => limits::recurse(|| targets.iter().try_for_each(|t| self.delete(t))),
            None => self.refuse(target, "`del` of an attribute"),
        }
    }

    fn if_statement(&mut self, node: &ast::StmtIf) -> Result<()> {
        let later = node.elif_else_clauses.iter().map(|arm| (arm.test.as_ref(), &arm.body));
        let mut arms = std::iter::once((Some(&*node.test), &node.body)).chain(later).peekable();
        let [after] = self.blocks();
        while let Some((test, body)) = arms.next() {
            let next = if arms.peek().is_some() { self.emitter.builder.block() } else { after };
            if let Some(test) = test {
                self.proceed_if(test, true, next)?;
            }
            self.statements(body)?;
            self.jump_then(after, next);
        }
        Ok(())
    }

    fn while_loop(&mut self, node: &ast::StmtWhile) -> Result<()> {
        let [head, exhausted] = self.blocks();
        self.at(&*node.test);
        self.jump_then(head, head);
        self.proceed_if(&node.test, true, exhausted)?;
        self.loop_body(head, exhausted, &node.body, &node.orelse)
    }

    /// As in CPython, a list that is only iterated over is a tuple.
    pub(super) fn iterable(&mut self, node: &Expr) -> Result<Operand> {
        match node {
            Expr::List(list) => self.display(node, Sequence::Tuple, &list.elts),
            other => self.expression(other),
        }
    }

    fn for_loop(&mut self, node: &ast::StmtFor) -> Result<()> {
        let iterable = self.iterable(&node.iter)?;
        let (state, [head, exhausted]) = (self.at(&*node.iter).iterate(iterable), self.blocks());
        self.jump_then(head, head);
        let item = self.emitter.next_item(state, exhausted);
        self.assign(&node.target, item)?;
        self.loop_body(head, exhausted, &node.body, &node.orelse)
    }

    fn loop_body(
        &mut self,
        head: Block,
        exhausted: Block,
        body: &[Stmt],
        otherwise: &[Stmt],
    ) -> Result<()> {
        let after = if otherwise.is_empty() { exhausted } else { self.emitter.builder.block() };
        self.loops.push(Loop { head, after, outer_exits: self.exits.len() });
        self.statements(body)?;
        self.loops.pop();
        self.jump_then(head, exhausted);
        if !otherwise.is_empty() {
            self.statements(otherwise)?;
            self.jump_then(after, after);
        }
        Ok(())
    }

    fn assertion(&mut self, node: &ast::StmtAssert) -> Result<()> {
        let [after] = self.blocks();
        self.at(node).skip_unless_debugging(after);
        self.proceed_if(&node.test, false, after)?;
        let mut exception = self.at(node).assertion_error();
        if let Some(message) = &node.msg {
            let arguments = vec![(Passing::Positional, self.expression(message)?)];
            exception = self.at(node).call(Callee::Operand(exception), arguments)?;
        }
        self.emitter.raise(exception);
        self.emitter.builder.switch_to(after);
        Ok(())
    }
}
