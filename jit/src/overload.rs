//! A kernel typed for one list of argument types, and its variants for different launches.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use treadle_core::draft::Draft;
use treadle_core::{Platform, Specialization, Target, Type, TypedKernel};
use treadle_runtime::{Arguments, LaunchPlan, LaunchShape, LoadedKernel};

use crate::append_only::AppendOnly;
use crate::destination::Destination;
use crate::dump::dump;
use crate::extras::LaunchExtras;
use crate::loading::Reason;
use crate::tuning::Tuner;
use crate::{Backend, Error, KernelOptions, Prepared, cache, loading};

/// How many block shapes get code of their own. Later ones share code that assumes none.
const SPECIALIZED_BLOCK_SHAPES: usize = 4;

/// How much work may be done to find what a launch needs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    None,
    Load,
}

/// A kernel typed for one list of argument types, on one device.
pub struct Overload {
    /// The built-in back end that it was compiled for, unless its platform is a third party's.
    pub(crate) backend: Option<Backend>,
    platform: Platform,
    typed: TypedKernel,
    options: Arc<KernelOptions>,
    first: Arc<Variant>,
    /// The integer parameters that are still assumed to be small and not negative.
    small_integers: AtomicU64,
    later: AppendOnly<Arc<Variant>>,
}

/// An overload lowered for the launches that meet one [`Specialization`].
pub struct Variant {
    specialization: Specialization,
    /// Its module.
    pub draft: Draft,
    /// What the host needs to launch it.
    pub plan: Arc<LaunchPlan>,
    pub(crate) loaded: OnceLock<Arc<dyn LoadedKernel>>,
    /// What its launches need beside their arguments. Most variants need nothing.
    pub(crate) extras: Option<LaunchExtras>,
    pub(crate) tuner: Tuner,
}

impl Variant {
    fn lower(
        typed: &TypedKernel,
        specialization: Specialization,
        platform: &Platform,
        options: &KernelOptions,
    ) -> Result<Arc<Self>, Error> {
        let draft = typed
            .lower(specialization)
            .inspect_err(|_| dump(typed, specialization, platform.target()))?;
        let specialization =
            Specialization { naturals: draft.specialization.naturals, ..specialization };
        Ok(Arc::new(Self {
            specialization,
            plan: draft.plan.clone().into(),
            extras: LaunchExtras::of(&draft, typed.compiler(), platform),
            tuner: Tuner::of(&draft, typed.compiler(), platform, options),
            draft,
            loaded: OnceLock::new(),
        }))
    }
}

impl Overload {
    pub(crate) fn new(
        backend: Option<Backend>,
        platform: Platform,
        typed: TypedKernel,
        options: Arc<KernelOptions>,
        first: Specialization,
    ) -> Result<Self, Error> {
        crate::environment::validate()?;
        let typed = typed.with_headroom();
        let first = Variant::lower(&typed, first, &platform, &options)?;
        let small_integers = first.specialization.naturals.into();
        Ok(Self {
            backend,
            platform,
            typed,
            options,
            first,
            small_integers,
            later: AppendOnly::default(),
        })
    }

    pub(crate) fn serves(&self, on: &impl Destination, types: &[Type], check: bool) -> bool {
        self.typed.arguments() == types && self.runs_on(on, check)
    }

    pub(crate) fn runs_on(&self, on: &impl Destination, check: bool) -> bool {
        on.has_compiled(self) && self.typed.options().check == check
    }

    /// Its built-in back end. One compiled with [`Kernel::launch_on`](crate::Kernel::launch_on) has
    /// none and gives the CPU's; see [`platform`](Self::platform).
    pub fn backend(&self) -> &Backend {
        static HOST: LazyLock<Backend> = LazyLock::new(Backend::cpu);
        self.backend.as_ref().unwrap_or_else(|| &HOST)
    }

    /// Its target and its device.
    pub fn platform(&self) -> &Platform {
        &self.platform
    }

    /// The back end that compiles it.
    pub fn target(&self) -> &dyn Target {
        self.platform.target()
    }

    /// Its types.
    pub fn typed(&self) -> &TypedKernel {
        &self.typed
    }

    /// Its variants so far, oldest first.
    pub fn variants(&self) -> Vec<Arc<Variant>> {
        self.each_variant().cloned().collect()
    }

    fn each_variant(&self) -> impl Iterator<Item = &Arc<Variant>> {
        std::iter::once(&self.first).chain(self.later.iter())
    }

    /// The variant to inspect: the newest that has been loaded, or else the first.
    pub fn latest(&self) -> Arc<Variant> {
        self.variants()
            .into_iter()
            .rfind(|v| v.loaded.get().is_some())
            .unwrap_or_else(|| self.first.clone())
    }

    fn variant(
        &self,
        wanted: Specialization,
        effort: Effort,
    ) -> Result<Option<&Arc<Variant>>, Error> {
        let is_wanted = |variant: &Arc<Variant>| variant.specialization == wanted;
        let known = self.each_variant().find(|variant| is_wanted(variant));
        if known.is_some() || effort == Effort::None {
            return Ok(known);
        }
        let variant = Variant::lower(&self.typed, wanted, &self.platform, &self.options)?;
        Ok(Some(self.later.insert(variant, is_wanted)))
    }

    /// The block shape to specialise on, while there is room for one more.
    fn block_to_assume(&self, block: [u32; 3]) -> Option<[u32; 3]> {
        if self.first.specialization.block == Some(block) || self.first.draft.needs_block_shape() {
            return Some(block);
        }
        let mut shapes = smallvec::SmallVec::<[_; SPECIALIZED_BLOCK_SHAPES]>::new();
        for shape in self.each_variant().filter_map(|v| v.specialization.block) {
            if !shapes.contains(&shape) {
                shapes.push(shape);
            }
        }
        (shapes.contains(&block) || shapes.len() < SPECIALIZED_BLOCK_SHAPES).then_some(block)
    }

    /// The integer parameters to specialise on. A launch that has other values in some drops those,
    /// and the next that does drops all.
    fn small_integers_to_assume(&self, observed: u64) -> u64 {
        let assumed = self.small_integers.load(Ordering::Relaxed);
        if assumed & !observed == 0 {
            return assumed;
        }
        let kept =
            if assumed == self.first.specialization.naturals { assumed & observed } else { 0 };
        self.small_integers.fetch_and(kept, Ordering::Relaxed) & kept
    }

    /// The launch, on the variant whose assumptions it meets.
    pub(crate) fn select(
        &self,
        shape: LaunchShape,
        arguments: Box<Arguments>,
        effort: Effort,
    ) -> Result<Option<Prepared>, Error> {
        let plan = &self.first.plan;
        let hidden = self.first.extras.as_ref().map_or(0, |extras| extras.hidden_parameters);
        let (found, wanted) = (arguments.words.len(), plan.parameters.len() - hidden);
        if found != wanted {
            let types = self.typed.arguments();
            let problem = format!(
                "the boxing of {types:?} gives {found} scalars, but their models have {wanted}"
            );
            return Err(treadle_runtime::Error::Argument(problem).into());
        }
        shape.check_bound(&plan.name, self.typed.options().max_threads_per_block)?;
        let small = shape.is_small() && arguments.are_small(plan.parameters.iter().map(|p| p.role));
        let mut wanted = Specialization {
            small,
            naturals: self
                .small_integers_to_assume(arguments.naturals_up_to(TypedKernel::GREATEST_NATURAL)),
            block: self.block_to_assume(shape.block),
            ..Specialization::TYPICAL
        };
        let limits = self.platform.guard(|| self.platform.device().limits())?;
        loop {
            let Some(variant) = self.variant(wanted, effort)? else { return Ok(None) };
            if wanted.disjoint && !arguments.are_disjoint(&variant.plan) {
                wanted.disjoint = false;
                continue;
            }
            arguments.check_writable(&variant.plan)?;
            variant.extras.as_ref().map_or(Ok(()), |extras| extras.check(&plan.name, &shape))?;
            let layout = variant.plan.layout(&shape, &arguments.words, &limits)?;
            if !wanted.scratch && layout.needs_scratch() && self.target().info().is_gpu() {
                wanted.scratch = true;
                continue;
            }
            if effort == Effort::None && variant.loaded.get().is_none() {
                return Ok(None);
            }
            self.load(variant)?;
            return Ok(Some(Prepared { variant: variant.clone(), shape, layout, arguments }));
        }
    }

    /// A variant's code, from the disk cache or the back end.
    pub fn code(&self, variant: &Variant) -> Result<Vec<u8>, Error> {
        dump(&self.typed, variant.specialization, self.target());
        let compile = || self.target().compile(&variant.draft);
        if self.options.uncached {
            return Ok(compile()?);
        }
        let passes = self.typed.compiler().pass_names()?;
        Ok(cache::get_or_make(&(self.target().fingerprint(), passes, &variant.draft), compile)?)
    }

    /// A variant, compiled and loaded on the device.
    #[inline]
    pub fn load<'v>(&self, variant: &'v Variant) -> Result<&'v Arc<dyn LoadedKernel>, Error> {
        variant.loaded.get().map_or_else(|| self.load_anew(variant), Ok)
    }

    #[cold]
    fn load_anew<'v>(&self, variant: &'v Variant) -> Result<&'v Arc<dyn LoadedKernel>, Error> {
        let (code, kernel) = (self.code(variant)?, (&variant.draft, variant.plan.clone()));
        let loaded = loading::load(&self.platform, &code, kernel, &self.options, Reason::Launch)?;
        variant.tuner.after_load();
        Ok(variant.loaded.get_or_init(|| loaded))
    }
}
