//! Checks what launching takes for granted of a manifest: indices in range, sizes that cannot
//! overflow, and plans that agree with the arguments. The code itself is trusted, as a library's is.

use treadle_runtime::{DType, Hidden, LaunchPlan, Scalar, Space};

use crate::{Artifact, Assumptions, Passing, Variant};

/// No size, count or alignment comes near this, so that sums and products of a few fit 64 bits.
const SIZE_LIMIT: u64 = 1 << 40;

/// The most slots, alignment or axes of one array, and the most bytes passed by value.
const COUNT_LIMIT: u64 = 1 << 16;

type Verdict = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub(crate) fn artifact(artifact: &Artifact) -> Verdict {
    let passings = artifact.interface.arguments.iter().map(|argument| &argument.passing);
    require(passings.clone().all(is_sound), "an argument has an impossible type")?;
    let pointers: Vec<_> =
        passings.flat_map(Passing::scalars).map(|scalar| scalar == Scalar::Pointer).collect();
    let host = artifact.host.iter().map(|host| &host.variants);
    for variants in host.chain([&artifact.variants]) {
        let is_general = |variant: &Variant| variant.assumes == Assumptions::default();
        require(variants.last().is_some_and(is_general), "no variant takes every launch")?;
    }
    artifact.all_variants().try_for_each(|variant| plan(&variant.plan, &pointers))
}

fn plan(plan: &LaunchPlan, pointers: &[bool]) -> Verdict {
    let own = plan.parameters.iter().map(|parameter| parameter.scalar == Scalar::Pointer);
    require(own.eq(pointers.iter().copied()), "a variant's parameters are not its arguments'")?;
    require(plan.entry.bytes().all(|byte| byte.is_ascii_graphic()), "a symbol is not ASCII")?;
    for hidden in plan.hidden.iter().filter(|h| ![Hidden::HEAP, Hidden::SCRATCH_WARPS].contains(h))
    {
        if let Hidden::Offset(index) | Hidden::Capacity(index) | Hidden::Limit(index) = *hidden {
            require((index as usize) < plan.reservations.len(), "a reservation is missing")?;
        }
    }
    for array in &plan.reservations {
        let is_node = |&node: &u32| (node as usize) < plan.sizes.nodes.len();
        require(array.extents.iter().all(is_node), "the size of an array is missing")?;
        require(is_alignment(array.align), "an array has an impossible alignment")?;
        let least = u64::from(array.space == Space::Shared);
        require((least..=COUNT_LIMIT).contains(&array.slots), "an array has impossible slots")?;
    }
    let statics = plan.statics.iter().flat_map(|fixed| [fixed.offset, fixed.bytes]);
    let fit = statics.chain([plan.static_shared_bytes]).all(|bytes| bytes < SIZE_LIMIT);
    require(fit, "an array has an impossible size")
}

fn is_alignment(align: u64) -> bool {
    align.is_power_of_two() && align <= COUNT_LIMIT
}

fn is_sound(passing: &Passing) -> bool {
    match passing {
        Passing::None | Passing::Text(_) => true,
        Passing::Scalar(dtype) => size_of(dtype).is_some() && bytes_by_value(dtype) <= COUNT_LIMIT,
        Passing::Array { dtype, ndim, align, .. } => {
            size_of(dtype).is_some() && *ndim as u64 <= COUNT_LIMIT && is_alignment(*align)
        }
        Passing::Record { dtype, align } => size_of(dtype).is_some() && is_alignment(*align),
        Passing::Optional(content) => is_sound(content),
        Passing::Tuple(items) => items.iter().all(is_sound),
        Passing::Struct { fields, .. } => fields.iter().all(|(_, field)| is_sound(field)),
    }
}

/// The size of an element, if there can be such a one.
fn size_of(dtype: &DType) -> Option<u64> {
    let size = match dtype {
        DType::Int(size) | DType::UInt(size) if ![1, 2, 4, 8].contains(size) => return None,
        DType::Float(size) if ![2, 4, 8].contains(size) => return None,
        DType::Complex(size) if ![8, 16].contains(size) => return None,
        DType::Unicode(length) => (*length as u64).checked_mul(4)?,
        DType::Subarray(element, shape) => {
            let times = |size: u64, &extent: &usize| size.checked_mul(extent.max(1) as u64);
            shape.iter().try_fold(size_of(element)?.max(1), times)?
        }
        DType::Record { fields, .. } if fields.iter().any(|f| size_of(&f.dtype).is_none()) => {
            return None;
        }
        _ => dtype.size() as u64,
    };
    (size < SIZE_LIMIT).then_some(size)
}

/// The bytes of all the fields of an element, which exceed its size if they overlap.
fn bytes_by_value(dtype: &DType) -> u64 {
    match dtype {
        DType::Record { fields, .. } => {
            fields.iter().map(|field| bytes_by_value(&field.dtype)).fold(0, u64::saturating_add)
        }
        DType::Subarray(element, shape) => {
            let extents = shape.iter().map(|&extent| extent.max(1) as u64);
            extents.fold(bytes_by_value(element).max(1), u64::saturating_mul)
        }
        _ => dtype.size() as u64,
    }
}
