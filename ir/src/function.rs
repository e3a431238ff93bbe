//! Functions, blocks and instructions.

use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};

use crate::{Constant, Deferred, Diagnostic, Name, Span};

/// The result of an instruction, or a block parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Value(pub(crate) u32);

impl Value {
    /// Its place in side tables, below [`Function::value_count`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A basic block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Block(pub(crate) u32);

impl Block {
    /// The block where a function starts. Its parameters are the function's.
    pub const ENTRY: Self = Self(0);

    /// Its place in [`Function::blocks`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A function in SSA form.
#[derive(Clone, Debug, Serialize)]
pub struct Function {
    /// Its name in the source.
    pub name: Name,
    /// Its `def` line.
    pub span: Span,
    /// Its parameters, one for each parameter of the entry block.
    pub parameters: Vec<Parameter>,
    /// Its blocks in reverse post-order. Every one is reachable.
    pub blocks: Vec<BlockData>,
    /// For each value, the variable that it was first assigned to.
    pub value_names: Vec<Option<Name>>,
}

impl Function {
    /// How many values the function defines.
    pub fn value_count(&self) -> usize {
        self.value_names.len()
    }

    /// The control-flow graph, whose node indices are block indices.
    pub fn graph(&self) -> DiGraph<(), ()> {
        graph_of(self.blocks.iter().map(|block| Some(&block.terminator)))
    }
}

pub(crate) fn graph_of<'a>(
    terminators: impl ExactSizeIterator<Item = Option<&'a Terminator>>,
) -> DiGraph<(), ()> {
    let mut graph = DiGraph::new();
    for _ in 0..terminators.len() {
        graph.add_node(());
    }
    for (from, terminator) in terminators.enumerate() {
        for edge in terminator.into_iter().flat_map(Terminator::edges) {
            graph.add_edge(NodeIndex::new(from), NodeIndex::new(edge.target.index()), ());
        }
    }
    graph
}

/// A parameter of a function.
#[derive(Clone, Debug, Serialize)]
pub struct Parameter {
    /// Its name.
    pub name: Name,
    /// How callers give it.
    pub kind: ParameterKind,
    /// What it is when a caller leaves it out.
    pub default: Option<Constant>,
}

impl Parameter {
    /// A required parameter, given by position or by name.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), kind: ParameterKind::Ordinary, default: None }
    }
}

/// How callers give a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum ParameterKind {
    /// Before a `/`.
    PositionalOnly,
    /// By position or by name.
    Ordinary,
    /// `*args`: the remaining positional arguments, as a tuple.
    Variadic,
    /// After a `*`.
    KeywordOnly,
}

/// The contents of a block.
#[derive(Clone, Debug, Serialize)]
pub struct BlockData {
    /// The values that each incoming [`Edge`] defines.
    pub parameters: Vec<Value>,
    /// What the block computes, in order.
    pub instructions: Vec<Instruction>,
    /// Where it goes next.
    pub terminator: Terminator,
    /// The source of the terminator.
    pub terminator_span: Span,
}

impl BlockData {
    /// The first construct in the block that the front end could not compile.
    pub fn deferred_error(&self) -> Option<Diagnostic> {
        self.instructions.iter().find_map(|instruction| match &instruction.op {
            Op::Constant(constant) if let Some(Deferred::Error(error)) = constant.as_deferred() => {
                Some(error.clone().at(&instruction.span))
            }
            _ => None,
        })
    }
}

/// One step, defining one value.
#[derive(Clone, Debug, Serialize)]
pub struct Instruction {
    /// The value it defines, which is `None`-typed for a statement.
    pub result: Value,
    /// What it does.
    pub op: Op,
    /// Its source.
    pub span: Span,
}

/// What an instruction does.
#[derive(Clone, Debug, Serialize)]
pub enum Op {
    /// A literal or a global.
    Constant(Constant),
    /// Calls the function with this dotted name. Operators and other syntax take this form.
    Apply(Name, Vec<Value>),
    /// Calls a value.
    Call(Value, Vec<Argument>),
    /// A callable that passes these values ahead of the arguments it is called with. An inner
    /// function takes the variables it captures this way.
    Bind(Value, Vec<Value>),
    /// `object.name`.
    Attribute(Value, Name),
    /// `object.name = value`.
    SetAttribute(Value, Name, Value),
}

impl Op {
    /// The values it reads.
    pub fn operands(&self) -> Vec<Value> {
        match self {
            Self::Constant(_) => vec![],
            Self::Apply(_, values) => values.clone(),
            Self::Call(callee, arguments) => {
                std::iter::once(*callee).chain(arguments.iter().map(|a| a.value)).collect()
            }
            Self::Bind(callee, values) => std::iter::once(callee).chain(values).copied().collect(),
            Self::Attribute(object, _) => vec![*object],
            Self::SetAttribute(object, _, value) => vec![*object, *value],
        }
    }

    pub(crate) fn operands_mut(&mut self) -> Vec<&mut Value> {
        match self {
            Self::Constant(_) => vec![],
            Self::Apply(_, values) => values.iter_mut().collect(),
            Self::Call(callee, arguments) => {
                std::iter::once(callee).chain(arguments.iter_mut().map(|a| &mut a.value)).collect()
            }
            Self::Bind(callee, values) => std::iter::once(callee).chain(values).collect(),
            Self::Attribute(object, _) => vec![object],
            Self::SetAttribute(object, _, value) => vec![object, value],
        }
    }
}

/// An argument of [`Op::Call`].
#[derive(Clone, Debug, Serialize)]
pub struct Argument {
    /// How it is passed.
    pub passing: Passing,
    /// What is passed.
    pub value: Value,
}

impl From<Value> for Argument {
    fn from(value: Value) -> Self {
        Self { passing: Passing::Positional, value }
    }
}

/// How an argument is passed.
#[derive(Clone, Debug, Serialize)]
pub enum Passing {
    /// `f(x)`.
    Positional,
    /// `f(*x)`.
    Unpacked,
    /// `f(name=x)`.
    Keyword(Name),
}

/// A jump, with the values of its target's parameters.
#[derive(Clone, Debug, Serialize)]
pub struct Edge {
    /// Where it goes.
    pub target: Block,
    /// One value for each parameter of the target.
    pub arguments: Vec<Value>,
}

/// How a block ends.
#[derive(Clone, Debug, Serialize)]
pub enum Terminator {
    /// Goes on in another block.
    Jump(Edge),
    /// Takes the first edge if the value is true, as `bool` judges it, and else the second.
    Branch(Value, [Edge; 2]),
    /// Leaves the function.
    Return(Value),
    /// Control never gets here: the last instruction raises.
    Unreachable,
}

impl Terminator {
    /// The edges out of the block.
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
            Self::Return(_) | Self::Unreachable => &[],
        }
    }

    /// The condition or the returned value.
    pub fn operand(&self) -> Option<Value> {
        match self {
            Self::Branch(value, _) | Self::Return(value) => Some(*value),
            Self::Jump(_) | Self::Unreachable => None,
        }
    }

    pub(crate) fn parts_mut(&mut self) -> (Option<&mut Value>, &mut [Edge]) {
        match self {
            Self::Jump(edge) => (None, std::slice::from_mut(edge)),
            Self::Branch(value, edges) => (Some(value), edges),
            Self::Return(value) => (Some(value), &mut []),
            Self::Unreachable => (None, &mut []),
        }
    }
}
