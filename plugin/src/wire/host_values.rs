//! Host values, and the words that they are unboxed to.

use std::any::Any;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;
use treadle_core::prelude::*;
use treadle_core::runtime::{
    Buffer, ElementRef, Error, Exception, Extents, Field, Owner, RecordClass, Stream,
};

use super::{Wire, wire_as, wire_enum, wire_struct};
use crate::link::{Link, Request, lock, messages};
use crate::objects::{Reference, Remote};

type Object = Arc<dyn HostObject>;
type WriteBack = Box<dyn FnOnce() -> Result<(), Error> + Send>;

messages! {
    /// See [`HostObject::describe`].
    DescribeObject { this: Owner } -> String;
    /// See [`HostObject::members`].
    ReadMembers { this: Owner } -> (Option<Result<HostRecord, String>>, Pushed);
    /// Runs one of [`Arguments::write_backs`].
    RunWriteBack { this: Owner } -> Result<(), Error>;
}

pub(super) fn serve(request: &Request<'_>) -> bool {
    let link = request.link;
    request.answer(|DescribeObject { this }| link.local::<Object>(&this).describe())
        || request.answer(|ReadMembers { this }| {
            Pushed::by(|launch| link.local::<Object>(&this).members(launch))
        })
        || request.answer(|RunWriteBack { this }| link.local::<Action>(&this).run())
}

wire_as!(Stream as u64, |stream| stream.0, Stream);
wire_as!(Arc<DType> as Box<DType>, |dtype| Box::new(DType::clone(dtype)), Into::into);
wire_struct!(Field { name: String, dtype: DType, offset: usize });
wire_enum!(DType {
    Bool,
    Int(size: u8),
    UInt(size: u8),
    Float(size: u8),
    Complex(size: u8),
    DateTime(unit: Name),
    TimeDelta(unit: Name),
    Bytes(length: usize),
    Unicode(length: usize),
    Record { fields: Arc<[Field]>, size: usize, aligned: bool, class: Option<RecordClass> },
    Subarray(element: Arc<DType>, shape: Arc<[usize]>),
    Named(name: Name, size: usize),
});
wire_enum!(Residence { Host, Cpu, Gpu { stream: Option<Stream>, device: Option<u32> } });
wire_struct!(HostArray {
    address: u64,
    dtype: DType,
    shape: Extents,
    strides: Extents,
    writable: bool,
    residence: Residence,
    owner: Option<Owner>,
});
wire_struct!(HostRecord { class: Name, details: Option<Object>, fields: Vec<(Name, HostValue)> });
wire_enum!(HostValue {
    None,
    Bool(value: bool),
    Int(value: i128),
    Float(value: f64),
    Complex(real: f64, imaginary: f64),
    Str(text: Name),
    Scalar(dtype: DType, bytes: SmallVec<[u8; 16]>),
    Tuple(items: Vec<HostValue>),
    Array(array: HostArray),
    Record(record: HostRecord),
    Object(object: Object),
});
wire_struct!(Exception { class: String, message: String, context: String });
wire_enum!(Error {
    Argument(message: String),
    Launch(message: String),
    Memory(message: String),
    Raised(exception: Box<Exception>),
    Check(message: String),
    Device(message: String),
    Interrupted,
});

struct RemoteObject(Remote);

impl HostObject for RemoteObject {
    fn describe(&self) -> String {
        self.0.link().try_ask(DescribeObject { this: self.0.this() }).unwrap_or_else(|fault| fault)
    }

    fn members(&self, launch: &mut Arguments) -> Option<Result<HostRecord, String>> {
        match self.0.link().try_ask(ReadMembers { this: self.0.this() }) {
            Ok((members, pushed)) => {
                pushed.append_to(launch);
                members
            }
            Err(fault) => Some(Err(fault)),
        }
    }
}

/// The objects that core and the runtime define cross by value.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) enum ObjectForm {
    Type(Reference),
    Constant(Box<<Constant as Wire>::Form>),
    Element(Box<<HostArray as Wire>::Form>),
    Opaque(Reference),
}

impl Wire for Object {
    type Form = ObjectForm;

    fn pack(&self, link: &'static Link) -> ObjectForm {
        let object: &dyn Any = &**self;
        if let Some(ty) = object.downcast_ref::<Type>() {
            ObjectForm::Type(ty.pack(link))
        } else if let Some(ConstantType(value)) = object.downcast_ref() {
            ObjectForm::Constant(value.pack(link).into())
        } else if let Some(ElementRef(element)) = object.downcast_ref() {
            ObjectForm::Element(element.pack(link).into())
        } else {
            ObjectForm::Opaque(link.lend(self, object.downcast_ref().map(|RemoteObject(own)| own)))
        }
    }

    fn unpack(form: ObjectForm, link: &'static Link) -> Self {
        match form {
            ObjectForm::Type(ty) => Arc::new(Type::unpack(ty, link)),
            ObjectForm::Constant(value) => Arc::new(ConstantType(Wire::unpack(*value, link))),
            ObjectForm::Element(element) => Arc::new(ElementRef(Wire::unpack(*element, link))),
            ObjectForm::Opaque(object) => {
                link.borrow(object, |remote| -> Self { Arc::new(RemoteObject(remote)) })
            }
        }
    }
}

impl Wire for RecordClass {
    /// The class and its address, by which it is compared.
    type Form = (Reference, u64);

    fn pack(&self, link: &'static Link) -> Self::Form {
        let proxy = (&*self.0 as &dyn Any).downcast_ref().map(|RemoteObject(own)| own);
        (link.lend(&self.0, proxy), Arc::as_ptr(&self.0).addr() as u64)
    }

    fn unpack((class, address): Self::Form, link: &'static Link) -> Self {
        Self(link.borrow(class, |remote| -> Object {
            let copy = link.copy_of(address, remote.clone(), Arc::new(RemoteObject(remote)));
            copy.downcast::<RemoteObject>().unwrap_or_else(|_| link.breach("reused an address"))
        }))
    }
}

/// A write-back, which runs once.
#[derive(Clone)]
pub(crate) struct Action(Arc<Mutex<Option<WriteBack>>>);

impl Action {
    fn new(action: WriteBack) -> Self {
        Self(Arc::new(Mutex::new(Some(action))))
    }

    fn run(&self) -> Result<(), Error> {
        let action = lock(&self.0).take();
        action.map_or(Ok(()), |action| action())
    }
}

impl Wire for Action {
    type Form = Reference;

    fn pack(&self, link: &'static Link) -> Reference {
        link.lend(self, None)
    }

    fn unpack(reference: Reference, link: &'static Link) -> Self {
        link.borrow(reference, |remote| {
            Self::new(Box::new(move || {
                link.try_ask(RunWriteBack { this: remote.this() }).map_err(Error::Device)?
            }))
        })
    }
}

/// The contents of some [`Arguments`].
pub(crate) struct Pushed {
    words: Vec<u64>,
    buffers: Vec<Buffer>,
    owners: Vec<Owner>,
    write_backs: Vec<Action>,
}

wire_struct!(Buffer { word: usize, array: HostArray });
wire_struct!(Pushed {
    words: Vec<u64>,
    buffers: Vec<Buffer>,
    owners: Vec<Owner>,
    write_backs: Vec<Action>,
});

impl Pushed {
    /// What some code gives, and what it pushes.
    pub fn by<T>(push: impl FnOnce(&mut Arguments) -> T) -> (T, Self) {
        let mut out = Arguments::default();
        let outcome = push(&mut out);
        let write_backs = out.write_backs.into_iter().map(Action::new).collect();
        let (words, buffers) = (out.words.to_vec(), out.buffers.into_vec());
        (outcome, Self { words, buffers, owners: out.owners, write_backs })
    }

    pub fn append_to(self, out: &mut Arguments) {
        let moved = |buffer: Buffer| Buffer { word: buffer.word + out.words.len(), ..buffer };
        out.buffers.extend(self.buffers.into_iter().map(moved));
        out.words.extend(self.words);
        out.owners.extend(self.owners);
        for action in self.write_backs {
            out.write_backs.push(Box::new(move || action.run()));
        }
    }
}
