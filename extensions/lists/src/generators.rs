//! Generator expressions, as the argument of a function that consumes them at once.
//!
//! The front end makes a generator into a function that loops and [feeds](names::FEED) each item to
//! a *consumer*. A consumer here is a pair: the name of a [`Reduction`], and its result so far. So
//! `sum(x * x for x in a)` is one loop with no memory, and `any` stops at the first true item.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::Composer;
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_core::prelude::*;

/// Generator expressions.
pub static GENERATORS: Extension = Extension {
    name: "generators",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["lists", "optionals"],
    install,
};

inventory::submit!(&GENERATORS);

/// A function of an iterator and a consumer, and that iterator.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct GeneratorType([Type; 2]);

#[typetag::serde(name = "generator")]
impl TypeKind for GeneratorType {
    fn is_iterator(&self) -> bool {
        true
    }
}

impl fmt::Display for GeneratorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("generator")
    }
}

/// What a consumer does with the items.
#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    /// Applies an operator to the result and the item.
    Fold(&'static str),
    /// Stops at the first item with this truth.
    Search(bool),
    /// Keeps the better by `min` or `max`. The result is `None` or a tuple of one item.
    Extreme(&'static str),
    /// Stops at the first item. The result is as for `Extreme`.
    First,
    /// Appends to the result, which is a list.
    Append,
}

const REDUCTIONS: [(&str, Reduction); 8] = [
    ("sum", Reduction::Fold("operator.add")),
    ("math.prod", Reduction::Fold("operator.mul")),
    ("any", Reduction::Search(true)),
    ("all", Reduction::Search(false)),
    ("min", Reduction::Extreme("min")),
    ("max", Reduction::Extreme("max")),
    ("next", Reduction::First),
    ("extend", Reduction::Append),
];

fn install(registry: &mut Registry) {
    registry.model(|GeneratorType(members)| Ok(Model::sequence(members.clone())));
    composite::define(registry, &[names::GENERATOR], "generator.make", |c, arguments| {
        let members: [_; 2] = exactly(arguments)?;
        Ok(c.pack(GeneratorType(members.each_ref().map(|member| member.ty.clone())), &members))
    });
    composite::define(registry, &[names::FEED], "generator.feed", feed);
    composite::define(
        registry,
        &[names::IS_SATISFIED],
        "generator.is_satisfied",
        |c, arguments| {
            let [consumer] = exactly(arguments)?;
            match open(c, &consumer)? {
                (Reduction::Search(true), _, result) => Ok(result),
                (Reduction::Search(false), _, result) => c.call("operator.not_", &[&result]),
                (Reduction::First, ..) => c.constant(Constant::Bool(true)),
                _ => c.constant(Constant::Bool(false)),
            }
        },
    );
    registry.template([names::ITER], "generator.iter", |query| {
        query.exactly::<1>()?[0].require::<GeneratorType>()?;
        let problem = "a generator expression is supported only as the argument of sum, min, max, \
                       any, all, next, list, sorted, extend, math.prod or math.fsum";
        let error = Diagnostic::new(ErrorKind::Unsupported, problem);
        Err(error.note("use a list comprehension").into())
    });
    for (function, unit) in [("sum", 0), ("math.prod", 1)] {
        composite::define(
            registry,
            &[function],
            &format!("generator.{function}"),
            move |c, arguments| {
                let [generator, start] = exactly(arguments)?;
                let start = if start.ty.is_none() { c.int(unit)? } else { start };
                consume(c, &generator, function, start)
            },
        )
        .keywords(&["iterable", "start"]);
    }
    for function in ["any", "all"] {
        composite::define(
            registry,
            &[function],
            &format!("generator.{function}"),
            move |c, arguments| {
                let ([generator], start) =
                    (exactly(arguments)?, c.constant(Constant::Bool(function == "all"))?);
                consume(c, &generator, function, start)
            },
        );
    }
    for function in ["min", "max", "next"] {
        let operation = format!("generator.{function}");
        registry
            .template([function], &operation, move |query| {
                let is_named = query.keywords.iter().map(|name| &**name).eq(["default"]);
                let ([generator] | [generator, _]) = query.arguments else {
                    return Err(Rejection::Arity(1, query.arguments.len()));
                };
                generator.require::<GeneratorType>()?;
                if query.arguments.len() == 2 && is_named == (function == "next") {
                    reject!(
                        "takes a generator and perhaps a default; for a key, yield (key, item)"
                    );
                }
                Ok(Signature::forward(Constant::symbol(&format!("generator.pick_{function}"))))
            })
            .any_keywords();
        let picker = format!("generator.pick_{function}");
        composite::define(registry, &[&picker], &picker, move |c, arguments| {
            pick(c, function, arguments)
        })
        .any_keywords();
    }
    for function in ["math.fsum", names::UNPACK] {
        composite::define(
            registry,
            &[function],
            &format!("generator.{function}"),
            move |c, arguments| {
                let (generator, rest) = arguments.split_first().ok_or(Rejection::Arity(1, 0))?;
                generator.ty.require::<GeneratorType>()?;
                let items = c.call("list", &[generator])?;
                c.call(function, &std::iter::once(&items).chain(rest).collect::<Vec<_>>())
            },
        );
    }
}

/// Runs a generator, and gives the result of a reduction.
fn consume(c: &mut Composer<'_, '_>, generator: &Value, reduction: &str, start: Value) -> Composed {
    generator.ty.require::<GeneratorType>()?;
    let [function, iterator] = exactly(&c.members(generator)?)?;
    let name = c.constant(Constant::Str(reduction.into()))?;
    let consumer = c.tuple(&[name, start])?;
    let consumer = c.call_value(&function, &[iterator, consumer])?;
    Ok(open(c, &consumer)?.2)
}

/// Appends the items of a generator to a list.
pub(crate) fn extend(c: &mut Composer<'_, '_>, list: &Value, generator: &Value) -> Composed {
    consume(c, generator, "extend", list.clone()).map(|_| Value::none())
}

/// `min`, `max` or `next`, which give one of the items, or else a default.
fn pick(c: &mut Composer<'_, '_>, function: &str, arguments: &[Value]) -> Composed {
    let found = consume(c, &arguments[0], function, Value::none())?;
    if found.ty.is_none() {
        return Ok(arguments
            .get(1)
            .cloned()
            .ok_or_else(|| "the generator is empty".to_string())?);
    }
    let (is_found, item) = unwrap(c, &found)?;
    match (arguments.get(1), function) {
        (Some(default), _) => return c.select(&is_found, &item, default),
        (None, "next") => c.require(&is_found, "StopIteration", "the generator is empty"),
        _ => {
            c.require(&is_found, "ValueError", &format!("{function}() iterable argument is empty"))
        }
    }
    Ok(item)
}

/// Whether a result holds an item, and that item, which is zero otherwise.
fn unwrap(c: &mut Composer<'_, '_>, result: &Value) -> Composed<(Value, Value)> {
    let (is_found, tuple) =
        (c.call(names::IS_NOT, &[result, &Value::none()])?, c.call(names::PRESENT, &[result])?);
    Ok((is_found, c.members(&tuple)?.swap_remove(0)))
}

/// The reduction of a consumer, its name and its result.
fn open(c: &mut Composer<'_, '_>, consumer: &Value) -> Composed<(Reduction, Value, Value)> {
    let [name, result] = exactly(&c.members(consumer)?)?;
    let known = REDUCTIONS.iter().find(|(own, _)| Some(*own) == name.operand().as_str());
    let (_, reduction) =
        known.ok_or_else(|| Rejection::Mismatch("consumer", consumer.ty.clone()))?;
    Ok((*reduction, name, result))
}

fn feed(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [consumer, item] = exactly(arguments)?;
    let (reduction, name, result) = open(c, &consumer)?;
    let result = match reduction {
        Reduction::Fold(operator) => c.call(operator, &[&result, &item])?,
        Reduction::Search(_) => c.call(names::BOOL, &[&item])?,
        Reduction::Append => c.call(names::APPEND, &[&result, &item]).map(|_| result)?,
        Reduction::Extreme(function) if !result.ty.is_none() => {
            let (has_best, best) = unwrap(c, &result)?;
            let best = c.select(&has_best, &best, &item)?;
            let best = c.call(function, &[&best, &item])?;
            c.tuple(&[best])?
        }
        Reduction::Extreme(_) | Reduction::First => c.tuple(&[item])?,
    };
    c.tuple(&[name, result])
}
