//! The ops that compute with numbers.

use treadle_runtime::Scalar;
use treadle_runtime::size::{FloatOp, IntOp, Relation, Sign};

use super::{IntoRegister, NoWrap, OpKind, Register, Writer};

impl Writer {
    /// Integer arithmetic, which wraps.
    pub fn int(&mut self, op: IntOp, a: Register, b: impl IntoRegister) -> Register {
        self.int_with(op, NoWrap::default(), a, b.like(a.scalar()))
    }

    /// Integer arithmetic that the caller knows not to overflow as signed, such as on an index.
    pub fn int_exact(&mut self, op: IntOp, a: Register, b: impl IntoRegister) -> Register {
        self.int_with(op, NoWrap { signed: true, unsigned: false }, a, b.like(a.scalar()))
    }

    fn int_with(&mut self, op: IntOp, no_wrap: NoWrap, a: Register, b: Register) -> Register {
        self.require(
            a.scalar() == b.scalar() && a.scalar().is_integer(),
            "integer arithmetic",
            &[a, b],
        );
        self.push_one(OpKind::Int(op, no_wrap), &[a, b], a.scalar())
    }

    /// Float arithmetic.
    pub fn float(&mut self, op: FloatOp, operands: &[Register]) -> Register {
        let scalar = operands.first().map_or(Scalar::F64, |first| first.scalar());
        let alike = scalar.is_float() && operands.iter().all(|operand| operand.scalar() == scalar);
        self.require(alike && operands.len() == op.arity(), "float arithmetic", operands);
        self.push_one(OpKind::Float(op), operands, scalar)
    }

    fn arithmetic(&mut self, ops: (IntOp, FloatOp), a: Register, b: Register) -> Register {
        if a.scalar().is_float() { self.float(ops.1, &[a, b]) } else { self.int(ops.0, a, b) }
    }

    /// `a + b`, of integers or of floats.
    pub fn add(&mut self, a: Register, b: impl IntoRegister) -> Register {
        self.arithmetic((IntOp::Add, FloatOp::Add), a, b.like(a.scalar()))
    }

    /// `a - b`, of integers or of floats.
    pub fn sub(&mut self, a: Register, b: impl IntoRegister) -> Register {
        self.arithmetic((IntOp::Sub, FloatOp::Sub), a, b.like(a.scalar()))
    }

    /// `a * b`, of integers or of floats.
    pub fn mul(&mut self, a: Register, b: impl IntoRegister) -> Register {
        self.arithmetic((IntOp::Mul, FloatOp::Mul), a, b.like(a.scalar()))
    }

    /// The product of two 64-bit sizes, and whether it may be too large for any array: it is if it
    /// reaches 2^62. Neither is checked for being negative.
    pub fn multiply_sizes(&mut self, a: Register, b: Register) -> (Register, Register) {
        let product = self.mul(a, b);
        let (small, large) = if a.bits().is_some() { (a, b) } else { (b, a) };
        let too_large = match small.as_int() {
            Some(factor) => self.compare(Relation::Gt, large, (i64::MAX >> 1) / factor.max(1)),
            None => {
                let [a, b] = [a, b].map(|size| self.cast(size, Sign::Signed, Scalar::F32));
                let estimate = self.mul(a, b);
                self.compare(Relation::Ge, estimate, 2f64.powi(62))
            }
        };
        (product, too_large)
    }

    /// `a / b` of floats, or `a // b` of signed integers.
    pub fn div(&mut self, a: Register, b: impl IntoRegister) -> Register {
        self.arithmetic((IntOp::FloorDiv, FloatOp::Div), a, b.like(a.scalar()))
    }

    /// The lesser of two floats or signed integers.
    pub fn min(&mut self, a: Register, b: impl IntoRegister) -> Register {
        self.arithmetic((IntOp::MinSigned, FloatOp::Min), a, b.like(a.scalar()))
    }

    /// The greater of two floats or signed integers.
    pub fn max(&mut self, a: Register, b: impl IntoRegister) -> Register {
        self.arithmetic((IntOp::MaxSigned, FloatOp::Max), a, b.like(a.scalar()))
    }

    /// `-a`, of an integer or a float.
    pub fn negate(&mut self, a: Register) -> Register {
        if a.scalar().is_float() {
            self.float(FloatOp::Neg, &[a])
        } else {
            self.sub(0.like(a.scalar()), a)
        }
    }

    /// `a & b`, of integers or of booleans.
    pub fn and(&mut self, a: Register, b: impl IntoRegister) -> Register {
        self.int(IntOp::And, a, b)
    }

    /// `a | b`, of integers or of booleans.
    pub fn or(&mut self, a: Register, b: impl IntoRegister) -> Register {
        self.int(IntOp::Or, a, b)
    }

    /// Every bit flipped: `not` of a boolean.
    pub fn not(&mut self, a: Register) -> Register {
        self.int(IntOp::Xor, a, -1)
    }

    /// Compares floats, signed integers or pointers.
    pub fn compare(&mut self, relation: Relation, a: Register, b: impl IntoRegister) -> Register {
        self.compare_as(Sign::Signed, relation, a, b)
    }

    /// Compares integers of a given sign. Booleans are always unsigned.
    pub fn compare_as(
        &mut self,
        sign: Sign,
        relation: Relation,
        a: Register,
        b: impl IntoRegister,
    ) -> Register {
        let b = b.like(a.scalar());
        self.require(a.scalar() == b.scalar(), "a comparison", &[a, b]);
        let sign = if a.scalar() == Scalar::Bool { Sign::Unsigned } else { sign };
        self.push_one(OpKind::Compare(relation, sign), &[a, b], Scalar::Bool)
    }

    /// Converts a number as [`OpKind::Convert`] says. A boolean widens to zero or one; converting
    /// to one keeps the lowest bit.
    pub fn cast(&mut self, value: Register, sign: Sign, to: Scalar) -> Register {
        let sign = if value.scalar() == Scalar::Bool { Sign::Unsigned } else { sign };
        self.push_one(OpKind::Convert(sign), &[value], to)
    }

    /// Reads the same bits as another type of the same width.
    pub fn bitcast(&mut self, value: Register, to: Scalar) -> Register {
        self.require(value.scalar().bits() == to.bits(), "a bitcast to another width", &[value]);
        self.push_one(OpKind::Bitcast, &[value], to)
    }

    /// `if_true if condition else if_false`, with both already computed.
    pub fn select(
        &mut self,
        condition: Register,
        yes: Register,
        no: impl IntoRegister,
    ) -> Register {
        let operands = [condition, yes, no.like(yes.scalar())];
        let fits = condition.scalar() == Scalar::Bool && yes.ty() == operands[2].ty();
        self.require(fits, "a select", &operands);
        self.push_one(OpKind::Select, &operands, yes.scalar())
    }

    /// A value that the caller knows to lie from `low` to `high`. Saying so helps to size arrays
    /// and to drop checks.
    pub fn within(
        &mut self,
        value: Register,
        low: impl IntoRegister,
        high: impl IntoRegister,
    ) -> Register {
        let operands = [value, low.like(value.scalar()), high.like(value.scalar())];
        let alike = operands.iter().all(|operand| operand.scalar() == value.scalar());
        self.require(alike && value.scalar().is_integer(), "a bound", &operands);
        self.push_one(OpKind::Within, &operands, value.scalar())
    }
}
