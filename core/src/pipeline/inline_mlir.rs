//! Replaces each call of a function given as MLIR text with that function's ops.

use treadle_ir::ErrorKind;

use crate::Result;
use crate::draft::{Draft, MLIR_CALL, Op, Registers, Writer};

pub(super) fn is_needed(draft: &Draft) -> bool {
    draft.ops().any(|op| op.named(MLIR_CALL).is_some())
}

pub(super) fn run(writer: &mut Writer) -> Result<()> {
    for function in 0..writer.draft.functions.len() {
        writer.rewrite(function, &mut |writer: &mut Writer, op: &Op| {
            let text = |name| op.named(MLIR_CALL)?.text(name);
            let Some((module, name)) = text("text").zip(text("function")) else {
                return Ok(writer.push_copy(op));
            };
            inline(writer, module, name, op).map_err(|problem| {
                let problem = format!("cannot call the MLIR function @{name}: {problem}");
                writer.draft.blame(op.origin, ErrorKind::Extension, &problem)
            })
        })?;
    }
    writer.draft.verify()
}

#[cfg(feature = "mlir")]
fn inline(writer: &mut Writer, module: &str, name: &str, call: &Op) -> Result<Registers, String> {
    let results = crate::mlir::inline_function(writer, module, name, &call.operands)?;
    let [found, wanted] =
        [&results, &call.results].map(|all| all.iter().map(|r| r.ty()).collect::<Vec<_>>());
    let mismatch = (found != wanted).then(|| format!("it returns {found:?}, not {wanted:?}"));
    writer.take_mistake().or(mismatch).map_or(Ok(results), Err)
}

#[cfg(not(feature = "mlir"))]
fn inline(_: &mut Writer, _: &str, _: &str, _: &Op) -> Result<Registers, String> {
    Err("treadle-core was built without its feature `mlir`".into())
}
