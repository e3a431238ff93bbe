//! What an artifact holds. The serialised form of these types, and of the launch plan within them,
//! is the file format: see [`FORMAT_VERSION`](crate::FORMAT_VERSION) before changing any.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use treadle_runtime::LaunchPlan;

use crate::Passing;

/// One kernel, compiled for one signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// The release of treadle that compiled it.
    pub compiler: String,
    /// How it is called.
    pub interface: Interface,
    /// The oldest GPU that runs it, as (major, minor).
    pub compute_capability: (u32, u32),
    /// The most registers that a thread may use.
    pub max_registers: Option<u32>,
    /// Whether the machine code keeps the PTX's line numbers.
    pub line_info: bool,
    /// The percentage of the L1 cache that should be shared memory.
    pub shared_memory_carveout: Option<i32>,
    /// Its variants for a GPU, whose code is PTX.
    pub variants: Vec<Variant>,
    /// Its code for the CPU back end, if it has any.
    pub host: Option<HostCode>,
}

/// What a launch must pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    /// The kernel's name.
    pub name: String,
    /// Its arguments.
    pub arguments: Vec<Argument>,
    /// The most threads that a block may have, if the kernel has launch bounds.
    pub max_threads_per_block: Option<u32>,
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// Its name.
    pub name: String,
    /// Its type, as a signature writes it.
    pub type_name: String,
    /// Its type as the compiler serialises it, tagged with its family. Only a compiler reads this.
    pub ty: serde_json::Value,
    /// Which host values it takes, and how they become launch parameters.
    pub passing: Passing,
}

/// The kernel, compiled for the launches that meet some assumptions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// What it relies on.
    pub assumes: Assumptions,
    /// Its parameters, memory and errors.
    pub plan: Arc<LaunchPlan>,
    /// What its device loads. It follows the manifest in the file.
    #[serde(skip)]
    pub code: Code,
}

/// PTX, or an image of the CPU back end.
pub type Code = Arc<[u8]>;

/// Facts about a launch that a variant relies on. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assumptions {
    /// Every extent, stride and byte span, and the threads along each axis, are under 2^31.
    pub small: bool,
    /// No array that the kernel may write overlaps another argument.
    pub disjoint: bool,
    /// A thread's local arrays fit on its stack, and need no scratch buffer.
    pub fits_stack: bool,
}

/// Variants for the CPU back end. Each one's code names the CPU ABI that it follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostCode {
    /// What they need of the machine.
    pub processor: Processor,
    /// The variants.
    pub variants: Vec<Variant>,
}

/// A kind of processor, in LLVM's terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Processor {
    /// The target triple.
    pub triple: String,
    /// The optional instruction sets that it has.
    pub features: Vec<String>,
}

impl Artifact {
    /// The PTX of the variant that assumes least.
    pub fn ptx(&self) -> String {
        let code = self.variants.last().map_or(&[][..], |variant| &variant.code);
        String::from_utf8_lossy(code).into()
    }

    pub(crate) fn all_variants(&self) -> impl Iterator<Item = &Variant> {
        self.variants.iter().chain(self.host.iter().flat_map(|host| &host.variants))
    }
}

impl Interface {
    /// The argument types, as in `void(float32[:], int64)`.
    pub fn signature(&self) -> String {
        let types: Vec<_> = self.arguments.iter().map(|argument| &*argument.type_name).collect();
        format!("void({})", types.join(", "))
    }
}
