//! Lists, which are tuples except where Python tells the two apart.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_core::prelude::*;

use super::TupleType;

/// The type of a list display. Its length is fixed, and whatever takes a [`TupleType`] takes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ListType(TupleType);

#[typetag::serde(name = "list_display")]
impl TypeKind for ListType {
    fn base(&self) -> Option<&dyn TypeKind> {
        Some(&self.0)
    }
}

impl fmt::Display for ListType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.0.0.iter().map(Type::to_string).collect();
        write!(f, "List({})", items.join(", "))
    }
}

impl ListType {
    /// The type of a list of some items if `is_list`, and else that of their tuple.
    pub(super) fn when(is_list: bool, items: TupleType) -> Type {
        if is_list { Self(items).into() } else { items.into() }
    }

    /// Refuses to change a value in place if it is a list, since others may refer to it.
    pub(crate) fn refuse_in_place(ty: &Type) -> Result<(), Rejection> {
        if !ty.is::<Self>() && !ty.decays_to().is_some_and(|plain| plain.is::<Self>()) {
            return Ok(());
        }
        let problem = "a list that something else may refer to cannot be changed in a kernel";
        let remedy = "make a new one, as in `items = items + more`";
        Err(Diagnostic::new(ErrorKind::Typing, problem).note(remedy).into())
    }
}

pub(super) fn install(registry: &mut Registry) {
    registry.model(|ListType(tuple)| Ok(Model::sequence(tuple.0.iter().cloned())));
    registry.template([names::LIST], "list.build", |query| {
        let items = TupleType(query.arguments.iter().map(|item| item.ty.clone()).collect());
        let signature = TupleType::signature(query.arguments);
        Ok(signature.converted_to(ListType(items)).lowered_by("tuple.build"))
    });
    registry.template([names::STARRED_TARGET], "list.starred_target", |query| {
        let ([rest], same) = (query.exactly()?, Signature::argument(0));
        Ok(match rest.ty.get::<TupleType>() {
            Some(items) => same.converted_to(ListType(items.clone())).known(rest.constant.clone()),
            None => same,
        })
    });
    for (function, plain, in_place) in [
        (names::EXTEND_UNSHARED, "operator.add", "operator.iadd"),
        (names::REPEAT_UNSHARED, "operator.mul", "operator.imul"),
    ] {
        registry.template([function], function, move |query| {
            let is_list = query.exactly::<2>()?[0].ty.is::<ListType>();
            Ok(Signature::forward(Constant::symbol(if is_list { plain } else { in_place })))
        });
    }
}
