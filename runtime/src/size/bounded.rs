//! Tells, before any launch, the sizes that a launch limits from those that only the data does.

use super::{IntOp, SizeOp, SizeProgram};

/// An extent that may reach this is bounded only by its type.
pub(crate) const UNBOUNDED_EXTENT: i64 = u16::MAX as i64 * 1024;

impl SizeProgram {
    /// For each node, whether its upper bound follows from a launch's arguments and shape.
    ///
    /// The compiler and the host agree through this on which arrays can spill from a GPU's stack.
    /// It is only a forecast: the bound of one launch may still be too large to reserve.
    pub fn bounded(&self) -> Vec<bool> {
        use IntOp::*;
        let mut bounded = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let at = |index: u32| bounded.get(index as usize) == Some(&true);
            let is_bounded = match node.op {
                _ if node.scalar.bits() <= 8 => true,
                SizeOp::Unknown => false,
                SizeOp::Constant(bits) => {
                    node.scalar.is_float() || node.scalar.signed(bits) < UNBOUNDED_EXTENT
                }
                SizeOp::Int(MinSigned | MinUnsigned | And, a, b) | SizeOp::Within(a, _, b) => {
                    at(a) || at(b)
                }
                SizeOp::Int(RemSigned | RemUnsigned | FloorMod, _, divisor) => at(divisor),
                SizeOp::Int(_, a, b) | SizeOp::Select(_, a, b) => at(a) && at(b),
                SizeOp::Float(_, ref operands) => operands.iter().all(|&operand| at(operand)),
                SizeOp::Convert(_, value) => at(value),
                SizeOp::Parameter(_)
                | SizeOp::Geometry(..)
                | SizeOp::GivenSharedBytes
                | SizeOp::Compare(..) => true,
            };
            bounded.push(is_bounded);
        }
        bounded
    }
}
