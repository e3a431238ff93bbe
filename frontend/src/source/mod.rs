//! The front end for source text.

mod comprehension;
mod context_manager;
mod definition;
mod expression;
mod f_string;
mod module;
mod nesting;
mod outline;
mod pattern;
mod statement;

use std::ops::Range;
use std::sync::Arc;

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Expr, Stmt, Suite};
use ruff_text_size::{Ranged, TextRange};
use treadle_ir::{Block, Diagnostic, ErrorKind, Name, Position, SourceFile, Span};

pub use definition::Definition;
use definition::Syntax;
pub use module::Module;

use crate::emit::{Emitter, Operand};
use crate::{Result, limits};

/// The syntax tree of a whole file or notebook cell.
pub struct ParsedFile {
    file: Arc<SourceFile>,
    body: Suite,
}

impl ParsedFile {
    /// Parses a file.
    pub fn parse(file: Arc<SourceFile>) -> Result<Self> {
        limits::check(file.text().len(), limits::MAX_SOURCE_BYTES, "bytes of source")
            .map_err(|error| error.at(&Span::of_bytes(&file, 0..0)))?;
        nesting::check(&file)?;
        let parse = || ruff_python_parser::parse_module(file.text()).map(|p| p.into_suite());
        match nesting::with_stack_for_tree(parse) {
            Ok(body) => Ok(Self { file, body }),
            Err(error) => Err(Diagnostic::new(ErrorKind::Syntax, error.error.to_string())
                .at(&Span::of_bytes(&file, error.location.into()))),
        }
    }

    /// The file that was parsed.
    pub fn file(&self) -> &Arc<SourceFile> {
        &self.file
    }

    /// The one function, at any depth, with this `co_name` and `co_firstlineno`.
    ///
    /// Lambdas that share a line are told apart by `instruction`, the source of any instruction of
    /// the body. The answer is `None` if no function fits, or if several do.
    pub fn find(
        &self,
        name: &str,
        first_line: u32,
        instruction: Option<Range<Position>>,
    ) -> Option<Definition<'_>> {
        let context = Context { file: &self.file, class: None };
        let mut search = Search { context, name, first_line, found: vec![] };
        search.visit_body(&self.body);
        if let (Some(instruction), [_, _, ..]) = (instruction, search.found.as_slice()) {
            // A function comes before those inside it, so the last that fits is the innermost.
            return search.found.into_iter().rfind(|found| found.body_covers(&instruction));
        }
        search.found.pop().filter(|_| search.found.is_empty())
    }
}

impl Drop for ParsedFile {
    fn drop(&mut self) {
        nesting::with_stack_for_tree(|| self.body.clear());
    }
}

struct Search<'a, 'n> {
    context: Context<'a>,
    name: &'n str,
    first_line: u32,
    found: Vec<Definition<'a>>,
}

impl<'a> Search<'a, '_> {
    fn consider(&mut self, syntax: Syntax<'a>) {
        let line = self.context.file.position(syntax.start().into()).line;
        if line == self.first_line && syntax.name() == self.name {
            self.found.push(Definition { context: self.context, syntax });
        }
    }
}

impl<'a> Visitor<'a> for Search<'a, '_> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        let Span { start, end, .. } = self.context.span(statement);
        if !(start.line..=end.line).contains(&self.first_line) {
            return;
        }
        let outer = self.context;
        match statement {
            Stmt::FunctionDef(function) => self.consider(Syntax::Def(function)),
            Stmt::ClassDef(class) => self.context.class = Some(&class.name),
            _ => {}
        }
        limits::recurse(|| visitor::walk_stmt(self, statement));
        self.context = outer;
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        if let Expr::Lambda(lambda) = expression {
            self.consider(Syntax::Lambda(lambda));
        }
        limits::recurse(|| visitor::walk_expr(self, expression));
    }
}

/// Where a piece of syntax stands.
#[derive(Clone, Copy)]
struct Context<'a> {
    file: &'a Arc<SourceFile>,
    /// The innermost class around it.
    class: Option<&'a str>,
}

impl Context<'_> {
    fn span(self, node: impl Ranged) -> Span {
        Span::of_bytes(self.file, node.range().into())
    }

    /// An identifier as Python sees it: inside a class `C`, `__x` is `_C__x`.
    fn name(self, identifier: &str) -> Name {
        let class = self.class.unwrap_or("").trim_start_matches('_');
        if class.is_empty() || !identifier.starts_with("__") || identifier.ends_with("__") {
            return identifier.into();
        }
        format!("_{class}{identifier}").into()
    }
}

/// Walks the body of one function.
struct Translator<'a, 's> {
    context: Context<'a>,
    emitter: &'a mut Emitter<'s>,
    loops: Vec<Loop>,
    /// The `__exit__` method of each enclosing `with`, and its manager's source, outermost first.
    exits: Vec<(Operand, TextRange)>,
}

/// Where `continue` and `break` go.
#[derive(Clone, Copy)]
struct Loop {
    head: Block,
    after: Block,
    /// How many context managers were entered before the loop.
    outer_exits: usize,
}

impl<'s> Translator<'_, 's> {
    /// The emitter, set to attribute what it emits to a node.
    fn at(&mut self, node: impl Ranged) -> &mut Emitter<'s> {
        self.emitter.builder.set_span(self.context.span(node));
        self.emitter
    }

    fn refuse<T>(&mut self, node: impl Ranged, construct: &str) -> Result<T> {
        Err(self.at(node).unsupported(construct))
    }

    /// Defers the error, if any, of a construct that has left no block open.
    fn deferring(&mut self, outcome: Result<()>) -> Result<()> {
        outcome.or_else(|error| self.emitter.defer(error).map(drop))
    }

    /// Refuses a statement by pointing at its first word.
    fn refuse_statement<T>(&mut self, statement: &Stmt, construct: &str) -> Result<T> {
        let text = &self.context.file.text()[statement.range()];
        let word = text.split(|c: char| !c.is_alphabetic() && c != '@').next().unwrap_or(text);
        self.refuse(TextRange::at(statement.start(), (word.len() as u32).into()), construct)
    }

    fn blocks<const N: usize>(&mut self) -> [Block; N] {
        std::array::from_fn(|_| self.emitter.builder.block())
    }

    /// Ends the current block with a jump to `target`, and goes on in `next`.
    fn jump_then(&mut self, target: Block, next: Block) {
        self.emitter.builder.jump(target);
        self.emitter.builder.switch_to(next);
    }
}
