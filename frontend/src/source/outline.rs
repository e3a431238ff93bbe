//! Finds the names that a piece of source binds and reads.

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast, Expr, Pattern, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::Context;
use super::definition::{Syntax, named_lambda};
use crate::emit::{Outline, OutlineBuilder};
use crate::limits::recurse;

/// The outline of a function, and the source of its first `yield`.
pub(super) fn of_function(context: Context, function: Syntax) -> (Outline, Option<TextRange>) {
    let mut finder = NameFinder { context, names: OutlineBuilder::default(), first_yield: None };
    for parameter in function.parameters().into_iter().flatten() {
        finder.assigned(parameter.name());
    }
    match function {
        Syntax::Def(function) => finder.visit_body(&function.body),
        Syntax::Lambda(lambda) => finder.visit_expr(&lambda.body),
    }
    (finder.names.finish(), finder.first_yield)
}

pub(super) fn of_statement(context: Context, statement: &Stmt) -> Outline {
    let mut finder = NameFinder { context, names: OutlineBuilder::default(), first_yield: None };
    finder.visit_stmt(statement);
    finder.names.finish()
}

/// The name that one part of an `import` statement binds.
pub(super) fn imported_name(alias: &ast::Alias) -> &str {
    let path = alias.asname.as_ref().unwrap_or(&alias.name);
    path.split_once('.').map_or(path, |(package, _)| package)
}

struct NameFinder<'a> {
    context: Context<'a>,
    names: OutlineBuilder,
    first_yield: Option<TextRange>,
}

impl NameFinder<'_> {
    fn assigned(&mut self, name: &str) {
        self.names.assigned.insert(self.context.name(name));
    }

    fn inner_function(&mut self, name: Option<&str>, function: Syntax) {
        recurse(|| {
            let parameters = function.parameters().into_iter().flatten();
            parameters.filter_map(|p| p.default()).for_each(|default| self.visit_expr(default));
            let name = name.map(|name| self.context.name(name));
            self.names.inner_function(name, &of_function(self.context, function).0);
        });
    }
}

impl Visitor<'_> for NameFinder<'_> {
    fn visit_stmt(&mut self, statement: &Stmt) {
        let context = self.context;
        let name = |identifier: &ast::Identifier| context.name(identifier);
        match statement {
            Stmt::FunctionDef(def) => self.inner_function(Some(&def.name), Syntax::Def(def)),
            Stmt::Assign(assignment) if let Some((target, lambda)) = named_lambda(assignment) => {
                self.inner_function(Some(&target.id), lambda);
            }
            Stmt::ClassDef(class) => self.assigned(&class.name),
            Stmt::Global(global) => self.names.globals.extend(global.names.iter().map(name)),
            Stmt::Nonlocal(outer) => self.names.nonlocals.extend(outer.names.iter().map(name)),
            _ => recurse(|| visitor::walk_stmt(self, statement)),
        }
    }

    fn visit_expr(&mut self, expression: &Expr) {
        match expression {
            Expr::Name(name) if name.ctx.is_load() => {
                self.names.read.insert(self.context.name(&name.id));
            }
            Expr::Name(name) => self.assigned(&name.id),
            Expr::Lambda(lambda) => self.inner_function(None, Syntax::Lambda(lambda)),
            Expr::Yield(_) | Expr::YieldFrom(_) => {
                self.first_yield.get_or_insert(expression.range());
            }
            _ => recurse(|| visitor::walk_expr(self, expression)),
        }
    }

    fn visit_pattern(&mut self, pattern: &Pattern) {
        if let Pattern::MatchAs(ast::PatternMatchAs { name: Some(name), .. }) = pattern {
            self.assigned(name);
        }
        recurse(|| visitor::walk_pattern(self, pattern));
    }

    fn visit_alias(&mut self, alias: &ast::Alias) {
        self.assigned(imported_name(alias));
    }

    /// A comprehension's target is its own, and it is refused before its names are read.
    fn visit_comprehension(&mut self, _: &ast::Comprehension) {}

    fn visit_annotation(&mut self, _: &Expr) {}
}
