//! Finds a thread's *position*, `blockIdx.x * blockDim.x + threadIdx.x`, in a kernel.
//!
//! Most kernels use `threadIdx.x` and `blockIdx.x` for nothing else, so they cannot tell where one
//! block ends and the next begins. A row of their blocks can be *fused* into one wide block, whose
//! loop is long enough to repay vectorising and walks memory in order.

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_core::draft::{
    ControlFlow, Draft, Global, GlobalContents, Op, OpKind, Register, Terminator,
};
use treadle_runtime::size::{Geometry, IntOp};

use super::threads;

/// A part of the position, in any integer type that holds it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Term {
    Thread,
    Block,
    BlockSize,
    /// `Block * BlockSize`.
    BlockStart,
    /// The whole sum.
    Position,
}

/// What a kernel does with its position.
#[derive(Default)]
pub struct Positions {
    /// The registers that hold it.
    pub registers: FxHashSet<Register>,
    /// Whether the kernel does the same if `threadIdx.x` runs on past the end of its block.
    pub can_fuse: bool,
}

impl Positions {
    /// For the axis x, `axis` is 0. Only blocks along that axis can be fused.
    pub fn find(draft: &Draft, axis: u8) -> Self {
        if !draft.specialization.small {
            return Self::default(); // The sum may wrap.
        }
        let (kernel, width) =
            (&draft.functions[0], draft.specialization.block.map(|b| b[usize::from(axis)].into()));
        let is_constant = |global: &Global| matches!(global.contents, GlobalContents::Constant(_));
        let mut can_fuse = draft.functions.len() == 1 && draft.globals.iter().all(is_constant);
        let mut terms = FxHashMap::default();
        let tells = |terms: &FxHashMap<Register, Term>, register: &Register| {
            terms
                .get(register)
                .is_some_and(|term| !matches!(term, Term::BlockSize | Term::Position))
        };
        for block in ControlFlow::of(kernel).order.iter().map(|id| &kernel.blocks[id.0]) {
            for op in &block.ops {
                let term = |register: &Register| match register.as_int() {
                    Some(constant) => (Some(constant) == width).then_some(Term::BlockSize),
                    None => terms.get(register).copied(),
                };
                if let Some(made) = Term::of(op, axis, op.operands.iter().map(term).collect()) {
                    terms.insert(op.results[0], made);
                } else if threads::is_own(op)
                    || op.operands.iter().any(|operand| tells(&terms, operand))
                {
                    can_fuse = false;
                }
            }
            let mut passed = block.terminator.edges().iter().flat_map(|edge| &edge.arguments);
            // An exception names its thread and its block.
            can_fuse &= !matches!(block.terminator, Terminator::Raise(..))
                && !passed.any(|r| tells(&terms, r));
        }
        terms.retain(|_, term| *term == Term::Position);
        Self { registers: terms.into_keys().collect(), can_fuse }
    }
}

impl Term {
    /// The term that an op makes of its operands' terms, if any.
    fn of(op: &Op, axis: u8, mut operands: Vec<Option<Self>>) -> Option<Self> {
        operands.sort();
        let is_wide =
            |result: Register| result.scalar().is_integer() && result.scalar().bits() >= 32;
        Some(match (&op.kind, &operands[..]) {
            (OpKind::Geometry(_, other), _) if *other != axis => return None,
            (OpKind::Geometry(Geometry::Thread, _), _) => Self::Thread,
            (OpKind::Geometry(Geometry::Block, _), _) => Self::Block,
            (OpKind::Geometry(Geometry::BlockSize, _), _) => Self::BlockSize,
            (OpKind::Convert(_), &[Some(term)]) if is_wide(op.results[0]) => term,
            (OpKind::Int(IntOp::Mul, _), [Some(Self::Block), Some(Self::BlockSize)]) => {
                Self::BlockStart
            }
            (OpKind::Int(IntOp::Add, _), [Some(Self::Thread), Some(Self::BlockStart)]) => {
                Self::Position
            }
            _ => return None,
        })
    }
}
