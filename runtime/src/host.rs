//! Values of the host program, in a form that belongs to no host language.
//!
//! The Python package and Rust callers both describe their values this way, so an extension's
//! boxing is written once and needs no interpreter.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Arguments, DType, Stream};

/// A shape or strides.
pub type Extents = SmallVec<[i64; 4]>;

/// Whatever keeps some memory alive.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// A kernel argument, a captured constant, or a value read back from a device.
#[derive(Clone, Debug)]
pub enum HostValue {
    /// `None`.
    None,
    /// A boolean.
    Bool(bool),
    /// An integer of no particular width.
    Int(i128),
    /// A double.
    Float(f64),
    /// Two doubles: the real part, then the imaginary.
    Complex(f64, f64),
    /// Text.
    Str(Arc<str>),
    /// One element of a given type, as its bytes: a NumPy scalar.
    Scalar(DType, SmallVec<[u8; 16]>),
    /// A tuple.
    Tuple(Vec<HostValue>),
    /// A strided array.
    Array(HostArray),
    /// An instance of a class with named fields.
    Record(HostRecord),
    /// Anything else. Only an extension that knows its Rust type can look inside.
    Object(Arc<dyn HostObject>),
}

impl HostValue {
    /// Wraps an opaque object.
    pub fn object(object: impl HostObject) -> Self {
        Self::Object(Arc::new(object))
    }

    /// The opaque object inside, if it is a `T`.
    pub fn downcast<T: HostObject>(&self) -> Option<&T> {
        let Self::Object(object) = self else { return None };
        (&**object as &dyn Any).downcast_ref()
    }

    /// The reason for refusing this value where a type was expected.
    pub fn unfit_for(&self, ty: impl std::fmt::Display) -> String {
        format!("expected {ty}, not {}", self.describe())
    }

    /// What kind of value this is, for error messages.
    pub fn describe(&self) -> String {
        match self {
            Self::None => "None".into(),
            Self::Bool(_) => "bool".into(),
            Self::Int(value) => format!("the integer {value}"),
            Self::Float(_) => "float".into(),
            Self::Complex(..) => "complex".into(),
            Self::Str(_) => "str".into(),
            Self::Scalar(dtype, _) => dtype.to_string(),
            Self::Tuple(items) => format!("tuple of {}", items.len()),
            Self::Array(array) => format!("{}-d array of {}", array.shape.len(), array.dtype),
            Self::Record(record) => record.class.to_string(),
            Self::Object(object) => object.describe(),
        }
    }
}

/// An opaque host value.
pub trait HostObject: Any + Send + Sync {
    /// What kind of value this is, for error messages and dumps. It holds no address.
    fn describe(&self) -> String;

    /// The object as named plain values, which is how a [`Passing::Struct`] of that class unboxes
    /// it. `launch` takes whatever else the object needs kept alive or written back, but no words.
    ///
    /// [`Passing::Struct`]: crate::passing::Passing::Struct
    fn members(&self, _launch: &mut Arguments) -> Option<Result<HostRecord, String>> {
        None
    }
}

impl fmt::Debug for dyn HostObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe())
    }
}

/// One element of a structured type, passed by reference so that a kernel can change it. The array
/// has no axes.
#[derive(Clone, Debug)]
pub struct ElementRef(pub HostArray);

impl HostObject for ElementRef {
    fn describe(&self) -> String {
        self.0.dtype.to_string()
    }
}

/// An instance of a class with named fields.
#[derive(Clone, Debug)]
pub struct HostRecord {
    /// The name of the class.
    pub class: Arc<str>,
    /// What else is known of the class, such as its methods.
    pub details: Option<Arc<dyn HostObject>>,
    /// The fields, in order.
    pub fields: Vec<(Arc<str>, HostValue)>,
}

impl HostRecord {
    /// Whether its class has this name, and its fields have these, in order.
    pub fn is_a<'a>(&self, class: &str, fields: impl IntoIterator<Item = &'a str>) -> bool {
        *self.class == *class && self.fields.iter().map(|(name, _)| &**name).eq(fields)
    }
}

/// Where an array's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    /// In the host's memory. A GPU launch copies it in, and back if the kernel may write it.
    Host,
    /// In the host's memory too, as a device array of the CPU back end. A kernel that captures it
    /// there sees later changes, as it would on a GPU.
    Cpu,
    /// In memory that a GPU can address.
    Gpu {
        /// The stream with pending work on it, which a launch must be ordered after.
        stream: Option<Stream>,
        /// The ordinal of the only GPU that can address it, if that is known.
        device: Option<u32>,
    },
}

impl Residence {
    /// Whether it is the host's memory.
    #[inline]
    pub fn is_host(self) -> bool {
        matches!(self, Self::Host | Self::Cpu)
    }
}

/// A view of strided memory.
///
/// Launches and copies trust its fields. Code that fills them in itself, instead of using
/// [`from_vec`](Self::from_vec) or a [`DeviceArray`](crate::DeviceArray), must describe live memory.
#[derive(Debug)]
pub struct HostArray {
    /// The address of the element whose indices are all zero.
    pub address: u64,
    /// The element type.
    pub dtype: DType,
    /// The extent of each axis.
    pub shape: Extents,
    /// The step along each axis, in bytes.
    pub strides: Extents,
    /// Whether kernels may write it.
    pub writable: bool,
    /// Where the memory is.
    pub residence: Residence,
    /// Keeps the memory alive; `None` where the caller does so for as long as the view is in use.
    pub owner: Option<Owner>,
}

impl Clone for HostArray {
    fn clone(&self) -> Self {
        let mut copy = Self::UNSET;
        copy.clone_from(self);
        copy
    }

    #[inline]
    fn clone_from(&mut self, source: &Self) {
        (self.address, self.writable, self.residence) =
            (source.address, source.writable, source.residence);
        self.dtype = source.dtype.clone();
        self.shape.clear();
        self.strides.clear();
        source.shape.iter().for_each(|&extent| self.shape.push(extent));
        source.strides.iter().for_each(|&stride| self.strides.push(stride));
        self.owner.clone_from(&source.owner);
    }
}

impl HostArray {
    /// A placeholder that describes no memory. A launch fills one in where it is needed, since moving
    /// a view that has just been written costs more than making it.
    pub const UNSET: Self = Self {
        address: 0,
        dtype: DType::Bool,
        shape: Extents::new_const(),
        strides: Extents::new_const(),
        writable: false,
        residence: Residence::Host,
        owner: None,
    };

    /// The strides of a C-ordered array.
    pub fn c_strides(shape: &[i64], item_bytes: usize) -> Extents {
        let mut strides = Extents::from_elem(item_bytes as i64, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1));
        }
        strides
    }

    /// The bytes of its elements, gaps left out.
    pub fn byte_count(&self) -> u64 {
        let extents = self.shape.iter().map(|&extent| extent as u64);
        extents.fold(self.dtype.size() as u64, u64::saturating_mul)
    }

    /// Whether both hold the same elements at the same indices.
    pub fn is_same_view(&self, other: &Self) -> bool {
        (self.address, self.dtype.size()) == (other.address, other.dtype.size())
            && (&self.shape, &self.strides) == (&other.shape, &other.strides)
    }

    /// Whether their byte spans meet.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let (own, other) = (self.byte_span(), other.byte_span());
        own.start < other.end && other.start < own.end
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The extent and the stride of each axis.
    #[inline]
    fn axes(&self) -> impl DoubleEndedIterator<Item = (i64, i64)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// Whether the address of every element is a multiple of `align`, a power of two.
    #[inline]
    pub fn is_aligned_to(&self, align: u64) -> bool {
        let steps = self.axes().filter(|&(extent, _)| extent > 1);
        let all_bits = steps.fold(self.address, |bits, (_, stride)| bits | stride as u64);
        all_bits & align.wrapping_sub(1) == 0 || self.is_empty()
    }

    /// Whether the elements lie in C order with no gaps.
    #[inline]
    pub fn is_c_contiguous(&self) -> bool {
        self.is_dense(self.axes().rev())
    }

    /// Whether the elements lie in Fortran order with no gaps.
    pub fn is_f_contiguous(&self) -> bool {
        self.is_dense(self.axes())
    }

    #[inline]
    fn is_dense(&self, fastest_first: impl Iterator<Item = (i64, i64)>) -> bool {
        let mut expected = self.dtype.size() as i64;
        for (extent, stride) in fastest_first {
            if extent != 1 && stride != expected {
                return self.is_empty();
            }
            expected = expected.saturating_mul(extent);
        }
        true
    }

    /// The addresses from the lowest element to the end of the highest.
    #[inline]
    pub fn byte_span(&self) -> Range<u64> {
        let mut span = self.address..self.address.saturating_add(self.dtype.size() as u64);
        for (extent, stride) in self.axes() {
            if extent == 0 {
                return self.address..self.address;
            }
            let reach = (extent as u64 - 1).saturating_mul(stride.unsigned_abs());
            if stride < 0 {
                span.start = span.start.saturating_sub(reach);
            } else {
                span.end = span.end.saturating_add(reach);
            }
        }
        span
    }
}
