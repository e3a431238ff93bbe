//! Reads Numba's signatures, such as `void(float32, float32[:, ::1])`.
//!
//! ```text
//! signature = [type] "(" types ")" | types
//! type      = (name | "UniTuple(" type "," count ")" | "Tuple((" types "))"
//!             | "Optional(" type ")" | "CPointer(" type ")"
//!             | "Array(" type "," count "," order ")") {"[" axes "]"}
//! axes      = "()" | (":" | "::1") {"," (":" | "::1")}
//! ```
//!
//! A name is any that an extension has registered for a type as `treadle.NAME`.

use std::borrow::Cow;

use treadle_array::{ArrayType, Order};
use treadle_builtins::{OptionalType, TupleType};
use treadle_core::ir::{Constant, Diagnostic, ErrorKind, SourceFile, Span};
use treadle_core::{ClassType, Compiler, Options, Result, Target, Type, Typing, limits};
use treadle_cpu::CpuTarget;
use treadle_pointers::PointerType;

const MAX_NESTING: usize = 32;

/// The types of a function's arguments, and of its result if that is stated.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelSignature {
    /// The result.
    pub result: Option<Type>,
    /// The arguments.
    pub arguments: Vec<Type>,
}

/// Reads a signature.
pub fn parse_signature(compiler: &Compiler, text: &str) -> Result<KernelSignature> {
    Parser { compiler, text, at: 0, depth: 0 }.whole(Parser::signature)
}

/// Reads one type.
pub fn parse_type(compiler: &Compiler, text: &str) -> Result<Type> {
    Parser { compiler, text, at: 0, depth: 0 }.whole(Parser::ty)
}

/// Some signatures, with each array unaligned where the argument is. The notation has no way to
/// say that, and such an array needs code of its own.
pub(crate) fn admitting_unaligned<'a>(
    signatures: &'a [Vec<Type>],
    arguments: &[Type],
) -> Cow<'a, [Vec<Type>]> {
    let is_unaligned = |ty: &Type| ty.get::<ArrayType>().is_some_and(|array| !array.aligned);
    if signatures.is_empty() || !arguments.iter().any(is_unaligned) {
        return Cow::Borrowed(signatures);
    }
    let admit = |(index, declared): (usize, &Type)| match declared.get::<ArrayType>() {
        Some(array) if arguments.get(index).is_some_and(is_unaligned) => {
            ArrayType { aligned: false, ..array.clone() }.into()
        }
        _ => declared.clone(),
    };
    signatures.iter().map(|types| types.iter().enumerate().map(admit).collect()).collect()
}

struct Parser<'a> {
    compiler: &'a Compiler,
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn whole<T>(mut self, parse: fn(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = parse(&mut self)?;
        if self.rest().is_empty() { Ok(parsed) } else { Err(self.error("expected the end")) }
    }

    fn error(&self, problem: &str) -> Diagnostic {
        let span = Span::of_bytes(&SourceFile::new("<signature>", self.text), self.at..self.at + 1);
        Diagnostic::new(ErrorKind::Syntax, format!("bad signature: {problem}")).at(&span)
    }

    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.error(&format!("expected `{token}`"))) }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest();
        let length =
            rest.find(|c: char| !c.is_alphanumeric() && !"_.'\"".contains(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn signature(&mut self) -> Result<KernelSignature> {
        if self.eat("(") {
            return Ok(KernelSignature { result: None, arguments: self.types(")")? });
        }
        let first = self.ty()?;
        if self.eat("(") {
            return Ok(KernelSignature { result: Some(first), arguments: self.types(")")? });
        }
        let mut arguments = vec![first];
        while self.eat(",") && !self.rest().is_empty() {
            arguments.push(self.ty()?);
        }
        Ok(KernelSignature { result: None, arguments })
    }

    fn types(&mut self, close: &str) -> Result<Vec<Type>> {
        let mut types = vec![];
        while !self.eat(close) {
            types.push(self.ty()?);
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(types)
    }

    fn count(&mut self) -> Result<usize> {
        self.expect(",")?;
        let count = self.word().parse().ok().filter(|&count| count <= limits::SCALARS_OF_A_VALUE);
        count.ok_or_else(|| {
            self.error(&format!("expected a count up to {}", limits::SCALARS_OF_A_VALUE))
        })
    }

    fn deeper(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            Err(limits::exceeded("a signature nests too deep", MAX_NESTING))
        } else {
            Ok(())
        }
    }

    fn ty(&mut self) -> Result<Type> {
        let depth = self.depth;
        self.deeper()?;
        let (_, start, word) = (self.rest(), self.at, self.word());
        let mut ty = match word.rsplit('.').next().unwrap_or(word) {
            "void" | "none" | "None" => Type::none(),
            name @ ("UniTuple" | "Tuple" | "Optional" | "optional" | "CPointer" | "Array") => {
                self.compound(name)?
            }
            name => self.named(name).ok_or_else(|| {
                self.at = start;
                self.error(&if word.is_empty() {
                    "expected a type".into()
                } else {
                    format!("`{word}` is not a type")
                })
            })?,
        };
        while self.eat("[") {
            self.deeper()?;
            ty = self.axes(ty)?.into();
        }
        self.depth = depth;
        Ok(ty)
    }

    fn named(&self, name: &str) -> Option<Type> {
        let options = Options::default();
        let typing = Typing::new(self.compiler, &options, CpuTarget.info());
        let class = typing.constant(&Constant::symbol(&format!("treadle.{name}"))).ok()?;
        Some(class.ty.get::<ClassType>()?.0.clone())
    }

    fn compound(&mut self, name: &str) -> Result<Type> {
        self.expect("(")?;
        let ty = match name {
            "UniTuple" => TupleType::uniform(self.ty()?, self.count()?).into(),
            "Tuple" if self.eat("[") => TupleType(self.types("]")?).into(),
            "Tuple" => self.expect("(").and_then(|()| self.types(")")).map(TupleType)?.into(),
            "Array" => {
                let (element, ndim) = (self.ty()?, self.count()?);
                self.expect(",")?;
                let order = match self.word().trim_matches(['\'', '"']) {
                    "C" => Order::C,
                    "F" => Order::F,
                    "A" => Order::Any,
                    _ => return Err(self.error("the order must be 'C', 'F' or 'A'")),
                };
                ArrayType::new(element, ndim, order).into()
            }
            "CPointer" => PointerType(self.ty()?).into(),
            _ => OptionalType(self.ty()?).into(),
        };
        self.compiler.layout(&ty)?; // Refuses what is too large before it is nested further.
        self.expect(")").map(|()| ty)
    }

    fn axes(&mut self, element: Type) -> Result<ArrayType> {
        let mut dense = vec![];
        if !self.eat("()") {
            while dense.is_empty() || self.eat(",") {
                self.expect(":")?;
                dense.push(self.eat(":") && self.eat("1"));
            }
        }
        let order = match (dense.iter().filter(|&&dense| dense).count(), dense.as_slice()) {
            (0, _) => Order::Any,
            (1, [.., true]) => Order::C,
            (1, [true, ..]) => Order::F,
            _ => return Err(self.error("`::1` may stand only on the first or the last axis")),
        };
        self.expect("]").map(|()| ArrayType::new(element, dense.len(), order))
    }
}
