//! Removes the local arrays that are only written, as the parts of a fused expression are.

use rustc_hash::FxHashSet;
use treadle_core::Result;
use treadle_core::analysis::{ControlFlow, Definitions, Liveness, Loops};
use treadle_core::draft::{
    BlockId, Draft, Effects, Function, OpKind, OriginId, Terminator, Writer,
};
use treadle_runtime::size::Relation;
use treadle_runtime::{Space, StaticAllocation};

use super::base;
use super::induction::Induction;

pub fn run(writer: &mut Writer) -> Result<()> {
    // Removing one array can leave another unread.
    while remove_arrays(&mut writer.draft) {
        writer.simplify()?;
        while writer.draft.functions.iter_mut().fold(false, |any, f| any | skip_idle_loops(f)) {
            writer.simplify()?;
        }
    }
    Ok(())
}

fn remove_arrays(draft: &mut Draft) -> bool {
    let temporaries: FxHashSet<_> = draft.temporaries().collect();
    let mut origins = vec![];
    for function in draft.functions.iter_mut().filter(|_| !temporaries.is_empty()) {
        let definitions = Definitions::of(function);
        let is_temporary =
            |kind: &OpKind| matches!(kind, OpKind::Allocate(site) if temporaries.contains(site));
        let mut unread: FxHashSet<_> =
            function.ops().filter(|op| is_temporary(&op.kind)).map(|op| op.results[0]).collect();
        for block in &function.blocks {
            let of_ops = block.ops.iter().flat_map(|op| {
                let only_addresses = matches!(op.kind, OpKind::Offset(_) | OpKind::Store(_));
                &op.operands[usize::from(only_addresses)..]
            });
            let passed = block.terminator.edges().iter().flat_map(|edge| &edge.arguments);
            for &pointer in of_ops.chain(passed).filter(|used| used.ty().holds_address()) {
                unread.remove(&base(&definitions, pointer));
            }
        }
        let pointers = function.ops().flat_map(|op| &op.results).copied();
        let dead: FxHashSet<_> =
            pointers.filter(|&pointer| unread.contains(&base(&definitions, pointer))).collect();
        let removed = function.ops().filter(|op| op.results.iter().any(|r| unread.contains(r)));
        origins.extend(removed.map(|op| op.origin));
        for block in &mut function.blocks {
            block.ops.retain(|op| {
                !op.results.iter().chain(op.operands.first()).any(|r| dead.contains(r))
            });
        }
    }
    origins.iter().for_each(|&origin| list_as_fused(draft, origin));
    !origins.is_empty()
}

/// Shows in the launch plan that a line's temporaries take no memory.
fn list_as_fused(draft: &mut Draft, origin: OriginId) {
    let (label, location) = ("fused array expression".into(), draft.location(origin));
    let fused = StaticAllocation { label, location, space: Space::Local, bytes: 0, offset: 0 };
    if !draft.plan.statics.contains(&fused) {
        draft.plan.statics.push(fused);
    }
}

/// Makes each counted loop that has no effect and no result end at once.
fn skip_idle_loops(function: &mut Function) -> bool {
    let (flow, definitions) = (ControlFlow::of(function), Definitions::of(function));
    let liveness = Liveness::of(function, &flow, &definitions);
    let loops = Loops::of(function, &flow);
    let idle = loops.iter().filter(|found| {
        let blocks = || found.blocks.iter().map(|id| &function.blocks[id.0]);
        let ops = || blocks().flat_map(|block| &block.ops);
        let defined = blocks().flat_map(|b| &b.parameters).chain(ops().flat_map(|op| &op.results));
        let mut uses = defined.flat_map(|&register| liveness.uses(register));
        let induction = Induction { function, flow: &flow, definitions: &definitions, of: found };
        let Terminator::Branch(condition, [_, exit]) = &function.blocks[found.header.0].terminator
        else {
            return false;
        };
        let counts_up = definitions.op(*condition).is_some_and(|test| {
            matches!(test.kind, OpKind::Compare(Relation::Lt, _))
                && induction.counter(test.operands[0]).is_some_and(|counter| counter.step == 1)
        });
        found.is_innermost
            && counts_up
            && exit.arguments.is_empty()
            && ops().all(|op| op.kind.effects() <= Effects::Reads && op.generic().is_none())
            && found.exits(function).count() == 1
            && induction.span().is_some()
            && uses.all(|(block, _)| found.blocks.contains(block))
    });
    let headers: Vec<BlockId> = idle.map(|found| found.header).collect();
    for header in &headers {
        let terminator = &mut function.blocks[header.0].terminator;
        *terminator = Terminator::Jump(terminator.edges()[1].clone());
    }
    !headers.is_empty()
}
