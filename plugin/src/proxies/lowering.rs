//! Lowerings and storage. The plugin writes a [`Fragment`], which the host splices into its draft at
//! the end, and before each step that the plugin leaves to it.

use std::cell::RefCell;
use std::sync::Arc;

use treadle_core::boundary::{Cursor, Fragment, LoweringFn, Step};
use treadle_core::ir::Span;
use treadle_core::prelude::*;
use treadle_core::runtime::Owner;

use super::compiler::Setting;
use super::{typing, wire_proxy};
use crate::link::{Link, Message, Request, messages};
use crate::objects::{Reference, Remote};
use crate::wire::{Wire, wire_plain, wire_struct};

messages! {
    /// See [`Registry::lowering`].
    Lower {
        this: Owner,
        site: Site,
        operation: Name,
        function: Name,
        keywords: Vec<Name>,
        data: Option<Owner>,
        arguments: Vec<Value>,
        result: Type,
    } -> (Fragment, Result<Value>);
    /// See [`Storage::load`].
    LoadStored { this: Owner, site: Site, pointer: Register, align: u64 }
        -> (Fragment, Result<Registers>);
    /// See [`Storage::store`].
    Store { this: Owner, site: Site, pointer: Register, align: u64, value: Value }
        -> (Fragment, Result<()>);

    /// To the scope: splices in a fragment and lowers a step after it.
    LowerStep { fragment: Fragment, step: Step } -> (Cursor, Result<Value>);
}

/// Where a lowering's code goes, and where it comes from.
pub(crate) struct Site {
    setting: Owner,
    cursor: Cursor,
    span: Span,
    extension: Option<Name>,
}

wire_plain!(Cursor);
wire_struct!(Site { setting: Owner, cursor: Cursor, span: Span, extension: Option<Name> });

impl Wire for Fragment {
    /// The code and its owners.
    type Form = (Fragment, Vec<Reference>);

    fn pack(&self, link: &'static Link) -> Self::Form {
        (self.clone(), self.owners.pack(link))
    }

    fn unpack((mut fragment, owners): Self::Form, link: &'static Link) -> Self {
        fragment.owners = Wire::unpack(owners, link);
        fragment
    }
}

pub(super) fn serve(request: &Request<'_>) -> bool {
    let link = request.link;
    request.answer(
        |Lower { this, site, operation, function, keywords, data, arguments, result }| {
            let call = Call::new((operation, function, keywords, data), arguments, result);
            write(request, site, |b| link.local::<Arc<LoweringFn>>(&this)(b, &call))
        },
    ) || request.answer(|LoadStored { this, site, pointer, align }| {
        write(request, site, |b| link.local::<Arc<dyn Storage>>(&this).load(b, pointer, align))
    }) || request.answer(|Store { this, site, pointer, align, value }| {
        let storage = link.local::<Arc<dyn Storage>>(&this);
        write(request, site, |b| storage.store(b, pointer, align, &value))
    })
}

/// Runs the plugin's code with a builder, and gives what it wrote last.
fn write<T>(
    request: &Request<'_>,
    site: Site,
    code: impl FnOnce(&mut Builder<'_>) -> T,
) -> (Fragment, T) {
    let typing = typing::typing(request, &site.setting);
    let writer = Writer::of_fragment(site.cursor, typing.options.clone(), typing.compiler);
    let mut builder = Builder::new(writer, &typing, site.span, site.extension);
    let outcome = code(&mut builder);
    (builder.take_fragment(), outcome)
}

/// Has the host lower a step in the middle of the plugin's code.
pub(super) fn forward(request: &Request<'_>, writer: &mut Writer, step: Step) -> Result<Value> {
    let (cursor, value) = request.ask_sender(LowerStep { fragment: writer.take_fragment(), step });
    writer.advance(cursor);
    value
}

/// Has the plugin write code at the host's builder.
fn ask<T, M: Message<Reply = (Fragment, T)>>(
    remote: &Remote,
    b: &mut Builder<'_>,
    message: impl FnOnce(Owner, Site) -> M,
) -> T {
    let (link, typing) = (remote.link(), b.typing);
    let (span, extension) = (b.span().clone(), b.extension().cloned());
    let site =
        Site { setting: Setting::of_typing(link, typing), cursor: b.cursor(), span, extension };
    let builder = RefCell::new(b);
    let (fragment, outcome) = link.ask_within(message(remote.this(), site), &|request| {
        request.answer(|LowerStep { fragment, step }| {
            let mut b = builder.borrow_mut();
            b.splice(fragment);
            let value = step.lower(&mut b);
            (b.cursor(), value)
        }) || typing::serve_scope(typing, request)
    });
    builder.into_inner().splice(fragment);
    outcome
}

wire_proxy!(LoweringFn, lowering);

fn lowering(remote: Remote) -> Arc<LoweringFn> {
    Arc::new(move |b, call| {
        let (operation, function, keywords, data) = call.subject();
        let (arguments, result) = (call.to_vec(), call.result.clone());
        ask(&remote, b, |this, site| Lower {
            this,
            site,
            operation,
            function,
            keywords,
            data,
            arguments,
            result,
        })
    })
}

/// Only the host loads and stores through one: a plugin leaves typed accesses to it.
struct RemoteStorage {
    remote: Remote,
    size_and_align: (u64, u64),
}

impl Storage for RemoteStorage {
    fn size_and_align(&self) -> (u64, u64) {
        self.size_and_align
    }

    fn load(&self, b: &mut Builder<'_>, pointer: Register, align: u64) -> Result<Registers> {
        ask(&self.remote, b, |this, site| LoadStored { this, site, pointer, align })
    }

    fn store(
        &self,
        b: &mut Builder<'_>,
        pointer: Register,
        align: u64,
        value: &Value,
    ) -> Result<()> {
        ask(&self.remote, b, |this, site| Store {
            this,
            site,
            pointer,
            align,
            value: value.clone(),
        })
    }
}

impl Wire for Arc<dyn Storage> {
    type Form = (Reference, (u64, u64));

    fn pack(&self, link: &'static Link) -> Self::Form {
        let size_and_align = self.size_and_align();
        (link.lend(self, None), size_and_align)
    }

    fn unpack((storage, size_and_align): Self::Form, link: &'static Link) -> Self {
        link.borrow(storage, |remote| -> Self {
            Arc::new(RemoteStorage { remote, size_and_align })
        })
    }
}
