//! What kernels can do with a module, a class or another object that is not a value: read its
//! attributes, which are constants, and call it if it declares an external function.

use pyo3::prelude::*;
use pyo3::types::PyFunction;
use treadle_core::prelude::*;

use super::constant::Opaque;
use super::{constant_of, external, with_python};

pub(super) fn install(registry: &mut Registry) {
    registry.template([keys::GETATTR], "python.attribute", |query| {
        let [object, name] = query.exactly()?;
        let (object, Some(name)) = (require(object)?, name.as_str()) else {
            reject!("expects the attribute's name as a string");
        };
        let attribute = with_python(|py| constant_of(&object.0.bind(py).getattr(name)?))?;
        Ok(Signature::constant(attribute))
    });
    registry.template([keys::CALL], "python.call", type_call).any_keywords();
}

fn require(operand: &Operand) -> Result<&Opaque, Rejection> {
    let opaque = operand.ty.only_value().and_then(Opaque::of);
    opaque.ok_or_else(|| Rejection::Mismatch("Module", operand.ty.clone()))
}

/// Any other object is refused, with a note on how to make it callable from a kernel.
fn type_call(query: &Query<'_>) -> Resolved {
    let callee = query.arguments.first().ok_or(Rejection::Arity(1, 0))?;
    let object = require(callee)?;
    if let Some(function) = with_python(|py| external::read(object.0.bind(py)))? {
        return function.type_call(query);
    }
    let remedy = match Python::attach(|py| object.0.bind(py).is_instance_of::<PyFunction>()) {
        true => "decorate it with @cuda.jit(device=True) or treadle.extending.register_jitable",
        false => "give it a meaning in kernels with treadle.extending.overload",
    };
    let problem = format!("{} is plain Python, which a kernel cannot call", callee.ty);
    Err(Diagnostic::new(ErrorKind::Typing, problem).note(remedy).into())
}
