//! Sorting, and searching what is sorted.
//!
//! The sort is Batcher's odd-even merge sort: O(n log² n) comparisons, in place, at indices that do
//! not depend on the data. So the threads of a warp stay together, and a short array of constant
//! length stays in registers.

use std::cell::Cell;

use treadle_builtins::NumberType::{self, I64};
use treadle_core::prelude::*;

use crate::routine::{Context, Expr, FloatKeys, Outcome, View, define};

pub(crate) fn install(registry: &mut Registry) {
    const PARAMETERS: &str = "a, axis=-1, kind=None, *, stable=None";
    define(registry, "numpy.sort", PARAMETERS, |r, [a, axis, kind, _]| {
        check_kind(kind)?;
        sorted(r, a, axis)
    });
    define(registry, "method.sort", PARAMETERS, |r, [a, axis, kind, _]| {
        check_kind(kind)?;
        let array = a.array()?;
        View::lanes([&array], axis.axis(array.ndim())?, |[lane]| sort(r, &lane));
        Ok(r.none())
    });
    define(registry, "numpy.argsort method.argsort", PARAMETERS, |r, [a, axis, kind, _]| {
        check_kind(kind)?;
        argsort(r, a, axis)
    });
    // A sorted array is partitioned at every position.
    define(registry, "numpy.partition", "a, kth, axis=-1", |r, [a, kth, axis]| {
        check_positions(r, a, kth, axis)?;
        sorted(r, a, axis)
    });
    define(registry, "numpy.argpartition", "a, kth, axis=-1", |r, [a, kth, axis]| {
        check_positions(r, a, kth, axis)?;
        argsort(r, a, axis)
    });
    let functions = "numpy.searchsorted method.searchsorted";
    define(registry, functions, "a, v, side='left'", |r, [a, v, side]| {
        let (a, side) = (a.array_of_rank(1, "a")?, side.choice("side", &["left", "right"])?);
        r.map([v], |[v]| match side {
            "left" => bisect(r, a.size(), |i| precedes(a.get(&[i]), v)),
            _ => bisect(r, a.size(), |i| !precedes(v, a.get(&[i]))),
        })
    });
    define(registry, "numpy.digitize", "x, bins, right=False", digitize);
}

fn check_kind(kind: Expr<'_>) -> Result<(), Rejection> {
    let kinds = ["quicksort", "mergesort", "heapsort", "stable"];
    kind.given().map(|kind| kind.choice("kind", &kinds)).transpose().map(drop)
}

fn check_positions<'r>(
    r: &'r Context<'r>,
    a: Expr<'r>,
    kth: Expr<'r>,
    axis: Expr<'r>,
) -> Result<(), Rejection> {
    let (array, axis) = a.array()?.along(axis)?;
    let length = axis.pick(array.shape());
    for k in kth.integers("kth")? {
        let fits = (k.ge(-length) & k.lt(length)) | array.size().eq(0);
        r.require(fits, "kth(={}) is out of bounds ({})", &[k, length]);
    }
    Ok(())
}

/// Whether `a` comes before `b` in NumPy's order, which has NaN last.
pub(crate) fn precedes<'r>(a: Expr<'r>, b: Expr<'r>) -> Expr<'r> {
    if ![a, b].iter().any(|x| x.number().is_ok_and(NumberType::is_complex)) {
        return a.lt(b) | (b.is_nan() & !a.is_nan());
    }
    let class = |z: Expr<'r>| z.real().is_nan().to(I64) * 2 + z.imag().is_nan().to(I64);
    let by_parts = precedes(a.imag(), b.imag()) & !precedes(b.real(), a.real());
    (precedes(a.real(), b.real()) | by_parts).unless(class(a).ne(class(b)), class(a).lt(class(b)))
}

/// Sorts `length` items, given the code that puts the items at two ascending positions in order.
pub fn sorting_network<'r>(
    r: &'r Context<'r>,
    length: Expr<'r>,
    order: impl Fn(Expr<'r>, Expr<'r>),
) {
    let merge_runs = |[run, gap]: [Expr<'r>; 2]| {
        let compare_group = |[start]: [Expr<'r>; 1]| {
            // A group lies wholly within one pair of runs, or reaches into the next.
            r.when((start ^ (start + gap)).lt(run * 2), || {
                r.range(start, (start + gap).min(length - gap), |i| order(i, i + gap));
            });
            [start + gap * 2]
        };
        r.repeat([gap.unless(gap.eq(run), 0)], |[start]| (start + gap).lt(length), compare_group);
        let is_merged = gap.eq(1);
        [run.unless(is_merged, run * 2), gap.floor_div(2).unless(is_merged, run * 2)]
    };
    // One loop counts both. Nested, each would be short enough for LLVM to unroll at any constant
    // length, and then so would the loops inside.
    r.repeat([r.int(1); 2], |[run, _]| run.lt(length), merge_runs);
}

/// Sorts a vector in place.
pub(crate) fn sort<'r>(r: &'r Context<'r>, vector: &View<'r>) {
    let limit = unrolled_length(vector.element());
    r.unrolled(limit, vector.shape(), || match vector.size().known() {
        Some(length) if length <= limit => sort_in_registers(r, vector, length),
        _ => sorting_network(r, vector.size(), |i, j| {
            let [low, high] = in_order(vector.get(&[i]), vector.get(&[j]));
            vector.set(&[i], low);
            vector.set(&[j], high);
        }),
    });
}

/// Sorts of a constant length up to this are written out.
fn unrolled_length(element: &Type) -> i64 {
    match NumberType::of(element).filter(|number| !number.is_complex()) {
        // A thread of a full block has 64 registers, and ptxas takes seconds to spill many pairs.
        Some(real) if real.scalar().bits() == 64 => 32,
        Some(_) => 64,
        // LLVM takes seconds to analyse a longer chain of their comparisons.
        None => 9,
    }
}

fn in_order<'r>(a: Expr<'r>, b: Expr<'r>) -> [Expr<'r>; 2] {
    let swaps = precedes(b, a);
    [a.unless(swaps, b), b.unless(swaps, a)]
}

/// Floats are sorted as integers, which takes a minimum and a maximum for each pair.
fn sort_in_registers<'r>(r: &'r Context<'r>, vector: &View<'r>, length: i64) {
    let keys = NumberType::of(vector.element()).and_then(FloatKeys::of);
    let read = |i| vector.get(&[r.int(i)]);
    let items = (0..length).map(read).map(|x| keys.map_or(x, |keys| keys.encode(r, x)));
    let items: Vec<_> = items.map(Cell::new).collect();
    sorting_network(r, vector.size(), |i, j| {
        let (Some(i), Some(j)) = (i.known(), j.known()) else {
            return r.fail(String::from("an index in a sort of constant length is not constant"));
        };
        let (a, b) = (&items[i as usize], &items[j as usize]);
        let [low, high] = in_order(a.get(), b.get());
        a.set(low);
        b.set(high);
    });
    for (i, item) in (0..).zip(items.iter().map(Cell::get)) {
        vector.set(&[r.int(i)], keys.map_or(item, |keys| keys.decode(r, item)));
    }
}

/// A new vector of an array's elements, in order.
pub(crate) fn sorted_elements<'r>(r: &'r Context<'r>, array: &View<'r>) -> View<'r> {
    let vector = array.copy_as(array.element()).raveled();
    sort(r, &vector);
    vector
}

fn sorted<'r>(r: &'r Context<'r>, a: Expr<'r>, axis: Expr<'r>) -> Outcome<'r> {
    let array = a.array()?;
    let (result, axis) = array.copy_as(array.element()).along(axis)?;
    View::lanes([&result], axis, |[lane]| sort(r, &lane));
    Ok(result.expr())
}

/// Equal elements are ordered by their positions, which makes the sort stable.
fn argsort<'r>(r: &'r Context<'r>, a: Expr<'r>, axis: Expr<'r>) -> Outcome<'r> {
    let (array, axis) = a.array()?.along(axis)?;
    let result = r.build(array.shape(), |index| axis.pick(index));
    View::lanes([&array, &result], axis, |[keys, order]| {
        sorting_network(r, keys.size(), |i, j| {
            let (first, second) = (order.get(&[i]), order.get(&[j]));
            let (a, b) = (keys.get(&[first]), keys.get(&[second]));
            let swaps = precedes(b, a) | (second.lt(first) & !precedes(a, b));
            order.set(&[i], first.unless(swaps, second));
            order.set(&[j], second.unless(swaps, first));
        });
    });
    Ok(result.expr())
}

/// The first position below `length` of which `is_before` does not hold, or else `length`.
pub(crate) fn bisect<'r>(
    r: &'r Context<'r>,
    length: Expr<'r>,
    is_before: impl Fn(Expr<'r>) -> Expr<'r>,
) -> Expr<'r> {
    let halve = |[low, high]: [Expr<'r>; 2]| {
        let middle = low + (high - low).floor_div(2);
        let goes_up = is_before(middle);
        [low.unless(goes_up, middle + 1), middle.unless(goes_up, high)]
    };
    r.iterate([r.int(0), length], |[low, high]| low.lt(high), halve)[0]
}

fn digitize<'r>(r: &'r Context<'r>, [x, bins, right]: [Expr<'r>; 3]) -> Outcome<'r> {
    let (bins, right) = (bins.array_of_rank(1, "bins")?, right.flag("right")?);
    let count = bins.size();
    let is_ever = |holds: fn(Expr<'r>, Expr<'r>) -> Expr<'r>| {
        r.fold(1, count, r.bool(false), |i, seen| seen | holds(bins.get(&[i - 1]), bins.get(&[i])))
    };
    let (rises, falls) = (is_ever(precedes), is_ever(|a, b| precedes(b, a)));
    r.require(!(rises & falls), "bins must be monotonically increasing or decreasing", &[]);
    r.map([x], |[x]| {
        let position = bisect(r, count, |i| {
            let edge = bins.get(&[i.unless(falls, count - 1 - i)]);
            if right { precedes(edge, x) } else { !precedes(x, edge) }
        });
        position.unless(falls, count - position)
    })
}
