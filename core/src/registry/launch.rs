//! What extensions add to a launch: hidden parameters, and targets to launch on.

use std::sync::Arc;

use treadle_ir::{Diagnostic, ErrorKind};
use treadle_runtime::{Arguments, Device, LaunchShape, Scalar, Stream};

use super::{Entry, Registry};
use crate::draft::Draft;
use crate::{Compiler, Platform, Result};

/// See [`Registry::hidden_parameter`].
pub type FillFn = dyn Fn(&LaunchContext<'_>, &mut Arguments) -> Result<(), String> + Send + Sync;
pub(super) type OpenFn = dyn Fn() -> Result<Platform, String> + Send + Sync;

/// The launch that a hidden parameter is being filled for.
#[non_exhaustive]
pub struct LaunchContext<'a> {
    /// The kernel's compiler, with its options.
    pub compiler: &'a Compiler,
    /// The variant that is launched.
    pub draft: &'a Draft,
    /// Its grid and block.
    pub shape: LaunchShape,
    /// The device that it runs on.
    pub device: &'a Arc<dyn Device>,
    /// The stream that it is queued on.
    pub stream: Stream,
}

impl<'a> LaunchContext<'a> {
    #[doc(hidden)]
    pub fn new(
        compiler: &'a Compiler,
        draft: &'a Draft,
        shape: LaunchShape,
        (device, stream): (&'a Arc<dyn Device>, Stream),
    ) -> Self {
        Self { compiler, draft, shape, device, stream }
    }
}

pub(crate) struct HiddenParameter {
    pub scalar: Scalar,
    pub fill: Arc<FillFn>,
}

impl Registry {
    /// Registers a parameter that the kernel's author never sees. Code reads it with
    /// [`Writer::hidden_parameter`](crate::draft::Writer::hidden_parameter).
    ///
    /// `fill` runs once for each launch of a kernel that reads it, and pushes one word, as a boxing
    /// does. A buffer that it pushes must not overlap the arguments. It may also add an action to
    /// [`Arguments::write_backs`], to read results when the kernel has finished.
    pub fn hidden_parameter(
        &mut self,
        name: &str,
        scalar: Scalar,
        fill: impl Fn(&LaunchContext<'_>, &mut Arguments) -> Result<(), String> + Send + Sync + 'static,
    ) {
        let entry = self.entry(Arc::new(HiddenParameter { scalar, fill: Arc::new(fill) }));
        self.hidden_parameters.entry(name.into()).or_default().push(entry);
    }

    /// Registers a target, which [`Compiler::platform`] opens by name.
    pub fn target(
        &mut self,
        name: &str,
        open: impl Fn() -> Result<Platform, String> + Send + Sync + 'static,
    ) {
        let entry = self.entry::<OpenFn>(Arc::new(open));
        self.targets.entry(name.into()).or_default().push(entry);
    }
}

impl Compiler {
    /// Opens a registered target. Keep the result: kernels are compiled anew for each one.
    pub fn platform(&self, name: &str) -> Result<Platform> {
        let refuse = |problem| Diagnostic::new(ErrorKind::Backend, problem);
        let entry = self
            .registry
            .winner(self.registry.targets.get(name), || format!("the target {name}"))?;
        let entry = entry.ok_or_else(|| {
            let known: Vec<_> = self.registry.targets.keys().collect();
            refuse(format!("no extension registers the target '{name}'; they register {known:?}"))
        })?;
        let opened = entry.run(|open| open())?;
        let platform =
            opened.map_err(|why| refuse(format!("cannot open the target '{name}': {why}")))?;
        platform.guarded(entry.extension.clone())
    }

    /// Appends the registered hidden parameters of a finished draft to a launch's arguments.
    pub fn fill_hidden_parameters(
        &self,
        draft: &Draft,
        shape: LaunchShape,
        (device, stream): (&Arc<dyn Device>, Stream),
        arguments: &mut Arguments,
    ) -> Result<()> {
        let launch = LaunchContext::new(self, draft, shape, (device, stream));
        for name in draft.hidden_parameters() {
            let fault = |problem: &str| {
                Diagnostic::new(
                    ErrorKind::Extension,
                    format!("the hidden parameter '{name}' {problem}"),
                )
            };
            let entry = self.hidden_parameter(&name)?.ok_or_else(|| fault("is not registered"))?;
            let before = arguments.words.len();
            let filled = entry.run(|parameter| (parameter.fill)(&launch, arguments))?;
            let blame =
                |problem: &str| fault(&format!("of the extension '{}' {problem}", entry.extension));
            filled.map_err(|why| blame(&format!("cannot be filled: {why}")))?;
            if arguments.words.len() != before + 1 {
                return Err(blame("must be filled with exactly one word"));
            }
            if draft.specialization.disjoint && !arguments.are_disjoint(&draft.plan) {
                return Err(blame("must be a buffer that overlaps no argument"));
            }
        }
        Ok(())
    }

    pub(crate) fn hidden_scalar(&self, name: &str) -> Option<Scalar> {
        Some(self.hidden_parameter(name).ok()??.item.scalar)
    }

    fn hidden_parameter(&self, name: &str) -> Result<Option<&Entry<HiddenParameter>>> {
        let entries = self.registry.hidden_parameters.get(name);
        self.registry.winner(entries, || format!("the hidden parameter {name}"))
    }
}
