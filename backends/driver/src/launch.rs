//! Launches a kernel.
//!
//! With arrays that are already on the GPU, in step with the launch's stream, this allocates
//! nothing and enters the driver twice: to read the current context, and to launch. On a stream
//! other than the default it also asks whether that is being captured.
#![allow(unsafe_code)]

use std::ffi::c_void;

use cudarc::driver::sys::{self, CUresult};
use smallvec::SmallVec;
use treadle_runtime::{
    Allocation, Arguments, Buffer, CapturedArray, Device, Error, Hidden, Launch, LaunchShape,
    LoadedKernel, MemoryLayout, Residence, Stream,
};

use crate::context::{Context, Current, Handle, attribute};
use crate::driver::failure;
use crate::order::is_unordered;
use crate::{CudaDevice, CudaKernel};

/// Stack beyond a kernel's frames, for alignment and calls. The limit also grows in these steps.
const STACK_MARGIN: u64 = 512;

/// Stack for recursion, whose depth is unknown.
const RECURSION_STACK: u64 = 8 * 1024;

const GRID_BARRIER_BYTES: usize = 2 * size_of::<u32>();

/// The form in which the driver takes a parameter. It reads as many bytes as the kernel declares.
pub(crate) fn parameter<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

impl Current {
    /// # Safety
    ///
    /// The function must be loaded, and the parameters must be the ones it takes.
    #[inline]
    pub unsafe fn launch(
        &self,
        Handle(function): Handle<sys::CUfunc_st>,
        shape: &LaunchShape,
        stream: Stream,
        parameters: &mut [*mut c_void],
        is_cooperative: bool,
    ) -> CUresult {
        let ([gx, gy, gz], [x, y, z], shared) =
            (shape.grid, shape.block, shape.shared_bytes as u32);
        let (stream, values, extra) =
            (stream.0 as _, parameters.as_mut_ptr(), std::ptr::null_mut());
        // SAFETY: The caller vouches for the function and its parameters.
        unsafe {
            if is_cooperative {
                sys::cuLaunchCooperativeKernel(
                    function, gx, gy, gz, x, y, z, shared, stream, values,
                )
            } else {
                sys::cuLaunchKernel(function, gx, gy, gz, x, y, z, shared, stream, values, extra)
            }
        }
    }
}

/// The scratch buffer of a launch, as [`Hidden::SCRATCH_WARPS`] describes it.
struct Scratch {
    warps: u64,
    frame_bytes: u64,
    claim_bytes: u64,
}

impl Scratch {
    fn of(context: &Context, shape: &LaunchShape, layout: &MemoryLayout) -> Result<Self, Error> {
        const WARP_SIZE: u64 = 32;
        const MAX_WARPS_PER_MULTIPROCESSOR: u64 = 64;
        let count = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
        let resident = attribute(context.ordinal, count)? as u64 * MAX_WARPS_PER_MULTIPROCESSOR;
        let threads = shape.threads_per_block();
        let launched = shape.block_count().saturating_mul(threads.div_ceil(WARP_SIZE));
        let warps = launched.min(resident);
        Ok(Self {
            warps,
            frame_bytes: warps * threads.min(WARP_SIZE) * layout.frame_bytes,
            claim_bytes: if launched > warps { warps * size_of::<u32>() as u64 } else { 0 },
        })
    }
}

/// What the arguments of a launch need besides being passed.
#[derive(Default)]
pub(crate) struct Needs {
    /// The other streams that its arrays belong to.
    pub streams: SmallVec<[Stream; 2]>,
    /// Whether the host must wait for the kernel, to copy or write something back.
    pub wait: bool,
    /// Whether it may write an array whose library's streams are unknown.
    pub writes_unordered: bool,
}

impl LoadedKernel for CudaKernel {
    fn launch(&self, launch: Launch<'_>) -> Result<(), Error> {
        let Launch { shape, mut stream, layout, arguments } = launch;
        let current = self.context.enter()?;
        current.raise_pending()?;
        let needs = self.needs(arguments, stream)?;
        for &other in &needs.streams {
            // The default stream cannot be captured, so the launch joins its arrays' graph.
            if stream == Stream::default() && current.is_capturing(other)? {
                stream = other;
            }
        }
        needs.streams.iter().try_for_each(|&other| current.order_streams(other, stream))?;
        let graph = current.graph_of(stream)?;
        if needs.wait && graph.is_some() {
            return Err(Error::Argument(format!(
                "a launch of {} with arguments in host memory cannot be captured in a graph; copy \
                 them to the GPU first",
                self.plan.name
            )));
        }
        if graph.is_none() && (needs.wait || needs.writes_unordered || self.is_synchronous()) {
            if needs.writes_unordered {
                current.wait_until_idle().or_else(|error| current.after_wait(Err(error)))?;
            }
            return self.run_to_end(&current, &shape, stream, layout, arguments);
        }
        self.enqueue(&current, &shape, stream, layout, arguments)?;
        // Their library then sees the results, and cannot reuse their memory too early.
        needs.streams.iter().try_for_each(|&other| current.order_streams(stream, other))?;
        let must_keep = |buffer: &Buffer| {
            buffer.array.owner.as_ref().is_some_and(|owner| !current.is_freed_in_order(owner))
        };
        if graph.is_none()
            && arguments.owners.is_empty()
            && !arguments.buffers.iter().any(must_keep)
        {
            return Ok(());
        }
        let owners = arguments.buffers.iter_mut().filter_map(|buffer| buffer.array.owner.take());
        let others = arguments.owners.drain(..).filter(|owner| !owner.is::<CapturedArray>());
        let owners = owners.chain(others);
        match graph {
            Some(graph) => graph.keep_alive(owners.chain([self.module.clone()])),
            None => current.keep_alive(owners, stream),
        }
    }
}

impl CudaKernel {
    pub(crate) fn needs(&self, arguments: &Arguments, stream: Stream) -> Result<Needs, Error> {
        let mut needs = Needs {
            wait: !arguments.write_backs.is_empty(),
            writes_unordered: CapturedArray::among(&arguments.owners)
                .any(|c| is_unordered(&c.array)),
            ..Needs::default()
        };
        for buffer in &arguments.buffers {
            needs.writes_unordered |=
                self.plan.may_write(buffer.word) && is_unordered(&buffer.array);
            match buffer.array.residence {
                Residence::Host | Residence::Cpu => needs.wait = true,
                Residence::Gpu { device: Some(device), .. } if device != self.context.ordinal => {
                    return Err(Error::Argument(format!(
                        "argument '{}' of {} is on GPU {device}, but the launch is on GPU {}; \
                         select that GPU or copy the array",
                        self.plan.parameters[buffer.word].argument,
                        self.plan.name,
                        self.context.ordinal
                    )));
                }
                Residence::Gpu { stream: Some(other), .. }
                    if other.explicit() != stream.explicit() && !needs.streams.contains(&other) =>
                {
                    needs.streams.push(other);
                }
                Residence::Gpu { .. } => {}
            }
        }
        Ok(needs)
    }

    fn run_to_end(
        &self,
        current: &Current,
        shape: &LaunchShape,
        stream: Stream,
        layout: &MemoryLayout,
        arguments: &mut Arguments,
    ) -> Result<(), Error> {
        let staged = current.stage(&self.plan, arguments, stream)?;
        self.enqueue(current, shape, stream, layout, arguments)?;
        current.after_wait(current.unstage(staged, stream).and(current.wait_for(stream)))?;
        arguments.write_backs.drain(..).try_for_each(|write_back| write_back())
    }

    fn enqueue(
        &self,
        current: &Current,
        shape: &LaunchShape,
        stream: Stream,
        layout: &MemoryLayout,
        arguments: &Arguments,
    ) -> Result<(), Error> {
        let words = &arguments.words;
        if words.len() != self.plan.parameters.len() {
            let (name, expected, given) =
                (&self.plan.name, self.plan.parameters.len(), words.len());
            return Err(Error::Argument(format!("{name} takes {expected} scalars, not {given}")));
        }
        self.allow_dynamic_shared(layout.shared_bytes)?;
        current.grow_stack(self.stack_bytes(layout))?;
        let mut temporaries = Vec::<Allocation>::new();
        let mut allocate = |bytes| {
            temporaries.push(current.allocate_temporary(bytes, stream)?);
            Ok::<_, Error>(temporaries[temporaries.len() - 1].address)
        };
        let mut hidden = SmallVec::<[u64; 16]>::new();
        for &kind in &self.plan.hidden {
            hidden.push(match kind {
                Hidden::ErrorRecord => self.context.exceptions.address(),
                Hidden::KernelTag => self.tag,
                Hidden::HEAP => self.heap,
                Hidden::SCRATCH_WARPS => Scratch::of(self.context, shape, layout)?.warps,
                Hidden::Scratch if self.plan.hidden.contains(&Hidden::SCRATCH_WARPS) => {
                    let Scratch { frame_bytes, claim_bytes, .. } =
                        Scratch::of(self.context, shape, layout)?;
                    let buffer = match allocate(frame_bytes + claim_bytes) {
                        Err(full @ Error::Memory(_)) => {
                            let smaller =
                                self.layout_in_less(current, shape, words, frame_bytes)?;
                            if smaller.frame_bytes >= layout.frame_bytes {
                                return Err(full);
                            }
                            return self.enqueue(current, shape, stream, &smaller, arguments);
                        }
                        buffer => buffer?,
                    };
                    current.keep_in_pool(frame_bytes);
                    if claim_bytes > 0 {
                        current.zero(buffer + frame_bytes, claim_bytes as usize, stream)?;
                    }
                    buffer
                }
                Hidden::Scratch if layout.needs_scratch() => {
                    let threads = shape.block_count().saturating_mul(shape.threads_per_block());
                    allocate(threads.saturating_mul(layout.frame_bytes))?
                }
                Hidden::GridBarrier => {
                    let words = allocate(GRID_BARRIER_BYTES as u64)?;
                    current.zero(words, GRID_BARRIER_BYTES, stream).map(|()| words)?
                }
                _ => layout.word(kind, shape).unwrap_or(0),
            });
        }
        let mut parameters = SmallVec::<[_; 48]>::new();
        words.iter().chain(&hidden).for_each(|word| parameters.push(parameter(word)));
        let shape = LaunchShape { shared_bytes: layout.shared_bytes, ..*shape };
        let is_cooperative = self.plan.is_cooperative();
        let backups = self.back_up(current, arguments, stream)?;
        // SAFETY: The plan lists the function's parameters, and there is a word for each.
        match unsafe {
            current.launch(self.function, &shape, stream, &mut parameters, is_cooperative)
        } {
            CUresult::CUDA_SUCCESS => self.restore(current, &backups, stream),
            status => Err(self.explain(status, &shape)),
        }
    }

    /// The layout for a GPU that has no room for frames of `refused_bytes`. More arrays spill in it.
    #[cold]
    fn layout_in_less(
        &self,
        current: &Current,
        shape: &LaunchShape,
        words: &[u64],
        refused_bytes: u64,
    ) -> Result<MemoryLayout, Error> {
        let mut limits = CudaDevice::get(self.context.ordinal)?.limits();
        limits.scratch_bytes = current.memory_usage()?.free.min(refused_bytes) / 2;
        self.plan.layout(shape, words, &limits)
    }

    /// The stack limit that a launch needs; 0 where the driver can work that out for itself.
    fn stack_bytes(&self, layout: &MemoryLayout) -> u64 {
        let frame = if layout.needs_scratch() { 0 } else { layout.frame_bytes };
        match frame + if self.plan.recursive { RECURSION_STACK } else { 0 } {
            0 => 0,
            unseen => (unseen + self.attributes().local_bytes + STACK_MARGIN)
                .next_multiple_of(STACK_MARGIN),
        }
    }

    #[cold]
    fn explain(&self, status: CUresult, shape: &LaunchShape) -> Error {
        let (name, attributes, threads) =
            (&self.plan.name, self.attributes(), shape.threads_per_block());
        if threads > attributes.max_threads_per_block.into() {
            return Error::Launch(format!(
                "a block of {name} can have {} threads, not {threads}, given its launch bounds and \
                 its {} registers a thread; use smaller blocks or max_registers",
                attributes.max_threads_per_block, attributes.registers
            ));
        }
        if status == CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE
            && let Ok(limit) = self.resident_blocks(threads as u32, shape.shared_bytes)
        {
            return Error::Launch(format!(
                "{name} synchronises its grid, so all {} blocks must run at once, but the GPU holds \
                 {limit} of them; use a smaller grid",
                shape.block_count()
            ));
        }
        failure(status, &format!("launch {name}"))
    }
}
