//! Checks a host value against a [`Passing`], and pushes its words.

use super::{Casting, Order, Passing, element};
use crate::{Arguments, Buffer, DType, ElementRef, Field, HostArray, HostValue};

impl Passing {
    /// Pushes the words of a value, or says why it does not fit.
    #[inline]
    pub fn unbox(
        &self,
        value: &HostValue,
        casting: Casting,
        out: &mut Arguments,
    ) -> Result<(), String> {
        match self {
            Self::Scalar(dtype) => element::unbox(dtype, value, casting, out),
            _ => self.unbox_other(value, casting, out),
        }
    }

    fn unbox_other(
        &self,
        value: &HostValue,
        casting: Casting,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let unfit = || value.unfit_for(self);
        match (self, value) {
            (Self::None, HostValue::None) => {}
            (Self::Text(wanted), HostValue::Str(text)) if **wanted == **text => {}
            (Self::Array { dtype, ndim, order, align }, HostValue::Array(array))
                if has_same_layout(dtype, &array.dtype) && array.shape.len() == *ndim =>
            {
                check_array(array, *order, *align)?;
                out.push_array(array, *order);
            }
            (Self::Record { .. }, _) if *self == Self::POINTER => match value {
                HostValue::Array(array) => out.push_buffer(array.clone()),
                HostValue::None => out.push(0),
                _ => element::unbox(&DType::UInt(8), value, casting, out).map_err(|_| unfit())?,
            },
            (Self::Record { dtype, align }, _) => {
                let memory = match (dtype, value) {
                    (DType::Record { .. }, _) => value.downcast().map(|ElementRef(own)| own),
                    (_, HostValue::Array(array)) => Some(array),
                    _ => None,
                };
                let memory = memory.filter(|memory| has_same_layout(dtype, &memory.dtype));
                let memory = memory.ok_or_else(unfit)?;
                check_array(memory, Order::C, *align)?;
                out.push_buffer(memory.clone());
            }
            (Self::Optional(_), HostValue::None) => {
                out.words.extend(self.scalars().iter().map(|_| 0))
            }
            (Self::Optional(content), _) => {
                out.push(1);
                content.unbox(value, casting, out)?;
            }
            (Self::Tuple(items), HostValue::Tuple(values)) if items.len() == values.len() => {
                for (item, value) in items.iter().zip(values) {
                    item.unbox(value, casting, out)?;
                }
            }
            (Self::Struct { class, fields }, _) => {
                let members = match value {
                    HostValue::Object(object) => object.members(out).transpose()?,
                    _ => None,
                };
                let members = members.map(HostValue::Record);
                let values = field_values(class, fields, members.as_ref().unwrap_or(value));
                for ((name, field), value) in fields.iter().zip(values.ok_or_else(unfit)?) {
                    let pushed = field.unbox(value, casting, out);
                    pushed.map_err(|why| format!("in {class}.{name}: {why}"))?;
                }
            }
            _ => return Err(unfit()),
        }
        Ok(())
    }
}

impl Arguments {
    /// Appends the words of a [`Passing::Array`] in this order, without checking the array.
    #[inline]
    pub fn push_array(&mut self, array: &HostArray, order: Order) {
        let (word, index) = (self.words.len(), self.buffers.len());
        self.push(array.address);
        // Cloned in place: `push_buffer` would move the whole array again, at every launch.
        self.buffers.push(const { Buffer { word: 0, array: HostArray::UNSET } });
        let buffer = &mut self.buffers[index];
        buffer.word = word;
        buffer.array.clone_from(array);
        array.shape.iter().for_each(|&extent| self.push(extent as u64));
        if order == Order::Any {
            array.strides.iter().for_each(|&stride| self.push(stride as u64));
        }
    }
}

fn field_values<'v>(
    class: &str,
    fields: &[(String, Passing)],
    value: &'v HostValue,
) -> Option<Vec<&'v HostValue>> {
    match value {
        HostValue::Tuple(items) if items.len() == fields.len() => Some(items.iter().collect()),
        HostValue::Record(record) if record.is_a(class, fields.iter().map(|(name, _)| &**name)) => {
            Some(record.fields.iter().map(|(_, value)| value).collect())
        }
        _ => None,
    }
}

fn check_array(array: &HostArray, order: Order, align: u64) -> Result<(), String> {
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
    Ok(())
}

/// Whether two dtypes have the same fields in the same places. Classes are ignored, since a file
/// cannot hold one.
fn has_same_layout(a: &DType, b: &DType) -> bool {
    match (a, b) {
        (DType::Record { fields: own, .. }, DType::Record { fields: others, .. }) => {
            let same = |(a, b): (&Field, &Field)| {
                (&a.name, a.offset) == (&b.name, b.offset) && has_same_layout(&a.dtype, &b.dtype)
            };
            (a.size(), own.len()) == (b.size(), others.len()) && own.iter().zip(&**others).all(same)
        }
        (DType::Subarray(a, own), DType::Subarray(b, others)) => {
            own == others && has_same_layout(a, b)
        }
        _ => a == b,
    }
}
