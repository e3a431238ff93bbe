//! Checks host values and flattens them to launch parameters, where there are no extensions to ask.

mod number;

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_runtime::{Arguments, DType, ElementRef, Field, HostArray, HostValue};

/// Which host values an argument takes, and the words that one becomes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Passing {
    /// `None`, and no words.
    None,
    /// This very text, and no words.
    Text(String),
    /// A number or a time: one word, or two if it is complex.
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
    /// An element of a structured array: its address.
    Record {
        /// Its type.
        dtype: DType,
        /// What its address is a multiple of.
        align: u64,
    },
    /// A value or `None`: one word for which, then the value's words or as many zeros.
    Optional(Box<Passing>),
    /// The words of each item.
    Tuple(Vec<Passing>),
    /// The words of each field. A tuple of the fields will do in its place.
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

impl Passing {
    /// For each of its words, whether it is an address.
    pub(crate) fn pointers(&self) -> Vec<bool> {
        match self {
            Self::None | Self::Text(_) => vec![],
            Self::Scalar(DType::Complex(_)) => vec![false; 2],
            Self::Scalar(_) => vec![false],
            Self::Array { ndim, order, .. } => {
                let sizes = if *order == Order::Any { 2 * ndim } else { *ndim };
                [vec![true], vec![false; sizes]].concat()
            }
            Self::Record { .. } => vec![true],
            Self::Optional(content) => [vec![false], content.pointers()].concat(),
            Self::Tuple(items) => items.iter().flat_map(Self::pointers).collect(),
            Self::Struct { fields, .. } => fields.iter().flat_map(|(_, f)| f.pointers()).collect(),
        }
    }

    /// Pushes the words of a value, or says why it does not fit.
    pub(crate) fn push(&self, value: &HostValue, out: &mut Arguments) -> Result<(), String> {
        let unfit = || value.unfit_for(self);
        match (self, value) {
            (Self::None, HostValue::None) => {}
            (Self::Text(wanted), HostValue::Str(text)) if **wanted == **text => {}
            (Self::Scalar(dtype), _) => {
                out.words.extend(number::words(dtype, value).ok_or_else(unfit)?)
            }
            (Self::Array { dtype, ndim, order, align }, HostValue::Array(array))
                if lie_alike(dtype, &array.dtype) && array.shape.len() == *ndim =>
            {
                push_array(array, *order, *align, out)?;
            }
            (Self::Record { dtype, align }, _) => {
                let element = value.downcast().filter(|ElementRef(e)| lie_alike(dtype, &e.dtype));
                push_array(&element.ok_or_else(unfit)?.0, Order::C, *align, out)?;
            }
            (Self::Optional(_), HostValue::None) => {
                out.words.extend(self.pointers().iter().map(|_| 0))
            }
            (Self::Optional(content), _) => {
                out.push(1);
                content.push(value, out)?;
            }
            (Self::Tuple(items), HostValue::Tuple(values)) if items.len() == values.len() => {
                items.iter().zip(values).try_for_each(|(item, value)| item.push(value, out))?;
            }
            (Self::Struct { class, fields }, _) => {
                let values = field_values(class, fields, value).ok_or_else(unfit)?;
                for ((name, field), value) in fields.iter().zip(values) {
                    field.push(value, out).map_err(|why| format!("in {class}.{name}: {why}"))?;
                }
            }
            _ => return Err(unfit()),
        }
        Ok(())
    }
}

fn field_values<'v>(
    class: &str,
    fields: &[(String, Passing)],
    value: &'v HostValue,
) -> Option<Vec<&'v HostValue>> {
    match value {
        HostValue::Tuple(items) if items.len() == fields.len() => Some(items.iter().collect()),
        HostValue::Record(record) if *record.class == *class => {
            let names = record.fields.iter().map(|(name, _)| &**name);
            let agree = names.eq(fields.iter().map(|(name, _)| &**name));
            agree.then(|| record.fields.iter().map(|(_, value)| value).collect())
        }
        _ => None,
    }
}

fn push_array(
    array: &HostArray,
    order: Order,
    align: u64,
    out: &mut Arguments,
) -> Result<(), String> {
    let is_ordered = match order {
        Order::C => array.is_c_contiguous(),
        Order::F => array.is_f_contiguous(),
        Order::Any => true,
    };
    if !is_ordered {
        return Err(format!("the array must be contiguous in {order:?} order"));
    }
    if !array.is_aligned_to(align) {
        return Err(format!("the array's elements must be aligned to {align} bytes"));
    }
    out.push_buffer(array.clone());
    let strides = array.strides.iter().filter(|_| order == Order::Any);
    out.words.extend(array.shape.iter().chain(strides).map(|&size| size as u64));
    Ok(())
}

/// Whether two dtypes have the same fields in the same places. A file knows no class.
fn lie_alike(a: &DType, b: &DType) -> bool {
    match (a, b) {
        (DType::Record { fields: own, .. }, DType::Record { fields: others, .. }) => {
            let same = |(a, b): (&Field, &Field)| {
                (&a.name, a.offset) == (&b.name, b.offset) && lie_alike(&a.dtype, &b.dtype)
            };
            (a.size(), own.len()) == (b.size(), others.len()) && own.iter().zip(&**others).all(same)
        }
        (DType::Subarray(a, own), DType::Subarray(b, others)) => own == others && lie_alike(a, b),
        _ => a == b,
    }
}

/// In the words of [`HostValue::describe`].
impl fmt::Display for Passing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Text(text) => write!(f, "the text {text:?}"),
            Self::Scalar(dtype) | Self::Record { dtype, .. } => write!(f, "{dtype}"),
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
