//! Structs that change, and so are held by reference.
//!
//! A struct is a value until inference meets an assignment to a field of its class. The kernel is
//! then typed again with the class flagged, in two steps:
//!
//! 1. An element of an array that is operated on at once, as in `a[i].move()`, is a reference to
//!    it.
//! 2. If that was not enough, each instance that the kernel makes is an *object*: a reference to an
//!    allocation, which a pass turns back into registers. So is the copy that `p = a[i]` makes.
//!
//! The *origins* of an object are the expressions that may have made it. The types of its fields
//! are an [assumption](Typing::assume) about them, widened by what is assigned. An instance from
//! the host stays a value, and assigning its fields is refused.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::{OptionalType, TupleType};
use treadle_core::prelude::*;

use crate::{Class, StructType};

/// The assumption about the struct type of an origin's objects.
const FIELDS: &str = "structs.fields";

/// The flags on a class, in the order that they are set.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Changes {
    Elements,
    Objects,
}

impl Changes {
    fn key(self, class: &Class) -> impl std::hash::Hash {
        ("structs.changes", self, class.name.clone(), class.namespace.identity())
    }

    /// Notes that a field of a value of this class is assigned.
    pub fn note(typing: &Typing<'_>, class: &Class) {
        let step = if Self::Elements.of(typing, class) { Self::Objects } else { Self::Elements };
        typing.set_flag(step.key(class));
    }

    pub fn of(self, typing: &Typing<'_>, class: &Class) -> bool {
        typing.has_flag(self.key(class))
    }

    /// Whether the class of a struct, or of one inside it, has this flag.
    pub fn within(self, typing: &Typing<'_>, ty: &Type) -> bool {
        typing
            .compiler
            .holds(ty, |ty| ty.get::<StructType>().is_some_and(|ty| self.of(typing, &ty.class)))
    }
}

/// A pointer to a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ReferenceType {
    pub target: StructType,
    pub origins: BTreeSet<u64>,
    /// False if it may be a copy of an instance that cannot change, such as an argument of the
    /// kernel.
    pub is_writable: bool,
    /// Whether it may point into an array, whose layout is fixed.
    pub is_element: bool,
    pub is_aligned: bool,
}

#[typetag::serde(name = "struct_reference")]
impl TypeKind for ReferenceType {
    fn decays_to(&self) -> Option<Type> {
        Some(self.target.clone().into())
    }

    fn base(&self) -> Option<&dyn TypeKind> {
        Some(&Reference)
    }
}

impl fmt::Display for ReferenceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

impl ReferenceType {
    /// The type of an object that an origin makes with fields of some types.
    pub fn object(typing: &Typing<'_>, origin: Option<u64>, target: StructType) -> Result<Self> {
        let assumed = origin.and_then(|origin| typing.assumed((FIELDS, origin)));
        let target = match assumed {
            Some(assumed) => {
                unify_targets(typing, &target, assumed.require()?).ok_or_else(|| {
                    Diagnostic::new(
                        ErrorKind::Typing,
                        format!("no one type holds both {target} and {assumed}"),
                    )
                })?
            }
            None => target,
        };
        let origins = origin.into_iter().collect();
        Ok(Self { target, origins, is_writable: true, is_element: false, is_aligned: true })
    }

    pub fn element(target: StructType, is_aligned: bool) -> Self {
        Self { target, origins: BTreeSet::new(), is_writable: true, is_element: true, is_aligned }
    }

    /// Has its origins make objects of a wider type from the next round on.
    pub fn widen(&self, typing: &Typing<'_>, target: &StructType) -> Result<()> {
        let wider = target.clone().into();
        let mut origins = self.origins.iter().filter(|_| *target != self.target);
        origins.try_for_each(|origin| typing.assume((FIELDS, origin), &wider))
    }

    /// Whether a value of some type may lead, through its fields, to an object from the same
    /// origins.
    pub fn is_reached_from(&self, compiler: &Compiler, ty: &Type) -> bool {
        compiler.holds(ty, |ty| {
            ty.get::<Self>().is_some_and(|other| {
                !other.origins.is_disjoint(&self.origins)
                    || other.target.fields.iter().any(|field| self.is_reached_from(compiler, field))
            })
        })
    }

    pub fn place(&self, b: &mut Builder<'_>, pointer: Register) -> Result<Place> {
        let align = if self.is_aligned { b.layout(&self.target.clone().into())?.align } else { 1 };
        Ok(Place { pointer, align })
    }
}

fn unify_targets(typing: &Typing<'_>, a: &StructType, b: &StructType) -> Option<StructType> {
    typing.unify(&a.clone().into(), &b.clone().into())?.get().cloned()
}

/// A type with an object in place of each struct that changes. With no origin it only holds a
/// place.
pub(crate) fn with_objects(typing: &Typing<'_>, origin: Option<u64>, ty: &Type) -> Result<Type> {
    let each = |members: &[Type]| -> Result<Vec<_>> {
        let inner = |index: u64| origin.map(|origin| origin.rotate_left(17) ^ index);
        (1..).zip(members).map(|(index, ty)| with_objects(typing, inner(index), ty)).collect()
    };
    if !Changes::Objects.within(typing, ty) {
        return Ok(ty.clone());
    }
    Ok(match (ty.get(), ty.get(), ty.get()) {
        (Some(StructType { class, fields }), ..) => {
            let target = StructType { class: class.clone(), fields: each(fields)? };
            match Changes::Objects.of(typing, class) {
                true => ReferenceType::object(typing, origin, target)?.into(),
                false => target.into(),
            }
        }
        (_, Some(TupleType(items)), _) => TupleType(each(items)?).into(),
        (.., Some(OptionalType(content))) => {
            OptionalType(with_objects(typing, origin, content)?).into()
        }
        _ => ty.clone(),
    })
}

/// Converts a value to a type, with a new object wherever the one has a struct and the other a
/// reference.
pub(crate) fn make_objects(b: &mut Builder<'_>, value: &Value, to: &Type) -> Result<Value> {
    let is_whole = value.ty.is::<StructType>() || value.ty.is::<TupleType>();
    if let (true, Some(ReferenceType { target, .. })) = (is_whole, to.get()) {
        let contents = make_objects(b, value, &target.clone().into())?;
        let layout = b.layout(&contents.ty)?;
        let pointer = b.allocate(&Allocation {
            what: "struct",
            space: Space::Local,
            extents: &[],
            bounds: None,
            item_bytes: layout.size.max(1),
            align: layout.align,
        })?;
        b.store_value(pointer, &contents, None)?;
        return Ok(Value::new(to.clone(), [pointer]));
    }
    let types = match (to.get::<StructType>(), to.get()) {
        _ if !is_whole || value.ty == *to => return b.convert(value, to),
        (Some(StructType { fields: types, .. }), _) | (_, Some(TupleType(types))) => types,
        _ => return b.convert(value, to),
    };
    let members = b.members(value)?.into_iter().zip(types);
    let members =
        members.map(|(member, to)| make_objects(b, &member, to)).collect::<Result<Vec<_>>>()?;
    Ok(b.pack(to, &members))
}

/// The struct that a value is or refers to.
pub(crate) fn struct_of(ty: &Type) -> Option<&StructType> {
    ty.get::<ReferenceType>().map(|reference| &reference.target).or(ty.get())
}

pub(crate) fn install(registry: &mut Registry) {
    registry.model(|_: &ReferenceType| Ok(Model::primitive(Scalar::Pointer)));
    registry.unification(unify);
    registry.conversion(
        "struct.dereference",
        |_, from, to| {
            (from.get::<ReferenceType>()?.target == *to.get()?).then_some(Conversion::Safe)
        },
        |b, call| {
            let place = call[0].ty.require::<ReferenceType>()?.place(b, call[0].register())?;
            call.returns(b.load_value(place.pointer, &call.result, Some(place.align))?.registers)
        },
    );
    registry.conversion("struct.refer", refers, |b, call| {
        let Some(from) = call[0].ty.get::<ReferenceType>() else {
            return make_objects(b, &call[0], &call.result);
        };
        if from.target != call.result.require::<ReferenceType>()?.target {
            let class = &from.target.class.name;
            return Err(b.error(format!(
                "this {class} changes, and may be one of two that are stored differently, such as an \
                 element of an array and a new instance"
            )));
        }
        call.returns([call[0].register()])
    });
    registry.template(["type"], "struct.type", |query| {
        let target = &query.exactly::<1>()?[0].require::<ReferenceType>()?.target;
        Ok(Signature::constant(without_objects(&target.clone().into()).to_constant()))
    });
    registry.define(
        [names::IS, names::IS_NOT],
        "struct.identity_of_copy",
        |query| {
            let [a, b] = query.exactly()?;
            // Only an object has an identity.
            if let Some((first, second)) = a.ty.get::<StructType>().zip(b.ty.get::<StructType>())
                && first.class == second.class
                && !first.class.is_frozen
            {
                query.typing.set_flag(Changes::Objects.key(&first.class));
            }
            let is_copy =
                |side: &Operand| side.ty.get::<ReferenceType>().is_some_and(|r| !r.is_writable);
            match struct_of(&a.ty).and(struct_of(&b.ty)).is_some() && (is_copy(a) || is_copy(b)) {
                true => Ok(Signature::returning(treadle_builtins::NumberType::Bool)),
                false => Err(Rejection::Mismatch("struct", a.ty.clone())),
            }
        },
        |b, _| {
            Err(b.error(
                "`is` cannot test a struct that may be a copy of an argument or of an element",
            ))
        },
    );
}

/// The type that a value has once it is stored in an array.
pub(crate) fn without_objects(ty: &Type) -> Type {
    let each = |members: &[Type]| members.iter().map(without_objects).collect();
    match (struct_of(ty), ty.get()) {
        (Some(StructType { class, fields }), _) => {
            StructType { class: class.clone(), fields: each(fields) }.into()
        }
        (_, Some(TupleType(items))) if !ty.is::<treadle_builtins::ListType>() => {
            TupleType(each(items)).into()
        }
        _ => ty.clone(),
    }
}

/// Where an object meets a value the result is still a reference, so that it sees the object
/// change.
fn unify(typing: &Typing<'_>, a: &Type, b: &Type) -> Option<Type> {
    let (first, second) = (a.get::<ReferenceType>()?, b.get::<ReferenceType>());
    let target = unify_targets(typing, &first.target, struct_of(b)?)?;
    let sides = || std::iter::once(first).chain(second);
    sides().try_for_each(|side| side.widen(typing, &target)).ok()?;
    let unified = ReferenceType {
        target,
        origins: sides().flat_map(|side| side.origins.iter().copied()).collect(),
        is_writable: second.is_some() && sides().all(|side| side.is_writable),
        is_element: sides().any(|side| side.is_element),
        is_aligned: sides().all(|side| side.is_aligned),
    };
    Some(unified.into())
}

fn refers(typing: &Typing<'_>, from: &Type, to: &Type) -> Option<Conversion> {
    let to = to.get::<ReferenceType>()?;
    let fits = match from.get::<ReferenceType>() {
        Some(from) => {
            from.target.class == to.target.class
                && from.is_writable >= to.is_writable
                && from.is_aligned >= to.is_aligned
        }
        None => {
            let is_struct = from.is::<StructType>() && !to.is_writable;
            is_struct && typing.conversion(from, &to.target.clone().into()).is_some()
        }
    };
    fits.then_some(Conversion::Safe)
}
