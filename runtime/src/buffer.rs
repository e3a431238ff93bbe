//! The forerunner of [`DeviceArray`].
#![allow(deprecated)]

use std::sync::Arc;

use crate::{Device, DeviceArray, Element, Error, HostValue};

/// A C-ordered array on one device. Clones share the memory, and any of them can write it.
#[deprecated(note = "use `DeviceArray`, and pass `&mut array` to a kernel that writes it")]
pub struct DeviceBuffer<T>(DeviceArray<T>);

impl<T: Element> DeviceBuffer<T> {
    /// See [`DeviceArray::from_slice`].
    pub fn from_slice(device: impl Into<Arc<dyn Device>>, items: &[T]) -> Result<Self, Error> {
        DeviceArray::from_slice(device, items).map(Self)
    }

    /// See [`DeviceArray::with_shape`].
    pub fn with_shape(
        device: impl Into<Arc<dyn Device>>,
        items: &[T],
        shape: &[usize],
    ) -> Result<Self, Error> {
        DeviceArray::with_shape(device, items, shape).map(Self)
    }

    /// See [`DeviceArray::zeros`].
    pub fn zeros(device: impl Into<Arc<dyn Device>>, shape: &[usize]) -> Result<Self, Error> {
        DeviceArray::zeros(device, shape).map(Self)
    }

    /// See [`DeviceArray::shape`].
    pub fn shape(&self) -> Vec<usize> {
        self.0.shape()
    }

    /// See [`DeviceArray::write`].
    pub fn write(&self, items: &[T]) -> Result<(), Error> {
        self.0.alias().write(items)
    }

    /// See [`DeviceArray::to_vec`].
    pub fn to_vec(&self) -> Result<Vec<T>, Error> {
        self.0.to_vec()
    }
}

impl<T> Clone for DeviceBuffer<T> {
    fn clone(&self) -> Self {
        Self(self.0.alias())
    }
}

impl<T> std::fmt::Debug for DeviceBuffer<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("DeviceBuffer").field(&self.0).finish()
    }
}

impl<T> From<&DeviceBuffer<T>> for HostValue {
    fn from(buffer: &DeviceBuffer<T>) -> Self {
        (&mut buffer.0.alias()).into()
    }
}
