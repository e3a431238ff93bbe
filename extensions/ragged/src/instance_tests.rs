//! `isinstance` of ragged data, whose classes are those that `to_list` would give.

use treadle_builtins::composite::Composed;
use treadle_builtins::{Composer, NumberType};
use treadle_core::prelude::*;

use crate::records::is_tuple;
use crate::types::is_columnar;
use crate::{ListType, RowType, TextType, UnionType};

/// The classes that only ragged data belongs to in a kernel.
const OWN_CLASSES: [&str; 5] = ["list", "dict", "bytes", "awkward.Array", "awkward.Record"];

pub(crate) fn install(registry: &mut Registry) {
    treadle_structs::instance_tests::install(registry, "ragged.isinstance", concerns, test);
}

fn symbol(class: &Type) -> &str {
    if let Some(Constant::Symbol(name)) = class.only_value() { name } else { "" }
}

fn concerns(ty: &Type, class: &Type) -> bool {
    let is_own = is_columnar(ty) || ty.is::<TextType>() || ty.is::<UnionType>();
    is_own || OWN_CLASSES.contains(&symbol(class))
}

/// Whether the items of a type become instances of a class on the host.
fn belongs(ty: &Type, class: &Type) -> bool {
    let number = |test: fn(NumberType) -> bool| NumberType::of(ty).is_some_and(test);
    let row = ty.get().map(|RowType(form)| is_tuple(form));
    match symbol(class) {
        "list" if ty.is::<treadle_builtins::ListType>() => true,
        "list" | "awkward.Array" => ty.is::<ListType>(),
        "awkward.Record" => row.is_some(),
        "dict" => row == Some(false),
        "tuple" => row == Some(true),
        "str" => ty.get() == Some(&TextType { is_utf8: true }),
        "bytes" => TextType::of(ty) == Some(TextType { is_utf8: false }),
        "bool" => number(|number| number == NumberType::Bool),
        "int" => number(NumberType::is_whole),
        "numpy.integer" => number(NumberType::is_integer),
        "float" | "numpy.floating" => number(NumberType::is_float),
        "complex" | "numpy.complexfloating" => number(NumberType::is_complex),
        "numpy.number" => number(|number| number != NumberType::Bool),
        _ => class.get::<ClassType>().is_some_and(|named| named.0 == *ty),
    }
}

fn test(c: &mut Composer<'_, '_>, value: &Value, class: &Type) -> Composed {
    if symbol(class).is_empty() && !class.is::<ClassType>() {
        reject!("{class} is not a class that ragged data can be tested for");
    }
    let Some(UnionType(cases)) = value.ty.get() else {
        return c.constant(Constant::Bool(belongs(&value.ty, class)));
    };
    let tags: Vec<i64> =
        (0..).zip(cases).filter(|(_, case)| belongs(case, class)).map(|(tag, _)| tag).collect();
    if tags.is_empty() || tags.len() == cases.len() {
        return c.constant(Constant::Bool(!tags.is_empty()));
    }
    c.write(&NumberType::Bool.ty(), |b| {
        let is_any = tags.iter().fold(false.into(), |so_far, &tag| {
            let is_this = b.compare(Relation::Eq, value.register(), tag);
            b.or(so_far, is_this)
        });
        Ok([is_any][..].into())
    })
}
