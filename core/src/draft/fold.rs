//! Folds constants and identities as ops are written, so that lowerings can see constant sizes.

use treadle_runtime::Scalar;
use treadle_runtime::size::{IntOp, Relation, Sign};

use super::{OpKind, Register, Writer};

impl Writer {
    /// A register that already holds what the op would compute.
    pub(super) fn fold(
        &mut self,
        kind: &OpKind,
        operands: &[Register],
        to: Scalar,
    ) -> Option<Register> {
        match (kind, operands) {
            (OpKind::Int(op, _), &[a, b]) => self.fold_int(*op, a, b),
            (OpKind::Float(op), _) => {
                let values: Option<Vec<_>> = operands.iter().map(|r| r.as_float()).collect();
                Some(Register::float(to, op.apply_in(to, &values?)?))
            }
            (OpKind::Compare(relation, sign), &[a, b]) => fold_compare(*relation, *sign, a, b),
            (OpKind::Convert(sign), &[value]) => self.fold_convert(*sign, value, to),
            (OpKind::Bitcast, &[value]) if value.scalar() == to => Some(value),
            (OpKind::Bitcast, &[value]) => Some(Register::from_bits(to, value.bits()?)),
            (OpKind::Select, &[_, a, b]) if a == b => Some(a),
            (OpKind::Select, &[condition, a, b]) => {
                Some(if condition.bits()? == 0 { b } else { a })
            }
            (OpKind::Offset(step), &[pointer, index]) => {
                (*step == 0 || index.bits() == Some(0)).then_some(pointer)
            }
            (OpKind::Within, &[value, ..]) => value.bits().map(|_| value),
            _ => None,
        }
    }

    fn fold_int(&self, op: IntOp, a: Register, b: Register) -> Option<Register> {
        use IntOp::*;
        let scalar = a.scalar();
        if let Some((a, b)) = a.bits().zip(b.bits()) {
            return Some(Register::from_bits(scalar, op.apply(scalar, a, b)?));
        }
        let commutes = matches!(op, Add | Mul | And | Or | Xor);
        let (a, b) = if commutes && a.bits().is_some() { (b, a) } else { (a, b) };
        let [zero, one, ones] = [0, 1, -1].map(|value| Register::int(scalar, value));
        match op {
            Add | Sub | Or | Xor | Shl | ShrSigned | ShrUnsigned if b == zero => Some(a),
            Mul | DivSigned | DivUnsigned | FloorDiv if b == one => Some(a),
            RemSigned | RemUnsigned | FloorMod if b == one => Some(zero),
            Mul | And if b == zero => Some(zero),
            And if b == ones => Some(a),
            Or if b == ones => Some(ones),
            And | Or | MinSigned | MaxSigned | MinUnsigned | MaxUnsigned if a == b => Some(a),
            Sub | Xor if a == b => Some(zero),
            Sub => match self.definitions.get(&a)? {
                (OpKind::Int(Add, _), terms) if terms[0] == b => Some(terms[1]),
                (OpKind::Int(Add, _), terms) if terms[1] == b => Some(terms[0]),
                _ => None,
            },
            _ => None,
        }
    }

    fn fold_convert(&mut self, sign: Sign, value: Register, to: Scalar) -> Option<Register> {
        let from = value.scalar();
        if from == to {
            return Some(value);
        }
        if let Some(float) = value.as_float() {
            let whole = Register::from_bits(to, float as i128 as u64);
            let exact = to.is_integer()
                && !float.is_nan()
                && number(whole, sign) == Some(float.trunc() as i128);
            return if to.is_float() {
                Some(Register::float(to, float))
            } else {
                exact.then_some(whole)
            };
        }
        if let Some(whole) = number(value, sign) {
            return Some(match to {
                Scalar::F32 => Register::float(to, (whole as f32).into()),
                Scalar::F16 | Scalar::F64 => Register::float(to, whole as f64),
                _ => Register::from_bits(to, whole as u64),
            });
        }
        // A conversion of a widened integer is a conversion of the integer itself.
        let (OpKind::Convert(widening), source) = self.definitions.get(&value)? else {
            return None;
        };
        let (widening, source) = (*widening, source[0]);
        let integers = [source.scalar(), from, to].into_iter().all(Scalar::is_integer);
        let keeps_sign = to.bits() < from.bits() || widening == sign || widening == Sign::Unsigned;
        (integers && source.scalar().bits() < from.bits() && keeps_sign)
            .then(|| self.cast(source, widening, to))
    }
}

/// The value of a constant that is not a float.
fn number(register: Register, sign: Sign) -> Option<i128> {
    let bits = register.bits().filter(|_| !register.scalar().is_float())?;
    Some(if sign == Sign::Signed { register.scalar().signed(bits).into() } else { bits.into() })
}

fn fold_compare(relation: Relation, sign: Sign, a: Register, b: Register) -> Option<Register> {
    let holds = if a.scalar().is_float() {
        relation.holds(a.as_float()?, b.as_float()?)
    } else if a == b {
        relation.holds(0, 0)
    } else {
        relation.holds(number(a, sign)?, number(b, sign)?)
    };
    Some(holds.into())
}
