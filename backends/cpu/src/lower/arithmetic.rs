//! Arithmetic that a GPU finishes quietly where the host would trap or give anything.

use treadle_core::draft::{Effects, GenericOp, Op, OpKind, Register, Registers, Writer};
use treadle_runtime::Scalar;
use treadle_runtime::size::{FloatOp, IntOp, Relation, Sign};

/// Writes an op again, made safe if it needs to be.
pub fn lower(writer: &mut Writer, op: &Op) -> Registers {
    let (Some(result), operands) = (op.results.first(), &op.operands[..]) else {
        return writer.push_copy(op);
    };
    match (&op.kind, operands) {
        (OpKind::Convert(sign), &[value])
            if value.scalar().is_float() && result.scalar().is_integer() =>
        {
            Registers::from_slice(&[saturate(writer, value, *sign, result.scalar())])
        }
        (&OpKind::Float(op), _) => Registers::from_slice(&[float_op(writer, op, operands)]),
        (kind, &[dividend, divisor])
            if divisor.scalar().is_integer()
                && let Some(sign) = division_sign(kind) =>
        {
            let divisor = harmless_divisor(writer, dividend, divisor, sign);
            writer.push(kind.clone(), &[dividend, divisor], &[result.scalar()])
        }
        _ => writer.push_copy(op),
    }
}

/// Float arithmetic. On x86, LLVM 22's `minimumnum` and `maximumnum` give a NaN operand as the result
/// if the other is known to be a number, so they are written as selections. A `float16` fused
/// multiply-add is done in doubles, since rounding to `float32` on the way can change its result.
pub fn float_op(writer: &mut Writer, op: FloatOp, operands: &[Register]) -> Register {
    let (relation, a, b) = match (op, operands) {
        (FloatOp::Min, &[a, b]) => (Relation::Lt, a, b),
        (FloatOp::Max, &[a, b]) => (Relation::Gt, a, b),
        (FloatOp::MulAdd, &[a, b, c]) if a.scalar() == Scalar::F16 => {
            let doubles = [a, b, c].map(|half| writer.cast(half, Sign::Signed, Scalar::F64));
            let result = writer.float(op, &doubles);
            return writer.cast(result, Sign::Signed, Scalar::F16);
        }
        _ => return writer.float(op, operands),
    };
    let (is_better, is_nan) = (writer.compare(relation, b, a), writer.compare(Relation::Ne, a, a));
    let better = writer.select(is_better, b, a);
    writer.select(is_nan, b, better)
}

fn division_sign(kind: &OpKind) -> Option<Sign> {
    match kind {
        OpKind::Int(IntOp::DivSigned | IntOp::RemSigned, _) => Some(Sign::Signed),
        OpKind::Int(IntOp::DivUnsigned | IntOp::RemUnsigned, _) => Some(Sign::Unsigned),
        OpKind::Generic(generic) => match &*generic.name {
            "arith.divsi" | "arith.remsi" | "llvm.sdiv" | "llvm.srem" => Some(Sign::Signed),
            "arith.divui" | "arith.remui" | "llvm.udiv" | "llvm.urem" => Some(Sign::Unsigned),
            _ => None,
        },
        _ => None,
    }
}

/// One, where the division would raise `SIGFPE`. The least integer over -1 then wraps as it should.
fn harmless_divisor(
    writer: &mut Writer,
    dividend: Register,
    divisor: Register,
    sign: Sign,
) -> Register {
    let scalar = divisor.scalar();
    if divisor.as_int().is_some_and(|known| known != 0 && known != -1) {
        return divisor;
    }
    let mut traps = writer.compare(Relation::Eq, divisor, 0);
    if sign == Sign::Signed {
        let least = Register::from_bits(scalar, 1 << (scalar.bits() - 1));
        let is_least = writer.compare(Relation::Eq, dividend, least);
        let negates = writer.compare(Relation::Eq, divisor, -1);
        let overflows = writer.and(is_least, negates);
        traps = writer.or(traps, overflows);
    }
    writer.select(traps, Register::int(scalar, 1), divisor)
}

/// Converts a float to the nearest integer of a type, towards zero, as a GPU does: a narrow
/// integer is the low bits of an `int32`, and NaN gives zero, or the top bit alone if either type
/// has 64 bits.
pub fn saturate(writer: &mut Writer, value: Register, sign: Sign, to: Scalar) -> Register {
    let (wide, wide_sign) = if to.bits() < 32 { (Scalar::I32, Sign::Signed) } else { (to, sign) };
    let name = if wide_sign == Sign::Signed { "fptosi" } else { "fptoui" };
    let name = format!("{name}.sat.i{}.f{}", wide.bits(), value.scalar().bits());
    let mut saturated = intrinsic(writer, &name, &[value], wide);
    if wide.bits().max(value.scalar().bits()) == 64 {
        let is_nan = writer.compare(Relation::Ne, value, value);
        saturated =
            writer.select(is_nan, Register::from_bits(wide, 1 << (wide.bits() - 1)), saturated);
    }
    writer.cast(saturated, sign, to)
}

/// Calls a pure LLVM intrinsic, named without `llvm.`.
pub fn intrinsic(writer: &mut Writer, name: &str, operands: &[Register], to: Scalar) -> Register {
    let call = GenericOp::intrinsic(&format!("llvm.{name}"), operands.len());
    writer.generic(call.result(to).effects(Effects::Pure), operands)[0]
}
