//! The passes that treadle runs on every kernel. They use only the public API of `treadle-core`, and
//! register as a third party's do.
//!
//! | Stage | Pass | Does |
//! |---|---|---|
//! | `Lowered` | `contract` | Fuses multiplications with additions, unless `fma=False` |
//! | `Lowered` | `block_shape` | Replaces `blockDim` with constants, in a variant for one shape |
//! | `Placement` | `follow_shapes` | Finds the extents that loops and branches leave unchanged |
//! | `Placement` | `distinct_pointers` | Folds comparisons of pointers into distinct objects |
//! | `Placement` | `remove_unread_arrays` | Removes the temporaries that fusion has left unread |
//! | `Placement` | `arrays_by_value` | Copies small arrays along edges, so that they stay in registers |
//! | `Placement` | `place_arrays` | Gives each allocation memory, and slices out its size for the host |
//! | `Optimization` | `narrow_floats` | Computes in `float32` the `float64` values that always hold one |
//! | `Optimization` | `narrow_integers` | Drops wraparound that cannot happen, and computes in 32 bits what fits |
//! | `Optimization` | `unroll_barriers` | Unrolls short loops that hold a barrier, if a block agrees on their length |
//! | `BeforeTarget` | `mlir_passes` | Requests the upstream passes that the option `mlir_passes` names |
//! | `Annotation` | `access` | Finds which arguments are written, and marks the others `noalias readonly` |
//! | `Annotation` | `restrain_fastmath` | Keeps LLVM from fusing under `fastmath` with `fma=False` |
//!
//! Linking this crate is enough for every `Compiler` to have them.

mod access;
mod arrays;
mod block_parameters;
mod block_shape;
mod constant_guards;
mod contract;
mod distinct_pointers;
mod floats;
mod integers;
mod unroll_barriers;

pub use integers::run as narrow_integers;
use treadle_core::prelude::*;

/// The option that names upstream MLIR passes to run on the kernel's module.
const MLIR_PASSES: &str = "mlir_passes";

static PASSES: Extension = Extension {
    name: "standard_passes",
    version: env!("CARGO_PKG_VERSION"),
    requires: &[],
    install,
};

inventory::submit!(DefaultExtension::new(&PASSES));

fn install(registry: &mut Registry) {
    use PassStage::*;
    registry.option(contract::FMA, Constant::Bool(true));
    registry.pass("contract", Lowered, contract::run);
    registry.pass("block_shape", Lowered, |writer, _| block_shape::run(writer)).after("contract");
    registry.pass("distinct_pointers", Placement, |writer, _| distinct_pointers::run(writer));
    registry
        .pass("follow_shapes", Placement, |writer, _| arrays::follow_shapes(writer))
        .before("distinct_pointers");
    registry
        .pass("remove_unread_arrays", Placement, |writer, _| arrays::remove_unread(writer))
        .after("distinct_pointers");
    registry
        .pass("arrays_by_value", Placement, |writer, _| arrays::pass_by_value(writer))
        .after("remove_unread_arrays");
    registry.pass("place_arrays", Placement, arrays::place).after("arrays_by_value");
    registry.pass("narrow_floats", Optimization, floats::run);
    registry.pass("narrow_integers", Optimization, integers::run);
    registry.pass("unroll_barriers", Optimization, unroll_barriers::run).after("narrow_integers");
    registry.pass("access", Annotation, |writer, _| access::run(writer));
    registry.pass("restrain_fastmath", Annotation, contract::restrain_fastmath);

    registry.checked_option(MLIR_PASSES, Constant::None, |value| match value {
        Constant::None | Constant::Str(_) => Ok(value.clone()),
        _ => Err("it takes a pipeline as for mlir-opt, such as \"canonicalize,cse\"".into()),
    });
    let request = |writer: &mut Writer, context: &PassContext<'_>| {
        let pipeline = context.compiler.option(MLIR_PASSES).and_then(Constant::as_str);
        writer.run_mlir_passes(pipeline.unwrap_or_default());
        Ok(())
    };
    registry.pass(MLIR_PASSES, BeforeTarget, request).only_with(MLIR_PASSES);
}
