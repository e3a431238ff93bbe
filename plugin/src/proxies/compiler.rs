//! The plugin's stand-in for the host's compiler, with the models and options behind it.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use treadle_core::TargetInfo;
use treadle_core::boundary::{Member, ModelFn, ReaderFn, Summary};
use treadle_core::prelude::*;
use treadle_core::runtime::Owner;

use super::boxing::HostBoxing;
use super::wire_proxy;
use crate::link::{Link, Request, lock, messages};
use crate::objects::Remote;
use crate::wire::{wire_as, wire_enum, wire_plain, wire_struct};

messages! {
    /// Makes a stand-in.
    MakeCompiler { summary: Summary, model: Arc<ModelFn>, boxing: HostBoxing } -> Owner;
    /// Makes a [`Setting`], which later messages name.
    MakeSetting { compiler: Owner, options: Options, target: TargetInfo } -> Owner;
    /// See [`Registry::model`].
    ModelOf { this: Owner, ty: Type } -> Result<Model>;
    /// See [`Registry::checked_option`].
    ReadOption { this: Owner, value: Constant } -> Result<Constant, String>;
}

pub(super) fn serve(request: &Request<'_>) -> bool {
    let link = request.link;
    request.answer(|ModelOf { this, ty }| link.local::<Arc<ModelFn>>(&this)(&ty))
        || request.answer(|ReadOption { this, value }| link.local::<Arc<ReaderFn>>(&this)(&value))
        || request.answer(|MakeSetting { compiler, options, target }| {
            Arc::new(Setting {
                compiler: link.local::<Compiler>(&compiler).clone(),
                options,
                target,
            })
        })
        || request.answer(|MakeCompiler { summary, model, boxing }| {
            Arc::new(Compiler::stand_in(summary, model, boxing.into_proxy(link)))
        })
}

/// The plugin's stand-in for a compiler.
pub(super) fn stand_in(link: &'static Link, compiler: &Compiler) -> Owner {
    let make = || {
        let own = compiler.clone();
        let made = link.ask(MakeCompiler {
            summary: compiler.summary(),
            model: Arc::new(move |ty| own.model(ty)),
            boxing: HostBoxing::of(compiler),
        });
        (compiler.clone(), made)
    };
    link.tables.compilers.find(|other| other.is_same(compiler), make)
}

/// What a kernel is being compiled with and for, as the plugin sees it.
pub(super) struct Setting {
    compiler: Compiler,
    options: Options,
    target: TargetInfo,
}

impl Setting {
    /// The plugin's copy of a setting.
    pub fn of(link: &'static Link, context: PassContext<'_>) -> Owner {
        let (compiler, options, target) = (context.compiler, context.options, context.target);
        let is_same = |other: &(Compiler, Options, TargetInfo)| {
            other.0.is_same(compiler) && other.1 == *options && other.2 == target
        };
        link.tables.settings.find(is_same, || {
            let key = (compiler.clone(), options.clone(), target);
            let (compiler, options) = (stand_in(link, compiler), options.clone());
            (key, link.ask(MakeSetting { compiler, options, target }))
        })
    }

    pub fn of_typing(link: &'static Link, typing: &Typing<'_>) -> Owner {
        Self::of(link, PassContext::new(typing.compiler, typing.options, typing.target))
    }

    /// The setting that a message names.
    pub fn context<'a>(link: &Link, setting: &'a Owner) -> PassContext<'a> {
        let Self { compiler, options, target } = link.local(setting);
        PassContext::new(compiler, options, *target)
    }
}

wire_struct!(Summary {
    extensions: Vec<(Name, Name)>,
    templates: Vec<Name>,
    options: Vec<(Name, Constant)>,
    ops: Vec<(Name, OpDeclaration)>,
    hidden_parameters: Vec<(Name, Scalar)>,
});

pub(crate) struct ModelFields {
    members: Vec<(Name, Member)>,
    align: u64,
    storage: Option<Arc<dyn Storage>>,
}

wire_plain!(RegisterType, Role);
wire_enum!(Member { Register(ty: RegisterType, role: Role), Value(ty: Type) });
wire_struct!(ModelFields {
    members: Vec<(Name, Member)>,
    align: u64,
    storage: Option<Arc<dyn Storage>>,
});
wire_as!(
    Model as ModelFields,
    |model| {
        let (members, align, storage) = model.clone().into_parts();
        ModelFields { members, align, storage }
    },
    |fields| Model::from_parts((fields.members, fields.align, fields.storage)),
);

wire_proxy!(ModelFn, model);
wire_proxy!(ReaderFn, reader);

/// A model depends on nothing but its type, so each is asked for once.
fn model(remote: Remote) -> Arc<ModelFn> {
    let known = Mutex::new(FxHashMap::<Type, Model>::default());
    Arc::new(move |ty| {
        if let Some(model) = lock(&known).get(ty) {
            return Ok(model.clone());
        }
        let model = remote.link().ask(ModelOf { this: remote.this(), ty: ty.clone() })?;
        Ok(lock(&known).entry(ty.clone()).or_insert_with(|| model.clone()).clone())
    })
}

fn reader(remote: Remote) -> Arc<ReaderFn> {
    Arc::new(move |value| {
        remote.link().ask(ReadOption { this: remote.this(), value: value.clone() })
    })
}
