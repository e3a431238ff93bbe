//! What kernels can do with a module, a class or another object that is not a value: read its
//! attributes, which are constants, and call it if it declares an external function.

use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyModule};
use treadle_core::prelude::*;
use treadle_core::similar_names;

use super::constant::Opaque;
use super::lookups::{Lookup, read_once};
use super::{constant_of, external, with_python};

pub(super) fn install(registry: &mut Registry) {
    registry.template([keys::GETATTR], "python.attribute", |query| {
        let [object, name] = query.exactly()?;
        let (object, Some(name)) = (require(object)?, name.as_str()) else {
            reject!("expects the attribute's name as a string");
        };
        let attribute = with_python(|py| {
            let (object, lookup) = (object.0.bind(py), Lookup::Attribute(name.into()));
            constant_of(&read_once(object, lookup, || object.getattr(name))?)
        })?;
        Ok(Signature::constant(attribute))
    });
    registry.template([keys::CALL], "python.call", type_call).any_keywords();
    registry.advice([keys::GETATTR], advise_on_misspelling);
    registry.advice(["cuda"], advise_on_host_function);
    registry.advice(["time"], |query| {
        (!query.typing.compiler.has_symbol(query.function)).then(|| {
            "a kernel cannot read the host's clock; time the launch with cuda.event()".into()
        })
    });
}

/// Finds what was meant by a name that a module lacks: `math.sqroot`, `math.abs`, `cuda.atomicAdd`.
fn advise_on_misspelling(query: &Query<'_>) -> Option<String> {
    let [module, name] = query.exactly().ok()?;
    let (module, name, compiler) = (require(module).ok()?, name.as_str()?, query.typing.compiler);
    let (full, members) = Python::attach(|py| {
        let module = module.0.bind(py).cast::<PyModule>().ok()?;
        let members: Vec<String> = module.dir().ok()?.extract().ok()?;
        let is_missing = !module.hasattr(name).ok()?;
        Some((module.name().ok()?.to_string(), members)).filter(|_| is_missing)
    })?;
    let prefix = format!("{}.", full.rsplit('.').next()?);
    let symbols = compiler.symbols().filter_map(|symbol| symbol.strip_prefix(&prefix));
    let public = members.iter().map(String::as_str).filter(|member| !member.starts_with('_'));
    let meant = match compiler.has_symbol(name) {
        true => format!("the builtin {name}"),
        false => format!("{prefix}{}", similar_names(name, symbols.chain(public)).first()?),
    };
    Some(format!("module '{full}' has no attribute '{name}'; did you mean {meant}?"))
}

/// A function of `treadle.cuda` that no extension knows is part of the host API.
fn advise_on_host_function(query: &Query<'_>) -> Option<String> {
    let function = query.function;
    let is_on_host = Python::attach(|py| {
        let found =
            py.import("treadle.cuda").ok()?.getattr(function.strip_prefix("cuda.")?).ok()?;
        Some(found.hasattr("__qualname__").ok()? && !query.typing.compiler.has_symbol(function))
    })?;
    is_on_host.then(|| {
        format!(
            "{function} works only on the host; call it outside the kernel, and pass its result"
        )
    })
}

fn require(operand: &Operand) -> Result<&Opaque, Rejection> {
    let opaque = operand.ty.only_value().and_then(Opaque::of);
    opaque.ok_or_else(|| Rejection::Mismatch("Module", operand.ty.clone()))
}

/// Any other object is refused, with advice on how to make it callable from a kernel.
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
    let problem = format!("{} is plain Python, which a kernel cannot call; {remedy}", callee.ty);
    Err(Diagnostic::new(ErrorKind::Typing, problem).into())
}
