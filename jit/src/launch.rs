//! A launch that is ready to go, and where its arrays will lie.

use std::cell::Cell;
use std::sync::Arc;

use treadle_driver::CudaKernel;
use treadle_runtime::{
    Arguments, Launch, LaunchShape, LoadedKernel, MemoryLayout, MemoryReport, Stream,
};

use crate::{Error, Variant};

/// A launch whose code is loaded, whose arguments are unboxed and whose memory is laid out.
pub struct Prepared {
    pub(crate) variant: Arc<Variant>,
    pub(crate) shape: LaunchShape,
    pub(crate) layout: MemoryLayout,
    /// It is boxed because a launch is moved many times.
    pub(crate) arguments: Box<Arguments>,
}

thread_local! {
    /// The emptied arguments of the thread's last launch, which are too large for `malloc`'s fast path.
    static SPARE: Cell<Option<Box<Arguments>>> = const { Cell::new(None) };
}

/// Empty arguments.
#[inline]
pub(crate) fn spare_arguments() -> Box<Arguments> {
    SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default()
}

fn loaded(variant: &Variant) -> &Arc<dyn LoadedKernel> {
    variant.loaded.get().expect("a launch is prepared only once its variant is loaded")
}

impl Prepared {
    /// Queues it on a stream.
    pub fn launch(mut self, stream: Stream) -> Result<(), Error> {
        self.arguments.owners.extend_from_slice(&self.variant.draft.owners);
        let launch = Launch {
            shape: self.shape,
            stream,
            layout: &self.layout,
            arguments: &mut self.arguments,
        };
        let (variant, kernel) = (&self.variant, loaded(&self.variant));
        match &variant.extras {
            None => variant.tuner.launch(&variant.draft, &**kernel, launch),
            Some(extras) => extras.launch(&variant.draft, &**kernel, launch),
        }?;
        self.arguments.clear();
        _ = SPARE.try_with(|spare| spare.set(Some(self.arguments)));
        Ok(())
    }

    /// Makes the launch wait for its kernel, and then do something.
    pub fn then(
        &mut self,
        action: impl FnOnce() -> Result<(), treadle_runtime::Error> + Send + 'static,
    ) {
        self.arguments.write_backs.push(Box::new(action));
    }

    /// Whether launching may wait for the kernel to finish.
    pub fn waits(&self) -> bool {
        let on_host = |buffer: &treadle_runtime::Buffer| buffer.array.residence.is_host();
        let on_gpu = (&**self.loaded() as &dyn std::any::Any).downcast_ref::<CudaKernel>();
        on_gpu.is_none_or(CudaKernel::is_synchronous)
            || self.variant.extras.as_ref().is_some_and(|extras| extras.hidden_parameters > 0)
            || !self.arguments.write_backs.is_empty()
            || self.arguments.buffers.iter().any(on_host)
    }

    /// The variant that it runs.
    pub fn variant(&self) -> &Arc<Variant> {
        &self.variant
    }

    /// Its unboxed arguments.
    pub fn arguments(&self) -> &Arguments {
        &self.arguments
    }

    /// Its loaded code.
    pub fn loaded(&self) -> &Arc<dyn LoadedKernel> {
        loaded(&self.variant)
    }

    /// Where its reservations lie.
    pub fn layout(&self) -> &MemoryLayout {
        &self.layout
    }

    /// Each local and shared array with its size and place.
    pub fn memory_report(&self) -> MemoryReport {
        let uses_scratch = self.variant.draft.specialization.scratch;
        MemoryReport::new(&self.variant.plan, &self.shape, &self.layout, uses_scratch)
    }
}
