//! Picks the moment at which candidates are loaded.
//!
//! To load code the driver waits for every running kernel, and meanwhile holds up the launches of
//! all threads. So compiled candidates wait here until a launch, of any kernel, finds the GPU idle:
//! first its own stream and the blocking ones, which is cheap to ask, and then all, by a probe.
//!
//! A program that never waits for the GPU fills the driver's queue, and from then on each of its
//! launches blocks. Only then is the queue drained for a load, a little at each launch. The GPU stays
//! busy meanwhile, so the program finishes no later.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use treadle_driver::CudaDevice;
use treadle_runtime::{Device, Stream};

use super::probes::Probes;
use super::waiters;
use super::workers::{Job, lock};

/// How long a launch gives a probe. On an idle GPU that is enough for a thread to wake and answer.
const PATIENCE: Duration = Duration::from_millis(1);
/// The queue counts as full if the GPU stays busy for this long, and launches take most of that time.
const WINDOW: Duration = Duration::from_millis(100);
/// A launch that drains the queue takes as long as this many did while it was full.
const DRAIN_RATE: u32 = 4;
/// The driver queues about a thousand launches. One that this many have not drained is stuck.
const MOST_DRAINING_LAUNCHES: u32 = 2048;

static BACKLOGS: Mutex<Vec<Backlog>> = Mutex::new(vec![]);
/// Whether a backlog has a load. Every launch reads this.
static HAS_LOADS: AtomicBool = AtomicBool::new(false);

struct Backlog {
    device: Arc<dyn Device>,
    loads: Vec<Job>,
    probes: Probes,
    queue: Queue,
}

/// What launches have seen of the driver's queue, since there has been something to load.
enum Queue {
    Unknown,
    /// Every launch has found the GPU busy, and together they have taken `launching`.
    Busy {
        since: Instant,
        launches: u32,
        launching: Duration,
    },
    Draining {
        patience: Duration,
        launches_left: u32,
    },
}

/// Loads the probes that a GPU lacks. The caller has just loaded code, so the GPU is idle.
pub(super) fn restock(device: &Arc<dyn Device>) {
    let Some(gpu) = (&**device as &dyn Any).downcast_ref::<CudaDevice>() else { return };
    let missing = Backlog::of(&mut lock(&BACKLOGS), device).probes.missing();
    let probes = (0..missing).map_while(|_| gpu.load_probe().ok()).collect();
    Backlog::of(&mut lock(&BACKLOGS), device).probes.add(probes);
}

/// Leaves a load for a later launch on its device to run.
pub(super) fn defer(device: &Arc<dyn Device>, load: impl FnOnce() + Send + 'static) {
    let mut backlogs = lock(&BACKLOGS);
    Backlog::of(&mut backlogs, device).loads.push(Box::new(load));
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
    let due = BACKLOGS.try_lock().map_or(vec![], |mut backlogs| {
        let due = Backlog::of(&mut backlogs, device).take_due(stream);
        HAS_LOADS.store(backlogs.iter().any(|own| !own.loads.is_empty()), Ordering::Relaxed);
        due
    });
    if !due.is_empty() {
        restock(device);
        due.into_iter().for_each(|load| load());
    }
    let start = Instant::now();
    let outcome = launch();
    if let Ok(mut backlogs) = BACKLOGS.try_lock()
        && let Queue::Busy { launches, launching, .. } =
            &mut Backlog::of(&mut backlogs, device).queue
    {
        *launches += 1;
        *launching += start.elapsed();
    }
    outcome
}

impl Backlog {
    fn of<'a>(all: &'a mut Vec<Self>, device: &Arc<dyn Device>) -> &'a mut Self {
        let index =
            all.iter().position(|own| Arc::ptr_eq(&own.device, device)).unwrap_or_else(|| {
                let (loads, probes) = Default::default();
                all.push(Self { device: device.clone(), loads, probes, queue: Queue::Unknown });
                all.len() - 1
            });
        &mut all[index]
    }

    fn take_due(&mut self, stream: Stream) -> Vec<Job> {
        let is_due = !self.loads.is_empty()
            && self.probes.is_ready()
            && waiters::are_all_done()
            && self.finds_idle(stream);
        if is_due { std::mem::take(&mut self.loads) } else { vec![] }
    }

    fn finds_idle(&mut self, stream: Stream) -> bool {
        let (start, patience) = (Instant::now(), self.queue.next_patience());
        // The legacy stream is busy while any blocking stream is.
        while [stream, Stream::LEGACY].iter().any(|&s| !matches!(self.device.is_idle(s), Ok(true)))
        {
            if start.elapsed() >= patience {
                return false;
            }
            std::thread::yield_now();
        }
        self.queue = Queue::Unknown;
        self.probes.finds_idle(patience.max(PATIENCE))
    }
}

impl Queue {
    /// How long the launch at hand may wait for the work before it.
    fn next_patience(&mut self) -> Duration {
        match *self {
            Self::Draining { patience, ref mut launches_left } if *launches_left > 0 => {
                *launches_left -= 1;
                return patience;
            }
            Self::Busy { since, .. } if since.elapsed() <= WINDOW => {}
            Self::Busy { since, launches, launching } if launching > since.elapsed() / 2 => {
                let patience = (since.elapsed() * DRAIN_RATE / launches).max(PATIENCE);
                *self = Self::Draining { patience, launches_left: MOST_DRAINING_LAUNCHES };
            }
            _ => {
                *self = Self::Busy { since: Instant::now(), launches: 0, launching: Duration::ZERO }
            }
        }
        Duration::ZERO
    }
}
