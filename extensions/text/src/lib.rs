//! NumPy's fixed-width strings, `S12` and `U12`: stored, compared and measured. Their characters
//! are padded with zeros, and a longer string is cut short when it is stored in one.

use std::fmt;

use serde::{Deserialize, Serialize};
use treadle_builtins::composite::{self, Composed, exactly};
use treadle_builtins::{Composer, NumberType, RELATIONS, TupleType};
use treadle_core::prelude::*;
use treadle_core::runtime::passing::Passing;

/// The extension.
pub static TEXT: Extension = Extension {
    name: "text",
    version: env!("CARGO_PKG_VERSION"),
    requires: &["numbers", "tuples"],
    install,
};

inventory::submit!(&TEXT);

/// The type of a fixed-width string. Its members are its characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TextType {
    /// Whether its characters are code points, and not bytes.
    pub is_unicode: bool,
    /// How many characters it has room for.
    pub width: usize,
}

#[typetag::serde(name = "text")]
impl TypeKind for TextType {}

impl fmt::Display for TextType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dtype().fmt(f)
    }
}

impl TextType {
    /// The type itself, or the narrowest that holds a constant string or bytes.
    fn holding(ty: &Type) -> Option<Self> {
        let Some(constant) = ty.only_value() else { return ty.get().copied() };
        Some(Self { is_unicode: constant.as_str().is_some(), width: characters(constant)?.len() })
    }

    fn from_dtype(dtype: &DType) -> Option<Self> {
        match *dtype {
            DType::Bytes(width) => Some(Self { is_unicode: false, width }),
            DType::Unicode(width) => Some(Self { is_unicode: true, width }),
            _ => None,
        }
    }

    fn dtype(self) -> DType {
        if self.is_unicode { DType::Unicode(self.width) } else { DType::Bytes(self.width) }
    }

    fn character(self) -> NumberType {
        if self.is_unicode { NumberType::U32 } else { NumberType::U8 }
    }

    /// The wider of two types of the same characters.
    fn common(a: &Type, b: &Type) -> Option<Self> {
        let (a, b) = (Self::holding(a)?, Self::holding(b)?);
        (a.is_unicode == b.is_unicode).then_some(Self { width: a.width.max(b.width), ..a })
    }

    /// Some characters, cut or padded to its width.
    fn fit<T: Clone>(self, mut characters: Vec<T>, zero: T) -> Vec<T> {
        characters.resize(self.width, zero);
        characters
    }

    /// A value of this type or of a narrower one, as the tuple of its characters.
    fn spell(self, c: &mut Composer<'_, '_>, text: &Value) -> Composed {
        let text = c.convert(text, &self.into())?;
        Ok(c.pack(TupleType::uniform(self.character().ty(), self.width), &[text]))
    }
}

fn characters(constant: &Constant) -> Option<Vec<u64>> {
    match constant {
        Constant::Str(text) => Some(text.chars().map(u64::from).collect()),
        Constant::Bytes(bytes) => Some(bytes.iter().copied().map(u64::from).collect()),
        _ => None,
    }
}

fn install(registry: &mut Registry) {
    registry.model(|text: &TextType| Ok(Model::sequence(vec![text.character().ty(); text.width])));
    registry.boxing::<TextType>(TextBoxing);
    registry.conversion("text.convert", conversion, |_, call| {
        let to = call.result.require::<TextType>()?;
        let constant = |code| Register::from_bits(to.character().scalar(), code);
        let known = call[0].ty.only_value().and_then(characters);
        let given = known
            .map_or(call[0].registers.to_vec(), |codes| codes.into_iter().map(constant).collect());
        call.returns(to.fit(given, constant(0)))
    });
    registry.unification(|_, a, b| TextType::common(a, b).map(Type::from));
    for (function, _) in RELATIONS {
        composite::fallback(
            registry,
            &[function],
            &function.replace("operator", "text"),
            move |c, arguments| {
                let [a, b] = exactly(arguments)?;
                let common = TextType::common(&a.ty, &b.ty)
                    .ok_or_else(|| Rejection::Mismatch("string", a.ty.clone()))?;
                let (a, b) = (common.spell(c, &a)?, common.spell(c, &b)?);
                c.call(function, &[&a, &b])
            },
        );
    }
    composite::fallback(registry, &[names::LEN], "text.len", length);
    composite::fallback(registry, &[names::BOOL], "text.truth", |c, arguments| {
        let length = length(c, arguments)?;
        c.call(names::BOOL, &[&length])
    });
    composite::define(registry, &[names::GETITEM], "text.getitem", getitem);
}

fn conversion(_: &Typing<'_>, from: &Type, to: &Type) -> Option<Conversion> {
    let fits = TextType::common(from, to)? == *to.get::<TextType>()?;
    Some(if fits { Conversion::Promotion } else { Conversion::Unsafe })
}

fn require(text: &Value) -> Composed<TextType> {
    TextType::holding(&text.ty).ok_or_else(|| Rejection::Mismatch("string", text.ty.clone()))
}

/// Up to the last character that is not zero.
fn length(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [text] = exactly(arguments)?;
    let ty = require(&text)?;
    if text.ty.only_value().is_some() {
        return c.int(ty.width as i128);
    }
    c.write(&NumberType::I64.ty(), |b| {
        let length = (1..).zip(&text.registers).fold(
            Register::int(Scalar::I64, 0),
            |length, (end, &code)| {
                let is_padding = b.compare(Relation::Eq, code, 0);
                b.select(is_padding, length, end)
            },
        );
        Ok([length][..].into())
    })
}

/// A byte, or a string of one character.
fn getitem(c: &mut Composer<'_, '_>, arguments: &[Value]) -> Composed {
    let [text, index] = exactly(arguments)?;
    let ty = require(&text)?;
    if !NumberType::of(&index.ty).is_some_and(NumberType::is_integer) {
        reject!("the index of a string is an integer, not {}", index.ty);
    }
    let (length, zero) = (length(c, &arguments[..1])?, c.int(0)?);
    let (is_negative, from_end) =
        (c.holds("operator.lt", &index, &zero)?, c.call("operator.add", &[&index, &length])?);
    let index = c.convert(&index, &from_end.ty)?;
    let (index, characters) = (c.select(&is_negative, &from_end, &index)?, ty.spell(c, &text)?);
    let character = c.call(names::GETITEM, &[&characters, &index])?;
    Ok(if ty.is_unicode { c.pack(TextType { width: 1, ..ty }, &[character]) } else { character })
}

struct TextBoxing;

impl Boxing for TextBoxing {
    fn type_of_dtype(&self, _: &Compiler, dtype: &DType) -> Option<Result<Type, String>> {
        TextType::from_dtype(dtype).map(|text| Ok(text.into()))
    }

    fn dtype(&self, _: &Compiler, ty: &Type) -> Option<DType> {
        ty.get::<TextType>().map(|text| text.dtype())
    }

    fn passing(&self, _: &Compiler, ty: &Type) -> Result<Passing, String> {
        let text = ty.get::<TextType>().ok_or_else(|| format!("{ty} is not a string"))?;
        Ok(Passing::Scalar(text.dtype()))
    }

    fn boxed(&self, _: &Compiler, ty: &Type, words: &[u64]) -> Result<HostValue, String> {
        let text = ty.get::<TextType>().ok_or_else(|| format!("{ty} is not a string"))?;
        let size = text.character().dtype().size();
        Ok(HostValue::Scalar(
            text.dtype(),
            words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(size)).collect(),
        ))
    }
}
