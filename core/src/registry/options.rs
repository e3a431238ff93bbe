//! Kernel options that extensions add to the fixed ones in [`Options`](crate::Options).

use std::mem::discriminant;
use std::sync::Arc;

use treadle_ir::{Constant, Diagnostic, ErrorKind};

use super::{Entry, Registry};
use crate::{Compiler, Result};

/// See [`Registry::checked_option`].
pub type ReaderFn = dyn Fn(&Constant) -> Result<Constant, String> + Send + Sync;

/// The default of an option, and the function that checks a value given for it.
pub(crate) struct KernelOption {
    pub default: Constant,
    pub read: Arc<ReaderFn>,
}

impl Registry {
    /// Registers a kernel option, as in `cuda.jit(name=value)`. A value must be of the same kind as
    /// the default: a boolean, an integer, a string and so on. If the default is `None`, any value
    /// is accepted.
    pub fn option(&mut self, name: &str, default: Constant) {
        let like = default.clone();
        self.checked_option(name, default, move |value| match (&like, value) {
            (Constant::Bool(_), Constant::Int(number @ (0 | 1))) => {
                Ok(Constant::Bool(*number == 1))
            }
            (Constant::Float(_), Constant::Int(number)) => Ok(Constant::Float(*number as f64)),
            _ if like == Constant::None || discriminant(&like) == discriminant(value) => {
                Ok(value.clone())
            }
            _ => Err(format!("it takes a value like its default, {like}")),
        });
    }

    /// Registers a kernel option whose values go through `read`, which returns the value to keep or
    /// the reason for refusing it.
    pub fn checked_option(
        &mut self,
        name: &str,
        default: Constant,
        read: impl Fn(&Constant) -> Result<Constant, String> + Send + Sync + 'static,
    ) {
        let entry = self.entry(Arc::new(KernelOption { default, read: Arc::new(read) }));
        self.options.entry(name.into()).or_default().push(entry);
    }
}

impl Compiler {
    /// The same compiler with a registered option set. The two share their registries, so this is
    /// cheap.
    pub fn with_option(&self, name: &str, value: Constant) -> Result<Self> {
        let refuse = |problem| Diagnostic::new(ErrorKind::Unsupported, problem);
        let entry = self.registered_option(name)?.ok_or_else(|| {
            let known = self.option_names().collect::<Vec<_>>().join(", ");
            refuse(format!("no extension registers the option '{name}'; they register: {known}"))
        })?;
        let read = entry.run(|option| (option.read)(&value))?;
        let kept =
            read.map_err(|why| refuse(format!("the option {name} cannot be {value}: {why}")))?;
        let mut compiler = self.clone();
        compiler.options.insert(name.into(), kept);
        Ok(compiler)
    }

    /// The value of a registered option: the one that was set, or else its default.
    pub fn option(&self, name: &str) -> Option<&Constant> {
        let default = || Some(&self.registered_option(name).ok()??.item.default);
        self.options.get(name).or_else(default)
    }

    /// Whether a registered option has a value other than `False` and `None`.
    pub fn is_on(&self, option: &str) -> bool {
        !matches!(self.option(option), None | Some(Constant::None | Constant::Bool(false)))
    }

    /// The names of the registered options, in alphabetical order.
    pub fn option_names(&self) -> impl Iterator<Item = &str> {
        self.registry.options.keys().map(|name| &**name)
    }

    fn registered_option(&self, name: &str) -> Result<Option<&Entry<KernelOption>>> {
        self.registry.winner(self.registry.options.get(name), || format!("the option {name}"))
    }
}
