//! The typed IR as text. It depends on nothing but the kernel, and its lines fit a screen.
//!
//! Functions, and operations, that share a name are numbered in the order in which they appear. A
//! long type is written once, at the top, under an alias.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use treadle_ir::{Annotations, Constant, Name, Op, Value, names};

use super::{FunctionTable, Term, TermKind, TypedFunction};
use crate::Type;

const LINE_WIDTH: usize = 120;
const LONGEST_INLINE_TYPE: usize = 60;

impl FunctionTable {
    /// The functions that a term calls, callers first.
    pub fn render(&self, root: &Term) -> String {
        let (functions, names) = (self.called_by(root), RefCell::<Names>::default());
        for function in &functions {
            names.borrow_mut().function(function);
        }
        let annotated = |function| Annotated { function, table: self, names: &names };
        let mut parts: Vec<_> = functions.iter().map(|f| f.ir.render(&annotated(f))).collect();
        let aliases = names.take().aliases;
        if !aliases.is_empty() {
            let define = |(number, ty)| format!("type T{number} = {ty}\n");
            parts.insert(0, (1..).zip(&aliases).map(define).collect());
        }
        parts.join("\n").lines().map(wrap).collect()
    }
}

/// A line and its ending, continued on deeper ones if it is too long.
fn wrap(mut line: &str) -> String {
    const CONTINUATION: &str = "        ";
    let (mut text, mut room) = (String::new(), LINE_WIDTH);
    while line.len() > room {
        let fitting = &line[..line.floor_char_boundary(room + 1)];
        let indentation = line.len() - line.trim_start().len();
        let space = fitting.rfind(", ").map(|comma| comma + 1).or_else(|| fitting.rfind(' '));
        let Some(space) = space.filter(|&space| space > indentation) else { break };
        text.extend([line[..space].trim_end(), "\n", CONTINUATION]);
        (line, room) = (&line[space + 1..], LINE_WIDTH - CONTINUATION.len());
    }
    text + line + "\n"
}

/// Gives distinct things distinct labels: `name`, `name#2` and so on.
struct Labels<T>(FxHashMap<String, Vec<T>>);

impl<T> Default for Labels<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Eq> Labels<T> {
    fn of(&mut self, name: &str, identity: T) -> String {
        match number_among(self.0.entry(name.into()).or_default(), identity) {
            1 => name.into(),
            number => format!("{name}#{number}"),
        }
    }
}

/// The position of an item counted from 1, which is added if it is new.
fn number_among<T: Eq>(known: &mut Vec<T>, item: T) -> usize {
    known.iter().position(|other| *other == item).map(|index| index + 1).unwrap_or_else(|| {
        known.push(item);
        known.len()
    })
}

#[derive(Default)]
struct Names {
    functions: Labels<*const TypedFunction>,
    operations: Labels<Name>,
    aliases: Vec<Type>,
}

impl Names {
    fn function(&mut self, function: &TypedFunction) -> String {
        self.functions.of(&function.ir.name, std::ptr::from_ref(function))
    }
}

struct Annotated<'a> {
    function: &'a TypedFunction,
    table: &'a FunctionTable,
    names: &'a RefCell<Names>,
}

impl Annotated<'_> {
    /// The name of the function that the instruction for a value calls, if its text shows one.
    fn written_callee(&self, value: Value) -> Option<&str> {
        let mut instructions = self.function.ir.blocks.iter().flat_map(|block| &block.instructions);
        let Op::Call(callee, _) = &instructions.find(|each| each.result == value)?.op else {
            return None;
        };
        match self.function.operands[callee.index()].as_ref()?.ty.only_value()? {
            Constant::Function(function) => Some(function.0.name()),
            _ => None,
        }
    }
}

impl Annotations for Annotated<'_> {
    fn name(&self) -> Option<String> {
        Some(self.names.borrow_mut().function(self.function))
    }

    fn type_of(&self, value: Value) -> Option<String> {
        let ty = &self.function.operands[value.index()].as_ref()?.ty;
        let text = ty.only_value().is_none().then(|| ty.to_string())?;
        Some(match text.len() > LONGEST_INLINE_TYPE {
            true => format!("T{}", number_among(&mut self.names.borrow_mut().aliases, ty.clone())),
            false => text,
        })
    }

    /// The operation that is lowered, and the functions that are called.
    fn comment(&self, value: Value) -> Option<String> {
        let (term, mut labels) =
            (self.function.terms[value.index()].as_ref()?, self.names.borrow_mut());
        let mut remarks = vec![];
        if let TermKind::Operation(operation) = &term.kind {
            let name = &operation.name;
            remarks.push(labels.operations.of(names::without_serial(name), name.clone()));
        }
        term.walk(&mut |term| {
            let TermKind::Function(index) = term.kind else { return };
            let callee = labels.function(&self.table.get(index));
            if self.written_callee(value) != Some(&callee) {
                remarks.push(format!("calls {callee}"));
            }
        });
        (!remarks.is_empty()).then(|| remarks.join(", "))
    }

    fn shows(&self, block: usize) -> bool {
        self.function.reached[block].is_some()
    }
}
