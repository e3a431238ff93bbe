//! `__init__` and `__post_init__`, whose `self` is a reference to a struct that is being made.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_core::prelude::*;

use crate::{StructType, attribute_name, construct, fields};

/// A pointer to a struct that nothing else can see yet, so that its fields can be assigned.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct UnfinishedType(pub Type);

#[typetag::serde(name = "unfinished_struct")]
impl TypeKind for UnfinishedType {
    fn decays_to(&self) -> Option<Type> {
        Some(self.0.clone())
    }
}

impl fmt::Display for UnfinishedType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unfinished {}", self.0)
    }
}

pub(crate) fn install(registry: &mut Registry) {
    registry.model(|_: &UnfinishedType| Ok(Model::primitive(Scalar::Pointer)));
    registry.conversion(
        "struct.finish",
        |_, from, to| (from.get::<UnfinishedType>()?.0 == *to).then_some(Conversion::Safe),
        |b, call| b.load_value(call[0].register(), &call.result, None),
    );
    registry.define([keys::GETATTR], "struct.unfinished_field", type_get, |b, call| {
        let place = place_of_field(b, call)?;
        let field = b.load_value(place.pointer, &call.result, Some(place.align))?;
        construct::check_assigned(b, &pointee(&call[0].operand())?.class, *call.data()?, &field)?;
        Ok(field)
    });
    registry.define(
        [keys::SETATTR],
        "struct.initialize_field",
        |query| fields::assignment(query, pointee(&query.exactly::<3>()?[0])?),
        |b, call| {
            let place = place_of_field(b, call)?;
            b.store_value(place.pointer, &call[2], Some(place.align))?;
            Ok(Value::none())
        },
    );
    // How the initializer of a frozen class assigns.
    registry.constant("object.__setattr__", Constant::symbol(keys::SETATTR));
}

fn pointee(object: &Operand) -> Result<&StructType, Rejection> {
    object.require::<UnfinishedType>()?.0.require()
}

fn type_get(query: &Query<'_>) -> Resolved {
    let ty = pointee(&query.exactly::<2>()?[0])?;
    let index = ty.class.position(attribute_name(query)?)?;
    Ok(Signature::returning(ty.fields[index].clone()).with(index))
}

fn place_of_field(b: &mut Builder<'_>, call: &Call) -> Result<Place> {
    let UnfinishedType(ty) = call[0].ty.require()?;
    let whole = Place { pointer: call[0].register(), align: b.layout(ty)?.align };
    fields::place_of(b, ty, whole, *call.data()?)
}

/// Types a call of an initializer on a struct of some type.
pub(crate) fn check(
    typing: &Typing<'_>,
    initializer: &Constant,
    ty: &Type,
    (arguments, keywords): (&[Operand], &[Name]),
) -> Result<()> {
    let own = if ty.is_reference() { ty.clone() } else { UnfinishedType(ty.clone()).into() }.into();
    let arguments = [&[own], arguments].concat();
    typing.call_value(&typing.constant(initializer)?, &arguments, keywords).map(drop)
}

/// What an initializer makes of a struct.
pub(crate) fn run(
    b: &mut Builder<'_>,
    initializer: &Constant,
    start: &Value,
    (arguments, keywords): (&[Value], &[Name]),
) -> Result<Value> {
    if start.ty.is_reference() {
        let callee = b.constant(initializer)?;
        b.call_value(&callee, &[std::slice::from_ref(start), arguments].concat(), keywords)?;
        return Ok(start.clone());
    }
    let layout = b.layout(&start.ty)?;
    let slot = b.stack_slot(layout.size, layout.align);
    b.store_value(slot, start, None)?;
    let (callee, own) =
        (b.constant(initializer)?, Value::new(UnfinishedType(start.ty.clone()), [slot]));
    b.call_value(&callee, &[&[own], arguments].concat(), keywords)?;
    Ok(Value { place: None, ..b.load_value(slot, &start.ty, None)? })
}
