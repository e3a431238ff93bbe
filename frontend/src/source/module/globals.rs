//! Evaluates the top level of a file, as far as that needs no interpreter.

use ruff_python_ast::{Expr, Stmt};
use rustc_hash::FxHashMap;
use treadle_ir::{Constant, Diagnostic, ErrorKind, Name, Span};

use super::{definition, symbols};
use crate::source::expression::literal;
use crate::source::outline::{self, imported_name};
use crate::source::statement::items;
use crate::source::{Context, ParsedFile};
use crate::{Defaults, Result, fold, limits};

/// What a global name stands for.
#[derive(Clone)]
pub(super) enum Global {
    Constant(Constant),
    /// The function that the top-level statement with this index defines.
    Function(usize),
}

/// The globals of a file, each with its value or the reason why that is not known.
#[derive(Default)]
pub(super) struct Globals {
    values: FxHashMap<Name, Result<Global>>,
    defaults: FxHashMap<usize, Result<Defaults>>,
}

impl Globals {
    pub fn evaluate(
        parsed: &ParsedFile,
        predefined: impl IntoIterator<Item = (Name, Constant)>,
    ) -> Self {
        let context = Context { file: &parsed.file, class: None };
        let mut evaluator = Evaluator { context, globals: Self::default() };
        for (name, constant) in predefined {
            evaluator.bind(&name, Ok(Global::Constant(constant)));
        }
        for (index, statement) in parsed.body.iter().enumerate() {
            if let Some((name, function)) = definition(parsed, statement) {
                let defaults = function.defaults(|default| evaluator.constant(default));
                evaluator.globals.defaults.insert(index, defaults);
                evaluator.bind(name, Ok(Global::Function(index)));
            } else {
                evaluator.statement(statement);
            }
        }
        evaluator.globals
    }

    pub fn get(&self, name: &str) -> Option<Result<Global>> {
        let builtin = || symbols::builtin(name).map(|symbol| Ok(Global::Constant(symbol)));
        self.values.get(name).cloned().or_else(builtin)
    }

    /// The defaults of a [`Global::Function`], as they were when it was defined.
    pub fn defaults(&self, statement: usize) -> Result<&Defaults> {
        self.defaults[&statement].as_ref().map_err(Clone::clone)
    }

    pub fn function_names(&self) -> Vec<&str> {
        let functions = self.values.iter().filter_map(|(name, global)| match global {
            Ok(Global::Function(statement)) => Some((statement, &**name)),
            _ => None,
        });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_unstable();
        functions.into_iter().map(|(_, name)| name).collect()
    }
}

struct Evaluator<'a> {
    context: Context<'a>,
    globals: Globals,
}

impl Evaluator<'_> {
    fn bind(&mut self, name: &str, value: Result<Global>) {
        self.globals.values.insert(name.into(), value);
    }

    fn statement(&mut self, statement: &Stmt) {
        let symbol = |path: &str| Ok(Global::Constant(symbols::imported(path)));
        let known = match statement {
            Stmt::Import(import) => {
                for alias in &import.names {
                    let name = imported_name(alias);
                    self.bind(
                        name,
                        symbol(if alias.asname.is_some() { &alias.name } else { name }),
                    );
                }
                true
            }
            Stmt::ImportFrom(import) if let (Some(module), 0) = (&import.module, import.level) => {
                for alias in &import.names {
                    self.bind(imported_name(alias), symbol(&format!("{module}.{}", alias.name)));
                }
                true
            }
            Stmt::Assign(assignment) => self.assignment(&assignment.targets, &assignment.value),
            Stmt::AnnAssign(assignment) => assignment.value.as_ref().is_none_or(|value| {
                self.assignment(std::slice::from_ref(&assignment.target), value)
            }),
            _ => false,
        };
        if !known {
            for name in outline::of_statement(self.context, statement).locals {
                self.bind(&name, Err(needs_python(&self.context.span(statement))));
            }
        }
    }

    /// Makes an assignment, and says whether its value was known.
    fn assignment(&mut self, targets: &[Expr], value: &Expr) -> bool {
        self.value(value).is_ok_and(|value| targets.iter().all(|t| self.assign(t, value.clone())))
    }

    fn assign(&mut self, target: &Expr, value: Global) -> bool {
        match (target, items(target), value) {
            (Expr::Name(name), _, value) => {
                self.bind(&name.id, Ok(value));
                true
            }
            (_, Some(targets), Global::Constant(Constant::Tuple(values))) => {
                let mut pairs = targets.iter().zip(values.iter().cloned());
                targets.len() == values.len()
                    && pairs.all(|(target, value)| self.assign(target, Global::Constant(value)))
            }
            _ => false,
        }
    }

    fn value(&self, expression: &Expr) -> Result<Global> {
        let value = match expression {
            Expr::Name(name) => self.globals.get(&name.id).transpose()?,
            _ => limits::recurse(|| self.computed(expression))?.map(Global::Constant),
        };
        value.ok_or_else(|| needs_python(&self.context.span(expression)))
    }

    fn constant(&self, expression: &Expr) -> Result<Constant> {
        match self.value(expression)? {
            Global::Constant(constant) => Ok(constant),
            Global::Function(_) => Err(needs_python(&self.context.span(expression))),
        }
    }

    fn computed(&self, expression: &Expr) -> Result<Option<Constant>> {
        let number = |operand| self.constant(operand).map(symbols::numeric);
        Ok(match expression {
            Expr::UnaryOp(unary) => fold::unary(unary.op, &number(&unary.operand)?),
            Expr::BinOp(binary) => {
                fold::binary(binary.op, &number(&binary.left)?, &number(&binary.right)?)
            }
            Expr::Tuple(tuple) => {
                fold::tuple(tuple.iter().map(|item| self.constant(item)).collect::<Result<_>>()?)
            }
            Expr::Attribute(attribute) => match self.constant(&attribute.value)? {
                Constant::Symbol(of) => {
                    Some(symbols::imported(&format!("{of}.{}", attribute.attr)))
                }
                _ => None,
            },
            _ => literal(expression).and_then(Result::ok),
        })
    }
}

/// The error for a value that only running the file would give. The use of the value places it.
fn needs_python(origin: &Span) -> Diagnostic {
    Diagnostic::new(ErrorKind::Unsupported, "this value is not known without running Python")
        .related(origin, "it comes from here")
        .note("imports, functions, literals, tuples and arithmetic on them are known")
}
