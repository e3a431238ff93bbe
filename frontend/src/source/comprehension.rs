//! List comprehensions and generator expressions.

use ruff_python_ast::{self as ast, Expr};
use treadle_ir::names;

use super::{Translator, outline};
use crate::emit::{CONSUMER, Comprehension, Header, ITERATOR, Operand};
use crate::{Result, limits};

/// The parts of a list comprehension or a generator expression.
#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    pub kind: Comprehension,
    pub element: &'a Expr,
    pub clauses: &'a [ast::Comprehension],
}

impl<'a> Parts<'a> {
    pub fn of(expression: &'a Expr) -> Option<Self> {
        let (kind, element, clauses) = match expression {
            Expr::ListComp(list) => (Comprehension::List, &list.elt, &list.generators),
            Expr::Generator(lazy) => (Comprehension::Generator, &lazy.elt, &lazy.generators),
            _ => return None,
        };
        Some(Self { kind, element, clauses }).filter(|_| !clauses.is_empty())
    }
}

impl Translator<'_, '_> {
    pub(super) fn comprehension(&mut self, node: &Expr, parts: Parts) -> Result<Operand> {
        let (outline, first_yield) = outline::of_comprehension(self.context, parts);
        if first_yield.is_some() || parts.clauses.iter().any(|clause| clause.is_async) {
            return self.refuse(node, "`async` or `yield` in a comprehension");
        }
        let (context, name) = (self.context, parts.kind.name().into());
        let parameters = parts.kind.parameters();
        let header = Header { name, span: context.span(node), parameters, outline };
        let function = self.at(node).comprehension_function(header, |emitter| {
            Translator { context, emitter, loops: vec![], exits: vec![] }.comprehension_body(parts)
        })?;
        let iterable = self.iterable(&parts.clauses[0].iter)?;
        let iterator = self.at(&parts.clauses[0].iter).apply(names::ITER, [iterable]);
        self.at(node).comprehension(parts.kind, function, iterator)
    }

    fn comprehension_body(&mut self, parts: Parts) -> Result<()> {
        let list = (parts.kind == Comprehension::List).then(|| self.emitter.apply(names::LIST, []));
        self.clauses(parts, 0, list.as_ref())?;
        let result = list.map_or_else(|| self.emitter.load(&CONSUMER.into()), Ok)?;
        self.emitter.return_value(result);
        Ok(())
    }

    /// The loops of the clauses from one on. The innermost appends to `list`, or else yields.
    fn clauses(&mut self, parts: Parts, index: usize, list: Option<&Operand>) -> Result<()> {
        let Some(clause) = parts.clauses.get(index) else {
            let item = self.expression(parts.element)?;
            let Some(list) = list else { return self.at(parts.element).yield_item(item) };
            self.at(parts.element).apply(names::APPEND, [list.clone(), item]);
            return Ok(());
        };
        let iterable = match index {
            0 => self.emitter.load(&ITERATOR.into())?,
            _ => self.iterable(&clause.iter)?,
        };
        let (state, [head, exhausted]) = (self.at(&clause.iter).iterate(iterable), self.blocks());
        self.jump_then(head, head);
        let item = self.emitter.next_item(state, exhausted);
        self.assign(&clause.target, item)?;
        clause.ifs.iter().try_for_each(|test| self.proceed_if(test, true, head))?;
        limits::recurse(|| self.clauses(parts, index + 1, list))?;
        self.jump_then(head, exhausted);
        Ok(())
    }
}
