//! Finds a register that a lowering let out of the branch or loop that defines it. MLIR's verifier
//! would find it too, but only after the passes had relied on it, and would blame its user.

use treadle_ir::ErrorKind;

use super::definitions::{Definition, Definitions};
use crate::Result;
use crate::draft::{ControlFlow, Draft};

pub(super) fn run(draft: &Draft) -> Result<()> {
    for function in &draft.functions {
        let (flow, definitions) = (ControlFlow::of(function), Definitions::of(function));
        for &id in &flow.order {
            let block = &function.blocks[id.0];
            for register in block.reads().filter(|register| register.bits().is_none()) {
                let (home, origin) = match definitions.get(register) {
                    Some(Definition::Op(home, _, op)) => (Some(home), op.origin),
                    Some(Definition::Parameter(home, _)) => {
                        (Some(home), function.blocks[home.0].origin)
                    }
                    None => (None, block.origin),
                };
                if !home.is_some_and(|home| flow.dominates(home, id)) {
                    let problem = "a register is used outside the branch or loop that defines it";
                    return Err(draft.blame(origin, ErrorKind::Extension, problem));
                }
            }
        }
    }
    Ok(())
}
