//! Waits for all of a context's streams without disturbing any.
//!
//! `cuCtxSynchronize` and `cuCtxRecordEvent` invalidate every graph capture that is under way, and
//! freeing memory holds up the launches of all threads. Unloading a module does neither, and it waits
//! for every kernel, even if the module has never been used.
#![allow(unsafe_code)]

use cudarc::driver::sys;
use treadle_runtime::Error;

use crate::context::{Context, Handle};
use crate::driver::{check, query};
use crate::{CudaDevice, LoadOptions};

const PTX: &[u8] =
    b".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry probe() { ret; }\n";

/// A module that is loaded only to be unloaded by [`wait`](Self::wait). If dropped, it stays loaded.
pub struct Probe {
    context: &'static Context,
    module: Handle<sys::CUmod_st>,
}

impl CudaDevice {
    /// Like any load, this waits for the kernels that are running.
    pub fn load_probe(&self) -> Result<Probe, Error> {
        let current = self.enter()?;
        let (context, _relaxed) = (current.context, current.relax_capture());
        let cubin = context.probe_cubin.get_or_init(|| current.link(PTX, &LoadOptions::default()));
        let cubin = cubin.as_ref().map_err(Error::clone)?.as_ptr().cast();
        // SAFETY: A linker made the image, and the call fills its argument.
        let module = unsafe { query("load a module", |out| sys::cuModuleLoadData(out, cubin)) }?;
        Ok(Probe { context, module: Handle(module) })
    }
}

impl Probe {
    /// Waits for the work on every stream of every library. Other threads can launch and capture meanwhile.
    pub fn wait(self) -> Result<(), Error> {
        let current = self.context.enter()?;
        let _relaxed = current.relax_capture();
        // SAFETY: Nothing else names the module.
        check(unsafe { sys::cuModuleUnload(self.module.0) }, "unload a module")
    }
}
