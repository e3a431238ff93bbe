//! Undoes and reports a kernel's write to a read-only array, where the compiler could not see it.
//!
//! The array is copied before the kernel and compared after it, on the launch's stream. So the host
//! does not wait, a graph can hold the launch, and the error arrives as a kernel's exception does.
#![allow(unsafe_code)]

use std::ffi::CString;

use cudarc::driver::sys;
use smallvec::smallvec;
use treadle_runtime::{
    Arguments, CopyPlan, Element, Error, HostArray, Residence, Stream, watched_symbol,
};

use crate::CudaKernel;
use crate::context::{Current, Handle};
use crate::copy::Report;
use crate::exceptions::READ_ONLY_SITES;

/// A watched array as the kernel sees it, and its elements from before the launch.
pub(crate) struct Backup {
    /// What the error record says if it has changed.
    site: u32,
    array: HostArray,
    elements: HostArray,
}

impl Current {
    /// The constant arrays of a module that its kernel hands to foreign code, as bytes.
    ///
    /// Only the names in the module's PTX or cubin are looked up, since compute-sanitizer reports
    /// each call of the driver that fails.
    pub fn watched_constants(&self, module: Handle<sys::CUmod_st>, image: &[u8]) -> Vec<HostArray> {
        let find = |number| {
            let symbol = CString::new(watched_symbol(number)).ok()?;
            memchr::memmem::find(image, symbol.as_bytes())?;
            let (mut address, mut bytes) = (0, 0);
            // SAFETY: The module is loaded, and the call fills its first two arguments.
            unsafe {
                sys::cuModuleGetGlobal_v2(&mut address, &mut bytes, module.0, symbol.as_ptr())
            }
            .result()
            .ok()?;
            Some(HostArray {
                address,
                dtype: u8::dtype(),
                shape: smallvec![bytes as i64],
                strides: smallvec![1],
                writable: false,
                residence: Residence::Gpu { stream: None, device: Some(self.context.ordinal) },
                owner: None,
            })
        };
        (0..).map_while(find).collect()
    }
}

impl CudaKernel {
    /// Queues a copy of each watched array. Arguments in host memory must have been staged.
    #[inline]
    pub(crate) fn back_up(
        &self,
        current: &Current,
        arguments: &Arguments,
        stream: Stream,
    ) -> Result<Vec<Backup>, Error> {
        let is_all_writable = arguments.buffers.iter().all(|buffer| buffer.array.writable);
        if is_all_writable && arguments.owners.is_empty() && self.watched_constants.is_empty() {
            return Ok(vec![]);
        }
        let passed = arguments.buffers.iter().filter(|b| arguments.is_watched(&self.plan, b));
        let passed = passed.map(|b| (b.word, arguments.words[b.word], &b.array));
        let captured = arguments.watched_captures(&self.plan).chain(&self.watched_constants);
        let captured = captured.map(|array| (self.plan.parameters.len(), array.address, array));
        let mut backups = vec![];
        for (parameter, address, array) in passed.chain(captured) {
            let distinct = array.without_broadcasts();
            let elements =
                distinct.packed_in(current.allocate_temporary(distinct.byte_count(), stream)?);
            let residence = elements.residence;
            let array = HostArray { address, residence, writable: true, ..distinct };
            current.copy(&elements, &array, stream)?;
            backups.push(Backup { site: READ_ONLY_SITES + parameter as u32, array, elements });
        }
        Ok(backups)
    }

    /// Queues the comparisons, which put back what has changed.
    #[inline]
    pub(crate) fn restore(
        &self,
        current: &Current,
        backups: &[Backup],
        stream: Stream,
    ) -> Result<(), Error> {
        backups.iter().try_for_each(|&Backup { site, ref array, ref elements }| {
            let report = Report { record: self.context.exceptions.address(), tag: self.tag, site };
            current.copy_on_gpu(CopyPlan::new(array, elements)?, Some(report), stream)
        })
    }
}
