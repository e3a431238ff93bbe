//! `cuda.tile.map`, casts and operators. All broadcast as NumPy does.

use treadle_array::{arguments, operators};
use treadle_builtins::NumberType;
use treadle_core::prelude::*;
use treadle_small_floats::SmallFloat;

use super::write;
use crate::ops::TileOp;
use crate::{TileType, body};

/// The other functions that act on each element without `cuda.tile.map`.
const FUNCTIONS: &str = "max min math.exp math.exp2 math.log math.log2 math.sqrt math.sin math.cos \
    math.tanh math.erf numpy.exp numpy.exp2 numpy.log numpy.log2 numpy.sqrt numpy.sin numpy.cos \
    numpy.tanh numpy.maximum numpy.minimum numpy.where";

pub fn install(registry: &mut Registry) {
    registry.define(["cuda.tile.map"], "tile.map", type_map, |b, call| {
        apply(b, call, call.result.require()?, |b, all| b.call_value(&all[0], &all[1..], &[]))
    });
    let functions = operators::all().map(|(operator, _)| operator).chain(FUNCTIONS.split(' '));
    registry.define(functions, "tile.operator", type_operator, |b, call| {
        let function = call.data::<String>()?;
        apply(b, call, call.result.require()?, |b, elements| b.call(function, elements))
    });
    registry
        .define([keys::method("astype")], "tile.astype", type_astype, |b, call| {
            cast(b, &call[0], call.result.require::<TileType>()?.element())
        })
        .keywords(&["self", "dtype"]);
    registry.define([keys::CALL], "tile.cast", type_cast, |b, call| {
        cast(b, &call[1], call.result.require::<TileType>()?.element())
    });
}

/// The tile of a type whose elements `code` makes from those of the arguments.
pub fn apply(
    b: &mut Builder<'_>,
    arguments: &[Value],
    ty: &TileType,
    code: impl FnOnce(&mut Builder<'_>, &[Value]) -> Result<Value>,
) -> Result<Value> {
    let (body, operands) = body::outline(b, arguments, code)?;
    Ok(write(b, &TileOp::Map { body }, &operands, ty))
}

/// A tile with its elements converted as an assignment would.
pub fn cast(b: &mut Builder<'_>, tile: &Value, to: &Type) -> Result<Value> {
    let from = tile.ty.require::<TileType>()?;
    if from.element() == to {
        return Ok(tile.clone());
    }
    let ty = TileType::new(b.typing.compiler, to, from.shape())?;
    apply(b, std::slice::from_ref(tile), &ty, |b, element| b.convert(&element[0], to))
}

fn tiles(arguments: &[Operand]) -> impl Iterator<Item = &TileType> {
    arguments.iter().filter_map(|argument| argument.ty.get())
}

fn element_of(argument: &Operand) -> Operand {
    argument.ty.get::<TileType>().map_or(argument.clone(), |tile| tile.element().clone().into())
}

fn broadcast(arguments: &[Operand]) -> Result<Vec<u32>, Rejection> {
    let (mut extents, mut rank) = ([1, 1], 0);
    for tile in tiles(arguments) {
        rank = rank.max(tile.shape().len());
        for (extent, own) in extents.iter_mut().zip(tile.format().extents) {
            if *extent != own && own.min(*extent) != 1 {
                let shapes: Vec<_> = tiles(arguments).map(TileType::shape_text).collect();
                reject!("tiles of shapes {} do not broadcast together", shapes.join(" and "));
            }
            *extent = own.max(*extent);
        }
    }
    Ok(extents[2 - rank..].to_vec())
}

fn type_map(query: &Query<'_>) -> Resolved {
    let (function, arguments) = match query.arguments {
        [function, rest @ ..] if tiles(rest).next().is_some() => (function, rest),
        _ => reject!("takes a function, and then its arguments, of which one must be a tile"),
    };
    let shape = broadcast(arguments)?;
    let elements: Vec<_> = arguments.iter().map(element_of).collect();
    let result = query.typing.call_value(function, &elements, &[])?;
    Ok(Signature::returning(TileType::new(query.typing.compiler, &result.ty, &shape)?))
}

fn type_operator(query: &Query<'_>) -> Resolved {
    let is_mask = |tile: &&TileType| NumberType::of(tile.element()) == Some(NumberType::Bool);
    let Some(tile) = tiles(query.arguments).min_by_key(is_mask) else {
        return Err(Rejection::Declined);
    };
    if let Some(array) = query.arguments.iter().find(|a| a.ty.is::<treadle_array::ArrayType>()) {
        reject!("a tile does not combine with {}; use cuda.tile.load on that", array.ty);
    }
    let shape = broadcast(query.arguments)?;
    let arguments: Vec<_> = query.arguments.iter().map(|each| weakened(each, tile)).collect();
    let elements: Vec<_> = arguments.iter().map(element_of).collect();
    let are_numbers = elements.iter().all(|element| element.ty.is::<NumberType>());
    let applies = |(operator, ufunc): &(&str, &str)| {
        *operator == query.function && are_numbers && query.typing.compiler.has_symbol(ufunc)
    };
    // The ufunc gives NumPy's types, in which `int32` stays `int32`.
    let function = operators::all().find(applies).map_or(query.function, |(_, ufunc)| ufunc);
    let result = query.typing.call(function, &elements)?;
    Ok(Signature::returning(TileType::new(query.typing.compiler, &result.ty, &shape)?)
        .parameters(arguments.into_iter().map(|argument| argument.ty))
        .with(function.to_owned()))
}

/// An integer or a `float64` beside a tile of floats takes their type, as Python's numbers do in NumPy,
/// so `tile * scale` does not double the tile's registers. Beside integers only a constant that fits does.
fn weakened(argument: &Operand, tile: &TileType) -> Operand {
    let Some(own) = NumberType::of(&argument.ty) else { return argument.clone() };
    let fits = |to: NumberType| argument.as_int().is_some_and(|value| to.range().contains(&value));
    match NumberType::of(tile.element()) {
        Some(to) if to.is_integer() && fits(to) => to.ty().into(),
        Some(to) if !to.is_whole() => own.widened().beside(to, false).ty().into(),
        None if SmallFloat::of(tile.element()).is_some()
            && (own.is_whole() || own == NumberType::F64) =>
        {
            tile.element().clone().into()
        }
        _ => argument.clone(),
    }
}

fn converted(query: &Query<'_>, tile: &TileType, to: &Type) -> Resolved {
    if query.typing.conversion(tile.element(), to).is_none() {
        reject!("{} does not convert to {to}", tile.element());
    }
    Ok(Signature::returning(TileType::new(query.typing.compiler, to, tile.shape())?))
}

fn type_astype(query: &Query<'_>) -> Resolved {
    let [tile, dtype] = query.exactly()?;
    converted(query, tile.require()?, &arguments::element_type(query.typing, dtype)?)
}

/// `float32(tile)`.
fn type_cast(query: &Query<'_>) -> Resolved {
    let [class, tile] = query.arguments else { return Err(Rejection::Declined) };
    match (class.ty.get(), tile.ty.get()) {
        (Some(ClassType(to)), Some(tile)) if to.is::<NumberType>() || to.is::<SmallFloat>() => {
            converted(query, tile, to)
        }
        _ => Err(Rejection::Declined),
    }
}
