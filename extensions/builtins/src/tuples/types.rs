//! The type of a tuple, its boxing and its conversions.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_core::prelude::*;
use treadle_core::runtime::passing::Passing;

use super::ListType;

/// The type of a tuple: the types of its items, which are its members.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TupleType(pub Vec<Type>);

#[typetag::serde(name = "tuple")]
impl TypeKind for TupleType {}

impl TupleType {
    /// `count` items of one type.
    pub fn uniform(item: Type, count: usize) -> Self {
        Self(vec![item; count])
    }

    /// The type of every item, if there are some and they have the same.
    pub fn element(&self) -> Option<&Type> {
        self.0.first().filter(|first| self.0.iter().all(|item| item == *first))
    }

    /// What is known of each item of a tuple.
    pub fn items(tuple: &Operand) -> Result<Vec<Operand>, Rejection> {
        let mut items: Vec<_> =
            tuple.require::<Self>()?.0.iter().cloned().map(Operand::from).collect();
        if let Some(Constant::Tuple(known)) = &tuple.constant {
            for (item, known) in items.iter_mut().zip(known.iter()) {
                if *known != Constant::Undefined {
                    item.constant = Some(known.clone());
                }
            }
        }
        Ok(items)
    }

    /// The signature of an operation that gives a tuple of these items. If any is known, so is the
    /// tuple, with [`Constant::Undefined`] in place of the others.
    pub fn signature(items: &[Operand]) -> Signature {
        let known = items.iter().map(|item| item.constant.clone().unwrap_or(Constant::Undefined));
        let is_known = items.is_empty() || items.iter().any(|item| item.constant.is_some());
        Signature::returning(Self(items.iter().map(|item| item.ty.clone()).collect()))
            .known(is_known.then(|| Constant::Tuple(known.collect())))
    }

    /// The items of a tuple, each with what is known of it.
    pub fn values(b: &mut Builder<'_>, tuple: &Value) -> Result<Vec<Value>> {
        let known = Self::items(&tuple.operand())?;
        let items = b.members(tuple)?.into_iter().zip(known);
        Ok(items.map(|(item, known)| Value { constant: known.constant, ..item }).collect())
    }

    /// The tuple of some values.
    pub fn pack(b: &Builder<'_>, items: &[Value]) -> Value {
        b.pack(&Self(items.iter().map(|item| item.ty.clone()).collect()).into(), items)
    }

    /// How well its worst item converts to that of another tuple.
    pub(crate) fn conversion(&self, typing: &Typing<'_>, to: &Self) -> Option<Conversion> {
        self.pairs(to)?.try_fold(Conversion::Exact, |worst, (from, to)| {
            Some(worst.max(typing.conversion(from, to)?))
        })
    }

    /// Unifies two tuples item by item.
    pub(crate) fn unify(&self, typing: &Typing<'_>, other: &Self) -> Option<Self> {
        self.pairs(other)?.map(|(a, b)| typing.unify(a, b)).collect::<Option<_>>().map(Self)
    }

    fn pairs<'t>(&'t self, other: &'t Self) -> Option<impl Iterator<Item = (&'t Type, &'t Type)>> {
        (self.0.len() == other.0.len()).then(|| self.0.iter().zip(&other.0))
    }
}

impl fmt::Display for TupleType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(element) = self.element() {
            return write!(f, "UniTuple({element} x {})", self.0.len());
        }
        let items: Vec<_> = self.0.iter().map(Type::to_string).collect();
        write!(f, "Tuple({})", items.join(", "))
    }
}

pub(super) fn install(registry: &mut Registry) {
    registry.model(|tuple: &TupleType| Ok(Model::sequence(tuple.0.iter().cloned())));
    registry.boxing::<TupleType>(TupleBoxing);
    registry.define(
        [names::TUPLE, names::VARIABLES],
        "tuple.build",
        |query| Ok(TupleType::signature(query.arguments)),
        |b, call| Ok(b.pack(&call.result, call)),
    );
    registry.conversion(
        "tuple.convert",
        |typing, from, to| from.get::<TupleType>()?.conversion(typing, to.get()?),
        crate::composite::convert_members,
    );
    registry.unification(|typing, a, b| {
        let items = a.get::<TupleType>()?.unify(typing, b.get()?)?;
        Some(ListType::unified(a, b, items))
    });
}

struct TupleBoxing;

impl Boxing for TupleBoxing {
    fn type_of(&self, compiler: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        let HostValue::Tuple(items) = value else { return None };
        let types = items.iter().map(|item| compiler.type_of(item));
        Some(types.collect::<Result<_, _>>().map(|types| TupleType(types).into()))
    }

    fn passing(&self, compiler: &Compiler, ty: &Type) -> Result<Passing, String> {
        let TupleType(items) = ty.require().map_err(|reason| reason.to_string())?;
        items
            .iter()
            .map(|item| compiler.passing(item))
            .collect::<Result<_, _>>()
            .map(Passing::Tuple)
    }

    /// An item may have a boxing that is not described.
    fn unbox(
        &self,
        compiler: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        match (ty.get(), value) {
            (Some(TupleType(types)), HostValue::Tuple(items)) if types.len() == items.len() => {
                types.iter().zip(items).try_for_each(|(ty, item)| compiler.unbox(ty, item, out))
            }
            _ => Err(value.unfit_for(ty)),
        }
    }

    fn shortcut(&self, compiler: &Compiler, own: &Type, ty: &Type) -> Option<Shortcut> {
        let all = compiler.shortcuts(&own.get::<TupleType>()?.0, &ty.get::<TupleType>()?.0)?;
        Some(Box::new(
            move |value, out| matches!(value, HostValue::Tuple(items) if all(items, out)),
        ))
    }

    fn boxed(&self, compiler: &Compiler, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        let layout = compiler.layout(ty).map_err(|error| error.message.clone())?;
        let items = layout.members.iter().filter_map(|member| {
            Some(compiler.boxed(member.ty.as_ref()?, &words[member.scalars.clone()]))
        });
        items.collect::<Result<_, _>>().map(HostValue::Tuple)
    }
}
