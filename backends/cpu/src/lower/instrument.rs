//! Makes a kernel tell the checker of each access, allocation and fence before it happens.

use std::collections::VecDeque;
use std::mem::offset_of;

use rustc_hash::FxHashMap;
use treadle_core::Result;
use treadle_core::draft::{
    AtomicOp, BlockId, ControlFlow, Draft, Effects, Emit, Op, OpKind, Register, Registers,
    Rewriter, Writer,
};
use treadle_runtime::Scalar;
use treadle_runtime::size::{Geometry, Relation, Sign};

use super::ambient::Ambient;
use super::entry::read_field;
use super::gpu::{FenceScope, fence_scope};
use super::roots::Roots;
use super::spins::used_registers;
use super::{call, index_constant, pack, word};
use crate::abi::{Place, Quiet, service};
use crate::image::{AccessSite, ArraySite, Instruments, OwnElement, Root};

pub fn instrument(
    writer: &mut Writer,
    own_elements: &FxHashMap<Register, OwnElement>,
) -> Result<Instruments> {
    let sites = writer.draft.allocations.iter();
    let arrays =
        sites.map(|s| ArraySite { label: s.label(), space: s.space, item_bytes: s.item_bytes });
    let is_contained = writer.draft.ops().all(is_contained);
    let mut instruments = Instruments { accesses: vec![], arrays: arrays.collect(), is_contained };
    for index in 0..writer.draft.functions.len() {
        let ambient = Ambient::of(&writer.draft.functions[index]);
        let mut instrumenter = Instrumenter {
            ambient,
            thread: index_constant(0),
            sites: number_accesses(&writer.draft, index, own_elements, &mut instruments.accesses),
            accesses: &instruments.accesses,
        };
        writer.rewrite(index, &mut instrumenter)?;
    }
    Ok(instruments)
}

/// Whether an op does nothing to memory or to the host that the checker is not told of.
fn is_contained(op: &Op) -> bool {
    let takes_pointer = op.operands.iter().any(|operand| operand.scalar() == Scalar::Pointer);
    let is_known = match &op.kind {
        OpKind::External(symbol, _) if symbol.starts_with("__nv_") => return true,
        OpKind::External(..) => false,
        OpKind::Generic(op) => op.name.starts_with("nvvm.") || &*op.name == "gpu.barrier",
        _ => return true,
    };
    op.kind.effects() == Effects::Pure || is_known && !takes_pointer
}

fn is_access(op: &Op) -> bool {
    matches!(op.kind, OpKind::Load(_) | OpKind::Store(_) | OpKind::Atomic(_))
}

/// For each access in the order of a rewrite, its index in `sites`, if it needs checking.
fn number_accesses(
    draft: &Draft,
    index: usize,
    own_elements: &FxHashMap<Register, OwnElement>,
    sites: &mut Vec<AccessSite>,
) -> VecDeque<Option<usize>> {
    let function = &draft.functions[index];
    let (roots, used) = (Roots::find(draft, index), used_registers(function));
    let number = |op: &Op| {
        let is_used = op.results.iter().any(|result| used.contains(result));
        let (reads, writes, is_atomic) = match op.kind {
            OpKind::Load(access) => (true, false, access.volatile),
            OpKind::Store(access) => (false, true, access.volatile),
            _ => (is_used || op.kind != OpKind::Atomic(AtomicOp::Exchange), true, true),
        };
        let bytes = op.results.first().unwrap_or_else(|| &op.operands[1]).scalar().bytes();
        sites.push(AccessSite {
            root: roots.of(op.operands[0])?,
            location: draft.location(op.origin),
            bytes,
            reads,
            writes,
            is_atomic,
            acquires: is_atomic && is_used,
            own_element: own_elements
                .get(&op.operands[0])
                .copied()
                .filter(|own| index == 0 && own.bytes >= bytes),
        });
        Some(sites.len() - 1)
    };
    let blocks = ControlFlow::of(function).order.into_iter().map(|id| &function.blocks[id.0]);
    blocks.flat_map(|block| &block.ops).filter(|op| is_access(op)).map(number).collect()
}

struct Instrumenter<'a> {
    accesses: &'a [AccessSite],
    ambient: Ambient,
    thread: Register,
    sites: VecDeque<Option<usize>>,
}

impl Instrumenter<'_> {
    fn access(&self, writer: &mut Writer, op: &Op, index: usize) -> Result<()> {
        let (site, address) = (&self.accesses[index], op.operands[0]);
        let mut is_news = Register::from(true);
        if matches!(site.root, Root::Parameter(_)) && (!site.writes || site.own_element.is_some()) {
            let table =
                read_field(writer, self.ambient.place, offset_of!(Place, quiet), Scalar::Pointer);
            let is_outside = |writer: &mut Writer, value, range: [usize; 2]| {
                let [first, count] = range.map(|field| {
                    read_field(writer, table, index * size_of::<Quiet>() + field, Scalar::I64)
                });
                let value = word(writer, value);
                let offset = writer.sub(value, first);
                writer.compare_as(Sign::Unsigned, Relation::Ge, offset, count)
            };
            is_news =
                is_outside(writer, address, [offset_of!(Quiet, first), offset_of!(Quiet, count)]);
            if let Some(rows) = site.own_element.and_then(|own| own.rows) {
                let [block, size, thread] =
                    [Geometry::Block, Geometry::BlockSize, Geometry::Thread]
                        .map(|geometry| writer.geometry(geometry, rows.along as u8));
                let start = writer.mul(block, size);
                let column = writer.add(start, thread);
                let columns = [offset_of!(Quiet, first_column), offset_of!(Quiet, columns)];
                let may_share = is_outside(writer, column, columns);
                is_news = writer.or(is_news, may_share);
            }
        }
        writer.if_then(is_news, |writer| {
            let stored = word(writer, op.operands.get(1).copied().unwrap_or(index_constant(0)));
            self.tell(writer, service::CHECK_ACCESS, &[index_constant(index), address, stored]);
            Ok(())
        })
    }

    fn tell(&self, writer: &mut Writer, service: &str, details: &[Register]) {
        call(writer, service, &[&[self.ambient.place, self.thread], details].concat());
    }
}

impl Rewriter for Instrumenter<'_> {
    fn enter(&mut self, writer: &mut Writer, block: BlockId) -> Result<()> {
        if block == BlockId(0) {
            self.thread = self.ambient.thread_number(writer);
        }
        Ok(())
    }

    fn op(&mut self, writer: &mut Writer, op: &Op) -> Result<Registers> {
        match op.kind {
            _ if is_access(op) => {
                if let Some(site) = self.sites.pop_front().flatten() {
                    self.access(writer, op, site)?;
                }
            }
            OpKind::Allocated(site) => {
                let [extents, rank] = pack(writer, &op.operands[1..]);
                let details = [index_constant(site), op.operands[0], extents, rank];
                self.tell(writer, service::CHECK_ALLOCATION, &details);
            }
            _ if let Some(scope) = fence_scope(op) => {
                let is_device_wide = index_constant((scope == FenceScope::Device).into());
                self.tell(writer, service::CHECK_FENCE, &[is_device_wide]);
            }
            OpKind::External(..) | OpKind::Generic(_) if op.kind.effects() >= Effects::Writes => {
                for &pointer in op.operands.iter().filter(|r| r.scalar() == Scalar::Pointer) {
                    self.tell(writer, service::CHECK_ESCAPE, &[pointer]);
                }
            }
            _ => {}
        }
        Ok(writer.push_copy(op))
    }
}
