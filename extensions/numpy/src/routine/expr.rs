//! The values of a routine, and arithmetic on them with NumPy's types.

use std::ops;

use treadle_array::{ArrayType, arguments};
use treadle_builtins::NumberType::{self, Bool, F64, I64};
use treadle_builtins::TupleType;
use treadle_core::prelude::*;

use super::{Context, Outcome, without_registers};

/// A value of any type in a routine. Its operators and methods write code.
#[derive(Clone, Copy)]
pub struct Expr<'r> {
    pub(super) context: &'r Context<'r>,
    pub(super) index: usize,
}

/// An [`Expr`], or a Rust number that takes the type of the one it is used with.
pub trait IntoExpr<'r>: Copy {
    /// The value, given the other operand.
    fn beside(self, other: Expr<'r>) -> Expr<'r>;
}

impl<'r> IntoExpr<'r> for Expr<'r> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'r> IntoExpr<'r> for i64 {
    fn beside(self, other: Expr<'r>) -> Expr<'r> {
        other.context.int(self).cast(&other.ty())
    }
}

impl<'r> IntoExpr<'r> for f64 {
    fn beside(self, other: Expr<'r>) -> Expr<'r> {
        let ty = NumberType::of(&other.ty()).filter(|ty| !ty.is_whole()).unwrap_or(F64);
        other.context.float(self).to(ty)
    }
}

macro_rules! operators {
    ($($trait:ident::$method:ident = $ufunc:literal, $op:expr;)+) => {$(
        impl<'r, T: IntoExpr<'r>> ops::$trait<T> for Expr<'r> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(other, $ufunc, $op)
            }
        }
    )+};
}

operators! {
    Add::add = "numpy.add", Some(IntOp::Add);
    Sub::sub = "numpy.subtract", Some(IntOp::Sub);
    Mul::mul = "numpy.multiply", Some(IntOp::Mul);
    Div::div = "numpy.divide", None;
    Rem::rem = "numpy.remainder", Some(IntOp::FloorMod);
    BitAnd::bitand = "numpy.bitwise_and", Some(IntOp::And);
    BitOr::bitor = "numpy.bitwise_or", Some(IntOp::Or);
    BitXor::bitxor = "numpy.bitwise_xor", Some(IntOp::Xor);
}

impl ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply("numpy.negative")
    }
}

impl ops::Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.apply("numpy.invert")
    }
}

macro_rules! comparisons {
    ($($method:ident = $relation:ident;)+) => {$(
        #[doc = concat!("`operator.", stringify!($method), "`.")]
        pub fn $method(self, other: impl IntoExpr<'r>) -> Self {
            let (r, other) = (self.context, other.beside(self));
            if self.is(I64) && other.is(I64) {
                let relation = Relation::$relation;
                return r.scalar(Bool, |w| w.compare(relation, self.register(), other.register()));
            }
            r.call(concat!("operator.", stringify!($method)), &[self, other])
        }
    )+};
}

impl<'r> Expr<'r> {
    comparisons! { eq = Eq; ne = Ne; lt = Lt; le = Le; gt = Gt; ge = Ge; }

    /// Index arithmetic is most of a routine, so it does not go through the registry.
    fn binary(self, other: impl IntoExpr<'r>, ufunc: &str, op: Option<IntOp>) -> Self {
        let (r, other) = (self.context, other.beside(self));
        match op.filter(|_| self.is(I64) && other.is(I64)) {
            Some(op) => r.scalar(I64, |w| w.int(op, self.register(), other.register())),
            None => r.call(ufunc, &[self, other]),
        }
    }

    /// `self // other`.
    pub fn floor_div(self, other: impl IntoExpr<'r>) -> Self {
        self.binary(other, "numpy.floor_divide", Some(IntOp::FloorDiv))
    }

    /// `numpy.minimum`.
    pub fn min(self, other: impl IntoExpr<'r>) -> Self {
        self.binary(other, "numpy.minimum", Some(IntOp::MinSigned))
    }

    /// `numpy.maximum`.
    pub fn max(self, other: impl IntoExpr<'r>) -> Self {
        self.binary(other, "numpy.maximum", Some(IntOp::MaxSigned))
    }

    /// The result of a function of one argument.
    pub fn apply(self, function: &str) -> Self {
        self.context.call(function, &[self])
    }

    /// The magnitude, which is real.
    pub fn abs(self) -> Self {
        self.apply("numpy.absolute")
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        self.apply("numpy.sqrt")
    }

    /// The complex conjugate.
    pub fn conj(self) -> Self {
        self.apply("numpy.conjugate")
    }

    /// The real part.
    pub fn real(self) -> Self {
        self.apply(&keys::attribute("real"))
    }

    /// The imaginary part.
    pub fn imag(self) -> Self {
        self.apply(&keys::attribute("imag"))
    }

    /// Whether it differs from itself, as NaN and NaT do.
    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    /// Its truth, as a boolean.
    pub fn truth(self) -> Self {
        self.apply(names::BOOL)
    }

    /// This value, but `other` in its type where a boolean is true. Both are already computed.
    pub fn unless(self, condition: Self, other: impl IntoExpr<'r>) -> Self {
        let other = other.beside(self).cast(&self.ty());
        self.context.computed(self.ty(), |b| {
            Ok(b.select_value(condition.register(), &other.value(), &self.value()))
        })
    }

    /// Converted as by an assignment.
    pub fn cast(self, to: &Type) -> Self {
        let (r, from) = (self.context, self.ty());
        if from == *to && !self.is_literal() {
            return self;
        }
        if r.typing.conversion(&from, to).is_none() {
            r.fail(format!("cannot convert {from} to {to}"));
        }
        r.computed(to.clone(), |b| b.convert(&self.value(), to))
    }

    /// Converted to a type of number.
    pub fn to(self, number: NumberType) -> Self {
        self.cast(&number.ty())
    }

    /// An `int64` that is known to lie from zero to `most`, which lets the host size an array by it.
    pub fn at_most(self, most: Self) -> Self {
        self.context.scalar(I64, |w| w.within(self.register(), 0, most.register()))
    }

    pub(super) fn value(self) -> Value {
        self.context.values.borrow()[self.index].clone()
    }

    pub(super) fn register(self) -> Register {
        self.context.values.borrow()[self.index].register()
    }

    /// Its type.
    pub fn ty(self) -> Type {
        self.context.values.borrow()[self.index].ty.clone()
    }

    /// What a template would know of it.
    pub fn operand(self) -> Operand {
        self.value().operand()
    }

    /// The value of an integer or a boolean, if code is being written and it has folded.
    pub fn known(self) -> Option<i64> {
        self.context.is_writing().then(|| self.register().bits().map(|bits| bits as i64))?
    }

    /// Whether it is a number of this type.
    pub fn is(self, number: NumberType) -> bool {
        NumberType::of(&self.ty()) == Some(number)
    }

    /// Whether it is `None`.
    pub fn is_none(self) -> bool {
        self.ty().is_none()
    }

    /// Itself, unless it is `None`.
    pub fn given(self) -> Option<Self> {
        (!self.is_none()).then_some(self)
    }

    /// Whether it is a constant of one of Python's own number types.
    pub fn is_literal(self) -> bool {
        NumberType::of_literal(&self.operand()).is_some()
    }

    /// The type of its elements, or its own if it is no array.
    pub fn element_type(self) -> Type {
        let ty = self.ty();
        ty.get::<ArrayType>().map_or(ty.clone(), |array| array.element.clone())
    }

    /// The type of the number that it is, or of those in it.
    pub fn number(self) -> Result<NumberType, Rejection> {
        self.element_type().require().copied()
    }

    /// An integer argument as an `int64`.
    pub fn integer(self, name: &str) -> Outcome<'r> {
        if !arguments::is_integer(&self.ty()) {
            reject!("{name} must be an integer, not {}", self.ty());
        }
        Ok(self.to(I64))
    }

    /// An integer argument, or a tuple of them, as `int64`s.
    pub fn integers(self, name: &str) -> Result<Vec<Self>, Rejection> {
        self.items_or_self().into_iter().map(|item| item.integer(name)).collect()
    }

    /// The value of an argument that must be a constant boolean.
    pub fn flag(self, name: &str) -> Result<bool, Rejection> {
        match self.operand().constant {
            Some(Constant::Bool(flag)) => Ok(flag),
            Some(Constant::Int(flag)) => Ok(flag != 0),
            _ => reject!("{name} must be a constant True or False"),
        }
    }

    /// The value of an argument that must be one of some constant strings.
    pub fn choice(self, name: &str, choices: &[&'static str]) -> Result<&'static str, Rejection> {
        let operand = self.operand();
        let found = choices.iter().find(|&&choice| operand.as_str() == Some(choice));
        Ok(found.ok_or_else(|| format!("{name} must be one of '{}'", choices.join("', '")))?)
    }

    /// The type that a `dtype` argument names, or a default if it is `None`.
    pub fn dtype_or(self, default: Type) -> Result<Type, Rejection> {
        let named = |dtype: Self| arguments::element_type(self.context.typing, &dtype.operand());
        self.given().map_or(Ok(default), named)
    }

    /// The items of a tuple or a list display.
    pub fn items(self) -> Result<Vec<Self>, Rejection> {
        let (r, known) = (self.context, TupleType::items(&self.operand())?);
        let values = r.write(|b| TupleType::values(b, &self.value()));
        let values = values.unwrap_or_else(|| known.into_iter().map(without_registers).collect());
        Ok(values.into_iter().map(|value| r.expr(value)).collect())
    }

    /// The items of a tuple, or else itself alone.
    pub fn items_or_self(self) -> Vec<Self> {
        self.items().unwrap_or_else(|_| vec![self])
    }
}
