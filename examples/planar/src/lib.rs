//! Vectors of the plane. Their arithmetic is written in terms of that of their parts, so the parts
//! may be of a type that this crate has never seen, such as another plugin's dual numbers.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::composite::{self, Composed, Composer, exactly};
use treadle_core::prelude::*;
use treadle_core::runtime::passing::Passing;

/// The extension.
pub static PLANAR: Extension =
    Extension { name: "planar", version: env!("CARGO_PKG_VERSION"), requires: &["math"], install };

inventory::submit!(&PLANAR);
treadle_plugin::export!(PLANAR);

const CLASS: &str = "Vec2";
const PARTS: [&str; 2] = ["x", "y"];

/// The type of a vector whose two parts have this type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Vec2Type(pub Type);

#[typetag::serde(name = "vec2")]
impl TypeKind for Vec2Type {}

impl fmt::Display for Vec2Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "vec2({})", self.0)
    }
}

fn install(registry: &mut Registry) {
    registry.model(|Vec2Type(part)| {
        Ok(PARTS.iter().fold(Model::new(), |model, name| model.member(name, part.clone())))
    });
    // The Python class is a dataclass, whose instances would otherwise be structs.
    registry.overrides("structs");
    registry.boxing::<Vec2Type>(Vec2Boxing);
    registry.conversion("planar.convert", conversion, composite::convert_members);
    registry.unification(|typing, a, b| {
        let (Vec2Type(a), Vec2Type(b)) = (a.get()?, b.get()?);
        Some(Vec2Type(typing.unify(a, b)?).into())
    });

    composite::define(registry, &["planar.vec2"], "planar.new", |c, arguments| {
        make(c, exactly(arguments)?)
    })
    .keywords(&PARTS);
    for (index, name) in PARTS.into_iter().enumerate() {
        let (key, operation) = (keys::attribute(name), format!("planar.{name}"));
        composite::define(registry, &[&key], &operation, move |c, arguments| {
            let [vector] = exactly(arguments)?;
            Ok(parts(c, &vector)?[index].clone())
        });
    }
    for function in ["operator.add", "operator.sub"] {
        composite::define(registry, &[function], &format!("planar.{function}"), move |c, sides| {
            let sums = pairwise(c, function, exactly(sides)?)?;
            make(c, sums)
        });
    }
    composite::define(registry, &["operator.mul"], "planar.scale", |c, arguments| {
        let [a, b] = exactly(arguments)?;
        let (vector, factor) = if a.ty.is::<Vec2Type>() { (a, b) } else { (b, a) };
        let [x, y] = parts(c, &vector)?;
        if factor.ty.is::<Vec2Type>() {
            reject!("cannot multiply two vectors; use dot");
        }
        let scaled = [c.call(MUL, &[&x, &factor])?, c.call(MUL, &[&y, &factor])?];
        make(c, scaled)
    });
    composite::define(registry, &[&keys::method("dot")], "planar.dot", |c, sides| {
        dot(c, exactly(sides)?)
    });
    composite::define(registry, &[&keys::attribute("length")], "planar.length", |c, arguments| {
        let [vector] = exactly(arguments)?;
        let square = dot(c, [vector.clone(), vector])?;
        c.call("math.sqrt", &[&square])
    });
}

const MUL: &str = "operator.mul";

fn make(c: &mut Composer<'_, '_>, [x, y]: [Value; 2]) -> Composed {
    let part = c.unify(&x.ty, &y.ty)?;
    let parts = [c.convert(&x, &part)?, c.convert(&y, &part)?];
    Ok(c.pack(Vec2Type(part), &parts))
}

fn parts(c: &mut Composer<'_, '_>, vector: &Value) -> Composed<[Value; 2]> {
    vector.ty.require::<Vec2Type>()?;
    exactly(&c.members(vector)?)
}

fn pairwise(c: &mut Composer<'_, '_>, function: &str, [a, b]: [Value; 2]) -> Composed<[Value; 2]> {
    let ([ax, ay], [bx, by]) = (parts(c, &a)?, parts(c, &b)?);
    Ok([c.call(function, &[&ax, &bx])?, c.call(function, &[&ay, &by])?])
}

fn dot(c: &mut Composer<'_, '_>, sides: [Value; 2]) -> Composed {
    let [x, y] = pairwise(c, MUL, sides)?;
    c.call("operator.add", &[&x, &y])
}

fn conversion(typing: &Typing<'_>, from: &Type, to: &Type) -> Option<Conversion> {
    let (Vec2Type(from), Vec2Type(to)) = (from.get()?, to.get()?);
    typing.conversion(from, to)
}

/// Takes any record of the class `Vec2` with the fields `x` and `y`, as a Python dataclass becomes.
struct Vec2Boxing;

impl Boxing for Vec2Boxing {
    fn type_of(&self, compiler: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        let HostValue::Record(record) = value else { return None };
        record.is_a(CLASS, PARTS).then(|| {
            let [x, y] = [0, 1].map(|index| compiler.type_of(&record.fields[index].1));
            match (x?, y?) {
                (x, y) if x == y => Ok(Vec2Type(x).into()),
                (x, y) => Err(format!("the parts of a Vec2 must have one type, not {x} and {y}")),
            }
        })
    }

    fn passing(&self, compiler: &Compiler, ty: &Type) -> Result<Passing, String> {
        compiler.passing_of_members(ty, CLASS)
    }

    fn is_typed_by_passing(&self) -> bool {
        true
    }
}
