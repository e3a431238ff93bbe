//! Runs compiled kernels on NVIDIA GPUs, through the driver API and with no LLVM.
//!
//! A [`CudaDevice`] shares its GPU's primary context with PyTorch, CuPy and the rest of the
//! process, so it never resets that context and never changes a thread's current GPU unless asked to.
//! The driver is loaded on first use: the crate builds and starts on a machine without one.

mod address_range;
mod capture;
mod context;
mod copy;
mod device;
mod driver;
mod exceptions;
mod heap;
mod ipc;
mod kernel;
mod launch;
mod link;
mod memory;
mod nvjitlink;
mod nvrtc;
mod order;
mod probe;
mod read_only;
mod release;
mod staging;
mod stream;
mod timing;
mod toolkit;

pub use device::{CudaDevice, Version};
pub use driver::{driver_version, forked_after_use};
pub use ipc::IpcHandle;
pub use kernel::{CudaKernel, KernelAttributes};
pub use link::{LinkInput, LinkKind, LoadOptions, is_link_failure};
pub use probe::Probe;
pub use release::set_blocking_drop_hook;
pub use timing::Timing;
pub use toolkit::suggest_site_packages;

/// Locks a mutex whose contents are sound even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
