//! `print`, as `gpu.printf` with Numba's formats.

mod fields;
mod line;
mod shortest;

use treadle_array::{Array, ArrayType};
use treadle_builtins::{FormattedType, NumberType, OptionalType, TupleType};
use treadle_core::prelude::*;

use self::fields::{Specification, without_sign_of_nan};
use self::line::Line;
use crate::VectorType;
use crate::bits::to_bits;

/// `print` of numbers, strings, f-strings, `None`, tuples, lists, arrays and vectors.
pub static PRINTING: Extension = Extension {
    name: "printing",
    version: crate::VERSION,
    requires: &["numbers", "tuples"],
    install: |registry| registry.define(["print"], "print", type_print, print).any_keywords(),
};

inventory::submit!(&PRINTING);

/// The text between items, and after the last.
struct Punctuation {
    separator: String,
    end: String,
}

fn type_print(query: &Query<'_>) -> Resolved {
    let (items, options) = query.arguments.split_at(query.arguments.len() - query.keywords.len());
    items.iter().try_for_each(|item| shape_of(query.typing, &item.ty).map(drop))?;
    let mut punctuation = Punctuation { separator: " ".into(), end: "\n".into() };
    for (keyword, option) in query.keywords.iter().zip(options) {
        match (&**keyword, option.as_str()) {
            ("sep", Some(text)) => punctuation.separator = text.into(),
            ("end", Some(text)) => punctuation.end = text.into(),
            ("sep" | "end", None) if option.ty.is_none() => {}
            ("sep" | "end", None) => reject!("'{keyword}' must be a constant string"),
            ("flush", _) => {}
            _ => reject!("takes no keyword argument '{keyword}'; it has sep, end, flush"),
        }
    }
    Ok(Signature::returning(Type::none()).with(punctuation))
}

/// How a value is printed.
enum Shape {
    /// As this number, which it is or decays to.
    Number(NumberType),
    Text(Name),
    /// Its members, as a list if this is true and else as a tuple.
    Members(bool),
    Formatted(Vec<Specification>),
    Array,
    /// A list whose length is known only at run time.
    List,
}

/// A type that decays to a float, as `bfloat16` does, is printed as that float.
fn printed_number(ty: &Type) -> Option<NumberType> {
    let stands_in = |float: &NumberType| float.is_float() && !ty.is::<OptionalType>();
    NumberType::of(ty).or_else(|| NumberType::of(&ty.decays_to()?).filter(stands_in))
}

fn shape_of(typing: &Typing<'_>, ty: &Type) -> Result<Shape, Rejection> {
    let check = |ty: &Type| shape_of(typing, ty).map(drop);
    let is_list = || {
        let class = typing.constant(&Constant::symbol("list"));
        let answer = class.and_then(|class| typing.call("isinstance", &[ty.clone().into(), class]));
        answer.is_ok_and(|answer| answer.as_int() == Some(1))
    };
    Ok(match ty.only_value() {
        Some(Constant::Str(text)) => Shape::Text(text.clone()),
        Some(Constant::None) => Shape::Text("None".into()),
        _ if let Some(number) = printed_number(ty) => Shape::Number(number),
        _ if ty.is::<VectorType>() => Shape::Members(false),
        _ if let Some(TupleType(items)) = ty.get() => {
            items.iter().try_for_each(check)?;
            Shape::Members(ty.is::<treadle_builtins::ListType>())
        }
        _ if let Some(formatted) = ty.get::<FormattedType>() => {
            let parse = |(ty, text): &(Type, Name)| {
                check(ty).and(Ok(Specification::parse(
                    text,
                    &printed_number(ty).map_or(ty.clone(), NumberType::ty),
                )?))
            };
            Shape::Formatted(formatted.parts().iter().map(parse).collect::<Result<_, _>>()?)
        }
        _ if ty
            .get::<ArrayType>()
            .is_some_and(|array| printed_number(&array.element).is_some()) =>
        {
            Shape::Array
        }
        _ if is_list() => {
            check(
                &typing.call(names::GETITEM, &[ty.clone().into(), NumberType::I64.ty().into()])?.ty,
            )?;
            Shape::List
        }
        _ => reject!(
            "{ty} cannot be printed; numbers, strings, tuples, lists, vectors and arrays of numbers can"
        ),
    })
}

fn print(b: &mut Builder<'_>, call: &Call) -> Result<Value> {
    let Punctuation { separator, end } = call.data()?;
    let mut printer = Printer::default();
    printer.items(b, &call[..call.len() - call.keywords().len()], separator)?;
    printer.line.text(end);
    printer.line.flush(b);
    call.returns([])
}

#[derive(Default)]
struct Printer {
    line: Line,
    /// Whether floats are written as Python writes them, as in an f-string, and not with `%f`.
    is_formatted: bool,
}

impl Printer {
    fn real(&mut self, b: &mut Builder<'_>, number: Register, sign: Sign) -> Result<()> {
        match number.scalar() {
            Scalar::Bool => self.line.either(b, number, ["True", "False"]),
            scalar if scalar.is_float() && !self.is_formatted => {
                let number = b.cast(number, sign, Scalar::F64);
                self.line.value(b, "%f", number);
            }
            _ => Specification::default().number(b, &mut self.line, number, sign)?,
        }
        Ok(())
    }

    fn complex(&mut self, b: &mut Builder<'_>, real: Register, imaginary: Register) -> Result<()> {
        let wide = b.cast(imaginary, Sign::Signed, Scalar::F64);
        let wide = if self.is_formatted { without_sign_of_nan(b, wide) } else { wide };
        let bits = to_bits(b, wide, Scalar::I64);
        let has_minus = b.compare(Relation::Lt, bits, 0);
        self.line.text("(");
        self.real(b, real, Sign::Signed)?;
        self.line.either(b, has_minus, ["", "+"]);
        self.real(b, imaginary, Sign::Signed)?;
        self.line.text("j)");
        Ok(())
    }

    fn item(&mut self, b: &mut Builder<'_>, item: &Value) -> Result<()> {
        match (shape_of(b.typing, &item.ty)?, &item.registers[..]) {
            (Shape::Number(number), _) if item.ty != number.ty() => {
                let converted = b.convert(item, &number.ty())?;
                self.item(b, &converted)?;
            }
            (Shape::Number(_), &[real, imaginary]) => self.complex(b, real, imaginary)?,
            (Shape::Number(number), _) => self.real(b, item.register(), number.sign())?,
            (Shape::Text(text), _) => self.line.text(&text),
            (Shape::Members(is_list), _) => {
                let members = b.members(item)?;
                self.line.text(if is_list { "[" } else { "(" });
                self.items(b, &members, ", ")?;
                self.line.text(if is_list {
                    "]"
                } else if members.len() == 1 {
                    ",)"
                } else {
                    ")"
                });
            }
            (Shape::Formatted(specifications), _) => self.formatted(b, item, &specifications)?,
            (Shape::Array, _) => {
                let array = Array::open(b, item)?;
                self.array(b, &array, &[])?;
            }
            (Shape::List, _) => {
                let length = b.call(names::LEN, std::slice::from_ref(item))?.register();
                self.bracketed(b, length, ", ", |this, b, index| {
                    let index = Value::new(NumberType::I64, [index]);
                    let item = b.call(names::GETITEM, &[item.clone(), index])?;
                    this.item(b, &item)
                })?;
            }
        }
        Ok(())
    }

    fn items(&mut self, b: &mut Builder<'_>, items: &[Value], separator: &str) -> Result<()> {
        for (index, item) in items.iter().enumerate() {
            self.line.text(if index > 0 { separator } else { "" });
            self.item(b, item)?;
        }
        Ok(())
    }

    fn formatted(
        &mut self,
        b: &mut Builder<'_>,
        string: &Value,
        specifications: &[Specification],
    ) -> Result<()> {
        let was_formatted = std::mem::replace(&mut self.is_formatted, true);
        let parts = string.ty.require::<FormattedType>()?.parts();
        for ((part, specification), (_, text)) in
            b.members(string)?.iter().zip(specifications).zip(parts)
        {
            match shape_of(b.typing, &part.ty)? {
                Shape::Text(own) => self.line.text(&specification.string(&own)),
                Shape::Number(number) if !text.is_empty() => {
                    let register = b.convert(part, &number.ty())?.register();
                    specification.number(b, &mut self.line, register, number.sign())?;
                }
                _ => self.item(b, part)?,
            }
        }
        self.is_formatted = was_formatted;
        Ok(())
    }

    /// The part of an array at some leading indices, with NumPy's brackets and line breaks.
    fn array(&mut self, b: &mut Builder<'_>, array: &Array, indices: &[Register]) -> Result<()> {
        let Some(&extent) = array.shape.get(indices.len()) else {
            let pointer = array.element_pointer(b, indices);
            let element = array.load(b, pointer)?;
            return self.item(b, &element);
        };
        let separator = match array.shape.len() - indices.len() - 1 {
            0 => " ".into(),
            inner => "\n".repeat(inner) + &" ".repeat(indices.len() + 1),
        };
        self.bracketed(b, extent, &separator, |this, b, index| {
            this.array(b, array, &[indices, &[index]].concat())
        })
    }

    /// A loop that prints `count` items between square brackets.
    fn bracketed(
        &mut self,
        b: &mut Builder<'_>,
        count: Register,
        separator: &str,
        item: impl FnOnce(&mut Self, &mut Builder<'_>, Register) -> Result<()>,
    ) -> Result<()> {
        self.line.text("[");
        self.line.flush(b);
        b.for_range(0, count, &[], |b, index, _| {
            let is_first = b.compare(Relation::Eq, index, 0);
            self.line.either(b, is_first, ["", separator]);
            item(self, b, index)?;
            self.line.flush(b);
            Ok(vec![])
        })?;
        self.line.text("]");
        Ok(())
    }
}
