//! `np.ndindex` and `np.ndenumerate`: the indices of a shape, in C order.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_array::{ArrayType, arguments};
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, NumberType, TupleType};
use treadle_core::prelude::*;

/// The indices of a shape with this many axes. It is a sequence, and holds the extents.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct IndicesType(usize);

#[typetag::serde(name = "ndindex")]
impl TypeKind for IndicesType {
    fn is_iterator(&self) -> bool {
        true
    }
}

impl fmt::Display for IndicesType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ndindex({})", self.0)
    }
}

pub(crate) fn install(registry: &mut Registry) {
    registry.model(|&IndicesType(ndim)| Ok(Model::sequence(vec![NumberType::I64.ty(); ndim])));
    composite::define(registry, &["numpy.ndindex"], "numpy.ndindex", |c, arguments| {
        let shape = match arguments {
            [only] => only.clone(),
            several => c.tuple(several)?,
        };
        c.write(&IndicesType(arguments::rank(&shape.operand())?).into(), |b| {
            Ok(arguments::extents(b, &shape)?.into_iter().map(|extent| b.max(extent, 0)).collect())
        })
    });
    composite::define(registry, &[names::LEN], "ndindex.len", |c, arguments| {
        let [indices] = exactly(arguments)?;
        indices.ty.require::<IndicesType>()?;
        c.write(&NumberType::I64.ty(), |b| {
            let one = Register::int(Scalar::I64, 1);
            Ok([indices.registers.iter().fold(one, |size, &extent| b.mul(size, extent))][..].into())
        })
    });
    composite::define(registry, &[names::GETITEM], "ndindex.getitem", |c, arguments| {
        let [indices, position] = exactly(arguments)?;
        let &IndicesType(ndim) = indices.ty.require()?;
        unravel(c, ndim, &indices.registers, &position)
    });
    composite::define(registry, &["numpy.ndenumerate"], "numpy.ndenumerate", |c, arguments| {
        let [array] = exactly(arguments)?;
        array.ty.require::<ArrayType>()?;
        let (shape, elements) = (c.attribute(&array, "shape")?, c.attribute(&array, "flat")?);
        let indices = c.call("numpy.ndindex", &[&shape])?;
        c.call("zip", &[&indices, &elements])
    });
}

/// The index at a position in C order. A negative position gives a negative index along the first
/// axis, which is also where one out of range shows.
pub(crate) fn unravel(
    c: &mut Composer<'_, '_>,
    ndim: usize,
    extents: &[Register],
    position: &Value,
) -> Composed {
    if !NumberType::of(&position.ty).is_some_and(NumberType::is_integer) {
        return Err(Rejection::Mismatch("integer", position.ty.clone()));
    }
    let position = c.convert(position, &NumberType::I64.ty())?;
    c.write(&TupleType::uniform(position.ty.clone(), ndim).into(), |b| {
        let (mut indices, mut rest) = (Registers::from(extents), position.register());
        for (axis, index) in indices.iter_mut().enumerate().rev() {
            let extent = *index;
            *index = if axis == 0 { rest } else { b.int(IntOp::FloorMod, rest, extent) };
            rest = b.div(rest, extent);
        }
        Ok(indices)
    })
}
