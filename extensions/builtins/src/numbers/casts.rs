//! The names of the number types, casts, implicit conversions and unification.

use treadle_core::prelude::*;

use super::Number;
use super::NumberType::{self, *};
use super::formula::{self, Outcomes, required};

/// Each type's other names in Numba, and then in NumPy.
const ALIASES: [(NumberType, &str, &str); 14] = [
    (Bool, "boolean bool_ b1", "bool_"),
    (I8, "i1 char", "byte"),
    (I16, "i2 short", "short"),
    (I32, "i4 intc", "intc"),
    (I64, "i8 int_ intp long_ longlong ssize_t", "int_ intp long longlong"),
    (U8, "u1 byte uchar", "ubyte"),
    (U16, "u2 ushort", "ushort"),
    (U32, "u4 uintc", "uintc"),
    (U64, "u8 uint uintp ulong ulonglong size_t", "uint uintp ulong ulonglong"),
    (F16, "f2", "half"),
    (F32, "f4 float_", "single"),
    (F64, "f8 double", "double"),
    (C64, "c8", "csingle"),
    (C128, "c16", "cdouble"),
];

pub(super) fn install(registry: &mut Registry) {
    for (ty, numba, numpy) in ALIASES {
        let (own, class) = (ty.to_string(), ty.ty().to_constant());
        for (module, aliases) in [("treadle", numba), ("treadle.types", numba), ("numpy", numpy)] {
            for name in aliases.split(' ').chain([own.as_str()]) {
                registry.constant(&format!("{module}.{name}"), class.clone());
            }
        }
    }
    registry.conversion(
        "number.convert",
        |_, from, to| conversion(NumberType::of(from)?, NumberType::of(to)?),
        lower_cast,
    );
    registry.unification(|typing, a, b| {
        let types = [NumberType::of(a)?, NumberType::of(b)?];
        let unified = types[0].promote(types[1]);
        warn_if_integers_become_floats(typing, &types, unified);
        Some(unified.ty())
    });
    registry.adaptation(|typing, constant, other| {
        let literal = NumberType::of_literal(constant).filter(|_| typing.options.weak_literals)?;
        let is_negative = constant.as_int().is_some_and(i128::is_negative);
        Some(literal.beside(NumberType::of(other)?, is_negative).ty())
    });
    registry.define([keys::CALL], "number.cast", type_cast, lower_cast);
    registry.define([keys::method("view")], "number.view", type_view, |b, call| {
        call.returns([b.bitcast(call[0].register(), call.result.require::<NumberType>()?.scalar())])
    });
}

/// No integer type holds both `uint64` and a signed type, so where they meet they become `float64`.
pub(super) fn warn_if_integers_become_floats(
    typing: &Typing<'_>,
    types: &[NumberType],
    common: NumberType,
) {
    if common == F64 && types.iter().all(|ty| ty.is_whole()) {
        typing.warn(
            "uint64 meets a signed integer and becomes float64, which holds only 53 bits; \
             cast the signed operands and the literals with uint64(...), or the other with int64(...)",
        );
    }
}

fn conversion(from: NumberType, to: NumberType) -> Option<Conversion> {
    let kind = |ty: NumberType| std::mem::discriminant(&ty.dtype());
    match from.fits_in(to) {
        true if kind(from) == kind(to) => Some(Conversion::Promotion),
        true => Some(Conversion::Safe),
        false => {
            (!from.is_complex() || to.is_complex() || to == Bool).then_some(Conversion::Unsafe)
        }
    }
}

/// `T(x)`, and `T(real, imag)` for a complex type.
fn cast<'s>(to: NumberType, arguments: &[Option<Number<'s>>]) -> Outcomes<'s> {
    Ok(vec![match required(arguments)?[..] {
        [x] if conversion(x.ty, to).is_some() => x.cast(to),
        [x] => reject!("{} does not convert to {to}; take its .real or its abs()", x.ty),
        [real, imag] if to.is_complex() => {
            let part = |x: Number<'s>| x.require_real().map(|x| x.cast(to.real()));
            Number::complex(part(real)?, part(imag)?)
        }
        _ => return Err(Rejection::Arity(1, arguments.len())),
    }])
}

fn type_cast(query: &Query<'_>) -> Resolved {
    let [class, arguments @ ..] = query.arguments else { return Err(Rejection::Arity(1, 0)) };
    let to = *class.require::<ClassType>()?.0.require::<NumberType>()?;
    if let [other] = arguments
        && !other.ty.is::<NumberType>()
    {
        let signature = Signature::argument(1).parameters([class.ty.clone(), to.ty()]);
        return Ok(signature.fallback());
    }
    arguments.iter().try_for_each(|argument| argument.require::<NumberType>().map(drop))?;
    let result = formula::rehearse(query.typing, arguments, |numbers| cast(to, numbers))?;
    // What a cast gives must not pass for a literal where that would decide a type.
    let is_weak = !to.is_whole() || query.typing.options.weak_literals;
    let is_hidden = is_weak && NumberType::of_literal(&result).is_some();
    let known = result.constant.filter(|_| !is_hidden);
    Ok(Signature::returning(to.ty()).selecting(1..query.arguments.len()).known(known))
}

fn lower_cast(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let to = *call.result.require()?;
    formula::lower(b, call, |numbers| cast(to, numbers))
}

fn type_view(query: &Query<'_>) -> Resolved {
    let [value, class] = query.exactly()?;
    let from = *value.require::<NumberType>()?;
    let to = *class.require::<ClassType>()?.0.require::<NumberType>()?;
    if from.is_complex() || to.is_complex() || from.scalar().bits() != to.scalar().bits() {
        reject!("{from} cannot be viewed as {to}: both must be real and of one width");
    }
    Ok(Signature::returning(to.ty()))
}
