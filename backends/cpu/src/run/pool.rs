//! The helper threads that all launches share.

use std::num::NonZero;
use std::sync::{LazyLock, Mutex, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// How many threads work on a launch, the launching one included.
pub fn worker_count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| {
        let chosen = std::env::var("TREADLE_CPU_THREADS").ok().and_then(|text| text.parse().ok());
        chosen.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
    });
    *COUNT
}

/// Runs a job on a helper, if there can be one. A launch finishes without.
pub fn spawn(job: impl FnOnce() + Send + 'static) {
    // A forked child inherits the pool without its threads, so it makes its own.
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    if slot.is_none_or(|(owner, _)| owner != process) {
        let builder = ThreadPoolBuilder::new().num_threads(worker_count() - 1);
        let pool = builder.thread_name(|index| format!("treadle-cpu-{index}")).build();
        *slot = pool.ok().map(|pool| (process, &*Box::leak(Box::new(pool))));
    }
    if let Some((_, pool)) = *slot {
        pool.spawn(job);
    }
}
