//! Generator expressions, as the argument of a function that consumes them at once.
//!
//! The front end makes a generator into a function that loops and [feeds](names::FEED) each item to
//! a *consumer*. A consumer here is a tuple: the name of a [`Reduction`], its result so far, and
//! a member that only [`picking`] and [`totals`] use. So `sum(x * x for x in a)` is one loop with no
//! memory, and `any` stops at the first true item.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::Composer;
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_core::prelude::*;

use crate::{picking, totals};

/// Generator expressions, the keywords of `min` and `max`, and `sum` of arrays.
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
    /// Keeps the better by `min` or `max`. [`picking`] describes the result.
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
                (Reduction::Search(true), [_, result, _]) => Ok(result),
                (Reduction::Search(false), [_, result, _]) => c.call("operator.not_", &[&result]),
                (Reduction::First, _) => c.constant(Constant::Bool(true)),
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
    for function in ["any", "all"] {
        composite::define(
            registry,
            &[function],
            &format!("generator.{function}"),
            move |c, arguments| {
                let ([generator], start) =
                    (exactly(arguments)?, c.constant(Constant::Bool(function == "all"))?);
                reduce(c, &generator, function, start)
            },
        );
    }
    picking::install(registry);
    totals::install(registry);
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
fn reduce(c: &mut Composer<'_, '_>, generator: &Value, reduction: &str, start: Value) -> Composed {
    generator.ty.require::<GeneratorType>()?;
    consume(c, generator, reduction, [start, Value::none()]).map(|[result, _]| result)
}

/// Feeds a consumer the items of a generator, or all those of another iterable, and gives its last
/// two members.
pub(crate) fn consume(
    c: &mut Composer<'_, '_>,
    items: &Value,
    reduction: &str,
    [start, extra]: [Value; 2],
) -> Composed<[Value; 2]> {
    let name = c.constant(Constant::Str(reduction.into()))?;
    let consumer = c.tuple(&[name, start, extra])?;
    let consumer = if items.ty.is::<GeneratorType>() {
        let [function, iterator] = exactly(&c.members(items)?)?;
        c.call_value(&function, &[iterator, consumer])?
    } else {
        c.fold(items, consumer, |c, consumer, item| feed(c, &[consumer, item]))?
    };
    let (_, [_, result, extra]) = open(c, &consumer)?;
    Ok([result, extra])
}

/// Appends the items of a generator to a list.
pub(crate) fn extend(c: &mut Composer<'_, '_>, list: &Value, generator: &Value) -> Composed {
    reduce(c, generator, "extend", list.clone()).map(|_| Value::none())
}

/// Whether a result holds a tuple, and that tuple, which is zero otherwise.
pub(crate) fn unwrap(c: &mut Composer<'_, '_>, result: &Value) -> Composed<(Value, Value)> {
    Ok((c.call(names::IS_NOT, &[result, &Value::none()])?, c.call(names::PRESENT, &[result])?))
}

/// The reduction of a consumer, and its members.
fn open(c: &mut Composer<'_, '_>, consumer: &Value) -> Composed<(Reduction, [Value; 3])> {
    let [name, result, extra] = exactly(&c.members(consumer)?)?;
    let known = REDUCTIONS.iter().find(|(own, _)| Some(*own) == name.operand().as_str());
    let (_, reduction) =
        known.ok_or_else(|| Rejection::Mismatch("consumer", consumer.ty.clone()))?;
    Ok((*reduction, [name, result, extra]))
}

fn feed(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [consumer, item] = exactly(arguments)?;
    let (reduction, [name, result, extra]) = open(c, &consumer)?;
    let result = match reduction {
        Reduction::Fold(operator) => {
            let [result, apart] = totals::add_item(c, operator, [result, extra], item)?;
            return c.tuple(&[name, result, apart]);
        }
        Reduction::Search(_) => c.call(names::BOOL, &[&item])?,
        Reduction::Append => c.call(names::APPEND, &[&result, &item]).map(|_| result)?,
        Reduction::Extreme(function) => picking::keep_better(c, function, [&result, &extra], item)?,
        Reduction::First => c.tuple(&[item])?,
    };
    c.tuple(&[name, result, extra])
}
