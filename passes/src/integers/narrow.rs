//! Uses the ranges of integers to make their arithmetic cheaper.
//!
//! What has one possible value becomes a constant, which removes the wraparound of indices that
//! are never negative. Floor division by a non-negative number becomes unsigned. Arithmetic that cannot
//! overflow is marked so. On a GPU, 64-bit values that fit are computed in 32 bits.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;
use treadle_core::analysis::{Definitions, RangeFacts, Ranges};
use treadle_core::draft::{Effects, Function, NoWrap, Op, OpKind, Register, Writer};
use treadle_core::{PassContext, Result};
use treadle_runtime::Scalar;
use treadle_runtime::size::{IntOp, Interval, Relation, Sign};

use super::{SIGNED, UNSIGNED, addresses, counters, division, maxima, parameters, versioning};
use crate::block_parameters;

/// The pass `narrow_integers`, for code that has learnt more of a draft's integers since it ran.
pub fn run(writer: &mut Writer, context: &PassContext<'_>) -> Result<()> {
    let narrows = context.target.narrows(context.options);
    for function in 0..writer.draft.functions.len() {
        counters::mark(&mut writer.draft.functions[function]);
        let analyse = |w: &Writer| Ranges::of(&w.draft.functions[function], w.draft.specialization);
        let mut ranges = analyse(writer);
        if versioning::run(writer, function, &ranges, narrows) {
            writer.simplify()?;
            ranges = analyse(writer);
        }
        if narrows && function == 0 {
            parameters::annotate(&mut writer.draft, &ranges);
        }
        let (mut wraparounds, mut splits, mut maxima) = Default::default();
        if narrows {
            wraparounds = narrow_wraparounds(&writer.draft.functions[function], &ranges);
            splits = addresses::find(&writer.draft.functions[function], &ranges);
            maxima = maxima::find(&writer.draft.functions[function], &ranges);
            block_parameters::narrow(writer, function, |parameter| {
                let sign = fitting(&[ranges.interval(parameter)]);
                sign.filter(|_| parameter.scalar() == Scalar::I64).map(|sign| (Scalar::I32, sign))
            });
        }
        let mut renewed = FxHashMap::default();
        writer.rewrite(function, &mut |w: &mut Writer, op: &Op| {
            let known = op.results.first().and_then(|&result| ranges.facts(result));
            let known = known.filter(|facts| {
                op.kind.effects() == Effects::Pure && facts.operands.len() == op.operands.len()
            });
            let renew = |old| *renewed.get(&old).unwrap_or(&old);
            let cheaper = known.and_then(|facts| {
                if let (&OpKind::Offset(step), Some(split)) = (&op.kind, splits.get(&op.results[0]))
                {
                    Some(split.write(w, op.operands[0], step, renew))
                } else if let Some(candidates) = maxima.get(&op.results[0]) {
                    Some(maxima::write(w, candidates, renew))
                } else {
                    Improver { w, narrows, wraparounds: &wraparounds }.improve(op, facts)
                }
            });
            let results = cheaper.map_or_else(|| w.push_copy(op), |register| smallvec![register]);
            if !splits.is_empty() || !maxima.is_empty() {
                renewed.extend(op.results.iter().copied().zip(results.iter().copied()));
            }
            Ok(results)
        })?;
    }
    Ok(())
}

/// How 32 bits can hold all of some intervals, if they can.
fn fitting(intervals: &[Interval]) -> Option<Sign> {
    let ways = [(Sign::Signed, SIGNED), (Sign::Unsigned, UNSIGNED)];
    ways.into_iter()
        .find(|(_, all)| intervals.iter().all(|&one| all.contains(one)))
        .map(|(sign, _)| sign)
}

/// The results of `i + n if i < 0 else i`, where `i` and `n` fit in 32 bits and the sum is not
/// negative. That is the unsigned minimum of the two, which is one instruction on recent chips.
fn narrow_wraparounds(function: &Function, ranges: &Ranges) -> FxHashSet<Register> {
    let definitions = Definitions::of(function);
    let wraparound = |op: &Op| {
        let (OpKind::Select, &[condition, wrapped, index]) = (&op.kind, &op.operands[..]) else {
            return None;
        };
        let (test, bounded) = (definitions.op(condition)?, definitions.op(wrapped)?);
        let sum = definitions.op(*bounded.operands.first()?)?;
        let is_one = test.kind == OpKind::Compare(Relation::Lt, Sign::Signed)
            && test.operands[..] == [index, Register::int(Scalar::I64, 0)]
            && bounded.kind == OpKind::Within
            && matches!(sum.kind, OpKind::Int(IntOp::Add, _))
            && sum.operands[0] == index
            && ranges.interval(condition).single().is_none()
            && ranges.interval(wrapped).low >= 0
            && SIGNED.contains(ranges.interval(index))
            && Interval::new(0, SIGNED.high).contains(ranges.interval(sum.operands[1]));
        is_one.then_some(op.results[0])
    };
    function.ops().filter_map(wraparound).collect()
}

struct Improver<'w> {
    w: &'w mut Writer,
    narrows: bool,
    wraparounds: &'w FxHashSet<Register>,
}

impl Improver<'_> {
    fn improve(&mut self, op: &Op, facts: &RangeFacts) -> Option<Register> {
        let scalar = op.results[0].scalar();
        if let Some(value) = facts.result.single().filter(|_| scalar.is_integer()) {
            return Some(Register::int(scalar, value));
        }
        match (&op.kind, op.operands.as_slice()) {
            (&OpKind::Int(int, no_wrap), &[a, b]) if scalar != Scalar::Bool => {
                Some(self.int(int, no_wrap, [a, b], facts))
            }
            (&OpKind::Compare(relation, sign), &[a, b]) => {
                let fit = self.fit(a, &facts.operands)?;
                // Sign extension keeps the unsigned order too.
                let sign = if fit == Sign::Unsigned { fit } else { sign };
                let [a, b] = [a, b].map(|operand| self.low_half(operand));
                Some(self.w.compare_as(sign, relation, a, b))
            }
            (OpKind::Select, &[_, yes, no]) if self.wraparounds.contains(&op.results[0]) => {
                let [yes, no] = [yes, no].map(|operand| self.low_half(operand));
                let least = self.w.int(IntOp::MinUnsigned, yes, no);
                Some(self.w.cast(least, Sign::Signed, scalar))
            }
            (OpKind::Select, &[condition, yes, no]) if condition.bits().is_none() => {
                let fit = self.fit(yes, &[facts.result])?;
                let [yes, no] = [yes, no].map(|operand| self.low_half(operand));
                let chosen = self.w.select(condition, yes, no);
                Some(self.w.cast(chosen, fit, scalar))
            }
            (&OpKind::Convert(sign), &[value])
                if scalar.is_float() && (sign == Sign::Signed || facts.operands[0].low >= 0) =>
            {
                let (fit, value) = (self.fit(value, &facts.operands)?, self.low_half(value));
                Some(self.w.cast(value, fit, scalar))
            }
            (OpKind::Within, &[value, ..]) => Some(value),
            _ => None,
        }
    }

    /// How a 64-bit op on values like `like` can be done in 32 bits.
    fn fit(&self, like: Register, intervals: &[Interval]) -> Option<Sign> {
        fitting(intervals).filter(|_| self.narrows && like.scalar() == Scalar::I64)
    }

    fn low_half(&mut self, register: Register) -> Register {
        self.w.cast(register, Sign::Signed, Scalar::I32)
    }

    fn int(
        &mut self,
        op: IntOp,
        no_wrap: NoWrap,
        [a, b]: [Register; 2],
        facts: &RangeFacts,
    ) -> Register {
        use IntOp::*;
        let (left, right) = (facts.operands[0], facts.operands[1]);
        let nonnegative = left.low >= 0 && right.low >= 0;
        match op {
            MinSigned | MaxSigned if left.high <= right.low => {
                return if op == MinSigned { a } else { b };
            }
            MinSigned | MaxSigned if right.high <= left.low => {
                return if op == MinSigned { b } else { a };
            }
            FloorMod | RemSigned | RemUnsigned if nonnegative && left.high < right.low => return a,
            FloorDiv | FloorMod if division::is_cheaper(left, right) => {
                return division::floor(self.w, op, [a, b], [left, right], self.narrows);
            }
            _ => {}
        }
        let shifts_within = Interval::new(0, 31).contains(right);
        let fit = match op {
            Add | Sub | Mul | And | Or | Xor => self.fit(a, &[facts.result]),
            Shl => self.fit(a, &[facts.result]).filter(|_| shifts_within),
            ShrSigned | ShrUnsigned if !shifts_within => None,
            _ if nonnegative => self.fit(a, &[left, right, facts.result]),
            FloorDiv | FloorMod | ShrSigned | MinSigned | MaxSigned => {
                self.fit(a, &[left, right, facts.result]).filter(|&fit| fit == Sign::Signed)
            }
            _ => None,
        };
        let wide = a.scalar();
        let [a, b] =
            if fit.is_some() { [a, b].map(|operand| self.low_half(operand)) } else { [a, b] };
        let all = Interval::of(a.scalar());
        let exact = all.contains(left)
            && all.contains(right)
            && left.apply_without_wrapping(op, right, a.scalar()).is_some();
        let is_unsigned = fit.is_some() && [left, right].iter().all(|&one| UNSIGNED.contains(one));
        let no_wrap = NoWrap {
            signed: exact || (no_wrap.signed && fit.is_none()),
            unsigned: (exact || is_unsigned) && nonnegative && facts.result.low >= 0,
        };
        let op = if nonnegative { as_unsigned(op) } else { op };
        let result = self.w.push(OpKind::Int(op, no_wrap), &[a, b], &[a.scalar()])[0];
        self.w.cast(result, fit.unwrap_or(Sign::Signed), wide)
    }
}

/// The same operation, for operands that are never negative.
fn as_unsigned(op: IntOp) -> IntOp {
    match op {
        IntOp::DivSigned => IntOp::DivUnsigned,
        IntOp::RemSigned => IntOp::RemUnsigned,
        IntOp::ShrSigned => IntOp::ShrUnsigned,
        IntOp::MinSigned => IntOp::MinUnsigned,
        IntOp::MaxSigned => IntOp::MaxUnsigned,
        other => other,
    }
}
