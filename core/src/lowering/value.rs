//! Values and calls, as lowerings see them.

use std::any::Any;
use std::sync::Arc;

use treadle_ir::{Constant, Diagnostic, ErrorKind, Name};
use treadle_runtime::Owner;

use crate::draft::{Register, Registers, Writer};
use crate::typing::Operation;
use crate::{Operand, Result, Type};

/// A typed value: the scalars of its model, flattened.
#[derive(Clone, Debug)]
pub struct Value {
    /// Its type.
    pub ty: Type,
    /// Its scalars.
    pub registers: Registers,
    /// What typing knew it to be.
    pub constant: Option<Constant>,
    /// The variable that holds it, for messages.
    pub name: Option<Name>,
    /// Where it was loaded from, for as long as no variable holds it. With this `a[i].x = 1` can
    /// change the element, though `a[i]` is a copy.
    pub place: Option<Place>,
}

/// An address, and what it is known to be a multiple of.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The address.
    pub pointer: Register,
    /// Its alignment.
    pub align: u64,
}

impl Place {
    /// The place some bytes further on.
    #[must_use]
    pub fn offset(self, writer: &mut Writer, bytes: u64) -> Self {
        let pointer = writer.offset(self.pointer, bytes as i64, 1);
        Self { pointer, align: 1 << (self.align | bytes).trailing_zeros() }
    }
}

impl Value {
    /// A value of a type, from its scalars.
    pub fn new(ty: impl Into<Type>, registers: impl IntoIterator<Item = Register>) -> Self {
        let ty: Type = ty.into();
        let constant = ty.only_value().cloned();
        Self { ty, registers: registers.into_iter().collect(), constant, name: None, place: None }
    }

    /// `None`.
    pub fn none() -> Self {
        Self::new(Type::none(), [])
    }

    /// Its first scalar, which for a number is all of it.
    ///
    /// # Panics
    /// If it has no scalars.
    pub fn register(&self) -> Register {
        self.registers[0]
    }

    /// What a template would know of it.
    pub fn operand(&self) -> Operand {
        Operand { ty: self.ty.clone(), constant: self.constant.clone() }
    }
}

/// A call to be lowered. It dereferences to its arguments, which are converted as the signature
/// asked: `call[0]`.
pub struct Call {
    pub(super) operation: Arc<Operation>,
    pub(super) arguments: Vec<Value>,
    /// The type that the lowering must give.
    pub result: Type,
}

impl Call {
    /// The function that was called, so that one lowering can serve several.
    pub fn function(&self) -> &str {
        &self.operation.function
    }

    /// The names of the last arguments, for a template that takes any keywords.
    pub fn keywords(&self) -> &[Name] {
        &self.operation.keywords
    }

    /// What the template handed on with [`Signature::with`](crate::Signature::with).
    pub fn data<T: Any>(&self) -> Result<&T> {
        self.operation.data.as_ref().and_then(|data| data.downcast_ref()).ok_or_else(|| {
            let (operation, wanted) = (&self.operation.name, std::any::type_name::<T>());
            Diagnostic::new(
                ErrorKind::Extension,
                format!("the signature of {operation} holds no {wanted}"),
            )
        })
    }

    /// The result with these scalars.
    pub fn returns(&self, registers: impl IntoIterator<Item = Register>) -> Result<Value> {
        Ok(Value::new(self.result.clone(), registers))
    }
}

impl Call {
    /// The operation, the function, the keywords and the signature's data.
    #[doc(hidden)]
    pub fn subject(&self) -> (Name, Name, Vec<Name>, Option<Owner>) {
        let Operation { name, function, keywords, data, .. } = &*self.operation;
        (name.clone(), function.clone(), keywords.clone(), data.clone())
    }

    /// A call with a [`subject`](Self::subject).
    #[doc(hidden)]
    pub fn new(
        (name, function, keywords, data): (Name, Name, Vec<Name>, Option<Owner>),
        arguments: Vec<Value>,
        result: Type,
    ) -> Self {
        let operation = Operation { name, extension: Name::default(), function, keywords, data };
        Self { operation: operation.into(), arguments, result }
    }
}

impl std::ops::Deref for Call {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.arguments
    }
}
