//! Binds the arguments of a call to a routine's parameters, by Python's rules.
//!
//! [`Declared::keywords`](treadle_core::Declared::keywords) gives `None` for what is left out, but
//! NumPy tells `sort(a)` from `sort(a, axis=None)`.

use treadle_core::prelude::*;

use super::{Context, Expr};

/// One value for each parameter. `keywords` names the last arguments.
pub(super) fn bind<'r>(
    r: &'r Context<'r>,
    parameters: &str,
    arguments: &[Expr<'r>],
    keywords: &[Name],
) -> Result<Vec<Expr<'r>>, Rejection> {
    let (positional, named) = arguments.split_at(arguments.len() - keywords.len());
    let (mut remaining, mut unused) = (positional.iter().copied(), keywords.to_vec());
    let (mut bound, mut is_keyword_only, mut missing) = (vec![], false, None);
    for parameter in parameters.split(", ") {
        if let Some(name) = parameter.strip_prefix('*') {
            if !name.is_empty() {
                bound.push(r.tuple(&remaining.by_ref().collect::<Vec<_>>()));
            }
            is_keyword_only = true;
            continue;
        }
        let (name, default) = parameter.split_once('=').unwrap_or((parameter, ""));
        let by_position = if is_keyword_only { None } else { remaining.next() };
        let by_name = keywords.iter().position(|keyword| &**keyword == name).map(|i| named[i]);
        unused.retain(|keyword| &**keyword != name);
        match (by_position, by_name) {
            (Some(_), Some(_)) => reject!("got two values for '{name}'"),
            (Some(given), None) | (None, Some(given)) => bound.push(given),
            (None, None) if default.is_empty() => missing = missing.or(Some(name)),
            (None, None) => bound.push(r.constant(literal(default))),
        }
    }
    match (unused.first(), missing) {
        (Some(keyword), _) => reject!("takes ({parameters}), and no keyword argument '{keyword}'"),
        (_, Some(name)) => reject!("is missing the argument '{name}'"),
        _ if remaining.len() > 0 => {
            reject!("takes ({parameters}), not {} positional arguments", positional.len())
        }
        _ => Ok(bound),
    }
}

fn literal(text: &str) -> Constant {
    match text {
        "None" => Constant::None,
        "True" | "False" => Constant::Bool(text == "True"),
        _ if let Ok(integer) = text.parse() => Constant::Int(integer),
        _ if let Ok(float) = text.parse() => Constant::Float(float),
        _ => Constant::Str(text.trim_matches('\'').into()),
    }
}
