//! Orders the work of one stream after that of another, on one GPU or across two.
#![allow(unsafe_code)]

use cudarc::driver::sys::{self, CUstream_flags};
use treadle_runtime::{Error, Event, HostArray, Residence, Stream, Unordered};

use crate::CudaDevice;
use crate::context::{Context, Current};
use crate::driver::query;

/// A stream with its GPU, without which the handle of a default stream is ambiguous.
#[derive(Clone, Copy)]
pub(crate) struct Queue {
    context: &'static Context,
    stream: Stream,
}

/// Whether an array's library uses streams that no stream of ours can be ordered with.
#[inline]
pub(crate) fn is_unordered(array: &HostArray) -> bool {
    !array.residence.is_host() && array.owner.as_ref().is_some_and(|owner| owner.is::<Unordered>())
}

impl Current {
    pub fn queue(&self, stream: Stream) -> Result<Queue, Error> {
        Ok(Queue { context: self.context.owning(stream)?, stream })
    }

    /// Where work on an array may be pending. For another GPU's array that names no stream, it is
    /// the legacy stream there, which follows all of that GPU's blocking streams.
    pub fn queue_of(&self, array: &HostArray) -> Result<Option<Queue>, Error> {
        match array.residence {
            Residence::Gpu { stream, device: Some(device) } if device != self.context.ordinal => {
                let context = CudaDevice::get(device)?.context()?;
                Ok(Some(Queue { context, stream: stream.unwrap_or(Stream::LEGACY) }))
            }
            Residence::Gpu { stream, .. } => stream.map(|stream| self.queue(stream)).transpose(),
            Residence::Host | Residence::Cpu => Ok(None),
        }
    }

    pub fn order_streams(&self, producer: Stream, waiter: Stream) -> Result<(), Error> {
        self.order(self.queue(producer)?, self.queue(waiter)?)
    }

    /// Makes `waiter` wait for the work now on `producer`. A graph cannot depend on work outside
    /// it, nor the reverse, so nothing is done if only one of the two is being captured.
    pub fn order(&self, producer: Queue, waiter: Queue) -> Result<(), Error> {
        let is_one_gpu = std::ptr::eq(producer.context, waiter.context);
        if self.is_capturing(producer.stream)? != self.is_capturing(waiter.stream)?
            || (is_one_gpu && are_in_step(producer.stream, waiter.stream)?)
        {
            return Ok(());
        }
        let event = producer.context.enter()?.create_event(false)?;
        event.record(producer.stream)?;
        event.hold_on(waiter.context, waiter.stream)
    }
}

/// Whether the driver already runs the work of two streams of one GPU in the order it was queued.
fn are_in_step(one: Stream, other: Stream) -> Result<bool, Error> {
    let stream = match (one.explicit(), other.explicit()) {
        (one, other) if one == other => return Ok(true),
        (Stream::LEGACY, stream) | (stream, Stream::LEGACY) => stream,
        _ => return Ok(false),
    };
    // SAFETY: Whoever names a stream keeps it alive, and the call fills its argument.
    let flags =
        unsafe { query("inspect a stream", |out| sys::cuStreamGetFlags(stream.0 as _, out)) }?;
    Ok(flags & CUstream_flags::CU_STREAM_NON_BLOCKING as u32 == 0)
}
