//! Reading and assigning the fields of a struct.
//!
//! This is for a struct that is a value. Assigning a field of one makes its class one that
//! [changes](crate::references), and is refused if the struct is still a value after that.

use treadle_builtins::NumberType;
use treadle_core::prelude::*;

use crate::references::Changes;
use crate::{StructType, attribute_name, construct};

pub(crate) fn install(registry: &mut Registry) {
    registry.define([keys::GETATTR], "struct.field", type_get, |b, call| {
        let index = *call.data::<usize>()?;
        let place = call[0].place.map(|whole| place_of(b, &call[0].ty, whole, index));
        let field = b.members(&call[0])?.swap_remove(index);
        construct::check_assigned(b, &call[0].ty.require::<StructType>()?.class, index, &field)?;
        Ok(Value { place: place.transpose()?, ..field })
    });
    registry.define([keys::SETATTR], "struct.set_field", type_set, lower_set);
}

/// Where a field is, given where its struct is.
pub(crate) fn place_of(
    b: &mut Builder<'_>,
    ty: &Type,
    whole: Place,
    index: usize,
) -> Result<Place> {
    let offset = b.layout(ty)?.members[index].offset;
    Ok(whole.offset(b, offset))
}

fn type_get(query: &Query<'_>) -> Resolved {
    let [object, _] = query.exactly()?;
    let ty = object.require::<StructType>()?;
    let index = ty.class.position(attribute_name(query)?)?;
    ty.require_complete()?;
    let known = known_field(query.typing.compiler, object, index, &ty.fields[index]);
    Ok(Signature::returning(ty.fields[index].clone()).known(known).with(index))
}

/// A field of a captured struct, if it is one that can decide a branch or index a tuple.
fn known_field(compiler: &Compiler, object: &Operand, index: usize, ty: &Type) -> Option<Constant> {
    let Some(Constant::Foreign(foreign)) = &object.constant else { return None };
    let HostValue::Record(record) = foreign.payload.downcast_ref()? else { return None };
    match (&record.fields.get(index)?.1, NumberType::of(ty)) {
        (value @ (HostValue::Float(_) | HostValue::Record(_) | HostValue::Object(_)), _)
            if ty.only_value().is_none() && compiler.type_of(value).as_ref() == Ok(ty) =>
        {
            Some(treadle_core::host_constant(value.clone()))
        }
        (&HostValue::Bool(value), Some(NumberType::Bool)) => Some(Constant::Bool(value)),
        (&HostValue::Int(value), Some(number))
            if number.is_integer() && number.range().contains(&value) =>
        {
            Some(Constant::Int(value))
        }
        _ => None,
    }
}

/// The signature that assigns a field of a struct. Its data is the field's position.
pub(crate) fn assignment(query: &Query<'_>, ty: &StructType) -> Resolved {
    let [object, name, _] = query.exactly()?;
    let index = ty.class.position(attribute_name(query)?)?;
    let parameters = [&object.ty, &name.ty, &ty.fields[index]].map(Type::clone);
    Ok(Signature::returning(Type::none()).parameters(parameters).with(index))
}

fn type_set(query: &Query<'_>) -> Resolved {
    let ty = query.exactly::<3>()?[0].require::<StructType>()?;
    ty.class.position(attribute_name(query)?)?;
    if ty.class.is_frozen {
        let problem = format!("the fields of {} cannot be assigned", ty.class.name);
        let remedy = remedy(ty, "value", attribute_name(query)?);
        return Err(Diagnostic::new(ErrorKind::Typing, problem).note(remedy).into());
    }
    Changes::note(query.typing, &ty.class);
    assignment(query, ty)
}

fn remedy(ty: &StructType, variable: &str, field: &str) -> String {
    match ty.class.is_tuple {
        true => format!("make a changed copy with {variable}._replace({field}=...)"),
        false => format!("make a changed copy with dataclasses.replace({variable}, {field}=...)"),
    }
}

fn lower_set(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let (object, index) = (&call[0], *call.data::<usize>()?);
    let Some(whole) = object.place else {
        let ty = object.ty.require::<StructType>()?;
        let (class, field) = (&ty.class.name, &ty.class.fields[index].name);
        let problem = format!(
            "cannot assign '{field}' of this {class}: a struct is a value if it comes from the host, \
             or from an array by a loop or a call, so the change would reach only a copy"
        );
        return Err(Diagnostic::new(ErrorKind::Typing, problem)
            .note(remedy(ty, object.name.as_deref().unwrap_or("value"), field))
            .note(format!(
                "an element of an array can be changed in place: array[i].{field} = ..."
            )));
    };
    let place = place_of(b, &object.ty, whole, index)?;
    b.store_value(place.pointer, &call[2], Some(place.align))?;
    Ok(Value::none())
}
