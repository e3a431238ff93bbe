//! Expressions, as values and as conditions.

use ruff_python_ast::{self as ast, BoolOp, Expr, Number, UnaryOp};
use treadle_ir::{Block, Constant, Deferred, Passing, Variable, names};

use super::Translator;
use super::comprehension::Parts;
use super::definition::Syntax;
use crate::emit::{Callee, Element, Operand, Sequence};
use crate::{Result, limits};

/// The value of an expression that is a single literal.
pub(super) fn literal(expression: &Expr) -> Option<Result<Constant>> {
    Some(Ok(match expression {
        Expr::NoneLiteral(_) => Constant::None,
        Expr::EllipsisLiteral(_) => Constant::Ellipsis,
        Expr::BooleanLiteral(boolean) => Constant::Bool(boolean.value),
        Expr::StringLiteral(string) => Constant::Str(string.value.to_str().into()),
        Expr::BytesLiteral(bytes) => Constant::Bytes(bytes.value.bytes().collect()),
        Expr::NumberLiteral(number) => match &number.value {
            Number::Int(value) => return Some(integer(value)),
            Number::Float(value) => Constant::Float(*value),
            Number::Complex { real, imag } => Constant::Complex(*real, *imag),
        },
        _ => return None,
    }))
}

fn integer(value: &ast::Int) -> Result<Constant> {
    if let Some(small) = value.as_u64() {
        return Ok(Constant::Int(small.into()));
    }
    // The parser keeps a larger integer as it was written.
    let written = value.to_string().to_lowercase().replace('_', "");
    let prefixed = |(prefix, radix)| Some((written.strip_prefix(prefix)?, radix));
    let found = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(prefixed);
    let (digits, radix) = found.unwrap_or((&written, 10));
    i128::from_str_radix(digits, radix).map(Constant::Int).map_err(|_| limits::integer_too_large())
}

/// What to call an expression that kernels cannot have.
fn describe(expression: &Expr) -> &'static str {
    match expression {
        Expr::Dict(_) => "a dict",
        Expr::Set(_) => "a set",
        Expr::SetComp(_) => "a set comprehension",
        Expr::DictComp(_) => "a dict comprehension",
        Expr::Await(_) => "`await`",
        Expr::TString(_) => "a t-string",
        Expr::Starred(_) => "`*` outside a tuple or a call",
        _ => "this expression",
    }
}

impl Translator<'_, '_> {
    pub(super) fn expression(&mut self, expression: &Expr) -> Result<Operand> {
        match literal(expression) {
            Some(Ok(literal)) => Ok(literal.into()),
            Some(Err(error)) => {
                let emitter = self.at(expression);
                Ok(emitter.builder.constant(Deferred::Error(error).into()).into())
            }
            None => {
                limits::recurse(|| self.compound(expression)).or_else(|e| self.emitter.defer(e))
            }
        }
    }

    pub(super) fn expression_or_none(&mut self, expression: Option<&Expr>) -> Result<Operand> {
        expression.map_or(Ok(Constant::None.into()), |present| self.expression(present))
    }

    fn compound(&mut self, node: &Expr) -> Result<Operand> {
        match node {
            Expr::Name(name) => {
                let name = self.context.name(&name.id);
                self.at(node).load(&name)
            }
            Expr::UnaryOp(unary) => {
                let operand = self.expression(&unary.operand)?;
                Ok(self.at(node).unary(unary.op, operand))
            }
            Expr::BinOp(binary) => {
                let left = self.expression(&binary.left)?;
                let right = self.expression(&binary.right)?;
                Ok(self.at(node).binary(binary.op, left, right))
            }
            Expr::Attribute(attribute) => {
                let object = self.expression(&attribute.value)?;
                let name = self.context.name(&attribute.attr);
                Ok(self.at(node).attribute(object, &name))
            }
            Expr::Subscript(subscript) => {
                let operands = self.subscript(subscript)?;
                Ok(self.at(node).apply(names::GETITEM, operands))
            }
            Expr::Slice(slice) => {
                let start = self.expression_or_none(slice.lower.as_deref())?;
                let stop = self.expression_or_none(slice.upper.as_deref())?;
                let step = self.expression_or_none(slice.step.as_deref())?;
                Ok(self.at(node).apply(names::SLICE, [start, stop, step]))
            }
            Expr::Tuple(tuple) => self.display(node, Sequence::Tuple, &tuple.elts),
            Expr::List(list) => self.display(node, Sequence::List, &list.elts),
            Expr::Call(call) => self.call(call),
            Expr::Named(named) => {
                let value = self.expression(&named.value)?;
                self.assign(&named.target, value.clone())?;
                Ok(value)
            }
            Expr::Lambda(lambda) => self.inner_function(None, Syntax::Lambda(lambda)),
            Expr::Compare(compare) if compare.ops.len() == 1 => {
                self.comparisons(compare, |_, _| {})
            }
            Expr::Compare(compare) => self.joined(|this, result, after| {
                this.comparisons(compare, |this, link| {
                    this.emitter.write(result, link.clone());
                    this.emitter.proceed_if(link, true, after);
                })
            }),
            Expr::BoolOp(boolean) => self.joined(|this, result, after| {
                let (last, earlier) = boolean.values.split_last().expect("`and` has operands");
                for operand in earlier {
                    let value = this.expression(operand)?;
                    this.at(operand).write(result, value.clone());
                    this.emitter.proceed_if(value, boolean.op == BoolOp::And, after);
                }
                this.expression(last)
            }),
            Expr::If(choice) => self.joined(|this, result, after| {
                let [otherwise] = this.blocks();
                this.proceed_if(&choice.test, true, otherwise)?;
                let value = this.expression(&choice.body)?;
                this.at(node).write(result, value);
                this.jump_then(after, otherwise);
                this.expression(&choice.orelse)
            }),
            Expr::FString(string) => self.f_string(string),
            _ if let Some(parts) = Parts::of(node) => self.comprehension(node, parts),
            _ => self.refuse(node, describe(node)),
        }
    }

    /// The value of an expression with several paths. `paths` gives the value of the last one; the
    /// others write theirs to the variable and jump to the block.
    fn joined(
        &mut self,
        paths: impl FnOnce(&mut Self, Variable, Block) -> Result<Operand>,
    ) -> Result<Operand> {
        let (result, [after]) = (self.emitter.builder.variable(None), self.blocks());
        let last = paths(self, result, after)?;
        self.emitter.write(result, last);
        self.jump_then(after, after);
        Ok(self.emitter.builder.read(result).into())
    }

    /// The last link of `a < b < c`. Each earlier link goes to `test`, which leaves if it is false.
    fn comparisons(
        &mut self,
        compare: &ast::ExprCompare,
        mut test: impl FnMut(&mut Self, Operand),
    ) -> Result<Operand> {
        let mut left = self.expression(&compare.left)?;
        let mut last = None;
        for (&operator, comparator) in compare.ops.iter().zip(&compare.comparators) {
            if let Some(link) = last {
                test(self, link);
            }
            let right = match comparator {
                // As in CPython, a list that is only searched is a tuple.
                Expr::List(list) if operator.is_in() || operator.is_not_in() => {
                    self.display(comparator, Sequence::Tuple, &list.elts)?
                }
                _ => self.expression(comparator)?,
            };
            last = Some(self.at(compare).compare(operator, left, right.clone()));
            left = right;
        }
        Ok(last.expect("a comparison has an operator"))
    }

    /// Goes on if a condition has the `expected` truth, and else jumps to `otherwise`.
    pub(super) fn proceed_if(
        &mut self,
        test: &Expr,
        expected: bool,
        otherwise: Block,
    ) -> Result<()> {
        let [next] = self.blocks();
        let (if_true, if_false) = if expected { (next, otherwise) } else { (otherwise, next) };
        limits::recurse(|| self.branch(test, if_true, if_false))?;
        self.emitter.builder.switch_to(next);
        Ok(())
    }

    /// Branches on a condition. Its parts become jumps, so they need no common type.
    fn branch(&mut self, test: &Expr, if_true: Block, if_false: Block) -> Result<()> {
        match test {
            Expr::UnaryOp(ast::ExprUnaryOp { op: UnaryOp::Not, operand, .. }) => {
                self.proceed_if(operand, false, if_false)?;
            }
            Expr::BoolOp(ast::ExprBoolOp { op: BoolOp::And, values, .. }) => {
                values.iter().try_for_each(|part| self.proceed_if(part, true, if_false))?;
            }
            Expr::BoolOp(ast::ExprBoolOp { op: BoolOp::Or, values, .. }) => {
                values.iter().try_for_each(|part| self.proceed_if(part, false, if_true))?;
                self.emitter.builder.jump(if_false);
                return Ok(());
            }
            Expr::If(choice) => {
                let [otherwise] = self.blocks();
                self.proceed_if(&choice.test, true, otherwise)?;
                self.proceed_if(&choice.body, true, if_false)?;
                self.jump_then(if_true, otherwise);
                self.proceed_if(&choice.orelse, true, if_false)?;
            }
            _ => {
                let condition = match test {
                    Expr::Compare(compare) => self.comparisons(compare, |this, link| {
                        this.emitter.proceed_if(link, true, if_false);
                    })?,
                    _ => self.expression(test)?,
                };
                self.at(test).branch(condition, if_true, if_false);
                return Ok(());
            }
        }
        self.emitter.builder.jump(if_true);
        Ok(())
    }

    /// The container and the index.
    pub(super) fn subscript(&mut self, subscript: &ast::ExprSubscript) -> Result<[Operand; 2]> {
        Ok([self.expression(&subscript.value)?, self.expression(&subscript.slice)?])
    }

    fn elements(&mut self, expressions: &[Expr]) -> Result<Vec<Element>> {
        let element = |expression: &Expr| {
            let starred = expression.as_starred_expr();
            let operand = self.expression(starred.map_or(expression, |starred| &starred.value))?;
            Ok(Element { operand, starred: starred.is_some() })
        };
        expressions.iter().map(element).collect()
    }

    pub(super) fn display(
        &mut self,
        node: &Expr,
        kind: Sequence,
        items: &[Expr],
    ) -> Result<Operand> {
        let elements = self.elements(items)?;
        self.at(node).display(kind, elements)
    }

    fn call(&mut self, call: &ast::ExprCall) -> Result<Operand> {
        let callee = match &*call.func {
            Expr::Name(node) => {
                let name = self.context.name(&node.id);
                self.at(node).load_callee(&name)?
            }
            other => Callee::Operand(self.expression(other)?),
        };
        let positional = self.elements(&call.arguments.args)?;
        let mut arguments: Vec<_> = positional.into_iter().map(Into::into).collect();
        for keyword in &call.arguments.keywords {
            let Some(name) = &keyword.arg else { return self.refuse(keyword, "`**` in a call") };
            let passing = Passing::Keyword(name.as_str().into());
            arguments.push((passing, self.expression(&keyword.value)?));
        }
        self.at(call).call(callee, arguments)
    }
}
