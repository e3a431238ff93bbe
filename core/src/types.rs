//! Types, and the three that core itself needs: constants, classes and bound functions.

use std::any::{Any, TypeId};
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use treadle_ir::{Constant, Foreign};
use treadle_runtime::{HostObject, HostValue};

use crate::Rejection;
use crate::boundary::ForeignType;

/// A family of types, such as arrays. Its fields are the parameters of a type.
///
/// Derive `Debug`, `PartialEq`, `Eq`, `Hash`, `Serialize` and `Deserialize`, write `Display`, and
/// put `#[typetag::serde]` on the `impl`.
#[typetag::serde]
pub trait TypeKind: Any + fmt::Debug + fmt::Display + Send + Sync + Compare {
    /// The type that a value is converted to when no template accepts it as it is: an optional
    /// decays to its content, an integer enum to its value. That conversion must be registered.
    fn decays_to(&self) -> Option<Type> {
        None
    }

    /// For a type whose values point into the memory that they are loaded from, as records do: the
    /// type that they have where that memory is not aligned.
    fn unaligned(&self) -> Option<Type> {
        None
    }

    /// Whether Python uses up a value of this type by iterating over it. In a kernel it would start
    /// again, so inference refuses a second use.
    fn is_iterator(&self) -> bool {
        false
    }

    /// For a type that refines one of another family, as a list does a tuple: that type, which
    /// [`Type::get`] then finds too. Both must have the same model.
    fn base(&self) -> Option<&dyn TypeKind> {
        None
    }
}

/// Equality and hashing of a `dyn TypeKind`. Every `Eq + Hash` type has it.
pub trait Compare {
    /// Whether `other` is of the same Rust type and equal.
    fn equals(&self, other: &dyn Any) -> bool;

    /// A hash of the Rust type and the value.
    fn digest(&self) -> u64;

    /// The path of the Rust type.
    fn rust_name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }
}

impl<T: Any + Eq + Hash> Compare for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn digest(&self) -> u64 {
        FxBuildHasher.hash_one((TypeId::of::<T>(), self))
    }
}

/// The type of a value in a kernel. Cloning and comparing are cheap.
#[derive(Clone)]
pub struct Type {
    digest: u64,
    kind: Arc<dyn TypeKind>,
}

impl<T: TypeKind> From<T> for Type {
    fn from(kind: T) -> Self {
        Self { digest: kind.digest(), kind: Arc::new(kind) }
    }
}

impl Type {
    pub(crate) fn of_kind(kind: Arc<dyn TypeKind>) -> Self {
        Self { digest: (*kind).digest(), kind }
    }

    pub(crate) fn kind(&self) -> &dyn TypeKind {
        &*self.kind
    }

    /// The type of `None`.
    pub fn none() -> Self {
        ConstantType(Constant::None).into()
    }

    /// Whether this is the type of `None`.
    pub fn is_none(&self) -> bool {
        self.only_value() == Some(&Constant::None)
    }

    pub(crate) fn is_iterator(&self) -> bool {
        self.kind.is_iterator()
    }

    pub(crate) fn is_undefined(&self) -> bool {
        self.only_value() == Some(&Constant::Undefined)
    }

    /// The value of a [`ConstantType`].
    pub fn only_value(&self) -> Option<&Constant> {
        self.get::<ConstantType>().map(|ty| &ty.0)
    }

    /// The type's parameters, if it or its [base](TypeKind::base) is of this family.
    pub fn get<T: TypeKind>(&self) -> Option<&T> {
        let own = (&*self.kind as &dyn Any).downcast_ref();
        own.or_else(|| (self.kind.base()? as &dyn Any).downcast_ref())
    }

    /// Whether it is of this family.
    pub fn is<T: TypeKind>(&self) -> bool {
        self.get::<T>().is_some()
    }

    /// Like [`get`](Self::get), with a template's reason for rejecting any other family.
    pub fn require<T: TypeKind>(&self) -> Result<&T, Rejection> {
        self.get().ok_or_else(|| Rejection::Mismatch(std::any::type_name::<T>(), self.clone()))
    }

    /// See [`TypeKind::decays_to`].
    pub fn decays_to(&self) -> Option<Type> {
        self.kind.decays_to()
    }

    /// The type of a value loaded from memory that is not aligned; see [`TypeKind::unaligned`].
    #[must_use]
    pub fn unaligned(&self) -> Type {
        self.kind.unaligned().unwrap_or_else(|| self.clone())
    }

    /// The name under which its family is serialised, such as `range`.
    pub fn family_name(&self) -> String {
        let own = || self.kind.typetag_name().into();
        self.get::<ForeignType>().and_then(|ty| ty.description.family_name()).unwrap_or_else(own)
    }

    pub(crate) fn family(&self) -> TypeId {
        (&*self.kind as &dyn Any).type_id()
    }

    /// The constant that names this type in a kernel, as `float32` does.
    pub fn to_constant(&self) -> Constant {
        host_constant(HostValue::object(self.clone()))
    }
}

/// The constant for a host value, which boxing types.
pub fn host_constant(value: HostValue) -> Constant {
    Constant::Foreign(Foreign { label: value.describe().into(), payload: Arc::new(value) })
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
            && (Arc::ptr_eq(&self.kind, &other.kind) || (*self.kind).equals(&*other.kind))
    }
}

impl Eq for Type {}

impl Hash for Type {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest);
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&*self.kind, f)
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_part() {
            Some(index) => index.serialize(serializer),
            None => (*self.kind).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if Self::is_parsing_description() {
            let part = Self::part(usize::deserialize(deserializer)?);
            return part.ok_or_else(|| serde::de::Error::custom("a part of the type is missing"));
        }
        let ty = Self::of_kind(Box::<dyn TypeKind>::deserialize(deserializer)?.into());
        Ok(ty.get().cloned().map_or(ty, ForeignType::resolve))
    }
}

/// As a host value, a type is an instance of its [`ClassType`].
impl HostObject for Type {
    fn describe(&self) -> String {
        format!("type {self}")
    }
}

/// The type of exactly one value, which therefore takes no scalars: `None`, a string, a symbol, a
/// function. As a host object it stands for that value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ConstantType(pub Constant);

#[typetag::serde(name = "constant")]
impl TypeKind for ConstantType {}

impl fmt::Display for ConstantType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Constant::None => f.write_str("none"),
            Constant::Str(text) => write!(f, "str({text:?})"),
            other => write!(f, "{other}"),
        }
    }
}

impl HostObject for ConstantType {
    fn describe(&self) -> String {
        self.to_string()
    }
}

/// The type of a name for a type, such as `float32` or `a.dtype`. It takes no scalars.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClassType(pub Type);

#[typetag::serde(name = "class")]
impl TypeKind for ClassType {}

impl fmt::Display for ClassType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "type[{}]", self.0)
    }
}

/// A callable with its first arguments: a bound method or a closure. The first member is the
/// callable and the others are the arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BoundType(pub Vec<Type>);

#[typetag::serde(name = "bound")]
impl TypeKind for BoundType {}

impl fmt::Display for BoundType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bound{:?}", self.0)
    }
}
