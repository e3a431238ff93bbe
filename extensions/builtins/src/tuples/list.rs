//! Lists of a fixed length, which are tuples except where Python tells the two apart.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_core::prelude::*;

use super::TupleType;
use crate::composite::{self, exactly};

/// The flag that makes lists remember their origins.
const TRACKS_ORIGINS: &str = "tuples.tracks_origins";

/// The type of a list that the kernel never changes. Its length is fixed, and whatever takes a
/// [`TupleType`] takes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ListType(TupleType, #[serde(default)] BTreeSet<u64>);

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
    /// The [expressions](Typing::expression) that may have made the list. There are none if it may
    /// come from outside the kernel, or until [`track_origins`](Self::track_origins) is called.
    pub fn origins(&self) -> &BTreeSet<u64> {
        &self.1
    }

    /// Types the kernel again with the origins of its lists, if it was not.
    pub fn track_origins(typing: &Typing<'_>) {
        typing.set_flag(TRACKS_ORIGINS);
    }

    /// The type of what is one of two tuples or lists, given the unified items.
    pub(super) fn unified(a: &Type, b: &Type, items: TupleType) -> Type {
        match (a.get::<Self>(), b.get::<Self>()) {
            (None, None) => items.into(),
            (Some(a), Some(b)) if !a.1.is_empty() && !b.1.is_empty() => {
                Self(items, &a.1 | &b.1).into()
            }
            _ => Self(items, BTreeSet::new()).into(),
        }
    }

    /// Keeps an in-place operator on a list from making a new one, which its aliases would not see.
    pub(crate) fn refuse_in_place(ty: &Type) -> Result<(), Rejection> {
        if !ty.is::<Self>() && !ty.decays_to().is_some_and(|plain| plain.is::<Self>()) {
            return Ok(());
        }
        Err(Rejection::Mismatch("number", ty.clone()))
    }
}

pub(super) fn install(registry: &mut Registry) {
    registry.model(|ListType(tuple, _)| Ok(Model::sequence(tuple.0.iter().cloned())));
    registry.template([names::LIST, names::CAPTURED_LIST], "list.build", |query| {
        let items = TupleType(query.arguments.iter().map(|item| item.ty.clone()).collect());
        let is_tracked = query.function == names::LIST && query.typing.has_flag(TRACKS_ORIGINS);
        let origins = is_tracked.then(|| query.typing.expression().id()).into_iter().collect();
        let signature = TupleType::signature(query.arguments);
        Ok(signature.converted_to(ListType(items, origins)).lowered_by("tuple.build"))
    });
    composite::define(registry, &[names::STARRED_TARGET], "list.starred_target", |c, arguments| {
        let [rest] = exactly(arguments)?;
        if !rest.ty.is::<TupleType>() {
            return Ok(rest);
        }
        let items = c.items(&rest)?;
        c.call(names::LIST, &items.iter().collect::<Vec<_>>())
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
