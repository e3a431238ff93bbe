//! A `def` or a `lambda`.

use std::ops::Range;

use ruff_python_ast::{self as ast, Expr};
use ruff_text_size::{Ranged, TextRange};
use treadle_ir::{Constant, Function, Name, Parameter, ParameterKind, Position};

use super::{Context, Translator, outline};
use crate::emit::{Emitter, Header, Operand};
use crate::{Defaults, Result, Scope, unsupported};

/// A function in a [`ParsedFile`](super::ParsedFile).
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub(super) context: Context<'a>,
    pub(super) syntax: Syntax<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Syntax<'a> {
    Def(&'a ast::StmtFunctionDef),
    Lambda(&'a ast::ExprLambda),
}

impl<'a> Syntax<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Self::Def(function) => &function.name,
            Self::Lambda(_) => "<lambda>",
        }
    }

    pub fn parameters(self) -> Option<&'a ast::Parameters> {
        match self {
            Self::Def(function) => Some(&function.parameters),
            Self::Lambda(lambda) => lambda.parameters.as_deref(),
        }
    }
}

impl Ranged for Syntax<'_> {
    fn range(&self) -> TextRange {
        match self {
            Self::Def(function) => function.range,
            Self::Lambda(lambda) => lambda.range,
        }
    }
}

impl Definition<'_> {
    /// Turns the function into IR. Its decorators and annotations play no part.
    pub fn compile(self, scope: &dyn Scope, defaults: &Defaults) -> Result<Function> {
        Emitter::function(self.header()?, scope, defaults, |emitter| self.emit_body(emitter))
    }

    pub(super) fn body_covers(self, source: &Range<Position>) -> bool {
        let body = self.context.span(match self.syntax {
            Syntax::Def(function) => function.range,
            Syntax::Lambda(lambda) => lambda.body.range(),
        });
        body.start <= source.start && source.end <= body.end
    }

    /// Evaluates the default values, in order.
    pub(super) fn defaults<T>(
        self,
        mut evaluate: impl FnMut(&Expr) -> Result<T>,
    ) -> Result<Defaults<T>> {
        let mut defaults = Defaults::default();
        let Some(parameters) = self.syntax.parameters() else { return Ok(defaults) };
        let positional = parameters.posonlyargs.iter().chain(&parameters.args);
        for default in positional.filter_map(|parameter| parameter.default()) {
            defaults.positional.push(evaluate(default)?);
        }
        for parameter in &parameters.kwonlyargs {
            if let Some(default) = parameter.default() {
                defaults.keyword.push((self.context.name(parameter.name()), evaluate(default)?));
            }
        }
        Ok(defaults)
    }

    fn header(self) -> Result<Header> {
        let Self { context, syntax } = self;
        let span = match syntax {
            Syntax::Def(function) => context.span(&function.name),
            Syntax::Lambda(lambda) => context.span(lambda),
        };
        if matches!(syntax, Syntax::Def(function) if function.is_async) {
            return Err(unsupported("an `async` function", &span));
        }
        let mut parameters = vec![];
        if let Some(written) = syntax.parameters() {
            if let Some(keywords) = &written.kwarg {
                return Err(unsupported("a `**` parameter", &context.span(&**keywords)));
            }
            let mut add = |name: &ast::Identifier, kind| {
                parameters.push(Parameter { name: context.name(name), kind, default: None });
            };
            written.posonlyargs.iter().for_each(|p| add(p.name(), ParameterKind::PositionalOnly));
            written.args.iter().for_each(|p| add(p.name(), ParameterKind::Ordinary));
            written.vararg.iter().for_each(|p| add(p.name(), ParameterKind::Variadic));
            written.kwonlyargs.iter().for_each(|p| add(p.name(), ParameterKind::KeywordOnly));
        }
        let (outline, first_yield) = outline::of_function(context, syntax);
        // Even one that is never reached makes the function a generator.
        if let Some(source) = first_yield {
            return Err(unsupported("`yield`", &context.span(source)));
        }
        Ok(Header { name: syntax.name().into(), span, parameters, outline })
    }

    fn emit_body(self, emitter: &mut Emitter) -> Result<()> {
        let mut translator =
            Translator { context: self.context, emitter, loops: vec![], exits: vec![] };
        match self.syntax {
            Syntax::Def(function) => {
                translator.statements(&function.body)?;
                translator.at(&function.name).return_value(Constant::None.into());
            }
            Syntax::Lambda(lambda) => {
                let result = translator.expression(&lambda.body)?;
                translator.at(&*lambda.body).return_value(result);
            }
        }
        Ok(())
    }
}

impl Translator<'_, '_> {
    /// Defines an inner function, which the caller assigns to `name` if there is one.
    pub(super) fn inner_function(
        &mut self,
        name: Option<&Name>,
        syntax: Syntax,
    ) -> Result<Operand> {
        let definition = Definition { context: self.context, syntax };
        let defaults = definition.defaults(|default| self.expression(default))?;
        let header = definition.header()?;
        self.emitter.builder.set_span(header.span.clone());
        self.emitter.inner_function(name, header, &defaults, |inner| definition.emit_body(inner))
    }
}

/// The parts of `name = lambda ...`, which defines a function just as `def name` does.
pub(super) fn named_lambda(assignment: &ast::StmtAssign) -> Option<(&ast::ExprName, Syntax<'_>)> {
    match (assignment.targets.as_slice(), &*assignment.value) {
        ([Expr::Name(name)], Expr::Lambda(lambda)) => Some((name, Syntax::Lambda(lambda))),
        _ => None,
    }
}
