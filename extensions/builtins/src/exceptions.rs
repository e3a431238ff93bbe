//! Exceptions, `raise` and `assert`.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_core::prelude::*;

use crate::{FormattedType, NumberType};

/// Python's own exception classes, which kernels know as symbols.
const BUILTIN_CLASSES: &str = "ArithmeticError AssertionError AttributeError BaseException \
    BufferError EOFError Exception FloatingPointError ImportError IndexError KeyError LookupError \
    MemoryError NameError NotImplementedError OSError OverflowError RecursionError ReferenceError \
    RuntimeError StopIteration SystemError TimeoutError TypeError UnboundLocalError UnicodeError \
    ValueError ZeroDivisionError";

/// The type of an exception made with no arguments. A class that is not one of Python's own reaches
/// a kernel as the [`ClassType`] of this.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ExceptionType {
    /// The name under which the host knows the class.
    pub class: Name,
}

#[typetag::serde(name = "exception")]
impl TypeKind for ExceptionType {}

impl fmt::Display for ExceptionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.class)
    }
}

/// An exception with arguments, which are its members.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct FilledExceptionType {
    class: Name,
    arguments: Vec<Type>,
}

#[typetag::serde(name = "filled_exception")]
impl TypeKind for FilledExceptionType {}

impl fmt::Display for FilledExceptionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.class)
    }
}

/// Exceptions, `raise` and `assert`.
pub static EXCEPTIONS: Extension =
    Extension { name: "exceptions", version: crate::VERSION, requires: &["numbers"], install };

inventory::submit!(&EXCEPTIONS);

fn install(registry: &mut Registry) {
    registry.model(|_: &ExceptionType| Ok(Model::new()));
    registry.model(|filled: &FilledExceptionType| Ok(Model::sequence(filled.arguments.clone())));
    for class in BUILTIN_CLASSES.split_whitespace() {
        registry.constant(class, Type::from(ExceptionType { class: class.into() }).to_constant());
    }
    registry.template([keys::value(names::DEBUG)], "debug", |query| {
        Ok(Signature::constant(Constant::Bool(query.typing.options.debug)))
    });
    registry.define([keys::CALL], "exception.make", make, |b, call| Ok(b.pack(&call.result, call)));
    registry.define(
        [names::RAISE],
        "raise",
        |query| class_of(&query.exactly::<1>()?[0].ty).map(|_| Signature::returning(Type::none())),
        |b, call| {
            let (class, arguments) = (class_of(&call[0].ty)?, b.members(&call[0])?);
            let mut pieces = vec![];
            for (index, argument) in arguments.into_iter().enumerate() {
                pieces.extend(
                    (index > 0).then(|| Value::new(ConstantType(Constant::Str(" ".into())), [])),
                );
                match argument.ty.is::<FormattedType>() {
                    true => pieces.extend(b.members(&argument)?),
                    false => pieces.push(argument),
                }
            }
            b.raise(class, message(&pieces));
            Ok(Value::none())
        },
    );
}

fn make(query: &Query<'_>) -> Resolved {
    let [callee, arguments @ ..] = query.arguments else { return Err(Rejection::Arity(1, 0)) };
    let exception = callee.require::<ClassType>()?.0.require::<ExceptionType>()?;
    if arguments.is_empty() {
        return Ok(Signature::returning(exception.clone()));
    }
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.ty.clone()).collect();
    if let Some(other) = arguments.iter().find(|ty| !is_shown(ty)) {
        reject!(
            "the arguments of an exception are strings, numbers and f-strings of these with no format, not {other}"
        );
    }
    Ok(Signature::returning(FilledExceptionType { class: exception.class.clone(), arguments }))
}

fn is_shown(ty: &Type) -> bool {
    match ty.get::<FormattedType>() {
        Some(string) => string.parts().iter().all(|(ty, format)| format.is_empty() && is_shown(ty)),
        None => ty.only_value().is_some() || ty.is::<NumberType>(),
    }
}

/// The class of an exception, or the class itself.
fn class_of(ty: &Type) -> Result<&Name, Rejection> {
    match (ty.get(), ty.get()) {
        (Some(ClassType(instance)), _) => class_of(instance),
        (_, Some(FilledExceptionType { class, .. })) => Ok(class),
        _ => Ok(&ty.require::<ExceptionType>()?.class),
    }
}

/// Strings and numbers, one after another.
fn message(pieces: &[Value]) -> Message {
    pieces.iter().fold(Message::default(), |message, argument| {
        match (argument.ty.only_value(), &argument.registers[..]) {
            (Some(Constant::Str(text)), _) => message.text(&**text),
            (Some(other), _) => message.text(other.to_string()),
            (None, &[real, imaginary]) => {
                message.text("complex(").number(real).text(", ").number(imaginary).text(")")
            }
            _ if NumberType::of(&argument.ty).is_some_and(|n| n.sign() == Sign::Unsigned) => {
                message.unsigned(argument.register())
            }
            _ => message.number(argument.register()),
        }
    })
}
