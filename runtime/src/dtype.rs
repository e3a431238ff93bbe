//! The element types of host data, as NumPy describes them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::HostObject;

/// An element type in native byte order. Numeric variants hold their size in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DType {
    /// One byte, zero or one.
    Bool,
    /// A signed integer.
    Int(u8),
    /// An unsigned integer.
    UInt(u8),
    /// An IEEE float.
    Float(u8),
    /// Two floats; the size is that of both.
    Complex(u8),
    /// `datetime64`, with NumPy's unit, which is empty if generic.
    DateTime(Arc<str>),
    /// `timedelta64`, with NumPy's unit, which is empty if generic.
    TimeDelta(Arc<str>),
    /// This many bytes of text, padded with zeros.
    Bytes(usize),
    /// This many UTF-32 characters, padded with zeros.
    Unicode(usize),
    /// A structured type.
    Record {
        /// Its fields.
        fields: Arc<[Field]>,
        /// Its size with padding.
        size: usize,
        /// Whether it is laid out as a C struct, rather than packed.
        aligned: bool,
        /// The class that its elements are instances of, if they are.
        #[serde(skip)]
        class: Option<RecordClass>,
    },
    /// A C-ordered array of fixed shape, as a field of a record.
    Subarray(Arc<DType>, Arc<[usize]>),
    /// A type that NumPy lacks, by the name under which an extension knows it, and its size.
    Named(Arc<str>, usize),
}

/// A field of a [`DType::Record`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Its type.
    pub dtype: DType,
    /// Its offset in bytes.
    pub offset: usize,
}

/// The class of a [`DType::Record`], compared by identity.
#[derive(Clone, Debug)]
pub struct RecordClass(pub Arc<dyn HostObject>);

impl PartialEq for RecordClass {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for RecordClass {}

impl Hash for RecordClass {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).cast::<()>().hash(state);
    }
}

impl DType {
    /// The size of one element in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Int(n) | Self::UInt(n) | Self::Float(n) | Self::Complex(n) => usize::from(*n),
            Self::DateTime(_) | Self::TimeDelta(_) => 8,
            Self::Bytes(size) | Self::Record { size, .. } | Self::Named(_, size) => *size,
            Self::Unicode(length) => 4 * length,
            Self::Subarray(element, shape) => element.size_of_many(shape),
        }
    }

    /// Keeps the recursion out of [`size`](Self::size), which could not be inlined with it.
    #[cold]
    #[inline(never)]
    fn size_of_many(&self, shape: &[usize]) -> usize {
        self.size() * shape.iter().product::<usize>()
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = 8 * self.size();
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Int(_) => write!(f, "int{bits}"),
            Self::UInt(_) => write!(f, "uint{bits}"),
            Self::Float(_) => write!(f, "float{bits}"),
            Self::Complex(_) => write!(f, "complex{bits}"),
            Self::DateTime(unit) => write!(f, "datetime64[{unit}]"),
            Self::TimeDelta(unit) => write!(f, "timedelta64[{unit}]"),
            Self::Bytes(length) => write!(f, "S{length}"),
            Self::Unicode(length) => write!(f, "U{length}"),
            Self::Record { class: Some(class), .. } => f.write_str(&class.0.describe()),
            Self::Record { fields, .. } => {
                let fields: Vec<_> =
                    fields.iter().map(|field| format!("{}: {}", field.name, field.dtype)).collect();
                write!(f, "record({})", fields.join(", "))
            }
            Self::Subarray(element, shape) => write!(f, "{element}{shape:?}"),
            Self::Named(name, _) => f.write_str(name),
        }
    }
}
