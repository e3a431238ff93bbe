//! Boxing, in both directions: the host asks a plugin's boxing, and the plugin's stand-in compiler
//! asks the host's compiler.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use treadle_core::prelude::*;
use treadle_core::runtime::Owner;
use treadle_core::runtime::passing::Passing;

use super::compiler::stand_in;
use super::wire_proxy;
use crate::link::{Link, Message, Request, lock, messages};
use crate::objects::Remote;
use crate::wire::{Pushed, wire_as, wire_plain, wire_struct};

type Answer = Option<Result<Type, String>>;
type ShortcutFn = dyn Fn(&HostValue, &mut Arguments) -> bool + Send + Sync;

messages! {
    /// See [`Boxing::type_of`].
    TypeOf { asked: Asked, value: HostValue } -> Answer;
    /// See [`Boxing::type_of_dtype`].
    TypeOfDtype { asked: Asked, dtype: DType } -> Answer;
    /// See [`Boxing::dtype`].
    DtypeOf { asked: Asked, ty: Type } -> Option<DType>;
    /// See [`Boxing::passing`].
    PassingOf { asked: Asked, ty: Type } -> Result<Passing, String>;
    /// See [`Boxing::is_typed_by_passing`].
    IsTypedByPassing { asked: Asked } -> bool;
    /// See [`Boxing::unbox`].
    Unbox { asked: Asked, ty: Type, value: HostValue } -> (Result<(), String>, Pushed);
    /// See [`Boxing::shortcut`].
    FindShortcut { asked: Asked, own: Type, ty: Type } -> Option<Arc<ShortcutFn>>;
    /// Runs a [`Shortcut`].
    TakeShortcut { this: Owner, value: HostValue } -> (bool, Pushed);
    /// See [`Boxing::boxed`].
    Rebox { asked: Asked, ty: Type, words: Vec<u64> } -> Result<HostValue, String>;
}

/// A compiler of the receiver, and the one of its boxings that is asked, unless all are.
pub(crate) struct Asked {
    compiler: Owner,
    boxing: Option<Owner>,
}

wire_struct!(Asked { compiler: Owner, boxing: Option<Owner> });
wire_plain!(Passing);

pub(super) fn serve(request: &Request<'_>) -> bool {
    let link = request.link;
    let with = |asked: &Asked| -> Arc<dyn Boxing> {
        match &asked.boxing {
            Some(boxing) => link.local::<Arc<dyn Boxing>>(boxing).clone(),
            None => Arc::new(AllBoxings),
        }
    };
    request
        .answer(|TypeOf { asked, value }| with(&asked).type_of(link.local(&asked.compiler), &value))
        || request.answer(|TakeShortcut { this, value }| {
            Pushed::by(|out| link.local::<Arc<ShortcutFn>>(&this)(&value, out))
        })
        || request.answer(|TypeOfDtype { asked, dtype }| {
            with(&asked).type_of_dtype(link.local(&asked.compiler), &dtype)
        })
        || request.answer(|Unbox { asked, ty, value }| {
            Pushed::by(|out| with(&asked).unbox(link.local(&asked.compiler), &ty, &value, out))
        })
        || request
            .answer(|DtypeOf { asked, ty }| with(&asked).dtype(link.local(&asked.compiler), &ty))
        || request.answer(|PassingOf { asked, ty }| {
            with(&asked).passing(link.local(&asked.compiler), &ty)
        })
        || request.answer(|IsTypedByPassing { asked }| with(&asked).is_typed_by_passing())
        || request.answer(|FindShortcut { asked, own, ty }| {
            with(&asked).shortcut(link.local(&asked.compiler), &own, &ty).map(Arc::from)
        })
        || request.answer(|Rebox { asked, ty, words }| {
            with(&asked).boxed(link.local(&asked.compiler), &ty, &words)
        })
}

/// Answers as the whole compiler does.
struct AllBoxings;

impl Boxing for AllBoxings {
    fn type_of(&self, compiler: &Compiler, value: &HostValue) -> Answer {
        Some(compiler.type_of(value))
    }

    fn type_of_dtype(&self, compiler: &Compiler, dtype: &DType) -> Answer {
        Some(compiler.type_of_dtype(dtype))
    }

    fn dtype(&self, compiler: &Compiler, ty: &Type) -> Option<DType> {
        compiler.dtype(ty)
    }

    fn passing(&self, compiler: &Compiler, ty: &Type) -> Result<Passing, String> {
        compiler.passing(ty)
    }

    fn unbox(
        &self,
        compiler: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        compiler.unbox(ty, value, out)
    }

    fn shortcut(&self, compiler: &Compiler, own: &Type, ty: &Type) -> Option<Shortcut> {
        let of_list = compiler.shortcuts(std::slice::from_ref(own), std::slice::from_ref(ty))?;
        Some(Box::new(move |value, out| of_list(std::slice::from_ref(value), out)))
    }

    fn boxed(&self, compiler: &Compiler, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        compiler.boxed(ty, words)
    }
}

/// The host's compiler, as the boxing of a plugin's stand-in.
pub(crate) struct HostBoxing(Owner);

wire_as!(HostBoxing as Owner, |own| own.0.clone(), HostBoxing);

impl HostBoxing {
    pub fn of(compiler: &Compiler) -> Self {
        Self(Arc::new(compiler.clone()))
    }

    pub fn into_proxy(self, link: &'static Link) -> Arc<dyn Boxing> {
        RemoteBoxing::proxy(link, Subject::Compiler(self.0))
    }
}

wire_proxy!(dyn Boxing, |remote| RemoteBoxing::proxy(remote.link(), Subject::Boxing(remote)));
wire_proxy!(ShortcutFn, shortcut);

fn shortcut(remote: Remote) -> Arc<ShortcutFn> {
    Arc::new(move |value, out| {
        let message = TakeShortcut { this: remote.this(), value: value.clone() };
        let (fits, pushed) = remote.link().ask(message);
        pushed.append_to(out);
        fits
    })
}

enum Subject {
    Boxing(Remote),
    Compiler(Owner),
}

struct RemoteBoxing {
    link: &'static Link,
    subject: Subject,
    /// The type of each dtype so far, with the compiler that was asked. A launch with no shortcut asks
    /// for that of every array.
    dtypes: Mutex<FxHashMap<DType, (Owner, Answer)>>,
}

impl RemoteBoxing {
    fn proxy(link: &'static Link, subject: Subject) -> Arc<dyn Boxing> {
        Arc::new(Self { link, subject, dtypes: Mutex::default() })
    }

    fn asked(&self, compiler: &Compiler) -> Asked {
        match &self.subject {
            Subject::Compiler(own) => Asked { compiler: own.clone(), boxing: None },
            Subject::Boxing(remote) => {
                Asked { compiler: stand_in(self.link, compiler), boxing: Some(remote.this()) }
            }
        }
    }

    fn ask<M: Message>(&self, compiler: &Compiler, message: impl FnOnce(Asked) -> M) -> M::Reply {
        self.link.ask(message(self.asked(compiler)))
    }
}

impl Boxing for RemoteBoxing {
    fn type_of(&self, compiler: &Compiler, value: &HostValue) -> Answer {
        // The caller keeps the memory alive, and lending its owner would cost another message.
        let value = match value {
            HostValue::Array(array) => HostValue::Array(HostArray { owner: None, ..array.clone() }),
            other => other.clone(),
        };
        self.ask(compiler, |asked| TypeOf { asked, value })
    }

    fn type_of_dtype(&self, compiler: &Compiler, dtype: &DType) -> Answer {
        let asked = self.asked(compiler);
        if let Some((earlier, answer)) = lock(&self.dtypes).get(dtype)
            && Arc::ptr_eq(earlier, &asked.compiler)
        {
            return answer.clone();
        }
        let compiler = asked.compiler.clone();
        let answer = self.link.ask(TypeOfDtype { asked, dtype: dtype.clone() });
        let _dropped_once_unlocked =
            { lock(&self.dtypes).insert(dtype.clone(), (compiler, answer.clone())) };
        answer
    }

    fn dtype(&self, compiler: &Compiler, ty: &Type) -> Option<DType> {
        self.ask(compiler, |asked| DtypeOf { asked, ty: ty.clone() })
    }

    fn passing(&self, compiler: &Compiler, ty: &Type) -> Result<Passing, String> {
        self.ask(compiler, |asked| PassingOf { asked, ty: ty.clone() })
    }

    fn unbox(
        &self,
        compiler: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let (ty, value) = (ty.clone(), value.clone());
        let (outcome, pushed) = self.ask(compiler, |asked| Unbox { asked, ty, value });
        pushed.append_to(out);
        outcome
    }

    /// What the type's description recognises is unboxed on this side, with no message.
    fn shortcut(&self, compiler: &Compiler, own: &Type, ty: &Type) -> Option<Shortcut> {
        let remote =
            self.ask(compiler, |asked| FindShortcut { asked, own: own.clone(), ty: ty.clone() })?;
        let is_typed_by_passing = self.ask(compiler, |asked| IsTypedByPassing { asked });
        let passing = (own == ty).then(|| self.passing(compiler, ty).ok()).flatten();
        let described = passing.and_then(|p| compiler.shortcut_by(p, ty, is_typed_by_passing));
        Some(Box::new(move |value, out| {
            let (words, buffers) = (out.words.len(), out.buffers.len());
            described.as_ref().is_some_and(|unbox| unbox(value, out)) || {
                out.words.truncate(words);
                out.buffers.truncate(buffers);
                remote(value, out)
            }
        }))
    }

    fn boxed(&self, compiler: &Compiler, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        self.ask(compiler, |asked| Rebox { asked, ty: ty.clone(), words: words.to_vec() })
    }
}
