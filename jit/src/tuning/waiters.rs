//! Knows whether one of treadle's kernels that may wait for the host is running. To wait for it in
//! turn would be a deadlock.

use std::sync::{Arc, Mutex};

use treadle_runtime::{Device, Error, Event, Stream};

use super::workers::lock;

/// The end of the last kernel that may wait, on each stream that has had one.
static WAITERS: Mutex<Vec<Waiter>> = Mutex::new(vec![]);

struct Waiter {
    device: Arc<dyn Device>,
    stream: Stream,
    end: Box<dyn Event>,
}

impl Waiter {
    fn is_running(&self) -> bool {
        !self.end.is_reached().unwrap_or(true)
    }
}

/// Notes that a kernel which may wait has just been queued on a stream that is not being captured.
pub(super) fn note(device: &Arc<dyn Device>, stream: Stream) -> Result<(), Error> {
    let mut waiters = lock(&WAITERS);
    let is_same = |waiter: &&Waiter| waiter.stream == stream && Arc::ptr_eq(&waiter.device, device);
    if let Some(known) = waiters.iter().find(is_same).filter(|_| stream != Stream::PER_THREAD) {
        return known.end.record(stream);
    }
    waiters.retain(Waiter::is_running);
    let end = device.create_event(false)?;
    end.record(stream)?;
    waiters.push(Waiter { device: device.clone(), stream, end });
    Ok(())
}

pub(super) fn are_all_done() -> bool {
    WAITERS.try_lock().is_ok_and(|waiters| !waiters.iter().any(Waiter::is_running))
}
