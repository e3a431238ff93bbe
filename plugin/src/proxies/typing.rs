//! Templates and the rules of conversion. While one runs, the host's [`Typing`] answers its questions.

use std::cell::Cell;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use treadle_core::boundary::{
    AdaptationFn, ConversionFn, Host, Question, Step, TemplateFn, UnificationFn,
};
use treadle_core::prelude::*;
use treadle_core::runtime::Owner;

use super::compiler::Setting;
use super::wire_proxy;
use crate::link::{Message, Request, lock, messages};
use crate::objects::Remote;

messages! {
    /// See [`Registry::template`].
    TypeCall {
        this: Owner,
        setting: Owner,
        function: Name,
        arguments: Vec<Operand>,
        keywords: Vec<Name>,
    } -> Resolved;
    /// See [`Registry::conversion_rule`].
    RateConversion { this: Owner, setting: Owner, from: Type, to: Type } -> Option<Conversion>;
    /// See [`Registry::unification`].
    OfferUnification { this: Owner, setting: Owner, a: Type, b: Type } -> Option<Type>;
    /// See [`Registry::adaptation`].
    Adapt { this: Owner, setting: Owner, own: Operand, other: Type } -> Option<Type>;

    /// To the scope: types a call, an attribute or a constant.
    AskTyping { question: Question } -> Result<Operand>;
    /// To the scope: see [`Typing::conversion`].
    FindConversion { from: Type, to: Type } -> Option<Conversion>;
    /// To the scope: see [`Typing::unify`].
    Unify { a: Type, b: Type } -> Option<Type>;
    /// To the scope: see [`Typing::warn`].
    Warn { message: String } -> ();
}

pub(super) fn serve(request: &Request<'_>) -> bool {
    let link = request.link;
    request.answer(|RateConversion { this, setting, from, to }| {
        let rule = link.local::<Arc<ConversionFn>>(&this);
        rule(&typing(request, &setting), &from, &to)
    }) || request.answer(|TypeCall { this, setting, function, arguments, keywords }| {
        let (typing, template) = (&typing(request, &setting), link.local::<Arc<TemplateFn>>(&this));
        template(&Query { typing, function: &function, arguments: &arguments, keywords: &keywords })
    }) || request.answer(|OfferUnification { this, setting, a, b }| {
        link.local::<Arc<UnificationFn>>(&this)(&typing(request, &setting), &a, &b)
    }) || request.answer(|Adapt { this, setting, own, other }| {
        link.local::<Arc<AdaptationFn>>(&this)(&typing(request, &setting), &own, &other)
    })
}

/// The plugin's typing for one request.
pub(super) fn typing<'a>(request: &'a Request<'_>, setting: &'a Owner) -> Typing<'a> {
    let context = Setting::context(request.link, setting);
    Typing::new(context.compiler, context.options, context.target).forwarding_to(request)
}

impl Host for Request<'_> {
    fn answer(&self, question: Question) -> Result<Operand> {
        self.ask_sender(AskTyping { question })
    }

    fn conversion(&self, from: &Type, to: &Type) -> Option<Conversion> {
        self.ask_sender(FindConversion { from: from.clone(), to: to.clone() })
    }

    fn unify(&self, a: &Type, b: &Type) -> Option<Type> {
        self.ask_sender(Unify { a: a.clone(), b: b.clone() })
    }

    fn warn(&self, message: String) {
        self.ask_sender(Warn { message });
    }

    fn lower(&self, writer: &mut Writer, step: Step) -> Result<Value> {
        super::lowering::forward(self, writer, step)
    }
}

/// Answers a plugin's question with the host's typing.
pub(super) fn serve_scope(typing: &Typing<'_>, request: &Request<'_>) -> bool {
    request.answer(|AskTyping { question }| question.ask(typing))
        || request.answer(|FindConversion { from, to }| typing.conversion(&from, &to))
        || request.answer(|Unify { a, b }| typing.unify(&a, &b))
        || request.answer(|Warn { message }| typing.warn(message))
}

fn ask<M: Message>(
    remote: &Remote,
    typing: &Typing<'_>,
    message: impl FnOnce(Owner, Owner) -> M,
) -> M::Reply {
    let message = message(remote.this(), Setting::of_typing(remote.link(), typing));
    remote.link().ask_within(message, &|request| serve_scope(typing, request))
}

/// The questions that a rule has turned down under the latest setting, without asking anything back.
///
/// Most questions are about other extensions' types, and inference and lowering each repeat them.
struct Refusals<K, R>(Mutex<(Option<Owner>, FxHashMap<K, R>)>);

impl<K: Eq + Hash, R: Clone> Refusals<K, R> {
    const MOST: usize = 4096;

    fn new() -> Self {
        Self(Mutex::default())
    }

    /// Like [`ask`], for a question that `key` identifies if it may be remembered.
    fn ask<M: Message<Reply = R>>(
        &self,
        (remote, typing): (&Remote, &Typing<'_>),
        key: Option<K>,
        is_refusal: fn(&R) -> bool,
        message: impl FnOnce(Owner, Owner) -> M,
    ) -> R {
        let setting = Setting::of_typing(remote.link(), typing);
        let is_current = |own: &Option<Owner>| own.iter().any(|own| Arc::ptr_eq(own, &setting));
        if let (own, known) = &*lock(&self.0)
            && let Some(refusal) = key.as_ref().and_then(|key| known.get(key))
            && is_current(own)
        {
            return refusal.clone();
        }
        let has_asked = Cell::new(false);
        let reply = remote.link().ask_within(message(remote.this(), setting.clone()), &|request| {
            has_asked.set(true);
            serve_scope(typing, request)
        });
        if let Some(key) = key.filter(|_| is_refusal(&reply) && !has_asked.get()) {
            let mut state = lock(&self.0);
            let is_stale = !is_current(&state.0) || state.1.len() == Self::MOST;
            let fresh = || (Some(setting.clone()), FxHashMap::default());
            let stale = is_stale.then(|| std::mem::replace(&mut *state, fresh()));
            state.1.insert(key, reply.clone());
            // Dropping a setting sends a message.
            drop(state);
            drop(stale);
        }
        reply
    }
}

wire_proxy!(TemplateFn, template);
wire_proxy!(ConversionFn, conversion);
wire_proxy!(UnificationFn, unification);
wire_proxy!(AdaptationFn, adaptation);

fn template(remote: Remote) -> Arc<TemplateFn> {
    let refusals = Refusals::new();
    // Other constants can hold functions and arrays, which must not be kept alive.
    let is_plain = |operand: &Operand| {
        use Constant::{Foreign, Function, Tuple};
        !matches!(operand.constant, Some(Foreign(_) | Function(_) | Tuple(_)))
    };
    Arc::new(move |query| {
        let (function, arguments) = (Name::from(query.function), query.arguments.to_vec());
        let key = (query.keywords.is_empty() && arguments.iter().all(is_plain))
            .then(|| (function.clone(), arguments.clone()));
        refusals.ask((&remote, query.typing), key, Resolved::is_err, |this, setting| TypeCall {
            this,
            setting,
            function,
            arguments,
            keywords: query.keywords.to_vec(),
        })
    })
}

fn conversion(remote: Remote) -> Arc<ConversionFn> {
    let refusals = Refusals::new();
    Arc::new(move |typing, from, to| {
        let key = Some((from.clone(), to.clone()));
        refusals.ask((&remote, typing), key, Option::is_none, |this, setting| RateConversion {
            this,
            setting,
            from: from.clone(),
            to: to.clone(),
        })
    })
}

fn unification(remote: Remote) -> Arc<UnificationFn> {
    Arc::new(move |typing, a, b| {
        let (a, b) = (a.clone(), b.clone());
        ask(&remote, typing, |this, setting| OfferUnification { this, setting, a, b })
    })
}

fn adaptation(remote: Remote) -> Arc<AdaptationFn> {
    Arc::new(move |typing, own, other| {
        let (own, other) = (own.clone(), other.clone());
        ask(&remote, typing, |this, setting| Adapt { this, setting, own, other })
    })
}
