//! The items of a registry. Each crosses as an object, and is unpacked as a proxy that sends messages
//! to it.

mod boxing;
mod compiler;
mod device;
mod launch;
mod lowering;
mod passes;
mod typing;

use std::sync::Arc;

use treadle_core::boundary::*;
use treadle_core::prelude::*;

use crate::link::Request;
use crate::wire::{wire_as, wire_enum, wire_plain};

/// Answers any message that needs no scope.
pub(crate) fn serve(request: &Request<'_>) -> bool {
    let handlers = [
        typing::serve,
        crate::objects::serve,
        boxing::serve,
        lowering::serve,
        crate::wire::serve,
        compiler::serve,
        passes::serve,
        launch::serve,
        device::serve,
        crate::export::serve,
    ];
    handlers.iter().any(|serve| serve(request))
}

/// A shared function or trait object, given the function that makes its proxy.
macro_rules! wire_proxy {
    ($ty:ty, $proxy:expr) => {
        impl $crate::wire::Wire for std::sync::Arc<$ty> {
            type Form = $crate::objects::Reference;

            fn pack(&self, link: &'static $crate::link::Link) -> Self::Form {
                link.lend(self, None)
            }

            fn unpack(reference: Self::Form, link: &'static $crate::link::Link) -> Self {
                link.borrow(reference, $proxy)
            }
        }
    };
}
use wire_proxy;

wire_plain!(Rules, OpDeclaration, Scalar);
wire_enum!(Keywords { None, Named(names: Arc<[Name]>), Any });
wire_as!(
    Family as Option<Name>,
    |family| match family {
        Family::Linked(_, path) => Some((*path).into()),
        Family::Named(path) => Some(path.clone()),
        Family::Any => None,
    },
    |path| path.map_or(Family::Any, Family::Named),
);
wire_enum!(Item {
    Template(function: Name, operation: Name, keywords: Keywords, template: Arc<TemplateFn>),
    Conversion(operation: Name, rule: Arc<ConversionFn>),
    Unification(rule: Arc<UnificationFn>),
    Adaptation(rule: Arc<AdaptationFn>),
    Lowering(operation: Name, target: Name, lowering: Arc<LoweringFn>),
    Model(family: Family, model: Arc<ModelFn>),
    Boxing(family: Family, boxing: Arc<dyn Boxing>),
    Option(name: Name, default: Constant, read: Arc<ReaderFn>),
    Op(name: Name, declaration: OpDeclaration),
    Expansion(op: Name, target: Name, expansion: Arc<ExpansionFn>),
    IrPass(rules: Rules, pass: Arc<IrPassFn>),
    Pass(rules: Rules, pass: Arc<DraftPassFn>),
    HiddenParameter(name: Name, scalar: Scalar, fill: Arc<FillFn>),
    Target(name: Name),
    Overrides(other: Name),
});
