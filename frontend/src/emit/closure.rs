//! Inner functions and calls, by lambda lifting.
//!
//! An inner function takes the variables that it *captures* as leading parameters. A variable that
//! holds nothing but inner functions holds them *unbound*, and each use binds the captures afresh,
//! which is Python's late binding. A recursive function captures its own unbound self, so the IR
//! has no cycle. A function that assigns captured variables returns them beside its result, and so
//! can only be called by name.
//!
//! Used as a value, an inner function holds a copy of its captures. Each assignment to a captured
//! variable is marked, so that inference can refuse one that leaves a copy stale.
//!
//! A default that is computed at run time is bound when the function is defined, ahead of the
//! captures. Its parameter defaults to [`names::OMITTED`], which the function replaces on entry.

use std::sync::Arc;

use ruff_python_ast::CmpOp;
use treadle_ir::{
    Argument, CapturedVariable, Constant, Deferred, Function, FunctionRef, FunctionSource, Name,
    Op, Parameter, ParameterKind, Passing, Value, names,
};

use super::environment::{Captures, Slot};
use super::{Emitter, Header, Operand};
use crate::{Defaults, Result, limits};

/// Something about to be called.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Callee {
    Operand(Operand),
    /// The inner function in a variable, not yet bound to its captures.
    Unbound(Slot),
    /// The function of a comprehension, not yet bound to its captures.
    Inner(Value, Captures),
}

struct InnerFunction {
    ir: Arc<Function>,
    captures: Vec<Option<CapturedVariable>>,
}

impl FunctionSource for InnerFunction {
    fn name(&self) -> &str {
        &self.ir.name
    }

    fn ir(&self) -> Result<Arc<Function>> {
        Ok(self.ir.clone())
    }

    fn captures(&self) -> &[Option<CapturedVariable>] {
        &self.captures
    }
}

impl Emitter<'_> {
    /// Builds an inner function, and gives what the caller is to assign to `name` or to use.
    pub fn inner_function(
        &mut self,
        name: Option<&Name>,
        header: Header,
        defaults: &Defaults<Operand>,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Operand> {
        let slot = name.and_then(|name| self.environment.resolve(name));
        let late = slot.as_ref().and_then(|slot| self.environment.captures_of_variable(slot));
        let binds_late = late.is_some();
        let captures = late.unwrap_or_else(|| self.environment.captures(&header.outline.free));

        let unbound = self.unbound_function(header, &captures, defaults, body)?;
        if binds_late { Ok(unbound.into()) } else { self.closure(unbound, captures) }
    }

    /// Builds a function that takes its captures as its first arguments.
    pub(super) fn unbound_function(
        &mut self,
        mut header: Header,
        captures: &Captures,
        defaults: &Defaults<Operand>,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Value> {
        limits::check(self.environment.depth(), limits::MAX_NESTING, "nested functions")
            .map_err(|error| error.at(&header.span))?;
        let (defaulted, computed) = place_defaults(&mut header.parameters, defaults);
        let hidden = defaulted.iter().chain(captures.used.iter().map(|slot| &slot.name));
        let leading = hidden.map(|name| leading_parameter(name, &header)).collect();
        let mut inner = Self::start(header, leading, self.scope, &self.environment)?;
        let arguments = inner.builder.arguments();
        for (slot, &argument) in captures.used.iter().zip(&arguments[defaulted.len()..]) {
            inner.write_slot(slot, argument.into());
        }
        for (name, &default) in defaulted.iter().zip(&arguments) {
            inner.replace_if_omitted(name, default)?;
        }
        inner.returned = captures.assigned.iter().cloned().collect();
        limits::recurse(|| body(&mut inner))?;

        let copied = captures.used.iter().map(|slot| self.environment.captured(slot));
        let function = InnerFunction {
            ir: inner.finish()?.into(),
            captures: defaulted.iter().map(|_| None).chain(copied).collect(),
        };
        let code = self.builder.constant(Constant::Function(FunctionRef(Arc::new(function))));
        Ok(self.bind(code, computed))
    }

    fn replace_if_omitted(&mut self, name: &Name, default: Value) -> Result<()> {
        let (given, after) = (self.load(name)?, self.builder.block());
        let omitted = self.compare(CmpOp::Is, given, Constant::symbol(names::OMITTED).into());
        self.proceed_if(omitted, true, after);
        self.store(name, default.into())?;
        self.builder.jump(after);
        self.builder.switch_to(after);
        Ok(())
    }

    fn bind(&mut self, function: Value, values: Vec<Value>) -> Value {
        if values.is_empty() { function } else { self.builder.push(Op::Bind(function, values)) }
    }

    fn bind_captures(&mut self, unbound: Value, captures: &Captures) -> Value {
        let values = captures.used.iter().map(|slot| self.read_slot(slot)).collect();
        self.bind(unbound, values)
    }

    /// An inner function as a value, with a copy of what it captures.
    fn closure(&mut self, unbound: Value, captures: Captures) -> Result<Operand> {
        if let Some(Slot { name, .. }) = captures.assigned.first() {
            let construct =
                format!("using a function that assigns the nonlocal `{name}` as a value");
            return self.defer(self.unsupported(&construct).note("call it directly, by its name"));
        }
        Ok(self.bind_captures(unbound, &captures).into())
    }

    pub(super) fn assign_slot(&mut self, slot: &Slot, operand: Operand) {
        if let Some(variable) = self.environment.captured(slot) {
            self.builder.constant(Deferred::Assignment(variable).into());
        }
        self.write_slot(slot, operand);
    }

    /// Reads a name that may be about to be called.
    pub fn load_callee(&mut self, name: &Name) -> Result<Callee> {
        Ok(match self.environment.resolve(name) {
            None => Callee::Operand(self.load_global(name)?),
            Some(slot) if self.environment.holds_functions(&slot) => Callee::Unbound(slot),
            Some(slot) => Callee::Operand(self.read_slot(&slot).into()),
        })
    }

    fn unbound(&mut self, callee: Callee) -> (Value, Captures) {
        match callee {
            Callee::Operand(operand) => (self.value(operand), Captures::default()),
            Callee::Inner(function, captures) => (function, captures),
            Callee::Unbound(slot) => {
                let captures = self.environment.captures_of_variable(&slot);
                (self.read_slot(&slot), captures.unwrap_or_default())
            }
        }
    }

    /// The value of a callee that is not called after all.
    pub fn callee_as_value(&mut self, callee: Callee) -> Result<Operand> {
        if let Callee::Operand(operand) = callee {
            return Ok(operand);
        }
        let (unbound, captures) = self.unbound(callee);
        self.closure(unbound, captures)
    }

    pub fn call(&mut self, callee: Callee, arguments: Vec<(Passing, Operand)>) -> Result<Operand> {
        self.check_length(arguments.len(), "arguments")?;
        let argument = |(passing, operand)| Argument { passing, value: self.value(operand) };
        let arguments = arguments.into_iter().map(argument).collect();
        let (unbound, captures) = self.unbound(callee);
        let function = self.bind_captures(unbound, &captures);
        let returned = Operand::from(self.builder.push(Op::Call(function, arguments)));
        if captures.assigned.is_empty() {
            return Ok(returned);
        }
        for (index, slot) in captures.assigned.iter().enumerate() {
            let value = self.item(returned.clone(), index + 1);
            self.assign_slot(slot, value);
        }
        Ok(self.item(returned, 0))
    }

    pub fn return_value(&mut self, mut result: Operand) {
        if !self.returned.is_empty() {
            let slots = self.returned.clone();
            let assigned: Vec<_> = slots.iter().map(|slot| self.read_slot(slot).into()).collect();
            result = self.apply(names::VARIABLES, std::iter::once(result).chain(assigned));
        }
        let result = self.value(result);
        self.builder.return_value(result);
    }
}

/// Gives parameters their literal defaults, and lists the names and values of the computed ones.
fn place_defaults(
    parameters: &mut [Parameter],
    defaults: &Defaults<Operand>,
) -> (Vec<Name>, Vec<Value>) {
    let mut computed = vec![];
    for index in 0..parameters.len() {
        parameters[index].default = defaults.of(parameters, index).map(|default| match default {
            Operand::Literal(literal) => literal.clone(),
            Operand::Value(value) => {
                computed.push((parameters[index].name.clone(), *value));
                Constant::symbol(names::OMITTED)
            }
        });
    }
    computed.into_iter().unzip()
}

/// A hidden parameter, named apart from the function's own.
fn leading_parameter(name: &Name, header: &Header) -> Parameter {
    let shadowed = header.outline.locals.contains(name);
    let name = if shadowed { format!("{name}'").into() } else { name.clone() };
    Parameter { name, kind: ParameterKind::PositionalOnly, default: None }
}
