//! Plain data that says how a host value becomes the words of a launch.
//!
//! An extension's boxing describes each of its types with a [`Passing`]. A launch unboxes through
//! that description, and an artifact stores it, so that launching the artifact needs no extension.

mod element;
mod number;
mod unbox;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{DType, Scalar};

/// Which host values an argument takes, and the words that one becomes.
///
/// Its serialised form is part of the format of artifacts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Passing {
    /// `None`, and no words.
    None,
    /// This very text, and no words.
    Text(String),
    /// One element, by value. A number or a time is one word, or two if it is complex. A string has
    /// a word for each character. A structured element has the words of its fields, and a tuple of
    /// those will do in its place.
    Scalar(DType),
    /// An array: its address, its extents and, only if its order is [`Order::Any`], its strides.
    Array {
        /// The type of its elements.
        dtype: DType,
        /// How many axes it has.
        ndim: usize,
        /// How its elements lie.
        order: Order,
        /// What the address of every element is a multiple of.
        align: u64,
    },
    /// An address alone. With a structured dtype it is that of an [`ElementRef`](crate::ElementRef),
    /// and with any other that of a contiguous array. See also [`Passing::POINTER`].
    Record {
        /// The type of what it points to.
        dtype: DType,
        /// What the address is a multiple of.
        align: u64,
    },
    /// A value or `None`: one word for which, then the value's words or as many zeros.
    Optional(Box<Passing>),
    /// The words of each item.
    Tuple(Vec<Passing>),
    /// The words of each field of a record, or of an object's [members](crate::HostObject::members).
    /// A tuple of the fields will do in its place.
    Struct {
        /// The name of its class.
        class: String,
        /// The name and the passing of each field.
        fields: Vec<(String, Passing)>,
    },
}

/// How an array's elements must lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// With no gaps, the last axis fastest.
    C,
    /// With no gaps, the first axis fastest.
    F,
    /// With any strides.
    Any,
}

/// Which conversions of numbers and strings unboxing may make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Casting {
    /// A float may be rounded, but nothing wraps or is cut short, and a float does not become an
    /// integer. Artifacts use this.
    SameKind,
    /// Also, a float is truncated to an integer, any real number is a boolean, and a string is cut
    /// short. An integer may fit as signed or as unsigned, since masks and hashes are written either
    /// way. Explicit signatures and annotated fields use this, as in Numba.
    Unsafe,
}

impl Passing {
    /// An untyped pointer: the address of any array, an address as an integer, or `None` for null.
    pub const POINTER: Self = Self::Record { dtype: DType::Bytes(0), align: 1 };

    /// How a bare scalar of a data model is passed. An integer is taken to be signed.
    pub fn of_scalar(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Pointer => Self::POINTER,
            Scalar::Bool => Self::Scalar(DType::Bool),
            _ if scalar.is_float() => Self::Scalar(DType::Float(scalar.bytes() as u8)),
            _ => Self::Scalar(DType::Int(scalar.bytes() as u8)),
        }
    }

    /// The type of each of its words, in order.
    pub fn scalars(&self) -> Vec<Scalar> {
        match self {
            Self::None | Self::Text(_) => vec![],
            Self::Scalar(dtype) => element::scalars(dtype),
            Self::Array { ndim, order, .. } => {
                let sizes = if *order == Order::Any { 2 * ndim } else { *ndim };
                [vec![Scalar::Pointer], vec![Scalar::I64; sizes]].concat()
            }
            Self::Record { .. } => vec![Scalar::Pointer],
            Self::Optional(content) => [vec![Scalar::Bool], content.scalars()].concat(),
            Self::Tuple(items) => items.iter().flat_map(Self::scalars).collect(),
            Self::Struct { fields, .. } => fields.iter().flat_map(|(_, f)| f.scalars()).collect(),
        }
    }
}

/// In the words of [`HostValue::describe`](crate::HostValue::describe).
impl fmt::Display for Passing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Text(text) => write!(f, "the text {text:?}"),
            _ if *self == Self::POINTER => f.write_str("an array, an address or None"),
            Self::Scalar(dtype) | Self::Record { dtype: dtype @ DType::Record { .. }, .. } => {
                write!(f, "{dtype}")
            }
            Self::Record { dtype, .. } => write!(f, "array of {dtype}"),
            Self::Array { dtype, ndim, .. } => write!(f, "{ndim}-d array of {dtype}"),
            Self::Optional(content) => write!(f, "{content} or None"),
            Self::Tuple(items) => write!(f, "tuple of {}", items.len()),
            Self::Struct { class, fields } => {
                let names: Vec<_> = fields.iter().map(|(name, _)| &**name).collect();
                write!(f, "{class}({})", names.join(", "))
            }
        }
    }
}
