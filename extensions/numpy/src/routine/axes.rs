//! `axis` arguments. An axis need not be a constant: views are permuted with selects, which fold
//! away if it is one.

use treadle_builtins::NumberType::I64;
use treadle_core::prelude::*;

use super::{Expr, Outcome, View};

impl<'r> Expr<'r> {
    /// An argument that names one of `ndim` axes, counted from zero.
    pub fn axis(self, ndim: usize) -> Outcome<'r> {
        let (axis, count) = (self.integer("an axis")?, ndim as i64);
        let problem = format!("is out of bounds for an array of dimension {ndim}");
        match self.operand().as_int() {
            Some(known) if !(-count..count).contains(&(known as i64)) => {
                reject!("axis {known} {problem}")
            }
            None if ndim == 0 => reject!("every axis {problem}"),
            _ => {}
        }
        let (outside, text) = (axis.lt(-count) | axis.ge(count), format!("axis {{}} {problem}"));
        self.context.raise_if(outside, "numpy.exceptions.AxisError", &text, &[axis]);
        Ok(axis.unless(axis.lt(0), axis + count))
    }

    /// An argument that names an axis or a tuple of distinct ones.
    pub fn axes(self, ndim: usize) -> Result<Vec<Self>, Rejection> {
        let axes = self.items_or_self().into_iter().map(|axis| axis.axis(ndim));
        let axes = axes.collect::<Result<Vec<_>, _>>()?;
        if axes.len() > ndim {
            reject!("{} axes are too many for an array of dimension {ndim}", axes.len());
        }
        for (position, axis) in axes.iter().enumerate() {
            for &earlier in &axes[..position] {
                self.context.require(axis.ne(earlier), "axis {} is repeated", &[earlier]);
            }
        }
        Ok(axes)
    }

    /// The item of a list at this position.
    pub fn pick(self, items: &[Self]) -> Self {
        (0..).zip(items).fold(items[0], |found, (n, &item)| found.unless(self.eq(n), item))
    }

    /// A list with another item at this position.
    pub fn replace(self, items: &[Self], new: Self) -> Vec<Self> {
        (0..).zip(items).map(|(n, item)| item.unless(self.eq(n), new)).collect()
    }
}

impl<'r> View<'r> {
    /// The view whose axes are these of its own, in this order.
    pub fn transposed(&self, axes: &[Expr<'r>]) -> Self {
        let [shape, strides] = [self.shape(), self.strides()]
            .map(|items| axes.iter().map(|axis| axis.pick(items)).collect::<Vec<_>>());
        self.strided(&[], &shape, &strides)
    }

    /// The numbers of the axes that are not among some distinct ones, in order.
    pub fn other_axes(&self, axes: &[Expr<'r>]) -> Vec<Expr<'r>> {
        let r = self.context;
        let mut previous = r.int(-1);
        let next = |_| {
            previous = axes.iter().fold(previous + 1, |n, _| n + is_among(n, axes).to(I64));
            previous
        };
        (axes.len()..self.ndim()).map(next).collect()
    }

    /// The view with some distinct axes moved to the end.
    pub fn with_last(&self, axes: &[Expr<'r>]) -> Self {
        if self.ndim() == 1 {
            return self.clone();
        }
        self.transposed(&[&self.other_axes(axes), axes].concat())
    }

    /// The view with some distinct axes moved to the front.
    pub fn with_first(&self, axes: &[Expr<'r>]) -> Self {
        if self.ndim() == 1 {
            return self.clone();
        }
        self.transposed(&[axes, &self.other_axes(axes)].concat())
    }

    /// The view with a new axis of extent one at a position.
    pub fn expanded(&self, position: Expr<'r>) -> Self {
        let r = self.context;
        let insert = |items: &[Expr<'r>], new: Expr<'r>| {
            let (before, after) = ([items, &[new]].concat(), [&[new], items].concat());
            let shifted = (0..).zip(before).zip(after);
            let shifted: Vec<_> = shifted.map(|((n, a), b)| a.unless(position.lt(n), b)).collect();
            position.replace(&shifted, new)
        };
        self.strided(&[], &insert(self.shape(), r.int(1)), &insert(self.strides(), r.int(0)))
    }

    /// This array with the axis that an argument names or, for `None`, its elements along one axis.
    pub fn along(&self, axis: Expr<'r>) -> Result<(Self, Expr<'r>), Rejection> {
        if axis.is_none() {
            return Ok((self.raveled(), self.context.int(0)));
        }
        Ok((self.clone(), axis.axis(self.ndim())?))
    }

    /// Runs `body` with each *lane* of some arrays: the vectors along an axis at one index of the
    /// other axes, whose extents must be the same in all.
    pub fn lanes<const N: usize>(arrays: [&Self; N], axis: Expr<'r>, body: impl Fn([Self; N])) {
        let arrays = arrays.map(|array| array.with_last(&[axis]));
        axis.context.each(&arrays[0].shape()[..arrays[0].ndim() - 1], |index| {
            body(arrays.each_ref().map(|array| array.at(index)));
        });
    }
}

fn is_among<'r>(axis: Expr<'r>, axes: &[Expr<'r>]) -> Expr<'r> {
    axes.iter().fold(axis.context.bool(false), |found, &other| found | axis.eq(other))
}

/// An array split by `axis` and `keepdims` arguments into the parts that each give one result.
pub struct Reduction<'r> {
    /// The array, with the reduced axes last.
    array: View<'r>,
    kept: usize,
    /// The shape of the result, which under `keepdims` has ones for the reduced axes.
    shape: Vec<Expr<'r>>,
}

impl<'r> Reduction<'r> {
    /// Reads the arguments. An `axis` of `None` names every axis.
    pub fn new(array: &View<'r>, axis: Expr<'r>, keepdims: Expr<'r>) -> Result<Self, Rejection> {
        let r = array.context;
        let (moved, axes) = match axis.given().map(|axis| axis.axes(array.ndim())).transpose()? {
            Some(axes) => (array.with_last(&axes), axes),
            None => (array.clone(), (0..array.ndim() as i64).map(|axis| r.int(axis)).collect()),
        };
        let kept = array.ndim() - axes.len();
        let shape = if keepdims.flag("keepdims")? {
            axes.iter().fold(array.shape().to_vec(), |shape, axis| axis.replace(&shape, r.int(1)))
        } else {
            moved.shape()[..kept].to_vec()
        };
        Ok(Self { array: moved, kept, shape })
    }

    /// The extents of the axes that are not reduced.
    pub fn kept_shape(&self) -> &[Expr<'r>] {
        &self.array.shape()[..self.kept]
    }

    /// The extents of the reduced axes.
    pub fn part_shape(&self) -> &[Expr<'r>] {
        &self.array.shape()[self.kept..]
    }

    /// The shape of the result.
    pub fn result_shape(&self) -> &[Expr<'r>] {
        &self.shape
    }

    /// The part at an index of the axes that are not reduced.
    pub fn part(&self, index: &[Expr<'r>]) -> View<'r> {
        self.array.at(index)
    }

    /// The array of what `reduce` gives for each part, or that scalar if the result has no axes.
    pub fn run(&self, reduce: impl Fn(View<'r>) -> Expr<'r>) -> Expr<'r> {
        if self.shape.is_empty() {
            return reduce(self.array.clone());
        }
        let results = self.array.context.build(self.kept_shape(), |at| reduce(self.part(at)));
        results.reshaped(&self.shape).expr()
    }
}
