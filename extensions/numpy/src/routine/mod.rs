//! Functions of arrays, each written as one *routine* over [`Expr`]s and [`View`]s.
//!
//! Like a [composite](treadle_builtins::composite), a routine runs once to type a call and again
//! to lower it. It adds operators, loops and arrays, so that an algorithm reads as it would in a
//! textbook. Operators cannot return errors: the [`Context`] keeps the first, stops writing code,
//! and rejects the call when the routine returns. The type of a result must not depend on
//! [`Expr::known`].

mod axes;
mod control;
mod expr;
mod float_keys;
mod parameters;
mod speculation;
mod view;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use treadle_array::ArrayType;
use treadle_builtins::NumberType;
use treadle_core::prelude::*;

pub use axes::Reduction;
pub use expr::{Expr, IntoExpr};
pub(crate) use float_keys::FloatKeys;
pub use view::View;

/// The result of a routine, or its reason for rejecting its arguments.
pub type Outcome<'r> = Result<Expr<'r>, Rejection>;

/// Registers a routine under some names, separated by spaces. `parameters` is written as in Python,
/// with `N` names: `"a, axis=-1, *, stable=None"`. A method applies only to arrays.
pub fn define<const N: usize>(
    registry: &mut Registry,
    functions: &str,
    parameters: &'static str,
    routine: impl for<'r> Fn(&'r Context<'r>, [Expr<'r>; N]) -> Outcome<'r> + Send + Sync + 'static,
) {
    define_if(registry, functions, parameters, |_| true, routine);
}

/// As [`define`], for a routine that declines a call unless `applies` holds of its arguments.
pub fn define_if<const N: usize>(
    registry: &mut Registry,
    functions: &str,
    parameters: &'static str,
    applies: fn(&[Operand]) -> bool,
    routine: impl for<'r> Fn(&'r Context<'r>, [Expr<'r>; N]) -> Outcome<'r> + Send + Sync + 'static,
) {
    let routine: Arc<Routine> = Arc::new(move |r, arguments| {
        let count = arguments.len();
        routine(r, arguments.try_into().map_err(|_| Rejection::Arity(N, count))?)
    });
    register(registry, functions, parameters, applies, routine);
}

type Routine = dyn for<'r> Fn(&'r Context<'r>, Vec<Expr<'r>>) -> Outcome<'r> + Send + Sync;

fn register(
    registry: &mut Registry,
    functions: &str,
    parameters: &'static str,
    applies: fn(&[Operand]) -> bool,
    routine: Arc<Routine>,
) {
    let typed = routine.clone();
    let typing = move |query: &Query<'_>| {
        // An argument that decays is left to do so, or an optional array would be copied.
        let decays = query.arguments.iter().any(|argument| argument.ty.decays_to().is_some());
        let first = query.arguments.first().map_or_else(Type::none, |first| first.ty.clone());
        if !applies(query.arguments) || decays {
            return Err(Rejection::Mismatch("array", first));
        }
        if query.function.starts_with(&keys::method("")) {
            first.require::<ArrayType>()?;
        }
        let arguments: Vec<_> = query.arguments.iter().cloned().map(without_registers).collect();
        let context = Context::new(query.typing, None);
        let result = context.run(&*typed, parameters, &arguments, query.keywords)?;
        Ok(Signature::returning(result.ty))
    };
    let lowering = move |b: &mut Builder<'_>, call: &Call| {
        let (typing, builder) = (b.typing, RefCell::new(b));
        let context = Context::new(typing, Some(&builder));
        let result = context.run(&*routine, parameters, call, call.keywords())?;
        Ok(Value::new(result.ty, result.registers))
    };
    let operation = format!("routine.{}", functions.split(' ').next().unwrap_or_default());
    registry.define(functions.split(' '), &operation, typing, lowering).any_keywords();
}

fn without_registers(Operand { ty, constant }: Operand) -> Value {
    Value { constant, ..Value::new(ty, []) }
}

/// A builder whose own lifetime is hidden, so that an [`Expr`] has only one.
trait SharedBuilder {
    fn with(&self, code: &mut dyn FnMut(&mut Builder<'_>));
}

impl SharedBuilder for RefCell<&mut Builder<'_>> {
    fn with(&self, code: &mut dyn FnMut(&mut Builder<'_>)) {
        code(&mut self.borrow_mut());
    }
}

/// One run of a routine.
pub struct Context<'r> {
    /// The kernel's typing, with its options.
    pub typing: &'r Typing<'r>,
    builder: Option<&'r dyn SharedBuilder>,
    /// Set while [`Context::type_of`] runs code only for its type.
    is_paused: Cell<bool>,
    /// Whether loops with constant bounds are written out.
    unrolls: Cell<bool>,
    values: RefCell<Vec<Value>>,
    error: RefCell<Option<Rejection>>,
}

impl<'r> Context<'r> {
    fn new(typing: &'r Typing<'r>, builder: Option<&'r dyn SharedBuilder>) -> Self {
        let (is_paused, unrolls, values, error) = Default::default();
        Self { typing, builder, is_paused, unrolls, values, error }
    }

    fn run(
        &'r self,
        routine: &Routine,
        parameters: &str,
        arguments: &[Value],
        keywords: &[Name],
    ) -> Result<Value, Rejection> {
        let arguments: Vec<_> = arguments.iter().map(|value| self.expr(value.clone())).collect();
        let result = routine(self, parameters::bind(self, parameters, &arguments, keywords)?);
        self.error.take().map_or_else(|| Ok(result?.value()), Err)
    }

    fn expr(&'r self, value: Value) -> Expr<'r> {
        let mut values = self.values.borrow_mut();
        values.push(value);
        Expr { context: self, index: values.len() - 1 }
    }

    pub(crate) fn fail(&self, error: impl Into<Rejection>) {
        self.error.borrow_mut().get_or_insert(error.into());
    }

    fn is_writing(&self) -> bool {
        self.builder.is_some() && !self.is_paused.get() && self.error.borrow().is_none()
    }

    /// Runs `code` unless only types are wanted. It must not compute with [`Expr`]s.
    fn write<T>(&self, code: impl FnOnce(&mut Builder<'_>) -> Result<T>) -> Option<T> {
        let (mut code, mut result) = (Some(code), None);
        let builder = self.builder.filter(|_| self.is_writing())?;
        builder.with(&mut |b| result = code.take().map(|code| code(b)));
        result?.map_err(|error| self.fail(error)).ok()
    }

    /// A value of a type, which `code` computes.
    fn computed(
        &'r self,
        ty: Type,
        code: impl FnOnce(&mut Builder<'_>) -> Result<Value>,
    ) -> Expr<'r> {
        let registers = self.write(code).map(|value| value.registers);
        self.expr(Value::new(ty, registers.unwrap_or_default()))
    }

    /// A real number or a boolean, which `code` computes.
    fn scalar(&'r self, ty: NumberType, code: impl FnOnce(&mut Writer) -> Register) -> Expr<'r> {
        self.expr(Value::new(ty.ty(), self.write(|b| Ok(code(b)))))
    }

    /// The result of `lower` or, if only types are wanted, of `ty`.
    fn resolve(
        &'r self,
        lower: impl FnOnce(&mut Builder<'_>) -> Result<Value>,
        ty: impl FnOnce() -> Result<Operand>,
    ) -> Expr<'r> {
        let typed = || ty().map(without_registers).map_err(|error| self.fail(error)).ok();
        self.expr(self.write(lower).or_else(typed).unwrap_or_else(Value::none))
    }

    /// Calls the function with a dotted name.
    pub fn call(&'r self, function: &str, arguments: &[Expr<'r>]) -> Expr<'r> {
        let values: Vec<_> = arguments.iter().map(|argument| argument.value()).collect();
        let operands = || values.iter().map(Value::operand).collect::<Vec<_>>();
        self.resolve(|b| b.call(function, &values), || self.typing.call(function, &operands()))
    }

    /// The value of a constant. A number is a literal, as in Python.
    pub fn constant(&'r self, constant: Constant) -> Expr<'r> {
        self.resolve(|b| b.constant(&constant), || self.typing.constant(&constant))
    }

    /// `None`.
    pub fn none(&'r self) -> Expr<'r> {
        self.expr(Value::none())
    }

    /// An `int64`.
    pub fn int(&'r self, value: i64) -> Expr<'r> {
        self.expr(Value::new(NumberType::I64.ty(), [Register::int(Scalar::I64, value)]))
    }

    /// A `float64`.
    pub fn float(&'r self, value: f64) -> Expr<'r> {
        self.expr(Value::new(NumberType::F64.ty(), [Register::float(Scalar::F64, value)]))
    }

    /// A boolean.
    pub fn bool(&'r self, value: bool) -> Expr<'r> {
        self.expr(Value::new(NumberType::Bool.ty(), [value.into()]))
    }

    /// The value of a type whose bits are all zero.
    pub fn zero(&'r self, ty: &Type) -> Expr<'r> {
        self.computed(ty.clone(), |b| b.zero(ty))
    }

    /// The tuple of some items.
    pub fn tuple(&'r self, items: &[Expr<'r>]) -> Expr<'r> {
        self.call(names::TUPLE, items)
    }

    /// The type of what `code` computes. No code is written.
    pub fn type_of(&self, code: impl FnOnce() -> Expr<'r>) -> Type {
        let was_paused = self.is_paused.replace(true);
        let ty = code().ty();
        self.is_paused.set(was_paused);
        ty
    }

    /// The type in which NumPy combines some scalars and the elements of some arrays. As in NumPy 2,
    /// a literal decides only the kind.
    pub fn result_type(&self, operands: &[Expr<'r>]) -> Result<Type, Rejection> {
        let (literals, typed): (Vec<Expr<'r>>, Vec<_>) =
            operands.iter().partition(|operand| operand.is_literal());
        let unify = |a: Type, b: Type| match NumberType::of(&a).zip(NumberType::of(&b)) {
            Some((a, b)) => Ok(a.promote(b).ty()),
            None => self.typing.unify(&a, &b).ok_or(format!("no one type holds both {a} and {b}")),
        };
        let mut types = typed.iter().chain(&literals).map(|operand| operand.element_type());
        let first = types.next().ok_or(Rejection::Arity(1, 0))?;
        let mut ty = types.take(typed.len().saturating_sub(1)).try_fold(first, unify)?;
        for literal in literals {
            let own = literal.number()?;
            ty = match NumberType::of(&ty) {
                Some(other) if other.is_integer() && own.is_integer() => ty,
                Some(other) => other.promote(own.beside(other, false)).ty(),
                None => unify(ty, own.ty())?,
            };
        }
        Ok(ty)
    }

    /// Raises an exception if a boolean is true. Each `{}` in the message stands for one of
    /// `values`: a real number, or a tuple of extents.
    pub fn raise_if(&self, condition: Expr<'r>, class: &str, text: &str, values: &[Expr<'r>]) {
        self.write(|b| {
            let mut pieces = text.split("{}");
            let start = Message::from(pieces.next().unwrap_or_default());
            let message = values.iter().zip(pieces).fold(start, |message, (value, piece)| {
                match NumberType::of(&value.ty()).map(NumberType::sign) {
                    Some(Sign::Signed) => message.number(value.register()),
                    Some(Sign::Unsigned) => message.unsigned(value.register()),
                    None => message.shape(&value.value().registers),
                }
                .text(piece)
            });
            b.raise_if(condition.register(), class, message);
            Ok(())
        });
    }

    /// Raises `ValueError` unless a boolean is true; see [`raise_if`](Self::raise_if).
    pub fn require(&self, condition: Expr<'r>, text: &str, values: &[Expr<'r>]) {
        self.raise_if(!condition, "ValueError", text, values);
    }
}
