//! Indexing by integer arrays, lists and masks, and `take`. The result is a copy, and every index
//! is checked.
//!
//! As in NumPy, the *advanced* parts of an index are its arrays and integers. They are broadcast
//! together, and their shape takes their place in the result if they are adjacent, or else the front.

use treadle_array::{ArrayType, arguments};
use treadle_builtins::NumberType::{self, Bool, I8, I64, U8, U64};
use treadle_builtins::{ListType, SliceType, TupleType};
use treadle_core::prelude::*;

use crate::routine::{Context, Expr, Outcome, View, define, define_if};
use crate::selection::{count_true, each_true, nonzero};

pub(crate) fn install(registry: &mut Registry) {
    define_if(registry, names::GETITEM, "a, index", applies, |r, [a, index]| {
        Ok(Selection::new(r, &a.array()?, index, false)?.read())
    });
    define_if(registry, names::SETITEM, "a, index, value", applies, |r, [a, index, value]| {
        let selection = Selection::new(r, &a.array()?, index, true)?;
        selection.write(value).map(|()| r.none())
    });
    define(registry, "numpy.take method.take", "a, indices, axis=None", |r, [a, indices, axis]| {
        let (array, axis_number) = a.array()?.along(axis)?;
        let Some(place) = axis.operand().as_int().or((array.ndim() == 1).then_some(0)) else {
            reject!("axis must be a constant");
        };
        let place = place.rem_euclid(array.ndim() as i128) as usize;
        let array = array.with_first(&[axis_number]);
        Ok(Selection::by_indices(r, array, &[indices], place, false)?.read())
    });
    define(registry, "numpy.take_along_axis", "arr, indices, axis=-1", take_along_axis);
}

/// Whether an array is indexed by something other than integers, slices, `None` and `...`.
fn applies(operands: &[Operand]) -> bool {
    let is_sequence = |ty: &Type| {
        !(ty.is::<NumberType>() || ty.is::<SliceType>() || ty.only_value().is_some())
            && ty.decays_to().is_none()
    };
    let [array, index, ..] = operands else { return false };
    array.ty.is::<ArrayType>()
        && match index.ty.get::<TupleType>().filter(|_| !index.ty.is::<ListType>()) {
            Some(TupleType(parts)) => parts.iter().any(is_sequence),
            None => is_sequence(&index.ty),
        }
}

/// An index along an axis of some extent, counted from zero. One out of bounds raises.
pub(crate) fn checked<'r>(r: &'r Context<'r>, index: Expr<'r>, extent: Expr<'r>) -> Expr<'r> {
    let signed = index.to(I64);
    let position =
        if index.is(U64) { signed } else { signed.unless(signed.lt(0), signed + extent) };
    let problem = "index {} is out of bounds for an axis with size {}";
    r.raise_if(position.lt(0) | position.ge(extent), "IndexError", problem, &[index, extent]);
    position
}

/// An array of indices. An empty list has no type of its own, and counts as one.
pub(crate) fn index_array<'r>(
    r: &'r Context<'r>,
    indices: Expr<'r>,
) -> Result<View<'r>, Rejection> {
    if indices.items().is_ok_and(|items| items.is_empty()) {
        return Ok(r.empty(&I64.ty(), &[r.int(0)]));
    }
    let array = indices.array()?;
    if !array.number().is_ok_and(NumberType::is_whole) {
        reject!(
            "an array used as an index must hold integers or booleans, not {}",
            array.element()
        );
    }
    Ok(array)
}

/// What the advanced parts of an index select.
enum Picks<'r> {
    /// A mask that is the only advanced part needs no arrays of indices.
    Mask(View<'r>),
    /// One array for each indexed axis, all of one shape.
    Indices(Vec<View<'r>>),
}

struct Selection<'r> {
    r: &'r Context<'r>,
    /// The array under the other parts of the index, with the indexed axes first.
    array: View<'r>,
    picks: Picks<'r>,
    /// The shape that the advanced parts broadcast to.
    picked_shape: Vec<Expr<'r>>,
    /// The result's first axis of that shape.
    place: usize,
}

impl<'r> Selection<'r> {
    /// If `is_written`, the index is read before any element changes, since the two may overlap.
    fn new(
        r: &'r Context<'r>,
        array: &View<'r>,
        index: Expr<'r>,
        is_written: bool,
    ) -> Result<Self, Rejection> {
        let parts = if index.ty().is::<ListType>() { vec![index] } else { index.items_or_self() };
        let open = |part: Expr<'r>| match part.is_array_like() {
            true => index_array(r, part).map(|array| array.expr()),
            false => Ok(part),
        };
        let parts = parts.into_iter().map(open).collect::<Result<Vec<_>, _>>()?;
        let mask_rank = |part: Expr<'r>| {
            part.ty().get::<ArrayType>().filter(|ty| ty.element == Bool.ty()).map(|ty| ty.ndim)
        };
        let is_ellipsis = |part: Expr<'r>| part.ty().only_value() == Some(&Constant::Ellipsis);
        let rank = |&part: &Expr<'r>| {
            mask_rank(part).unwrap_or(usize::from(!part.is_none() && !is_ellipsis(part)))
        };
        let named: usize = parts.iter().map(rank).sum();
        let Some(unnamed) = array.ndim().checked_sub(named) else {
            reject!("too many indices: {named} for an array with {} axes", array.ndim());
        };

        let whole = r.call(names::SLICE, &[r.none(); 3]);
        let (mut basic, mut axes, mut advanced, mut axis) = (vec![], vec![], vec![], 0);
        for (position, &part) in parts.iter().enumerate() {
            if mask_rank(part) == Some(0) {
                reject!("a mask must have at least one axis");
            } else if part.is_array_like() || arguments::is_integer(&part.ty()) {
                advanced.push((position, axes.len(), part));
                axes.extend(axis..axis + rank(&part));
                basic.extend(vec![whole; rank(&part)]);
                axis += rank(&part);
            } else {
                basic.push(part);
                axis += if is_ellipsis(part) { unnamed } else { 1 };
            }
        }
        let (Some(first), Some(last)) = (advanced.first(), advanced.last()) else {
            return Err(Rejection::Declined);
        };
        let place = if last.0 - first.0 + 1 == advanced.len() { axes[0] } else { 0 };
        let basic = [array.expr(), r.tuple(&basic)];
        r.typing.call(names::GETITEM, &basic.map(Expr::operand))?;
        let axes: Vec<_> = axes.into_iter().map(|axis| r.int(axis as i64)).collect();
        let array = r.call(names::GETITEM, &basic).array()?.with_first(&axes);

        let mut indices = vec![];
        for &(_, axis, part) in &advanced {
            if mask_rank(part).is_none() {
                indices.push(part);
                continue;
            }
            let mask = part.array()?;
            let extents = &array.shape()[axis..axis + mask.ndim()];
            let problem = "a mask of shape {} does not match the indexed axes, of shape {}";
            let shapes = [r.tuple(mask.shape()), r.tuple(extents)];
            // As in NumPy, an axis of the mask that is empty matches any.
            for (own, &extent) in mask.shape().iter().zip(extents) {
                r.raise_if(own.ne(extent) & own.ne(0), "IndexError", problem, &shapes);
            }
            if advanced.len() == 1 {
                let may_overlap = is_written && matches!(array.number(), Ok(Bool | I8 | U8));
                let mask = if may_overlap { mask.copy_as(mask.element()) } else { mask };
                let picked_shape = vec![count_true(r, &mask)];
                return Ok(Self { r, array, picks: Picks::Mask(mask), picked_shape, place });
            }
            indices.extend(nonzero(r, &mask).iter().map(View::expr));
        }
        Self::by_indices(r, array, &indices, place, is_written)
    }

    fn by_indices(
        r: &'r Context<'r>,
        array: View<'r>,
        indices: &[Expr<'r>],
        place: usize,
        is_written: bool,
    ) -> Result<Self, Rejection> {
        let open = |(&index, &extent): (&Expr<'r>, &Expr<'r>)| {
            let index = index_array(r, index)?;
            if index.ndim() == 0 {
                checked(r, index.get(&[]), extent);
            }
            Ok(if is_written { index.copy_as(index.element()) } else { index })
        };
        let indices = indices.iter().zip(array.shape()).map(open);
        let indices = indices.collect::<Result<Vec<_>, Rejection>>()?;
        let shapes: Vec<_> = indices.iter().map(View::shape).collect();
        let picked_shape = r.broadcast_shapes_or("IndexError", &shapes);
        let picks = Picks::Indices(indices.iter().map(|i| i.stretched(&picked_shape)).collect());
        Ok(Self { r, array, picks, picked_shape, place })
    }

    fn result_shape(&self) -> Vec<Expr<'r>> {
        let indexed = match &self.picks {
            Picks::Mask(mask) => mask.ndim(),
            Picks::Indices(indices) => indices.len(),
        };
        let (before, after) = self.array.shape()[indexed..].split_at(self.place);
        [before, &self.picked_shape, after].concat()
    }

    /// An array of the result's shape, with the axes of the advanced parts first.
    fn arranged(&self, result: &View<'r>) -> View<'r> {
        let axes = self.place..self.place + self.picked_shape.len();
        result.with_first(&axes.map(|axis| self.r.int(axis as i64)).collect::<Vec<_>>())
    }

    /// Runs `body` with each index of the picked shape, and the view that it selects.
    fn each(&self, body: impl Fn(&[Expr<'r>], View<'r>)) {
        let r = self.r;
        match &self.picks {
            Picks::Mask(mask) => each_true(r, mask, |n, at| body(&[n], self.array.at(at))),
            Picks::Indices(indices) => r.each(&self.picked_shape, |at| {
                let axes = indices.iter().zip(self.array.shape());
                let index: Vec<_> = axes.map(|(i, &n)| checked(r, i.get(at), n)).collect();
                body(at, self.array.at(&index));
            }),
        }
    }

    fn read(&self) -> Expr<'r> {
        let result = self.r.empty(self.array.element(), &self.result_shape());
        let arranged = self.arranged(&result);
        self.each(|at, selected| arranged.at(at).assign(&selected));
        result.expr_or_scalar()
    }

    /// Nothing is written if an index is out of bounds. Of equal indices, the last wins.
    fn write(&self, value: Expr<'r>) -> Result<(), Rejection> {
        if let Picks::Indices(_) = self.picks {
            self.each(|_, _| {});
        }
        if !value.is_array_like() {
            self.each(|_, selected| selected.fill(|_| value));
            return Ok(());
        }
        let copy = value.array()?.copy_as(self.array.element());
        let source = self.arranged(&copy.broadcast_to(&self.result_shape()));
        self.each(|at, selected| selected.assign(&source.at(at)));
        Ok(())
    }
}

fn take_along_axis<'r>(r: &'r Context<'r>, [a, indices, axis]: [Expr<'r>; 3]) -> Outcome<'r> {
    let (array, axis) = a.array()?.along(axis)?;
    let indices = indices.array_of_rank(array.ndim(), "indices")?;
    if !indices.number()?.is_integer() {
        reject!("indices must be integers, not {}", indices.element());
    }
    let extent = axis.pick(array.shape());
    let others = axis.replace(array.shape(), r.int(1));
    let shape = r.broadcast_shapes_or("IndexError", &[&others, indices.shape()]);
    let (array, indices) =
        (array.stretched(&axis.replace(&shape, extent)), indices.stretched(&shape));
    Ok(r.build(&shape, |at| array.get(&axis.replace(at, checked(r, indices.get(at), extent))))
        .expr())
}
