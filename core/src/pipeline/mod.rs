//! The pass manager, and the steps that core itself takes between lowering and the back end.
//!
//! Core inlines functions given as MLIR text, runs the registered passes stage by stage, and then
//! replaces what no back end knows: registered ops, floor division and hidden parameters.

mod expand_arithmetic;
mod expand_ops;
mod hidden_parameters;
mod inline_mlir;

use std::sync::Arc;

use treadle_ir::{Diagnostic, ErrorKind, Function, Name};

use crate::draft::{Draft, OpKind, Origin, OriginId, Writer};
use crate::{DefaultExtension, PassContext, PassStage, Result};

/// Is shown the draft as lowered and after each pass, with the pass's name.
pub type Observer<'a> = &'a mut dyn FnMut(&str, &Draft);

/// Runs the registered passes on a function's untyped IR.
pub(crate) fn run_ir_passes(
    mut function: Arc<Function>,
    context: &PassContext<'_>,
) -> Result<Arc<Function>> {
    for pass in context.compiler.ir_passes()? {
        let span = function.span.clone();
        let outcome = pass.entry.run(|pass| pass(Arc::make_mut(&mut function), context));
        outcome.flatten().map_err(|error| error.at(&span))?;
        function.verify().map_err(|error| {
            blame(error, &format!("the pass '{}'", pass.rules.name), &pass.entry.extension)
        })?;
    }
    Ok(function)
}

/// Runs every pass on a lowered kernel, and leaves a draft with no early op and no registered op.
pub(crate) fn finish(
    writer: Writer,
    context: &PassContext<'_>,
    observer: Observer<'_>,
) -> Result<Draft> {
    let mut manager = PassManager { writer, context, observer, is_simplified: false };
    manager.writer.draft.verify()?;
    (manager.observer)("lowering", &manager.writer.draft);
    if inline_mlir::is_needed(&manager.writer.draft) {
        manager.step("inline_mlir", inline_mlir::run)?;
    }
    let passes = context.compiler.draft_passes()?;
    let unsimplified = passes.partition_point(|pass| pass.rules.stage == Some(PassStage::Lowered));
    for (index, pass) in passes.iter().enumerate() {
        let (name, extension) = (&pass.rules.name, &pass.entry.extension);
        if index == unsimplified {
            manager.step("simplify", Writer::simplify)?;
            manager.is_simplified = true;
        }
        let run = |writer: &mut Writer| pass.entry.run(|pass| pass(writer, context)).flatten();
        match is_trusted(extension) {
            true => manager.step(name, run)?,
            false => manager.run_untrusted(name, extension, run)?,
        }
    }
    if expand_ops::first_registered(&manager.writer.draft, context).is_some() {
        manager.step("expand_ops", |writer| expand_ops::run(writer, context))?;
    }
    manager.refuse_unplaced()?;
    manager.step("expand_arithmetic", |writer| {
        expand_arithmetic::run(writer).and_then(|()| writer.simplify())
    })?;
    manager.step("hidden_parameters", hidden_parameters::run)?;
    Ok(manager.writer.draft)
}

struct PassManager<'a, 'o> {
    writer: Writer,
    context: &'a PassContext<'a>,
    observer: Observer<'o>,
    /// Whether the stages that promise a simplified draft have begun.
    is_simplified: bool,
}

impl PassManager<'_, '_> {
    /// Runs one of treadle's own passes.
    fn step(&mut self, name: &str, pass: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
        pass(&mut self.writer)?;
        if self.context.compiler.verifies_each_pass() {
            self.verify()
                .map_err(|error| blame(error, &format!("the pass '{name}'"), "treadle"))?;
        }
        (self.observer)(name, &self.writer.draft);
        Ok(())
    }

    /// Runs a third party's pass. What it writes outside a rewrite is attributed to its extension.
    fn run_untrusted(
        &mut self,
        name: &str,
        extension: &Name,
        pass: impl FnOnce(&mut Writer) -> Result<()>,
    ) -> Result<()> {
        self.simplify_if_promised()?;
        let origin = attribute_to(&mut self.writer, OriginId::default(), extension);
        self.writer.set_origin(origin);
        pass(&mut self.writer)?;
        self.verify().map_err(|error| blame(error, &format!("the pass '{name}'"), extension))?;
        self.simplify_if_promised()?;
        (self.observer)(name, &self.writer.draft);
        Ok(())
    }

    fn simplify_if_promised(&mut self) -> Result<()> {
        if self.is_simplified { self.writer.simplify() } else { Ok(()) }
    }

    fn verify(&mut self) -> Result<()> {
        match self.writer.take_mistake() {
            Some(mistake) => Err(Diagnostic::new(ErrorKind::Extension, mistake)),
            None => self.writer.draft.verify(),
        }
    }

    fn refuse_unplaced(&self) -> Result<()> {
        let draft = &self.writer.draft;
        let unplaced = draft.ops().find(|op| matches!(op.kind, OpKind::Allocate(_)));
        unplaced.map_or(Ok(()), |op| {
            let error =
                draft.blame(op.origin, ErrorKind::Extension, "no pass placed this allocation");
            Err(error
                .note("allocate before the placement stage, and link the crate treadle-passes"))
        })
    }
}

fn is_trusted(extension: &str) -> bool {
    DefaultExtension::all().any(|default| default.name == extension)
}

/// A new origin on the same line as another, whose code is an extension's.
fn attribute_to(writer: &mut Writer, like: OriginId, extension: &Name) -> OriginId {
    let origins = &mut writer.draft.origins;
    let span =
        origins.get(like.0 as usize).map_or_else(treadle_ir::Span::unknown, |o| o.span.clone());
    origins.push(Origin { span, extension: Some(extension.clone()) });
    OriginId(origins.len() as u32 - 1)
}

/// The verifier's finding, as the fault of the code that ran last. The verifier itself would blame
/// the lowering that wrote the op before the pass changed it.
fn blame(found: Diagnostic, culprit: &str, extension: &str) -> Diagnostic {
    let problem =
        format!("{culprit} of the extension '{extension}' left invalid code: {}", found.message);
    let mut error = Diagnostic::new(ErrorKind::Extension, problem);
    error.span.clone_from(&found.span);
    error
}
