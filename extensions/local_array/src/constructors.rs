//! `np.empty`, `zeros`, `ones` and `full`, their `_like` forms, `copy` and `cuda.device_array`.

use treadle_array::{Array, ArrayType, Order, arguments};
use treadle_builtins::NumberType;
use treadle_core::prelude::*;

use crate::local::allocate;

/// What a new array holds.
#[derive(Clone, Copy, PartialEq)]
enum Contents {
    Anything,
    Zeros,
    Ones,
    /// The `fill_value` argument.
    Given,
    /// The elements of the first argument.
    Copy,
}

/// Each function with its parameters. The first is a shape or, by any other name, an array whose
/// shape and dtype are taken.
const CONSTRUCTORS: [(&str, &[&str], Contents); 12] = [
    ("numpy.empty", &["shape", "dtype", "order"], Contents::Anything),
    ("numpy.zeros", &["shape", "dtype", "order"], Contents::Zeros),
    ("numpy.ones", &["shape", "dtype", "order"], Contents::Ones),
    ("numpy.full", &["shape", "fill_value", "dtype", "order"], Contents::Given),
    ("numpy.empty_like", &["prototype", "dtype", "order"], Contents::Anything),
    ("numpy.zeros_like", &["a", "dtype", "order"], Contents::Zeros),
    ("numpy.ones_like", &["a", "dtype", "order"], Contents::Ones),
    ("numpy.full_like", &["a", "fill_value", "dtype", "order"], Contents::Given),
    ("numpy.copy", &["a", "order"], Contents::Copy),
    ("method.copy", &["self", "order"], Contents::Copy),
    ("cuda.device_array", &["shape", "dtype", "strides", "order"], Contents::Anything),
    ("cuda.device_array_like", &["ary"], Contents::Anything),
];

pub(crate) fn install(registry: &mut Registry) {
    for (function, parameters, contents) in CONSTRUCTORS {
        let typing = move |query: &Query<'_>| type_constructor(query, parameters, contents);
        registry.template([function], "local.construct", typing).keywords(parameters);
    }
    registry.lowering("local.construct", lower_constructor);
}

fn type_constructor(query: &Query<'_>, parameters: &[&str], contents: Contents) -> Resolved {
    let given = |name| {
        let position = parameters.iter().position(|parameter| *parameter == name)?;
        Some(&query.arguments[position]).filter(|argument| !argument.ty.is_none())
    };
    let first = &query.arguments[0];
    let like = (parameters[0] != "shape").then(|| first.require::<ArrayType>()).transpose()?;
    let rank = like.map_or_else(|| arguments::rank(first), |like| Ok(like.ndim))?;
    let element = match (given("dtype"), like, given("fill_value")) {
        (Some(dtype), ..) => arguments::element_type(query.typing, dtype)?,
        (_, Some(like), _) => like.element.clone(),
        (.., Some(fill)) => fill.ty.clone(),
        _ => NumberType::F64.ty(),
    };
    let keeps_order = !query.function.starts_with("method.");
    let order = match given("order").map(Operand::as_str) {
        None if keeps_order && like.is_some_and(|like| like.order == Order::F) => Order::F,
        None | Some(Some("C")) => Order::C,
        Some(Some("F")) => Order::F,
        _ => reject!("order must be 'C' or 'F'"),
    };
    if given("strides").is_some() {
        reject!("an array made in a kernel cannot be given strides");
    }
    if contents == Contents::Given
        && query.typing.conversion(&query.arguments[1].ty, &element).is_none()
    {
        reject!("cannot fill an array of {element} with {}", query.arguments[1].ty);
    }
    Ok(Signature::returning(ArrayType::new(element, rank, order)).with(contents))
}

fn lower_constructor(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let like = call[0].ty.is::<ArrayType>().then(|| Array::open(b, &call[0])).transpose()?;
    let shape = match &like {
        Some(like) => like.shape.clone(),
        None => arguments::extents(b, &call[0])?,
    };
    let array = allocate(b, call, shape, None, 1)?;
    match (call.data()?, like) {
        (Contents::Zeros, _) => clear(b, &array)?,
        (Contents::Ones, _) => {
            let one = b.constant(&Constant::Int(1))?;
            array.fill(b, &one)?;
        }
        (Contents::Given, _) => array.fill(b, &call[1])?,
        (Contents::Copy, Some(like)) => array.initialize(b, &like)?,
        _ => {}
    }
    Ok(array.value())
}

/// Numbers are stored as such, which keeps small arrays in registers; anything else as bytes.
fn clear(b: &mut Builder<'_>, array: &Array) -> Result<()> {
    if array.ty.element.is::<NumberType>() {
        let zero = b.zero(&array.ty.element)?;
        return array.fill(b, &zero);
    }
    let (size, byte) = (array.size(b), NumberType::U8.ty());
    let length = b.mul(size, array.item_bytes as i64);
    let bytes = Array::dense(b, ArrayType::new(byte, 1, Order::C), array.data, vec![length])?;
    clear(b, &bytes)
}
