//! Holds the contest for one set of facts: workers compile its candidates, launches time them, and
//! the disk cache keeps the winner's recipe.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::iter::once;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use treadle_driver::{CudaDevice, CudaKernel, KernelAttributes, Timing};
use treadle_runtime::{Error, Launch, LaunchShape, LoadedKernel};
use treadle_tuner::{Contest, Facts, Input, Recipe};

use super::candidate::{Candidate, Code, Source, on_gpu};
use super::quiet;
use super::workers::{self, lock};
use crate::cache;

/// Merging leaves each multiprocessor at least this many blocks.
const BLOCKS_PER_MULTIPROCESSOR: u64 = 2;

/// The stack that every context starts with has room for this. To give threads more, the driver
/// would wait for the whole GPU.
const SPARE_STACK_BYTES: u64 = 512;

/// The winner of a contest.
pub(super) struct Choice {
    pub candidate: Candidate,
    /// Its time over that of the plain code.
    ratio: f64,
    is_from_cache: bool,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = if self.is_from_cache { ", from the cache" } else { "" };
        write!(f, "{} ({:.2} of the time{origin})", self.candidate.recipe, self.ratio)
    }
}

enum News {
    /// A candidate, unless it could not be compiled or is unfit.
    Answer(Recipe, Option<Candidate>),
    /// The winner that the cache names, with its ratio.
    Recalled(Candidate, f64),
}

/// What the workers need. They hold it weakly, so that a kernel's jobs end with it.
struct Subject {
    source: Arc<Source>,
    facts: Facts,
    /// What the plain code uses, and the threads of a block.
    plain: (KernelAttributes, u64),
    device_name: String,
    /// The digests of the drafts that have been compiled.
    compiled: Mutex<HashSet<blake3::Hash>>,
    news: Sender<News>,
}

pub(super) struct Trial {
    subject: Arc<Subject>,
    news: Receiver<News>,
    contest: Contest,
    candidates: Vec<Candidate>,
    in_flight: VecDeque<(Recipe, Timing)>,
}

impl Trial {
    /// Starts the contest for launches that take about `seconds`. The shape is that of any launch.
    pub fn start(
        source: &Arc<Source>,
        plain: &CudaKernel,
        facts: &Facts,
        mut shape: LaunchShape,
        seconds: f64,
    ) -> Self {
        for (axis, blocks) in (0..).zip(&mut shape.grid) {
            *blocks = facts.get(Input::Grid(axis)).map_or(*blocks, |known| known as u32);
        }
        let gpu = source.gpu();
        let multiprocessors = gpu.and_then(|gpu| gpu.attribute("MULTIPROCESSOR_COUNT"));
        let fewest_blocks = multiprocessors.unwrap_or(1) as u64 * BLOCKS_PER_MULTIPROCESSOR;
        let mut contest = Contest::new(shape, seconds, fewest_blocks);
        let (sender, news) = channel();
        let subject = Arc::new(Subject {
            source: source.clone(),
            facts: facts.clone(),
            plain: (plain.attributes(), shape.threads_per_block()),
            device_name: gpu.map_or("", CudaDevice::name).into(),
            compiled: Mutex::default(),
            news: sender,
        });
        let recipes = contest.requests();
        workers::submit(once(subject.job(|subject| {
            subject.recall().unwrap_or_else(|| subject.request(recipes));
        })));
        let (candidates, in_flight) = (vec![Candidate::default()], VecDeque::new());
        Self { subject, news, contest, candidates, in_flight }
    }

    fn candidate(&self, recipe: Recipe) -> &Candidate {
        let found = self.candidates.iter().find(|candidate| candidate.recipe == recipe);
        found.expect("a contest runs only the candidates that have arrived")
    }

    /// Takes in what has been compiled and timed, and gives the choice once there is one.
    pub fn advance(&mut self) -> Option<Choice> {
        for news in self.news.try_iter() {
            match news {
                News::Answer(recipe, candidate) => {
                    self.contest.answer(recipe, candidate.is_some());
                    self.candidates.extend(candidate);
                }
                News::Recalled(candidate, ratio) => {
                    return Some(Choice { candidate, ratio, is_from_cache: true });
                }
            }
        }
        while let Some((recipe, timing)) = self.in_flight.front()
            && let Some(seconds) = timing.seconds().transpose()
        {
            self.contest.timed(*recipe, seconds.ok());
            self.in_flight.pop_front();
        }
        self.subject.request(self.contest.requests());
        self.contest.is_over().then(|| {
            let (recipe, ratio) = (self.contest.leader(), self.contest.ratio());
            let subject = self.subject.clone();
            workers::submit(once(move || subject.remember(recipe, ratio)));
            Choice { candidate: self.candidate(recipe).clone(), ratio, is_from_cache: false }
        })
    }

    /// A launch that cannot be timed runs the leader, since a graph would keep whatever it runs.
    pub fn launch(
        &mut self,
        plain: &dyn LoadedKernel,
        mut launch: Launch<'_>,
    ) -> Result<(), Error> {
        let timed = on_gpu(plain).filter(|plain| plain.can_time(&launch));
        let Some(turn) = timed.map(|_| self.contest.turn()).filter(|turn| turn.is_timed) else {
            return self.candidate(self.contest.leader()).launch(plain, launch);
        };
        let kernel = on_gpu(self.candidate(turn.recipe).adapt(plain, &mut launch));
        let timing =
            kernel.expect("candidates are on the plain code's device").launch_timed(launch);
        let timing = timing.inspect_err(|_| self.contest.timed(turn.recipe, None))?;
        self.in_flight.push_back((turn.recipe, timing));
        Ok(())
    }
}

impl Subject {
    /// A job that does nothing once the subject is gone.
    fn job<F>(self: &Arc<Self>, work: F) -> impl FnOnce() + Send + use<F>
    where
        F: FnOnce(Arc<Self>) + Send,
    {
        let subject = Arc::downgrade(self);
        move || subject.upgrade().map_or((), work)
    }

    fn request(self: &Arc<Self>, recipes: Vec<Recipe>) {
        if recipes.is_empty() {
            return;
        }
        workers::submit(recipes.into_iter().map(|recipe| {
            self.job(move |subject| {
                let compile = std::panic::AssertUnwindSafe(|| subject.compile(recipe));
                let code = std::panic::catch_unwind(compile).ok().flatten();
                subject.deliver(code, move |candidate| News::Answer(recipe, candidate));
            })
        }));
    }

    /// A candidate that fails in any way is left out: the program has not asked for it.
    fn compile(&self, recipe: Recipe) -> Option<Code> {
        let draft = self.source.apply(&self.facts, recipe).ok()?;
        // Two recipes give the same draft where, for one, there is no loop to unroll.
        let is_new = lock(&self.compiled).insert(cache::digest(&draft.to_string()));
        is_new.then(|| self.source.compile(&draft, recipe).ok()).flatten()
    }

    /// Tells the trial of a candidate once its code, if it has any, is loaded.
    fn deliver(
        self: &Arc<Self>,
        code: Option<Code>,
        news: impl FnOnce(Option<Candidate>) -> News + Send + 'static,
    ) {
        let Some(code) = code else { return drop(self.news.send(news(None))) };
        let load = self.job(|subject| {
            let candidate = subject.source.load(code).ok().filter(|own| subject.fits(own));
            drop(subject.news.send(news(candidate)));
        });
        quiet::defer(self.source.platform.device(), load);
    }

    /// Whether a candidate can run every launch that the plain code can, with no larger stack.
    fn fits(&self, candidate: &Candidate) -> bool {
        let ((plain, threads), draft) = (self.plain, self.source.draft());
        let is_stack_fixed = draft.plan.reservations.is_empty() && !draft.plan.recursive;
        let local_bytes = plain.local_bytes.max(if is_stack_fixed { SPARE_STACK_BYTES } else { 0 });
        candidate.on_gpu().map(CudaKernel::attributes).is_some_and(|own| {
            own.local_bytes <= local_bytes
                && u64::from(own.max_threads_per_block) >= threads
                && (own.registers <= plain.registers || !treadle_tuner::may_need_occupancy(draft))
        })
    }

    /// All that decides the choice, unless the kernel is kept out of the disk cache.
    fn key(&self) -> Option<impl fmt::Debug> {
        let Source { platform, options, .. } = &*self.source;
        let device = (&self.device_name, platform.target().fingerprint());
        (!options.uncached).then(|| (device, options, &self.facts, self.source.draft()))
    }

    /// Delivers the winner that the cache names, if it names one. The plain one needs no code.
    fn recall(self: &Arc<Self>) -> Option<()> {
        let entry = String::from_utf8(cache::get(&self.key()?)?).ok()?;
        let (recipe, ratio) = entry.split_once(' ')?;
        let (recipe, ratio) = (recipe.parse().ok()?, ratio.parse().ok()?);
        let code = if recipe == Recipe::default() { None } else { Some(self.compile(recipe)?) };
        self.deliver(code, move |candidate| News::Recalled(candidate.unwrap_or_default(), ratio));
        Some(())
    }

    fn remember(&self, recipe: Recipe, ratio: f64) {
        if let Some(key) = self.key() {
            cache::put(&key, format!("{recipe} {ratio}").as_bytes());
        }
    }
}
