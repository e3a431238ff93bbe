//! Templates and the rules of conversion. While one runs, the host's [`Typing`] answers its questions.

use std::sync::Arc;

use treadle_core::boundary::{
    AdaptationFn, ConversionFn, Host, Question, Step, TemplateFn, UnificationFn,
};
use treadle_core::prelude::*;
use treadle_core::runtime::Owner;

use super::compiler::Setting;
use super::wire_proxy;
use crate::link::{Message, Request, messages};
use crate::objects::Remote;

messages! {
    /// See [`Registry::template`].
    TypeCall {
        this: Owner,
        setting: Setting,
        function: Name,
        arguments: Vec<Operand>,
        keywords: Vec<Name>,
    } -> Resolved;
    /// See [`Registry::conversion_rule`].
    RateConversion { this: Owner, setting: Setting, from: Type, to: Type } -> Option<Conversion>;
    /// See [`Registry::unification`].
    OfferUnification { this: Owner, setting: Setting, a: Type, b: Type } -> Option<Type>;
    /// See [`Registry::adaptation`].
    Adapt { this: Owner, setting: Setting, own: Operand, other: Type } -> Option<Type>;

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
pub(super) fn typing<'a>(request: &'a Request<'_>, setting: &'a Setting) -> Typing<'a> {
    let context = setting.context(request.link);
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
    message: impl FnOnce(Owner, Setting) -> M,
) -> M::Reply {
    let message = message(remote.this(), Setting::of(remote.link(), typing));
    remote.link().ask_within(message, &|request| serve_scope(typing, request))
}

wire_proxy!(TemplateFn, template);
wire_proxy!(ConversionFn, conversion);
wire_proxy!(UnificationFn, unification);
wire_proxy!(AdaptationFn, adaptation);

fn template(remote: Remote) -> Arc<TemplateFn> {
    Arc::new(move |query| {
        ask(&remote, query.typing, |this, setting| TypeCall {
            this,
            setting,
            function: query.function.into(),
            arguments: query.arguments.to_vec(),
            keywords: query.keywords.to_vec(),
        })
    })
}

fn conversion(remote: Remote) -> Arc<ConversionFn> {
    Arc::new(move |typing, from, to| {
        let (from, to) = (from.clone(), to.clone());
        ask(&remote, typing, |this, setting| RateConversion { this, setting, from, to })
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
