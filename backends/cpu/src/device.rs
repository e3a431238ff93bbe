//! The host's cores as a [`Device`].

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use treadle_runtime::{Device, DeviceLimits, Error, Launch, LaunchPlan, LoadedKernel, MemoryUsage};

use crate::read_only;
use crate::run::{self, Host, Program};

/// The host's cores. Launches use host memory in place, and have finished when they return.
pub struct CpuDevice {
    shared_limit: AtomicU64,
    scratch_limit: u64,
    host: RwLock<Host>,
}

impl CpuDevice {
    /// The shared memory of a block on a GPU of compute capability 9.0.
    pub const DEFAULT_SHARED_LIMIT: u64 = 232_448;

    /// The most threads that can wait for each other, as on an H100. It bounds cooperative grids.
    pub const MAX_RESIDENT_THREADS: u64 = run::MAX_RESIDENT_THREADS;

    /// The process's device.
    pub fn shared() -> Arc<Self> {
        static DEVICE: LazyLock<Arc<CpuDevice>> = LazyLock::new(|| {
            // A closed standard output is no reason to fail a launch.
            let output = |lines: &str| drop(std::io::stdout().write_all(lines.as_bytes()));
            let host =
                Host { output: Arc::new(output), should_stop: Arc::new(|| false), findings: None };
            Arc::new(CpuDevice {
                shared_limit: CpuDevice::DEFAULT_SHARED_LIMIT.into(),
                scratch_limit: MemoryUsage::of_host().total / 2,
                host: host.into(),
            })
        });
        DEVICE.clone()
    }

    /// Sets the most shared memory that a block may use, to model another GPU.
    pub fn set_shared_limit(&self, bytes: u64) {
        self.shared_limit.store(bytes, Ordering::Relaxed);
    }

    /// Sends what kernels print to `output`, in whole lines and on the launching thread.
    pub fn set_output(&self, output: impl Fn(&str) + Send + Sync + 'static) {
        self.host.write().unwrap_or_else(PoisonError::into_inner).output = Arc::new(output);
    }

    /// Makes the launching thread ask `should_stop` some twenty times a second while a kernel runs.
    /// Once it says yes, the launch ends with [`Error::Interrupted`].
    pub fn set_interrupt_hook(&self, should_stop: impl Fn() -> bool + Send + Sync + 'static) {
        self.host.write().unwrap_or_else(PoisonError::into_inner).should_stop =
            Arc::new(should_stop);
    }

    /// Makes checked launches go on after a race, an uninitialized read, or a wrong barrier or mask.
    /// `report` gets each such bug when its launch ends. Other bugs still fail the launch.
    pub fn set_findings_hook(&self, report: impl Fn(&Error) + Send + Sync + 'static) {
        self.host.write().unwrap_or_else(PoisonError::into_inner).findings = Some(Arc::new(report));
    }
}

impl Device for CpuDevice {
    fn limits(&self) -> DeviceLimits {
        DeviceLimits {
            shared_bytes: self.shared_limit.load(Ordering::Relaxed),
            scratch_bytes: self.scratch_limit,
            resident_blocks: Some(run::worker_count() as u64),
        }
    }

    fn load(&self, code: &[u8], plan: Arc<LaunchPlan>) -> Result<Arc<dyn LoadedKernel>, Error> {
        Ok(Arc::new(CpuKernel(Arc::new(Program::load(code, &plan)?))))
    }

    fn synchronize(&self) -> Result<(), Error> {
        Ok(())
    }
}

struct CpuKernel(Arc<Program>);

impl LoadedKernel for CpuKernel {
    fn launch(&self, launch: Launch<'_>) -> Result<(), Error> {
        let plan = &self.0.plan;
        let mut buffers = launch.arguments.buffers.iter();
        if let Some(buffer) = buffers.find(|buffer| !buffer.array.residence.is_host()) {
            return Err(Error::Argument(format!(
                "argument '{}' of {} is in a GPU's memory, but the kernel runs on the CPU back end; \
                 copy the array to the host, or use the CUDA back end",
                plan.parameters[buffer.word].argument, plan.name
            )));
        }
        let host = CpuDevice::shared().host.read().unwrap_or_else(PoisonError::into_inner).clone();
        let watched = read_only::substitute(plan, launch.arguments)?;
        launch.arguments.with_arrays_locked(|| {
            run::run(&self.0, &launch, &host).and(read_only::compare(plan, &watched))
        })?;
        launch.arguments.write_backs.drain(..).try_for_each(|write_back| write_back())
    }
}
