//! Picks the moment at which candidates are loaded.
//!
//! To load code the driver waits for every running kernel, and meanwhile holds up the launches of
//! all threads. So compiled candidates wait here until a launch, of any kernel, finds the GPU idle.
//!
//! A program that never waits for the GPU fills the driver's queue, and from then on each of its
//! launches blocks. Only then is the queue allowed to drain for a load: the program finishes no later.
//! Nothing is loaded while a kernel runs that may be waiting for the host, which would be a deadlock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use treadle_runtime::{Device, Error, Event, Stream};

use super::workers::lock;

/// The queue counts as full if the GPU stays busy for this long, and launches take most of that time.
const WINDOW: Duration = Duration::from_millis(100);

/// The end of the last kernel that may wait, on each stream that has had one.
static WAITERS: Mutex<Vec<Waiter>> = Mutex::new(vec![]);

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog { loads: vec![], busy: None });
/// Whether the backlog has a load. Every launch reads this.
static HAS_LOADS: AtomicBool = AtomicBool::new(false);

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
pub(super) fn note_waiter(device: &Arc<dyn Device>, stream: Stream) -> Result<(), Error> {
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

struct Load {
    device: Arc<dyn Device>,
    run: Box<dyn FnOnce() + Send>,
}

struct Backlog {
    loads: Vec<Load>,
    /// Since when every launch has found the GPU busy, and how long those launches have taken.
    busy: Option<(Instant, Duration)>,
}

/// Leaves a load for a later launch on its device to run.
pub(super) fn defer(device: &Arc<dyn Device>, load: impl FnOnce() + Send + 'static) {
    let mut backlog = lock(&BACKLOG);
    backlog.loads.push(Load { device: device.clone(), run: Box::new(load) });
    HAS_LOADS.store(true, Ordering::Relaxed);
}

#[inline]
pub(super) fn has_loads() -> bool {
    HAS_LOADS.load(Ordering::Relaxed)
}

/// Makes a launch that only queues its kernel, after the device's loads if this is a moment for them.
#[cold]
pub(super) fn load_before<R>(
    device: &Arc<dyn Device>,
    stream: Stream,
    launch: impl FnOnce() -> R,
) -> R {
    let due = BACKLOG.try_lock().map(|mut backlog| backlog.take_due(device, stream));
    due.unwrap_or_default().into_iter().for_each(|load| (load.run)());
    let start = Instant::now();
    let outcome = launch();
    if let Ok(Backlog { busy: Some((_, launching)), .. }) = BACKLOG.try_lock().as_deref_mut() {
        *launching += start.elapsed();
    }
    outcome
}

impl Backlog {
    fn take_due(&mut self, device: &Arc<dyn Device>, stream: Stream) -> Vec<Load> {
        let is_own = |load: &Load| Arc::ptr_eq(&load.device, device);
        // The legacy stream is busy while any blocking stream is.
        let is_idle =
            || [stream, Stream::LEGACY].iter().all(|&s| matches!(device.is_idle(s), Ok(true)));
        let has_no_waiter = || WAITERS.try_lock().is_ok_and(|w| !w.iter().any(Waiter::is_running));
        if !(self.loads.iter().any(is_own)
            && (is_idle() || self.is_queue_full())
            && has_no_waiter())
        {
            return vec![];
        }
        let due = self.loads.extract_if(.., |load| is_own(load)).collect();
        self.busy = None;
        HAS_LOADS.store(!self.loads.is_empty(), Ordering::Relaxed);
        due
    }

    fn is_queue_full(&mut self) -> bool {
        self.busy.get_or_insert_with(|| (Instant::now(), Duration::ZERO));
        let ended = self.busy.take_if(|(since, _)| since.elapsed() > WINDOW);
        ended.is_some_and(|(since, launching)| launching > since.elapsed() / 2)
    }
}
