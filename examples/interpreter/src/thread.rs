//! Runs one thread. Each register's value is held as a constant, so a [`Writer`], which folds ops on
//! constants, does the arithmetic.

use std::collections::HashMap;

use treadle_core::draft::{Draft, Terminator};
use treadle_core::prelude::*;
use treadle_core::runtime::{Error, Exception, MessagePart, word_of};

/// `geometry` has the axes of each [`Geometry`], in its order.
pub fn run(draft: &Draft, arguments: &Arguments, geometry: [[u32; 3]; 4]) -> Result<(), Error> {
    let (kernel, mut folder) = (&draft.functions[0], Writer::new(Draft::default()));
    folder.add_function("folder".into(), &[]);
    let mut thread = Thread { draft, arguments, geometry, folder, values: HashMap::new() };
    for (&parameter, &word) in kernel.parameters().iter().zip(&arguments.words) {
        thread.values.insert(parameter, Register::from_bits(parameter.scalar(), word));
    }
    let mut block = &kernel.blocks[0];
    loop {
        block.ops.iter().try_for_each(|op| thread.execute(op))?;
        let edge = match &block.terminator {
            Terminator::Jump(edge) => edge,
            Terminator::Branch(condition, [yes, no]) => {
                if thread.read(&[*condition]) == [true.into()] { yes } else { no }
            }
            Terminator::Raise(site, values) => return Err(thread.exception(*site, values)),
            Terminator::Return | Terminator::Unreachable => return Ok(()),
        };
        block = &kernel.blocks[edge.target.0];
        let passed = thread.read(&edge.arguments);
        thread.values.extend(block.parameters.iter().copied().zip(passed));
    }
}

struct Thread<'a> {
    draft: &'a Draft,
    arguments: &'a Arguments,
    geometry: [[u32; 3]; 4],
    folder: Writer,
    values: HashMap<Register, Register>,
}

impl Thread<'_> {
    fn read(&self, registers: &[Register]) -> Vec<Register> {
        registers.iter().map(|register| *self.values.get(register).unwrap_or(register)).collect()
    }

    fn execute(&mut self, op: &Op) -> Result<(), Error> {
        let operands = self.read(&op.operands);
        let bits = |position: usize| operands[position].bits().unwrap_or_default();
        let scalar = op.results.first().unwrap_or_else(|| &op.operands[1]).scalar();
        let size = scalar.bytes() as usize;
        let result = match op.kind {
            OpKind::Geometry(which, axis) => {
                self.geometry[which as usize][usize::from(axis)].into()
            }
            OpKind::Offset(step) => {
                let index = operands[1].as_int().unwrap_or_default();
                bits(0).wrapping_add_signed(index.wrapping_mul(step as i64))
            }
            OpKind::Load(_) => {
                // SAFETY: the bytes lie within an array that the launch keeps alive.
                word_of(unsafe {
                    std::slice::from_raw_parts(self.address(op, bits(0), size)?, size)
                })
            }
            OpKind::Store(_) => {
                // SAFETY: the same, and the launch has refused any read-only array that is written.
                unsafe {
                    self.address(op, bits(0), size)?.copy_from(bits(1).to_le_bytes().as_ptr(), size)
                };
                return Ok(());
            }
            _ => {
                let folded = self.folder.push(op.kind.clone(), &operands, &[scalar])[0].bits();
                folded.ok_or_else(|| self.fault(op, "cannot evaluate this for these operands"))?
            }
        };
        self.values.insert(op.results[0], Register::from_bits(scalar, result));
        Ok(())
    }

    /// An address, if this many bytes from it lie within an argument.
    fn address(&self, op: &Op, address: u64, size: usize) -> Result<*mut u8, Error> {
        let mut spans = self.arguments.buffers.iter().map(|buffer| buffer.array.byte_span());
        match spans.any(|span| span.contains(&address) && span.end - address >= size as u64) {
            true => Ok(address as *mut u8),
            false => Err(self.fault(op, "found an access outside the kernel's arrays")),
        }
    }

    fn fault(&self, op: &Op, problem: &str) -> Error {
        Error::Check(format!("the interpreter {problem}\n{}", self.draft.location(op.origin)))
    }

    fn exception(&self, site: u32, values: &[Register]) -> Error {
        let site = &self.draft.plan.errors[site as usize];
        let mut values = self.read(values).into_iter().filter_map(Register::bits);
        let mut next = || values.next().unwrap_or_default();
        let parts = site.message.iter().map(|part| match part {
            MessagePart::Text(text) => text.clone(),
            MessagePart::Signed => (next() as i64).to_string(),
            MessagePart::Unsigned => next().to_string(),
            MessagePart::Float => f64::from_bits(next()).to_string(),
        });
        let (class, context) = (site.class.clone(), site.location.to_string());
        Error::Raised(Box::new(Exception { class, message: parts.collect(), context }))
    }
}
