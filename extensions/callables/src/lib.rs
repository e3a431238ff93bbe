//! A function that is chosen at run time, as by `table[i]` or `f if condition else g`.
//!
//! There are no function pointers. A *choice* is an index into a list of callables that is part of
//! its type, and calling it branches to an inlined call of each.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::NumberType;
use treadle_core::prelude::*;

/// The extension.
pub static CALLABLES: Extension = Extension {
    name: "callables",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["numbers", "optionals"],
    install,
};

inventory::submit!(&CALLABLES);

/// One of some callables. Its scalars are an index, and then what each closure among them captures.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct ChoiceType(Vec<Type>);

#[typetag::serde(name = "callable_choice")]
impl TypeKind for ChoiceType {}

impl fmt::Display for ChoiceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Type::to_string).collect::<Vec<_>>().join(" | "))
    }
}

fn install(registry: &mut Registry) {
    registry.model(|ChoiceType(callables)| {
        let index = Model::new().scalar("index", Scalar::I32);
        Ok((0..)
            .zip(callables)
            .fold(index, |model, (at, ty)| model.member(&format!("{at}"), ty.clone())))
    });
    registry.unification(|_, a, b| {
        let (first, second) = (alternatives(a)?, alternatives(b)?);
        let added = second.iter().filter(|callable| !first.contains(callable));
        Some(ChoiceType(first.iter().chain(added).cloned().collect()).into())
    });
    registry.conversion(
        "choice.widen",
        |_, from, to| {
            let ChoiceType(all) = to.get()?;
            alternatives(from)?.iter().all(|own| all.contains(own)).then_some(Conversion::Safe)
        },
        |b, call| widen(b, &call[0], &call.result),
    );
    registry.define([keys::CALL], "choice.call", type_call, lower_call).any_keywords();
    let comparisons = [names::IS, names::IS_NOT, "operator.eq", "operator.ne"];
    registry.define(comparisons, "choice.compare", type_comparison, |b, call| {
        let (left, right) = (call[0].register(), call[1].register());
        let is_equality = [names::IS, "operator.eq"].contains(&call.function());
        call.returns([b.compare(
            if is_equality { Relation::Eq } else { Relation::Ne },
            left,
            right,
        )])
    });
}

/// The callables that a value of a type may be.
fn alternatives(ty: &Type) -> Option<&[Type]> {
    let is_function = matches!(ty.only_value(), Some(Constant::Function(_) | Constant::Symbol(_)));
    match ty.get() {
        Some(ChoiceType(callables)) => Some(callables),
        None => (is_function || ty.is::<BoundType>()).then(|| std::slice::from_ref(ty)),
    }
}

/// The index of a choice or of a single callable, and its alternatives.
fn open(b: &mut Builder<'_>, value: &Value) -> Result<(Register, Vec<Value>)> {
    match value.ty.is::<ChoiceType>() {
        true => Ok((value.register(), b.members(value)?)),
        false => Ok((0.like(Scalar::I32), vec![value.clone()])),
    }
}

fn widen(b: &mut Builder<'_>, value: &Value, to: &Type) -> Result<Value> {
    let ((old_index, given), ChoiceType(all)) = (open(b, value)?, to.require()?);
    let mut registers = vec![0.like(Scalar::I32)];
    for (index, ty) in (0..).zip(all) {
        let Some(at) = given.iter().position(|callable| callable.ty == *ty) else {
            registers.extend(b.zero(ty)?.registers);
            continue;
        };
        let is_this = b.compare(Relation::Eq, old_index, at as i64);
        registers[0] = b.select(is_this, Register::int(Scalar::I32, index), registers[0]);
        registers.extend(&given[at].registers);
    }
    Ok(Value::new(to.clone(), registers))
}

fn type_call(query: &Query<'_>) -> Resolved {
    let (callee, arguments) = query.arguments.split_first().ok_or(Rejection::Arity(1, 0))?;
    let mut result: Option<Type> = None;
    for callable in &callee.require::<ChoiceType>()?.0 {
        let own = query.typing.call_value(&callable.clone().into(), arguments, query.keywords)?.ty;
        let others = result.as_ref().unwrap_or(&own);
        let Some(unified) = query.typing.unify(others, &own) else {
            reject!(
                "{callable} returns {own} and another returns {others}; no one type holds both"
            );
        };
        result = Some(unified);
    }
    Ok(Signature::returning(result.unwrap_or_else(Type::none)))
}

fn lower_call(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let (index, callables) = open(b, &call[0])?;
    let layout = b.layout(&call.result)?;
    let (after, results) = b.add_block_of(layout.register_types().iter().copied());
    for (at, callable) in callables.iter().enumerate() {
        let [this, next] = [(); 2].map(|()| b.add_block(&[]).0);
        let is_last = at + 1 == callables.len();
        let is_this = if is_last { true.into() } else { b.compare(Relation::Eq, index, at as i64) };
        b.branch(is_this, this, next);
        b.switch_to(this);
        let result = b.call_value(callable, &call[1..], call.keywords())?;
        let result = b.convert(&result, &call.result)?;
        b.jump(after, &result.registers);
        b.switch_to(next);
    }
    b.switch_to(after);
    call.returns(results)
}

fn type_comparison(query: &Query<'_>) -> Resolved {
    let [a, b] = query.exactly()?;
    let has_choice = a.ty.is::<ChoiceType>() || b.ty.is::<ChoiceType>();
    let both = has_choice.then(|| query.typing.unify(&a.ty, &b.ty)).flatten();
    let both = both
        .filter(Type::is::<ChoiceType>)
        .ok_or_else(|| Rejection::Mismatch("function", a.ty.clone()))?;
    Ok(Signature::returning(NumberType::Bool).parameters([both.clone(), both]))
}
