//! Functions that are one instruction, or nearly: counting bits, `fma`, `cbrt` and `selp`.

use treadle_builtins::NumberType::{self, *};
use treadle_core::prelude::*;

use crate::operands::integer;

/// `cuda.popc`, `clz`, `ffs`, `brev`, `fma`, `cbrt` and `selp`.
pub static INTRINSICS: Extension =
    Extension { name: "intrinsics", version: crate::VERSION, requires: &["numbers"], install };

inventory::submit!(&INTRINSICS);

fn install(registry: &mut Registry) {
    let same_integer = |query: &Query<'_>| Ok(Signature::returning(only_integer(query)?.ty()));
    registry.define(["cuda.popc"], "cuda.popc", same_integer, |b, call| {
        call.returns([bit_intrinsic(b, "ctpop", &[call[0].register()])])
    });
    registry.define(["cuda.clz"], "cuda.clz", same_integer, |b, call| {
        call.returns([count_zeros(b, "ctlz", call[0].register())])
    });
    let position = |query: &Query<'_>| only_integer(query).map(|_| Signature::returning(U32.ty()));
    registry.define(["cuda.ffs"], "cuda.ffs", position, first_set);
    registry.define(["cuda.brev"], "cuda.brev", type_reverse, |b, call| {
        call.returns([bit_intrinsic(b, "bitreverse", &[call[0].register()])])
    });
    registry.define(["cuda.fma"], "cuda.fma", same_floats::<3>, |b, call| {
        call.returns([b.float(FloatOp::MulAdd, &[0, 1, 2].map(|index| call[index].register()))])
    });
    registry.define(["cuda.cbrt"], "cuda.cbrt", same_floats::<1>, |b, call| {
        let x = call[0].register();
        let name = if x.scalar() == Scalar::F32 { "cbrtf" } else { "cbrt" };
        call.returns([b.library(name, &[x], x.scalar())])
    });
    registry.define(["cuda.selp"], "cuda.selp", type_select, |b, call| {
        let condition = b.truth(&call[0])?;
        Ok(b.select_value(condition, &call[1], &call[2]))
    });
}

fn only_integer(query: &Query<'_>) -> Result<NumberType, Rejection> {
    integer(&query.exactly::<1>()?[0], "argument")
}

fn bit_intrinsic(b: &mut Builder<'_>, name: &str, operands: &[Register]) -> Register {
    let scalar = operands[0].scalar();
    let call = GenericOp::intrinsic(&format!("llvm.{name}.i{}", scalar.bits()), operands.len());
    b.generic(call.result(scalar).effects(Effects::Pure), operands)[0]
}

fn count_zeros(b: &mut Builder<'_>, name: &str, bits: Register) -> Register {
    let undefined_for_zero = false;
    bit_intrinsic(b, name, &[bits, undefined_for_zero.into()])
}

/// The lowest set bit counts as 1, and none as 0.
fn first_set(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let bits = call[0].register();
    let below = count_zeros(b, "cttz", bits);
    let below = b.cast(below, Sign::Unsigned, Scalar::I32);
    let (any, position) = (b.compare(Relation::Ne, bits, 0), b.add(below, 1));
    call.returns([b.select(any, position, 0)])
}

fn type_reverse(query: &Query<'_>) -> Resolved {
    let word = if only_integer(query)?.scalar() == Scalar::I64 { U64 } else { U32 };
    Ok(Signature::returning(word.ty()).parameters([word.ty()]))
}

/// All `N` arguments and the result are `float32` if that holds them, and else `float64`.
fn same_floats<const N: usize>(query: &Query<'_>) -> Resolved {
    let mut float = F32;
    for argument in query.exactly::<N>()? {
        float = float.promote(*argument.require()?);
    }
    if float.is_complex() {
        reject!("takes real numbers, not {float}");
    }
    Ok(Signature::returning(float.ty()).parameters(vec![float.ty(); N]))
}

fn type_select(query: &Query<'_>) -> Resolved {
    let [condition, yes, no] = query.exactly()?;
    condition.require::<NumberType>()?;
    let result = yes.require::<NumberType>()?.promote(*no.require()?).ty();
    let parameters = [condition.ty.clone(), result.clone(), result.clone()];
    Ok(Signature::returning(result).parameters(parameters))
}
