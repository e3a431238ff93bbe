//! Making a struct: calling its class, and `dataclasses.replace`.

use std::sync::Arc;

use treadle_core::prelude::*;

use crate::references::{Changes, ReferenceType, struct_of, with_objects};
use crate::{Class, FieldDefinition, Member, Passing, StructType, initializer};

const CONSTRUCT: &str = "struct.construct";

/// Each pointer of a field that nothing has set yet. Null would not do: an empty array may have it.
const UNASSIGNED: i64 = -1;

pub(crate) fn install(registry: &mut Registry) {
    registry.define([keys::CALL], CONSTRUCT, type_call, lower).any_keywords();
    let replace = ["dataclasses.replace", "copy.replace", &keys::method("_replace")];
    registry.template(replace, "struct.replace", type_replace).any_keywords();
}

/// Where a new struct gets a field from.
#[derive(Clone)]
enum Source {
    Argument(usize),
    /// The same field of the struct that is the first argument.
    Kept,
    Default(Constant),
    /// An initializer is to set it.
    Zero,
}

struct Construction {
    sources: Vec<Source>,
    initializer: Option<Initializer>,
}

enum Initializer {
    /// An `__init__` of the class's own, which takes the arguments.
    Whole(Constant),
    /// `__post_init__`.
    Post(Constant),
}

impl Initializer {
    fn of(class: &Class) -> Result<Option<Self>> {
        let method = |name| -> Result<_> {
            Ok(match class.namespace.member(name)? {
                Some(Member::Method(method)) => Some(method),
                _ => None,
            })
        };
        Ok(method("__init__")?.map(Self::Whole).or(method("__post_init__")?.map(Self::Post)))
    }

    /// The function, and those of a construction's arguments and keywords that it takes.
    fn call<'a, T>(
        &self,
        all: &'a [T],
        keywords: &'a [Name],
    ) -> (&Constant, (&'a [T], &'a [Name])) {
        match self {
            Self::Whole(function) => (function, (&all[1..], keywords)),
            Self::Post(function) => (function, (&[], &[])),
        }
    }
}

fn refusal(class: &Class, problem: &str) -> Rejection {
    Diagnostic::new(ErrorKind::Typing, format!("{}() {problem}", class.name)).into()
}

fn type_call(query: &Query<'_>) -> Resolved {
    let callee = query.arguments.first().ok_or(Rejection::Arity(1, 0))?;
    let class = &callee.require::<ClassType>()?.0.require::<StructType>()?.class;
    if class.namespace.member("__new__")?.is_some() {
        return Err(refusal(class, "has a __new__ of its own, which a kernel cannot run"));
    }
    let initializer = Initializer::of(class)?;
    let given = match initializer {
        Some(Initializer::Whole(_)) => vec![None; class.fields.len()],
        _ => bind(class, query)?,
    };
    let takes_arguments = matches!(initializer, Some(Initializer::Whole(_)));
    let complete = |(given, field): (Option<Source>, &FieldDefinition)| {
        if let Some(source) = given {
            return Ok(source);
        }
        match class.namespace.default(&field.name)? {
            Some(default) => Ok(Source::Default(default)),
            None if takes_arguments || field.passing == Passing::Never => Ok(Source::Zero),
            None => Err(refusal(class, &format!("is missing the argument '{}'", field.name))),
        }
    };
    let sources = given.into_iter().zip(&class.fields).map(complete).collect::<Result<_, _>>()?;
    signature(query, class, Construction { sources, initializer })
}

fn type_replace(query: &Query<'_>) -> Resolved {
    let original = query.arguments.first().ok_or(Rejection::Arity(1, 0))?;
    let class = &original.require::<StructType>()?.class;
    let initializer = Initializer::of(class)?;
    if query.arguments.len() != query.keywords.len() + 1 {
        reject!("takes the new fields by keyword");
    }
    if let Some(Initializer::Whole(_)) = initializer {
        reject!("{} has an __init__ of its own; call the class instead", class.name);
    }
    let sources = bind(class, query)?.into_iter().map(|given| given.unwrap_or(Source::Kept));
    signature(query, class, Construction { sources: sources.collect(), initializer })
}

/// The argument, after the first, that each field is given.
fn bind(class: &Class, query: &Query<'_>) -> Result<Vec<Option<Source>>, Rejection> {
    let first_keyword = query.arguments.len() - query.keywords.len();
    let mut given = vec![None; class.fields.len()];
    let positional: Vec<_> =
        (0..given.len()).filter(|&at| class.fields[at].passing == Passing::Positional).collect();
    if first_keyword > positional.len() + 1 {
        let (most, found) = (positional.len(), first_keyword - 1);
        return Err(refusal(class, &format!("takes {most} positional arguments but got {found}")));
    }
    for (argument, field) in (1..first_keyword).zip(positional) {
        given[field] = Some(Source::Argument(argument));
    }
    for (argument, keyword) in (first_keyword..).zip(query.keywords) {
        let field =
            class.position(keyword).ok().filter(|&at| class.fields[at].passing != Passing::Never);
        let field =
            field.ok_or_else(|| refusal(class, &format!("has no keyword argument '{keyword}'")))?;
        if given[field].replace(Source::Argument(argument)).is_some() {
            return Err(refusal(class, &format!("got two values for '{keyword}'")));
        }
    }
    Ok(given)
}

fn signature(query: &Query<'_>, class: &Arc<Class>, construction: Construction) -> Resolved {
    let Query { typing, arguments, keywords, .. } = *query;
    let mut fields = vec![];
    for (index, (field, source)) in class.fields.iter().zip(&construction.sources).enumerate() {
        let name = &field.name;
        let own = match source {
            Source::Argument(at) => arguments[*at].ty.clone(),
            Source::Kept => arguments[0].require::<StructType>()?.fields[index].clone(),
            Source::Default(default) => typing.constant(default)?.ty,
            Source::Zero => field.annotation.clone().ok_or_else(|| {
                refusal(class, &format!("needs a type such as float32 on its field '{name}'"))
            })?,
        };
        // An initializer may assign a field, so a default that holds its place cannot decide its
        // type.
        let holds_place =
            construction.initializer.is_some() && matches!(source, Source::Default(_));
        let ty = if holds_place { field.annotation.as_ref() } else { class.fixed_type(field) };
        let ty = ty.unwrap_or(&own);
        if typing.conversion(&own, ty).is_none() {
            return Err(refusal(class, &format!("needs {ty} for '{name}', not {own}")));
        }
        // A field refers to the object that it is given, or that the initializer will give it.
        let is_unset = matches!(source, Source::Zero) || own.is_none();
        fields.push(match typing.compiler.holds(&own, Type::is_reference) {
            true => own.clone(),
            false if is_unset => with_objects(typing, None, ty)?,
            false => ty.clone(),
        });
    }
    let target = StructType { class: class.clone(), fields };
    let is_given_objects = construction.initializer.is_some()
        && !class.is_frozen
        && target.fields.iter().any(|field| typing.compiler.holds(field, Type::is_reference));
    let ty = match is_given_objects || Changes::Objects.of(typing, class) {
        true => ReferenceType::object(typing, Some(typing.expression().id()), target)?.into(),
        false => Type::from(target),
    };
    if let Some(initializer) = &construction.initializer {
        let (function, passed) = initializer.call(arguments, keywords);
        initializer::check(typing, function, &ty, passed)?;
    }
    Ok(Signature::returning(ty).lowered_by(CONSTRUCT).with(construction))
}

fn lower(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let Construction { sources, initializer } = call.data()?;
    let mut fields = vec![];
    let target = struct_of(&call.result).ok_or_else(|| b.error("a construction gives a struct"))?;
    for (index, ty) in target.fields.iter().enumerate() {
        let field = match &sources[index] {
            Source::Argument(at) => call[*at].clone(),
            Source::Kept => b.members(&call[0])?.swap_remove(index),
            Source::Default(default) => b.constant(default)?,
            Source::Zero => unassigned_field(b, ty)?,
        };
        fields.push(b.convert(&field, ty)?);
    }
    let made = b.pack(&target.clone().into(), &fields);
    let made = crate::references::make_objects(b, &made, &call.result)?;
    let Some(initializer) = initializer else { return Ok(made) };
    let (function, passed) = initializer.call(call, call.keywords());
    initializer::run(b, function, &made, passed)
}

/// A field before an initializer sets it: zero, but for its pointers.
fn unassigned_field(b: &mut Builder<'_>, ty: &Type) -> Result<Value> {
    let mut field = b.zero(ty)?;
    for register in field.registers.iter_mut().filter(|r| r.scalar() == Scalar::Pointer) {
        *register = Register::from_bits(Scalar::Pointer, UNASSIGNED as u64);
    }
    Ok(field)
}

/// Raises `AttributeError` if the field with an index holds a pointer and nothing has set it.
pub(crate) fn check_assigned(
    b: &mut Builder<'_>,
    class: &Class,
    index: usize,
    field: &Value,
) -> Result<()> {
    let Some(&pointer) = field.registers.iter().find(|r| r.scalar() == Scalar::Pointer) else {
        return Ok(());
    };
    let FieldDefinition { name, passing, .. } = &class.fields[index];
    if *passing == Passing::Never || matches!(Initializer::of(class)?, Some(Initializer::Whole(_)))
    {
        let address = b.cast(pointer, Sign::Unsigned, Scalar::I64);
        let is_unassigned = b.compare(Relation::Eq, address, UNASSIGNED);
        let message = format!("the field '{name}' of {} has not been assigned", class.name);
        b.raise_if(is_unassigned, "AttributeError", message);
    }
    Ok(())
}
