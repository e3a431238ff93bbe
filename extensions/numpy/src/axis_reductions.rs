//! `axis`, `dtype` and `keepdims` for the [reductions](crate::reductions) of a whole array.

use treadle_builtins::{NumberType, TupleType};
use treadle_core::prelude::*;

use crate::routine::{Context, Expr, Outcome, Reduction, define_if};

pub(crate) fn install(registry: &mut Registry) {
    for name in ["sum", "prod", "mean", "nansum", "nanprod", "nanmean"] {
        let parameters = "a, axis=None, dtype=None, out=None, keepdims=False";
        define_if(registry, &names(name), parameters, applies, move |r, all| {
            reduce(r, name, all, &[])
        });
    }
    for name in ["var", "std", "nanvar", "nanstd"] {
        let parameters = "a, axis=None, dtype=None, out=None, ddof=0, keepdims=False";
        define_if(registry, &names(name), parameters, applies, move |r, all| {
            let ([a, axis, dtype, out, ddof, keepdims], none) = (all, r.none());
            reduce(r, name, [a, axis, dtype, out, keepdims], &[none, none, none, ddof])
        });
    }
    for name in NEED_AN_ELEMENT.into_iter().chain(["any", "all", "count_nonzero"]) {
        let parameters = "a, axis=None, out=None, keepdims=False";
        define_if(registry, &names(name), parameters, applies, move |r, [a, axis, out, keep]| {
            if name.contains("arg") && axis.ty().is::<TupleType>() {
                reject!("takes one axis, not a tuple");
            }
            reduce(r, name, [a, axis, r.none(), out, keep], &[])
        });
    }
}

/// The reductions that have no result for an empty array.
const NEED_AN_ELEMENT: [&str; 9] =
    ["min", "max", "argmin", "argmax", "nanmin", "nanmax", "nanargmin", "nanargmax", "ptp"];

fn names(name: &str) -> String {
    let method = if name.starts_with("nan") { String::new() } else { keys::method(name) };
    format!("numpy.{name} {method}").trim_end().into()
}

/// An array alone is left to the reduction of a whole array, as are the calls that this module
/// makes of `var` and `std`.
fn applies(arguments: &[Operand]) -> bool {
    match arguments {
        [only] => only.ty.is::<TupleType>(),
        [_, axis, dtype, out, _] => ![axis, dtype, out].iter().all(|other| other.ty.is_none()),
        _ => true,
    }
}

fn reduce<'r>(
    r: &'r Context<'r>,
    name: &str,
    [a, axis, dtype, out, keepdims]: [Expr<'r>; 5],
    others: &[Expr<'r>],
) -> Outcome<'r> {
    if !out.is_none() {
        reject!("takes no out; assign the result, as in out[:] = a.sum(axis=0)");
    }
    let array = a.array()?;
    let element = dtype.dtype_or(array.element().clone())?;
    let reduction = Reduction::new(&array, axis, keepdims)?;
    if NEED_AN_ELEMENT.contains(&name) {
        let problem = "an axis of size zero has no least or greatest element";
        r.require(r.size(reduction.part_shape()).gt(0), problem, &[]);
    }
    // Sums and means already accumulate in the widest type of their kind, but for `float32`.
    let widens = NumberType::of(array.element()).is_some_and(|own| own.widened().ty() == element);
    let converts = element != *array.element() && !widens;
    let function = format!("numpy.{name}");
    Ok(reduction.run(|part| {
        let part = if converts { part.copy_as(&element) } else { part };
        let result = r.call(&function, &[&[part.expr()], others].concat());
        if dtype.is_none() { result } else { result.cast(&element) }
    }))
}
