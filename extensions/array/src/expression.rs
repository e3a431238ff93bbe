//! Fuses array expressions into one loop.
//!
//! Each operation still writes a temporary array, and notes how it computed it. A later operation on
//! that temporary recomputes each element instead of loading it, provided that no variable holds the
//! array and nothing has been written since. A pass then removes the temporaries that nothing reads.
//! The choice is made while lowering, so it is the same in every variant and on every back end.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use treadle_core::draft::{BlockId, Effects, OpKind, Terminator};
use treadle_core::prelude::*;

use crate::Array;
use crate::arguments::NewArray;

/// The most operations in one loop. Each of them repeats those before it while it is lowered.
const MAX_OPERATIONS: usize = 48;

/// Computes an element from one of each operand.
type Function = dyn Fn(&mut Builder<'_>, Vec<Value>) -> Result<Value>;

/// An array, with the way to get its elements: from memory, or from the operands of an operation.
#[derive(Clone)]
pub struct Expression {
    array: Array,
    operation: Option<Rc<Operation>>,
    /// The arrays made since the operation, which therefore overlap none of its operands.
    newer_arrays: HashSet<Register>,
}

struct Operation {
    operands: Vec<Expression>,
    function: Box<Function>,
    /// How many operations it has, with those of its operands.
    count: usize,
}

/// The temporaries by their addresses, each with the block that follows its loop.
#[derive(Default)]
struct Temporaries(HashMap<Register, (Expression, BlockId)>);

impl Expression {
    /// An array as an operand of a loop that is about to be written, and that writes nothing which
    /// the array was computed from.
    pub fn of(b: &mut Builder<'_>, array: &Array) -> Self {
        let noted = b.notes::<Temporaries>().0.get(&array.data).cloned();
        let fused = noted.filter(|(noted, _)| {
            array.name.is_none() && noted.array.ty == array.ty && noted.array.shape == array.shape
        });
        let fused = fused.and_then(|(noted, end)| {
            Some(Self { newer_arrays: arrays_made_if_nothing_else_changed(b, end)?, ..noted })
        });
        fused.unwrap_or_else(|| Self::in_memory(array))
    }

    /// As [`of`](Self::of), for a loop over this many axes. Along a new axis it would be recomputed.
    pub(crate) fn operand(b: &mut Builder<'_>, array: &Array, ndim: usize) -> Self {
        if array.ty.ndim >= ndim { Self::of(b, array) } else { Self::in_memory(array) }
    }

    fn in_memory(array: &Array) -> Self {
        Self { array: array.clone(), operation: None, newer_arrays: HashSet::new() }
    }

    /// Makes an array of a type in the shape that the inputs broadcast to, and fills it with what
    /// `function` makes of their elements. That may be lowered again, so it must have no effects
    /// but raising.
    pub fn compute(
        b: &mut Builder<'_>,
        ty: &crate::ArrayType,
        inputs: &[Array],
        function: impl Fn(&mut Builder<'_>, Vec<Value>) -> Result<Value> + 'static,
    ) -> Result<Array> {
        let operands: Vec<_> =
            inputs.iter().map(|input| Self::operand(b, input, ty.ndim)).collect();
        let array = Array::temporary(b, ty, inputs)?;
        inputs.iter().for_each(|input| drop(input.broadcast_to(b, &array.shape)));
        let inner = operands.iter().filter_map(|operand| operand.operation.as_ref());
        let count = 1 + inner.map(|operation| operation.count).sum::<usize>();
        let operation = Some(Rc::new(Operation { operands, function: Box::new(function), count }));
        let expression = Self { operation, ..Self::in_memory(&array) };
        expression.store(b, &array)?;
        // With no axis there is no loop, and so no block that starts after the stores.
        if count < MAX_OPERATIONS && ty.ndim > 0 {
            let end = b.position().1;
            b.notes::<Temporaries>().0.insert(array.data, (expression, end));
        }
        Ok(array)
    }

    /// Whether its elements are computed rather than loaded.
    pub fn is_fused(&self) -> bool {
        self.operation.is_some()
    }

    /// The element at these indices, when it is broadcast to a shape that it is known to fit.
    pub fn element(
        &self,
        b: &mut Builder<'_>,
        shape: &[Register],
        indices: &[Register],
    ) -> Result<Value> {
        let array = &self.array;
        if let Some(operation) = &self.operation {
            let elements =
                operation.operands.iter().map(|operand| operand.element(b, shape, indices));
            let elements = elements.collect::<Result<_>>()?;
            let result = (operation.function)(b, elements)?;
            return b.convert(&result, &array.ty.element);
        }
        let mut own = vec![Register::int(Scalar::I64, 0); array.ty.ndim];
        let axes = own.iter_mut().zip(&array.shape).rev().zip(indices.iter().zip(shape).rev());
        for ((own, &extent), (&index, &wanted)) in axes {
            let advances = match extent.as_int() {
                Some(extent) => (extent != 1).into(),
                None => b.compare(Relation::Eq, extent, wanted),
            };
            let step = b.cast(advances, Sign::Unsigned, Scalar::I64);
            *own = b.int_exact(IntOp::Mul, index, step);
        }
        let pointer = array.element_pointer(b, &own);
        array.load(b, pointer)
    }

    /// The arrays in memory that it reads and that `output` may overlap.
    pub(crate) fn arrays_near(&self, output: &Array) -> Vec<&Array> {
        match &self.operation {
            _ if self.newer_arrays.contains(&output.data) => vec![],
            Some(operation) => {
                operation.operands.iter().flat_map(|operand| operand.arrays_near(output)).collect()
            }
            None => vec![&self.array],
        }
    }

    /// Its elements in memory. If it is fused they get a new array, so that the first stays unread.
    pub(crate) fn materialize(&self, b: &mut Builder<'_>) -> Result<Array> {
        if !self.is_fused() {
            return Ok(self.array.clone());
        }
        let array = Array::temporary(b, &self.array.ty, std::slice::from_ref(&self.array))?;
        self.store(b, &array).map(|()| array)
    }

    fn store(&self, b: &mut Builder<'_>, array: &Array) -> Result<()> {
        let set = |b: &mut Builder<'_>, indices: &[Register], _: &[Register]| {
            let element = self.element(b, &array.shape, indices)?;
            let pointer = array.element_pointer(b, indices);
            array.store(b, pointer, &element).map(|()| vec![])
        };
        array.for_each(b, &[], set).map(drop)
    }
}

impl Array {
    /// A new array for the result of an operation, in the shape that its inputs broadcast to. The
    /// caller checks that they do.
    pub fn temporary(b: &mut Builder<'_>, ty: &crate::ArrayType, inputs: &[Array]) -> Result<Self> {
        let mut shape = vec![Register::int(Scalar::I64, 1); ty.ndim];
        for input in inputs {
            for (extent, &own) in shape.iter_mut().rev().zip(input.shape.iter().rev()) {
                // A constant extent other than 1 is the result's, or else the shapes do not fit.
                let is_repeated = match (extent.as_int(), own.as_int()) {
                    (None, Some(own)) => (own != 1).into(),
                    _ => b.compare(Relation::Eq, *extent, 1),
                };
                *extent = b.select(is_repeated, own, *extent);
            }
        }
        let (what, space) = ("result of an array expression", Space::Local);
        let new = NewArray { what, space, ty, shape: shape.clone(), bounds: None, align: 1 };
        let data = new.allocate(b)?.data;
        let site = b.draft.allocations.len() - 1;
        b.draft.mark_temporary(site);
        Self::dense(b, ty.clone(), data, shape)
    }
}

/// The arrays made from the start of a block up to the builder's position, if the code between
/// writes to no other memory and has no loop that is still being written.
fn arrays_made_if_nothing_else_changed(
    b: &Builder<'_>,
    from: BlockId,
) -> Option<HashSet<Register>> {
    let (here, blocks) = (b.position().1, &b.function().blocks);
    let (mut arrays, mut pointers) = (HashSet::new(), HashSet::new());
    let (mut worklist, mut seen) = (vec![from], HashSet::from([from]));
    while let Some(id) = worklist.pop() {
        for op in &blocks[id.0].ops {
            let is_in_new_array = op.operands.first().is_some_and(|first| pointers.contains(first));
            match op.kind {
                OpKind::Allocate(_) => {
                    arrays.insert(op.results[0]);
                    pointers.insert(op.results[0]);
                }
                OpKind::Offset(_) if is_in_new_array => _ = pointers.insert(op.results[0]),
                OpKind::Store(_) if is_in_new_array => {}
                _ if op.kind.effects() > Effects::Reads => return None,
                _ => {}
            }
        }
        let terminator = &blocks[id.0].terminator;
        if id != here && matches!(terminator, Terminator::Unreachable) {
            return None;
        }
        worklist.extend(terminator.edges().iter().map(|e| e.target).filter(|&to| seen.insert(to)));
    }
    seen.contains(&here).then_some(arrays)
}
