//! Element-wise loops whose inputs may share memory with their outputs.
//!
//! As in NumPy, the result is that of reading every input before writing any output. An input is a
//! *hazard* if its bytes may meet an output's and it is not that very view. The first of these that
//! applies is taken:
//!
//! 1. With no hazard, the plain loop. Core folds the test for arrays that are provably apart, and
//!    then nothing else is left in the kernel.
//! 2. If every hazard lies at or above the element being written, the loop goes up through memory,
//!    and if at or below, down. This is `memmove`, for any strides.
//! 3. A single hazard of any other form is followed through its [`dependences`].
//!
//! None of them needs memory, so no size is too large. An input is copied only if it is small
//! enough for registers, or if it and another need opposite orders.
//!
//! An input that is a fused [`Expression`] is a hazard if any array that it reads is one. It is then
//! computed into memory first.

mod dependences;
mod footprint;

use treadle_core::prelude::*;

use crate::arguments::NewArray;
use crate::{Array, ArrayType, Expression, Order};
use footprint::Footprint;

/// An input of constant size up to this is copied, since a loop in any but the plain order would
/// keep its array out of registers.
const REGISTER_BYTES: i64 = 256;

/// The room for a copy in code whose memory no launch sizes: a recursive or exported function.
const FIXED_COPY_BYTES: i64 = 512;

const COPY_LABEL: &str = "copy of an overlapping operand";

/// Computes one element of each output from one of each input.
type Body<'a> = dyn Fn(&mut Builder<'_>, Vec<Value>) -> Result<Vec<Value>> + 'a;

/// A loop that sets every element of some arrays from the elements of others. All are broadcast to
/// the shape of the first output, and a misfit raises.
#[derive(Clone)]
pub struct Elementwise<'a> {
    outputs: Vec<Array>,
    /// The inputs as they were given.
    sources: Vec<Array>,
    /// The inputs in the shape of the outputs.
    inputs: Vec<Array>,
    body: &'a Body<'a>,
}

/// The directions in which a loop can go through an output without overwriting unread input.
#[derive(Clone, Copy)]
struct Directions {
    up: Register,
    down: Register,
}

impl Directions {
    fn both(b: &mut Builder<'_>, a: Self, other: Self) -> Self {
        Self { up: b.and(a.up, other.up), down: b.and(a.down, other.down) }
    }

    fn or_any_if(self, b: &mut Builder<'_>, condition: Register) -> Self {
        Self { up: b.or(self.up, condition), down: b.or(self.down, condition) }
    }

    fn is_restricted(self, b: &mut Builder<'_>) -> Register {
        let is_free = b.and(self.up, self.down);
        b.not(is_free)
    }

    fn exist(self, b: &mut Builder<'_>) -> Register {
        b.or(self.up, self.down)
    }
}

impl<'a> Elementwise<'a> {
    /// The loop in which `body` turns an element of each input into one of each output. There must
    /// be an output.
    pub fn new(
        b: &mut Builder<'_>,
        outputs: &[Array],
        inputs: &[Array],
        body: &'a Body<'a>,
    ) -> Self {
        let shape = &outputs[0].shape;
        let mut broadcast = |arrays: &[Array]| -> Vec<_> {
            arrays.iter().map(|array| array.broadcast_to(b, shape)).collect()
        };
        let (sources, inputs) = (inputs.to_vec(), broadcast(inputs));
        let outputs = [&outputs[..1], &broadcast(&outputs[1..])].concat();
        Self { outputs, sources, inputs, body }
    }

    /// Runs it on outputs that share no memory with the inputs, such as new arrays.
    pub fn run_disjoint(&self, b: &mut Builder<'_>) -> Result<()> {
        self.run_fusing(b, true)
    }

    /// Runs it with the result of reading every input first, whatever memory they share.
    pub fn run(self, b: &mut Builder<'_>) -> Result<()> {
        self.run_fusing(b, false)
    }

    fn run_fusing(&self, b: &mut Builder<'_>, is_disjoint: bool) -> Result<()> {
        let shape = &self.outputs[0].shape;
        let operands: Vec<_> =
            self.sources.iter().map(|source| Expression::operand(b, source, shape.len())).collect();
        let mut hazards = vec![];
        for operand in &operands {
            let of_output = self.outputs.iter().map(|output| {
                let read = operand.arrays_near(output).into_iter();
                read.filter(|_| operand.is_fused() || !is_disjoint).fold(
                    false.into(),
                    |any, array| {
                        let one = is_hazard(b, array, output);
                        b.or(any, one)
                    },
                )
            });
            hazards.push(of_output.collect::<Vec<_>>());
        }
        let any = hazards.concat().into_iter().fold(false.into(), |any, one| b.or(any, one));
        let overlapping = |b: &mut Builder<'_>| {
            if !operands.iter().any(Expression::is_fused) {
                return self.clone().run_overlapping(b, &hazards);
            }
            let inputs = operands.iter().map(|operand| operand.materialize(b));
            let inputs = inputs.collect::<Result<Vec<_>>>()?;
            Self::new(b, &self.outputs, &inputs, self.body).run_fusing(b, is_disjoint)
        };
        let update = |b: &mut Builder<'_>, indices: &[Register]| {
            let elements = operands.iter().map(|operand| operand.element(b, shape, indices));
            let elements = elements.collect::<Result<_>>()?;
            let results = (self.body)(b, elements)?;
            self.store(b, indices, &results)
        };
        b.if_else(
            any,
            |b| overlapping(b).map(|()| vec![]),
            |b| self.in_plain_order(b, update).map(|()| vec![]),
        )
        .map(drop)
    }

    fn in_plain_order(
        &self,
        b: &mut Builder<'_>,
        update: impl Fn(&mut Builder<'_>, &[Register]) -> Result<()>,
    ) -> Result<()> {
        let target = &self.outputs[0];
        let is_reversed = target.ty.order == Order::F;
        let arranged = |axes: &[Register]| -> Vec<_> {
            if is_reversed { axes.iter().rev().copied().collect() } else { axes.to_vec() }
        };
        let loops = Array { shape: arranged(&target.shape), ..target.clone() };
        loops
            .for_each(b, &[], |b, counts, _| update(b, &arranged(counts)).map(|()| vec![]))
            .map(drop)
    }

    fn run_overlapping(&mut self, b: &mut Builder<'_>, hazards: &[Vec<Register>]) -> Result<()> {
        let outputs: Vec<_> = self.outputs.iter().map(|output| Footprint::of(b, output)).collect();
        let target = &outputs[0];
        let mut allowed = Directions { up: true.into(), down: true.into() };
        let [mut only_shifts, mut all_copied] = [Register::from(true); 2];
        let mut followed: Option<Footprint> = None;
        for (index, hazards) in hazards.iter().enumerate() {
            if hazards.iter().all(|&hazard| hazard == false.into()) {
                continue;
            }
            let (source, input) = (&self.sources[index], Footprint::of(b, &self.inputs[index]));
            let directions: Vec<_> = (outputs.iter().zip(hazards))
                .map(|(output, &hazard)| {
                    let is_harmless = b.not(hazard);
                    output.directions(b, &input).or_any_if(b, is_harmless)
                })
                .collect();
            let is_shift = has_same_steps(b, source, &self.outputs[0]);
            let mut must_copy = conflicts(b, allowed, &directions);
            if constant_bytes(source).is_some_and(|bytes| bytes <= REGISTER_BYTES) {
                let is_reordered = b.not(is_shift);
                must_copy = b.or(must_copy, is_reordered);
            }
            self.copy_if(b, must_copy, index)?;

            let own = directions[0].or_any_if(b, must_copy);
            let restricts = own.is_restricted(b);
            let is_harmless = b.not(hazards[0]);
            let is_harmless = b.or(is_harmless, must_copy);
            let is_simple = b.or(is_shift, is_harmless);
            allowed = Directions::both(b, allowed, own);
            (only_shifts, all_copied) =
                (b.and(only_shifts, is_simple), b.and(all_copied, is_harmless));
            followed = Some(match followed {
                Some(earlier) => Footprint::select(b, restricts, &input, &earlier),
                None => input,
            });
        }
        let Some(followed) = followed.filter(|_| all_copied != true.into()) else {
            return self.in_plain_order(b, |b, indices| self.update(b, indices));
        };
        let is_tangled = target.is_tangled(b, false);
        let is_read = b.not(all_copied);
        let is_refused = b.and(is_tangled, is_read);
        refuse_if(b, is_refused);
        // A shift always has a direction. Saying so lets the other case fold away.
        let has_direction = allowed.exist(b);
        let has_direction = b.or(has_direction, only_shifts);
        b.if_else(
            has_direction,
            |b| {
                let descends = b.not(allowed.up);
                let update = |b: &mut Builder<'_>, indices: &[Register]| self.update(b, indices);
                target.in_address_order(b, &self.outputs[0], descends, update).map(|()| vec![])
            },
            |b| dependences::run(b, self, target, &followed).map(|()| vec![]),
        )
        .map(drop)
    }

    /// Replaces an input with a copy of it, if a condition holds.
    fn copy_if(&mut self, b: &mut Builder<'_>, condition: Register, index: usize) -> Result<()> {
        let (source, input, target) = (&self.sources[index], &self.inputs[index], &self.outputs[0]);
        let parts = |array: &Array| [&[array.data][..], &array.strides].concat();
        let copy = |b: &mut Builder<'_>| {
            let copy = room_for(b, source, target)?;
            copy.initialize(b, source)?;
            Ok(parts(&copy.broadcast_to(b, &target.shape)))
        };
        let chosen = b.if_else(condition, copy, |_| Ok(parts(input)))?;
        self.inputs[index] =
            Array { data: chosen[0], strides: chosen[1..].to_vec(), ..input.clone() };
        Ok(())
    }

    fn compute(&self, b: &mut Builder<'_>, indices: &[Register]) -> Result<Vec<Value>> {
        let load = |input: &Array| {
            let pointer = input.element_pointer(b, indices);
            input.load(b, pointer)
        };
        let elements = self.inputs.iter().map(load).collect::<Result<_>>()?;
        (self.body)(b, elements)
    }

    fn store(&self, b: &mut Builder<'_>, indices: &[Register], results: &[Value]) -> Result<()> {
        self.outputs.iter().zip(results).try_for_each(|(output, result)| {
            let pointer = output.element_pointer(b, indices);
            output.store(b, pointer, result)
        })
    }

    fn update(&self, b: &mut Builder<'_>, indices: &[Register]) -> Result<()> {
        let results = self.compute(b, indices)?;
        self.store(b, indices, &results)
    }
}

/// Whether an input's bytes may meet an output's, other than as the very same view. The pointers
/// are compared as such, which is what core folds for distinct objects.
fn is_hazard(b: &mut Builder<'_>, input: &Array, output: &Array) -> Register {
    let (same_steps, same_start) =
        (has_same_steps(b, input, output), b.compare(Relation::Eq, input.data, output.data));
    let is_same_view = b.and(same_steps, same_start);
    let mut is_hazard = b.not(is_same_view);
    let [own, other] = [input, output].map(|array| footprint::bounds(b, array));
    for (start, end) in [(own.0, other.1), (other.0, own.1)] {
        let precedes = b.compare_as(Sign::Unsigned, Relation::Lt, start, end);
        is_hazard = b.and(is_hazard, precedes);
    }
    output.shape.iter().fold(is_hazard, |is_hazard, &extent| {
        let has_elements = b.compare(Relation::Gt, extent, 0);
        b.and(is_hazard, has_elements)
    })
}

/// Whether two arrays have the same shape, strides and size of element.
fn has_same_steps(b: &mut Builder<'_>, one: &Array, other: &Array) -> Register {
    let are_alike = (one.ty.ndim, one.item_bytes) == (other.ty.ndim, other.item_bytes);
    let strides = one.strides.iter().zip(&other.strides);
    let is_implied = one.ty.order != Order::Any && one.ty.order == other.ty.order;
    let pairs = one.shape.iter().zip(&other.shape).chain(strides.filter(|_| !is_implied));
    pairs.fold(are_alike.into(), |all, (&own, &others)| {
        let is_equal = b.compare(Relation::Eq, own, others);
        b.and(all, is_equal)
    })
}

/// Whether no one order suits both the earlier inputs and one that allows these directions, a pair
/// for each output. Only the first output's order is chosen.
fn conflicts(b: &mut Builder<'_>, earlier: Directions, own: &[Directions]) -> Register {
    let (is_taken, restricts) = (earlier.is_restricted(b), own[0].is_restricted(b));
    let agree = Directions::both(b, earlier, own[0]).exist(b);
    let (compete, disagree) = (b.and(is_taken, restricts), b.not(agree));
    let with_earlier = b.and(compete, disagree);
    own[1..].iter().fold(with_earlier, |any, other| {
        let restricts = other.is_restricted(b);
        b.or(any, restricts)
    })
}

fn constant_bytes(array: &Array) -> Option<i64> {
    let times = |bytes: i64, extent: &Register| bytes.checked_mul(extent.as_int()?);
    array.shape.iter().try_fold(array.item_bytes as i64, times)
}

/// A new array that can hold a copy of `source`.
fn room_for(b: &mut Builder<'_>, source: &Array, target: &Array) -> Result<Array> {
    let ty = ArrayType::new(source.ty.element.clone(), source.ty.ndim, Order::C);
    let new = |b: &mut Builder<'_>, ty: &ArrayType, shape| {
        NewArray { what: COPY_LABEL, space: Space::Local, ty, shape, bounds: None, align: 1 }
            .allocate(b)
    };
    let bytes = constant_bytes(source);
    let has_same_strides = source.ty.order == target.ty.order
        && (source.ty.order != Order::Any || source.strides == target.strides);
    if bytes.is_none() && source.shape == target.shape && has_same_strides {
        // Such operands are rows or columns of one array, which are the same or apart. Room for a
        // copy would cost every launch a frame.
        refuse_if(b, true.into());
        return Array::dense(b, ty, source.data, source.shape.clone());
    }
    let is_launched = b.position().0 == 0 && b.draft.specialization != Default::default();
    if is_launched || bytes.is_some_and(|bytes| bytes <= FIXED_COPY_BYTES) {
        return new(b, &ty, source.shape.clone());
    }
    let (count, size) = (FIXED_COPY_BYTES / source.item_bytes.max(1) as i64, source.size(b));
    let is_too_large = b.compare(Relation::Gt, size, count);
    refuse_if(b, is_too_large);
    let room = new(b, &ty.viewed(1, Order::C), vec![count.like(Scalar::I64)])?;
    Array::dense(b, ty, room.data, source.shape.clone())
}

fn refuse_if(b: &mut Builder<'_>, condition: Register) {
    let problem = "an input overlaps the output in a way that needs a copy; use its .copy()";
    b.raise_if(condition, "ValueError", problem);
}
