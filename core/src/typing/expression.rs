//! The place in the kernel whose call is being typed.

use treadle_ir::{Function, Name, Op, names};

use super::assumptions::digest;
use super::{Operand, Typing};

/// The instruction that led to a call. The calls that its template makes share it.
#[derive(Clone, Debug, Default)]
pub struct Expression {
    id: u64,
    applied: Option<Name>,
    usage: Usage,
}

/// What a function does with the result of an expression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Usage {
    /// A variable holds it.
    Variable,
    /// It is only operated on, as `a[i]` is in `a[i].x = 1`, `a[i].f()`, `a[i][j]` and `a[i] += 1`.
    Receiver,
    /// Anything else, such as being passed or returned.
    #[default]
    Other,
}

impl Expression {
    /// A number that is the same in every round of typing. An expression has another one for each
    /// list of argument types of its function.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether it is the syntax that applies this function, and not something that merely calls it.
    pub fn applies(&self, function: &str) -> bool {
        self.applied.as_deref() == Some(function)
    }

    /// What is done with its result.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The expression that defines each value of a function.
    pub(super) fn all(ir: &Function, arguments: &[Operand]) -> Vec<Self> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty.to_string()).collect();
        let place = (ir.span.file.path(), ir.span.start, ir.value_count());
        let function = digest((&ir.name, place, types));
        let mut all: Vec<_> = (0..ir.value_count())
            .map(|index| Self {
                id: function.wrapping_add(index as u64),
                applied: None,
                usage: Usage::Receiver,
            })
            .collect();
        for block in &ir.blocks {
            let passed = block.terminator.edges().iter().flat_map(|edge| &edge.arguments).copied();
            let mut others: Vec<_> = passed.chain(block.terminator.operand()).collect();
            for instruction in &block.instructions {
                let op = &instruction.op;
                others.extend(op.operands().into_iter().skip(usize::from(has_receiver(op))));
                if let Op::Apply(function, _) = op {
                    all[instruction.result.index()].applied = Some(function.clone());
                }
            }
            others.into_iter().for_each(|value| all[value.index()].usage = Usage::Other);
        }
        for (expression, _) in all.iter_mut().zip(&ir.value_names).filter(|e| e.1.is_some()) {
            expression.usage = Usage::Variable;
        }
        all
    }
}

/// Whether an op calls a method of its first operand, in Python's terms.
fn has_receiver(op: &Op) -> bool {
    let Op::Apply(function, _) = op else { return !matches!(op, Op::Bind(..)) };
    let is_in_place = function
        .strip_prefix("operator.i")
        .is_some_and(|rest| !["s_", "s_not", "nvert"].contains(&rest));
    is_in_place || [names::GETITEM, names::SETITEM].contains(&&**function)
}

impl Typing<'_> {
    /// The expression that is being typed.
    pub fn expression(&self) -> Expression {
        self.expression.borrow().clone()
    }

    /// Runs `step` on behalf of an expression. A lowering does this with that of its template, if
    /// it repeats calls whose types depend on the expression.
    pub fn within<T>(&self, expression: &Expression, step: impl FnOnce() -> T) -> T {
        let outer = self.expression.replace(expression.clone());
        let result = step();
        self.expression.replace(outer);
        result
    }
}
