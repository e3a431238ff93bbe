//! Sizes as arithmetic over launch parameters, evaluated on the host with intervals.
//!
//! A [`SizeProgram`] is a list of nodes, each reading only earlier ones. A node's value is the
//! [`Interval`] of the signed values that any thread can compute for it. Evaluation never fails:
//! what overflows, divides by zero or depends on data becomes the whole range of its type, because
//! the kernel may guard that operation.

mod bounded;
mod evaluate;
mod interval;
mod operations;

use serde::{Deserialize, Serialize};

use crate::{LaunchShape, Scalar};
pub(crate) use bounded::UNBOUNDED_EXTENT;
pub use interval::Interval;
pub use operations::{FloatOp, IntOp, Relation, Sign};

/// A thread's place in a launch, or the launch's size, along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Geometry {
    /// The thread within its block.
    Thread,
    /// The block within the grid.
    Block,
    /// The threads of a block.
    BlockSize,
    /// The blocks of the grid.
    GridSize,
}

/// What a node computes. Operands are indices of earlier nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SizeOp {
    /// These bits.
    Constant(u64),
    /// The launch parameter with this index.
    Parameter(u32),
    /// The launch's geometry along an axis.
    Geometry(Geometry, u8),
    /// The bytes of shared memory given at launch.
    GivenSharedBytes,
    /// Anything: it depends on data.
    Unknown,
    /// Integer arithmetic.
    Int(IntOp, u32, u32),
    /// Float arithmetic, as in `int(math.ceil(n / 32))`.
    Float(FloatOp, Vec<u32>),
    /// A comparison.
    Compare(Relation, Sign, u32, u32),
    /// A conversion to the node's type; the sign is that of whichever side is an integer.
    Convert(Sign, u32),
    /// The second operand if the first is true, else the third.
    Select(u32, u32, u32),
    /// The first operand, which is known to lie between the second and the third.
    Within(u32, u32, u32),
}

/// One step of a [`SizeProgram`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SizeNode {
    /// The type of its value.
    pub scalar: Scalar,
    /// What it computes.
    pub op: SizeOp,
}

/// The arithmetic behind a kernel's sizes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SizeProgram {
    /// The nodes, operands first.
    pub nodes: Vec<SizeNode>,
}

impl SizeProgram {
    /// The interval of every node in one launch. That of a float node is unspecified.
    pub fn evaluate(&self, shape: &LaunchShape, words: &[u64]) -> Vec<Interval> {
        evaluate::run(&self.nodes, shape, words)
    }
}
