//! Python's enums.
//!
//! A member is one 64-bit *code*: its value if the class has only integers, and else its position.
//! On the host a class is its [`EnumType`] as a [`Type`], and a member is an [`EnumMember`].

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::composite::{self, exactly};
use treadle_builtins::{NumberType, RELATIONS};
use treadle_core::prelude::*;
use treadle_core::runtime::passing::Passing;

/// The extension.
pub static ENUMS: Extension = Extension {
    name: "enums",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["numbers", "tuples"],
    install,
};

inventory::submit!(&ENUMS);

/// The one field that a member is passed as.
const CODE: &str = "code";

/// The type of the members of an enum.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EnumType {
    /// The name of the class.
    pub class: Name,
    /// The name and the value of each member, aliases included.
    pub members: Vec<(Name, Constant)>,
    /// Whether members are integers too, as those of an `IntEnum` are.
    pub is_int: bool,
}

#[typetag::serde(name = "enum")]
impl TypeKind for EnumType {
    fn decays_to(&self) -> Option<Type> {
        (self.is_int && self.has_only_integers()).then(|| NumberType::I64.ty())
    }
}

impl fmt::Display for EnumType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.class)
    }
}

fn integer(value: &Constant) -> Option<i64> {
    if let Constant::Int(value) = *value { value.try_into().ok() } else { None }
}

impl EnumType {
    fn has_only_integers(&self) -> bool {
        self.members.iter().all(|(_, value)| integer(value).is_some())
    }

    /// As in `Color[red=1, blue=2]`, so that an artifact refuses an enum whose codes have changed.
    fn name_with_codes(&self) -> String {
        let member = |(name, _): &(Name, _)| Some(format!("{name}={}", self.code(name)?));
        let members: Vec<_> = self.members.iter().filter_map(member).collect();
        format!("{}[{}]", self.class, members.join(", "))
    }

    /// The code of the member with this name.
    pub fn code(&self, name: &str) -> Option<i64> {
        let (_, value) = self.members.iter().find(|(other, _)| **other == *name)?;
        if self.has_only_integers() {
            return integer(value);
        }
        self.members.iter().position(|(_, other)| other == value).map(|position| position as i64)
    }
}

/// A member of an enum, as a host value.
#[derive(Clone, Debug)]
pub struct EnumMember {
    /// Its type, which is an [`EnumType`].
    pub ty: Type,
    /// Its [code](EnumType::code).
    pub code: i64,
}

impl HostObject for EnumMember {
    fn describe(&self) -> String {
        format!("member {} of {}", self.code, self.ty)
    }

    fn members(&self, _: &mut Arguments) -> Option<Result<HostRecord, String>> {
        let class = self.ty.get::<EnumType>()?.name_with_codes().into();
        Some(Ok(HostRecord { class, details: None, fields: vec![(CODE.into(), self.code.into())] }))
    }
}

fn install(registry: &mut Registry) {
    registry.model(|_: &EnumType| Ok(Model::sequence([NumberType::I64.ty()])));
    registry.boxing::<EnumType>(EnumBoxing);
    registry.conversion(
        "enum.to_int",
        |_, from, to| (from.get::<EnumType>()?.decays_to()? == *to).then_some(Conversion::Safe),
        |_, call| call.returns([call[0].register()]),
    );
    registry.template([keys::GETATTR, names::GETITEM], "enum.member", type_member);
    composite::define(registry, &[&keys::attribute("value")], "enum.value", |c, arguments| {
        let [member] = exactly(arguments)?;
        let (class, code) = (member.ty.require::<EnumType>()?, c.members(&member)?.remove(0));
        let known = known_code(&member.operand()).map(Constant::Int);
        let code = Value { constant: known, ..code };
        if class.has_only_integers() {
            return Ok(code);
        }
        let values = c.constant(Constant::Tuple(
            class.members.iter().map(|(_, value)| value.clone()).collect(),
        ))?;
        c.call(names::GETITEM, &[&values, &code])
    });
    let identities = [(names::IS, Relation::Eq), (names::IS_NOT, Relation::Ne)];
    for (function, relation) in RELATIONS.into_iter().chain(identities) {
        registry.template([function], "enum.compare_constants", move |query| {
            compare_constants(query, relation)
        });
    }
    registry.template(["operator.eq", "operator.ne"], "enum.compare", |query| {
        let [a, b] = query.exactly()?;
        if a.require::<EnumType>()?.is_int && b.require::<EnumType>()?.is_int {
            return Err(Rejection::Mismatch("plain enum", a.ty.clone()));
        }
        b.require::<EnumType>()?;
        let identity = if query.function == "operator.eq" { names::IS } else { names::IS_NOT };
        Ok(Signature::forward(Constant::symbol(identity)))
    });
}

/// The code of a member that is known while compiling.
fn known_code(member: &Operand) -> Option<i128> {
    let Some(Constant::Foreign(foreign)) = &member.constant else { return None };
    Some(foreign.payload.downcast_ref::<HostValue>()?.downcast::<EnumMember>()?.code.into())
}

/// Compares a known member with another, or with an integer, so that it can decide a branch.
fn compare_constants(query: &Query<'_>, relation: Relation) -> Resolved {
    let [a, b] = query.exactly()?;
    let as_integer = |operand: &Operand| match operand.ty.get::<EnumType>() {
        Some(class) => class.decays_to().and(known_code(operand)),
        None => operand.as_int().filter(|_| operand.ty.is::<NumberType>()),
    };
    let codes = if a.ty == b.ty && matches!(relation, Relation::Eq | Relation::Ne) {
        known_code(a).zip(known_code(b))
    } else if [names::IS, names::IS_NOT].contains(&query.function) {
        None
    } else {
        as_integer(a).zip(as_integer(b)).filter(|_| a.ty.is::<EnumType>() || b.ty.is::<EnumType>())
    };
    let (a, b) = codes.ok_or_else(|| Rejection::Mismatch("constant member", a.ty.clone()))?;
    Ok(Signature::constant(Constant::Bool(relation.holds(a, b))))
}

/// `Color.red` and `Color["red"]`.
fn type_member(query: &Query<'_>) -> Resolved {
    let [class, name] = query.exactly()?;
    let ClassType(ty) = class.require()?;
    let class = ty.require::<EnumType>()?;
    let Some(name) = name.as_str() else { reject!("a member is looked up by a constant name") };
    match class.code(name) {
        Some(code) => {
            let member = HostValue::object(EnumMember { ty: ty.clone(), code });
            Ok(Signature::constant(treadle_core::host_constant(member)))
        }
        None => reject!("{class} has no member '{name}'"),
    }
}

struct EnumBoxing;

impl Boxing for EnumBoxing {
    fn type_of(&self, _: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        value.downcast::<EnumMember>().map(|member| Ok(member.ty.clone()))
    }

    fn passing(&self, _: &Compiler, ty: &Type) -> Result<Passing, String> {
        let class =
            ty.require::<EnumType>().map_err(|reason| reason.to_string())?.name_with_codes();
        Ok(Passing::Struct { class, fields: vec![(CODE.into(), Passing::of_scalar(Scalar::I64))] })
    }

    /// Comparing types is quicker than listing the members at each launch.
    fn unbox(
        &self,
        _: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let member = value.downcast::<EnumMember>().filter(|member| member.ty == *ty);
        out.push(member.ok_or_else(|| value.unfit_for(ty))?.code as u64);
        Ok(())
    }
}
