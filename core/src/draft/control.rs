//! Structured control flow over blocks and jumps.

use treadle_runtime::Scalar;
use treadle_runtime::size::{IntOp, Relation};

use super::{IntoRegister, Register, Writer};
use crate::Result;

/// Branches and loops, for a [`Writer`] or anything that holds one. A register made inside a
/// branch or a loop leaves it only as one of its results.
pub trait Emit: Sized {
    /// The writer.
    fn writer(&mut self) -> &mut Writer;

    /// Runs `body` if the condition holds.
    fn if_then(
        &mut self,
        condition: Register,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.if_else(condition, |b| body(b).map(|()| vec![]), |_| Ok(vec![])).map(drop)
    }

    /// Runs one of two arms, which give registers of the same types.
    fn if_else(
        &mut self,
        condition: Register,
        if_true: impl FnOnce(&mut Self) -> Result<Vec<Register>>,
        if_false: impl FnOnce(&mut Self) -> Result<Vec<Register>>,
    ) -> Result<Vec<Register>> {
        if condition.scalar() == Scalar::Bool
            && let Some(bits) = condition.bits()
        {
            return if bits == 0 { if_false(self) } else { if_true(self) };
        }
        let [yes, no] = [(); 2].map(|()| self.writer().add_block(&[]).0);
        self.writer().branch(condition, yes, no);
        self.writer().switch_to(yes);
        let values = if_true(self)?;
        let (join, results) = self.writer().add_block_of(values.iter().map(|value| value.ty()));
        self.writer().jump(join, &values);
        self.writer().switch_to(no);
        let values = if_false(self)?;
        self.writer().jump(join, &values);
        self.writer().switch_to(join);
        Ok(results)
    }

    /// Replaces a state with what `body` makes of it for as long as `condition` holds of it, and
    /// gives the last state.
    fn while_loop(
        &mut self,
        initial: &[Register],
        condition: impl FnOnce(&mut Self, &[Register]) -> Result<Register>,
        body: impl FnOnce(&mut Self, &[Register]) -> Result<Vec<Register>>,
    ) -> Result<Vec<Register>> {
        let (header, state) = self.writer().add_block_of(initial.iter().map(|value| value.ty()));
        let [inside, after] = [(); 2].map(|()| self.writer().add_block(&[]).0);
        self.writer().jump(header, initial);
        self.writer().switch_to(header);
        let more = condition(self, &state)?;
        self.writer().branch(more, inside, after);
        self.writer().switch_to(inside);
        let next = body(self, &state)?;
        self.writer().jump(header, &next);
        self.writer().switch_to(after);
        Ok(state)
    }

    /// Runs `body` with each signed index from `start` up to `stop`, carrying a state as
    /// [`while_loop`](Self::while_loop) does.
    fn for_range(
        &mut self,
        start: impl IntoRegister,
        stop: Register,
        initial: &[Register],
        body: impl FnOnce(&mut Self, Register, &[Register]) -> Result<Vec<Register>>,
    ) -> Result<Vec<Register>> {
        let state = self.while_loop(
            &[&[start.like(stop.scalar())], initial].concat(),
            |b, state| Ok(b.writer().compare(Relation::Lt, state[0], stop)),
            |b, state| {
                let mut next = body(b, state[0], &state[1..])?;
                next.insert(0, b.writer().int_exact(IntOp::Add, state[0], 1));
                Ok(next)
            },
        )?;
        Ok(state[1..].to_vec())
    }
}

impl Emit for Writer {
    fn writer(&mut self) -> &mut Writer {
        self
    }
}
