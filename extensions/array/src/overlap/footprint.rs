//! Where an array's elements lie, as run-time arithmetic on integer addresses.
//!
//! The axes are taken as *levels*, from the longest step to the shortest. An array is *nested* if
//! each level steps over all that the later ones span, as every slice, transpose and reshape of a
//! dense array does. Its elements are then ordered by their positions along the levels.

use treadle_core::prelude::*;

use super::Directions;
use crate::{Array, Order};

/// More bytes than any array spans, with room to add to.
const FAR: i64 = 1 << 60;

fn int(value: i64) -> Register {
    Register::int(Scalar::I64, value)
}

/// The sums of the negative and of the positive offsets that some axes reach.
fn reach(b: &mut Builder<'_>, shape: &[Register], strides: &[Register]) -> (Register, Register) {
    shape.iter().zip(strides).fold((int(0), int(0)), |(low, high), (&extent, &stride)| {
        let last = b.sub(extent, 1);
        let offset = b.mul(last, stride);
        let (below, above) = (b.min(offset, 0), b.max(offset, 0));
        (b.add(low, below), b.add(high, above))
    })
}

/// Pointers to an array's lowest element and past its highest.
pub(super) fn bounds(b: &mut Builder<'_>, array: &Array) -> (Register, Register) {
    if array.ty.order != Order::Any {
        let size = array.size(b);
        return (array.data, b.offset(array.data, size, array.item_bytes));
    }
    let (low, high) = reach(b, &array.shape, &array.strides);
    let end = b.add(high, array.item_bytes as i64);
    (b.offset(array.data, low, 1), b.offset(array.data, end, 1))
}

/// One axis, in the order of steps.
struct Level {
    extent: Register,
    /// The size of its stride.
    step: Register,
    /// The bytes that one position along it spans.
    inner_span: Register,
}

/// The bytes of an array that is not empty.
#[derive(Clone)]
pub(super) struct Footprint {
    /// The address of the element whose indices are all zero.
    pub start: Register,
    pub shape: Vec<Register>,
    /// Unless the array is dense, an axis of extent one has a stride of zero.
    pub strides: Vec<Register>,
    pub item_bytes: Register,
    /// The level of each axis.
    ranks: Vec<Register>,
}

impl Footprint {
    pub fn of(b: &mut Builder<'_>, array: &Array) -> Self {
        let (mut strides, ndim) = (array.strides.clone(), array.ty.ndim as i64);
        let ranks = match array.ty.order {
            Order::C => (0..ndim).map(int).collect(),
            Order::F => (0..ndim).rev().map(int).collect(),
            Order::Any => {
                for (stride, &extent) in strides.iter_mut().zip(&array.shape) {
                    let is_single = b.compare(Relation::Eq, extent, 1);
                    *stride = b.select(is_single, int(0), *stride);
                }
                rank_by_size(b, &strides)
            }
        };
        let start = b.cast(array.data, Sign::Unsigned, Scalar::I64);
        let item_bytes = int(array.item_bytes as i64);
        Self { start, shape: array.shape.clone(), strides, item_bytes, ranks }
    }

    /// One of two footprints of the same shape.
    pub fn select(b: &mut Builder<'_>, condition: Register, yes: &Self, no: &Self) -> Self {
        let mut each = |yes: &[Register], no: &[Register]| -> Vec<_> {
            yes.iter().zip(no).map(|(&yes, &no)| b.select(condition, yes, no)).collect()
        };
        Self {
            strides: each(&yes.strides, &no.strides),
            ranks: each(&yes.ranks, &no.ranks),
            start: b.select(condition, yes.start, no.start),
            item_bytes: b.select(condition, yes.item_bytes, no.item_bytes),
            shape: yes.shape.clone(),
        }
    }

    pub fn address(&self, b: &mut Builder<'_>, indices: &[Register]) -> Register {
        indices.iter().zip(&self.strides).fold(self.start, |address, (&index, &stride)| {
            let offset = b.mul(index, stride);
            b.add(address, offset)
        })
    }

    fn levels(&self, b: &mut Builder<'_>) -> Vec<Level> {
        let (mut levels, mut inner_span) = (vec![], self.item_bytes);
        for level in (0..self.shape.len() as i64).rev() {
            let mut pick = |values: &[Register]| {
                values.iter().zip(&self.ranks).skip(1).fold(values[0], |chosen, (&value, &rank)| {
                    let is_here = b.compare(Relation::Eq, rank, level);
                    b.select(is_here, value, chosen)
                })
            };
            let (extent, stride) = (pick(&self.shape), pick(&self.strides));
            let step = magnitude(b, stride);
            levels.insert(0, Level { extent, step, inner_span });
            let last = b.sub(extent, 1);
            let reach = b.mul(last, step);
            inner_span = b.add(inner_span, reach);
        }
        levels
    }

    /// The indices of the element at a position along each level, counted up through memory unless
    /// it `descends`.
    fn indices(
        &self,
        b: &mut Builder<'_>,
        positions: &[Register],
        descends: Register,
    ) -> Vec<Register> {
        let index = |axis: usize| {
            let position =
                (0..).zip(positions).skip(1).fold(positions[0], |chosen, (level, &at)| {
                    let is_here = b.compare(Relation::Eq, self.ranks[axis], int(level));
                    b.select(is_here, at, chosen)
                });
            let runs_down = b.compare(Relation::Lt, self.strides[axis], 0);
            let (is_mirrored, last) =
                (b.compare(Relation::Ne, runs_down, descends), b.sub(self.shape[axis], 1));
            let mirrored = b.sub(last, position);
            b.select(is_mirrored, mirrored, position)
        };
        (0..self.shape.len()).map(index).collect()
    }

    /// Runs `body` with the indices of every element of this nested array, by their addresses.
    pub fn in_address_order(
        &self,
        b: &mut Builder<'_>,
        array: &Array,
        descends: Register,
        body: impl Fn(&mut Builder<'_>, &[Register]) -> Result<()>,
    ) -> Result<()> {
        let shape = self.levels(b).iter().map(|level| level.extent).collect();
        let visit = |b: &mut Builder<'_>, positions: &[Register], _: &[Register]| {
            let indices = self.indices(b, positions, descends);
            body(b, &indices).map(|()| vec![])
        };
        Array { shape, ..array.clone() }.for_each(b, &[], visit).map(drop)
    }

    /// The fewest bytes between two neighbouring elements, which is negative unless the array is
    /// nested. Axes that repeat an element are left out.
    pub fn gap(&self, b: &mut Builder<'_>) -> Register {
        self.levels(b).iter().fold(int(FAR), |least, level| {
            let (repeats, gap) =
                (b.compare(Relation::Eq, level.step, 0), b.sub(level.step, level.inner_span));
            let gap = b.select(repeats, int(FAR), gap);
            b.min(least, gap)
        })
    }

    /// Whether it is not nested or, unless it `may_repeat`, has an axis that repeats an element.
    pub fn is_tangled(&self, b: &mut Builder<'_>, may_repeat: bool) -> Register {
        let gap = self.gap(b);
        let interleaves = b.compare(Relation::Lt, gap, 0);
        let axes = self.shape.iter().zip(&self.strides).filter(|_| !may_repeat);
        axes.fold(interleaves, |any, (&extent, &stride)| {
            let (is_long, stays) =
                (b.compare(Relation::Gt, extent, 1), b.compare(Relation::Eq, stride, 0));
            let repeats = b.and(is_long, stays);
            b.or(any, repeats)
        })
    }

    /// Whether some element of this nested array meets the `bytes` bytes at an address, and the
    /// indices of the highest that does. Along an axis that repeats, the index is zero.
    pub fn locate(
        &self,
        b: &mut Builder<'_>,
        address: Register,
        bytes: Register,
    ) -> (Register, Vec<Register>) {
        let (low, _) = reach(b, &self.shape, &self.strides);
        let (lowest, tail) = (b.add(self.start, low), b.sub(bytes, 1));
        let last_byte = b.add(address, tail);
        let distance = b.sub(last_byte, lowest);
        let (is_inside, mut rest) = (b.compare(Relation::Ge, distance, 0), b.max(distance, 0));
        let mut positions = vec![];
        for Level { extent, step, .. } in self.levels(b) {
            let repeats = b.compare(Relation::Eq, step, 0);
            let divisor = b.select(repeats, int(FAR), step);
            let (steps, last) = (b.int(IntOp::DivUnsigned, rest, divisor), b.sub(extent, 1));
            let position = b.min(steps, last);
            let passed = b.mul(position, step);
            rest = b.sub(rest, passed);
            positions.push(position);
        }
        let limit = b.add(self.item_bytes, tail);
        let meets = b.compare(Relation::Lt, rest, limit);
        (b.and(is_inside, meets), self.indices(b, &positions, false.into()))
    }

    /// The directions in which this nested output can be written while an input of its shape is
    /// read. Going up is safe if no element of the input reaches below the gap under its own
    /// output element, where all that has been written lies.
    pub fn directions(&self, b: &mut Builder<'_>, input: &Self) -> Directions {
        let shift = b.sub(input.start, self.start);
        let drifts: Vec<_> = input
            .strides
            .iter()
            .zip(&self.strides)
            .map(|(&own, &other)| b.sub(own, other))
            .collect();
        let ((low, high), gap) = (reach(b, &self.shape, &drifts), self.gap(b));
        let excess = b.sub(input.item_bytes, self.item_bytes);
        let (lowest, highest) = (b.add(shift, low), b.add(shift, high));
        let (below, above) = (b.negate(lowest), b.add(highest, excess));
        let directions = Directions {
            up: b.compare(Relation::Le, below, gap),
            down: b.compare(Relation::Le, above, gap),
        };
        // A shifted array may also lie wholly in the gaps of one level, as `t[:, 1]` in `t[:, 0]`.
        let (is_parallel, distance) = (b.compare(Relation::Eq, low, high), magnitude(b, shift));
        let excess = b.max(excess, 0);
        let (mut is_between, mut room) = (Register::from(false), int(FAR));
        for level in self.levels(b) {
            let (span, gap) =
                (b.add(level.inner_span, excess), b.sub(level.step, level.inner_span));
            let is_single = b.compare(Relation::Eq, level.extent, 1);
            let gap = b.select(is_single, int(FAR), gap);
            room = b.min(room, gap);
            let end = b.add(distance, excess);
            let (clears, fits) =
                (b.compare(Relation::Ge, distance, span), b.compare(Relation::Le, end, room));
            let lies_here = b.and(clears, fits);
            is_between = b.or(is_between, lies_here);
        }
        let is_apart = b.and(is_parallel, is_between);
        directions.or_any_if(b, is_apart)
    }
}

fn magnitude(b: &mut Builder<'_>, value: Register) -> Register {
    let negated = b.negate(value);
    b.max(value, negated)
}

/// For each stride, how many are larger, or as large and earlier.
fn rank_by_size(b: &mut Builder<'_>, strides: &[Register]) -> Vec<Register> {
    let steps: Vec<_> = strides.iter().map(|&stride| magnitude(b, stride)).collect();
    let rank = |axis: usize| {
        (0..steps.len()).filter(|&other| other != axis).fold(int(0), |rank, other| {
            let relation = if other < axis { Relation::Ge } else { Relation::Gt };
            let precedes = b.compare(relation, steps[other], steps[axis]);
            let count = b.cast(precedes, Sign::Unsigned, Scalar::I64);
            b.add(rank, count)
        })
    };
    (0..steps.len()).map(rank).collect()
}
