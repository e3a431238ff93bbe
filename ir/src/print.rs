//! The text form of a function, for dumps and snapshots.

use std::fmt::{self, Write};

use crate::{Edge, Function, Op, Passing, Terminator, Value, names};

/// What a later stage knows about a function, to be shown beside it.
pub trait Annotations {
    /// The name to show in place of the function's own.
    fn name(&self) -> Option<String> {
        None
    }

    /// The type of a value.
    fn type_of(&self, _value: Value) -> Option<String> {
        None
    }

    /// A remark on the instruction that defines a value.
    fn comment(&self, _value: Value) -> Option<String> {
        None
    }

    /// Whether the block with this index is shown at all.
    fn shows(&self, _block: usize) -> bool {
        true
    }
}

impl Annotations for () {}

impl Function {
    /// The function as text, with a later stage's annotations.
    pub fn render(&self, annotations: &dyn Annotations) -> String {
        let mut text = String::new();
        Printer { function: self, annotations }.write(&mut text).expect("strings accept any text");
        text
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&()))
    }
}

struct Printer<'a> {
    function: &'a Function,
    annotations: &'a dyn Annotations,
}

impl Printer<'_> {
    fn write(&self, out: &mut String) -> fmt::Result {
        let name = self.annotations.name().unwrap_or_else(|| self.function.name.to_string());
        for (index, block) in self.function.blocks.iter().enumerate() {
            if !self.annotations.shows(index) {
                continue;
            }
            let parameters = list(&block.parameters, |&value| self.definition(value));
            match index {
                0 => writeln!(out, "def {name}({parameters}):")?,
                _ if parameters.is_empty() => writeln!(out, "block{index}:")?,
                _ => writeln!(out, "block{index}({parameters}):")?,
            }
            for instruction in &block.instructions {
                let (result, op) = (self.definition(instruction.result), self.op(&instruction.op));
                match self.annotations.comment(instruction.result) {
                    Some(comment) => writeln!(out, "    {result} = {op}  # {comment}")?,
                    None => writeln!(out, "    {result} = {op}")?,
                }
            }
            writeln!(out, "    {}", self.terminator(&block.terminator))?;
        }
        Ok(())
    }

    fn value(&self, value: Value) -> String {
        match &self.function.value_names[value.index()] {
            Some(name) => format!("{name}.{}", value.0),
            None => format!("%{}", value.0),
        }
    }

    fn values(&self, values: &[Value]) -> String {
        list(values, |&value| self.value(value))
    }

    fn definition(&self, value: Value) -> String {
        match self.annotations.type_of(value) {
            Some(ty) => format!("{}: {ty}", self.value(value)),
            None => self.value(value),
        }
    }

    fn op(&self, op: &Op) -> String {
        match op {
            Op::Constant(constant) => constant.to_string(),
            Op::Apply(name, values) => {
                format!("{}({})", names::without_serial(name), self.values(values))
            }
            Op::Call(callee, arguments) => {
                let arguments = list(arguments, |argument| match &argument.passing {
                    Passing::Positional => self.value(argument.value),
                    Passing::Unpacked => format!("*{}", self.value(argument.value)),
                    Passing::Keyword(name) => format!("{name}={}", self.value(argument.value)),
                });
                format!("call {}({arguments})", self.value(*callee))
            }
            Op::Bind(callee, values) => {
                format!("bind {}({})", self.value(*callee), self.values(values))
            }
            Op::Attribute(object, name) => format!("get {} {name}", self.value(*object)),
            Op::SetAttribute(object, name, value) => {
                format!("set {} {name} {}", self.value(*object), self.value(*value))
            }
        }
    }

    fn edge(&self, edge: &Edge) -> String {
        match edge.arguments.as_slice() {
            [] => format!("block{}", edge.target.0),
            values => format!("block{}({})", edge.target.0, self.values(values)),
        }
    }

    fn terminator(&self, terminator: &Terminator) -> String {
        match terminator {
            Terminator::Jump(edge) => format!("jump {}", self.edge(edge)),
            Terminator::Branch(condition, edges) => {
                format!("branch {}, {}", self.value(*condition), list(edges, |e| self.edge(e)))
            }
            Terminator::Return(value) => format!("return {}", self.value(*value)),
            Terminator::Unreachable => "unreachable".into(),
        }
    }
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}
