//! Values that may be `None`, and `is`.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_core::prelude::*;
use treadle_core::runtime::passing::Passing;

use crate::NumberType;

/// The type of a value that is `None` or of another type. Its scalars are a flag that says it is
/// not `None`, and then those of the member `value`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OptionalType(pub Type);

#[typetag::serde(name = "optional")]
impl TypeKind for OptionalType {
    fn decays_to(&self) -> Option<Type> {
        Some(self.0.clone())
    }
}

impl fmt::Display for OptionalType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Optional({})", self.0)
    }
}

/// Optionals, and the operators `is` and `is not`.
pub static OPTIONALS: Extension =
    Extension { name: "optionals", version: crate::VERSION, requires: &["numbers"], install };

inventory::submit!(&OPTIONALS);

fn install(registry: &mut Registry) {
    registry.model(|OptionalType(content)| {
        Ok(Model::new().scalar("present", Scalar::Bool).member("value", content.clone()))
    });
    registry.boxing::<OptionalType>(OptionalBoxing);
    registry.unification(unify);
    registry.conversion("optional.wrap", wraps, wrap);
    registry.conversion(
        "optional.unwrap",
        |_, from, to| (from.get::<OptionalType>()?.0 == *to).then_some(Conversion::Unsafe),
        |b, call| {
            let absent = b.not(call[0].register());
            b.raise_if(absent, "TypeError", format!("expected {}, not None", call.result));
            b.member(&call[0], "value")
        },
    );
    registry.define(
        [names::PRESENT],
        "optional.present",
        |query| match query.exactly::<1>()?[0].ty.get() {
            Some(OptionalType(content)) => Ok(Signature::returning(content.clone())),
            None => Ok(Signature::argument(0)),
        },
        |b, call| b.member(&call[0], "value"),
    );
    registry.define([names::BOOL], "optional.truth", type_truth, |b, call| {
        let truth = |b: &mut Builder<'_>| {
            let content = b.member(&call[0], "value")?;
            Ok(vec![b.truth(&content)?])
        };
        call.returns(b.if_else(call[0].register(), truth, |_| Ok(vec![false.into()]))?)
    });
    registry.define([names::IS, names::IS_NOT], "identity", type_identity, identity);
    registry.define(["operator.eq", "operator.ne"], "optional.equal", type_equal, equal);
}

/// The type of a value when it is not `None`.
fn content(ty: &Type) -> &Type {
    ty.get().map_or(ty, |OptionalType(content)| content)
}

fn unify(typing: &Typing<'_>, a: &Type, b: &Type) -> Option<Type> {
    let unified = match a.get() {
        _ if a.is_none() => content(b).clone(),
        Some(OptionalType(a)) if !b.is_none() => typing.unify(a, content(b))?,
        _ => return None,
    };
    Some(OptionalType(unified).into())
}

fn wraps(typing: &Typing<'_>, from: &Type, to: &Type) -> Option<Conversion> {
    let OptionalType(to) = to.get()?;
    let inner =
        if from.is_none() { Conversion::Exact } else { typing.conversion(content(from), to)? };
    Some(inner.max(Conversion::Promotion))
}

fn wrap(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    if call[0].ty.is_none() {
        return b.zero(&call.result);
    }
    let (present, value) = split(b, &call[0])?;
    // A conversion may load through a reference, which is null in `None`.
    let is_safe = !b.typing.compiler.holds(&value.ty, Type::is_reference);
    let registers = b.if_else(
        if is_safe { true.into() } else { present },
        |b| Ok(b.convert(&value, content(&call.result))?.registers.to_vec()),
        |b| Ok(b.zero(content(&call.result))?.registers.to_vec()),
    )?;
    call.returns(std::iter::once(present).chain(registers))
}

/// Whether any value is other than `None`, and what it is then.
fn split(b: &mut Builder<'_>, value: &Value) -> Result<(Register, Value)> {
    if value.ty.is::<OptionalType>() {
        Ok((value.register(), b.member(value, "value")?))
    } else {
        Ok(((!value.ty.is_none()).into(), value.clone()))
    }
}

fn type_truth(query: &Query<'_>) -> Resolved {
    let [value] = query.exactly()?;
    if value.ty.is_none() {
        return Ok(Signature::constant(Constant::Bool(false)));
    }
    let OptionalType(content) = value.require()?;
    query.typing.call(names::BOOL, &[content.clone().into()])?;
    Ok(Signature::returning(NumberType::Bool))
}

/// Values of two types are never the same object, and two of a type with one value always are.
fn type_identity(query: &Query<'_>) -> Resolved {
    let [a, b] = query.exactly()?;
    let is_optional = a.ty.is::<OptionalType>() || b.ty.is::<OptionalType>();
    if [a, b].iter().all(|side| content(&side.ty).is::<crate::ListType>()) {
        reject!("`is` cannot compare lists that may have been made outside the kernel");
    }
    let same = match (&a.constant, &b.constant) {
        _ if is_optional || (a.ty.is_reference() && b.ty.is_reference()) => None,
        _ if a.ty != b.ty => Some(false),
        (Some(Constant::Bool(a)), Some(Constant::Bool(b))) => Some(a == b),
        _ => query.typing.compiler.layout(&a.ty)?.scalars.is_empty().then_some(true),
    };
    Ok(match same {
        Some(same) => Signature::constant(Constant::Bool(same == (query.function == names::IS))),
        None => Signature::returning(NumberType::Bool),
    }
    .fallback())
}

/// Only references have addresses. Two other values are the same object if they have the same bits.
fn identity(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    compare(b, call, names::IS, |b, left, right| {
        if left.ty != right.ty && !(left.ty.is_reference() && right.ty.is_reference()) {
            return Ok(false.into());
        }
        let mut same = true.into();
        for (&left, &right) in left.registers.iter().zip(&right.registers) {
            let [left, right] = [left, right].map(|own| b.bitcast(own, own.scalar().as_integer()));
            let equal = b.compare(Relation::Eq, left, right);
            same = b.and(same, equal);
        }
        Ok(same)
    })
}

fn type_equal(query: &Query<'_>) -> Resolved {
    let [a, b] = query.exactly()?;
    let is_optional = a.ty.is::<OptionalType>() || b.ty.is::<OptionalType>();
    let has_none = a.ty.is_none() || b.ty.is_none();
    if has_none && !is_optional {
        let holds = (a.ty == b.ty) == (query.function == "operator.eq");
        return Ok(Signature::constant(Constant::Bool(holds)).fallback());
    }
    if !is_optional {
        a.require::<OptionalType>()?;
    } else if !has_none {
        query.typing.call("operator.eq", &[a, b].map(|side| content(&side.ty).clone().into()))?;
    }
    Ok(Signature::returning(NumberType::Bool))
}

fn equal(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    compare(b, call, "operator.eq", |b, left, right| {
        let equal = b.call("operator.eq", &[left, right])?;
        b.truth(&equal)
    })
}

/// Whether two values are both `None`, or neither is and they are `alike`; or the opposite, if the
/// function called is not `positive`.
fn compare(
    b: &mut Builder<'_>,
    call: &Call,
    positive: &str,
    alike: impl FnOnce(&mut Builder<'_>, Value, Value) -> Result<Register>,
) -> Result<Value> {
    let ((has_left, left), (has_right, right)) = (split(b, &call[0])?, split(b, &call[1])?);
    let (both, either) = (b.and(has_left, has_right), b.or(has_left, has_right));
    let neither = b.not(either);
    let holds = b.if_else(both, |b| Ok(vec![alike(b, left, right)?]), |_| Ok(vec![neither]))?[0];
    call.returns([if call.function() == positive { holds } else { b.not(holds) }])
}

struct OptionalBoxing;

impl Boxing for OptionalBoxing {
    fn passing(&self, compiler: &Compiler, ty: &Type) -> Result<Passing, String> {
        Ok(Passing::Optional(compiler.passing(content(ty))?.into()))
    }

    /// The content may have a boxing that is not described.
    fn unbox(
        &self,
        compiler: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        if let HostValue::None = value {
            let layout = compiler.layout(ty).map_err(|error| error.message.clone())?;
            layout.scalars.iter().for_each(|_| out.push(0));
            return Ok(());
        }
        out.push(1);
        compiler.unbox(content(ty), value, out)
    }

    fn boxed(&self, compiler: &Compiler, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        match words {
            [1, rest @ ..] => compiler.boxed(content(ty), rest),
            _ => Ok(HostValue::None),
        }
    }
}
