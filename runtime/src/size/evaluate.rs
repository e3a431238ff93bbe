//! Runs a size program for one launch. A float is followed only while all threads agree on it.

use super::{Geometry, Interval, Sign, SizeNode, SizeOp};
use crate::{LaunchShape, Scalar};

#[derive(Clone, Copy)]
struct Known {
    scalar: Scalar,
    interval: Interval,
    float: Option<f64>,
}

impl Known {
    fn integer(scalar: Scalar, interval: Interval) -> Self {
        Self { scalar, interval, float: None }
    }

    fn float(scalar: Scalar, value: Option<f64>) -> Self {
        let float = match scalar {
            Scalar::F64 => value,
            Scalar::F32 => value.map(|value| f64::from(value as f32)),
            _ => None,
        };
        Self { scalar, interval: Interval::of(scalar), float }
    }

    fn unknown(scalar: Scalar) -> Self {
        Self::integer(scalar, Interval::of(scalar))
    }

    fn from_bits(scalar: Scalar, bits: u64) -> Self {
        match scalar {
            Scalar::F64 => Self::float(scalar, Some(f64::from_bits(bits))),
            Scalar::F32 => Self::float(scalar, Some(f32::from_bits(bits as u32).into())),
            Scalar::F16 | Scalar::Pointer => Self::unknown(scalar),
            _ => Self::integer(scalar, Interval::exactly(scalar.signed(bits))),
        }
    }

    fn convert(self, sign: Sign, to: Scalar) -> Self {
        match (self.scalar.is_float(), to.is_float()) {
            (false, false) => Self::integer(to, self.interval.convert(sign, self.scalar, to)),
            (true, true) => Self::float(to, self.float),
            (false, true) => {
                let value = self.interval.single().map(|value| match sign {
                    Sign::Signed => value as f64,
                    Sign::Unsigned => self.scalar.unsigned(value as u64) as f64,
                });
                Self::float(to, value)
            }
            (true, false) => {
                let whole = self.float.map(|value| Interval::exactly(value as i64));
                let whole = whole.filter(|&whole| Interval::of(to).contains(whole));
                Self::integer(to, whole.unwrap_or(Interval::of(to)))
            }
        }
    }
}

pub(super) fn run(nodes: &[SizeNode], shape: &LaunchShape, words: &[u64]) -> Vec<Interval> {
    let mut known = Vec::with_capacity(nodes.len());
    for node in nodes {
        known.push(step(node, &known, shape, words).unwrap_or(Known::unknown(node.scalar)));
    }
    known.into_iter().map(|known| known.interval).collect()
}

fn step(node: &SizeNode, earlier: &[Known], shape: &LaunchShape, words: &[u64]) -> Option<Known> {
    let scalar = node.scalar;
    let at = |index: u32| earlier.get(index as usize).copied();
    let integer = |interval| Known::integer(scalar, interval);
    Some(match node.op {
        SizeOp::Constant(bits) => Known::from_bits(scalar, bits),
        SizeOp::Parameter(index) => Known::from_bits(scalar, *words.get(index as usize)?),
        SizeOp::GivenSharedBytes => Known::from_bits(scalar, shape.shared_bytes),
        SizeOp::Unknown => return None,
        SizeOp::Geometry(geometry, axis) => {
            let threads = i64::from(*shape.block.get(usize::from(axis))?);
            let blocks = i64::from(shape.grid[usize::from(axis)]);
            integer(match geometry {
                Geometry::Thread => Interval::new(0, threads - 1),
                Geometry::Block => Interval::new(0, blocks - 1),
                Geometry::BlockSize => Interval::exactly(threads),
                Geometry::GridSize => Interval::exactly(blocks),
            })
        }
        SizeOp::Int(op, a, b) => integer(at(a)?.interval.apply(op, at(b)?.interval, scalar)),
        SizeOp::Float(op, ref operands) => {
            let operands: Option<Vec<_>> = operands.iter().map(|&node| at(node)?.float).collect();
            Known::float(scalar, op.apply_in(scalar, &operands?))
        }
        SizeOp::Compare(relation, _, a, b) if at(a)?.scalar.is_float() => {
            integer(Interval::exactly(relation.holds(at(a)?.float?, at(b)?.float?).into()))
        }
        SizeOp::Compare(relation, sign, a, b) => {
            integer(at(a)?.interval.compare(relation, sign, at(b)?.interval))
        }
        SizeOp::Convert(sign, value) => at(value)?.convert(sign, scalar),
        SizeOp::Select(condition, a, b) => match at(condition)?.interval.single() {
            Some(0) => at(b)?,
            Some(_) => at(a)?,
            None => integer(at(a)?.interval.union(at(b)?.interval)),
        },
        SizeOp::Within(value, low, high) => {
            let bounds = Interval::new(at(low)?.interval.low, at(high)?.interval.high);
            // Bounds that admit no value belong to code that never runs.
            integer(at(value)?.interval.intersection(bounds).unwrap_or(Interval::exactly(0)))
        }
    })
}
