//! F-strings.

use ruff_python_ast::{self as ast, FStringPart, InterpolatedStringElement};
use ruff_text_size::Ranged;
use treadle_ir::{Constant, names};

use super::Translator;
use crate::Result;
use crate::emit::Operand;

fn text(text: &str) -> Operand {
    Constant::Str(text.into()).into()
}

impl Translator<'_, '_> {
    pub(super) fn f_string(&mut self, node: &ast::ExprFString) -> Result<Operand> {
        let mut strings = vec![];
        for part in node.value.iter() {
            match part {
                FStringPart::Literal(literal) => strings.push(text(&literal.value)),
                FStringPart::FString(inner) => {
                    strings.push(self.concatenation(inner, &inner.elements)?)
                }
            }
        }
        Ok(self.at(node).apply(names::JOIN, strings))
    }

    fn concatenation(
        &mut self,
        node: impl Ranged,
        elements: &[InterpolatedStringElement],
    ) -> Result<Operand> {
        let mut strings = vec![];
        for element in elements {
            match element {
                InterpolatedStringElement::Literal(literal) => strings.push(text(&literal.value)),
                InterpolatedStringElement::Interpolation(field) => {
                    strings.extend(field.debug_text.as_ref().map(|source| text(source.as_str())));
                    strings.push(self.field(field)?);
                }
            }
        }
        Ok(self.at(node).apply(names::JOIN, strings))
    }

    fn field(&mut self, field: &ast::InterpolatedElement) -> Result<Operand> {
        let value = self.expression(&field.expression)?;
        let specification = match &field.format_spec {
            Some(specification) => self.concatenation(&**specification, &specification.elements)?,
            None => text(""),
        };
        // `{x=}` shows the `repr` unless it has a format.
        let implied = (field.debug_text.is_some() && field.format_spec.is_none()).then_some('r');
        let conversion = field.conversion.to_char().or(implied);
        let conversion = conversion.map_or(Constant::None.into(), |c| text(&c.to_string()));
        Ok(self.at(field).apply(names::FORMAT, [value, conversion, specification]))
    }
}
