//! The back end's own ops, which make a thread wait for others or print. Each becomes a call of one
//! of the run time's services.
//!
//! Expansions for the target `cpu` write them. They have the operands and the `kind` of the `cuda.`
//! ops with the same names; docs/cpu.md lists them.

use treadle_core::draft::{
    Attribute, GenericOp, Global, GlobalContents, Op, Register, Registers, Writer,
};
use treadle_runtime::Scalar;
use treadle_runtime::size::{IntOp, Relation, Sign};

use super::{Lowering, ask, call, index_constant, pack, word};
use crate::abi::{WarpKind, service};

/// Starts the name of each of these ops.
pub const DIALECT: &str = "cpu.";
pub const PRINT: &str = "cpu.print";
pub const FENCE: &str = "cpu.fence";

/// LLVM's `seq_cst` ordering.
const SEQUENTIALLY_CONSISTENT: i64 = 7;

/// Whether an op is one of the back end's own.
pub fn is_own(op: &Op) -> bool {
    op.generic().is_some_and(|generic| generic.name.starts_with(DIALECT))
}

impl Lowering<'_> {
    /// Writes one of the back end's own ops, unless it has the wrong form.
    pub(super) fn own_op(&mut self, writer: &mut Writer, op: &Op) -> Option<Registers> {
        let generic = op.generic()?;
        match op.results[..] {
            [] => self.action(writer, generic, &op.operands).map(|()| Registers::new()),
            [result] => {
                let value = self.value(writer, generic, &op.operands)?;
                Some([writer.cast(value, Sign::Unsigned, result.scalar())][..].into())
            }
            _ => None,
        }
    }

    /// Writes an op that has no result.
    fn action(&mut self, writer: &mut Writer, op: &GenericOp, operands: &[Register]) -> Option<()> {
        match (&*op.name, operands) {
            ("cpu.barrier", []) => _ = self.barrier(writer, false.into()),
            ("cpu.sync_warp", &[mask]) => {
                _ = self.warp(writer, WarpKind::Sync, mask, false.into(), None)
            }
            ("cpu.sleep", [_]) => {
                let site = self.wait_site(writer);
                call(writer, service::SPIN, &[site]);
            }
            (FENCE, []) => {
                let ordering = Attribute::Int(Scalar::I64, SEQUENTIALLY_CONSISTENT);
                writer.generic(GenericOp::new("llvm.fence").attribute("ordering", ordering), &[]);
            }
            (PRINT, _) => print(writer, op.text("format")?, operands),
            _ => return None,
        }
        Some(())
    }

    /// Writes an op that has one result.
    fn value(
        &mut self,
        writer: &mut Writer,
        op: &GenericOp,
        operands: &[Register],
    ) -> Option<Register> {
        let kind = op.text("kind").unwrap_or_default();
        Some(match (&*op.name, operands) {
            ("cpu.barrier_vote", &[value]) => {
                let relation = match kind {
                    "and" => Relation::Eq,
                    "or" | "popc" => Relation::Ne,
                    _ => return None,
                };
                let counts = writer.compare(relation, value, 0);
                let count = self.barrier(writer, counts);
                if kind == "popc" { count } else { writer.compare(relation, count, 0) }
            }
            ("cpu.shuffle", &[mask, value, lane, clamp]) => {
                let kind = match kind {
                    "idx" => WarpKind::ShuffleIndex,
                    "up" => WarpKind::ShuffleUp,
                    "down" => WarpKind::ShuffleDown,
                    "bfly" => WarpKind::ShuffleXor,
                    _ => return None,
                };
                let bits = self.warp(writer, kind, mask, value, Some([lane, clamp]));
                writer.bitcast(bits, value.scalar())
            }
            ("cpu.vote", &[mask, vote]) => self.vote(writer, kind, mask, vote)?,
            ("cpu.match_any", &[mask, value]) => {
                self.warp(writer, WarpKind::Match, mask, value, None)
            }
            ("cpu.active_mask", []) => {
                let site = self.wait_site(writer);
                ask(writer, service::ACTIVE_MASK, &[site])
            }
            _ => return None,
        })
    }

    /// Waits for the block, and gives how many threads passed true.
    fn barrier(&mut self, writer: &mut Writer, counts: Register) -> Register {
        let (site, counts) =
            (self.wait_site(writer), writer.cast(counts, Sign::Unsigned, Scalar::I32));
        ask(writer, service::BARRIER, &[site, counts])
    }

    fn vote(
        &mut self,
        writer: &mut Writer,
        kind: &str,
        mask: Register,
        vote: Register,
    ) -> Option<Register> {
        let mut poll =
            |writer: &mut Writer, vote| self.warp(writer, WarpKind::Ballot, mask, vote, None);
        let against = writer.not(vote);
        let (ballot, relation) = match kind {
            "ballot" => return Some(poll(writer, vote)),
            "any" => (poll(writer, vote), Relation::Ne),
            "all" => (poll(writer, against), Relation::Eq),
            "uni" => {
                let [yes, no] = [vote, against].map(|side| poll(writer, side));
                (writer.int(IntOp::MinUnsigned, yes, no), Relation::Eq)
            }
            _ => return None,
        };
        Some(writer.compare(relation, ballot, 0))
    }

    fn warp(
        &mut self,
        writer: &mut Writer,
        kind: WarpKind,
        mask: Register,
        value: Register,
        source: Option<[Register; 2]>,
    ) -> Register {
        let [lane, clamp] = source.unwrap_or([index_constant(0); 2]);
        let (site, value) = (self.wait_site(writer), word(writer, value));
        ask(writer, service::WARP, &[site, index_constant(kind as usize), mask, value, lane, clamp])
    }
}

fn print(writer: &mut Writer, format: &str, operands: &[Register]) {
    let text = GlobalContents::Constant([format.as_bytes(), &[0]].concat().into());
    let format = writer.global(Global { contents: text, align: 1 });
    let promote = |&value: &Register| match value.scalar().is_float() {
        true => writer.cast(value, Sign::Signed, Scalar::F64),
        false => value,
    };
    let values: Vec<_> = operands.iter().map(promote).collect();
    let [words, count] = pack(writer, &values);
    call(writer, service::PRINT, &[format, words, count]);
}
