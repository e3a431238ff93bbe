//! The threads that compile candidates, and those that wait on probes.
//!
//! A process must not exit while one of them is inside LLVM or the driver, whose globals are then
//! destroyed, nor fork while one holds their locks. Both wait for the jobs that are running, and for
//! no others. The threads never end, so no destructor of theirs can run at such a moment either.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const MOST_THREADS: usize = 4;
/// A job that takes longer is stuck in the driver, behind a kernel that may never end.
const PATIENCE: Duration = Duration::from_secs(10);
/// Passes recurse over the code, as they do on the thread that launches.
const STACK_BYTES: usize = 16 << 20;

pub(super) type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    jobs: VecDeque<Job>,
    threads: usize,
    running: usize,
    /// How many reasons there are to start no job.
    holds: usize,
}

static POOL: Mutex<Pool> =
    Mutex::new(Pool { jobs: VecDeque::new(), threads: 0, running: 0, holds: 0 });
static CHANGED: Condvar = Condvar::new();

thread_local! {
    static FORKING: Cell<Option<MutexGuard<'static, Pool>>> = const { Cell::new(None) };
    static EXIT_GUARD: ExitGuard = const { ExitGuard };
}

/// `exit` destroys the calling thread's locals before any global, even one that a job made after the
/// `atexit` handler was registered.
struct ExitGuard;

impl Drop for ExitGuard {
    fn drop(&mut self) {
        stop_tuning();
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Queues jobs, in order, ahead of older ones: they are for the kernel that is being launched now, or
/// for the neighbours of a leader.
pub(super) fn submit(jobs: impl DoubleEndedIterator<Item = impl FnOnce() + Send + 'static>) {
    static HOOKS: std::sync::Once = std::sync::Once::new();
    // SAFETY: The handlers take no arguments and never unwind. The ids have no preconditions.
    let is_main_thread = unsafe {
        HOOKS.call_once(|| {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
            libc::atexit(at_exit);
        });
        libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid())
    };
    if is_main_thread {
        let _ = EXIT_GUARD.try_with(|_| ());
    }
    let mut pool = lock(&POOL);
    jobs.rev().for_each(|job| pool.jobs.push_front(Box::new(job)));
    let wanted = if pool.holds == 0 { pool.jobs.len() + pool.running } else { 0 };
    for _ in pool.threads..wanted.min(*THREADS) {
        let builder = std::thread::Builder::new().name("treadle-tuner".into());
        pool.threads += usize::from(builder.stack_size(STACK_BYTES).spawn(work).is_ok());
    }
    CHANGED.notify_all();
}

/// Half of the cores are left to the program.
static THREADS: LazyLock<usize> = LazyLock::new(|| {
    std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, MOST_THREADS))
});

fn work() {
    loop {
        let is_idle = |pool: &mut Pool| pool.holds > 0 || pool.jobs.is_empty();
        let mut pool = CHANGED.wait_while(lock(&POOL), is_idle).unwrap_or_else(|e| e.into_inner());
        if let Some(job) = pool.jobs.pop_front() {
            run(pool, job);
        }
    }
}

/// Starts a thread for jobs that cannot wait their turn. Like the others it never ends, so long as
/// the sender is kept.
pub(super) fn dedicated() -> Sender<Job> {
    let (sender, jobs) = channel();
    let work = move || {
        for job in jobs {
            let pool = CHANGED.wait_while(lock(&POOL), |pool| pool.holds > 0);
            run(pool.unwrap_or_else(PoisonError::into_inner), job);
        }
    };
    drop(std::thread::Builder::new().name("treadle-probe".into()).spawn(work));
    sender
}

fn run(mut pool: MutexGuard<'_, Pool>, job: Job) {
    pool.running += 1;
    drop(pool);
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(job));
    lock(&POOL).running -= 1;
    CHANGED.notify_all();
}

/// Keeps jobs from starting, and waits for those that are running.
fn hold() -> MutexGuard<'static, Pool> {
    let mut pool = lock(&POOL);
    pool.holds += 1;
    let waited = CHANGED.wait_timeout_while(pool, PATIENCE, |pool| pool.running > 0);
    waited.unwrap_or_else(PoisonError::into_inner).0
}

/// Waits for the candidates that are being compiled, and compiles no more. Kernels go on running.
///
/// This happens by itself when the process exits. Call it before unloading the library.
pub fn stop_tuning() {
    drop(hold());
}

extern "C" fn at_exit() {
    stop_tuning();
}

extern "C" fn before_fork() {
    let pool = hold();
    let _ = FORKING.try_with(|slot| slot.set(Some(pool)));
}

extern "C" fn in_parent() {
    let held = FORKING.try_with(Cell::take).ok().flatten();
    held.unwrap_or_else(|| lock(&POOL)).holds -= 1;
    CHANGED.notify_all();
}

/// The child has no workers and cannot use the GPU, so its hold is never lifted.
extern "C" fn in_child() {
    if let Ok(Some(mut pool)) = FORKING.try_with(Cell::take) {
        pool.running = 0;
    }
}
