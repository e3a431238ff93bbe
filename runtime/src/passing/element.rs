//! Passes one element of a dtype by value.

use super::{Casting, number};
use crate::{Arguments, DType, ElementRef, HostValue, Scalar, word_of};

/// The type of each word of an element.
pub(super) fn scalars(dtype: &DType) -> Vec<Scalar> {
    let float = |size| match size {
        2 => Scalar::F16,
        4 => Scalar::F32,
        _ => Scalar::F64,
    };
    match dtype {
        DType::Bool => vec![Scalar::Bool],
        DType::Float(size) => vec![float(*size)],
        DType::Complex(size) => vec![float(size / 2); 2],
        DType::Bytes(length) => vec![Scalar::I8; *length],
        DType::Unicode(length) => vec![Scalar::I32; *length],
        DType::Record { fields, .. } => fields.iter().flat_map(|f| scalars(&f.dtype)).collect(),
        DType::Subarray(element, shape) => scalars(element).repeat(shape.iter().product()),
        _ => match dtype.size() {
            1 => vec![Scalar::I8],
            2 => vec![Scalar::I16],
            4 => vec![Scalar::I32],
            size => vec![Scalar::I64; size.div_ceil(8)],
        },
    }
}

/// Pushes the words of a value as an element of this dtype, or says why it cannot be one.
#[inline]
pub(super) fn unbox(
    dtype: &DType,
    value: &HostValue,
    casting: Casting,
    out: &mut Arguments,
) -> Result<(), String> {
    match dtype {
        DType::Bool | DType::Int(_) | DType::UInt(_) | DType::Float(_) | DType::Complex(_) => {
            number::unbox(dtype, value, casting, out)
        }
        _ => unbox_other(dtype, value, casting, out),
    }
}

fn unbox_other(
    dtype: &DType,
    value: &HostValue,
    casting: Casting,
    out: &mut Arguments,
) -> Result<(), String> {
    let unfit = || value.unfit_for(dtype);
    match dtype {
        DType::Bytes(length) | DType::Unicode(length) => {
            let mut characters = characters(dtype, value).ok_or_else(unfit)?;
            if casting != Casting::Unsafe && characters.iter().skip(*length).any(|&code| code != 0)
            {
                return Err(format!("the string is too long for {dtype}"));
            }
            characters.resize(*length, 0);
            out.words.extend(characters);
        }
        DType::Record { fields, .. } => {
            let values = parts(dtype, value).filter(|values| values.len() == fields.len());
            for (field, value) in fields.iter().zip(values.ok_or_else(unfit)?) {
                let pushed = unbox(&field.dtype, &value, casting, out);
                pushed.map_err(|why| format!("in the field '{}': {why}", field.name))?;
            }
        }
        DType::Subarray(element, shape) => {
            let values = parts(dtype, value).filter(|all| all.len() == shape.iter().product());
            for value in values.ok_or_else(unfit)? {
                unbox(element, &value, casting, out)?;
            }
        }
        _ => {
            let (_, bytes) = bytes_of(value).filter(|(own, _)| *own == dtype).ok_or_else(unfit)?;
            out.words.extend(bytes.chunks(8).map(word_of));
        }
    }
    Ok(())
}

/// The dtype and bytes of a NumPy scalar. A structured one is a reference to host memory.
fn bytes_of(value: &HostValue) -> Option<(&DType, &[u8])> {
    let (dtype, bytes) = match (value, value.downcast()) {
        (HostValue::Scalar(dtype, bytes), _) => (dtype, &bytes[..]),
        (_, Some(ElementRef(element))) => (&element.dtype, element.spanned_bytes()),
        _ => return None,
    };
    (bytes.len() == dtype.size()).then_some((dtype, bytes))
}

/// The characters of a string of the same kind as a dtype.
fn characters(dtype: &DType, value: &HostValue) -> Option<Vec<u64>> {
    if let (DType::Unicode(_), HostValue::Str(text)) = (dtype, value) {
        return Some(text.chars().map(u64::from).collect());
    }
    match (dtype, bytes_of(value)?) {
        (DType::Bytes(_), (DType::Bytes(_), bytes)) => Some(bytes.chunks(1).map(word_of).collect()),
        (DType::Unicode(_), (DType::Unicode(_), bytes)) => {
            Some(bytes.chunks(4).map(word_of).collect())
        }
        _ => None,
    }
}

/// The items of a tuple, the fields of an element with the dtype's field names, or the elements of
/// a subarray with the dtype's shape.
fn parts(dtype: &DType, value: &HostValue) -> Option<Vec<HostValue>> {
    if let HostValue::Tuple(items) = value {
        return Some(items.clone());
    }
    let (own, bytes) = bytes_of(value)?;
    let part = |dtype: &DType, offset: usize| {
        Some(HostValue::Scalar(dtype.clone(), bytes.get(offset..)?.get(..dtype.size())?.into()))
    };
    match (dtype, own) {
        (DType::Record { fields: wanted, .. }, DType::Record { fields, .. })
            if wanted.iter().map(|f| &f.name).eq(fields.iter().map(|f| &f.name)) =>
        {
            fields.iter().map(|field| part(&field.dtype, field.offset)).collect()
        }
        (DType::Subarray(_, wanted), DType::Subarray(element, shape)) if wanted == shape => {
            (0..shape.iter().product()).map(|index| part(element, index * element.size())).collect()
        }
        _ => None,
    }
}
