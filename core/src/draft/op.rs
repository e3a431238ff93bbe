//! The ops and terminators of a draft.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use treadle_ir::Name;
use treadle_runtime::size::{FloatOp, Geometry, IntOp, Relation, Sign};
use treadle_runtime::{Hidden, Scalar};

use super::{BlockId, OriginId, Register, Registers};

/// One op.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Op {
    /// The operation, with its constant parameters.
    pub kind: OpKind,
    /// The registers that it reads, in the order that its kind lists them.
    pub operands: Registers,
    /// The registers that it defines. No other op or block defines them.
    pub results: Registers,
    /// The source line and the extension to blame for it.
    pub origin: OriginId,
}

impl Op {
    /// Its generic form, if it is an MLIR op or a registered op.
    pub fn generic(&self) -> Option<&GenericOp> {
        if let OpKind::Generic(generic) = &self.kind { Some(generic) } else { None }
    }

    /// Its generic form, if that has this name.
    pub fn named(&self, name: &str) -> Option<&GenericOp> {
        self.generic().filter(|generic| *generic.name == *name)
    }
}

/// What an op does. Those marked *early* are gone from a finished draft; those marked *abstract*
/// are for the back end to replace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum OpKind {
    /// Integer arithmetic. `FloorDiv` and `FloorMod` are *early*.
    Int(IntOp, NoWrap),
    /// Float arithmetic.
    Float(FloatOp),
    /// Compares integers, pointers or floats. Only `Ne` holds of a NaN.
    Compare(Relation, Sign),
    /// Converts a number to another width or kind, or between a pointer and a 64-bit integer. The
    /// sign is that of the integer side. Floats round to zero, and saturate out of range.
    Convert(Sign),
    /// Reads the same bits as another type.
    Bitcast,
    /// `(condition, if_true, if_false)`.
    Select,
    /// `(pointer, index)`: the pointer moved by a signed index times this many bytes.
    Offset(u64),
    /// `(pointer)`.
    Load(MemoryAccess),
    /// `(pointer, value)`.
    Store(MemoryAccess),
    /// `(pointer, value)`, or `(pointer, expected, value)`: a relaxed atomic update, seen by the
    /// whole device. The result is the old value.
    Atomic(AtomicOp),
    /// The thread's place along an axis, as a 32-bit integer. *Abstract* on the host.
    Geometry(Geometry, u8),
    /// The generic address of a global. *Abstract* on the host if the global is shared.
    Address(usize),
    /// Memory that lasts as long as the function's call. It stands in the entry block.
    StackSlot {
        /// Its size.
        bytes: u64,
        /// Its alignment.
        align: u64,
    },
    /// `(bytes)`: the address of the thread's frame, with this alignment. It stands once in the
    /// kernel's entry block. *Abstract*.
    Frame(u64),
    /// Calls the function with this index.
    Call(usize),
    /// Calls a function that is linked in later. Names that start with `__nv_` are libdevice's.
    External(Name, Effects),
    /// Any other MLIR op, or an op that an extension has registered.
    Generic(Arc<GenericOp>),
    /// A hidden parameter. *Early*.
    Hidden(Hidden),
    /// `(extents..., bounds...)`: makes an array at the site with this index. The bounds may be
    /// left out. *Early*.
    Allocate(usize),
    /// `(pointer, extents...)`: marks that the site with this index has just made an array. It is
    /// there only for the checker. *Abstract*.
    Allocated(usize),
    /// `(value, low, high)`: the value, which is known to lie within the signed bounds. *Early*.
    Within,
}

impl OpKind {
    /// What it does beside defining its results.
    pub fn effects(&self) -> Effects {
        match self {
            Self::Load(MemoryAccess { volatile: false, .. }) => Effects::Reads,
            Self::StackSlot { .. } | Self::Frame(_) => Effects::Reads,
            Self::Store(MemoryAccess { volatile: false, .. }) => Effects::Writes,
            Self::Allocate(_) | Self::Allocated(_) => Effects::Writes,
            Self::Load(_) | Self::Store(_) | Self::Atomic(_) | Self::Call(_) => {
                Effects::Synchronizes
            }
            Self::External(_, effects) => *effects,
            Self::Generic(generic) => generic.effects,
            _ => Effects::Pure,
        }
    }
}

/// What an op may do beside defining its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Effects {
    /// Nothing: equal operands give equal results.
    Pure,
    /// It may read memory, and can be dropped if its results are unused.
    Reads,
    /// It may write through its pointer operands, or have an effect outside the kernel.
    Writes,
    /// It may also wait for other threads or order memory between them.
    Synchronizes,
}

/// Which kinds of overflow an integer op is known not to have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NoWrap {
    /// None when the operands are read as signed.
    pub signed: bool,
    /// None when the operands are read as unsigned.
    pub unsigned: bool,
}

/// How memory is loaded or stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemoryAccess {
    /// What the address is a multiple of.
    pub align: u64,
    /// Whether the access must happen as written.
    pub volatile: bool,
}

impl MemoryAccess {
    /// An ordinary access at a multiple of `align`.
    pub fn aligned(align: u64) -> Self {
        Self { align, volatile: false }
    }
}

/// How an atomic op changes memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AtomicOp {
    /// Adds an integer or a float.
    Add,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
    /// The lesser integer.
    Min(Sign),
    /// The greater integer.
    Max(Sign),
    /// `0 if old >= value else old + 1`, unsigned.
    Increment,
    /// `value if old == 0 or old > value else old - 1`, unsigned.
    Decrement,
    /// Stores the value.
    Exchange,
    /// Stores the integer if the old one is as expected.
    CompareExchange,
}

/// An upstream MLIR op with no regions, or a use of a [registered op](crate::Registry::op).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GenericOp {
    /// Its full name, such as `vector.fma`.
    pub name: Name,
    /// Its attributes and properties.
    pub attributes: Attributes,
    /// The types of its results.
    pub results: Vec<ResultType>,
    /// What it may do.
    pub effects: Effects,
}

impl GenericOp {
    /// An op with no attributes or results. Until told otherwise, it is taken to do anything.
    pub fn new(name: &str) -> Self {
        let effects = Effects::Synchronizes;
        Self { name: name.into(), attributes: vec![], results: vec![], effects }
    }

    /// A call of an LLVM intrinsic, such as `llvm.ctpop.i32`, with this many operands.
    pub fn intrinsic(name: &str, operands: usize) -> Self {
        Self::new("llvm.call_intrinsic")
            .attribute("intrin", Attribute::Str(name.into()))
            .attribute("operandSegmentSizes", Attribute::Sizes(vec![operands as i32, 0]))
            .attribute("op_bundle_sizes", Attribute::Sizes(vec![]))
    }

    /// Inline assembly in LLVM's notation, such as `("mov.u32 $0, %smid;", "=r")`.
    pub fn inline_assembly(text: &str, constraints: &str) -> Self {
        Self::new("llvm.inline_asm")
            .attribute("asm_string", Attribute::Str(text.into()))
            .attribute("constraints", Attribute::Str(constraints.into()))
    }

    /// Adds an attribute.
    #[must_use]
    pub fn attribute(mut self, name: &str, value: Attribute) -> Self {
        self.attributes.push((name.into(), value));
        self
    }

    /// Adds a result.
    #[must_use]
    pub fn result(mut self, ty: impl Into<ResultType>) -> Self {
        self.results.push(ty.into());
        self
    }

    /// Says what it may do.
    #[must_use]
    pub fn effects(mut self, effects: Effects) -> Self {
        self.effects = effects;
        self
    }

    /// The attribute with this name.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(key, _)| **key == *name).map(|(_, value)| value)
    }

    /// The string attribute with this name.
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Attribute::Str(text) = self.get(name)? { Some(text) } else { None }
    }
}

/// The type of a generic op's result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ResultType {
    /// A scalar.
    Scalar(Scalar),
    /// Any MLIR type, in MLIR's syntax; see [`RegisterType`](super::RegisterType).
    Mlir(Name),
}

impl From<Scalar> for ResultType {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

/// Named MLIR attributes.
pub type Attributes = Vec<(Name, Attribute)>;

/// An MLIR attribute.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Attribute {
    /// One that only has to be there.
    Unit,
    /// An integer or a boolean of a given type.
    Int(Scalar, i64),
    /// A string.
    Str(Name),
    /// `array<i32: ...>`.
    Sizes(Vec<i32>),
    /// A list.
    Array(Vec<Attribute>),
    /// Any attribute, in MLIR's syntax, such as `#vector.kind<add>`.
    Mlir(Name),
}

impl Attribute {
    /// A string attribute that holds any serialisable value, for the parameters of a registered op.
    ///
    /// # Panics
    /// If the value has no JSON form.
    pub fn encode(value: &impl Serialize) -> Self {
        Self::Str(serde_json::to_string(value).expect("an attribute is plain data").into())
    }

    /// The value that [`encode`](Self::encode) stored, if it is of this type.
    pub fn decode<T: serde::de::DeserializeOwned>(&self) -> Option<T> {
        if let Self::Str(text) = self { serde_json::from_str(text).ok() } else { None }
    }
}

/// A jump, with the values of its target's parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// Where it goes.
    pub target: BlockId,
    /// One register for each parameter of the target.
    pub arguments: Vec<Register>,
}

impl Edge {
    /// An edge that passes these registers.
    pub fn new(target: BlockId, arguments: &[Register]) -> Self {
        Self { target, arguments: arguments.to_vec() }
    }
}

impl From<BlockId> for Edge {
    fn from(target: BlockId) -> Self {
        Self::new(target, &[])
    }
}

/// How a block ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Terminator {
    /// Goes on in another block.
    Jump(Edge),
    /// Takes the first edge if the boolean is true, and else the second.
    Branch(Register, [Edge; 2]),
    /// Leaves the function.
    Return,
    /// Fills the [`ErrorRecord`](treadle_runtime::ErrorRecord) with this index into the plan's
    /// errors and these 64-bit integers, and ends the thread. The back end replaces it.
    Raise(u32, Vec<Register>),
    /// Control never gets here.
    #[default]
    Unreachable,
}

impl Terminator {
    /// The edges out of the block.
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
            _ => &[],
        }
    }

    /// What it reads itself, apart from what its edges pass.
    pub fn operands(&self) -> &[Register] {
        match self {
            Self::Branch(condition, _) => std::slice::from_ref(condition),
            Self::Raise(_, values) => values,
            _ => &[],
        }
    }

    /// Its own operands and its edges, to be changed.
    pub fn parts_mut(&mut self) -> (&mut [Register], &mut [Edge]) {
        match self {
            Self::Jump(edge) => (&mut [], std::slice::from_mut(edge)),
            Self::Branch(condition, edges) => (std::slice::from_mut(condition), edges),
            Self::Raise(_, values) => (values, &mut []),
            Self::Return | Self::Unreachable => (&mut [], &mut []),
        }
    }
}
