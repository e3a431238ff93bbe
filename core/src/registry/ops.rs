//! Ops that extensions add to the draft.

use std::sync::Arc;

use treadle_ir::{Diagnostic, ErrorKind};

use super::{Entry, Registry};
use crate::draft::{Op, OpDeclaration, Registers, Writer};
use crate::{Compiler, Result};

/// See [`Registry::expansion`].
pub type ExpansionFn = dyn Fn(&mut Writer, &Op) -> Result<Registers> + Send + Sync;

impl Registry {
    /// Registers an op, which lowerings and passes write with [`Writer::generic`].
    ///
    /// The op stays whole through every pass, and they and the checker know it by its declaration
    /// alone. Just before the target it is replaced by its [`expansion`](Self::expansion).
    pub fn op(&mut self, name: &str, declaration: OpDeclaration) {
        let entry = self.entry(Arc::new(declaration));
        self.ops.entry(name.into()).or_default().push(entry);
    }

    /// Registers the code of an op for every target that has none of its own. The expansion returns
    /// one register for each of the op's results. It may branch, raise and use other registered ops,
    /// but not allocate.
    pub fn expansion(
        &mut self,
        op: &str,
        expansion: impl Fn(&mut Writer, &Op) -> Result<Registers> + Send + Sync + 'static,
    ) {
        self.expansion_for("", op, expansion);
    }

    /// Registers the code of an op for the target with a name, such as `cuda` or `cpu`. The op may
    /// be another extension's.
    pub fn expansion_for(
        &mut self,
        target: &str,
        op: &str,
        expansion: impl Fn(&mut Writer, &Op) -> Result<Registers> + Send + Sync + 'static,
    ) {
        let entry = self.entry::<ExpansionFn>(Arc::new(expansion));
        self.expansions.entry((op.into(), target.into())).or_default().push(entry);
    }
}

impl Compiler {
    /// The names of the registered ops, in alphabetical order.
    pub fn op_names(&self) -> impl Iterator<Item = &str> {
        self.registry.ops.keys().map(|name| &**name)
    }

    pub(crate) fn op_declaration(&self, name: &str) -> Result<Option<&OpDeclaration>> {
        Ok(self.registered_op(name)?.map(|entry| &*entry.item))
    }

    /// The expansion of an op for a target; `None` if the op is not a registered one.
    pub(crate) fn expansion(
        &self,
        name: &str,
        target: &str,
    ) -> Result<Option<&Entry<ExpansionFn>>> {
        let Some(op) = self.registered_op(name)? else { return Ok(None) };
        let what = || format!("an expansion of {name}");
        let found =
            self.registry.for_target(&self.registry.expansions, &name.into(), target, what)?;
        found.map(Some).ok_or_else(|| {
            let extension = &op.extension;
            let problem = format!(
                "the extension '{extension}' has no expansion of {name} for the {target} target"
            );
            Diagnostic::new(ErrorKind::Extension, problem)
        })
    }

    fn registered_op(&self, name: &str) -> Result<Option<&Entry<OpDeclaration>>> {
        self.registry.winner(self.registry.ops.get(name), || format!("the op {name}"))
    }
}
