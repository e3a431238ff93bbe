//! Structs between the host and a device, alone and as the elements of arrays.

use std::sync::Arc;

use treadle_builtins::TupleType;
use treadle_core::prelude::*;
use treadle_core::runtime::passing::Passing;
use treadle_core::runtime::{Field, RecordClass};

use crate::{Class, FieldDefinition, StructType};

pub(crate) fn install(registry: &mut Registry) {
    registry.boxing::<StructType>(StructBoxing);
}

struct StructBoxing;

/// The class of a host record. One that brings none has a class of just its names.
fn class_of(record: &HostRecord) -> Arc<Class> {
    record.details.as_ref().and_then(Class::of).unwrap_or_else(|| {
        let fields = record.fields.iter().map(|(name, _)| FieldDefinition::new(name, None));
        Arc::new(Class::new(&record.class, fields.collect()))
    })
}

fn in_field(class: &Class, field: &FieldDefinition, reason: &str) -> String {
    format!("in {}.{}: {reason}", class.name, field.name)
}

fn type_of(compiler: &Compiler, record: &HostRecord) -> Result<Type, String> {
    let class = class_of(record);
    let fields = class.fields.iter().zip(&record.fields).map(|(field, (_, value))| {
        match class.fixed_type(field) {
            Some(ty) => Ok(ty.clone()),
            None => compiler.type_of(value).map_err(|reason| in_field(&class, field, &reason)),
        }
    });
    let fields = fields.collect::<Result<_, _>>()?;
    Ok(StructType { class, fields }.into())
}

/// The dtype of a field. A tuple of one type is a subarray.
fn field_dtype(compiler: &Compiler, ty: &Type) -> Option<DType> {
    let Some(tuple) = ty.get::<TupleType>() else { return compiler.dtype(ty) };
    let (element, inner) = match field_dtype(compiler, tuple.element()?)? {
        DType::Subarray(element, shape) => (element, shape.to_vec()),
        element => (element.into(), vec![]),
    };
    Some(DType::Subarray(element, [vec![tuple.0.len()], inner].concat().into()))
}

/// Whether elements of two dtypes have the same bytes, whatever their classes.
fn have_same_layout(a: &DType, b: &DType) -> bool {
    match (a, b) {
        (DType::Record { fields: own, .. }, DType::Record { fields: others, .. }) => {
            let same = |(a, b): (&Field, &Field)| {
                a.offset == b.offset && have_same_layout(&a.dtype, &b.dtype)
            };
            (a.size(), own.len()) == (b.size(), others.len()) && own.iter().zip(&**others).all(same)
        }
        (DType::Subarray(a, own), DType::Subarray(b, others)) => {
            own == others && have_same_layout(a, b)
        }
        _ => a == b,
    }
}

impl Boxing for StructBoxing {
    fn type_of(&self, compiler: &Compiler, value: &HostValue) -> Option<Result<Type, String>> {
        let HostValue::Record(record) = value else { return None };
        Some(type_of(compiler, record))
    }

    /// A dtype that names a class but is laid out otherwise, such as a view of some of its fields,
    /// is left to records.
    fn type_of_dtype(&self, compiler: &Compiler, dtype: &DType) -> Option<Result<Type, String>> {
        let DType::Record { class: Some(class), .. } = dtype else { return None };
        let ty = Class::of(&class.0)?.annotated_type()?;
        have_same_layout(&self.dtype(compiler, &ty)?, dtype).then_some(Ok(ty))
    }

    fn dtype(&self, compiler: &Compiler, ty: &Type) -> Option<DType> {
        let (class, layout) = (&ty.get::<StructType>()?.class, compiler.layout(ty).ok()?);
        let fields = layout.members.iter().map(|member| {
            let dtype = field_dtype(compiler, member.ty.as_ref()?)?;
            Some(Field { name: member.name.to_string(), dtype, offset: member.offset as usize })
        });
        Some(DType::Record {
            fields: fields.collect::<Option<_>>()?,
            size: layout.size as usize,
            aligned: true,
            class: Some(RecordClass(class.clone())),
        })
    }

    fn passing(&self, compiler: &Compiler, ty: &Type) -> Result<Passing, String> {
        let class = &ty.require::<StructType>().map_err(|reason| reason.to_string())?.class;
        compiler.passing_of_members(ty, &class.name)
    }

    /// A field may have a boxing that is not described.
    fn unbox(
        &self,
        compiler: &Compiler,
        ty: &Type,
        value: &HostValue,
        out: &mut Arguments,
    ) -> Result<(), String> {
        let unfit = || value.unfit_for(ty);
        let (Some(ty), HostValue::Record(record)) = (ty.get::<StructType>(), value) else {
            return Err(unfit());
        };
        ty.require_complete()?;
        let class = &ty.class;
        if !record.is_a(&class.name, class.fields.iter().map(|field| &*field.name)) {
            return Err(unfit());
        }
        for ((field, ty), (_, value)) in class.fields.iter().zip(&ty.fields).zip(&record.fields) {
            compiler.unbox(ty, value, out).map_err(|reason| in_field(class, field, &reason))?;
        }
        Ok(())
    }

    fn boxed(&self, compiler: &Compiler, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        let layout = compiler.layout(ty).map_err(|error| error.message.clone())?;
        let ty = ty.require::<StructType>().map_err(|reason| reason.to_string())?;
        let fields = ty.fields.iter().zip(&layout.members);
        let fields = fields.map(|(ty, member)| compiler.boxed(ty, &words[member.scalars.clone()]));
        Ok(ty.class.instance(fields.collect::<Result<Vec<_>, _>>()?))
    }
}
