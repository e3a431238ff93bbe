//! Tunes a variant by timing the launches that the program makes anyway.
//!
//! A *case* is a set of facts that is being tuned, or has been. A launch of a finished case reads
//! only values that are set once, and any other that is not being watched only counts down. No launch
//! waits for a lock: one that finds it taken runs the plain code.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use treadle_core::draft::Draft;
use treadle_driver::{CudaKernel, Timing};
use treadle_runtime::{Error, Launch, LaunchPlan, LoadedKernel};
use treadle_tuner::{Facts, Input, Verdict, Watch};

use super::candidate::{Source, has_host_arrays, on_gpu};
use super::trial::{Choice, Trial};

/// The launches that pass unwatched after one that cannot be timed.
const GAP_IF_UNTIMED: u32 = 8;

pub(crate) struct Measured {
    source: Arc<Source>,
    cases: [OnceLock<Case>; Watch::MOST_FACTS],
    /// The launches of no case that are left before the next is watched.
    gap: AtomicU32,
    watcher: Mutex<Watcher>,
}

struct Case {
    facts: Facts,
    choice: OnceLock<Choice>,
    /// It ends when the choice is made.
    trial: Mutex<Option<Trial>>,
}

#[derive(Default)]
struct Watcher {
    watch: Watch,
    inputs: Option<Vec<Input>>,
    in_flight: VecDeque<(Facts, Timing)>,
}

impl Measured {
    pub fn new(source: Arc<Source>) -> Self {
        let (cases, watcher) = Default::default();
        Self { source, cases, gap: Watch::FIRST_GAP.into(), watcher }
    }

    fn cases(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().map_while(OnceLock::get)
    }

    #[inline]
    pub fn launch(
        &self,
        draft: &Draft,
        plain: &dyn LoadedKernel,
        launch: Launch<'_>,
    ) -> Result<(), Error> {
        let (grid, words) = (launch.shape.grid, &launch.arguments.words[..]);
        if let Some(case) = self.cases().find(|case| case.facts.hold(grid, words)) {
            return match case.choice.get() {
                _ if has_host_arrays(&launch) => plain.launch(launch),
                Some(choice) => choice.candidate.launch(plain, launch),
                None => case.launch_on_trial(plain, launch),
            };
        }
        // Threads that race here lose a count, which does no harm.
        match self.gap.load(Ordering::Relaxed) {
            0 if let Some(plain) = on_gpu(plain) => return self.watch(draft, plain, launch),
            gap => self.gap.store(gap.saturating_sub(1), Ordering::Relaxed),
        }
        plain.launch(launch)
    }

    #[cold]
    fn watch(&self, draft: &Draft, plain: &CudaKernel, launch: Launch<'_>) -> Result<(), Error> {
        let Ok(mut watcher) = self.watcher.try_lock() else { return plain.launch(launch) };
        let Some(vacancy) = self.cases.iter().find(|case| case.get().is_none()) else {
            self.gap.store(u32::MAX, Ordering::Relaxed);
            return plain.launch(launch);
        };
        match watcher.poll() {
            Verdict::More if watcher.in_flight.len() >= watcher.watch.room() => {}
            Verdict::More if plain.can_time(&launch) => {
                let inputs = watcher.inputs.get_or_insert_with(|| Input::all_of(draft));
                let facts = Facts::of(inputs, launch.shape.grid, &launch.arguments.words);
                watcher.in_flight.push_back((facts, plain.launch_timed(launch)?));
                return Ok(());
            }
            Verdict::More => self.gap.store(GAP_IF_UNTIMED, Ordering::Relaxed),
            Verdict::Skip(gap) => self.gap.store(gap, Ordering::Relaxed),
            Verdict::Tune(facts, seconds) => {
                self.source.fill(draft);
                let trial = Trial::start(&self.source, plain, &facts, launch.shape, seconds);
                vacancy.get_or_init(|| Case {
                    facts,
                    choice: OnceLock::new(),
                    trial: Some(trial).into(),
                });
            }
        }
        drop(watcher);
        plain.launch(launch)
    }

    pub fn describe(&self, plan: &LaunchPlan) -> Vec<String> {
        let describe = |case: &Case| {
            let choice = case.choice.get().map_or("under way".into(), Choice::to_string);
            format!("{choice} for {}", case.facts.describe(plan))
        };
        self.cases().map(describe).collect()
    }
}

impl Watcher {
    /// Gives the watch the launches that have finished. Those after its verdict are dropped.
    fn poll(&mut self) -> Verdict {
        while let Some((facts, timing)) = self.in_flight.front() {
            let verdict = match timing.seconds() {
                Ok(None) => break,
                Ok(Some(seconds)) => self.watch.observe(facts.clone(), seconds),
                Err(_) => Verdict::More,
            };
            if verdict != Verdict::More {
                self.in_flight.clear();
                return verdict;
            }
            self.in_flight.pop_front();
        }
        Verdict::More
    }
}

impl Case {
    #[cold]
    fn launch_on_trial(&self, plain: &dyn LoadedKernel, launch: Launch<'_>) -> Result<(), Error> {
        let Ok(mut slot) = self.trial.try_lock() else { return plain.launch(launch) };
        let Some(trial) = slot.as_mut() else { return plain.launch(launch) };
        let Some(choice) = trial.advance() else { return trial.launch(plain, launch) };
        *slot = None;
        self.choice.get_or_init(|| choice).candidate.launch(plain, launch)
    }
}
