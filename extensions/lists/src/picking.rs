//! `min`, `max` and `next`, which pick an item of a generator, and `min` and `max` of anything else
//! with `key=` or `default=`.
//!
//! The result so far is `None`, or a tuple of the item and, if there is a key, of what that gave. The
//! consumer's last member is the key function.

use treadle_builtins::Composer;
use treadle_builtins::composite::{self, Composed};
use treadle_core::prelude::*;

use crate::generators::{GeneratorType, consume, unwrap};

/// What may follow the items, in each order.
const OPTIONS: [&[&str]; 5] =
    [&[], &["key"], &["default"], &["key", "default"], &["default", "key"]];

pub(crate) fn install(registry: &mut Registry) {
    for function in ["min", "max", "next"] {
        let template = move |query: &Query<'_>| {
            Ok(Signature::forward(Constant::symbol(&picker(function, options(function, query)?))))
        };
        registry.template([function], &format!("generator.{function}"), template).any_keywords();
        for options in OPTIONS.into_iter().filter(|o| function != "next" || !o.contains(&"key")) {
            let name = picker(function, options);
            composite::define(registry, &[&name], &name, move |c, arguments| {
                pick(c, function, options, arguments)
            })
            .any_keywords();
        }
    }
}

/// The symbol that a call is forwarded to, since a composite does not see the names of keywords.
fn picker(function: &str, options: &[&str]) -> String {
    format!("generator.pick_{}", [&[function], options].concat().join("_"))
}

/// The names of the arguments that follow a call's items.
fn options(function: &str, query: &Query<'_>) -> Result<&'static [&'static str], Rejection> {
    let positional = &query.arguments[..query.arguments.len() - query.keywords.len()];
    let first = positional.first().ok_or(Rejection::Arity(1, 0))?;
    if function == "next" || query.keywords.is_empty() {
        first.require::<GeneratorType>()?;
    }
    let keywords: Vec<&str> = query.keywords.iter().map(|name| &**name).collect();
    match (function, positional.len(), OPTIONS.into_iter().find(|known| **known == keywords)) {
        ("next", 1, Some([])) => Ok(&[]),
        ("next", 2, Some([])) => Ok(&["default"]),
        ("next", ..) => reject!("takes a generator and perhaps a default, with no keywords"),
        (_, 1, Some(options)) | (_, _, Some(options @ ["key"])) => Ok(options),
        _ => reject!("takes an iterable with key= or default=, or several values with key="),
    }
}

fn pick(c: &mut Composer<'_, '_>, function: &str, options: &[&str], all: &[Value]) -> Composed {
    let (positional, named) = all.split_at(all.len().saturating_sub(options.len()));
    let option = |name| options.iter().zip(named).find(|(own, _)| **own == name).map(|o| o.1);
    let items = match positional {
        [iterable] => iterable.clone(),
        several => c.tuple(several)?,
    };
    let key = option("key").cloned().unwrap_or_else(Value::none);
    let [found, _] = consume(c, &items, function, [Value::none(), key])?;
    if found.ty.is_none() {
        return Ok(option("default").cloned().ok_or_else(|| "there are no items".to_string())?);
    }
    let (is_found, entry) = unwrap(c, &found)?;
    let item = c.members(&entry)?.swap_remove(0);
    match (option("default"), function) {
        (Some(default), _) => return c.select(&is_found, &item, default),
        (None, "next") => c.require(&is_found, "StopIteration", "the generator is empty"),
        _ => {
            c.require(&is_found, "ValueError", &format!("{function}() iterable argument is empty"))
        }
    }
    Ok(item)
}

/// The result of `min` or `max` after one more item. Of equal items, the first stays.
pub(crate) fn keep_better(
    c: &mut Composer<'_, '_>,
    function: &str,
    [result, key]: [&Value; 2],
    item: Value,
) -> Composed {
    let mut members = vec![item];
    if !key.ty.is_none() {
        members.push(c.call_value(key, &members)?);
    }
    let entry = c.tuple(&members)?;
    if result.ty.is_none() {
        return Ok(entry);
    }
    let (has_best, best) = unwrap(c, result)?;
    let best = c.select(&has_best, &best, &entry)?;
    let earlier = c.members(&best)?;
    let Some((new, old)) = members.get(1).zip(earlier.get(1)) else {
        let better = c.call(function, &[&earlier[0], &members[0]])?;
        return c.tuple(&[better]);
    };
    let is_better =
        c.holds(if function == "min" { "operator.lt" } else { "operator.gt" }, new, old)?;
    c.select(&is_better, &entry, &best)
}
