//! Reading and assigning the fields of a struct through a [reference](crate::references).

use treadle_array::{Array, ArrayType, element_rank};
use treadle_core::prelude::*;

use crate::references::{Changes, ReferenceType, make_objects, with_objects};
use crate::{StructType, attribute_name, construct, fields};

const REFUSE: &str = "struct.refuse_change";

/// `a[i]` as a struct that can change. It overrides the arrays' own indexing, and is apart from
/// [`STRUCTS`](crate::STRUCTS) because an extension that boxes would, by overriding them, also turn
/// off their launch shortcuts.
pub static STRUCT_ELEMENTS: Extension = Extension {
    name: "struct_elements",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["arrays", "structs"],
    install: install_elements,
};

inventory::submit!(&STRUCT_ELEMENTS);

fn install_elements(registry: &mut Registry) {
    registry.overrides("arrays");
    registry.define([names::GETITEM], "struct.element", type_element, |b, call| {
        let array = Array::open(b, &call[0])?;
        let pointer = array.pointer_at(b, &call[1])?;
        if is_element(&call.result) {
            return call.returns([pointer]);
        }
        let copy = array.load(b, pointer)?;
        make_objects(b, &copy, &call.result)
    });
}

pub(crate) fn install(registry: &mut Registry) {
    registry.lowering(REFUSE, |_, call| Err(call.data::<Diagnostic>()?.clone()));
    registry.define([keys::GETATTR], "struct.referenced_field", type_get, |b, call| {
        let (reference, index) = (call[0].ty.require::<ReferenceType>()?, *call.data()?);
        let place = place_of_field(b, call)?;
        if reference.target.fields[index] != call.result {
            return call.returns([place.pointer]);
        }
        let field = b.load_value(place.pointer, &call.result, Some(place.align))?;
        construct::check_assigned(b, &reference.target.class, index, &field)?;
        call.returns(field.registers)
    });
    registry.define([keys::SETATTR], "struct.change_field", type_set, |b, call| {
        let (reference, index) = (call[0].ty.require::<ReferenceType>()?, *call.data::<usize>()?);
        let StructType { class, fields } = &reference.target;
        if call[2].ty != fields[index] {
            let (name, own, given) = (&class.fields[index].name, &fields[index], &call[2].ty);
            return Err(b.error(format!(
                "'{name}' of this {} is {own}, and cannot hold {given}",
                class.name
            )));
        }
        let place = place_of_field(b, call)?;
        b.store_value(place.pointer, &call[2], Some(place.align))?;
        Ok(Value::none())
    });
}

fn is_element(ty: &Type) -> bool {
    ty.get::<ReferenceType>().is_some_and(|reference| reference.is_element)
}

fn place_of_field(b: &mut Builder<'_>, call: &Call) -> Result<Place> {
    let reference = call[0].ty.require::<ReferenceType>()?;
    let whole = reference.place(b, call[0].register())?;
    fields::place_of(b, &reference.target.clone().into(), whole, *call.data()?)
}

/// `a[i]` is the element itself if it is operated on at once, and a copy if a variable holds it.
/// Anywhere else, as in `f(a[i])` or `for p in a`, it cannot change: the change would be lost.
fn type_element(query: &Query<'_>) -> Resolved {
    let ([container, index], typing) = (query.exactly()?, query.typing);
    let mismatch = || Rejection::Mismatch("array of structs", container.ty.clone());
    let array = container.require::<ArrayType>()?;
    let target = array.element.get::<StructType>().ok_or_else(mismatch)?;
    let expression = typing.expression();
    if !expression.applies(names::GETITEM) || element_rank(&index.ty) != Some(array.ndim) {
        return Err(mismatch());
    }
    match expression.usage() {
        Usage::Receiver if Changes::Elements.within(typing, &array.element) => {
            Ok(Signature::returning(ReferenceType::element(target.clone(), array.aligned)))
        }
        Usage::Variable if Changes::Objects.within(typing, &array.element) => {
            Ok(Signature::returning(with_objects(typing, Some(expression.id()), &array.element)?))
        }
        _ => Err(mismatch()),
    }
}

fn type_get(query: &Query<'_>) -> Resolved {
    let reference = query.exactly::<2>()?[0].require::<ReferenceType>()?;
    let index = reference.target.class.position(attribute_name(query)?)?;
    let field = &reference.target.fields[index];
    let is_in_place = reference.is_element
        && reference.is_writable
        && query.typing.expression().usage() == Usage::Receiver
        && Changes::Elements.within(query.typing, field);
    let result = match field.get::<StructType>().filter(|_| is_in_place) {
        Some(inner) => ReferenceType::element(inner.clone(), reference.is_aligned).into(),
        None => field.clone(),
    };
    Ok(Signature::returning(result).with(index))
}

/// An error that waits for lowering. A rejection would be tried again with the struct's value.
fn refuse(problem: String, note: &str) -> Resolved {
    let error = Diagnostic::new(ErrorKind::Typing, problem).note(note);
    Ok(Signature::returning(Type::none()).lowered_by(REFUSE).with(error))
}

/// What this rejects decays to a value, whose template says why that cannot be assigned.
fn type_set(query: &Query<'_>) -> Resolved {
    let ([object, name, value], typing) = (query.exactly()?, query.typing);
    let reference = object.require::<ReferenceType>()?;
    let (class, mut target) = (&reference.target.class, reference.target.clone());
    if class.is_frozen || !reference.is_writable {
        return Err(Rejection::Mismatch("struct that can change", object.ty.clone()));
    }
    let index = class.position(attribute_name(query)?)?;
    let field = &reference.target.fields[index];
    let shares = |ty| typing.compiler.holds(ty, Type::is_reference);
    let converts =
        class.fixed_type(&class.fields[index]).is_some() && !shares(field) && !shares(&value.ty);
    if reference.is_reached_from(typing.compiler, &value.ty) {
        let problem =
            format!("a {} that changes cannot refer to another from the same place", class.name);
        return refuse(problem, "link them by indices into an array");
    }
    let is_only_element = reference.is_element && reference.origins.is_empty();
    if !converts && !is_only_element {
        let Some(wider) = typing.unify(field, &value.ty) else {
            let (name, given) = (&class.fields[index].name, &value.ty);
            let problem =
                format!("'{name}' of this {} is given both {field} and {given}", class.name);
            return refuse(problem, "no one type holds both");
        };
        target.fields[index] = wider;
        reference.widen(typing, &target)?;
    }
    let parameters = [&object.ty, &name.ty, &target.fields[index]].map(Type::clone);
    Ok(Signature::returning(Type::none()).parameters(parameters).with(index))
}
