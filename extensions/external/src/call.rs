//! The typing and the lowering of a call.

use treadle_array::{Array, ArrayType};
use treadle_core::prelude::*;

use crate::{Abi, ExternalFunction};

const OPERATION: &str = "external.call";

pub(crate) fn install(registry: &mut Registry) {
    registry.define([keys::CALL], OPERATION, type_call, lower_call).any_keywords();
}

fn type_call(query: &Query<'_>) -> Resolved {
    let callee = query.arguments.first().ok_or(Rejection::Arity(1, 0))?;
    let function = match callee.ty.only_value() {
        Some(Constant::Foreign(foreign)) => foreign.payload.downcast_ref::<ExternalFunction>(),
        _ => None,
    };
    function.ok_or_else(|| Rejection::Mismatch("Function", callee.ty.clone()))?.type_call(query)
}

impl ExternalFunction {
    /// Answers a [`keys::CALL`] query whose first argument stands for this function. A host
    /// language whose own objects declare external functions calls this from a template.
    pub fn type_call(&self, query: &Query<'_>) -> Resolved {
        let Self { symbol, result, parameters, .. } = self;
        let refuse = |problem: String| Err(Diagnostic::new(ErrorKind::Typing, problem).into());
        let (callee, arguments) = query.arguments.split_first().ok_or(Rejection::Arity(1, 0))?;
        if !query.typing.target.is_gpu() {
            return refuse(format!("{symbol} is CUDA C++ or PTX, which runs only on a GPU"));
        }
        if !query.keywords.is_empty() {
            return refuse(format!("{symbol} takes no keyword arguments"));
        }
        if arguments.len() != parameters.len() {
            let arity = Rejection::Arity(parameters.len(), arguments.len());
            return refuse(format!("{symbol} {arity}"));
        }
        if self.abi == Abi::C && query.typing.compiler.layout(result)?.scalars.len() > 1 {
            return refuse(format!("a function with the C ABI cannot return {result}"));
        }
        let parameters = std::iter::once(&callee.ty).chain(parameters).cloned();
        let signature = Signature::returning(result.clone()).parameters(parameters);
        Ok(signature.lowered_by(OPERATION).with(self.clone()))
    }
}

fn lower_call(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let function = call.data::<ExternalFunction>()?;
    for (name, contents) in &function.link_inputs {
        b.link(name, contents);
    }
    let mut arguments = vec![];
    for argument in call.iter().skip(1) {
        arguments.extend(flatten(b, argument)?);
    }
    // Its body is unknown, so it may wait at a barrier and write through any pointer.
    let (symbol, effects) = (&function.symbol, Effects::Synchronizes);
    let layout = b.layout(&call.result)?;
    if function.abi == Abi::C {
        let scalar = layout.scalars.first().copied();
        return call.returns(b.external(symbol, effects, &arguments, scalar));
    }
    // A function with no result still gets a word to write to.
    let (item_bytes, align) =
        if call.result.is_none() { (8, 8) } else { (layout.size, layout.align) };
    let slot = b.allocate(&Allocation {
        what: "buffer",
        space: Space::Local,
        extents: &[Register::int(Scalar::I64, 1)],
        bounds: None,
        item_bytes,
        align,
    })?;
    arguments.insert(0, slot);
    b.external(symbol, effects, &arguments, Some(Scalar::I32));
    b.load_value(slot, &call.result, None)
}

/// The parameters that a value is passed as; see [`Abi`].
fn flatten(b: &mut Builder<'_>, value: &Value) -> Result<Vec<Register>> {
    if !value.ty.is::<ArrayType>() {
        return Ok(value.registers.to_vec());
    }
    let (array, null) = (Array::open(b, value)?, Register::from_bits(Scalar::Pointer, 0));
    let item_bytes = Register::int(Scalar::I64, array.item_bytes as i64);
    let header = [null, null, array.size(b), item_bytes, array.data];
    Ok([&header[..], &array.shape, &array.strides].concat())
}
