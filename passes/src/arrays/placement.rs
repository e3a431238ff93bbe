//! Gives each allocation a home.
//!
//! One of constant size is *static*, while its space has room: a stack slot or a shared global.
//! Any other is *reserved*: the host sizes and places it at each launch, in the thread's frame or
//! in dynamic shared memory, and the kernel checks what it asks for against the room it was given.

use rustc_hash::FxHashMap;
use smallvec::smallvec;
use treadle_core::analysis::{ControlFlow, Definitions, Liveness, Provenance, Root};
use treadle_core::draft::{
    AllocationSite, BlockId, Draft, Effects, Function, GenericOp, Global, GlobalContents,
    IntoRegister, Op, OpDeclaration, OpKind, Register, Registers, Rewriter, Terminator, Writer,
};
use treadle_core::ir::ErrorKind;
use treadle_core::{Message, Result};
use treadle_runtime::size::Relation;
use treadle_runtime::{Hidden, Reservation, Scalar, Space, StaticAllocation};

use super::sizes::{Size, Slicer, Varies};
use super::slots::{self, Survivors};

/// CUDA's limit on static shared memory.
const STATIC_SHARED_LIMIT: u64 = 48 << 10;
/// Half of CUDA's limit on a thread's stack.
const STATIC_LOCAL_LIMIT: u64 = 256 << 10;
/// Arrays this large are aligned to it, so that neighbouring elements load as one vector.
const VECTOR_BYTES: u64 = 16;

#[derive(Clone, Copy)]
enum Home {
    Static { capacity: u64, bytes: u64, align: u64 },
    Reserved { index: u32, varies: Varies },
}

pub fn run(writer: &mut Writer) -> Result<()> {
    let mut planned = false;
    for index in 0..writer.draft.functions.len() {
        if writer.draft.functions[index].ops().any(|op| matches!(op.kind, OpKind::Allocate(_))) {
            // Survivors become operands, so that the rewrite renames them with the rest.
            let mut function = writer.draft.functions[index].clone();
            let homes = plan(&mut writer.draft, &mut function, index == 0)?;
            writer.draft.functions[index] = function;
            writer.rewrite(index, &mut Placer { homes: homes.into_iter(), frame: None })?;
            planned = true;
        }
    }
    if planned { writer.simplify() } else { Ok(()) }
}

/// The home of each allocation in a function, in order, with how many survivors it has.
fn plan(draft: &mut Draft, function: &mut Function, is_kernel: bool) -> Result<Vec<(Home, usize)>> {
    let (flow, definitions) = (ControlFlow::of(function), Definitions::of(function));
    let (provenance, in_loops) = (Provenance::of(function, is_kernel), flow.in_loops());
    let mut slicer = Slicer::new(function, &flow, &definitions);
    let survivors = Survivors::new(
        function,
        &definitions,
        Liveness::of(function, &flow, &definitions),
        &provenance,
    );
    let unavoidable = last_unavoidable(function, &flow);
    let mut stored = FxHashMap::default();
    for store in function.ops().filter(|op| matches!(op.kind, OpKind::Store(_))) {
        for &root in provenance.roots(store.operands[1]) {
            stored.entry(root).or_insert(store.origin);
        }
    }
    let (mut homes, mut all_survivors) = (vec![], vec![]);
    for &block in &flow.order {
        for (position, op) in function.blocks[block.0].ops.iter().enumerate() {
            let OpKind::Allocate(index) = op.kind else { continue };
            let site = draft.allocations[index].clone();
            let repeats = site.space == Space::Local && (in_loops[block.0] || !is_kernel);
            if let Some(&store) = stored.get(&Root::Site(index)).filter(|_| repeats) {
                let problem = format!(
                    "{} is made in a loop or a recursive function, so it cannot be stored in memory or returned from that function",
                    site.label()
                );
                return Err(draft.blame_user(store, ErrorKind::Lowering, &problem));
            }
            let survivors = if repeats { survivors.of(index, (block, position)) } else { vec![] };
            let reservation = Reservation {
                label: site.label(),
                location: draft.location(op.origin),
                space: site.space,
                extents: vec![],
                item_bytes: site.item_bytes,
                align: site.align,
                slots: survivors.len() as u64 + 1,
                certain: unavoidable.is_none_or(|last| flow.dominates(block, last)),
            };
            let (extents, bounds) = op.operands.split_at(site.rank);
            let sizes = if bounds.is_empty() || extents.iter().all(|e| e.bits().is_some()) {
                extents
            } else {
                bounds
            };
            let home = match place_statically(draft, &reservation, sizes) {
                Some(home) => home,
                None if is_kernel => reserve(
                    draft,
                    reservation,
                    sizes.iter().map(|&size| slicer.slice(size)).collect(),
                    op,
                )?,
                None => {
                    let problem = format!(
                        "{} is made in a recursive function, so its size must be a small constant",
                        site.label()
                    );
                    return Err(draft.blame_user(op.origin, ErrorKind::Lowering, &problem));
                }
            };
            homes.push((home, survivors.len()));
            all_survivors.push((block, position, survivors));
        }
    }
    if is_kernel {
        draft.plan.sizes = slicer.program;
    }
    for (block, position, survivors) in all_survivors {
        function.blocks[block.0].ops[position].operands.extend(survivors);
    }
    Ok(homes)
}

/// The last block that every thread passes if it finishes, unless none finishes.
fn last_unavoidable(function: &Function, flow: &ControlFlow) -> Option<BlockId> {
    let ends = flow.order.iter().copied().filter(|block| {
        matches!(function.blocks[block.0].terminator, Terminator::Return | Terminator::Raise(..))
    });
    ends.reduce(|last, end| {
        let mut above = std::iter::successors(Some(last), |&block| flow.immediate_dominator(block));
        above.find(|&block| flow.dominates(block, end)).unwrap_or_default()
    })
}

fn place_statically(draft: &mut Draft, request: &Reservation, sizes: &[Register]) -> Option<Home> {
    let times = |bytes: u64, size: &Register| bytes.checked_mul(size.as_int()?.try_into().ok()?);
    let capacity = sizes.iter().try_fold(request.item_bytes, times)?;
    let (plan, space, bytes) = (&mut draft.plan, request.space, request.bytes(capacity));
    let align = if bytes >= VECTOR_BYTES { request.align.max(VECTOR_BYTES) } else { request.align };
    let offset = plan.static_bytes(space).next_multiple_of(align);
    let limit = if space == Space::Shared { STATIC_SHARED_LIMIT } else { STATIC_LOCAL_LIMIT };
    let end = offset.checked_add(bytes).filter(|&end| end <= limit)?;
    if space == Space::Shared {
        // Dynamic shared memory starts at the next multiple.
        plan.static_shared_bytes = end.next_multiple_of(VECTOR_BYTES);
    }
    let (label, location) = (request.label.clone(), request.location.clone());
    plan.statics.push(StaticAllocation { label, location, space, bytes, offset });
    Some(Home::Static { capacity, bytes, align })
}

fn reserve(
    draft: &mut Draft,
    mut reservation: Reservation,
    sizes: Vec<Size>,
    op: &Op,
) -> Result<Home> {
    let most = sizes.iter().max_by_key(|size| size.varies);
    let varies = most.map_or(Varies::Launch, |size| size.varies);
    if let Some(size) =
        most.filter(|_| reservation.space == Space::Shared && varies > Varies::Block)
    {
        let what = match varies {
            Varies::Thread => "the thread",
            Varies::Loop => "a value that a loop changes",
            _ => "data",
        };
        let problem = format!("the shape of {} depends on {what}", reservation.label);
        let error = draft.blame_user(op.origin, ErrorKind::Lowering, &problem);
        return Err(error
            .related(&draft.origins[size.cause.0 as usize].span, "that comes from here")
            .note("a launch must be able to work out the shape from its arguments, their shapes and the block's size")
            .note("work out the size on the host and pass it as an argument"));
    }
    reservation.extents = sizes.iter().map(|size| size.node).collect();
    draft.plan.reservations.push(reservation);
    Ok(Home::Reserved { index: draft.plan.reservations.len() as u32 - 1, varies })
}

struct Placer {
    homes: std::vec::IntoIter<(Home, usize)>,
    frame: Option<Register>,
}

impl Rewriter for Placer {
    fn enter(&mut self, w: &mut Writer, _: BlockId) -> Result<()> {
        let local = w.draft.plan.reservations.iter().filter(|r| r.space == Space::Local);
        if w.position() == (0, BlockId(0))
            && let Some(align) = local.map(|r| r.align.max(VECTOR_BYTES)).max()
        {
            let bytes = w.hidden(Hidden::FrameBytes);
            self.frame = w.push(OpKind::Frame(align), &[bytes], &[Scalar::Pointer]).pop();
        }
        Ok(())
    }

    fn op(&mut self, w: &mut Writer, op: &Op) -> Result<Registers> {
        let OpKind::Allocate(index) = op.kind else { return Ok(w.push_copy(op)) };
        let site = w.draft.allocations[index].clone();
        let (home, survivors) = self.homes.next().expect("the rewrite goes in the plan's order");
        let (sizes, survivors) = op.operands.split_at(op.operands.len() - survivors);
        let (extents, bounds) = sizes.split_at(site.rank);
        let needed = check_shape(w, &site, extents, bounds);
        let (first, capacity) = match home {
            Home::Static { capacity, bytes, align } => {
                let first = match site.space {
                    Space::Local => local_slot(w, bytes, align, survivors.is_empty()),
                    Space::Shared => {
                        w.global(Global { contents: GlobalContents::Shared(bytes), align })
                    }
                };
                (first, (capacity as i64).like(Scalar::I64))
            }
            Home::Reserved { index, varies } => {
                let align = site.align.max(VECTOR_BYTES);
                let base = match self.frame {
                    Some(frame) if site.space == Space::Local => frame,
                    _ => w.global(Global { contents: GlobalContents::DynamicShared, align }),
                };
                check_room(w, &site, extents, needed, index, varies);
                let offset = w.hidden(Hidden::Offset(index));
                (w.offset(base, offset, 1), w.hidden(Hidden::Capacity(index)))
            }
        };
        // As in `Reservation::stride`.
        let padded = w.add(capacity, site.align as i64);
        let stride = w.and(padded, -(site.align as i64));
        let pointer = slots::free_slot(w, first, stride, survivors);
        if w.draft.options.check {
            w.push(OpKind::Allocated(index), &[&[pointer], extents].concat(), &[]);
        }
        Ok(smallvec![pointer])
    }
}

/// A stack slot, marked for the back end as holding nothing yet. The mark stands here if the site
/// has the slot to itself each time it runs, and otherwise at the function's entry.
fn local_slot(w: &mut Writer, bytes: u64, align: u64, is_reused: bool) -> Register {
    let slot = w.stack_slot(bytes, align);
    // The checker has `Allocated` instead, and would take this op for a write.
    if !w.draft.options.check {
        let (_, here) = w.position();
        w.switch_to(if is_reused { here } else { BlockId(0) });
        let keeps_no_address = OpDeclaration::new(Effects::Writes).pointing_into(0);
        w.generic(GenericOp::new("llvm.intr.lifetime.start").declare(&keeps_no_address), &[slot]);
        w.switch_to(here);
    }
    slot
}

/// Raises if a shape is negative or past its bounds. Gives its bytes, at most `i64::MAX`.
fn check_shape(
    w: &mut Writer,
    site: &AllocationSite,
    extents: &[Register],
    bounds: &[Register],
) -> Register {
    let [mut negative, mut empty, mut overflows, mut beyond] = [Register::from(false); 4];
    let mut bytes = (site.item_bytes as i64).like(Scalar::I64);
    for (axis, &extent) in extents.iter().enumerate() {
        let (is_negative, is_zero) =
            (w.compare(Relation::Lt, extent, 0), w.compare(Relation::Eq, extent, 0));
        let (product, too_large) = w.multiply_sizes(bytes, extent);
        (negative, empty) = (w.or(negative, is_negative), w.or(empty, is_zero));
        (bytes, overflows) = (product, w.or(overflows, too_large));
        if let Some(&bound) = bounds.get(axis) {
            let exceeds = w.compare(Relation::Gt, extent, bound);
            beyond = w.or(beyond, exceeds);
        }
    }
    let overflows = w.select(empty, false.into(), overflows);
    let bytes = w.select(overflows, i64::MAX.like(Scalar::I64), bytes);
    let subject = Message::from(format!("{} of shape ", site.label())).shape(extents);
    w.raise_if(
        negative,
        "ValueError",
        subject.clone().text(" has a negative size; check the values it is computed from"),
    );
    let message = subject
        .text(" needs ")
        .number(bytes)
        .text(" bytes and exceeds its max_shape of ")
        .shape(bounds);
    w.raise_if(beyond, "ValueError", message.text("; give a larger max_shape"));
    bytes
}

fn check_room(
    w: &mut Writer,
    site: &AllocationSite,
    extents: &[Register],
    needed: Register,
    index: u32,
    varies: Varies,
) {
    let capacity = w.hidden(Hidden::Capacity(index));
    let (limit, advice) = match varies {
        Varies::Loop | Varies::Data => (
            capacity,
            "; its size is not known at launch, so state a bound with cuda.local.array(..., max_shape=...)",
        ),
        Varies::Thread | Varies::Block => {
            (capacity, "; use fewer threads, or state a bound with max_shape=")
        }
        Varies::Launch => (
            w.hidden(Hidden::Limit(index)),
            " in this launch; use a smaller array or fewer threads",
        ),
    };
    let message = Message::from(format!("{} of shape ", site.label()))
        .shape(extents)
        .text(" needs ")
        .number(needed);
    let too_large = w.compare(Relation::Gt, needed, capacity);
    w.raise_if(
        too_large,
        "MemoryError",
        message.text(" bytes, but its limit is ").number(limit).text(advice),
    );
}
