//! Recognises the counters of a loop, and the test that limits its iterations.

use treadle_core::analysis::{ControlFlow, Definition, Definitions, Loop};
use treadle_core::draft::{BlockId, Function, OpKind, Register, Terminator};
use treadle_runtime::Scalar;
use treadle_runtime::size::{IntOp, Relation, Sign};

/// A parameter of a loop's header that each iteration changes by a constant.
#[derive(Clone, Copy)]
pub(super) struct Counter {
    pub start: Register,
    pub step: i64,
}

pub(super) struct Induction<'f> {
    pub function: &'f Function,
    pub flow: &'f ControlFlow,
    pub definitions: &'f Definitions<'f>,
    pub of: &'f Loop,
}

impl Induction<'_> {
    pub fn counter(&self, register: Register) -> Option<Counter> {
        let register = self.without_bounds(register);
        let Definition::Parameter(header, position) = self.definitions.get(register)? else {
            return None;
        };
        if header != self.of.header || register.ty() != Scalar::I64.into() {
            return None;
        }
        let (mut starts, mut steps) = (vec![], vec![]);
        for &(from, side) in self.flow.predecessors(header) {
            let passed = self.function.blocks[from.0].terminator.edges()[side].arguments[position];
            match self.of.entries.contains(&from) {
                true => starts.push(passed),
                false => steps.push(self.step(register, passed)?),
            }
        }
        starts.dedup();
        steps.dedup();
        let (&[start], &[step]) = (&starts[..], &steps[..]) else { return None };
        Some(Counter { start, step })
    }

    /// Two values, defined before the loop, whose difference its iterations never exceed.
    pub fn span(&self) -> Option<(Register, Register)> {
        let Terminator::Branch(condition, [_, exit]) =
            &self.function.blocks[self.of.header.0].terminator
        else {
            return None;
        };
        (!self.of.blocks.contains(&exit.target)).then(|| self.span_while(*condition))?
    }

    fn span_while(&self, condition: Register) -> Option<(Register, Register)> {
        let op = self.definitions.op(condition)?;
        let (low, high) = match (&op.kind, &op.operands[..]) {
            (OpKind::Int(IntOp::And, _), &[a, b]) => {
                return self.span_while(a).or_else(|| self.span_while(b));
            }
            (OpKind::Select, &[a, b, no]) if no == false.into() => {
                return self.span_while(a).or_else(|| self.span_while(b));
            }
            (OpKind::Compare(Relation::Lt | Relation::Le, Sign::Signed), &[a, b]) => (a, b),
            (OpKind::Compare(Relation::Gt | Relation::Ge, Sign::Signed), &[a, b]) => (b, a),
            _ => return None,
        };
        match (self.counter(low), self.counter(high)) {
            (Some(up), None) if up.step > 0 && self.is_invariant(high) => Some((up.start, high)),
            (None, Some(down)) if down.step < 0 && self.is_invariant(low) => {
                Some((low, down.start))
            }
            _ => None,
        }
    }

    fn step(&self, counter: Register, next: Register) -> Option<i64> {
        let op = self.definitions.op(self.without_bounds(next))?;
        let (OpKind::Int(int, _), &[a, b]) = (&op.kind, &op.operands[..]) else { return None };
        match int {
            IntOp::Add if self.without_bounds(a) == counter => b.as_int(),
            IntOp::Sub if self.without_bounds(a) == counter => b.as_int()?.checked_neg(),
            _ => None,
        }
    }

    fn without_bounds(&self, mut register: Register) -> Register {
        while let Some(op) = self.definitions.op(register).filter(|op| op.kind == OpKind::Within) {
            register = op.operands[0];
        }
        register
    }

    fn is_invariant(&self, register: Register) -> bool {
        home(self.definitions, register).is_none_or(|block| !self.of.blocks.contains(&block))
    }
}

/// The block that defines a register, unless it is a constant.
pub(super) fn home(definitions: &Definitions<'_>, register: Register) -> Option<BlockId> {
    match definitions.get(register)? {
        Definition::Op(block, ..) | Definition::Parameter(block, _) => Some(block),
        _ => None,
    }
}
