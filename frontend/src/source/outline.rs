//! Finds the names that a piece of source binds and reads.

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast, Expr, Pattern, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::Context;
use super::comprehension::Parts;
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

/// As [`of_function`]. The first iterable belongs to the function outside, and so do the targets of
/// `:=`.
pub(super) fn of_comprehension(context: Context, parts: Parts) -> (Outline, Option<TextRange>) {
    let mut finder = NameFinder { context, names: OutlineBuilder::default(), first_yield: None };
    finder.names.assigned.extend(parts.kind.parameters().into_iter().map(|p| p.name));
    finder.names.nonlocals.extend(named_targets(parts).iter().map(|name| context.name(name)));
    for (index, clause) in parts.clauses.iter().enumerate() {
        let iterable = (index > 0).then_some(&clause.iter);
        iterable
            .into_iter()
            .chain([&clause.target])
            .chain(&clause.ifs)
            .for_each(|e| finder.visit_expr(e));
    }
    finder.visit_expr(parts.element);
    (finder.names.finish(), finder.first_yield)
}

/// The names that `:=` assigns in a comprehension.
fn named_targets(parts: Parts<'_>) -> Vec<&str> {
    struct Finder<'a>(Vec<&'a str>);
    impl<'a> Visitor<'a> for Finder<'a> {
        fn visit_expr(&mut self, expression: &'a Expr) {
            if let Expr::Named(named) = expression {
                self.0.extend(named.target.as_name_expr().map(|name| name.id.as_str()));
            }
            if !expression.is_lambda_expr() {
                recurse(|| visitor::walk_expr(self, expression));
            }
        }
    }
    let mut finder = Finder(vec![]);
    let tests = parts.clauses.iter().flat_map(|clause| &clause.ifs);
    tests.chain([parts.element]).for_each(|expression| finder.visit_expr(expression));
    finder.0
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
            _ if let Some(parts) = Parts::of(expression) => recurse(|| {
                self.visit_expr(&parts.clauses[0].iter);
                named_targets(parts).into_iter().for_each(|name| self.assigned(name));
                self.names.inner_function(None, &of_comprehension(self.context, parts).0);
            }),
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

    /// The target of a set or dict comprehension is its own, and it is refused before its names are
    /// read.
    fn visit_comprehension(&mut self, _: &ast::Comprehension) {}

    fn visit_annotation(&mut self, _: &Expr) {}
}
