//! Orders an element-wise loop by its dependences, with no memory beyond one element.
//!
//! An element of the output is computed from one element of the overlapping input, which lies in at
//! most one element of the output: its *parent*. Children must be computed before their parent is
//! overwritten. So the elements form trees, each of which hangs from an element with no parent or
//! from a cycle. A tree's *root* is that element, or the one of the cycle with the least key. The
//! root is computed first and stored last, which cuts the cycle, and the rest is visited in
//! post-order. Parents, children and siblings all follow from addresses, so no stack is needed.
//!
//! This is the cycle-leader method of in-place transposition, extended to inputs that repeat
//! elements. Keys are hashed, so finding the roots takes O(n log n) steps on average.

use treadle_core::prelude::*;

use super::footprint::Footprint;
use super::{Elementwise, refuse_if};

/// 2^64 divided by the golden ratio.
const HASH_FACTOR: i64 = 0x9E37_79B9_7F4A_7C15_u64 as i64;

/// What the traversal does next at an element.
#[derive(Clone, Copy)]
enum Phase {
    /// Goes to its first child.
    Enter,
    /// Updates it, as its children are done.
    Leave,
    /// Passes over it, as it is the root met again round a cycle.
    Skip,
}

impl Phase {
    fn register(self) -> Register {
        Register::int(Scalar::I32, self as i64)
    }
}

struct Graph<'a> {
    output: &'a Footprint,
    input: &'a Footprint,
}

pub(super) fn run(
    b: &mut Builder<'_>,
    elementwise: &Elementwise<'_>,
    output: &Footprint,
    input: &Footprint,
) -> Result<()> {
    let graph = Graph { output, input };
    let is_irregular = graph.is_irregular(b);
    refuse_if(b, is_irregular);
    let visit = |b: &mut Builder<'_>, root: &[Register], _: &[Register]| {
        let is_root = graph.is_root(b, root)?;
        b.if_then(is_root, |b| {
            let results = elementwise.compute(b, root)?;
            let results = (results.iter().zip(&elementwise.outputs))
                .map(|(result, output)| detached(b, result, &output.ty.element))
                .collect::<Result<Vec<_>>>()?;
            graph.visit_descendants(b, root, |b, indices| elementwise.update(b, indices))?;
            elementwise.store(b, root, &results)
        })?;
        Ok(vec![])
    };
    elementwise.outputs[0].for_each(b, &[], visit).map(drop)
}

/// An element that later stores cannot change. A record or a string refers to its array's memory.
fn detached(b: &mut Builder<'_>, value: &Value, ty: &Type) -> Result<Value> {
    let (element, layout) = (b.convert(value, ty)?, b.layout(ty)?);
    if !layout.scalars.contains(&Scalar::Pointer) {
        return Ok(element);
    }
    let slot = b.stack_slot(layout.size, layout.align);
    b.store_value(slot, &element, None)?;
    b.load_value(slot, ty, None)
}

fn prefixed(first: &[Register], indices: &[Register]) -> Vec<Register> {
    [first, indices].concat()
}

fn select_all(
    b: &mut Builder<'_>,
    condition: Register,
    yes: &[Register],
    no: &[Register],
) -> Vec<Register> {
    yes.iter().zip(no).map(|(&yes, &no)| b.select(condition, yes, no)).collect()
}

impl Graph<'_> {
    /// Whether an element of either array may meet two of the other, so that there are no trees.
    fn is_irregular(&self, b: &mut Builder<'_>) -> Register {
        let (output, input) = (self.output, self.input);
        // Where every boundary is a multiple of one unit, elements that meet share a whole unit.
        let unit = b.min(output.item_bytes, input.item_bytes);
        let unit = b.max(unit, 1);
        let shift = b.sub(input.start, output.start);
        let sizes = [shift, output.item_bytes, input.item_bytes];
        let mut remainders = Register::int(Scalar::I64, 0);
        for &bytes in sizes.iter().chain(&output.strides).chain(&input.strides) {
            let remainder = b.int(IntOp::RemSigned, bytes, unit);
            remainders = b.or(remainders, remainder);
        }
        let is_on_grid = b.compare(Relation::Eq, remainders, 0);
        let unit = b.select(is_on_grid, unit, 1);
        let both_ends = b.mul(unit, 2);
        let is_tangled = input.is_tangled(b, true);
        [(output, input), (input, output)].into_iter().fold(is_tangled, |any, (own, other)| {
            let gap = own.gap(b);
            let bridge = b.add(gap, both_ends);
            let meets_two = b.compare(Relation::Ge, other.item_bytes, bridge);
            b.or(any, meets_two)
        })
    }

    fn parent(&self, b: &mut Builder<'_>, indices: &[Register]) -> (Register, Vec<Register>) {
        let address = self.input.address(b, indices);
        self.output.locate(b, address, self.input.item_bytes)
    }

    fn first_child(&self, b: &mut Builder<'_>, indices: &[Register]) -> (Register, Vec<Register>) {
        let address = self.output.address(b, indices);
        self.input.locate(b, address, self.output.item_bytes)
    }

    /// Siblings read the same element, so they differ only along the axes that the input repeats.
    fn next_sibling(&self, b: &mut Builder<'_>, indices: &[Register]) -> (Register, Vec<Register>) {
        let (mut next, mut carry) = (indices.to_vec(), Register::from(true));
        for (axis, index) in next.iter_mut().enumerate().rev() {
            let repeats = b.compare(Relation::Eq, self.input.strides[axis], 0);
            let (moves, following) = (b.and(carry, repeats), b.add(*index, 1));
            let wraps = b.compare(Relation::Eq, following, self.input.shape[axis]);
            let following = b.select(wraps, 0.like(Scalar::I64), following);
            (*index, carry) = (b.select(moves, following, *index), b.select(moves, wraps, carry));
        }
        (b.not(carry), next)
    }

    /// A number of its own for each element, in no order related to the addresses.
    fn key(&self, b: &mut Builder<'_>, indices: &[Register]) -> Register {
        let address = self.output.address(b, indices);
        let offset = b.sub(address, self.output.start);
        let spread = b.mul(offset, HASH_FACTOR);
        let high = b.int(IntOp::ShrUnsigned, spread, 32);
        let mixed = b.int(IntOp::Xor, spread, high);
        b.mul(mixed, HASH_FACTOR)
    }

    /// Follows parents until there is none or one has no greater key. Brent's method ends a walk
    /// that has entered a cycle of which the element is no part.
    fn is_root(&self, b: &mut Builder<'_>, indices: &[Register]) -> Result<Register> {
        let own = self.key(b, indices);
        let (has_parent, parent) = self.parent(b, indices);
        let (key, one) = (self.key(b, &parent), Register::int(Scalar::I64, 1));
        let last = b.while_loop(
            &prefixed(&[has_parent, key, own, one], &parent),
            |b, state| {
                let (exists, key, checkpoint) = (state[0], state[1], state[2]);
                let (is_greater, is_new) =
                    (b.compare(Relation::Gt, key, own), b.compare(Relation::Ne, key, checkpoint));
                let goes_on = b.and(is_greater, is_new);
                Ok(b.and(exists, goes_on))
            },
            |b, state| {
                let (key, checkpoint, steps) = (state[1], state[2], state[3]);
                let fewer = b.sub(steps, 1);
                let common_bits = b.and(steps, fewer);
                let is_power_of_two = b.compare(Relation::Eq, common_bits, 0);
                let checkpoint = b.select(is_power_of_two, key, checkpoint);
                let (exists, parent) = self.parent(b, &state[4..]);
                Ok(prefixed(&[exists, self.key(b, &parent), checkpoint, b.add(steps, 1)], &parent))
            },
        )?;
        let has_returned = b.compare(Relation::Eq, last[1], own);
        let (leads_cycle, is_orphan) = (b.and(last[0], has_returned), b.not(has_parent));
        Ok(b.or(leads_cycle, is_orphan))
    }

    /// Runs `update` on every element below a root, each after its children.
    fn visit_descendants(
        &self,
        b: &mut Builder<'_>,
        root: &[Register],
        update: impl Fn(&mut Builder<'_>, &[Register]) -> Result<()>,
    ) -> Result<()> {
        let [enter, leave, skip] = [Phase::Enter, Phase::Leave, Phase::Skip].map(Phase::register);
        let is_root = |b: &mut Builder<'_>, indices: &[Register]| {
            indices.iter().zip(root).fold(true.into(), |all, (&index, &own)| {
                let is_equal = b.compare(Relation::Eq, index, own);
                b.and(all, is_equal)
            })
        };
        // The state at a child or sibling if there is one, and else on leaving another element.
        let next = |b: &mut Builder<'_>, (exists, found): (_, Vec<_>), other: &[Register]| {
            let closes_cycle = is_root(b, &found);
            let phase = b.select(closes_cycle, skip, enter);
            select_all(b, exists, &prefixed(&[phase], &found), &prefixed(&[leave], other))
        };
        let is_unfinished = |b: &mut Builder<'_>, state: &[Register]| {
            let (is_leaving, is_root) =
                (b.compare(Relation::Eq, state[0], leave), is_root(b, &state[1..]));
            let is_finished = b.and(is_leaving, is_root);
            Ok(b.not(is_finished))
        };
        let step = |b: &mut Builder<'_>, state: &[Register]| {
            let (phase, indices) = (state[0], &state[1..]);
            let is_entering = b.compare(Relation::Eq, phase, enter);
            b.if_else(
                is_entering,
                |b| {
                    let child = self.first_child(b, indices);
                    Ok(next(b, child, indices))
                },
                |b| {
                    let is_leaving = b.compare(Relation::Eq, phase, leave);
                    b.if_then(is_leaving, |b| update(b, indices))?;
                    let (sibling, (_, parent)) =
                        (self.next_sibling(b, indices), self.parent(b, indices));
                    Ok(next(b, sibling, &parent))
                },
            )
        };
        b.while_loop(&prefixed(&[enter], root), is_unfinished, step).map(drop)
    }
}
