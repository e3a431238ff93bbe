//! Queues of device work, and marks in them.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use crate::Error;

/// But for the default streams, a handle is an address, and none is this low.
const LOWEST_ADDRESS: u64 = 1 << 16;

/// A queue of device work, by its driver handle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stream(pub u64);

impl Stream {
    /// The stream that the default one, 0, stands for. It takes turns with every blocking stream.
    pub const LEGACY: Self = Self(1);

    /// The calling thread's own default stream.
    pub const PER_THREAD: Self = Self(2);

    /// The stream with a handle, unless that is a stray number which would crash the driver.
    pub fn from_handle(handle: u64) -> Option<Self> {
        (handle <= Self::PER_THREAD.0 || handle >= LOWEST_ADDRESS).then_some(Self(handle))
    }

    /// The same stream under a handle that is never 0.
    pub fn explicit(self) -> Self {
        if self == Self::default() { Self::LEGACY } else { self }
    }

    /// Whether it is one of the default streams, whose handles mean another stream on each GPU.
    pub fn is_default(self) -> bool {
        self.0 <= Self::PER_THREAD.0
    }

    /// A new handle, for a device whose streams are only names.
    pub(crate) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(LOWEST_ADDRESS);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A mark in a stream, which is reached when the work queued before it ends.
pub trait Event: Any + Send + Sync {
    /// Moves the mark to the end of a stream.
    fn record(&self, stream: Stream) -> Result<(), Error>;

    /// Makes later work on a stream wait for the mark.
    fn hold(&self, stream: Stream) -> Result<(), Error>;

    /// Whether the mark has been reached, or was never recorded.
    fn is_reached(&self) -> Result<bool, Error>;

    /// Waits for the mark, and reports the first exception that a kernel raised.
    fn synchronize(&self) -> Result<(), Error>;

    /// The milliseconds from this mark to another of the same device. Both must be reached.
    fn milliseconds_until(&self, end: &dyn Event) -> Result<f64, Error>;
}

/// The event of a device that never has work pending: a reading of the clock.
#[derive(Default)]
pub(crate) struct HostEvent(Mutex<Option<Instant>>);

impl HostEvent {
    fn time(&self) -> Option<Instant> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Event for HostEvent {
    fn record(&self, _stream: Stream) -> Result<(), Error> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        Ok(())
    }

    fn hold(&self, _stream: Stream) -> Result<(), Error> {
        Ok(())
    }

    fn is_reached(&self) -> Result<bool, Error> {
        Ok(true)
    }

    fn synchronize(&self) -> Result<(), Error> {
        Ok(())
    }

    fn milliseconds_until(&self, end: &dyn Event) -> Result<f64, Error> {
        let end = (end as &dyn Any).downcast_ref::<Self>().and_then(Self::time);
        let (start, end) = self.time().zip(end).ok_or_else(|| {
            Error::Device("record both events on one device before timing them".into())
        })?;
        Ok(1e3 * ((end - start).as_secs_f64() - (start - end).as_secs_f64()))
    }
}
