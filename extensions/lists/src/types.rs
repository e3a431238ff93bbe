//! The type of a growable list, and how inference finds which lists grow and what they hold.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::{ListType, OptionalType, TupleType};
use treadle_core::prelude::*;

/// The assumption that an origin makes growable lists.
const GROWS: &str = "lists.grows";
/// The assumption about the items of an origin's lists.
const ITEM: &str = "lists.item";

/// The type of a list that can change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct GrowableType {
    /// `None` until inference has seen something put in.
    item: Option<Type>,
    origins: BTreeSet<u64>,
}

#[typetag::serde(name = "growable_list")]
impl TypeKind for GrowableType {
    fn base(&self) -> Option<&dyn TypeKind> {
        Some(&Reference)
    }
}

impl fmt::Display for GrowableType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.item {
            Some(item) => write!(f, "list[{item}]"),
            None => f.write_str("list"),
        }
    }
}

/// Whether the list that the current expression makes is ever changed.
pub(crate) fn grows_here(typing: &Typing<'_>) -> bool {
    typing.assumed((GROWS, typing.expression().id())).is_some()
}

fn refusal(problem: impl Into<String>, remedy: &str) -> Rejection {
    Diagnostic::new(ErrorKind::Typing, problem).note(remedy).into()
}

impl GrowableType {
    /// The type of the list that the current expression makes, with items of some types.
    pub fn made_here(typing: &Typing<'_>, items: &[Type]) -> Result<Self, Rejection> {
        let origin = typing.expression().id();
        let mut list = Self { item: typing.assumed((ITEM, origin)), origins: [origin].into() };
        for item in items {
            list.item = Some(list.widened(typing, item)?);
        }
        Ok(list)
    }

    /// The type of a list that is about to change. A fixed one is growable from the next round on.
    pub fn changing(typing: &Typing<'_>, list: &Type) -> Result<Self, Rejection> {
        let Some(fixed) = list.get::<ListType>() else {
            return Ok(list.require::<Self>()?.clone());
        };
        ListType::track_origins(typing);
        if fixed.origins().is_empty() {
            return Err(refusal(
                "this list cannot be changed, since it may have been made outside the kernel",
                "change a copy of it: `items = list(items)`",
            ));
        }
        fixed
            .origins()
            .iter()
            .try_for_each(|origin| typing.assume((GROWS, origin), &Type::none()))?;
        let list_type = Self { item: None, origins: fixed.origins().clone() };
        list_type.admit_all(typing, list)?;
        Ok(list_type)
    }

    pub fn item(&self) -> Result<&Type, Rejection> {
        let unknown = || "nothing is ever put in this list, so its items have no type".to_string();
        Ok(self.item.as_ref().ok_or_else(unknown)?)
    }

    /// The type of its items. A list that is always empty has items of no size.
    pub fn stored_item(&self) -> Type {
        self.item.clone().unwrap_or_else(Type::none)
    }

    fn widened(&self, typing: &Typing<'_>, item: &Type) -> Result<Type, Rejection> {
        if typing.compiler.holds(item, |ty| ty.is_reference() && !ty.is::<Self>()) {
            return Err(refusal(
                format!("a list that changes cannot hold {item}, which changes too"),
                "use an array, such as cuda.local.array(n, Struct)",
            ));
        }
        if self.occurs_in(typing, item) {
            return Err(refusal(
                "a list cannot hold itself, or a list that the same expression makes",
                "keep the nodes of a tree in one list, and refer to them by their indices",
            ));
        }
        let own = self.item.as_ref().unwrap_or(item);
        typing.unify(own, item).ok_or_else(|| {
            let problem = format!("a list that changes cannot hold both {own} and {item}");
            refusal(problem, "no one type holds both")
        })
    }

    /// Whether a value may hold, at any depth, a list with one of its origins. Its type would be infinite.
    fn occurs_in(&self, typing: &Typing<'_>, ty: &Type) -> bool {
        let leads_here = |list: &Self| {
            !list.origins.is_disjoint(&self.origins)
                || list.item.as_ref().is_some_and(|item| self.occurs_in(typing, item))
        };
        typing.compiler.holds(ty, |member| member.get().is_some_and(leads_here))
    }

    /// Lets the list hold a value of some type.
    pub fn admit(&self, typing: &Typing<'_>, item: &Type) -> Result<(), Rejection> {
        let wider = self.widened(typing, item)?;
        if Some(&wider) != self.item.as_ref() {
            self.origins.iter().try_for_each(|origin| typing.assume((ITEM, origin), &wider))?;
        }
        Ok(())
    }

    /// Lets the list hold the items of an iterable.
    pub fn admit_all(&self, typing: &Typing<'_>, iterable: &Type) -> Result<(), Rejection> {
        item_types(typing, iterable)?.iter().try_for_each(|item| self.admit(typing, item))
    }
}

/// The types that the items of an iterable may have.
pub(crate) fn item_types(typing: &Typing<'_>, iterable: &Type) -> Result<Vec<Type>> {
    match (iterable.get(), iterable.get::<GrowableType>()) {
        (Some(TupleType(items)), _) => Ok(items.clone()),
        (_, Some(list)) => Ok(list.item.iter().cloned().collect()),
        _ => {
            let iterator = typing.call(names::ITER, &[iterable.clone().into()])?;
            Ok(vec![typing.call(names::ITEM, &[iterator])?.ty])
        }
    }
}

/// Whether it is the type of a list, fixed or growable.
pub(crate) fn is_list(ty: &Type) -> bool {
    ty.is::<ListType>() || ty.is::<GrowableType>()
}

pub(crate) fn install(registry: &mut Registry) {
    registry.model(|_: &GrowableType| Ok(Model::primitive(Scalar::Pointer)));
    registry.unification(unify);
    registry.conversion(
        "list.convert",
        |_, from, to| {
            let (from, to) = (from.get::<GrowableType>()?, to.get::<GrowableType>()?);
            (from.item == to.item).then_some(Conversion::Promotion)
        },
        |_, call| call.returns([call[0].register()]),
    );
    // Only a growable list has an identity.
    registry.template([names::IS, names::IS_NOT], "list.identity", |query| {
        let content = |operand: &Operand| match operand.ty.get() {
            Some(OptionalType(content)) => content.clone(),
            None => operand.ty.clone(),
        };
        let sides = query.exactly::<2>()?.each_ref().map(content);
        if sides.iter().all(|side| side.is::<ListType>()) {
            sides.iter().for_each(|side| drop(GrowableType::changing(query.typing, side)));
        }
        Err(Rejection::Mismatch("list", sides[0].clone()))
    });
}

/// Lists that meet hold the same type. Fixed ones of different lengths become growable.
fn unify(typing: &Typing<'_>, a: &Type, b: &Type) -> Option<Type> {
    let length = |list: &Type| list.get::<TupleType>().map(|items| items.0.len());
    if !is_list(a) || !is_list(b) || length(a).is_some_and(|own| Some(own) == length(b)) {
        return None;
    }
    let [first, second] = [a, b].map(|list| GrowableType::changing(typing, list).ok());
    let (first, second) = (first?, second?);
    let mut both = GrowableType { item: None, origins: &first.origins | &second.origins };
    let items = [item_types(typing, a).ok()?, item_types(typing, b).ok()?].concat();
    for item in &items {
        both.item = Some(both.widened(typing, item).ok()?);
    }
    if let Some(item) = &both.item {
        first.admit(typing, item).and(second.admit(typing, item)).ok()?;
    }
    Some(both.into())
}
