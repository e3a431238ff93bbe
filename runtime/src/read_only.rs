//! Keeps kernels from writing read-only arrays.
//!
//! A write that the compiler can see is refused before the launch. An array whose pointer it cannot
//! follow, as into an external function, is *watched*: the device compares it with a copy afterwards.

use crate::{Access, Allocation, Arguments, Buffer, CapturedArray, Error, HostArray, LaunchPlan};

/// The name, in a GPU's module, of a watched constant array. They are numbered from 0 with no gaps.
pub fn watched_symbol(number: usize) -> String {
    format!("__treadle_watched{number}")
}

impl Arguments {
    /// Refuses a read-only array that the kernel writes.
    pub fn check_writable(&self, plan: &LaunchPlan) -> Result<(), Error> {
        for buffer in self.buffers.iter().filter(|buffer| !buffer.array.writable) {
            let parameter = &plan.parameters[buffer.word];
            if let Access::Write(location) = &parameter.access {
                return Err(Error::Argument(format!(
                    "argument '{}' of {} is a read-only array, but the kernel writes to it\n{location}",
                    parameter.argument, plan.name
                )));
            }
        }
        Ok(())
    }

    /// Whether a buffer is read-only, and the kernel may write it where the compiler cannot see.
    #[inline]
    pub fn is_watched(&self, plan: &LaunchPlan, buffer: &Buffer) -> bool {
        plan.parameters[buffer.word].access == Access::Unknown
            && self.must_not_change(plan, &buffer.array)
    }

    /// The captured device arrays of which the same holds.
    #[inline]
    pub fn watched_captures(&self, plan: &LaunchPlan) -> impl Iterator<Item = &HostArray> {
        self.written_captures().filter(|array| self.must_not_change(plan, array))
    }

    fn written_captures(&self) -> impl Iterator<Item = &HostArray> {
        CapturedArray::among(&self.owners).map(|captured| &captured.array)
    }

    /// A read-only array may rightly change if it overlaps a written one.
    #[inline]
    fn must_not_change(&self, plan: &LaunchPlan, array: &HostArray) -> bool {
        let mut written = self.written(plan).map(|(other, _)| other).chain(self.written_captures());
        !array.writable
            && !array.is_empty()
            && !written.any(|other| other.writable && other.may_overlap(array))
    }
}

impl LaunchPlan {
    /// The error for a launch that wrote to the watched array at this parameter.
    pub fn wrote_read_only(&self, parameter: usize) -> Error {
        Error::Argument(format!(
            "argument '{}' of {} is a read-only array, but the kernel or a function that it calls \
             wrote to it; the array is unchanged",
            self.parameters[parameter].argument, self.name
        ))
    }

    /// The error for a launch that wrote to a watched array that the kernel captures.
    pub fn wrote_captured(&self) -> Error {
        Error::Argument(format!(
            "{} captures a read-only array, but the kernel or a function that it calls wrote to \
             it; the array is unchanged, so pass a writable one as an argument",
            self.name
        ))
    }
}

impl HostArray {
    /// The view in which one element stands for each broadcast axis.
    pub fn without_broadcasts(&self) -> Self {
        let axes = self.shape.iter().zip(&self.strides);
        let shape = axes.map(|(&extent, &stride)| if stride == 0 { extent.min(1) } else { extent });
        Self { shape: shape.collect(), ..self.clone() }
    }

    /// Whether two arrays in host memory, of one shape and the same strides, hold the same bytes.
    pub fn has_same_elements(&self, other: &Self) -> Result<bool, Error> {
        let pack = |array: &Self| {
            let distinct = array.without_broadcasts();
            if distinct.is_c_contiguous() || distinct.is_f_contiguous() {
                return Ok(distinct);
            }
            let packed = distinct.packed_in(Allocation::on_heap(distinct.byte_count())?);
            packed.copy_from(&distinct).map(|()| packed)
        };
        Ok(pack(self)?.spanned_bytes() == pack(other)?.spanned_bytes())
    }
}
