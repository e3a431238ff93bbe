//! What the host must know to launch a kernel: its parameters, its memory and its errors.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::size::SizeProgram;

/// A machine scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scalar {
    /// One bit in a register, one byte in memory.
    Bool,
    /// An 8-bit integer. Operations, not types, say whether an integer is signed.
    I8,
    /// A 16-bit integer.
    I16,
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// An IEEE half.
    F16,
    /// An IEEE single.
    F32,
    /// An IEEE double.
    F64,
    /// A generic 64-bit address.
    Pointer,
}

impl Scalar {
    /// Its width in a register.
    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I8 => 8,
            Self::I16 | Self::F16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 | Self::Pointer => 64,
        }
    }

    /// Its size, and its alignment, in memory.
    pub fn bytes(self) -> u64 {
        self.bits().div_ceil(8).into()
    }

    /// Whether it is a float.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// Whether it is an integer or a boolean.
    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Pointer
    }

    /// The low bits of a word as a signed integer of this width. A boolean is zero or one.
    pub fn signed(self, word: u64) -> i64 {
        let spare = 64 - self.bits();
        if self == Self::Bool { (word & 1) as i64 } else { ((word << spare) as i64) >> spare }
    }

    /// The integer that is as wide as a float, or else the type itself.
    pub fn as_integer(self) -> Self {
        match self {
            Self::F16 => Self::I16,
            Self::F32 => Self::I32,
            Self::F64 => Self::I64,
            other => other,
        }
    }

    /// The low bits of a word as an unsigned integer of this width.
    pub fn unsigned(self, word: u64) -> u64 {
        word & (u64::MAX >> (64 - self.bits()))
    }
}

/// What a 64-bit integer in a data model means to the compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// Nothing special.
    Plain,
    /// A count: never negative, and under 2^31 in a small launch.
    Extent,
    /// A step in bytes: within ±2^31 in a small launch.
    Stride,
}

/// What a kernel does through a pointer parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Access {
    /// It only reads, if that.
    Read,
    /// It writes; here is one such place.
    Write(Location),
    /// The pointer goes somewhere that the compiler cannot follow.
    Unknown,
}

/// One scalar of one argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    /// The name of the argument that it is part of.
    pub argument: String,
    /// Its type. The kernel may declare a narrower one and read only the word's low bits.
    pub scalar: Scalar,
    /// What it means.
    pub role: Role,
    /// What the kernel does through it.
    pub access: Access,
}

/// A parameter that the launch adds after those of the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Hidden {
    /// The address of the device's [`ErrorRecord`](crate::ErrorRecord).
    ErrorRecord,
    /// The number under which the kernel signs the error record.
    KernelTag,
    /// [`LaunchShape::shared_bytes`](crate::LaunchShape). Those bytes start dynamic shared memory.
    GivenSharedBytes,
    /// Where a reservation starts in dynamic shared memory or in the thread's frame.
    Offset(u32),
    /// The bytes that each slot of a reservation holds.
    Capacity(u32),
    /// The most bytes that a slot of a reservation could have had: its [`Placement`](crate::Placement)'s
    /// limit.
    Limit(u32),
    /// The size of a thread's frame, which holds its local reservations.
    FrameBytes,
    /// The address of the buffer that holds all frames, when they do not fit on the stack.
    Scratch,
    /// The address of two zeroed 32-bit words for the barrier across a cooperative grid.
    GridBarrier,
}

impl Hidden {
    /// The address of a GPU's [`HeapHeader`](crate::HeapHeader), as an integer. This enum is closed,
    /// so later parameters have an index that no reservation has, which older readers refuse.
    pub const HEAP: Self = Self::Limit(u32::MAX);

    /// How many warps [`Scratch`](Self::Scratch) has frames for. A 32-bit word for each follows the
    /// frames, and is zero if the launch has more warps than that. Without this parameter, every
    /// launched thread has a frame.
    pub const SCRATCH_WARPS: Self = Self::Offset(u32::MAX);

    /// The parameter's type.
    pub fn scalar(self) -> Scalar {
        match self {
            Self::ErrorRecord | Self::Scratch | Self::GridBarrier => Scalar::Pointer,
            _ => Scalar::I64,
        }
    }
}

/// A line of the user's source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    /// The file.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
    /// The line's text, if it was available.
    pub text: String,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "  at {}:{}", self.file, self.line)?;
        if self.text.is_empty() { Ok(()) } else { write!(f, "\n    {}", self.text) }
    }
}

/// Who sees an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Space {
    /// One thread.
    Local,
    /// One block.
    Shared,
}

/// An allocation whose size was known when the kernel was compiled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StaticAllocation {
    /// What it is, for example `shared array 'tile'`.
    pub label: String,
    /// Where it is made.
    pub location: Location,
    /// Who sees it.
    pub space: Space,
    /// Its size, with all its slots.
    pub bytes: u64,
    /// Its place if the static allocations of its space are laid out in order.
    pub offset: u64,
}

/// An allocation that the host sizes at each launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// What it is, for example `local array 'window'`.
    pub label: String,
    /// Where it is made.
    pub location: Location,
    /// Who sees it.
    pub space: Space,
    /// The nodes of [`LaunchPlan::sizes`] that give its extents, or their stated bounds.
    pub extents: Vec<u32>,
    /// The size of an element.
    pub item_bytes: u64,
    /// The alignment of each slot, a power of two.
    pub align: u64,
    /// How many of its arrays can be live at once; or 0 if it is local and uses the slots of the
    /// reservation before it, whose arrays are dead by then.
    pub slots: u64,
    /// Whether every thread that finishes makes it. If not, a bad size is left for the kernel to
    /// report, since the kernel may never ask for it.
    pub certain: bool,
}

/// A piece of an exception's message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MessagePart {
    /// Fixed text.
    Text(String),
    /// The next recorded value, as a signed integer.
    Signed,
    /// The next recorded value, as an unsigned integer.
    Unsigned,
    /// The next recorded value, as a double.
    Float,
}

/// A place where a kernel can raise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorSite {
    /// The name of the exception's Python class.
    pub class: String,
    /// Its message.
    pub message: Vec<MessagePart>,
    /// Where it is raised.
    pub location: Location,
}

/// Everything about a compiled kernel that is not code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchPlan {
    /// The kernel's name in the source.
    pub name: String,
    /// Its symbol in the code, which is plain ASCII.
    pub entry: String,
    /// The scalars of its arguments.
    pub parameters: Vec<Parameter>,
    /// The parameters after those.
    pub hidden: Vec<Hidden>,
    /// The arithmetic behind the sizes of reservations.
    pub sizes: SizeProgram,
    /// The allocations sized at launch.
    pub reservations: Vec<Reservation>,
    /// The allocations of constant size.
    pub statics: Vec<StaticAllocation>,
    /// The bytes of static shared memory, padding included.
    pub static_shared_bytes: u64,
    /// The places that can raise.
    pub errors: Vec<ErrorSite>,
    /// Whether it has recursive functions, whose stack use is not known at launch.
    pub recursive: bool,
}

impl LaunchPlan {
    /// Whether the kernel may write through the parameter with this index.
    #[inline]
    pub fn may_write(&self, parameter: usize) -> bool {
        !matches!(self.parameters[parameter].access, Access::Read)
    }

    /// The bytes that the allocations of constant size take in a space, padding included.
    pub fn static_bytes(&self, space: Space) -> u64 {
        let last = self.statics.iter().rfind(|fixed| fixed.space == space);
        if space == Space::Shared {
            self.static_shared_bytes
        } else {
            last.map_or(0, |s| s.offset + s.bytes)
        }
    }

    /// Whether all blocks must be resident at once, because they wait for each other.
    pub fn is_cooperative(&self) -> bool {
        self.hidden.contains(&Hidden::GridBarrier)
    }
}
