//! A registry as a list of items, which can be moved to another registry one by one.

use std::any::TypeId;
use std::sync::Arc;

use treadle_ir::{Constant, Name};
use treadle_runtime::Scalar;

pub use super::launch::FillFn;
use super::launch::HiddenParameter;
pub use super::ops::ExpansionFn;
use super::options::KernelOption;
pub use super::options::ReaderFn;
use super::passes::Pass;
pub use super::passes::{DraftPassFn, IrPassFn, Rules};
pub use super::{
    AdaptationFn, ConversionFn, Keywords, LoweringFn, ModelFn, TemplateFn, UnificationFn,
};
use super::{ByName, ByTarget, Entry, Registry, Template};
use crate::boundary::is_same_family;
use crate::draft::OpDeclaration;
use crate::{Boxing, Compiler, Rejection, Type, TypeKind};

/// The types that a model or a boxing is registered for.
#[derive(Clone)]
pub enum Family {
    /// Those of a Rust type in this library, with its path.
    Linked(TypeId, &'static str),
    /// Those of the Rust type with this path, in any library.
    Named(Name),
    /// All types.
    Any,
}

impl Family {
    pub(crate) fn of<T: TypeKind>() -> Self {
        Self::Linked(TypeId::of::<T>(), std::any::type_name::<T>())
    }

    pub(crate) fn includes(&self, ty: &Type) -> bool {
        match self {
            Self::Linked(id, _) => *id == ty.family(),
            Self::Named(path) => is_same_family(path, ty.family_path()),
            Self::Any => true,
        }
    }
}

/// One thing that an extension has registered. An empty target stands for all targets.
pub enum Item {
    /// A function, the template's operation, its keywords and the template.
    Template(Name, Name, Keywords, Arc<TemplateFn>),
    /// An operation, and the rule of its conversions.
    Conversion(Name, Arc<ConversionFn>),
    /// See [`Registry::unification`].
    Unification(Arc<UnificationFn>),
    /// See [`Registry::adaptation`].
    Adaptation(Arc<AdaptationFn>),
    /// An operation, a target and the lowering.
    Lowering(Name, Name, Arc<LoweringFn>),
    /// See [`Registry::model`].
    Model(Family, Arc<ModelFn>),
    /// See [`Registry::boxing`].
    Boxing(Family, Arc<dyn Boxing>),
    /// A name, the default and the check of a value.
    Option(Name, Constant, Arc<ReaderFn>),
    /// See [`Registry::op`].
    Op(Name, OpDeclaration),
    /// An op, a target and the expansion.
    Expansion(Name, Name, Arc<ExpansionFn>),
    /// See [`Registry::ir_pass`].
    IrPass(Rules, Arc<IrPassFn>),
    /// See [`Registry::pass`].
    Pass(Rules, Arc<DraftPassFn>),
    /// See [`Registry::hidden_parameter`].
    HiddenParameter(Name, Scalar, Arc<FillFn>),
    /// The name of a target. Its code does not move.
    Target(Name),
    /// See [`Registry::overrides`].
    Overrides(Name),
}

fn by_name<T: ?Sized>(all: ByName<T>) -> impl Iterator<Item = (Name, Arc<T>)> {
    all.into_iter().flat_map(|(name, all)| all.into_iter().map(move |e| (name.clone(), e.item)))
}

fn by_target<T: ?Sized>(all: ByTarget<T>) -> impl Iterator<Item = (Name, Name, Arc<T>)> {
    all.into_iter().flat_map(|((name, target), all)| {
        all.into_iter().map(move |entry| (name.clone(), target.clone(), entry.item))
    })
}

impl Registry {
    /// All that is registered. Items that may tie keep their order.
    #[doc(hidden)]
    pub fn into_items(self) -> Vec<Item> {
        let Self {
            installing: _,
            templates,
            conversions,
            unifications,
            adaptations,
            lowerings,
            models,
            boxings,
            options,
            ops,
            expansions,
            ir_passes,
            draft_passes,
            hidden_parameters,
            targets,
            overrides,
        } = self;
        let mut items = vec![];
        for (function, all) in templates {
            items.extend(all.into_iter().map(|Template { operation, keywords, entry }| {
                Item::Template(function.clone(), operation, keywords, entry.item)
            }));
        }
        items.extend(conversions.into_iter().map(|(name, e)| Item::Conversion(name, e.item)));
        items.extend(unifications.into_iter().map(|entry| Item::Unification(entry.item)));
        items.extend(adaptations.into_iter().map(|entry| Item::Adaptation(entry.item)));
        items.extend(by_target(lowerings).map(|(name, on, f)| Item::Lowering(name, on, f)));
        items.extend(models.into_iter().map(|(family, e)| Item::Model(family, e.item)));
        items.extend(boxings.into_iter().map(|(family, e)| Item::Boxing(family, e.item)));
        items.extend(
            by_name(options).map(|(name, o)| Item::Option(name, o.default.clone(), o.read.clone())),
        );
        items.extend(by_name(ops).map(|(name, op)| Item::Op(name, Arc::unwrap_or_clone(op))));
        items.extend(by_target(expansions).map(|(name, on, f)| Item::Expansion(name, on, f)));
        items.extend(ir_passes.into_iter().map(|pass| Item::IrPass(pass.rules, pass.entry.item)));
        items.extend(draft_passes.into_iter().map(|pass| Item::Pass(pass.rules, pass.entry.item)));
        items.extend(
            by_name(hidden_parameters)
                .map(|(name, p)| Item::HiddenParameter(name, p.scalar, p.fill.clone())),
        );
        items.extend(targets.into_keys().map(Item::Target));
        items.extend(overrides.into_iter().map(|(_, other)| Item::Overrides(other)));
        items
    }

    /// Registers an item.
    #[doc(hidden)]
    pub fn add(&mut self, item: Item) {
        let extension = self.installing.clone();
        match item {
            Item::Template(function, operation, keywords, item) => {
                let template = Template { operation, keywords, entry: Entry { extension, item } };
                self.templates.entry(function).or_default().push(template);
            }
            Item::Conversion(name, item) => {
                self.conversions.push((name, Entry { extension, item }))
            }
            Item::Unification(item) => self.unifications.push(Entry { extension, item }),
            Item::Adaptation(item) => self.adaptations.push(Entry { extension, item }),
            Item::Lowering(name, target, item) => {
                self.lowerings.entry((name, target)).or_default().push(Entry { extension, item });
            }
            Item::Model(family, item) => self.models.push((family, Entry { extension, item })),
            Item::Boxing(family, item) => self.boxings.push((family, Entry { extension, item })),
            Item::Option(name, default, read) => {
                let item = Arc::new(KernelOption { default, read });
                self.options.entry(name).or_default().push(Entry { extension, item });
            }
            Item::Op(name, declaration) => self.op(&name, declaration),
            Item::Expansion(name, target, item) => {
                self.expansions.entry((name, target)).or_default().push(Entry { extension, item });
            }
            Item::IrPass(rules, item) => {
                self.ir_passes.push(Pass { entry: Entry { extension, item }, rules });
            }
            Item::Pass(rules, item) => {
                self.draft_passes.push(Pass { entry: Entry { extension, item }, rules });
            }
            Item::HiddenParameter(name, scalar, fill) => {
                let item = Arc::new(HiddenParameter { scalar, fill });
                self.hidden_parameters.entry(name).or_default().push(Entry { extension, item });
            }
            Item::Target(name) => self.target(&name, move || {
                Err(format!("its extension '{extension}' is loaded, and a target must be linked"))
            }),
            Item::Overrides(other) => self.overrides(&other),
        }
    }
}

/// What a compiler can say of itself without running an extension's code.
pub struct Summary {
    /// The name and version of each extension.
    pub extensions: Vec<(Name, Name)>,
    /// The keys that have templates.
    pub templates: Vec<Name>,
    /// The value of each registered option.
    pub options: Vec<(Name, Constant)>,
    /// The registered ops.
    pub ops: Vec<(Name, OpDeclaration)>,
    /// The type of each hidden parameter.
    pub hidden_parameters: Vec<(Name, Scalar)>,
}

impl Compiler {
    /// What it can say of itself without running an extension's code.
    #[doc(hidden)]
    pub fn summary(&self) -> Summary {
        fn each<T: ?Sized, V>(all: &ByName<T>, find: impl Fn(&str) -> Option<V>) -> Vec<(Name, V)> {
            all.keys().filter_map(|name| Some((name.clone(), find(name)?))).collect()
        }
        let registry = &self.registry;
        Summary {
            extensions: self.extensions.clone(),
            templates: registry.templates.keys().cloned().collect(),
            options: each(&registry.options, |name| self.option(name).cloned()),
            ops: each(&registry.ops, |name| self.op_declaration(name).ok()?.cloned()),
            hidden_parameters: each(&registry.hidden_parameters, |name| self.hidden_scalar(name)),
        }
    }

    /// A plugin's view of the host's compiler. One model and one boxing answer for all types.
    #[doc(hidden)]
    pub fn stand_in(summary: Summary, model: Arc<ModelFn>, boxing: Arc<dyn Boxing>) -> Self {
        const ELSEWHERE: &str = "only the program that loaded the plugin can do that";
        let mut registry = Registry { installing: "host".into(), ..Registry::default() };
        registry.add(Item::Model(Family::Any, model));
        registry.add(Item::Boxing(Family::Any, boxing));
        registry.template(summary.templates, "host", |_| Err(Rejection::Reason(ELSEWHERE.into())));
        for (name, value) in summary.options {
            registry.checked_option(&name, value, |_| Err(ELSEWHERE.into()));
        }
        for (name, declaration) in summary.ops {
            registry.op(&name, declaration);
        }
        for (name, scalar) in summary.hidden_parameters {
            registry.hidden_parameter(&name, scalar, |_, _| Err(ELSEWHERE.into()));
        }
        Self { registry: registry.into(), extensions: summary.extensions, ..Self::empty() }
    }

    /// Whether two compilers have the same registries and the same values for their options.
    #[doc(hidden)]
    pub fn is_same(&self, other: &Self) -> bool {
        self.shares_registries(other) && self.options == other.options
    }
}
