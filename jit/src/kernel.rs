//! A kernel: one function, compiled for whatever it is launched with.

use std::sync::{Arc, PoisonError, RwLock};

use smallvec::SmallVec;
use treadle_core::ir::{Constant, FunctionRef, ParameterKind};
use treadle_core::{Compiler, Cost, Options, Platform, Specialization, Type, Typing};
use treadle_driver::LinkInput;
use treadle_frontend::Module;
use treadle_runtime::{Arguments, HostValue, LaunchShape, Stream};

use crate::destination::Destination;
use crate::dispatch_cache::DispatchCache;
use crate::launch::spare_arguments;
use crate::overload::Effort;
use crate::signature::admitting_unaligned;
use crate::{Backend, Error, Globals, Overload, Prepared, checking, standard_compiler};

/// How a kernel is compiled and loaded.
#[derive(Clone, Debug, Default)]
pub struct KernelOptions {
    /// What the compiler is asked for.
    pub compile: Options,
    /// If there are any, the only argument types that it is compiled for.
    pub signatures: Vec<Vec<Type>>,
    /// What it is linked with on a GPU.
    pub link: Vec<LinkInput>,
    /// Dynamic shared memory to opt in to when it is loaded, ahead of any launch that needs it.
    pub max_dynamic_shared_memory: Option<u64>,
    /// The percentage of the L1 cache that should be shared memory; -1 leaves it to the driver.
    pub shared_memory_carveout: Option<i32>,
    /// Keeps it out of the disk cache.
    pub uncached: bool,
}

/// A function to be launched. It is compiled for each list of argument types when first needed.
pub struct Kernel {
    compiler: Arc<Compiler>,
    function: FunctionRef,
    options: Arc<KernelOptions>,
    overloads: RwLock<Vec<Arc<Overload>>>,
    dispatched: DispatchCache,
}

impl Kernel {
    /// A kernel of any function, compiled by any compiler.
    pub fn new(compiler: Arc<Compiler>, function: FunctionRef, options: KernelOptions) -> Self {
        let (overloads, dispatched) = Default::default();
        Self { compiler, function, options: options.into(), overloads, dispatched }
    }

    /// The function with this name in the text of a Python file, for the standard compiler.
    /// The text may be indented as a whole.
    pub fn from_source(path: &str, text: &str, name: &str) -> Result<Self, Error> {
        Self::from_source_with(path, text, name, Globals::new())
    }

    /// As [`from_source`](Self::from_source), for a text that names the program's own types and
    /// constants.
    pub fn from_source_with(
        path: &str,
        text: &str,
        name: &str,
        globals: Globals,
    ) -> Result<Self, Error> {
        let function = Module::parse_with(path, text, globals)?.function(name)?;
        Ok(Self::new(standard_compiler()?, function, KernelOptions::default()))
    }

    /// The same kernel with an option that an extension has registered, as in
    /// `cuda.jit(name=value)`.
    pub fn with_option(&self, name: &str, value: Constant) -> Result<Self, Error> {
        let compiler = Arc::new(self.compiler.with_option(name, value)?);
        Ok(Self::new(compiler, self.function.clone(), self.options().clone()))
    }

    /// Its compiler.
    pub fn compiler(&self) -> &Arc<Compiler> {
        &self.compiler
    }

    /// Its function.
    pub fn function(&self) -> &FunctionRef {
        &self.function
    }

    /// Its options.
    pub fn options(&self) -> &KernelOptions {
        &self.options
    }

    /// What it has been compiled for so far, oldest first.
    pub fn overloads(&self) -> Vec<Arc<Overload>> {
        self.overloads.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Launches it on the default stream.
    pub fn launch(
        &self,
        backend: &Backend,
        shape: LaunchShape,
        values: &[HostValue],
    ) -> Result<(), Error> {
        self.prepare(backend, shape, values)?.launch(Stream::default())
    }

    /// A launch with these arguments, compiling what it needs.
    pub fn prepare(
        &self,
        backend: &Backend,
        shape: LaunchShape,
        values: &[HostValue],
    ) -> Result<Prepared, Error> {
        Ok(self
            .select(backend, shape, values, Effort::Load)?
            .expect("what is missing gets compiled"))
    }

    /// Launches it on any platform, on the default stream.
    pub fn launch_on(
        &self,
        platform: &Platform,
        shape: LaunchShape,
        values: &[HostValue],
    ) -> Result<(), Error> {
        self.prepare_on(platform, shape, values)?.launch(Stream::default())
    }

    /// A launch on any platform, compiling what it needs.
    pub fn prepare_on(
        &self,
        platform: &Platform,
        shape: LaunchShape,
        values: &[HostValue],
    ) -> Result<Prepared, Error> {
        Ok(self
            .select(platform, shape, values, Effort::Load)?
            .expect("what is missing gets compiled"))
    }

    /// A launch with these arguments, if nothing has to be compiled for it.
    pub fn ready(
        &self,
        backend: &Backend,
        shape: LaunchShape,
        values: &[HostValue],
    ) -> Result<Option<Prepared>, Error> {
        self.select(backend, shape, values, Effort::None)
    }

    fn select(
        &self,
        backend: &impl Destination,
        shape: LaunchShape,
        values: &[HostValue],
        effort: Effort,
    ) -> Result<Option<Prepared>, Error> {
        shape.check()?;
        let mut arguments = spare_arguments();
        let check = self.is_checked(backend);
        if let Some(known) = self.dispatched.find(backend, check, values, &mut arguments) {
            return known.select(shape, arguments, effort);
        }
        let overload = self.dispatch(backend, shape, values, effort, &mut arguments)?;
        overload.map_or(Ok(None), |overload| overload.select(shape, arguments, effort))
    }

    /// Asks the extensions for the types of some values, finds their overload and unboxes them.
    fn dispatch(
        &self,
        backend: &impl Destination,
        shape: LaunchShape,
        values: &[HostValue],
        effort: Effort,
        arguments: &mut Arguments,
    ) -> Result<Option<Arc<Overload>>, Error> {
        let mut own = SmallVec::<[Type; 8]>::new();
        for (index, value) in values.iter().enumerate() {
            own.push(
                self.compiler.type_of(value).map_err(|reason| self.bad_argument(index, &reason))?,
            );
        }
        let signatures = admitting_unaligned(&self.options.signatures, &own);
        let types = self.declared_types(backend, &signatures, &own, values)?;
        let overload = match self.find(backend, types) {
            Some(overload) => overload,
            None if effort == Effort::None => return Ok(None),
            None => self.add(backend, types, Some(shape.block))?,
        };
        for (index, (ty, value)) in types.iter().zip(values).enumerate() {
            self.compiler
                .unbox(ty, value, arguments)
                .map_err(|reason| self.bad_argument(index, &reason))?;
        }
        self.dispatched.remember(&self.compiler, &own, &overload);
        Ok(Some(overload))
    }

    /// The types that some arguments are passed as: their own, or the nearest signature's.
    fn declared_types<'a>(
        &self,
        backend: &impl Destination,
        signatures: &'a [Vec<Type>],
        own: &'a [Type],
        values: &[HostValue],
    ) -> Result<&'a [Type], Error> {
        if signatures.is_empty() || signatures.iter().any(|signature| signature == own) {
            return Ok(own);
        }
        let mut counted = signatures.iter().filter(|signature| signature.len() == own.len());
        if let ([only], Some(_)) = (signatures, counted.clone().next()) {
            return Ok(only); // Unboxing says which argument does not fit.
        }
        let typing = Typing::new(
            &self.compiler,
            &self.options.compile,
            backend.to_platform()?.target().info(),
        );
        let cost = |signature: &[Type]| -> Option<Cost> {
            own.iter().zip(signature).map(|(from, to)| typing.conversion(from, to)).collect()
        };
        let unboxes = |signature: &&Vec<Type>| {
            let mut pairs = signature.iter().zip(values);
            pairs.all(|(ty, value)| {
                self.compiler.unbox(ty, value, &mut Arguments::default()).is_ok()
            })
        };
        let nearest = counted.clone().filter_map(|signature| Some((cost(signature)?, signature)));
        let nearest = nearest.min_by_key(|(cost, _)| *cost).map(|(_, signature)| signature);
        nearest.or_else(|| counted.find(unboxes)).map(Vec::as_slice).ok_or_else(|| {
            let name = self.function.0.name();
            let problem = format!(
                "no signature of {name} matches the arguments {own:?}; it has {signatures:?}"
            );
            treadle_runtime::Error::Argument(problem).into()
        })
    }

    /// The error for the argument at an index, by its name.
    pub fn bad_argument(&self, index: usize, reason: &str) -> Error {
        let ir = self.function.0.ir().ok();
        let parameters = ir.as_ref().map_or(&[][..], |ir| &ir.parameters);
        let variadic = parameters.iter().position(|p| p.kind == ParameterKind::Variadic);
        let name = match (variadic.filter(|&first| first <= index), parameters.get(index)) {
            (Some(first), _) => format!("'{}[{}]'", parameters[first].name, index - first),
            (None, Some(parameter)) => format!("'{}'", parameter.name),
            (None, None) => (index + 1).to_string(),
        };
        let place = ir.as_ref().map(|ir| format!("\n  at {}", ir.span)).unwrap_or_default();
        let kernel = self.function.0.name();
        treadle_runtime::Error::Argument(format!("argument {name} of {kernel}: {reason}{place}"))
            .into()
    }

    /// The kernel typed for some argument types. Every error but the back end's shows here.
    pub fn overload(&self, backend: &Backend, types: &[Type]) -> Result<Arc<Overload>, Error> {
        self.find(backend, types).map_or_else(|| self.add(backend, types, None), Ok)
    }

    fn is_checked(&self, backend: &impl Destination) -> bool {
        let asked = || self.options.compile.check || checking::is_asked_for();
        backend.can_check() && asked()
    }

    fn find(&self, backend: &impl Destination, types: &[Type]) -> Option<Arc<Overload>> {
        let check = self.is_checked(backend);
        let overloads = self.overloads.read().unwrap_or_else(PoisonError::into_inner);
        overloads.iter().find(|overload| overload.serves(backend, types, check)).cloned()
    }

    /// No lock is held while compiling, since extensions may call back into their own language.
    fn add(
        &self,
        backend: &impl Destination,
        types: &[Type],
        block: Option<[u32; 3]>,
    ) -> Result<Arc<Overload>, Error> {
        let check = self.is_checked(backend);
        let (platform, options) =
            (backend.to_platform()?, Options { check, ..self.options.compile.clone() });
        let typed = self.compiler.infer_for(&self.function, types, &options, platform.target())?;
        let first = Specialization { block, naturals: u64::MAX, ..Specialization::TYPICAL };
        let overload = Arc::new(Overload::new(
            backend.backend().cloned(),
            platform,
            typed,
            self.options.clone(),
            first,
        )?);
        let mut overloads = self.overloads.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(earlier) = overloads.iter().find(|other| other.serves(backend, types, check)) {
            return Ok(earlier.clone());
        }
        overloads.push(overload.clone());
        Ok(overload)
    }
}
