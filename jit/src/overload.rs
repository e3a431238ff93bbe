//! A kernel typed for one list of argument types, and its variants for different launches.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use treadle_core::draft::Draft;
use treadle_core::{Specialization, Target, Type, TypedKernel};
use treadle_cpu::CpuTarget;
use treadle_driver::LoadOptions;
use treadle_nvptx::NvptxTarget;
use treadle_runtime::{Arguments, LaunchPlan, LaunchShape, LoadedKernel};

use crate::{Backend, Error, KernelOptions, Prepared, cache, render};

/// How many block shapes get code of their own. Later ones share code that assumes none.
const SPECIALIZED_BLOCK_SHAPES: usize = 4;

/// How much work may be done to find what a launch needs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    None,
    Load,
}

impl Backend {
    /// The back end that compiles for this device.
    pub fn target(&self) -> treadle_core::Result<Box<dyn Target>> {
        Ok(match self {
            Self::Cpu(_) => Box::new(CpuTarget),
            Self::Cuda(gpu) => {
                let [chip, ptx] =
                    [gpu.compute_capability(), gpu.ptx_version()].map(|v| (v.major, v.minor));
                Box::new(NvptxTarget::new(chip, Some(ptx))?)
            }
        })
    }
}

/// A kernel typed for one list of argument types, on one device.
pub struct Overload {
    backend: Backend,
    target: Box<dyn Target>,
    typed: TypedKernel,
    options: Arc<KernelOptions>,
    first: Arc<Variant>,
    /// The integer parameters that are still assumed to be small and not negative.
    naturals: AtomicU64,
    later: RwLock<Vec<Arc<Variant>>>,
}

/// An overload lowered for the launches that meet one [`Specialization`].
pub struct Variant {
    specialization: Specialization,
    /// Its module.
    pub draft: Draft,
    /// What the host needs to launch it.
    pub plan: Arc<LaunchPlan>,
    pub(crate) loaded: OnceLock<Arc<dyn LoadedKernel>>,
}

impl Variant {
    fn lower(typed: &TypedKernel, specialization: Specialization) -> Result<Arc<Self>, Error> {
        let draft = typed.lower(specialization)?;
        let specialization =
            Specialization { naturals: draft.specialization.naturals, ..specialization };
        Ok(Arc::new(Self {
            specialization,
            plan: draft.plan.clone().into(),
            draft,
            loaded: OnceLock::new(),
        }))
    }
}

impl Overload {
    pub(crate) fn new(
        backend: Backend,
        target: Box<dyn Target>,
        typed: TypedKernel,
        options: Arc<KernelOptions>,
        first: Specialization,
    ) -> Result<Self, Error> {
        crate::environment::validate()?;
        let first = Variant::lower(&typed, first)?;
        let naturals = first.specialization.naturals.into();
        Ok(Self { backend, target, typed, options, first, naturals, later: RwLock::default() })
    }

    pub(crate) fn serves(&self, backend: &Backend, types: &[Type], check: bool) -> bool {
        self.typed.arguments() == types && self.runs_on(backend, check)
    }

    pub(crate) fn runs_on(&self, backend: &Backend, check: bool) -> bool {
        self.backend == *backend && self.typed.options().check == check
    }

    /// Its device.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The back end that compiles it.
    pub fn target(&self) -> &dyn Target {
        &*self.target
    }

    /// Its types.
    pub fn typed(&self) -> &TypedKernel {
        &self.typed
    }

    /// Its variants so far, oldest first.
    pub fn variants(&self) -> Vec<Arc<Variant>> {
        let later = self.later.read().unwrap_or_else(PoisonError::into_inner);
        std::iter::once(&self.first).chain(later.iter()).cloned().collect()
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
    ) -> Result<Option<Arc<Variant>>, Error> {
        if self.first.specialization == wanted {
            return Ok(Some(self.first.clone()));
        }
        let find = |all: &[Arc<Variant>]| all.iter().find(|v| v.specialization == wanted).cloned();
        let known = find(&self.later.read().unwrap_or_else(PoisonError::into_inner));
        if known.is_some() || effort == Effort::None {
            return Ok(known);
        }
        let variant = Variant::lower(&self.typed, wanted)?;
        let mut later = self.later.write().unwrap_or_else(PoisonError::into_inner);
        if find(&later).is_none() {
            later.push(variant);
        }
        Ok(find(&later))
    }

    /// The block shape to specialise on, while there is room for one more.
    fn block_to_assume(&self, block: [u32; 3]) -> Option<[u32; 3]> {
        if self.first.specialization.block == Some(block) {
            return Some(block);
        }
        let later = self.later.read().unwrap_or_else(PoisonError::into_inner);
        let mut shapes = smallvec::SmallVec::<[_; SPECIALIZED_BLOCK_SHAPES]>::new();
        for shape in
            std::iter::once(&self.first).chain(later.iter()).filter_map(|v| v.specialization.block)
        {
            if !shapes.contains(&shape) {
                shapes.push(shape);
            }
        }
        (shapes.contains(&block) || shapes.len() < SPECIALIZED_BLOCK_SHAPES).then_some(block)
    }

    /// The integer parameters to specialise on. A launch that has other values in some drops those,
    /// and the next that does drops all.
    fn naturals_to_assume(&self, observed: u64) -> u64 {
        let assumed = self.naturals.load(Ordering::Relaxed);
        if assumed & !observed == 0 {
            return assumed;
        }
        let kept =
            if assumed == self.first.specialization.naturals { assumed & observed } else { 0 };
        self.naturals.fetch_and(kept, Ordering::Relaxed) & kept
    }

    /// The launch, on the variant whose assumptions it meets.
    pub(crate) fn select(
        &self,
        shape: LaunchShape,
        arguments: Box<Arguments>,
        effort: Effort,
    ) -> Result<Option<Prepared>, Error> {
        let plan = &self.first.plan;
        if arguments.words.len() != plan.parameters.len() {
            let (types, found, wanted) =
                (self.typed.arguments(), arguments.words.len(), plan.parameters.len());
            let problem = format!(
                "the boxing of {types:?} gives {found} scalars, but their models have {wanted}"
            );
            return Err(treadle_runtime::Error::Argument(problem).into());
        }
        shape.check_bound(&plan.name, self.typed.options().max_threads_per_block)?;
        let small = shape.is_small() && arguments.are_small(plan.parameters.iter().map(|p| p.role));
        let mut wanted = Specialization {
            small,
            naturals: self.naturals_to_assume(arguments.naturals()),
            block: self.block_to_assume(shape.block),
            ..Specialization::TYPICAL
        };
        loop {
            let Some(variant) = self.variant(wanted, effort)? else { return Ok(None) };
            if wanted.disjoint && !arguments.are_disjoint(&variant.plan) {
                wanted.disjoint = false;
                continue;
            }
            arguments.check_writable(&variant.plan)?;
            let layout =
                variant.plan.layout(&shape, &arguments.words, &self.backend.device().limits())?;
            if !wanted.scratch && layout.needs_scratch() && matches!(self.backend, Backend::Cuda(_))
            {
                wanted.scratch = true;
                continue;
            }
            if effort == Effort::None && variant.loaded.get().is_none() {
                return Ok(None);
            }
            self.load(&variant)?;
            return Ok(Some(Prepared { variant, shape, layout, arguments }));
        }
    }

    /// A variant's code, from the disk cache or the back end.
    pub fn code(&self, variant: &Variant) -> Result<Vec<u8>, Error> {
        render::dump(&self.typed, &variant.draft, self.target());
        let compile = || self.target.compile(&variant.draft);
        if self.options.uncached {
            return Ok(compile()?);
        }
        Ok(cache::get_or_make(&(self.target.fingerprint(), &variant.draft), compile)?)
    }

    /// A variant, compiled and loaded on the device.
    #[inline]
    pub fn load<'v>(&self, variant: &'v Variant) -> Result<&'v Arc<dyn LoadedKernel>, Error> {
        variant.loaded.get().map_or_else(|| self.load_anew(variant), Ok)
    }

    #[cold]
    fn load_anew<'v>(&self, variant: &'v Variant) -> Result<&'v Arc<dyn LoadedKernel>, Error> {
        let (code, plan, options) = (self.code(variant)?, variant.plan.clone(), &self.options);
        let loaded: Arc<dyn LoadedKernel> = match &self.backend {
            Backend::Cpu(_) => self.backend.device().load(&code, plan)?,
            Backend::Cuda(gpu) => {
                let how = LoadOptions {
                    link: options.link_for(&variant.draft),
                    max_registers: options.compile.max_registers,
                    line_info: options.compile.lineinfo,
                    synchronous: options.compile.debug,
                };
                let kernel = gpu.load_with(&code, plan, &how)?;
                options
                    .max_dynamic_shared_memory
                    .map_or(Ok(()), |bytes| kernel.allow_dynamic_shared(bytes))?;
                options
                    .shared_memory_carveout
                    .map_or(Ok(()), |share| kernel.prefer_shared_carveout(share))?;
                kernel
            }
        };
        Ok(variant.loaded.get_or_init(|| loaded))
    }
}
