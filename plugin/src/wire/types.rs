//! Types, and what templates and lowerings say of them.

use std::cell::Cell;

use treadle_core::TargetInfo;
use treadle_core::boundary::{Action, Description, ForeignType, Question, SignatureParts, Step};
use treadle_core::prelude::*;
use treadle_core::runtime::Owner;

use super::{Wire, wire_as, wire_enum, wire_plain, wire_struct};
use crate::link::{Link, Request, messages};
use crate::objects::Reference;

messages! {
    /// Asks what one of the receiver's numbers stands for.
    DescribeType { id: u64 } -> Described;
}

pub(crate) enum Described {
    /// A [`ConstantType`], whose serialised form would lose a function or a host value.
    Constant(Constant),
    Kind(Box<ForeignType>),
}

wire_enum!(Described { Constant(value: Constant), Kind(kind: Box<ForeignType>) });
wire_struct!(Description { family: Name, data: String, parts: Vec<Type>, identity: Option<u64> });
wire_struct!(ForeignType {
    description: Description,
    text: String,
    decays_to: Option<Type>,
    unaligned: Option<Type>,
    is_iterator: bool,
    base: Option<Type>,
});

pub(super) fn serve(request: &Request<'_>) -> bool {
    request.answer(|DescribeType { id }| {
        let ty = request.link.tables.types.own(request.link, id);
        match ty.only_value() {
            Some(value) => Described::Constant(value.clone()),
            None => Described::Kind(ForeignType::of(&ty).into()),
        }
    })
}

impl Wire for Type {
    type Form = Reference;

    fn pack(&self, link: &'static Link) -> Reference {
        link.tables.types.reference(self)
    }

    fn unpack(reference: Reference, link: &'static Link) -> Self {
        link.tables.types.resolve(link, reference, |id| {
            let _level = Level::enter(link);
            match link.ask(DescribeType { id }) {
                Described::Constant(value) => ConstantType(value).into(),
                Described::Kind(kind) => kind.resolve(),
            }
        })
    }
}

/// One level of fetching the parts of a type. It stops a type that decays to one that holds it.
struct Level;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

impl Level {
    fn enter(link: &Link) -> Self {
        if DEPTH.get() > 2 * limits::VALUE_DEPTH {
            link.breach("has a type that nests too deep, or that decays to one that holds it");
        }
        DEPTH.set(DEPTH.get() + 1);
        Self
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

wire_plain!(Register, Options);
wire_struct!(TargetInfo { name: &'static str, compute_capability: (u32, u32) });
wire_struct!(Operand { ty: Type, constant: Option<Constant> });
wire_struct!(Place { pointer: Register, align: u64 });
wire_struct!(Value {
    ty: Type,
    registers: Registers,
    constant: Option<Constant>,
    name: Option<Name>,
    place: Option<Place>,
});
wire_enum!(Conversion { Exact, Promotion, Safe, Unsafe });
wire_enum!(Rejection {
    Mismatch(family: &'static str, found: Type),
    Arity(wanted: usize, found: usize),
    Declined,
    Reason(reason: String),
    Error(error: Diagnostic),
});
wire_enum!(Action {
    Lower(operation: Option<Name>),
    Constant(value: Constant),
    Argument(index: usize),
    Forward(callee: Constant),
    Bind(callee: Constant),
});
wire_struct!(SignatureParts {
    action: Action,
    parameters: Vec<Type>,
    selection: Option<Vec<usize>>,
    result: Option<Type>,
    known: Option<Constant>,
    data: Option<Owner>,
    fallback: bool,
});
wire_as!(Signature as SignatureParts, |own| own.clone().into_parts(), Signature::from_parts);
wire_enum!(Question {
    Call(function: Name, arguments: Vec<Operand>),
    CallValue(callee: Operand, arguments: Vec<Operand>, keywords: Vec<Name>),
    Attribute(object: Operand, name: Name),
    Constant(value: Constant),
});
wire_enum!(Step {
    Call(function: Name, arguments: Vec<Value>),
    CallValue(callee: Value, arguments: Vec<Value>, keywords: Vec<Name>),
    Attribute(object: Value, name: Name),
    Convert(value: Value, to: Type),
    Constant(value: Constant),
    HostValue(ty: Type, value: HostValue),
    Load(pointer: Register, ty: Type, align: Option<u64>),
    Store(pointer: Register, value: Value, align: Option<u64>),
});
