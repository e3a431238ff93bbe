//! What a lowering or a pass can ask for beside ops: hidden parameters, launch attributes, link
//! inputs, MLIR functions and MLIR passes.
//!
//! Each request is stored in the draft, as an op or as an attribute of the kernel's function, so it
//! is printed, serialised and part of the cache key.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use treadle_runtime::Scalar;

use super::{
    Attribute, Draft, Effects, GenericOp, Global, GlobalContents, Op, OpDeclaration, OriginId,
    Register, RegisterType, Registers, Uniformity, Writer,
};

/// Starts the names of the ops and attributes that are treadle's own and not MLIR's.
#[cfg(feature = "mlir")]
pub(crate) const OWN_PREFIX: &str = "treadle.";

/// The op that reads a registered hidden parameter. Its attribute is `name`.
pub(crate) const HIDDEN_PARAMETER: &str = "treadle.hidden_parameter";
/// The op that calls a function given as MLIR text. Its attributes are `text` and `function`.
pub(crate) const MLIR_CALL: &str = "treadle.mlir_call";
/// What a registered op leaves for the checker. Its attribute is `expansion`.
pub(crate) const EXPANDED: &str = "treadle.expanded";

const PARAMETER: &str = "treadle.parameter";
pub(super) const LAUNCH: &str = "treadle.launch";
pub(super) const LINK: &str = "treadle.link";
const MLIR_PASSES: &str = "treadle.mlir_passes";
const EXACT_CHIP: &str = "treadle.exact_chip";
const PTX_VERSION: &str = "treadle.ptx_version";
const BLOCK_SHAPE: &str = "treadle.block_shape";
const TEMPORARY: &str = "treadle.temporary";
const WATCHED: &str = "treadle.watched";

/// Something that holds for every launch of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LaunchAttribute {
    /// Groups blocks into clusters of this shape, which must divide the grid's. A GPU needs compute
    /// capability 9.0 for it.
    ClusterShape([u32; 3]),
    /// The percentage of a GPU's L1 cache that should be shared memory, unless the kernel's author
    /// has chosen one.
    SharedMemoryCarveout(u8),
}

impl Writer {
    /// The value of a [registered hidden parameter](crate::Registry::hidden_parameter).
    pub fn hidden_parameter(&mut self, name: &str) -> Register {
        let scalar = self.compiler.as_ref().and_then(|compiler| compiler.hidden_scalar(name));
        if scalar.is_none() {
            self.note_mistake(format!(
                "no single extension registers the hidden parameter '{name}'"
            ));
        }
        let read = GenericOp::new(HIDDEN_PARAMETER)
            .attribute("name", Attribute::Str(name.into()))
            .declare(&OpDeclaration::new(Effects::Pure).uniform(Uniformity::Grid));
        self.generic(read.result(scalar.unwrap_or(Scalar::I64)), &[])[0]
    }

    /// Calls the `func.func` or `llvm.func` named `function` in a module given as MLIR text.
    ///
    /// The body is inlined before any pass runs, so passes, the CPU back end and the checker see its
    /// ops. It may use the `arith`, `math`, `scf`, `cf`, `vector`, `llvm`, `gpu` and `nvvm` dialects,
    /// and call other functions of the module.
    pub fn call_mlir(
        &mut self,
        text: &str,
        function: &str,
        arguments: &[Register],
        results: &[RegisterType],
    ) -> Registers {
        let call = GenericOp::new(MLIR_CALL)
            .attribute("function", Attribute::Str(function.into()))
            .attribute("text", Attribute::Str(text.into()));
        self.generic(results.iter().fold(call, |call, &ty| call.result(ty)), arguments)
    }

    /// Sets an attribute of the kernel's launches. Two different values for one are a mistake.
    pub fn set_launch_attribute(&mut self, attribute: LaunchAttribute) {
        let is_valid = match attribute {
            LaunchAttribute::ClusterShape(shape) => !shape.contains(&0),
            LaunchAttribute::SharedMemoryCarveout(percent) => percent <= 100,
        };
        let kind = std::mem::discriminant(&attribute);
        let same_kind = self.draft.launch_attributes().find(|a| std::mem::discriminant(a) == kind);
        match same_kind {
            _ if !is_valid => self.note_mistake(format!("{attribute:?} is not a valid attribute")),
            Some(other) if other != attribute => {
                self.note_mistake(format!("{attribute:?} conflicts with {other:?}"));
            }
            _ => self.draft.record(LAUNCH, &attribute),
        }
    }

    /// Links a file with the kernel on a GPU, so that [`external`](Self::external) can call into
    /// it. The name's ending gives its kind: `.cu`, `.ptx`, `.cubin`, `.fatbin`, `.o` or `.a`.
    pub fn link(&mut self, name: &str, contents: &[u8]) {
        if self.draft.link_inputs().any(|(other, bytes)| other == name && **bytes == *contents) {
            return;
        }
        let globals = &mut self.draft.globals;
        globals.push(Global { contents: GlobalContents::Constant(contents.into()), align: 1 });
        let index = globals.len() - 1;
        self.draft.record(LINK, &(name, index));
    }

    /// Says that the code has instructions that only the target's own chip runs, which its
    /// [features](crate::TargetFeatures) must allow.
    pub fn require_exact_chip(&mut self) {
        self.draft.record(EXACT_CHIP, &true);
    }

    /// Says that the code needs at least this version of PTX, as (major, minor).
    pub fn require_ptx_version(&mut self, version: (u32, u32)) {
        self.draft.record(PTX_VERSION, &version);
    }

    /// Asks that every launch get a variant for its own block shape, however many shapes there are.
    /// Code that is compiled with no launch at hand still has no shape in its specialization.
    pub fn require_block_shape(&mut self) {
        self.draft.record(BLOCK_SHAPE, &true);
    }

    /// Has the back end run upstream MLIR passes on the kernel's module before its own. They are
    /// written as for `mlir-opt`, as in `canonicalize,cse`.
    pub fn run_mlir_passes(&mut self, pipeline: &str) {
        let origin = self.origin();
        if self.draft.mlir_passes().all(|(other, _)| other != pipeline) {
            self.draft.record(MLIR_PASSES, &(pipeline, origin));
        }
    }
}

impl Draft {
    /// The registered hidden parameters of a finished draft. They are the last of
    /// [`LaunchPlan::parameters`](treadle_runtime::LaunchPlan::parameters), in this order.
    pub fn hidden_parameters(&self) -> impl Iterator<Item = String> {
        self.records(PARAMETER)
    }

    /// An allocation that only this draft and its clones share, if it has hidden parameters. It lets
    /// a launch recognise a finished draft without reading it.
    #[doc(hidden)]
    pub fn identity(&self) -> Option<&Arc<str>> {
        let attributes = &self.functions.first()?.attributes;
        attributes.iter().find_map(|(name, value)| match value {
            Attribute::Str(text) if **name == *PARAMETER => Some(text),
            _ => None,
        })
    }

    /// What [`Writer::set_launch_attribute`] has set.
    pub fn launch_attributes(&self) -> impl Iterator<Item = LaunchAttribute> {
        self.records(LAUNCH)
    }

    /// The shape of a cluster, if one was set.
    pub fn cluster_shape(&self) -> Option<[u32; 3]> {
        self.launch_attributes().find_map(|attribute| match attribute {
            LaunchAttribute::ClusterShape(shape) => Some(shape),
            _ => None,
        })
    }

    /// Whether [`Writer::require_exact_chip`] was called.
    pub fn needs_exact_chip(&self) -> bool {
        self.records(EXACT_CHIP).any(|needs| needs)
    }

    /// The newest version given to [`Writer::require_ptx_version`].
    pub fn needed_ptx_version(&self) -> Option<(u32, u32)> {
        self.records(PTX_VERSION).max()
    }

    /// Whether [`Writer::require_block_shape`] was called.
    pub fn needs_block_shape(&self) -> bool {
        self.records(BLOCK_SHAPE).any(|needs| needs)
    }

    /// The name and contents of each file given to [`Writer::link`].
    pub fn link_inputs(&self) -> impl Iterator<Item = (String, &Arc<[u8]>)> {
        self.records(LINK).filter_map(|(name, index): (String, usize)| {
            let GlobalContents::Constant(bytes) = &self.globals.get(index)?.contents else {
                return None;
            };
            Some((name, bytes))
        })
    }

    /// Each pipeline given to [`Writer::run_mlir_passes`], and who asked for it.
    pub fn mlir_passes(&self) -> impl Iterator<Item = (String, OriginId)> {
        self.records(MLIR_PASSES)
    }

    /// Says that an allocation site has the shape of arrays that exist already, so that its size
    /// needs no check, and the site can be removed if nothing reads it.
    pub fn mark_temporary(&mut self, site: usize) {
        self.record(TEMPORARY, &site);
    }

    /// The sites given to [`mark_temporary`](Self::mark_temporary).
    pub fn temporaries(&self) -> impl Iterator<Item = usize> {
        self.records(TEMPORARY)
    }

    /// Says that foreign code may write a constant global. On a GPU it then stays out of constant
    /// memory, and each launch reports and undoes a change to it.
    pub fn watch_global(&mut self, global: usize) {
        self.record(WATCHED, &global);
    }

    /// The globals given to [`watch_global`](Self::watch_global).
    pub fn watched_globals(&self) -> impl Iterator<Item = usize> {
        self.records(WATCHED)
    }

    pub(crate) fn record_hidden_parameter(&mut self, name: &str) {
        self.record(PARAMETER, &name);
    }

    /// Adds an attribute to the kernel's function, unless it has an equal one.
    fn record(&mut self, key: &str, value: &impl Serialize) {
        let attribute = (key.into(), Attribute::encode(value));
        if let Some(kernel) = self.functions.first_mut()
            && !kernel.attributes.contains(&attribute)
        {
            kernel.attributes.push(attribute);
        }
    }

    fn records<T: DeserializeOwned>(&self, key: &'static str) -> impl Iterator<Item = T> {
        let attributes = self.functions.first().into_iter().flat_map(|kernel| &kernel.attributes);
        attributes.filter(move |(name, _)| **name == *key).filter_map(|(_, value)| value.decode())
    }
}

impl Op {
    /// If this op stands in for an expanded one, the origin of the ops of that expansion.
    ///
    /// In a checked kernel a registered op that accesses or orders memory leaves such an op, with
    /// its operands and its declaration. The checker goes by that, and not by the expansion. MLIR
    /// emission drops it.
    pub fn expansion(&self) -> Option<OriginId> {
        self.named(EXPANDED)?.get("expansion")?.decode()
    }
}
