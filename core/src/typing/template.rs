//! What a typing template is asked, and what it answers.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use treadle_ir::{Constant, Diagnostic, Name};

use crate::{Type, TypeKind, Typing};

/// What is known of a value while typing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// Its type.
    pub ty: Type,
    /// Its value, if that is the same whenever the code runs.
    pub constant: Option<Constant>,
}

impl From<Type> for Operand {
    fn from(ty: Type) -> Self {
        Self { constant: ty.only_value().cloned(), ty }
    }
}

impl Operand {
    /// The parameters of its type, or the reason for rejecting another family.
    pub fn require<T: TypeKind>(&self) -> Result<&T, Rejection> {
        self.ty.require()
    }

    /// Its value, if it is a constant integer.
    pub fn as_int(&self) -> Option<i128> {
        self.constant.as_ref()?.as_int()
    }

    /// Its value, if it is a string.
    pub fn as_str(&self) -> Option<&str> {
        self.constant.as_ref()?.as_str()
    }
}

/// A call to be typed.
pub struct Query<'a> {
    /// Resolves other calls, conversions and unifications.
    pub typing: &'a Typing<'a>,
    /// The function that is called.
    pub function: &'a str,
    /// The arguments.
    pub arguments: &'a [Operand],
    /// The names of the last arguments, for a template that takes any keywords.
    pub keywords: &'a [Name],
}

impl Query<'_> {
    /// The arguments, if there are `N` of them.
    pub fn exactly<const N: usize>(&self) -> Result<&[Operand; N], Rejection> {
        self.arguments.try_into().map_err(|_| Rejection::Arity(N, self.arguments.len()))
    }
}

/// A template's answer.
pub type Resolved = Result<Signature, Rejection>;

/// Why a template does not accept a call. Errors list these.
#[derive(Clone, Debug)]
pub enum Rejection {
    /// An argument is not of the family with this name, but of this type.
    Mismatch(&'static str, Type),
    /// It takes the first number of arguments, and got the second.
    Arity(usize, usize),
    /// The call is not its business, and it does not say why.
    Declined,
    /// A sentence of the template's own.
    Reason(String),
    /// Typing something else failed, such as the body of an overload.
    Error(Diagnostic),
}

/// Returns from a template with a [`Rejection::Reason`], formatted as by `format!`.
#[macro_export]
macro_rules! reject {
    ($($text:tt)*) => { return Err($crate::Rejection::Reason(format!($($text)*))) };
}

impl From<Diagnostic> for Rejection {
    fn from(error: Diagnostic) -> Self {
        Self::Error(error)
    }
}

impl From<String> for Rejection {
    fn from(reason: String) -> Self {
        Self::Reason(reason)
    }
}

/// Lets a lowering use `?` on what its template has already checked.
impl From<Rejection> for Diagnostic {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Error(error) => error,
            other => Self::new(treadle_ir::ErrorKind::Lowering, other.to_string()),
        }
    }
}

/// A family of types in a sentence: `an array` for `treadle_array::ArrayType`.
pub(super) fn family_name(family: &str) -> String {
    let family = family.rsplit("::").next().unwrap_or(family);
    let family = family.strip_suffix("Type").unwrap_or(family).to_lowercase();
    format!("{} {family}", if family.starts_with(['a', 'e', 'i', 'o']) { "an" } else { "a" })
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mismatch(family, found) => {
                write!(f, "expects {}, not {found}", family_name(family))
            }
            Self::Arity(1, found) => write!(f, "takes 1 argument, not {found}"),
            Self::Arity(wanted, found) => write!(f, "takes {wanted} arguments, not {found}"),
            Self::Declined => f.write_str("does not accept these types"),
            Self::Reason(reason) => f.write_str(reason),
            Self::Error(error) => match &error.span {
                Some(span) => write!(f, "{} ({span})", error.message),
                None => f.write_str(&error.message),
            },
        }
    }
}

/// How good an implicit conversion is, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conversion {
    /// The types are the same.
    Exact,
    /// To a wider type of the same kind.
    Promotion,
    /// To another kind that holds the value.
    Safe,
    /// The value may change.
    Unsafe,
}

/// What the conversions of a call's arguments cost together. Less is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost([u32; 3]);

impl FromIterator<Conversion> for Cost {
    fn from_iter<I: IntoIterator<Item = Conversion>>(conversions: I) -> Self {
        let mut worst_first = [0; 3];
        for conversion in conversions.into_iter().filter(|&c| c != Conversion::Exact) {
            worst_first[Conversion::Unsafe as usize - conversion as usize] += 1;
        }
        Self(worst_first)
    }
}

/// What computes the result of a call.
#[derive(Clone)]
pub enum Action {
    /// The template's operation, or the one with this name.
    Lower(Option<Name>),
    /// See [`Signature::constant`].
    Constant(Constant),
    /// See [`Signature::argument`].
    Argument(usize),
    /// See [`Signature::forward`].
    Forward(Constant),
    /// See [`Signature::bind`].
    Bind(Constant),
}

/// The fields of a [`Signature`], each as the method that sets it describes.
#[allow(missing_docs)]
pub struct SignatureParts {
    pub action: Action,
    pub parameters: Vec<Type>,
    pub selection: Option<Vec<usize>>,
    pub result: Option<Type>,
    pub known: Option<Constant>,
    pub data: Option<Arc<dyn Any + Send + Sync>>,
    pub fallback: bool,
}

#[doc(hidden)]
impl Signature {
    pub fn into_parts(self) -> SignatureParts {
        let Self { action, parameters, selection, result, known, data, fallback } = self;
        SignatureParts { action, parameters, selection, result, known, data, fallback }
    }

    pub fn from_parts(parts: SignatureParts) -> Self {
        let SignatureParts { action, parameters, selection, result, known, data, fallback } = parts;
        Self { action, parameters, selection, result, known, data, fallback }
    }
}

/// A template's acceptance of a call: the types, and what computes the result.
#[derive(Clone)]
pub struct Signature {
    pub(super) action: Action,
    pub(super) parameters: Vec<Type>,
    pub(super) selection: Option<Vec<usize>>,
    pub(super) result: Option<Type>,
    pub(super) known: Option<Constant>,
    pub(super) data: Option<Arc<dyn Any + Send + Sync>>,
    pub(super) fallback: bool,
}

impl Signature {
    fn of(action: Action) -> Self {
        let (parameters, selection, result, known, data, fallback) = Default::default();
        Self { action, parameters, selection, result, known, data, fallback }
    }

    /// The template's operation is lowered, and gives a value of this type.
    pub fn returning(result: impl Into<Type>) -> Self {
        Self::of(Action::Lower(None)).converted_to(result)
    }

    /// The result is this constant. Nothing is lowered.
    pub fn constant(constant: Constant) -> Self {
        Self::of(Action::Constant(constant))
    }

    /// The result is the argument at this index. Nothing is lowered.
    pub fn argument(index: usize) -> Self {
        Self::of(Action::Argument(index))
    }

    /// The arguments are passed on to a symbol or a function, whose body is compiled.
    pub fn forward(callee: Constant) -> Self {
        Self::of(Action::Forward(callee))
    }

    /// The result is a symbol or a function with the arguments bound, as a method is.
    pub fn bind(callee: Constant) -> Self {
        Self::of(Action::Bind(callee))
    }

    /// Converts the first arguments to these types. If one does not convert, the call is rejected.
    #[must_use]
    pub fn parameters(self, types: impl IntoIterator<Item = Type>) -> Self {
        Self { parameters: types.into_iter().collect(), ..self }
    }

    /// After converting, passes on only the positional arguments at these indices, in this order,
    /// and then any keyword arguments.
    #[must_use]
    pub fn selecting(self, indices: impl IntoIterator<Item = usize>) -> Self {
        Self { selection: Some(indices.into_iter().collect()), ..self }
    }

    /// Converts the result of a constant, an argument or a forwarded call.
    #[must_use]
    pub fn converted_to(self, result: impl Into<Type>) -> Self {
        Self { result: Some(result.into()), ..self }
    }

    /// Lowers another operation than the template's own.
    #[must_use]
    pub fn lowered_by(self, operation: &str) -> Self {
        Self { action: Action::Lower(Some(operation.into())), ..self }
    }

    /// Tells later templates and branches what the lowered result will be, if that is known.
    #[must_use]
    pub fn known(self, known: Option<Constant>) -> Self {
        Self { known, ..self }
    }

    /// Hands what the template worked out to the lowering; see [`Call::data`](crate::Call::data).
    #[must_use]
    pub fn with(self, data: impl Any + Send + Sync) -> Self {
        Self { data: Some(Arc::new(data)), ..self }
    }

    /// Yields to any other template that accepts the call.
    #[must_use]
    pub fn fallback(self) -> Self {
        Self { fallback: true, ..self }
    }
}
