//! The names that one extension has put in the registries of ops, passes, options and launches.

use std::collections::BTreeSet;

use treadle_ir::Name;

use super::ByName;
use super::passes::Pass;
use crate::Compiler;

/// What an extension has registered beyond the types and functions of its
/// [`Registration`](crate::Registration).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RegisteredNames {
    /// The ops that it declares.
    pub ops: BTreeSet<Name>,
    /// Its passes, over the IR and over the draft.
    pub passes: BTreeSet<Name>,
    /// Its kernel options.
    pub options: BTreeSet<Name>,
    /// The parameters that it fills at each launch.
    pub hidden_parameters: BTreeSet<Name>,
    /// The targets that [`Compiler::platform`] can open.
    pub targets: BTreeSet<Name>,
}

impl Compiler {
    /// Lists the extension with this name. One that is not installed has registered nothing.
    pub fn registered_names(&self, extension: &str) -> RegisteredNames {
        let registry = &self.registry;
        let ir_passes = pass_names(&registry.ir_passes, extension);
        RegisteredNames {
            ops: names(&registry.ops, extension),
            passes: ir_passes.chain(pass_names(&registry.draft_passes, extension)).collect(),
            options: names(&registry.options, extension),
            hidden_parameters: names(&registry.hidden_parameters, extension),
            targets: names(&registry.targets, extension),
        }
    }
}

fn names<T: ?Sized>(entries: &ByName<T>, extension: &str) -> BTreeSet<Name> {
    let own = entries.iter().filter(|(_, all)| all.iter().any(|e| *e.extension == *extension));
    own.map(|(name, _)| name.clone()).collect()
}

fn pass_names<T: ?Sized>(passes: &[Pass<T>], extension: &str) -> impl Iterator<Item = Name> {
    let own = passes.iter().filter(move |pass| *pass.entry.extension == *extension);
    own.map(|pass| pass.rules.name.clone())
}
