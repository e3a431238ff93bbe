//! Rust values as host values.
#![allow(unsafe_code)]

use std::sync::Arc;

use half::f16;
use smallvec::smallvec;

use crate::{DType, HostArray, HostValue, Residence};

/// A Rust type that can be an array's element.
///
/// # Safety
///
/// The type must have the size and layout of its [`dtype`](Self::dtype), no padding, and no invalid
/// bit patterns.
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// The matching element type.
    fn dtype() -> DType;

    /// The value whose bits are all zero.
    fn zeroed() -> Self {
        // SAFETY: Any bits are valid.
        unsafe { std::mem::zeroed() }
    }
}

impl HostArray {
    /// A read-only array that owns a vector.
    pub fn from_vec<T: Element>(mut items: Vec<T>) -> Self {
        // SAFETY: The owner keeps the elements where they are, and nothing else can reach them.
        let view = unsafe { Self::view_of_mut(&mut items) };
        Self { writable: false, owner: Some(Arc::new(items)), ..view }
    }

    /// A read-only view of a slice, with no copy and no owner.
    ///
    /// # Safety
    ///
    /// The slice must stay alive and unchanged until the last use of the view and its clones has
    /// ended, queued copies included.
    pub unsafe fn view_of<T: Element>(items: &[T]) -> Self {
        Self {
            address: items.as_ptr() as u64,
            dtype: T::dtype(),
            shape: smallvec![items.len() as i64],
            strides: smallvec![size_of::<T>() as i64],
            writable: false,
            residence: Residence::Host,
            owner: None,
        }
    }

    /// A writable view of a slice, with no copy and no owner.
    ///
    /// # Safety
    ///
    /// As for [`view_of`](Self::view_of), and nothing else may read the slice meanwhile either.
    pub unsafe fn view_of_mut<T: Element>(items: &mut [T]) -> Self {
        // SAFETY: The caller promises more than this needs.
        let view = unsafe { Self::view_of(items) };
        Self { address: items.as_mut_ptr() as u64, writable: true, ..view }
    }

    /// [`view_of`](Self::view_of), whose conditions it has although it is not marked `unsafe`.
    #[deprecated(note = "the view can outlive the slice; use `from_vec`, or the unsafe `view_of`")]
    pub fn of_slice<T: Element>(items: &[T]) -> Self {
        // SAFETY: It is left to the caller, which is why this is deprecated.
        unsafe { Self::view_of(items) }
    }

    /// [`view_of_mut`](Self::view_of_mut), whose conditions it has although it is not marked `unsafe`.
    #[deprecated(
        note = "the view can outlive the slice; use `DeviceArray`, or the unsafe `view_of_mut`"
    )]
    pub fn of_mut_slice<T: Element>(items: &mut [T]) -> Self {
        // SAFETY: It is left to the caller, which is why this is deprecated.
        unsafe { Self::view_of_mut(items) }
    }
}

macro_rules! elements {
    ($($kind:ident: $($rust:ty),+;)+) => {$($(
        // SAFETY: A number is laid out as its dtype says, and any bits are a number.
        unsafe impl Element for $rust {
            fn dtype() -> DType {
                DType::$kind(size_of::<Self>() as u8)
            }
        }

        impl From<$rust> for HostValue {
            fn from(value: $rust) -> Self {
                Self::Scalar(<$rust>::dtype(), value.to_ne_bytes()[..].into())
            }
        }
    )+)+};
}

elements! {
    Int: i8, i16, i32, i64;
    UInt: u8, u16, u32, u64;
    Float: f16, f32, f64;
}

impl From<bool> for HostValue {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

/// A length or an index is a plain integer, as in Python, so that it mixes with signed ones.
impl From<usize> for HostValue {
    fn from(value: usize) -> Self {
        Self::Int(value as i128)
    }
}

impl From<&str> for HostValue {
    fn from(text: &str) -> Self {
        Self::Str(text.into())
    }
}

impl From<HostArray> for HostValue {
    fn from(array: HostArray) -> Self {
        Self::Array(array)
    }
}

impl<T: Into<HostValue>> From<Option<T>> for HostValue {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

/// A vector becomes a read-only array that owns it.
impl<T: Element> From<Vec<T>> for HostValue {
    fn from(items: Vec<T>) -> Self {
        Self::Array(HostArray::from_vec(items))
    }
}

/// A slice is copied to a read-only array.
impl<T: Element> From<&[T]> for HostValue {
    fn from(items: &[T]) -> Self {
        items.to_vec().into()
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),+))+) => {$(
        impl<$($item: Into<HostValue>),+> From<($($item,)+)> for HostValue {
            fn from(items: ($($item,)+)) -> Self {
                Self::Tuple(vec![$(items.$index.into()),+])
            }
        }
    )+};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
