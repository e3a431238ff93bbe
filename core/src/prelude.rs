//! Everything that an extension needs: `use treadle_core::prelude::*;`.

pub use treadle_ir::{Constant, Diagnostic, ErrorKind, FunctionRef, Name, names};
pub use treadle_runtime::size::{FloatOp, Geometry, IntOp, Relation, Sign};
pub use treadle_runtime::{
    Arguments, DType, Hidden, HostArray, HostObject, HostRecord, HostValue, Residence, Role,
    Scalar, Space,
};

pub use crate::draft::{
    AccessKind, AtomicOp, Attribute, DeclaredAccess, Effects, Emit, FenceScope, GenericOp, Global,
    GlobalContents, IntoRegister, LaunchAttribute, MemoryAccess, Op, OpDeclaration, OpKind,
    Register, RegisterType, Registers, ResultType, Uniformity, Writer,
};
pub use crate::typing::{Expression, Reference, Usage};
pub use crate::{
    Allocation, BoundType, Boxing, Builder, Call, ClassType, Compiler, ConstantType, Conversion,
    DefaultExtension, Extension, LaunchContext, Layout, Message, Model, Operand, Options,
    PassContext, PassStage, Place, Query, Registry, Rejection, Resolved, Result, Shortcut,
    Signature, Storage, Type, TypeKind, Typing, Value, host_constant, inventory, keys, limits,
    reject,
};
