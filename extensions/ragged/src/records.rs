//! What a row can do: give its fields, and behave as its class says.

use treadle_builtins::composite::{self, exactly};
use treadle_core::prelude::*;
use treadle_structs::{Member, methods};

use crate::items::{Reader, item_type};
use crate::{Form, Node, RecordForm, RowType};

pub(crate) fn install(registry: &mut Registry) {
    // The first to be registered wins, so a behaviour's property hides a field, as in Python.
    methods::install(registry, "behavior", |ty| match &ty.get::<RowType>()?.0.node {
        Node::Record(record) => record.behavior.as_ref(),
        _ => None,
    });
    registry.define([keys::GETATTR, names::GETITEM], "ragged.field", type_field, |b, call| {
        let RowType(form) = call[0].ty.require()?;
        let (pointers, position) = call[0].registers.split_at(form.buffer_count());
        Reader { form, pointers }.content(*call.data()?).item(b, position[0])
    });
    registry.template([names::LEN], "ragged.tuple_len", |query| {
        let length = tuple_length(&query.exactly::<1>()?[0].require::<RowType>()?.0)?;
        Ok(Signature::constant(Constant::Int(length)))
    });
    composite::define(registry, &[names::UNPACK], "ragged.tuple_unpack", |c, arguments| {
        let [row, count] = exactly(arguments)?;
        let mut items = vec![];
        for slot in 0..tuple_length(&row.ty.require::<RowType>()?.0)? {
            let slot = c.int(slot)?;
            items.push(c.call(names::GETITEM, &[&row, &slot])?);
        }
        let tuple = c.tuple(&items)?;
        c.call(names::UNPACK, &[&tuple, &count])
    });
}

pub(crate) fn is_tuple(form: &Form) -> bool {
    matches!(form.node, Node::Record(RecordForm { fields: None, .. }))
}

fn tuple_length(form: &Form) -> Result<i128, Rejection> {
    if !is_tuple(form) {
        reject!("the fields of {form} have names, and no positions");
    }
    Ok(form.contents.len() as i128)
}

fn type_field(query: &Query<'_>) -> Resolved {
    let [row, key] = query.exactly()?;
    let RowType(form) = row.require()?;
    let field = match (key.as_str(), key.as_int()) {
        (Some(name), _) => {
            let Node::Record(record) = &form.node else { reject!("{form} has no fields") };
            if let (Some(behavior), keys::GETATTR) = (&record.behavior, query.function)
                && let Some(member) = behavior.member(name)?
                && !(form.position(name).is_ok() && yields_to_field(query, &member, name))
            {
                return Err(Rejection::Mismatch("field", key.ty.clone()));
            }
            form.position(name)?
        }
        (_, Some(slot)) => match tuple_length(form)? {
            length if (-length..length).contains(&slot) => slot.rem_euclid(length) as usize,
            length => reject!("the index {slot} is out of range for a tuple of {length}"),
        },
        _ => reject!("a record takes a constant name or position, not {}", key.ty),
    };
    Ok(Signature::returning(item_type(query.typing, &form.contents[field])?).with(field))
}

/// Whether a field is read in place of the property of its name, which cannot be compiled. Libraries
/// wrap their fields in such properties. One might compute something else, so there is a warning.
fn yields_to_field(query: &Query<'_>, member: &Member, name: &str) -> bool {
    let (Member::Property(getter, _), typing) = (member, query.typing) else { return false };
    let call = |getter| typing.call_value(&getter, &query.arguments[..1], &[]);
    let Err(error) = typing.constant(getter).and_then(call) else { return false };
    typing.warn(format!(
        "the property '{name}' cannot be compiled ({}), so the stored field is read; write \
         [\"{name}\"] to ask for the field",
        error.message
    ));
    true
}
