//! Dictionaries that a kernel captures, as constants.
//!
//! A dictionary is the tuple of its keys and the tuple of its values. A constant key picks its
//! value while compiling, so the values may have any types. Any other key is compared with each in
//! turn.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, TupleType};
use treadle_core::prelude::*;

/// The extension.
pub static DICTS: Extension = Extension {
    name: "dicts",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["constants", "iterators", "tuples"],
    install,
};

inventory::submit!(&DICTS);

/// The types of the tuples of keys and of values. A dictionary is known as the pair of the two.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct DictType([Type; 2]);

#[typetag::serde(name = "dict")]
impl TypeKind for DictType {}

impl fmt::Display for DictType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dict({}, {})", self.0[0], self.0[1])
    }
}

type Operation = fn(&mut Composer<'_, '_>, [Value; 2], &[Value]) -> Composed;

fn install(registry: &mut Registry) {
    registry.overrides("constants");
    registry.overrides("ragged");
    registry.model(|DictType(members)| Ok(Model::sequence(members.clone())));
    composite::define(registry, &[names::CAPTURED_DICT], "dict.captured", |c, arguments| {
        let members: [_; 2] = exactly(arguments)?;
        let ty = DictType(members.each_ref().map(|member| member.ty.clone()));
        Ok(Value { constant: c.tuple(&members)?.constant, ..c.pack(ty, &members) })
    });
    let operations: [(&str, Operation); 10] = [
        (names::LEN, |c, [keys, _], rest| exactly::<0>(rest).and(c.call(names::LEN, &[&keys]))),
        (names::BOOL, |c, [keys, _], rest| exactly::<0>(rest).and(c.call(names::BOOL, &[&keys]))),
        (names::ITER, |c, [keys, _], rest| exactly::<0>(rest).and(c.call(names::ITER, &[&keys]))),
        (&keys::method("keys"), |_, [keys, _], rest| exactly::<0>(rest).map(|_| keys)),
        (&keys::method("values"), |_, [_, values], rest| exactly::<0>(rest).map(|_| values)),
        (&keys::method("items"), |c, [keys, values], rest| {
            exactly::<0>(rest)?;
            let pairs = c.items(&keys)?.into_iter().zip(c.items(&values)?);
            let pairs =
                pairs.map(|pair| c.tuple(&<[_; 2]>::from(pair))).collect::<Composed<Vec<_>>>()?;
            c.tuple(&pairs)
        }),
        ("operator.contains", |c, members, rest| {
            let [key] = exactly(rest)?;
            let candidates = candidates(c, members, &key)?;
            is_any(c, &candidates)
        }),
        (names::GETITEM, |c, members, rest| look_up(c, members, &exactly::<1>(rest)?[0], None)),
        (&keys::method("get"), |c, members, rest| match rest {
            [key] => look_up(c, members, key, Some(Value::none())),
            _ => exactly(rest).and_then(|[key, default]| look_up(c, members, &key, Some(default))),
        }),
        (names::SETITEM, |_, _, _| {
            reject!("a dictionary is a constant in a kernel, and cannot be changed")
        }),
    ];
    for (function, operation) in operations {
        let name = format!("dict.{}", function.rsplit('.').next().unwrap_or(function));
        composite::define(registry, &[function], &name, move |c, arguments| {
            let (dict, rest) = arguments.split_first().ok_or(Rejection::Arity(1, 0))?;
            let DictType(members) = dict.ty.require()?;
            let pair = Value { ty: TupleType(members.to_vec()).into(), ..dict.clone() };
            let members = exactly(&c.items(&pair)?)?;
            operation(c, members, rest)
        });
    }
    registry.template(["isinstance"], "dict.isinstance", |query| {
        let [value, class] = query.exactly()?;
        value.require::<DictType>()?;
        let is_dict = |class: &Type| class.only_value() == Some(&Constant::symbol("dict"));
        Ok(Signature::constant(Constant::Bool(query.typing.compiler.holds(&class.ty, is_dict))))
    });
}

/// Each value that a key may have, with whether it does.
fn candidates(
    c: &mut Composer<'_, '_>,
    [keys, values]: [Value; 2],
    key: &Value,
) -> Composed<Vec<(Value, Value)>> {
    let is_plain = |constant: &Constant| matches!(constant, Constant::Int(_) | Constant::Str(_));
    let mut found = vec![];
    for (own, value) in c.items(&keys)?.into_iter().zip(c.items(&values)?) {
        let is_equal = match (&own.constant, &key.constant) {
            (Some(own), Some(key)) if is_plain(own) && is_plain(key) => {
                c.constant(Constant::Bool(own == key))?
            }
            _ => c.holds("operator.eq", &own, key)?,
        };
        match is_equal.constant {
            Some(Constant::Bool(true)) => return Ok(vec![(is_equal, value)]),
            Some(Constant::Bool(false)) => {}
            _ => found.push((is_equal, value)),
        }
    }
    Ok(found)
}

fn is_any(c: &mut Composer<'_, '_>, candidates: &[(Value, Value)]) -> Composed {
    let Some(((first, _), rest)) = candidates.split_first() else {
        return c.constant(Constant::Bool(false));
    };
    rest.iter()
        .try_fold(first.clone(), |any, (is_equal, _)| c.call("operator.or_", &[&any, is_equal]))
}

fn look_up(
    c: &mut Composer<'_, '_>,
    members: [Value; 2],
    key: &Value,
    default: Option<Value>,
) -> Composed {
    let mut candidates = candidates(c, members, key)?;
    let is_found = is_any(c, &candidates)?;
    let last = match default.filter(|_| is_found.constant != Some(Constant::Bool(true))) {
        Some(default) => default,
        None => {
            let Some((_, last)) = candidates.pop() else {
                let shown = key.constant.as_ref().map_or(key.ty.to_string(), Constant::to_string);
                reject!("the dictionary has no key {shown}");
            };
            c.require(&is_found, "KeyError", "the key is not in the dictionary");
            last
        }
    };
    candidates.iter().try_fold(last, |other, (is_equal, value)| c.select(is_equal, value, &other))
}
