//! Views that move, add, reverse or split axes. Only those that make an array
//! contiguous may copy.

use treadle_array::{ArrayType, Order};
use treadle_builtins::{NumberType, TupleType};
use treadle_core::prelude::*;

use crate::routine::{Context, Expr, Outcome, View, define};

pub(crate) fn install(registry: &mut Registry) {
    define(registry, "numpy.swapaxes method.swapaxes", "a, axis1, axis2", |r, [a, i, j]| {
        let array = a.array()?;
        Ok(swapped(r, &array, i.axis(array.ndim())?, j.axis(array.ndim())?).expr())
    });
    let functions = format!("numpy.matrix_transpose {}", keys::attribute("mT"));
    define(registry, &functions, "x", |r, [a]| {
        a.ty().require::<ArrayType>()?;
        let [i, j] = [-1, -2].map(|axis| r.constant(Constant::Int(axis)));
        Ok(r.call("numpy.swapaxes", &[a, i, j]))
    });
    define(registry, "numpy.moveaxis", "a, source, destination", |_, [a, from, to]| {
        let array = a.array()?;
        let (from, to) = (from.axes(array.ndim())?, to.axes(array.ndim())?);
        if from.len() != to.len() {
            reject!("source and destination must name as many axes");
        }
        let [from, to] = [from, to].map(|axes| [array.other_axes(&axes), axes].concat());
        let moves = from.iter().zip(to);
        let order = moves.fold(from.clone(), |order, (&from, to)| to.replace(&order, from));
        Ok(array.transposed(&order).expr())
    });
    define(registry, "numpy.expand_dims", "a, axis", |_, [a, axis]| {
        let array = a.array()?;
        Ok(array.expanded(axis.axis(array.ndim() + 1)?).expr())
    });
    define(registry, "numpy.squeeze method.squeeze", "a, axis", |r, [a, axis]| {
        let array = a.array()?;
        let axes = axis.axes(array.ndim())?;
        for extent in axes.iter().map(|axis| axis.pick(array.shape())) {
            r.require(extent.eq(1), "cannot squeeze out an axis of size {}", &[extent]);
        }
        Ok(array.transposed(&array.other_axes(&axes)).expr())
    });
    for ndim in 1..=3 {
        define(registry, &format!("numpy.atleast_{ndim}d"), "*arys", move |r, [all]| {
            let views = all.items()?.into_iter().map(|a| Ok(at_least(r, &a.array()?, ndim).expr()));
            let views = views.collect::<Result<Vec<_>, Rejection>>()?;
            Ok(if let [only] = views[..] { only } else { r.tuple(&views) })
        });
    }
    define(registry, "numpy.diagonal method.diagonal", "a, offset=0, axis1=0, axis2=1", diagonal);
    define(registry, "numpy.frombuffer", "buffer, dtype=None", |r, [buffer, dtype]| {
        if buffer.ty().require::<ArrayType>()?.order != Order::C {
            reject!("needs a C-contiguous array, not {}", buffer.ty());
        }
        let dtype = r.constant(dtype.dtype_or(NumberType::F64.ty())?.to_constant());
        Ok(r.call(&keys::method("view"), &[buffer.array()?.raveled().expr(), dtype]))
    });
    install_reversals(registry);
    install_broadcasts(registry);
    install_splits(registry);
    for (function, order) in
        [("numpy.ascontiguousarray", Order::C), ("numpy.asfortranarray", Order::F)]
    {
        define(registry, function, "a, dtype=None", move |r, [a, dtype]| {
            let array = at_least(r, &a.array()?, 1);
            let element = dtype.dtype_or(array.element().clone())?;
            let turn = |a| if order == Order::F { r.call("numpy.transpose", &[a]) } else { a };
            let array = turn(array.expr()).array()?;
            let is_converted = element != *array.element();
            Ok(turn(if is_converted { array.copy_as(&element).expr() } else { array.contiguous() }))
        });
    }
}

fn install_reversals(registry: &mut Registry) {
    define(registry, "numpy.flip", "m, axis=None", |r, [a, axis]| {
        let array = a.array()?;
        let axes =
            axis.given().map_or(Ok(array.other_axes(&[])), |axis| axis.axes(array.ndim()))?;
        Ok(axes.into_iter().fold(array, |array, axis| flipped(r, &array, axis)).expr())
    });
    for (function, axis) in [("numpy.flipud", 0), ("numpy.fliplr", 1)] {
        define(registry, function, "m", move |r, [a]| {
            let array = a.array()?;
            Ok(flipped(r, &array, r.constant(Constant::Int(axis)).axis(array.ndim())?).expr())
        });
    }
    define(registry, "numpy.rot90", "m, k=1", |r, [a, k]| {
        let (array, turns) = (a.array()?, k.integer("k")? % 4);
        let (rows, columns) = (r.int(0), r.constant(Constant::Int(1)).axis(array.ndim())?);
        // Axis -1 is no axis, so it leaves the view as it is.
        let array = flipped(r, &array, rows.unless(turns.lt(2), -1));
        let array = flipped(r, &array, columns.unless(turns.eq(0) | turns.eq(3), -1));
        Ok(swapped(r, &array, rows, turns % 2).expr())
    });
}

fn install_broadcasts(registry: &mut Registry) {
    define(registry, "numpy.broadcast_to", "array, shape", |r, [a, shape]| {
        let (array, shape) = (a.array()?, extents(r, shape)?);
        if array.ndim() > shape.len() {
            reject!("the shape has fewer axes than {}", a.ty());
        }
        Ok(array.broadcast_to(&shape).expr())
    });
    define(registry, "numpy.broadcast_shapes", "*args", |r, [all]| {
        let shapes = all.items()?.into_iter().map(|shape| extents(r, shape));
        let shapes = shapes.collect::<Result<Vec<_>, _>>()?;
        Ok(r.tuple(&r.broadcast_shapes(&shapes.iter().map(Vec::as_slice).collect::<Vec<_>>())))
    });
    define(registry, "numpy.broadcast_arrays", "*args", |r, [all]| {
        let arrays = all.items()?.into_iter().map(Expr::array).collect::<Result<Vec<_>, _>>()?;
        let shape = r.broadcast_shapes(&arrays.iter().map(View::shape).collect::<Vec<_>>());
        Ok(r.tuple(&arrays.iter().map(|a| a.stretched(&shape).expr()).collect::<Vec<_>>()))
    });
    let function = "numpy.lib.stride_tricks.as_strided";
    define(registry, function, "x, shape, strides", |r, [a, shape, strides]| {
        let (shape, strides) = (extents(r, shape)?, strides.integers("a stride")?);
        if shape.len() != strides.len() {
            reject!("shape and strides must have the same length");
        }
        Ok(a.array()?.strided(&[], &shape, &strides).expr())
    });
    let function = "numpy.lib.stride_tricks.sliding_window_view";
    define(registry, function, "x, window_shape, axis=None", |r, [a, window, axis]| {
        let (array, window) = (a.array()?, extents(r, window)?);
        let axes =
            axis.given().map_or(Ok(array.other_axes(&[])), |axis| axis.axes(array.ndim()))?;
        if axes.len() != window.len() {
            reject!("the window needs one extent for each of {} axes", axes.len());
        }
        let (mut shape, mut strides) = (array.shape().to_vec(), array.strides().to_vec());
        for (axis, &width) in axes.into_iter().zip(&window) {
            let extent = axis.pick(&shape);
            r.require(
                width.le(extent),
                "a window of {} is longer than its axis of {}",
                &[width, extent],
            );
            shape = axis.replace(&shape, extent - width + 1);
            strides.push(axis.pick(array.strides()));
        }
        Ok(array.strided(&[], &[shape, window].concat(), &strides).expr())
    });
}

fn install_splits(registry: &mut Registry) {
    for (function, must_divide) in [("numpy.split", true), ("numpy.array_split", false)] {
        define(
            registry,
            function,
            "ary, indices_or_sections, axis=0",
            move |r, [a, cuts, axis]| split(r, &a.array()?, cuts, axis, must_divide),
        );
    }
    for (function, least_rank, axis) in
        [("numpy.hsplit", 1, 1), ("numpy.vsplit", 2, 0), ("numpy.dsplit", 3, 2)]
    {
        define(registry, function, "ary, indices_or_sections", move |r, [a, cuts]| {
            let array = a.array()?;
            if array.ndim() < least_rank {
                reject!("needs an array of at least {least_rank} dimensions, not {}", a.ty());
            }
            split(r, &array, cuts, r.int(axis.min(array.ndim() as i64 - 1)), true)
        });
    }
}

/// The extents of a shape argument. A negative one raises.
fn extents<'r>(r: &'r Context<'r>, shape: Expr<'r>) -> Result<Vec<Expr<'r>>, Rejection> {
    let extents = shape.integers("an extent")?;
    extents.iter().for_each(|&n| r.require(n.ge(0), "the extent {} is negative", &[n]));
    Ok(extents)
}

/// As `numpy.atleast_1d`, `atleast_2d` or `atleast_3d`.
pub(crate) fn at_least<'r>(r: &'r Context<'r>, array: &View<'r>, ndim: usize) -> View<'r> {
    let place = |rank| r.int(if rank == 2 { 2 } else { 0 });
    (array.ndim()..ndim).fold(array.clone(), |array, rank| array.expanded(place(rank)))
}

fn swapped<'r>(r: &'r Context<'r>, array: &View<'r>, i: Expr<'r>, j: Expr<'r>) -> View<'r> {
    let order: Vec<_> = (0..array.ndim() as i64).map(|axis| r.int(axis)).collect();
    array.transposed(&j.replace(&i.replace(&order, j), i))
}

fn flipped<'r>(r: &'r Context<'r>, array: &View<'r>, axis: Expr<'r>) -> View<'r> {
    let last = (axis.pick(array.shape()) - 1).max(0);
    let first = axis.replace(&vec![r.int(0); array.ndim()], last);
    array.strided(
        &first,
        array.shape(),
        &axis.replace(array.strides(), -axis.pick(array.strides())),
    )
}

fn diagonal<'r>(r: &'r Context<'r>, [a, offset, i, j]: [Expr<'r>; 4]) -> Outcome<'r> {
    let (array, offset) = (a.array()?, offset.integer("offset")?);
    let array = array.with_last(&r.tuple(&[i, j]).axes(array.ndim())?);
    let others = array.ndim() - 2;
    let ((shape, extents), (strides, steps)) =
        (array.shape().split_at(others), array.strides().split_at(others));
    let corner = [(-offset).max(0).min(extents[0]), offset.max(0).min(extents[1])];
    let length = (extents[0] - corner[0]).min(extents[1] - corner[1]);
    let first = [&vec![r.int(0); others][..], &corner].concat();
    let (shape, strides) =
        ([shape, &[length]].concat(), [strides, &[steps[0] + steps[1]]].concat());
    Ok(array.strided(&first, &shape, &strides).expr())
}

/// The result is a tuple, so the number of parts must be known while compiling.
fn split<'r>(
    r: &'r Context<'r>,
    array: &View<'r>,
    cuts: Expr<'r>,
    axis: Expr<'r>,
    must_divide: bool,
) -> Outcome<'r> {
    const MOST_PARTS: i128 = 256;
    let axis = axis.axis(array.ndim())?;
    let length = axis.pick(array.shape());
    let inner: Vec<_> = match cuts.operand().as_int() {
        Some(count @ 1..=MOST_PARTS) => {
            let (each, extra) = (length.floor_div(count as i64), length % count as i64);
            let problem = format!("{{}} elements cannot be split into {count} equal parts");
            r.require(extra.eq(0) | r.bool(!must_divide), &problem, &[length]);
            (1..count as i64).map(|part| each * part + extra.min(part)).collect()
        }
        None if cuts.ty().is::<TupleType>() => {
            let clamp = |i: Expr<'r>| i.unless(i.lt(0), i + length).max(0).min(length);
            cuts.integers("an index")?.into_iter().map(clamp).collect()
        }
        _ => reject!("takes a tuple of indices, or a constant from 1 to {MOST_PARTS}"),
    };
    let edges = [&[r.int(0)], &inner[..], &[length]].concat();
    let part = |ends: &[Expr<'r>]| {
        let first = axis.replace(&vec![r.int(0); array.ndim()], ends[0]);
        let shape = axis.replace(array.shape(), (ends[1] - ends[0]).max(0));
        array.strided(&first, &shape, array.strides()).expr()
    };
    Ok(r.tuple(&edges.windows(2).map(part).collect::<Vec<_>>()))
}
