//! Replaces each registered op with its expansion for the target.

use std::collections::BTreeSet;

use treadle_ir::ErrorKind;

use super::{attribute_to, blame, is_trusted};
use crate::draft::{
    Attribute, Draft, EXPANDED, Effects, GenericOp, Op, OriginId, Registers, Writer,
};
use crate::{PassContext, Result};

/// How deep expansions may use other registered ops.
const MAX_DEPTH: usize = 16;

/// The first registered op that is still in a draft.
pub(super) fn first_registered<'d>(draft: &'d Draft, context: &PassContext<'_>) -> Option<&'d Op> {
    let is_registered =
        |op: &GenericOp| !matches!(context.compiler.op_declaration(&op.name), Ok(None));
    draft.ops().find(|op| op.generic().is_some_and(is_registered))
}

pub(super) fn run(writer: &mut Writer, context: &PassContext<'_>) -> Result<()> {
    let (first_new_origin, mut depth) = (writer.draft.origins.len(), 0);
    while let Some(op) = first_registered(&writer.draft, context) {
        if depth == MAX_DEPTH {
            let problem =
                format!("the expansions of registered ops nest too deep; the limit is {MAX_DEPTH}");
            return Err(writer.draft.blame(op.origin, ErrorKind::Limit, &problem));
        }
        for function in 0..writer.draft.functions.len() {
            writer.rewrite(function, &mut |writer: &mut Writer, op: &Op| {
                expand(writer, op, context)
            })?;
        }
        depth += 1;
    }
    // A bad register may show only where it is used, so every third party that expanded is named.
    let expanders = writer.draft.origins[first_new_origin..]
        .iter()
        .filter_map(|origin| origin.extension.as_deref());
    let suspects: BTreeSet<_> = expanders.filter(|extension| !is_trusted(extension)).collect();
    if suspects.is_empty() {
        return Ok(());
    }
    let suspects = Vec::from_iter(suspects).join("' or '");
    writer.draft.verify().map_err(|error| blame(error, "an expansion", &suspects))
}

fn expand(writer: &mut Writer, op: &Op, context: &PassContext<'_>) -> Result<Registers> {
    let span = writer.draft.origins.get(op.origin.0 as usize).map(|origin| origin.span.clone());
    let at_op =
        |error: treadle_ir::Diagnostic| span.iter().fold(error, |error, span| error.at(span));
    let Some(generic) = op.generic() else { return Ok(writer.push_copy(op)) };
    let found = context.compiler.expansion(&generic.name, context.target.name).map_err(at_op)?;
    let Some(expansion) = found else { return Ok(writer.push_copy(op)) };

    let origin = attribute_to(writer, op.origin, &expansion.extension);
    if context.options.check {
        leave_declaration(writer, op, origin);
    }
    writer.set_origin(origin);
    let results = expansion.run(|expansion| expansion(writer, op)).flatten().map_err(at_op)?;
    let [found, wanted] =
        [&results, &op.results].map(|all| all.iter().map(|r| r.ty()).collect::<Vec<_>>());
    let mismatch = (found != wanted).then(|| format!("it gives {found:?} in place of {wanted:?}"));
    match writer.take_mistake().or(mismatch) {
        Some(mistake) => {
            let problem = format!("the expansion of {} is at fault: {mistake}", generic.name);
            Err(writer.draft.blame(origin, ErrorKind::Extension, &problem))
        }
        None => Ok(results),
    }
}

/// Keeps what the checker must know of an op; see [`Op::expansion`].
fn leave_declaration(writer: &mut Writer, op: &Op, expansion: OriginId) {
    let mut declaration = op.declaration();
    if declaration.accesses.is_empty() && declaration.fence.is_none() {
        return;
    }
    // It has no results, so as a mere read it would be removed as dead.
    declaration.effects = declaration.effects.max(Effects::Writes);
    let marker = GenericOp::new(EXPANDED).attribute("expansion", Attribute::encode(&expansion));
    writer.generic(marker.declare(&declaration), &op.operands);
}
