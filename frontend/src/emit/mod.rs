//! The meaning of Python's operations in the IR, shared by the front ends.
//!
//! A front end walks its own form of a function and tells an [`Emitter`] what the function does.
//! So they cannot disagree on names, closures, unpacking or loops.

mod closure;
mod comprehension;
mod environment;
mod lists;
mod sequence;

use ruff_python_ast::{CmpOp, Operator, UnaryOp};
use rustc_hash::FxHashMap;
use treadle_ir::{
    Block, Constant, Deferred, Diagnostic, ErrorKind, Function, FunctionBuilder, Name, Op,
    Parameter, Span, Terminator, Value, Variable, names,
};

pub(crate) use closure::Callee;
pub(crate) use comprehension::{CONSUMER, Comprehension, ITERATOR};
use environment::{Environment, Slot};
pub(crate) use environment::{Outline, OutlineBuilder};
pub(crate) use sequence::{Element, Sequence};

use crate::{Defaults, Result, Scope, fold, limits, operators, unsupported};

/// The result of an expression. A literal stays out of the IR until something uses it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand {
    Literal(Constant),
    Value(Value),
}

impl From<Constant> for Operand {
    fn from(constant: Constant) -> Self {
        Self::Literal(constant)
    }
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

/// All of a function but its body and its defaults.
#[derive(Clone)]
pub(crate) struct Header {
    pub name: Name,
    pub span: Span,
    pub parameters: Vec<Parameter>,
    pub outline: Outline,
}

/// Builds one function.
pub(crate) struct Emitter<'s> {
    pub builder: FunctionBuilder,
    scope: &'s dyn Scope,
    environment: Environment,
    variables: FxHashMap<Slot, Variable>,
    /// The outer variables that this function assigns, and so returns beside its result.
    returned: Vec<Slot>,
}

impl<'s> Emitter<'s> {
    /// Builds a function that is inside no other. `body` ends every block that it reaches.
    pub fn function(
        mut header: Header,
        scope: &'s dyn Scope,
        defaults: &Defaults,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Function> {
        for index in 0..header.parameters.len() {
            header.parameters[index].default = defaults.of(&header.parameters, index).cloned();
        }
        let mut emitter = Self::start(header, vec![], scope, &Environment::default())?;
        body(&mut emitter)?;
        let function = emitter.finish()?;
        unconditional_error(&function).map_or(Ok(function), Err)
    }

    fn finish(self) -> Result<Function> {
        let mut function = self.builder.finish()?;
        lists::mark_unshared(&mut function);
        Ok(function)
    }

    /// Starts a function that takes the `leading` parameters ahead of its own.
    fn start(
        header: Header,
        leading: Vec<Parameter>,
        scope: &'s dyn Scope,
        outer: &Environment,
    ) -> Result<Self> {
        let Header { name, span, parameters, outline } = header;
        let all = [leading.as_slice(), &parameters].concat();
        limits::check(all.len(), limits::MAX_TUPLE_LENGTH, "parameters")
            .map_err(|e| e.at(&span))?;
        let mut emitter = Self {
            builder: FunctionBuilder::new(&name, all, span),
            scope,
            environment: outer.enter(outline),
            variables: FxHashMap::default(),
            returned: vec![],
        };
        let arguments = emitter.builder.arguments();
        for (parameter, &argument) in parameters.iter().zip(&arguments[leading.len()..]) {
            let slot = emitter.environment.resolve(&parameter.name);
            let outer = || crate::assigning_outer_variable(&parameter.name, emitter.builder.span());
            let slot = slot.ok_or_else(outer)?;
            let argument = emitter.as_declared(&slot, argument.into());
            emitter.write_slot(&slot, argument);
        }
        Ok(emitter)
    }

    /// Refuses the construct at the current span.
    pub fn unsupported(&self, construct: &str) -> Diagnostic {
        unsupported(construct, self.builder.span())
    }

    /// An error at the current span.
    pub fn error(&self, kind: ErrorKind, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(kind, message).at(self.builder.span())
    }

    /// Puts an error in the IR, to be reported if inference reaches it, and gives a value that
    /// stands for what could not be compiled. Malformed or oversized input is an error anywhere.
    pub fn defer(&mut self, error: Diagnostic) -> Result<Operand> {
        if matches!(error.kind, ErrorKind::Syntax | ErrorKind::Limit) {
            return Err(error);
        }
        Ok(self.builder.constant(Deferred::Error(error).into()).into())
    }

    pub fn value(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Literal(constant) => self.builder.constant(constant),
            Operand::Value(value) => value,
        }
    }

    pub fn apply(
        &mut self,
        function: &str,
        operands: impl IntoIterator<Item = Operand>,
    ) -> Operand {
        let values: Vec<_> = operands.into_iter().map(|operand| self.value(operand)).collect();
        self.builder.apply(function, &values).into()
    }

    /// Assigns a variable of the front end's own.
    pub fn write(&mut self, variable: Variable, operand: Operand) {
        let value = self.value(operand);
        self.builder.write(variable, value);
    }

    fn variable(&mut self, slot: &Slot) -> Variable {
        let new = || self.builder.variable(Some(&slot.name));
        *self.variables.entry(slot.clone()).or_insert_with(new)
    }

    fn read_slot(&mut self, slot: &Slot) -> Value {
        let variable = self.variable(slot);
        self.builder.read(variable)
    }

    fn write_slot(&mut self, slot: &Slot, operand: Operand) {
        let variable = self.variable(slot);
        self.write(variable, operand);
    }

    /// Reads a name.
    pub fn load(&mut self, name: &Name) -> Result<Operand> {
        let callee = self.load_callee(name)?;
        self.callee_as_value(callee)
    }

    /// Reads a name that no enclosing function binds.
    pub fn load_global(&mut self, name: &str) -> Result<Operand> {
        let found = match name {
            names::DEBUG => Some(Constant::symbol(name)),
            _ => self.scope.lookup(name).map_err(|error| error.at(self.builder.span()))?,
        };
        let undefined = || self.error(ErrorKind::Typing, format!("name `{name}` is not defined"));
        let constant = found.ok_or_else(undefined)?;
        Ok(self.builder.constant(constant).into())
    }

    /// Assigns a name.
    pub fn store(&mut self, name: &Name, operand: Operand) -> Result<()> {
        let Some(slot) = self.environment.resolve(name) else {
            return self
                .defer(crate::assigning_outer_variable(name, self.builder.span()))
                .map(drop);
        };
        let operand = self.as_declared(&slot, operand);
        self.assign_slot(&slot, operand);
        Ok(())
    }

    /// A value converted to the type that its variable is declared with, if there is one.
    fn as_declared(&mut self, slot: &Slot, operand: Operand) -> Operand {
        match self.scope.declared_type(&slot.name) {
            Some(class) if slot.is_outermost() && operand != Constant::Undefined.into() => {
                self.apply(names::CONVERT, [operand, class.into()])
            }
            _ => operand,
        }
    }

    /// `del name`.
    pub fn delete(&mut self, name: &Name) -> Result<()> {
        self.store(name, Constant::Undefined.into())
    }

    pub fn attribute(&mut self, object: Operand, name: &str) -> Operand {
        let object = self.value(object);
        self.builder.attribute(object, name).into()
    }

    pub fn set_attribute(&mut self, object: Operand, name: Name, value: Operand) {
        let (object, value) = (self.value(object), self.value(value));
        self.builder.push(Op::SetAttribute(object, name, value));
    }

    pub fn unary(&mut self, operator: UnaryOp, operand: Operand) -> Operand {
        if let Operand::Literal(literal) = &operand
            && let Some(folded) = fold::unary(operator, literal)
        {
            return folded.into();
        }
        self.apply(operators::unary(operator), [operand])
    }

    pub fn binary(&mut self, operator: Operator, left: Operand, right: Operand) -> Operand {
        if let (Operand::Literal(left), Operand::Literal(right)) = (&left, &right)
            && let Some(folded) = fold::binary(operator, left, right)
        {
            return folded.into();
        }
        self.apply(operators::binary(operator, false), [left, right])
    }

    pub fn in_place(&mut self, operator: Operator, left: Operand, right: Operand) -> Operand {
        self.apply(operators::binary(operator, true), [left, right])
    }

    pub fn compare(&mut self, operator: CmpOp, left: Operand, right: Operand) -> Operand {
        let function = operators::comparison(operator);
        match operator {
            CmpOp::In => self.apply(function, [right, left]),
            CmpOp::NotIn => {
                let contained = self.apply(function, [right, left]);
                self.unary(UnaryOp::Not, contained)
            }
            _ => self.apply(function, [left, right]),
        }
    }

    /// Ends the block with a branch, or with a jump where the condition is a literal.
    pub fn branch(&mut self, condition: Operand, if_true: Block, if_false: Block) {
        if let Operand::Literal(literal) = &condition
            && let Some(truth) = fold::truth(literal)
        {
            return self.builder.jump(if truth { if_true } else { if_false });
        }
        let condition = self.value(condition);
        self.builder.branch(condition, if_true, if_false);
    }

    /// Goes on in a new block if the condition has the `expected` truth, and else leaves.
    pub fn proceed_if(&mut self, condition: Operand, expected: bool, otherwise: Block) {
        let next = self.builder.block();
        let (if_true, if_false) = if expected { (next, otherwise) } else { (otherwise, next) };
        self.branch(condition, if_true, if_false);
        self.builder.switch_to(next);
    }

    /// The start of a `for` loop: a variable that holds the iterator.
    pub fn iterate(&mut self, iterable: Operand) -> Variable {
        let (state, start) = (self.builder.variable(None), self.apply(names::ITER, [iterable]));
        self.write(state, start);
        state
    }

    /// The head of a `for` loop: takes an iterator's next item, or jumps to `exhausted`.
    pub fn next_item(&mut self, state: Variable, exhausted: Block) -> Operand {
        let iterator = [self.builder.read(state)];
        let has_next = self.builder.apply(names::HAS_NEXT, &iterator);
        self.proceed_if(has_next.into(), true, exhausted);
        let item = self.builder.apply(names::ITEM, &iterator);
        let advanced = self.builder.apply(names::ADVANCE, &iterator);
        self.builder.write(state, advanced);
        item.into()
    }

    /// The start of an `assert`: a jump to `after` unless assertions are on.
    pub fn skip_unless_debugging(&mut self, after: Block) {
        self.proceed_if(Constant::symbol(names::DEBUG).into(), true, after);
    }

    /// The class that a failed `assert` raises.
    pub fn assertion_error(&mut self) -> Operand {
        self.builder.constant(Constant::symbol("AssertionError")).into()
    }

    pub fn raise(&mut self, exception: Operand) {
        let exception = self.value(exception);
        self.builder.raise(exception);
    }
}

/// A deferred error that comes before the first branch, and so is reached whatever the arguments.
fn unconditional_error(function: &Function) -> Option<Diagnostic> {
    let next = |&index: &usize| match &function.blocks[index].terminator {
        Terminator::Jump(edge) => Some(edge.target.index()).filter(|&target| target > index),
        _ => None,
    };
    std::iter::successors(Some(0), next).find_map(|index| function.blocks[index].deferred_error())
}
