//! Source files, diagnostics, constants and the untyped IR.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use treadle_core::ir::{
    self, Argument, BlockData, Deferred, DiagnosticData, Edge, Foreign, Function, FunctionSource,
    Instruction, Parameter, ParameterKind, Passing, Position, SourceFile, Span, Terminator,
};
use treadle_core::prelude::{
    Constant, Diagnostic, ErrorKind, FunctionRef, HostValue, Name, Result,
};
use treadle_core::runtime::Owner;

use super::{Wire, wire_as, wire_enum, wire_plain, wire_struct};
use crate::link::{Link, Request, messages};
use crate::objects::{Reference, Remote};

messages! {
    /// Asks for the path and the text of a source file.
    ReadFile { id: u64 } -> (String, String);
    /// See [`FunctionSource::ir`].
    ReadFunction { this: Owner } -> Result<Function>;
}

pub(super) fn serve(request: &Request<'_>) -> bool {
    let link = request.link;
    request.answer(|ReadFile { id }| {
        let File(file) = link.tables.files.own(link, id);
        (file.path().into(), file.text().into())
    }) || request.answer(|ReadFunction { this }| {
        link.local::<FunctionRef>(&this).0.ir().map(Arc::unwrap_or_clone)
    })
}

/// A source file that is compared by its contents.
#[derive(Clone)]
pub(crate) struct File(Arc<SourceFile>);

impl PartialEq for File {
    fn eq(&self, Self(other): &Self) -> bool {
        Arc::ptr_eq(&self.0, other)
            || (self.0.path(), self.0.text()) == (other.path(), other.text())
    }
}

impl Eq for File {}

impl Hash for File {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.path(), self.0.text().len()).hash(state);
    }
}

impl Wire for Arc<SourceFile> {
    type Form = Reference;

    fn pack(&self, link: &'static Link) -> Reference {
        link.tables.files.reference(&File(self.clone()))
    }

    fn unpack(reference: Reference, link: &'static Link) -> Self {
        let fetch = |id| {
            let (path, text) = link.ask(ReadFile { id });
            File(SourceFile::new(path, text))
        };
        link.tables.files.resolve(link, reference, fetch).0
    }
}

wire_struct!(Position { line: u32, column: u32 });
wire_struct!(Span { file: Arc<SourceFile>, start: Position, end: Position });
wire_enum!(ErrorKind { Syntax, Unsupported, Typing, Lowering, Extension, Limit, Backend });
wire_struct!(DiagnosticData {
    kind: ErrorKind,
    message: String,
    span: Option<Span>,
    related: Vec<(Span, String)>,
    notes: Vec<String>,
});
wire_as!(Diagnostic as DiagnosticData, |error| (**error).clone(), |data| {
    let mut error = Diagnostic::new(data.kind, "");
    *error = data;
    error
});

wire_enum!(Constant {
    Undefined,
    None,
    Ellipsis,
    Bool(value: bool),
    Int(value: i128),
    Float(value: f64),
    Complex(real: f64, imaginary: f64),
    Str(text: Name),
    Bytes(bytes: Arc<[u8]>),
    Tuple(items: Arc<[Constant]>),
    Symbol(name: Name),
    Function(function: FunctionRef),
    Foreign(foreign: Foreign),
});

struct RemoteFunction {
    remote: Remote,
    name: String,
    identity: usize,
}

impl FunctionSource for RemoteFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn ir(&self) -> Result<Arc<Function>> {
        self.remote.link().ask(ReadFunction { this: self.remote.this() }).map(Arc::new)
    }

    fn identity(&self) -> usize {
        self.identity
    }
}

impl Wire for FunctionRef {
    /// The function, its name and its identity.
    type Form = (Reference, String, usize);

    fn pack(&self, link: &'static Link) -> Self::Form {
        let proxy = (&*self.0 as &dyn Any).downcast_ref::<RemoteFunction>();
        (link.lend(self, proxy.map(|own| &own.remote)), self.0.name().into(), self.0.identity())
    }

    fn unpack((reference, name, identity): Self::Form, link: &'static Link) -> Self {
        link.borrow(reference, |remote| Self(Arc::new(RemoteFunction { remote, name, identity })))
    }
}

/// What the other side can see of a [`Foreign`].
pub(crate) enum Payload {
    Hidden,
    HostValue(HostValue),
    Error(Diagnostic),
    Call(Name, Vec<Constant>),
}

wire_enum!(Payload {
    Hidden,
    HostValue(value: HostValue),
    Error(error: Diagnostic),
    Call(function: Name, arguments: Vec<Constant>),
});

impl Wire for Foreign {
    /// The label, the payload with its address, and its contents unless it is the receiver's own.
    type Form = (Name, Reference, u64, Box<<Payload as Wire>::Form>);

    fn pack(&self, link: &'static Link) -> Self::Form {
        let address = Arc::as_ptr(&self.payload).cast::<()>();
        let original = link.original_of(address);
        let payload = match (self.payload.downcast_ref(), self.payload.downcast_ref()) {
            _ if original.is_some() => Payload::Hidden,
            (Some(value), _) => Payload::HostValue(HostValue::clone(value)),
            (_, Some(Deferred::Error(error))) => Payload::Error(error.clone()),
            (_, Some(Deferred::Call(name, items))) => Payload::Call(name.clone(), items.clone()),
            _ => Payload::Hidden,
        };
        let reference = link.lend(&self.payload, original.as_ref());
        (self.label.clone(), reference, address.addr() as u64, payload.pack(link).into())
    }

    fn unpack((label, reference, address, payload): Self::Form, link: &'static Link) -> Self {
        let payload = link.borrow(reference, |original| {
            let copy: Owner = match Payload::unpack(*payload, link) {
                Payload::Hidden => Arc::new(()),
                Payload::HostValue(value) => Arc::new(value),
                Payload::Error(error) => Arc::new(Deferred::Error(error)),
                Payload::Call(name, items) => Arc::new(Deferred::Call(name, items)),
            };
            link.copy_of(address, original, copy)
        });
        Self { label, payload }
    }
}

wire_plain!(ir::Value, ir::Block);
wire_struct!(Function {
    name: Name,
    span: Span,
    parameters: Vec<Parameter>,
    blocks: Vec<BlockData>,
    value_names: Vec<Option<Name>>,
});
wire_struct!(Parameter { name: Name, kind: ParameterKind, default: Option<Constant> });
wire_enum!(ParameterKind { PositionalOnly, Ordinary, Variadic, KeywordOnly });
wire_struct!(BlockData {
    parameters: Vec<ir::Value>,
    instructions: Vec<Instruction>,
    terminator: Terminator,
    terminator_span: Span,
});
wire_struct!(Instruction { result: ir::Value, op: ir::Op, span: Span });
wire_enum!(ir::Op {
    Constant(value: Constant),
    Apply(function: Name, arguments: Vec<ir::Value>),
    Call(callee: ir::Value, arguments: Vec<Argument>),
    Bind(callee: ir::Value, arguments: Vec<ir::Value>),
    Attribute(object: ir::Value, name: Name),
    SetAttribute(object: ir::Value, name: Name, value: ir::Value),
});
wire_struct!(Argument { passing: Passing, value: ir::Value });
wire_enum!(Passing { Positional, Unpacked, Keyword(name: Name) });
wire_struct!(Edge { target: ir::Block, arguments: Vec<ir::Value> });
wire_as!([Edge; 2] as (Edge, Edge), |edges| edges.clone().into(), Into::into);
wire_enum!(Terminator {
    Jump(edge: Edge),
    Branch(condition: ir::Value, edges: [Edge; 2]),
    Return(value: ir::Value),
    Unreachable,
});
