//! `getattr` and `hasattr`, with a constant name.

use treadle_core::prelude::*;

use crate::composite::{self, Composed, exactly};

/// What a kernel's `getattr` stands for. The plain name is the key of templates for any attribute.
const GETATTR: &str = "builtins.getattr";

pub(crate) fn install(registry: &mut Registry) {
    registry.constant(keys::GETATTR, Constant::symbol(GETATTR));
    composite::define(registry, &[GETATTR], GETATTR, |c, arguments| {
        let ([object, name] | [object, name, _]) = arguments else {
            return Err(Rejection::Arity(2, arguments.len()));
        };
        let name = constant_name(name)?;
        match arguments.get(2) {
            Some(default) if !c.typing.has_attribute(&object.operand(), name)? => {
                Ok(default.clone())
            }
            _ => c.attribute(object, name),
        }
    });
    composite::define(registry, &["hasattr"], "hasattr", |c, arguments| {
        let [object, name] = exactly(arguments)?;
        let has = c.typing.has_attribute(&object.operand(), constant_name(&name)?)?;
        let has = c.constant(Constant::Bool(has))?;
        if !object.ty.is::<crate::OptionalType>() {
            return Ok(has);
        }
        let is_present = c.call(names::IS_NOT, &[&object, &Value::none()])?;
        c.call("operator.and_", &[&is_present, &has])
    });
}

fn constant_name(name: &Value) -> Composed<&str> {
    let problem = || format!("the name of an attribute must be a constant string, not {}", name.ty);
    Ok(name.ty.only_value().and_then(Constant::as_str).ok_or_else(problem)?)
}
