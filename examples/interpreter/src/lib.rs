//! A target that generates no code: it interprets the draft, one thread after another.
//!
//! Its "code" is the serialised draft, and its device is the host's memory. Every access is held to
//! the launch's arrays, so a kernel cannot harm the process. It needs no LLVM.

mod thread;

use std::sync::Arc;

use treadle_core::draft::{Draft, OpKind};
use treadle_core::prelude::*;
use treadle_core::runtime::{Device, DeviceLimits, Error, Launch, LaunchPlan, LoadedKernel};
use treadle_core::{Platform, Stage, Target, TargetInfo};

/// The extension. `compiler.platform("interpreter")` opens its target.
pub static INTERPRETER: Extension =
    Extension { name: "interpreter", version: "0.1.0", requires: &[], install };

inventory::submit!(&INTERPRETER);

fn install(registry: &mut Registry) {
    registry
        .target("interpreter", || Ok(Platform::new(Arc::new(Interpreter), Arc::new(Interpreter))));
    // Threads run one at a time, so memory is always in order.
    registry.expansion_for("interpreter", "cuda.fence", |_, _| Ok(Registers::new()));
}

struct Interpreter;

impl Target for Interpreter {
    fn info(&self) -> TargetInfo {
        TargetInfo { name: "interpreter", compute_capability: (9, 0) }
    }

    fn fingerprint(&self) -> String {
        INTERPRETER.version.into()
    }

    fn compile(&self, draft: &Draft) -> Result<Vec<u8>> {
        use OpKind::*;
        let is_known = |op: &&Op| {
            matches!(op.kind, Int(..) | Float(_) | Compare(..) | Convert(_) | Bitcast | Select)
                || matches!(op.kind, Geometry(..) | Offset(_) | Load(_) | Store(_))
        };
        if let Some(op) = draft.ops().find(|op| !is_known(op)) {
            let problem = "the interpreter runs only arithmetic on a kernel's arguments";
            return Err(draft.blame_user(op.origin, ErrorKind::Unsupported, problem));
        }
        serde_json::to_vec(draft)
            .map_err(|error| Diagnostic::new(ErrorKind::Backend, error.to_string()))
    }

    fn render(&self, draft: &Draft, _: Stage) -> Result<String> {
        Ok(draft.to_string())
    }
}

impl Device for Interpreter {
    fn limits(&self) -> DeviceLimits {
        DeviceLimits { shared_bytes: 0, scratch_bytes: 0, resident_blocks: Some(1) }
    }

    fn load(&self, code: &[u8], _: Arc<LaunchPlan>) -> Result<Arc<dyn LoadedKernel>, Error> {
        let draft =
            serde_json::from_slice(code).map_err(|error| Error::Device(error.to_string()))?;
        Ok(Arc::new(Program(draft)))
    }

    fn synchronize(&self) -> Result<(), Error> {
        Ok(())
    }
}

struct Program(Draft);

impl LoadedKernel for Program {
    fn launch(&self, launch: Launch<'_>) -> Result<(), Error> {
        let Launch { shape, arguments, .. } = launch;
        arguments.with_arrays_locked(|| {
            points(shape.grid).try_for_each(|block| {
                points(shape.block).try_for_each(|thread| {
                    thread::run(&self.0, arguments, [thread, block, shape.block, shape.grid])
                })
            })
        })?;
        arguments.write_backs.drain(..).try_for_each(|write_back| write_back())
    }
}

/// Every index within some extents, with x running fastest.
fn points([x, y, z]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..z).flat_map(move |k| (0..y).flat_map(move |j| (0..x).map(move |i| [i, j, k])))
}
