//! Finds what defines a register.

use rustc_hash::FxHashMap;

use crate::draft::{BlockId, Function, Op, Register};

/// Where a register gets its value.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Definition<'f> {
    /// The parameter at this position of a block.
    Parameter(BlockId, usize),
    /// The op at this position of a block.
    Op(BlockId, usize, &'f Op),
}

/// The definition of each register of a function.
pub struct Definitions<'f>(FxHashMap<Register, Definition<'f>>);

impl<'f> Definitions<'f> {
    /// Finds them.
    pub fn of(function: &'f Function) -> Self {
        let mut all = FxHashMap::default();
        for (block, id) in function.blocks.iter().zip((0..).map(BlockId)) {
            let parameters = block.parameters.iter().enumerate();
            all.extend(
                parameters.map(|(at, &parameter)| (parameter, Definition::Parameter(id, at))),
            );
            for (at, op) in block.ops.iter().enumerate() {
                all.extend(op.results.iter().map(|&result| (result, Definition::Op(id, at, op))));
            }
        }
        Self(all)
    }

    /// The definition of a register that is not a constant.
    pub fn get(&self, register: Register) -> Option<Definition<'f>> {
        self.0.get(&register).copied()
    }

    /// The op that defines a register, if one does.
    pub fn op(&self, register: Register) -> Option<&'f Op> {
        match self.get(register)? {
            Definition::Op(.., op) => Some(op),
            Definition::Parameter(..) => None,
        }
    }
}
