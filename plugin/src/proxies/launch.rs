//! Hidden parameters, which a plugin fills at each launch.

use std::sync::{Arc, Mutex, Weak};

use treadle_core::boundary::FillFn;
use treadle_core::draft::Draft;
use treadle_core::prelude::*;
use treadle_core::runtime::{Buffer, Device, LaunchShape, Owner, Stream};

use super::compiler::stand_in;
use super::wire_proxy;
use crate::link::{Link, Request, lock, messages};
use crate::objects::Remote;
use crate::wire::{Pushed, wire_plain};

messages! {
    /// Has the receiver keep a copy of a finished draft.
    KeepDraft { draft: Draft } -> Owner;
    /// See [`Registry::hidden_parameter`]. The reply has all words, and all else that is new.
    Fill {
        this: Owner,
        compiler: Owner,
        draft: Owner,
        shape: LaunchShape,
        device: Arc<dyn Device>,
        stream: Stream,
        words: Vec<u64>,
        buffers: Vec<Buffer>,
    } -> (Result<(), String>, Pushed);
}

wire_plain!(LaunchShape);

pub(super) fn serve(request: &Request<'_>) -> bool {
    let link = request.link;
    request.answer(|Fill { this, compiler, draft, shape, device, stream, words, buffers }| {
        let (compiler, draft) = (link.local(&compiler), link.local(&draft));
        let launch = LaunchContext::new(compiler, draft, shape, (&device, stream));
        Pushed::by(|arguments| {
            let given = buffers.len();
            (arguments.words, arguments.buffers) = (words.into(), buffers.into());
            let outcome = link.local::<Arc<FillFn>>(&this)(&launch, arguments);
            arguments.buffers.drain(..given);
            outcome
        })
    }) || request.answer(|KeepDraft { draft }| Arc::new(draft))
}

wire_proxy!(FillFn, fill);

fn fill(remote: Remote) -> Arc<FillFn> {
    let (link, drafts) = (remote.link(), Drafts::default());
    Arc::new(move |launch, arguments| {
        let (outcome, pushed) = link.ask(Fill {
            this: remote.this(),
            compiler: stand_in(link, launch.compiler),
            draft: drafts.copy_of(link, launch.draft),
            shape: launch.shape,
            device: launch.device.clone(),
            stream: launch.stream,
            words: arguments.words.to_vec(),
            buffers: arguments.buffers.to_vec(),
        });
        arguments.words.clear();
        pushed.append_to(arguments);
        outcome
    })
}

/// The plugin's copy of each draft that is still alive, so that a launch does not send it again.
#[derive(Default)]
struct Drafts(Mutex<Vec<(Weak<str>, Owner)>>);

impl Drafts {
    fn copy_of(&self, link: &'static Link, draft: &Draft) -> Owner {
        let identity = Arc::downgrade(draft.identity().expect("it has a hidden parameter"));
        if let Some((_, copy)) = lock(&self.0).iter().find(|(other, _)| other.ptr_eq(&identity)) {
            return copy.clone();
        }
        let copy = link.ask(KeepDraft { draft: Draft { owners: vec![], ..draft.clone() } });
        let _dropped_once_unlocked: Vec<_> = {
            let mut drafts = lock(&self.0);
            drafts.push((identity, copy.clone()));
            drafts.extract_if(.., |(identity, _)| identity.strong_count() == 0).collect()
        };
        copy
    }
}
