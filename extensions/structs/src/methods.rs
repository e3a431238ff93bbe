//! The methods, properties and operators of a class, found by Python's rules.

use std::sync::Arc;

use treadle_builtins::{NumberType, composite};
use treadle_core::prelude::*;

use crate::{Member, Namespace, attribute_name};

/// The namespace of the class of a type's values, if the type is an extension's own.
pub type NamespaceOf = fn(&Type) -> Option<&Arc<dyn Namespace>>;

/// The operators with reflected and in-place forms, as the `operator` module names them.
const BINARY: &str = "add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor";

/// Each comparison, and the one that holds with the operands swapped.
pub(crate) const COMPARISONS: [(&str, &str); 6] =
    [("eq", "eq"), ("ne", "ne"), ("lt", "gt"), ("gt", "lt"), ("le", "ge"), ("ge", "le")];

/// The functions that call the special method named after the last part of their own name.
const SPECIAL: &str = "operator.neg operator.pos operator.invert operator.index operator.getitem \
    operator.setitem operator.contains operator.call abs bool complex divmod float int iter len \
    pow reversed round math.ceil math.floor math.trunc";

/// Gives some types the members of their classes. `family` starts the names of the operations.
pub fn install(registry: &mut Registry, family: &'static str, namespace_of: NamespaceOf) {
    let classes = Classes { family, namespace_of };
    let operation = |what: &str| format!("{family}.{what}");
    registry.template([keys::GETATTR], &operation("member"), move |query| classes.get(query));
    registry.template([keys::SETATTR], &operation("set_property"), move |query| classes.set(query));
    composite::define(
        registry,
        &[&operation("class_member")],
        &operation("class_member"),
        |c, arguments| {
            let [object, name] = composite::exactly(arguments)?;
            let class = c.call("type", &[&object])?;
            c.call(keys::GETATTR, &[&class, &name])
        },
    );

    let mut special = |function: &str, method: String, reflected: bool| {
        let typing = move |query: &Query<'_>| classes.special(query, &method, reflected);
        let name = operation(if reflected { "reflected_operator" } else { "operator" });
        registry.template([function], &name, typing).any_keywords();
    };
    for name in BINARY.split(' ') {
        let (function, name) = (format!("operator.{name}"), name.trim_end_matches('_'));
        special(&function, format!("__{name}__"), false);
        special(&function, format!("__r{name}__"), true);
        special(&format!("operator.i{name}"), format!("__i{name}__"), false);
    }
    for (name, swapped) in COMPARISONS {
        special(&format!("operator.{name}"), format!("__{name}__"), false);
        special(&format!("operator.{name}"), format!("__{swapped}__"), true);
    }
    for function in SPECIAL.split_whitespace() {
        let name = function.rsplit('.').next().unwrap_or(function);
        special(function, format!("__{name}__"), false);
    }
    composite::define(registry, &["operator.ne"], &operation("not_equal"), move |c, arguments| {
        let [a, b] = composite::exactly(arguments)?;
        classes.method(&a.ty, "__eq__").or_else(|_| classes.method(&b.ty, "__eq__"))?;
        let equal = c.call("operator.eq", &[&a, &b])?;
        c.call("operator.not_", &[&equal])
    });
}

#[derive(Clone, Copy)]
struct Classes {
    family: &'static str,
    namespace_of: NamespaceOf,
}

impl Classes {
    fn member(self, ty: &Type, name: &str) -> Result<Option<Member>, Rejection> {
        let namespace =
            (self.namespace_of)(ty).ok_or_else(|| Rejection::Mismatch(self.family, ty.clone()))?;
        Ok(namespace.member(name)?)
    }

    fn method(self, ty: &Type, name: &str) -> Result<Constant, Rejection> {
        match self.member(ty, name)? {
            Some(Member::Method(method)) => Ok(method),
            _ => Err(Rejection::Mismatch("class that defines it", ty.clone())),
        }
    }

    /// `object.name`, of an instance or of a class.
    fn get(self, query: &Query<'_>) -> Resolved {
        let ([object, _], name) = (query.exactly()?, attribute_name(query)?);
        let named = object.ty.get::<ClassType>().map(|class| &class.0);
        let is_class = named.is_some();
        Ok(match self.member(named.unwrap_or(&object.ty), name)? {
            Some(Member::Value(value)) => Signature::constant(value),
            Some(Member::Method(method)) if is_class => Signature::constant(method),
            Some(Member::ClassMethod(_)) if !is_class => {
                Signature::forward(Constant::symbol(&format!("{}.class_member", self.family)))
            }
            Some(Member::Method(method) | Member::ClassMethod(method)) => {
                Signature::bind(method).selecting([0])
            }
            Some(Member::Property(getter, _)) if !is_class => {
                Signature::forward(getter).selecting([0])
            }
            None if name == "__class__" && !is_class => {
                Signature::forward(Constant::symbol("type")).selecting([0])
            }
            _ => return Err(Rejection::Mismatch("class that defines it", object.ty.clone())),
        })
    }

    fn set(self, query: &Query<'_>) -> Resolved {
        let ([object, ..], name) = (query.exactly::<3>()?, attribute_name(query)?);
        match self.member(&object.ty, name)? {
            Some(Member::Property(_, Some(setter))) => {
                Ok(Signature::forward(setter).selecting([0, 2]))
            }
            Some(_) => reject!("'{name}' is neither a field nor a property with a setter"),
            None => Err(Rejection::Mismatch("class that defines it", object.ty.clone())),
        }
    }

    /// A call of a special method of the first argument or, if it is reflected, of the second.
    fn special(self, query: &Query<'_>, name: &str, reflected: bool) -> Resolved {
        let mut arguments = query.arguments.to_vec();
        if reflected {
            let [left, _] = query.exactly()?;
            // `None` has its own comparisons, and an optional's content has the first say.
            if left.ty.is_none() || left.ty.is::<treadle_builtins::OptionalType>() {
                return Err(Rejection::Mismatch(self.family, left.ty.clone()));
            }
            arguments.reverse();
        }
        let method = self.method(&arguments.first().ok_or(Rejection::Arity(1, 0))?.ty, name)?;
        let result = query.typing.call_value(
            &query.typing.constant(&method)?,
            &arguments,
            query.keywords,
        )?;
        if result.ty.only_value() == Some(&Constant::symbol("NotImplemented")) {
            reject!("{name} returns NotImplemented");
        }
        let signature = Signature::forward(method);
        Ok(match name {
            _ if reflected => signature.selecting([1, 0]).fallback(),
            "__len__" => signature.converted_to(NumberType::I64),
            "__bool__" => signature.converted_to(NumberType::Bool),
            _ => signature,
        })
    }
}
