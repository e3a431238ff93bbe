//! Passes, which get a whole function or draft and send it back, and expansions, which write a fragment.

use std::sync::Arc;

use treadle_core::boundary::{Cursor, DraftPassFn, ExpansionFn, Fragment, IrPassFn};
use treadle_core::draft::Draft;
use treadle_core::ir::Function;
use treadle_core::prelude::*;
use treadle_core::runtime::Owner;

use super::compiler::{Setting, stand_in};
use super::wire_proxy;
use crate::link::{Link, Request, messages};
use crate::objects::{Reference, Remote};
use crate::wire::{Wire, wire_plain};

messages! {
    /// See [`Registry::ir_pass`].
    RunIrPass { this: Owner, setting: Owner, function: Function } -> Result<Function>;
    /// See [`Registry::pass`]. The reply has the writer's mistake too.
    RunPass { this: Owner, setting: Owner, draft: Draft, cursor: Cursor }
        -> Result<(Draft, Option<String>)>;
    /// See [`Registry::expansion`].
    Expand { this: Owner, compiler: Owner, options: Options, cursor: Cursor, op: Op }
        -> (Fragment, Result<Registers>);
}

wire_plain!(Op);

impl Wire for Draft {
    /// The code and its owners.
    type Form = (Draft, Vec<Reference>);

    fn pack(&self, link: &'static Link) -> Self::Form {
        (self.clone(), self.owners.pack(link))
    }

    fn unpack((draft, owners): Self::Form, link: &'static Link) -> Self {
        Self { owners: Wire::unpack(owners, link), ..draft }
    }
}

pub(super) fn serve(request: &Request<'_>) -> bool {
    let link = request.link;
    request.answer(|Expand { this, compiler, options, cursor, op }| {
        let mut writer = Writer::of_fragment(cursor, options, link.local(&compiler));
        let results = link.local::<Arc<ExpansionFn>>(&this)(&mut writer, &op);
        (writer.take_fragment(), results)
    }) || request.answer(|RunIrPass { this, setting, mut function }| {
        link.local::<Arc<IrPassFn>>(&this)(&mut function, &Setting::context(link, &setting))?;
        Ok(function)
    }) || request.answer(|RunPass { this, setting, draft, cursor }| {
        let context = Setting::context(link, &setting);
        let mut writer = Writer::with_compiler(draft, context.compiler);
        writer.advance(cursor);
        link.local::<Arc<DraftPassFn>>(&this)(&mut writer, &context)?;
        let mistake = writer.take_mistake();
        Ok((writer.draft, mistake))
    })
}

wire_proxy!(IrPassFn, ir_pass);
wire_proxy!(DraftPassFn, pass);
wire_proxy!(ExpansionFn, expansion);

fn ir_pass(remote: Remote) -> Arc<IrPassFn> {
    Arc::new(move |function, context| {
        let (this, setting) = (remote.this(), Setting::of(remote.link(), *context));
        *function = remote.link().ask(RunIrPass { this, setting, function: function.clone() })?;
        Ok(())
    })
}

fn pass(remote: Remote) -> Arc<DraftPassFn> {
    Arc::new(move |writer, context| {
        let (this, setting) = (remote.this(), Setting::of(remote.link(), *context));
        let (draft, cursor) = (writer.draft.clone(), writer.cursor());
        let (draft, mistake) = remote.link().ask(RunPass { this, setting, draft, cursor })?;
        writer.replace_draft(draft, mistake);
        Ok(())
    })
}

fn expansion(remote: Remote) -> Arc<ExpansionFn> {
    Arc::new(move |writer, op| {
        let compiler = writer.compiler().expect("ops are expanded by a compiler's writer");
        let (fragment, results) = remote.link().ask(Expand {
            this: remote.this(),
            compiler: stand_in(remote.link(), compiler),
            options: writer.draft.options.clone(),
            cursor: writer.cursor(),
            op: op.clone(),
        });
        writer.splice(fragment);
        results
    })
}
