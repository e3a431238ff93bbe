//! Python's operators on numbers, and the in-place operators on anything.

use treadle_core::prelude::*;

use super::Number;
use super::NumberType::{Bool, U64};
use super::formula::{Outcome, binary, define, exactly, unary};

/// The comparison operators.
pub const RELATIONS: [(&str, Relation); 6] = [
    ("operator.eq", Relation::Eq),
    ("operator.ne", Relation::Ne),
    ("operator.lt", Relation::Lt),
    ("operator.le", Relation::Le),
    ("operator.gt", Relation::Gt),
    ("operator.ge", Relation::Ge),
];

/// The operators that have an in-place form.
const ASSIGNING: &str = "add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor";

/// Functions of the `operator` module that are others under a second name.
const ALIASES: [(&str, &str); 5] = [
    ("operator.abs", "abs"),
    ("operator.truth", names::BOOL),
    ("operator.inv", "operator.invert"),
    ("operator.concat", "operator.add"),
    ("operator.iconcat", "operator.iadd"),
];

type Binary = for<'s> fn(Number<'s>, Number<'s>) -> Number<'s>;

pub(super) fn install(registry: &mut Registry) {
    install_arithmetic(registry);
    install_bitwise(registry);
    for (function, relation) in RELATIONS {
        binary(registry, &[function], move |a, b| {
            if !matches!(relation, Relation::Eq | Relation::Ne) {
                a.require_real().and(b.require_real())?;
            }
            Ok(a.compare_mixed(relation, b))
        });
    }
    for name in ASSIGNING.split(' ') {
        let assigning = format!("operator.i{}", name.trim_end_matches('_'));
        let plain = Constant::symbol(&format!("operator.{name}"));
        registry.template([&assigning], &assigning, move |query| {
            crate::ListType::refuse_in_place(&query.exactly::<2>()?[0].ty)?;
            Ok(Signature::forward(plain.clone()).fallback())
        });
    }
    for (alias, function) in ALIASES {
        registry.constant(alias, Constant::symbol(function));
    }
}

fn install_arithmetic(registry: &mut Registry) {
    let ring: [(_, Binary); 3] = [
        ("operator.add", |a, b| a + b),
        ("operator.sub", |a, b| a - b),
        ("operator.mul", |a, b| a * b),
    ];
    for (function, operation) in ring {
        binary(registry, &[function], move |a, b| {
            let [a, b] = Number::widened([a, b]);
            Ok(operation(a, b))
        });
    }
    binary(registry, &["operator.truediv"], |a, b| {
        let [a, b] = Number::inexact([a, b]);
        Ok(a / nonzero(b))
    });
    binary(registry, &["operator.floordiv"], |a, b| Ok(divmod(a, b)?.0));
    binary(registry, &["operator.mod"], |a, b| Ok(divmod(a, b)?.1));
    define(registry, &["divmod"], |arguments| {
        let [a, b] = exactly(arguments)?;
        divmod(a, b).map(|(quotient, rest)| vec![quotient, rest])
    });
    binary(registry, &["operator.pow", "pow"], power);
    unary(registry, &["operator.neg"], |x| {
        // As in Numba, an unsigned integer wraps at its own width, here and under `~`.
        let wide = x.ty.widened();
        Ok(if wide == U64 { (-x).cast(wide) } else { -x.cast(wide) })
    });
    unary(registry, &["operator.pos"], |x| Ok(x.cast(x.ty.widened())));
}

fn install_bitwise(registry: &mut Registry) {
    let logical: [(_, Binary); 3] = [
        ("operator.and_", |a, b| a & b),
        ("operator.or_", |a, b| a | b),
        ("operator.xor", |a, b| a ^ b),
    ];
    for (function, operation) in logical {
        binary(registry, &[function], move |a, b| {
            let both = [a.require_whole()?, b.require_whole()?];
            let [a, b] = if (a.ty, b.ty) == (Bool, Bool) { both } else { Number::widened(both) };
            Ok(operation(a, b))
        });
    }
    let shifts: [(_, Binary); 2] =
        [("operator.lshift", |a, b| a << b), ("operator.rshift", |a, b| a >> b)];
    for (function, operation) in shifts {
        binary(registry, &[function], move |a, count| {
            let ty = a.require_whole()?.ty.widened();
            Ok(operation(a.cast(ty), count.require_whole()?.cast(ty)))
        });
    }
    unary(registry, &["operator.invert"], |x| {
        Ok(if x.require_whole()?.ty == Bool { !x } else { (!x).cast(x.ty.widened()) })
    });
    unary(registry, &["operator.index"], |x| x.require_whole());
}

/// A divisor, checked if the kernel is being debugged, unless `fastmath` frees floats from that.
fn nonzero(divisor: Number<'_>) -> Number<'_> {
    if divisor.option(|options| options.debug && (divisor.ty.is_whole() || !options.fastmath)) {
        divisor.eq(0).raises("ZeroDivisionError", "division by zero");
    }
    divisor
}

fn divmod<'s>(a: Number<'s>, b: Number<'s>) -> Result<(Number<'s>, Number<'s>), Rejection> {
    let [a, b] = Number::widened([a.require_real()?, b.require_real()?]);
    Ok(a.divmod(nonzero(b)))
}

/// A float keeps its type under an integer exponent.
fn power<'s>(base: Number<'s>, exponent: Number<'s>) -> Outcome<'s> {
    if base.ty.is_float() && exponent.ty.is_whole() {
        return Ok(base.pow(exponent));
    }
    let [base, widened] = Number::widened([base, exponent]);
    if base.ty.is_whole() {
        nonzero(base.unless(exponent.ge(0), 1));
        return Ok(base.pow(exponent));
    }
    Ok(base.pow(if exponent.ty.is_whole() { exponent } else { widened }))
}
