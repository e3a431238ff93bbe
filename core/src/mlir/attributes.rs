//! A draft's types and attributes as melior's.

use melior::Context;
use melior::dialect::llvm;
use melior::ir::attribute::{
    ArrayAttribute, DenseI32ArrayAttribute, DenseI64ArrayAttribute, IntegerAttribute,
    StringAttribute, TypeAttribute,
};
use melior::ir::r#type::IntegerType;
use melior::ir::{Attribute, Identifier, Type};
use treadle_runtime::Scalar;

use crate::draft::{self, OWN_PREFIX, RegisterType};

/// Named attributes, ready for an operation builder.
pub(super) type Named<'c> = Vec<(Identifier<'c>, Attribute<'c>)>;

#[derive(Clone, Copy)]
pub(super) struct Factory<'c>(pub &'c Context);

impl<'c> Factory<'c> {
    pub fn scalar(self, scalar: Scalar) -> Type<'c> {
        match scalar {
            Scalar::F16 => Type::float16(self.0),
            Scalar::F32 => Type::float32(self.0),
            Scalar::F64 => Type::float64(self.0),
            Scalar::Pointer => llvm::r#type::pointer(self.0, 0),
            integer => IntegerType::new(self.0, integer.bits()).into(),
        }
    }

    pub fn ty(self, ty: RegisterType) -> Result<Type<'c>, String> {
        if let Some(scalar) = ty.as_scalar() {
            return Ok(self.scalar(scalar));
        }
        Type::parse(self.0, &ty.to_string()).ok_or_else(|| format!("`{ty}` is not an MLIR type"))
    }

    pub fn types(self, registers: &[draft::Register]) -> Result<Vec<Type<'c>>, String> {
        registers.iter().map(|register| self.ty(register.ty())).collect()
    }

    /// The type of a function's result.
    pub fn result(self, registers: &[draft::Register]) -> Result<Type<'c>, String> {
        Ok(match self.types(registers)?[..] {
            [] => llvm::r#type::void(self.0),
            [only] => only,
            ref several => llvm::r#type::r#struct(self.0, several, false),
        })
    }

    /// The place of a struct's member, as an attribute.
    pub fn position(self, index: usize) -> Named<'c> {
        self.named([("position", DenseI64ArrayAttribute::new(self.0, &[index as i64]).into())])
    }

    /// The type of this many bytes, as an attribute.
    pub fn bytes(self, count: u64) -> Result<Attribute<'c>, String> {
        let count =
            count.try_into().map_err(|_| format!("an object of {count} bytes is too large"))?;
        Ok(TypeAttribute::new(llvm::r#type::array(self.scalar(Scalar::I8), count)).into())
    }

    pub fn int(self, scalar: Scalar, value: i64) -> Attribute<'c> {
        IntegerAttribute::new(self.scalar(scalar), value).into()
    }

    pub fn string(self, text: &str) -> Attribute<'c> {
        StringAttribute::new(self.0, text).into()
    }

    pub fn sizes(self, sizes: &[i32]) -> Attribute<'c> {
        DenseI32ArrayAttribute::new(self.0, sizes).into()
    }

    pub fn unit(self) -> Attribute<'c> {
        Attribute::unit(self.0)
    }

    /// A dialect's own attribute, which the C API can make only from text.
    pub fn parse(self, text: &str) -> Result<Attribute<'c>, String> {
        Attribute::parse(self.0, text).ok_or_else(|| format!("`{text}` is not an MLIR attribute"))
    }

    pub fn named<const N: usize>(self, pairs: [(&str, Attribute<'c>); N]) -> Named<'c> {
        pairs.into_iter().map(|(name, value)| (Identifier::new(self.0, name), value)).collect()
    }

    pub fn convert(self, attributes: &draft::Attributes) -> Result<Named<'c>, String> {
        let convert = |(name, value): &(treadle_ir::Name, _)| {
            Ok((Identifier::new(self.0, name), self.attribute(value)?))
        };
        attributes.iter().filter(|(name, _)| !name.starts_with(OWN_PREFIX)).map(convert).collect()
    }

    fn attribute(self, attribute: &draft::Attribute) -> Result<Attribute<'c>, String> {
        Ok(match attribute {
            draft::Attribute::Unit => self.unit(),
            draft::Attribute::Int(scalar, _) if !scalar.is_integer() => {
                return Err(format!("an integer attribute cannot have the type {scalar:?}"));
            }
            draft::Attribute::Int(scalar, value) => self.int(*scalar, scalar.signed(*value as u64)),
            draft::Attribute::Str(text) => self.string(text),
            draft::Attribute::Sizes(sizes) => self.sizes(sizes),
            draft::Attribute::Array(items) => {
                let items: Result<Vec<_>, _> =
                    items.iter().map(|item| self.attribute(item)).collect();
                ArrayAttribute::new(self.0, &items?).into()
            }
            draft::Attribute::Mlir(text) => self.parse(text)?,
        })
    }
}
