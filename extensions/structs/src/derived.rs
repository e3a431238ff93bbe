//! Rust structs in kernels: the traits behind `#[derive(Struct)]`, and what its code calls.

use std::sync::Arc;

use treadle_array::{ArrayType, Order};
use treadle_builtins::{NumberType, OptionalType, TupleType};
pub use treadle_core::Type;
use treadle_core::runtime::{self, HostArray, RecordClass};
pub use treadle_core::runtime::{DType, Element, HostValue};

use crate::{Class, FieldDefinition};

/// A Rust struct that kernels can take and give. Derive it.
pub trait Struct: Field {
    /// Its class.
    fn class() -> Arc<Class>;

    /// Its type in a kernel, for signatures and for the templates that give it methods.
    fn ty() -> Type {
        Self::class().named_type()
    }
}

/// A Rust type that a field of a [`Struct`] can have.
pub trait Field: Sized {
    /// Its type in a kernel, unless each value has its own.
    fn declared() -> Option<Type>;

    /// Describes a value.
    fn into_host(self) -> HostValue;

    /// The value that was read back from a device.
    fn from_host(value: &HostValue) -> Result<Self, String>;
}

fn unfit<T>(value: &HostValue) -> String {
    value.unfit_for(std::any::type_name::<T>())
}

macro_rules! numbers {
    ($($rust:ty),+) => {$(
        impl Field for $rust {
            fn declared() -> Option<Type> {
                NumberType::from_dtype(&Self::dtype()).map(NumberType::ty)
            }

            fn into_host(self) -> HostValue {
                self.into()
            }

            fn from_host(value: &HostValue) -> Result<Self, String> {
                let bytes = match value {
                    HostValue::Scalar(dtype, bytes) if *dtype == Self::dtype() => bytes[..].try_into().ok(),
                    _ => None,
                };
                bytes.map(Self::from_ne_bytes).ok_or_else(|| unfit::<Self>(value))
            }
        }
    )+};
}

numbers!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);

impl Field for bool {
    fn declared() -> Option<Type> {
        Some(NumberType::Bool.ty())
    }

    fn into_host(self) -> HostValue {
        self.into()
    }

    fn from_host(value: &HostValue) -> Result<Self, String> {
        match value {
            HostValue::Bool(truth) => Ok(*truth),
            HostValue::Scalar(DType::Bool, bytes) => Ok(bytes.iter().any(|&byte| byte != 0)),
            _ => Err(unfit::<Self>(value)),
        }
    }
}

impl<T: Field> Field for Option<T> {
    fn declared() -> Option<Type> {
        Some(OptionalType(T::declared()?).into())
    }

    fn into_host(self) -> HostValue {
        self.map_or(HostValue::None, T::into_host)
    }

    fn from_host(value: &HostValue) -> Result<Self, String> {
        (!matches!(value, HostValue::None)).then(|| T::from_host(value)).transpose()
    }
}

/// A Rust array is a tuple.
impl<T: Field, const N: usize> Field for [T; N] {
    fn declared() -> Option<Type> {
        Some(TupleType::uniform(T::declared()?, N).into())
    }

    fn into_host(self) -> HostValue {
        HostValue::Tuple(self.map(T::into_host).into())
    }

    fn from_host(value: &HostValue) -> Result<Self, String> {
        let HostValue::Tuple(items) = value else { return Err(unfit::<Self>(value)) };
        let items = items.iter().map(T::from_host).collect::<Result<Vec<_>, _>>()?;
        items.try_into().map_err(|_| unfit::<Self>(value))
    }
}

/// A vector is a read-only array. It goes to a device, but does not come back.
impl<T: Field + Element> Field for Vec<T> {
    fn declared() -> Option<Type> {
        Some(ArrayType::new(T::declared()?, 1, Order::C).into())
    }

    fn into_host(self) -> HostValue {
        self.into()
    }

    fn from_host(value: &HostValue) -> Result<Self, String> {
        Err(unfit::<Self>(value))
    }
}

impl Field for HostArray {
    fn declared() -> Option<Type> {
        None
    }

    fn into_host(self) -> HostValue {
        self.into()
    }

    fn from_host(value: &HostValue) -> Result<Self, String> {
        if let HostValue::Array(array) = value {
            Ok(array.clone())
        } else {
            Err(unfit::<Self>(value))
        }
    }
}

/// Anything that a kernel can take, such as a device buffer.
impl Field for HostValue {
    fn declared() -> Option<Type> {
        None
    }

    fn into_host(self) -> HostValue {
        self
    }

    fn from_host(value: &HostValue) -> Result<Self, String> {
        Ok(value.clone())
    }
}

/// The class with these names and types of fields.
pub fn class(name: &str, fields: &[(&str, Option<Type>)]) -> Arc<Class> {
    let fields = fields.iter().map(|(name, ty)| FieldDefinition::new(name, ty.clone()));
    Arc::new(Class::new(name, fields.collect()))
}

/// The dtype of a `T` with these names, dtypes and offsets of fields.
pub fn dtype<T>(class: Arc<Class>, fields: &[(&str, DType, usize)]) -> DType {
    let fields = fields.iter().cloned();
    let fields =
        fields.map(|(name, dtype, offset)| runtime::Field { name: name.into(), dtype, offset });
    let class = Some(RecordClass(class));
    DType::Record { fields: fields.collect(), size: size_of::<T>(), aligned: true, class }
}

/// One field of an instance of a class.
pub fn read_field<T: Field>(class: &Class, value: &HostValue, name: &str) -> Result<T, String> {
    let field = match value {
        HostValue::Record(record) if record.class == class.name => {
            record.fields.iter().find(|(field, _)| **field == *name)
        }
        _ => None,
    };
    let (_, field) = field.ok_or_else(|| value.unfit_for(&class.name))?;
    T::from_host(field).map_err(|reason| format!("in {}.{name}: {reason}", class.name))
}
