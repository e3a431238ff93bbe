//! Typed arrays on a device, for Rust callers.
//!
//! A [`HostValue`] has no lifetime, so one made from an array can outlive the borrow and be launched
//! on another thread. A GPU orders that in its streams. Memory of the CPU back end has a lock
//! instead, which launches share and the host's copies take alone.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, PoisonError, RwLock};

use crate::{
    Allocation, Arguments, Device, Element, Error, HostArray, HostValue, MemoryKind, Owner, Stream,
};

/// A C-ordered array on one device.
///
/// Pass `(&mut array).into()` to a kernel that writes it, and `(&array).into()` to one that only
/// reads. Either value keeps the memory alive.
pub struct DeviceArray<T> {
    device: Arc<dyn Device>,
    array: HostArray,
    element: PhantomData<T>,
}

/// The owner of an array in host memory.
struct Guarded {
    lock: RwLock<()>,
    _memory: Owner,
}

impl<T: Element> DeviceArray<T> {
    /// Copies a slice to a device, as a one-dimensional array.
    pub fn from_slice(device: impl Into<Arc<dyn Device>>, items: &[T]) -> Result<Self, Error> {
        Self::with_shape(device, items, &[items.len()])
    }

    /// Copies a slice to a device, as an array of this shape.
    pub fn with_shape(
        device: impl Into<Arc<dyn Device>>,
        items: &[T],
        shape: &[usize],
    ) -> Result<Self, Error> {
        let mut array = Self::allocate(device.into(), shape)?;
        array.write(items)?;
        Ok(array)
    }

    /// Makes an array of zeros.
    pub fn zeros(device: impl Into<Arc<dyn Device>>, shape: &[usize]) -> Result<Self, Error> {
        let made = Self::allocate(device.into(), shape)?;
        let zeros = made.array.packed_in(Allocation::on_heap(made.array.byte_count())?);
        made.copy(&made.array, &zeros)?;
        Ok(made)
    }

    fn allocate(device: Arc<dyn Device>, shape: &[usize]) -> Result<Self, Error> {
        let shape: Vec<_> = shape.iter().map(|&n| n.try_into().unwrap_or(i64::MAX)).collect();
        let bytes =
            shape.iter().fold(size_of::<T>() as u64, |n, &extent| n.saturating_mul(extent as u64));
        let mut memory = device.allocate(bytes, MemoryKind::Device)?;
        if memory.residence.is_host() {
            memory.owner = Arc::new(Guarded { lock: RwLock::default(), _memory: memory.owner });
        }
        Ok(Self { device, array: memory.into_array(T::dtype(), &shape), element: PhantomData })
    }

    /// The extent of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.array.shape.iter().map(|&extent| extent as usize).collect()
    }

    /// Replaces the elements, in C order, after the kernels queued on the default stream.
    pub fn write(&mut self, items: &[T]) -> Result<(), Error> {
        // SAFETY: The copy has ended when this function returns.
        let source = unsafe { HostArray::view_of(items) };
        if source.byte_count() != self.array.byte_count() {
            let (shape, given) = (self.shape(), items.len());
            return Err(Error::Argument(format!(
                "{given} items do not fill an array of shape {shape:?}"
            )));
        }
        self.copy(&self.flat(), &source)
    }

    /// Reads the elements back, in C order, after the kernels queued on the default stream.
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        let flat = self.flat();
        let mut items = vec![T::zeroed(); flat.shape[0] as usize];
        // SAFETY: The copy has ended before the items are used again.
        self.copy(&unsafe { HostArray::view_of_mut(&mut items) }, &flat)?;
        Ok(items)
    }

    fn flat(&self) -> HostArray {
        let (shape, strides) = ([self.array.shape.iter().product()], [size_of::<T>() as i64]);
        HostArray { shape: shape[..].into(), strides: strides[..].into(), ..self.array.clone() }
    }

    /// Copies, and waits for the copy even if it fails.
    fn copy(&self, to: &HostArray, from: &HostArray) -> Result<(), Error> {
        let guarded = self.array.owner.as_ref().and_then(|owner| owner.downcast_ref::<Guarded>());
        let _alone = guarded.map(|own| own.lock.write().unwrap_or_else(PoisonError::into_inner));
        let device = &self.device;
        device.copy(to, from, Stream::default()).and(device.synchronize_stream(Stream::default()))
    }
}

impl<T> DeviceArray<T> {
    /// Another handle to the same memory.
    pub(crate) fn alias(&self) -> Self {
        Self { device: self.device.clone(), array: self.array.clone(), element: PhantomData }
    }
}

impl Arguments {
    /// Runs a kernel that uses host memory in place. Meanwhile no other thread can read or write a
    /// [`DeviceArray`] among its arguments, except by another launch.
    pub fn with_arrays_locked<R>(&self, run: impl FnOnce() -> R) -> R {
        let owners = self.buffers.iter().filter_map(|buffer| buffer.array.owner.as_ref());
        let mut arrays: Vec<&Guarded> =
            owners.chain(&self.owners).filter_map(|owner| owner.downcast_ref()).collect();
        // A waiting writer holds up new readers, so each lock is taken once and in one order.
        arrays.sort_by_key(|&array| std::ptr::from_ref(array));
        arrays.dedup_by_key(|array| std::ptr::from_ref(*array));
        let locks = arrays.iter().map(|array| array.lock.read());
        let _shared: Vec<_> =
            locks.map(|lock| lock.unwrap_or_else(PoisonError::into_inner)).collect();
        run()
    }
}

impl<T> fmt::Debug for DeviceArray<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeviceArray").field(&self.array).finish()
    }
}

/// A read-only array: a launch that writes it is refused.
impl<T> From<&DeviceArray<T>> for HostValue {
    fn from(array: &DeviceArray<T>) -> Self {
        Self::Array(HostArray { writable: false, ..array.array.clone() })
    }
}

impl<T> From<&mut DeviceArray<T>> for HostValue {
    fn from(array: &mut DeviceArray<T>) -> Self {
        Self::Array(array.array.clone())
    }
}
