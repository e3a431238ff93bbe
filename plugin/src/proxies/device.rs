//! The device of a launch, on which a plugin allocates and copies for its hidden parameters.

use std::ops::Range;
use std::sync::Arc;

use treadle_core::prelude::{HostArray, Residence};
use treadle_core::runtime::{
    Allocation, Device, DeviceLimits, Error, Event, LaunchPlan, LoadedKernel, MemoryKind,
    MemoryUsage, Owner, Stream,
};

use super::wire_proxy;
use crate::link::{Message, Request, messages};
use crate::objects::Remote;
use crate::wire::{wire_enum, wire_struct};

// Each is the method of `Device` with the like name.
messages! {
    Limits { this: Owner } -> DeviceLimits;
    Synchronize { this: Owner } -> Result<(), Error>;
    Allocate { this: Owner, bytes: u64, kind: MemoryKind } -> Result<Allocation, Error>;
    Pin { this: Owner, start: u64, end: u64 } -> Result<Allocation, Error>;
    MeasureMemory { this: Owner } -> Result<MemoryUsage, Error>;
    CopyArray { this: Owner, to: HostArray, from: HostArray, stream: Stream } -> Result<(), Error>;
    CreateStream { this: Owner } -> Result<(Stream, Owner), Error>;
    SynchronizeStream { this: Owner, stream: Stream } -> Result<(), Error>;
    IsIdle { this: Owner, stream: Stream } -> Result<bool, Error>;
    OrderStreams { this: Owner, producer: Stream, waiter: Stream } -> Result<(), Error>;
}

wire_struct!(DeviceLimits { shared_bytes: u64, scratch_bytes: u64, resident_blocks: Option<u64> });
wire_struct!(Allocation { address: u64, residence: Residence, owner: Owner });
wire_struct!(MemoryUsage { free: u64, total: u64 });
wire_enum!(MemoryKind { Device, Pinned { write_combined: bool }, Managed });
wire_proxy!(dyn Device, |remote| -> Arc<dyn Device> { Arc::new(RemoteDevice(remote)) });

pub(super) fn serve(request: &Request<'_>) -> bool {
    let on = |this: Owner| request.link.local::<Arc<dyn Device>>(&this).clone();
    request.answer(|Limits { this }| on(this).limits())
        || request.answer(|Synchronize { this }| on(this).synchronize())
        || request.answer(|Allocate { this, bytes, kind }| on(this).allocate(bytes, kind))
        || request.answer(|Pin { this, start, end }| on(this).pin(start..end))
        || request.answer(|MeasureMemory { this }| on(this).memory_usage())
        || request.answer(|CopyArray { this, to, from, stream }| on(this).copy(&to, &from, stream))
        || request.answer(|CreateStream { this }| on(this).create_stream())
        || request.answer(|SynchronizeStream { this, stream }| on(this).synchronize_stream(stream))
        || request.answer(|IsIdle { this, stream }| on(this).is_idle(stream))
        || request.answer(|OrderStreams { this, producer, waiter }| {
            on(this).order_streams(producer, waiter)
        })
}

struct RemoteDevice(Remote);

impl RemoteDevice {
    fn ask<M: Message>(&self, message: impl FnOnce(Owner) -> M) -> M::Reply {
        self.0.link().ask(message(self.0.this()))
    }
}

fn needs_linking<T>(what: &str) -> Result<T, Error> {
    Err(Error::Device(format!("a loaded extension cannot {what}; link it into the program")))
}

impl Device for RemoteDevice {
    fn limits(&self) -> DeviceLimits {
        self.ask(|this| Limits { this })
    }

    fn load(&self, _: &[u8], _: Arc<LaunchPlan>) -> Result<Arc<dyn LoadedKernel>, Error> {
        needs_linking("load code on a device")
    }

    fn synchronize(&self) -> Result<(), Error> {
        self.ask(|this| Synchronize { this })
    }

    fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<Allocation, Error> {
        self.ask(|this| Allocate { this, bytes, kind })
    }

    fn pin(&self, Range { start, end }: Range<u64>) -> Result<Allocation, Error> {
        self.ask(|this| Pin { this, start, end })
    }

    fn memory_usage(&self) -> Result<MemoryUsage, Error> {
        self.ask(|this| MeasureMemory { this })
    }

    fn copy(&self, to: &HostArray, from: &HostArray, stream: Stream) -> Result<(), Error> {
        self.ask(|this| CopyArray { this, to: to.clone(), from: from.clone(), stream })
    }

    fn create_stream(&self) -> Result<(Stream, Owner), Error> {
        self.ask(|this| CreateStream { this })
    }

    fn synchronize_stream(&self, stream: Stream) -> Result<(), Error> {
        self.ask(|this| SynchronizeStream { this, stream })
    }

    fn is_idle(&self, stream: Stream) -> Result<bool, Error> {
        self.ask(|this| IsIdle { this, stream })
    }

    fn order_streams(&self, producer: Stream, waiter: Stream) -> Result<(), Error> {
        self.ask(|this| OrderStreams { this, producer, waiter })
    }

    fn call_back(&self, _: Stream, _: Box<dyn FnOnce() + Send>) -> Result<(), Error> {
        needs_linking("queue a callback on a stream")
    }

    fn create_event(&self, _: bool) -> Result<Box<dyn Event>, Error> {
        needs_linking("create an event")
    }
}
