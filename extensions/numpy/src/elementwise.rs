//! Ufuncs and operators on arrays, run by one thread: `np.add(a, b, out)`, `a += b`, `a + b`.
//!
//! A result that is given no array gets a new local one, which the next operation may [fuse](Expression)
//! with.

use treadle_array::{Array, ArrayType, Elementwise, Expression, Order, operators};
use treadle_builtins::composite::Composed;
use treadle_builtins::{Composer, NumberType, TupleType};
use treadle_core::prelude::*;

/// Extends a function of scalars to arrays.
pub(crate) fn install(registry: &mut Registry, function: &str, inputs: usize, outputs: usize) {
    let typing = move |query: &Query<'_>| type_loop(query, inputs, outputs);
    let lowering = move |b: &mut Builder<'_>, call: &Call| lower_loop(b, call, inputs);
    registry
        .define([function], &format!("elementwise.{function}"), typing, lowering)
        .any_keywords();
}

/// Makes an operator mean its ufunc on arrays, and a ufunc its operator on elements that are not
/// numbers, such as dates.
pub(crate) fn install_operators(registry: &mut Registry) {
    for (operator, ufunc) in operators::all() {
        let (operator_symbol, ufunc_symbol) = (Constant::symbol(operator), Constant::symbol(ufunc));
        registry.template([operator], ufunc, move |query| {
            forward(query, &ufunc_symbol, "array", has_array(query.arguments))
        });
        registry.template([ufunc], operator, move |query| {
            let is_plain = |operand: &Operand| {
                operand.ty.is::<NumberType>() || operand.ty.decays_to().is_some()
            };
            let is_element = |operand: &Operand| query.typing.compiler.dtype(&operand.ty).is_some();
            let has_other =
                query.arguments.iter().any(|operand| !is_plain(operand) && is_element(operand));
            forward(query, &operator_symbol, "element", has_other && !has_array(query.arguments))
        });
    }
    for (operator, ufunc) in operators::ARITHMETIC {
        let assigning = operator.trim_end_matches('_').replace('.', ".i");
        let typing = move |query: &Query<'_>| type_in_place(query, ufunc);
        registry.define([&assigning], &format!("{ufunc}.in_place"), typing, move |b, call| {
            match call.data::<Option<Diagnostic>>()? {
                Some(error) => Err(error.clone()),
                None => b.call(ufunc, &[call[0].clone(), call[1].clone(), call[0].clone()]),
            }
        });
    }
}

/// `array += other`. A result that the array cannot hold is an error that is kept for the lowering:
/// a rejection would make this `array = array + other`, which leaves the memory as it was.
fn type_in_place(query: &Query<'_>, ufunc: &str) -> Resolved {
    let [array, other] = query.exactly()?;
    array.require::<ArrayType>()?;
    let operands = [array.clone(), other.clone(), array.clone()];
    let error = query.typing.call(ufunc, &operands).err();
    if error.is_some() {
        query.typing.call(ufunc, &operands[..2])?;
    }
    Ok(Signature::returning(array.ty.clone()).with(error))
}

fn has_array(arguments: &[Operand]) -> bool {
    arguments.iter().any(|argument| argument.ty.is::<ArrayType>())
}

fn forward(query: &Query<'_>, callee: &Constant, family: &'static str, applies: bool) -> Resolved {
    match query.arguments.first() {
        _ if applies => Ok(Signature::forward(callee.clone()).fallback()),
        Some(first) => Err(Rejection::Mismatch(family, first.ty.clone())),
        None => Err(Rejection::Arity(1, 0)),
    }
}

fn type_loop(query: &Query<'_>, inputs: usize, outputs: usize) -> Resolved {
    if let Some(other) = query.keywords.iter().find(|keyword| &***keyword != "out") {
        reject!("takes no keyword argument '{other}'");
    }
    let allocates = query.arguments.len() == inputs && has_array(query.arguments);
    if !allocates && query.arguments.len() != inputs + outputs {
        return Err(Rejection::Arity(inputs + outputs, query.arguments.len()));
    }
    let (inputs, outputs) = query.arguments.split_at(inputs);
    let result_of = |inputs: &[Operand]| {
        let element = |input: &Operand| {
            input.ty.get::<ArrayType>().map_or(input.clone(), |array| array.element.clone().into())
        };
        query.typing.call(query.function, &inputs.iter().map(element).collect::<Vec<_>>())
    };
    let inputs =
        Some(weakened(inputs)).filter(|weak| result_of(weak).is_ok()).unwrap_or(inputs.to_vec());
    let result = result_of(&inputs)?.ty;
    let results = result.get().map_or(vec![result.clone()], |TupleType(items)| items.clone());
    for (result, output) in results.iter().zip(outputs) {
        let element = &output.require::<ArrayType>()?.element;
        if query.typing.conversion(result, element).is_none() {
            reject!("the result, {result}, cannot be stored in an array of {element}");
        }
        if changes_kind(result, element) {
            reject!(
                "the result, {result}, would be truncated in an array of {element}; cast the \
                 operands, or assign the result, as in a[:] = a + b"
            );
        }
    }
    let ndim =
        inputs.iter().filter_map(|input| input.ty.get::<ArrayType>()).map(|array| array.ndim).max();
    let mut arrays: Vec<Type> = match ndim.filter(|_| allocates) {
        Some(ndim) => results
            .into_iter()
            .map(|result| ArrayType::new(result, ndim, Order::C).into())
            .collect(),
        None => outputs.iter().map(|output| output.ty.clone()).collect(),
    };
    let result = if arrays.len() == 1 { arrays.remove(0) } else { TupleType(arrays).into() };
    Ok(Signature::returning(result).parameters(inputs.into_iter().map(|input| input.ty)))
}

/// Whether storing a result would make an integer of a float, or a boolean of any other number.
/// NumPy also refuses signed to unsigned, but a variable here may stand for a Python integer.
fn changes_kind(result: &Type, element: &Type) -> bool {
    NumberType::of(result).zip(NumberType::of(element)).is_some_and(|(from, to)| {
        (to.is_whole() && !from.is_whole()) || (to == NumberType::Bool && from != to)
    })
}

/// The inputs, with each literal in the type of the first array's elements if it is of their kind
/// and fits, as in NumPy 2.
fn weakened(inputs: &[Operand]) -> Vec<Operand> {
    let array = inputs.iter().find_map(|input| input.ty.get::<ArrayType>());
    let element = array.and_then(|array| NumberType::of(&array.element));
    let weaken = |input: &Operand| match (element, NumberType::of_literal(input), input.as_int()) {
        (Some(to), Some(_), Some(value)) if to.is_integer() && to.range().contains(&value) => {
            to.ty().into()
        }
        (Some(to), Some(literal), _) if !to.is_whole() => literal.beside(to, false).ty().into(),
        _ => input.clone(),
    };
    inputs.iter().map(weaken).collect()
}

fn lower_loop(b: &mut Builder<'_>, call: &Call, count: usize) -> Result<Value> {
    let mut open = |values: &[Value]| -> Result<Vec<_>> {
        let arrays = values.iter().filter(|value| value.ty.is::<ArrayType>());
        arrays.map(|value| Array::open(b, value)).collect()
    };
    let (inputs, mut outputs) = (open(&call[..count])?, open(&call[count..])?);
    let (function, arguments) = (call.function().to_owned(), call[..count].to_vec());
    let is_of_numbers = arguments.iter().all(|argument| {
        argument
            .ty
            .get::<ArrayType>()
            .map_or(&argument.ty, |array| &array.element)
            .is::<NumberType>()
    });
    let apply = move |b: &mut Builder<'_>, elements: Vec<Value>| {
        let mut arguments = arguments.clone();
        let arrays = arguments.iter_mut().filter(|argument| argument.ty.is::<ArrayType>());
        arrays.zip(elements).for_each(|(argument, element)| *argument = element);
        b.call(&function, &arguments)
    };
    let is_new = outputs.is_empty();
    // The operators of other elements may be the user's, and have effects.
    if let Some(ty) = call.result.get::<ArrayType>().filter(|_| is_new && is_of_numbers) {
        return Ok(Expression::compute(b, ty, &inputs, apply)?.value());
    }
    if is_new {
        let result = &call.result;
        for ty in result.get().map_or(std::slice::from_ref(result), |TupleType(items)| items) {
            outputs.push(Array::temporary(b, ty.require()?, &inputs)?);
        }
    }
    let body = |b: &mut Builder<'_>, elements: Vec<Value>| {
        let result = apply(b, elements)?;
        if result.ty.is::<TupleType>() { b.members(&result) } else { Ok(vec![result]) }
    };
    let elementwise = Elementwise::new(b, &outputs, &inputs, &body);
    if is_new { elementwise.run_disjoint(b) } else { elementwise.run(b) }?;
    Ok(b.pack(&call.result, &outputs.iter().map(Array::value).collect::<Vec<_>>()))
}

type Step<'f> = &'f dyn Fn(&mut Composer<'_, '_>, Value, Value) -> Composed;

/// Folds the elements of an array in C order. Those of a fused expression are computed on the way,
/// and any other array is left to `in_memory`. The step must not write to memory.
pub(crate) fn fold(
    c: &mut Composer<'_, '_>,
    array: &Value,
    start: Value,
    in_memory: fn(&mut Composer<'_, '_>, &Value, Value, Step<'_>) -> Composed,
    step: Step<'_>,
) -> Composed {
    let mut fused = None;
    c.write(&Type::none(), |b| {
        let array = Array::open(b, array)?;
        fused = Some((Expression::of(b, &array), array)).filter(|(found, _)| found.is_fused());
        Ok(Default::default())
    })?;
    match fused {
        Some((expression, array)) => fold_axes(c, (&expression, &array), &[], start, step),
        None => in_memory(c, array, start, step),
    }
}

fn fold_axes(
    c: &mut Composer<'_, '_>,
    (expression, array): (&Expression, &Array),
    outer: &[Value],
    state: Value,
    step: Step<'_>,
) -> Composed {
    let Some(&extent) = array.shape.get(outer.len()) else {
        let element = c.write(&array.ty.element, |b| {
            let indices: Vec<_> = outer.iter().map(Value::register).collect();
            Ok(expression.element(b, &array.shape, &indices)?.registers)
        })?;
        return step(c, state, element);
    };
    let indices = c.call("range", &[&Value::new(NumberType::I64.ty(), [extent])])?;
    c.fold(&indices, state, |c, state, index| {
        fold_axes(c, (expression, array), &[outer, &[index]].concat(), state, step)
    })
}
