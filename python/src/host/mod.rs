//! Host data and devices: Python objects as [`HostValue`](treadle_runtime::HostValue)s and back,
//! and the primitives under the package's arrays, streams and events.

mod array;
mod cache;
mod cuda_interface;
mod device;
mod dlpack;
mod dtype;
mod error;
mod extract;
mod numpy;
mod restore;
mod stream;
mod torch;
mod writes;

use pyo3::prelude::*;

pub(crate) use cache::IdentityCache;
pub use device::current_backend;
pub use dtype::{dtype_from_numpy, dtype_to_numpy};
pub use error::to_python_error;
pub(crate) use extract::extract_into;
pub use extract::{extract, extract_by_protocol, nested, unsupported};
pub use restore::to_python;
pub use stream::extract_stream;
pub(crate) use writes::{announce_captured_writes, announce_writes};

pub(crate) fn populate(module: &Bound<'_, PyModule>) -> PyResult<()> {
    treadle_jit::driver::set_blocking_drop_hook(device::without_gil);
    module.add_class::<array::Array>()?;
    module.add_class::<device::Device>()?;
    module.add_class::<device::Lease>()?;
    module.add_class::<stream::Event>()?;
    module.add_class::<stream::Stream>()?;
    module.add_function(wrap_pyfunction!(stream::stream_handle, module)?)
}
