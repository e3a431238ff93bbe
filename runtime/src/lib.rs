//! What launching a compiled kernel needs, with no compiler and no LLVM.
//!
//! Boxing flattens [`HostValue`]s into [`Arguments`]. The kernel's [`LaunchPlan`] turns those and a
//! [`LaunchShape`] into a [`MemoryLayout`] and the kernel's parameters, and a [`Device`] runs it.

mod arguments;
mod buffer;
mod convert;
mod copy;
mod device;
mod device_array;
mod dtype;
mod error;
mod heap;
mod host;
mod host_memory;
mod image;
mod layout;
mod memory;
pub mod passing;
mod plan;
mod read_only;
mod record;
mod report;
mod shape;
pub mod size;
mod stream;

pub use arguments::{Arguments, Buffer, CapturedArray, word_of};
#[allow(deprecated)]
pub use buffer::DeviceBuffer;
pub use convert::Element;
pub use copy::{CopyAxis, CopyPlan};
pub use device::{Device, DeviceLimits, Launch, LoadedKernel};
pub use device_array::DeviceArray;
pub use dtype::{DType, Field, RecordClass};
pub use error::{Error, Exception};
pub use heap::{HeapGrowth, HeapHeader, HeapRequests};
pub use host::{
    ElementRef, Extents, HostArray, HostObject, HostRecord, HostValue, Owner, Residence,
};
pub use image::Image;
pub use layout::{MemoryLayout, Placement, STACK_FRAME_LIMIT, UNBOUNDED_SLOT_BYTES};
pub use memory::{Allocation, MemoryKind, MemoryUsage, StreamOrdered, Unordered};
pub use plan::{
    Access, ErrorSite, Hidden, LaunchPlan, Location, MessagePart, Parameter, Reservation, Role,
    Scalar, Space, StaticAllocation,
};
pub use read_only::watched_symbol;
pub use record::ErrorRecord;
pub use report::{MemoryReport, MemoryUse};
pub use shape::LaunchShape;
pub use stream::{Event, Stream};
