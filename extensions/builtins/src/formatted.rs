//! F-strings. A kernel builds no string, so one keeps its parts until it is printed or raised.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_core::prelude::*;

use crate::composite::{self, Composed, exactly};
use crate::{Composer, NumberType};

/// The type of an f-string that is not constant. Its members are its texts and the values between
/// them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FormattedType(Vec<(Type, Name)>);

#[typetag::serde(name = "formatted")]
impl TypeKind for FormattedType {}

impl fmt::Display for FormattedType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("f-string")
    }
}

impl FormattedType {
    /// The type of each member, and its format specification: what follows the colon.
    pub fn parts(&self) -> &[(Type, Name)] {
        &self.0
    }

    /// The parts of a string, constant or not.
    fn of(string: &Type) -> Composed<Self> {
        match string.only_value() {
            Some(Constant::Str(_)) => Ok(Self(vec![(string.clone(), "".into())])),
            _ => string.require().cloned(),
        }
    }
}

pub(crate) fn install(registry: &mut Registry) {
    registry
        .model(|FormattedType(parts)| Ok(Model::sequence(parts.iter().map(|part| part.0.clone()))));
    composite::define(registry, &[names::FORMAT], "string.format", format);
    composite::define(registry, &[names::JOIN], "string.join", join);
    composite::define(registry, &["operator.add"], "string.add_formatted", |c, arguments| {
        let sides: [_; 2] = exactly(arguments)?;
        if !sides[1].ty.is::<FormattedType>() {
            sides[0].ty.require::<FormattedType>()?;
        }
        join(c, &sides)
    });
}

fn format(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [mut value, conversion, specification] = exactly(arguments)?;
    let Some(Constant::Str(specification)) = specification.ty.only_value() else {
        reject!("a format specification must be constant");
    };
    match (conversion.operand().as_str(), value.constant.clone()) {
        (Some("r" | "a"), Some(Constant::Str(text))) => {
            if text.chars().any(|c| matches!(c, '\'' | '\\') || !matches!(c, ' '..='~')) {
                reject!("!r and !a take only a string that needs no escapes");
            }
            value = c.constant(Constant::Str(format!("'{text}'").into()))?;
        }
        (None, _) | (_, Some(Constant::Str(_))) => {}
        _ if specification.is_empty() && !value.ty.is::<FormattedType>() => {}
        _ => reject!("{} cannot have both a conversion such as !r and a format", value.ty),
    }
    match &value.constant {
        _ if !specification.is_empty() => {}
        Some(Constant::Int(number)) if value.ty.is::<NumberType>() => {
            return c.constant(Constant::Str(number.to_string().into()));
        }
        _ if FormattedType::of(&value.ty).is_ok() => return Ok(value),
        _ => {}
    }
    Ok(c.pack(FormattedType(vec![(value.ty.clone(), specification.clone())]), &[value]))
}

fn join(c: &mut Composer<'_, '_>, strings: &[Value]) -> Composed {
    let texts: Option<String> =
        strings.iter().map(|string| string.ty.only_value()?.as_str()).collect();
    if let Some(text) = texts {
        if text.len() > limits::STRING_BYTES {
            return Err(
                limits::exceeded("a string has too many bytes", limits::STRING_BYTES).into()
            );
        }
        return c.constant(Constant::Str(text.into()));
    }
    let mut whole = FormattedType::default();
    for string in strings {
        whole.0.extend(FormattedType::of(&string.ty)?.0);
    }
    Ok(c.pack(whole, strings))
}
