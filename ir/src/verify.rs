//! Checks the invariants that the compiler relies on.

use crate::dominance::Dominance;
use crate::{Diagnostic, ErrorKind, Function, Span, Value};

pub(crate) fn malformed(problem: &str, span: &Span) -> Diagnostic {
    Diagnostic::new(ErrorKind::Syntax, format!("malformed IR: {problem}")).at(span)
}

impl Function {
    /// Checks that edges match their targets and that every value is defined once, before its uses.
    pub fn verify(&self) -> Result<(), Diagnostic> {
        let fail = |problem| Err(malformed(problem, &self.span));
        if self.blocks.first().is_none_or(|entry| entry.parameters.len() != self.parameters.len()) {
            return fail("the entry block's parameters are not the function's");
        }
        for edge in self.blocks.iter().flat_map(|block| block.terminator.edges()) {
            let target = self.blocks.get(edge.target.index()).filter(|_| edge.target.index() > 0);
            if target.is_none_or(|target| target.parameters.len() != edge.arguments.len()) {
                return fail("an edge does not match its target");
            }
        }
        let Some(dominance) = Dominance::of(&self.graph()) else {
            return fail("the blocks are not all reachable and in reverse post-order");
        };
        let mut defined_in = vec![None; self.value_count()];
        for (index, block) in self.blocks.iter().enumerate() {
            let available = |defined_in: &[Option<usize>], value: &Value| {
                let home = defined_in.get(value.index()).copied().flatten();
                home.is_some_and(|home| dominance.tree.dominates(home, index))
            };
            let parameters = block.parameters.iter().map(|&value| (value, vec![], &self.span));
            let results = block.instructions.iter().map(|i| (i.result, i.op.operands(), &i.span));
            for (value, operands, span) in parameters.chain(results) {
                if !operands.iter().all(|operand| available(&defined_in, operand)) {
                    return Err(malformed("a value is used where it may not be defined", span));
                }
                match defined_in.get_mut(value.index()) {
                    Some(home @ None) => *home = Some(index),
                    _ => return Err(malformed("a value is defined twice", span)),
                }
            }
            let passed = block.terminator.edges().iter().flat_map(|edge| edge.arguments.clone());
            if !passed.chain(block.terminator.operand()).all(|v| available(&defined_in, &v)) {
                let problem = "a value is used where it may not be defined";
                return Err(malformed(problem, &block.terminator_span));
            }
        }
        Ok(())
    }
}
