//! A Python file read with no interpreter.

mod globals;
mod symbols;

use std::sync::{Arc, OnceLock};

use ruff_python_ast::Stmt;
use treadle_ir::{
    Constant, Diagnostic, ErrorKind, Function, FunctionRef, FunctionSource, Name, SourceFile,
};

use self::globals::{Global, Globals};
use super::definition::{Syntax, named_lambda};
use super::{Context, Definition, ParsedFile};
use crate::{Result, Scope};

/// A Python file whose functions can be compiled without running it.
///
/// Its globals are what its imports, its `def`s and its assignments of constants leave behind.
/// `import numpy as np` makes `np` the symbol `numpy`, and decorators are ignored. Any other global
/// is an error only in a function that uses it.
#[derive(Clone)]
pub struct Module(Arc<Contents>);

struct Contents {
    parsed: ParsedFile,
    globals: Globals,
}

impl Module {
    /// Parses the text of a file, which may be indented as a whole. The path is only for messages.
    pub fn parse(path: impl Into<String>, text: impl AsRef<str>) -> Result<Self> {
        Self::parse_with(path, text, [])
    }

    /// As [`parse`](Self::parse), with globals that are defined before the first line.
    pub fn parse_with(
        path: impl Into<String>,
        text: impl AsRef<str>,
        predefined: impl IntoIterator<Item = (Name, Constant)>,
    ) -> Result<Self> {
        let text = without_margin(text.as_ref().trim_start_matches('\u{feff}'));
        let parsed = ParsedFile::parse(SourceFile::new(path, text))?;
        let globals = Globals::evaluate(&parsed, predefined);
        Ok(Self(Arc::new(Contents { parsed, globals })))
    }

    /// The function that a global name stands for.
    pub fn function(&self, name: &str) -> Result<FunctionRef> {
        if let Some(Constant::Function(function)) = self.lookup(name)? {
            return Ok(function);
        }
        let message = format!("{} defines no function `{name}`", self.0.parsed.file.path());
        let known = format!("its functions are: {}", self.function_names().join(", "));
        Err(Diagnostic::new(ErrorKind::Typing, message).note(known))
    }

    /// The global names that stand for functions, in the order of their definitions.
    pub fn function_names(&self) -> Vec<&str> {
        self.0.globals.function_names()
    }
}

impl Scope for Module {
    fn lookup(&self, name: &str) -> Result<Option<Constant>> {
        Ok(self.0.globals.get(name).transpose()?.map(|global| match global {
            Global::Constant(constant) => constant,
            Global::Function(statement) => {
                let function =
                    ModuleFunction { module: self.clone(), statement, ir: OnceLock::new() };
                Constant::Function(FunctionRef(Arc::new(function)))
            }
        }))
    }
}

/// A text less the indentation that all its lines of code have. Line numbers stay the same.
fn without_margin(text: &str) -> String {
    let indentations = text.lines().filter_map(|line| {
        let code = line.trim_start_matches([' ', '\t']);
        (!code.is_empty() && !code.starts_with('#')).then(|| &line[..line.len() - code.len()])
    });
    let margin = indentations.clone().min_by_key(|each| each.len()).unwrap_or("");
    if !indentations.clone().all(|each| each.starts_with(margin)) {
        return text.into();
    }
    text.split_inclusive('\n').map(|line| line.strip_prefix(margin).unwrap_or(line)).collect()
}

/// The name and the function that a statement of a file's top level defines.
fn definition<'a>(
    parsed: &'a ParsedFile,
    statement: &'a Stmt,
) -> Option<(&'a str, Definition<'a>)> {
    let (name, syntax) = match statement {
        Stmt::FunctionDef(function) => (function.name.as_str(), Syntax::Def(function)),
        Stmt::Assign(assignment) => named_lambda(assignment).map(|(n, f)| (n.id.as_str(), f))?,
        _ => return None,
    };
    Some((name, Definition { context: Context { file: &parsed.file, class: None }, syntax }))
}

/// A handle on a function of a module. The handle keeps the IR, and the module keeps no handle, so
/// recursive functions make no cycle of references.
struct ModuleFunction {
    module: Module,
    statement: usize,
    ir: OnceLock<Result<Arc<Function>>>,
}

impl ModuleFunction {
    fn syntax(&self) -> &Stmt {
        &self.module.0.parsed.body[self.statement]
    }

    fn definition(&self) -> (&str, Definition<'_>) {
        definition(&self.module.0.parsed, self.syntax()).expect("the statement defines a function")
    }
}

impl FunctionSource for ModuleFunction {
    fn name(&self) -> &str {
        self.definition().0
    }

    fn ir(&self) -> Result<Arc<Function>> {
        let compile = || {
            let defaults = self.module.0.globals.defaults(self.statement)?;
            self.definition().1.compile(&self.module, defaults).map(Arc::new)
        };
        self.ir.get_or_init(compile).clone()
    }

    fn identity(&self) -> usize {
        std::ptr::from_ref(self.syntax()) as usize
    }
}
