//! Runs the tuner on a variant's launches. `treadle-tuner` has the passes, the decisions and the terms.

mod candidate;
mod forced;
mod measured;
mod probes;
mod quiet;
mod trial;
mod waiters;
mod workers;

use std::any::Any;
use std::sync::Arc;

use treadle_core::draft::Draft;
use treadle_core::ir::Constant;
use treadle_core::{Compiler, Platform};
use treadle_driver::CudaDevice;
use treadle_runtime::{Device, Launch, LoadedKernel};
use treadle_tuner::Recipe;

use crate::environment::TUNE;
use crate::{Error, KernelOptions, Overload, Variant};
pub use candidate::with_same_bits;
use candidate::{Source, on_gpu};
use forced::Forced;
use measured::Measured;
pub use workers::stop_tuning;

/// What the option `tune`, or `TREADLE_TUNE`, asks for.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Off,
    Measure,
    Force(Recipe),
}

impl Mode {
    /// A kernel that asks for anything but the default overrides the environment.
    fn of(compiler: &Compiler) -> Self {
        let option = compiler.option(treadle_tuner::OPTION);
        match option.and_then(Constant::as_str).map(str::parse) {
            Some(Ok(recipe)) => Self::Force(recipe),
            _ if option == Some(&Constant::Bool(false)) => Self::Off,
            _ => TUNE.read().ok().flatten().unwrap_or(Self::Measure),
        }
    }
}

/// Picks the code for each launch of one variant.
pub(crate) struct Tuner {
    method: Method,
    gpu: Option<Arc<dyn Device>>,
    /// Whether the kernel may wait for the host, so that others must know when it runs.
    may_wait: bool,
}

enum Method {
    /// With the reason.
    Off(&'static str),
    Measured(Box<Measured>),
    Forced(Box<Forced>),
}

impl Method {
    fn of(
        draft: &Draft,
        compiler: &Compiler,
        platform: &Platform,
        options: &KernelOptions,
    ) -> Self {
        let forced = match Mode::of(compiler) {
            Mode::Off => return Self::Off("it is turned off"),
            _ if platform.extension().is_some() => {
                return Self::Off("the target is an extension's");
            }
            Mode::Measure if !is_gpu(platform) => return Self::Off("it needs a GPU"),
            Mode::Measure => None,
            Mode::Force(recipe) => Some(recipe),
        };
        if !options.link_for(draft).is_empty() {
            return Self::Off("it is linked with other code");
        }
        if let Err(reason) = treadle_tuner::check(draft) {
            return Self::Off(reason);
        }
        let source = Source::lazy(platform, options);
        match forced {
            None => Self::Measured(Measured::new(source).into()),
            Some(recipe) => Self::Forced(Forced::new(source, recipe).into()),
        }
    }

    #[inline]
    fn launch(
        &self,
        draft: &Draft,
        plain: &dyn LoadedKernel,
        launch: Launch<'_>,
    ) -> Result<(), Error> {
        let outcome = match self {
            Self::Off(_) => plain.launch(launch),
            Self::Measured(tuner) => tuner.launch(draft, plain, launch),
            Self::Forced(tuner) => tuner.choose(draft, &launch)?.launch(plain, launch),
        };
        Ok(outcome.or_else(crate::checking::handle)?)
    }
}

fn is_gpu(platform: &Platform) -> bool {
    (&**platform.device() as &dyn Any).is::<CudaDevice>()
}

impl Tuner {
    pub fn of(
        draft: &Draft,
        compiler: &Compiler,
        platform: &Platform,
        options: &KernelOptions,
    ) -> Self {
        Self {
            method: Method::of(draft, compiler, platform, options),
            gpu: is_gpu(platform).then(|| platform.device().clone()),
            may_wait: is_gpu(platform) && treadle_tuner::may_wait(draft),
        }
    }

    /// Uses the moment after the variant's code has been loaded, at which the GPU is idle.
    pub fn after_load(&self) {
        if let (Some(gpu), Method::Measured(_)) = (&self.gpu, &self.method) {
            quiet::restock(gpu);
        }
    }

    /// Launches the variant's own code, which is `plain`, or a candidate in its place.
    #[inline]
    pub fn launch(
        &self,
        draft: &Draft,
        plain: &dyn LoadedKernel,
        launch: Launch<'_>,
    ) -> Result<(), Error> {
        let is_queued = |_: &_| on_gpu(plain).is_some_and(|plain| plain.can_time(&launch));
        let (has_loads, stream) = (quiet::has_loads(), launch.stream);
        let gpu = self.gpu.as_ref().filter(|_| has_loads || self.may_wait).filter(is_queued);
        let run = || self.method.launch(draft, plain, launch);
        let Some(gpu) = gpu else { return run() };
        if has_loads { quiet::load_before(gpu, stream, run) } else { run() }?;
        if self.may_wait {
            waiters::note(gpu, stream)?;
        }
        Ok(())
    }
}

impl Overload {
    /// What the tuner has chosen, in a line for each set of sizes, or else why it has chosen nothing.
    pub fn tuning(&self) -> Vec<String> {
        let describe = |variant: &Arc<Variant>| match &variant.tuner.method {
            Method::Off(_) => vec![],
            Method::Measured(tuner) => tuner.describe(&variant.plan),
            Method::Forced(tuner) => tuner.describe(&variant.plan),
        };
        let lines: Vec<_> = self.variants().iter().flat_map(describe).collect();
        match &self.latest().tuner.method {
            _ if !lines.is_empty() => lines,
            Method::Off(reason) => vec![format!("none, because {reason}")],
            _ => vec!["none yet, because it has not run for long enough".into()],
        }
    }
}
