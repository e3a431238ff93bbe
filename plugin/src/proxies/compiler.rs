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

/// A plugin keeps this many compilers alive. Each set of option values counts as one.
const KEPT_COMPILERS: usize = 32;

messages! {
    /// Makes a stand-in.
    MakeCompiler { summary: Summary, model: Arc<ModelFn>, boxing: HostBoxing } -> Owner;
    /// See [`Registry::model`].
    ModelOf { this: Owner, ty: Type } -> Result<Model>;
    /// See [`Registry::checked_option`].
    ReadOption { this: Owner, value: Constant } -> Result<Constant, String>;
}

pub(super) fn serve(request: &Request<'_>) -> bool {
    let link = request.link;
    request.answer(|ModelOf { this, ty }| link.local::<Arc<ModelFn>>(&this)(&ty))
        || request.answer(|ReadOption { this, value }| link.local::<Arc<ReaderFn>>(&this)(&value))
        || request.answer(|MakeCompiler { summary, model, boxing }| {
            Arc::new(Compiler::stand_in(summary, model, boxing.into_proxy(link)))
        })
}

/// The plugin's stand-in for a compiler.
pub(super) fn stand_in(link: &'static Link, compiler: &Compiler) -> Owner {
    let compilers = &link.tables.compilers;
    if let Some((_, known)) = lock(compilers).iter().rfind(|(other, _)| other.is_same(compiler)) {
        return known.clone();
    }
    let own = compiler.clone();
    let made = link.ask(MakeCompiler {
        summary: compiler.summary(),
        model: Arc::new(move |ty| own.model(ty)),
        boxing: HostBoxing::of(compiler),
    });
    let _dropped_once_unlocked = {
        let mut compilers = lock(compilers);
        compilers.push((compiler.clone(), made.clone()));
        (compilers.len() > KEPT_COMPILERS).then(|| compilers.remove(0))
    };
    made
}

/// What a kernel is being compiled with and for.
pub(crate) struct Setting {
    compiler: Owner,
    options: Options,
    target: TargetInfo,
}

wire_struct!(Setting { compiler: Owner, options: Options, target: TargetInfo });

impl Setting {
    pub fn new(link: &'static Link, context: PassContext<'_>) -> Self {
        let compiler = stand_in(link, context.compiler);
        Self { compiler, options: context.options.clone(), target: context.target }
    }

    pub fn of(link: &'static Link, typing: &Typing<'_>) -> Self {
        Self::new(link, PassContext::new(typing.compiler, typing.options, typing.target))
    }

    /// The setting as the plugin sees it.
    pub fn context(&self, link: &Link) -> PassContext<'_> {
        PassContext::new(link.local(&self.compiler), &self.options, self.target)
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
