//! `match`, on values, alternatives and captures.

use ruff_python_ast::{self as ast, CmpOp, Pattern, Singleton};
use treadle_ir::{Block, Constant};

use super::Translator;
use crate::emit::Operand;
use crate::{Result, limits};

impl Translator<'_, '_> {
    pub(super) fn match_statement(&mut self, node: &ast::StmtMatch) -> Result<()> {
        let subject = self.expression(&node.subject)?;
        let [after] = self.blocks();
        for case in &node.cases {
            let [next] = self.blocks();
            self.proceed_if_matches(&case.pattern, &subject, next)?;
            if let Some(guard) = &case.guard {
                self.proceed_if(guard, true, next)?;
            }
            self.statements(&case.body)?;
            self.jump_then(after, next);
        }
        self.jump_then(after, after);
        Ok(())
    }

    fn refuse_pattern(&mut self, pattern: &Pattern, construct: &str) -> Result<()> {
        let refusal = self.refuse(pattern, construct);
        self.deferring(refusal)
    }

    fn proceed_if_matches(
        &mut self,
        pattern: &Pattern,
        subject: &Operand,
        otherwise: Block,
    ) -> Result<()> {
        let (operator, expected) = match pattern {
            Pattern::MatchValue(value) => (CmpOp::Eq, self.expression(&value.value)?),
            Pattern::MatchSingleton(singleton) => match singleton.value {
                Singleton::None => (CmpOp::Is, Constant::None.into()),
                truth => (CmpOp::Is, Constant::Bool(truth == Singleton::True).into()),
            },
            Pattern::MatchAs(capture) => {
                if let Some(inner) = &capture.pattern {
                    limits::recurse(|| self.proceed_if_matches(inner, subject, otherwise))?;
                }
                let Some(name) = &capture.name else { return Ok(()) };
                let name = self.context.name(name);
                return self.at(pattern).store(&name, subject.clone());
            }
            Pattern::MatchOr(alternatives) => {
                let [matched] = self.blocks();
                for alternative in &alternatives.patterns {
                    let [next] = self.blocks();
                    limits::recurse(|| self.proceed_if_matches(alternative, subject, next))?;
                    self.jump_then(matched, next);
                }
                self.jump_then(otherwise, matched);
                return Ok(());
            }
            Pattern::MatchMapping(_) => return self.refuse_pattern(pattern, "a mapping pattern"),
            Pattern::MatchClass(_) => return self.refuse_pattern(pattern, "a class pattern"),
            Pattern::MatchSequence(_) | Pattern::MatchStar(_) => {
                return self.refuse_pattern(pattern, "a sequence pattern");
            }
        };
        let matches = self.at(pattern).compare(operator, subject.clone(), expected);
        self.emitter.proceed_if(matches, true, otherwise);
        Ok(())
    }
}
