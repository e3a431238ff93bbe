//! Gives a kernel copies of the read-only arrays that it may write unseen. The arrays themselves
//! may be mapped without write access, where a store would end the process. A captured array's
//! address is part of the code, so its copy serves only to put it back.

use treadle_runtime::{Allocation, Arguments, Error, HostArray, Image, LaunchPlan};

/// A watched array and its copy.
pub struct Watched {
    /// Where the copy stands in for it, unless it is captured.
    parameter: Option<usize>,
    array: HostArray,
    copy: HostArray,
}

/// Copies each watched array, and replaces those that are arguments with their copies.
pub fn substitute(plan: &LaunchPlan, arguments: &mut Arguments) -> Result<Vec<Watched>, Error> {
    let mut watched = vec![];
    for array in arguments.watched_captures(plan) {
        watched.push(Watched::new(None, array, arguments)?);
    }
    for index in 0..arguments.buffers.len() {
        let buffer = &arguments.buffers[index];
        if !arguments.is_watched(plan, buffer) {
            continue;
        }
        let own = Watched::new(Some(buffer.word), &buffer.array, arguments)?;
        arguments.words[buffer.word] = own.copy.address;
        arguments.buffers[index].array = own.copy.clone();
        // The launch locks the array through its owner.
        arguments.owners.extend(own.array.owner.clone());
        watched.push(own);
    }
    Ok(watched)
}

impl Watched {
    fn new(
        parameter: Option<usize>,
        array: &HostArray,
        arguments: &Arguments,
    ) -> Result<Self, Error> {
        let copy = Image::of(array.byte_span(), Allocation::on_heap)?.view(array);
        arguments.with_arrays_locked(|| copy.copy_from(array))?;
        Ok(Self { parameter, array: array.clone(), copy })
    }
}

/// Puts back the captured arrays that have changed, and fails if the kernel has written any array.
pub fn compare(plan: &LaunchPlan, watched: &[Watched]) -> Result<(), Error> {
    let mut outcome = Ok(());
    for Watched { parameter, array, copy } in watched {
        if copy.has_same_elements(array)? {
            continue;
        }
        if parameter.is_none() {
            let array = HostArray { writable: true, ..array.without_broadcasts() };
            array.copy_from(&copy.without_broadcasts())?;
        }
        let error = parameter.map_or_else(|| plan.wrote_captured(), |p| plan.wrote_read_only(p));
        outcome = outcome.and(Err(error));
    }
    outcome
}
