//! Gives each allocation a home.
//!
//! One of constant size is *static*, while its space has room: a stack slot or a shared global.
//! Any other is *reserved*: the host sizes and places it at each launch, in the thread's frame or
//! in dynamic shared memory, and the kernel checks what it asks for against the room it was given.
//! A local array that needs more *spills* to the heap. One that is made in a loop and whose address is
//! stored goes to the [arena](super::arena).
//!
//! On a GPU's stack, only the arrays with no bound at launch get the code to spill, since it makes
//! their addresses generic. If another does not fit, the host picks the variant with frames in a
//! scratch buffer, where all can spill.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;
use treadle_core::analysis::{ControlFlow, Definitions, Liveness, Loops, Provenance};
use treadle_core::draft::{
    BlockId, Draft, Effects, Emit, Function, GenericOp, Global, GlobalContents, IntoRegister, Op,
    OpDeclaration, OpKind, OriginId, Register, Registers, Rewriter, Spill, Terminator, Writer,
};
use treadle_core::ir::ErrorKind;
use treadle_core::{PassContext, Result, TargetInfo};
use treadle_runtime::size::Relation;
use treadle_runtime::{Hidden, Reservation, Scalar, Space, UNBOUNDED_SLOT_BYTES};

use super::arena::{Arena, FIRST_CHUNK_BYTES};
use super::checks::{self, check_room, check_shape};
use super::escapes::Escapes;
use super::lifetimes::Interference;
use super::pools::{self, Member};
use super::sizes::{Size, Slicer, Varies};
use super::slots::{self, Survivors};
use super::statics::{Statics, VECTOR_BYTES};

#[derive(Clone, Copy)]
pub(super) enum Home {
    Static {
        capacity: u64,
        bytes: u64,
        align: u64,
        /// The result of the first allocation to use this memory.
        first: Register,
    },
    /// Shared memory, or a frame on a target that has no heap.
    Reserved {
        index: u32,
        varies: Varies,
    },
    /// The slots of the reservation with this index, which is the first of its pool.
    Pooled {
        index: u32,
        can_spill: bool,
    },
    Arena {
        align: u64,
    },
}

/// The home of each allocation of a function, by its result, with how many survivors it has.
type Homes = FxHashMap<Register, (Home, usize)>;

pub fn run(writer: &mut Writer, context: &PassContext<'_>) -> Result<()> {
    let mut planned = false;
    for index in 0..writer.draft.functions.len() {
        if writer.draft.functions[index].ops().any(|op| matches!(op.kind, OpKind::Allocate(_))) {
            // Survivors become operands, so that the rewrite renames them with the rest.
            let mut function = writer.draft.functions[index].clone();
            let mut placer = plan(&mut writer.draft, &mut function, index == 0, context.target)?;
            writer.draft.functions[index] = function;
            writer.rewrite(index, &mut placer)?;
            planned = true;
        }
    }
    if planned { writer.simplify() } else { Ok(()) }
}

fn plan(
    draft: &mut Draft,
    function: &mut Function,
    is_kernel: bool,
    target: TargetInfo,
) -> Result<Placer> {
    let (flow, definitions) = (ControlFlow::of(function), Definitions::of(function));
    let (provenance, in_loops) = (Provenance::of(function, is_kernel), flow.in_loops());
    let (liveness, loops) =
        (Liveness::of(function, &flow, &definitions), Loops::of(function, &flow));
    let mut slicer = Slicer::new(function, &flow, &definitions, &loops);
    let survivors = Survivors::new(function, &definitions, &liveness, &provenance);
    let interference = Interference::of(function, &flow, &definitions, &liveness, &provenance);
    // Code that assumes nothing of its launch may be linked or launched by others, who give no frame.
    let has_frame = is_kernel && draft.specialization.small;
    let mut statics = Statics { interference: &interference, shareable: vec![], has_frame };
    let unavoidable = last_unavoidable(function, &flow);
    let escapes = Escapes::of(draft, function, &provenance, is_kernel);
    let has_heap = is_kernel && ["cpu", "cuda"].contains(&target.name);
    let mut uses_arena = FxHashSet::default();
    let (mut homes, mut reserved, mut all_survivors) = (Homes::default(), vec![], vec![]);
    for &block in &flow.order {
        for (position, op) in function.blocks[block.0].ops.iter().enumerate() {
            let OpKind::Allocate(index) = op.kind else { continue };
            let site = draft.allocations[index].clone();
            let repeats = site.space == Space::Local && (in_loops[block.0] || !is_kernel);
            if let Some(store) = escapes.store_of(index).filter(|_| repeats) {
                admit_to_arena(draft, &site.label(), (op.origin, store), is_kernel, has_heap)?;
                homes.insert(op.results[0], (Home::Arena { align: site.align }, 0));
                uses_arena.insert(block);
                continue;
            }
            let survivors = if repeats { survivors.of(index, (block, position)) } else { vec![] };
            let reservation = Reservation {
                label: site.label(),
                location: draft.location(op.origin),
                space: site.space,
                extents: vec![],
                item_bytes: site.item_bytes,
                align: if site.space == Space::Local {
                    site.align.max(VECTOR_BYTES)
                } else {
                    site.align
                },
                slots: survivors.len() as u64 + 1,
                certain: unavoidable.is_none_or(|last| flow.dominates(block, last)),
            };
            let (extents, bounds) = op.operands.split_at(site.rank);
            let sizes = if bounds.is_empty() || extents.iter().all(|e| e.bits().is_some()) {
                extents
            } else {
                bounds
            };
            let home = match statics.place(draft, &reservation, (index, op.results[0]), sizes) {
                Some(home) => home,
                None if is_kernel => {
                    let sizes: Vec<_> = sizes.iter().map(|&size| slicer.slice(size)).collect();
                    let varies = variation(draft, &reservation, &sizes, op)?;
                    let extents = sizes.iter().map(|size| size.node).collect();
                    // A bound is only a hint, so no thread is certain to ask for that much.
                    let certain =
                        reservation.certain && (bounds.is_empty() || site.space == Space::Shared);
                    let reservation = Reservation { extents, certain, ..reservation };
                    reserved.push(Member { site: index, result: op.results[0], reservation });
                    Home::Reserved { index: reserved.len() as u32 - 1, varies }
                }
                None => {
                    let problem = format!(
                        "{} is made in a recursive function, so its size must be a small constant",
                        site.label()
                    );
                    return Err(draft.blame_user(op.origin, ErrorKind::Lowering, &problem));
                }
            };
            homes.insert(op.results[0], (home, survivors.len()));
            all_survivors.push((block, position, survivors));
        }
    }
    if is_kernel {
        draft.plan.sizes = slicer.program;
        if has_heap {
            let on_stack = target.is_gpu() && !draft.specialization.scratch;
            reserve_pools(draft, pools::group(reserved, &interference), on_stack, &mut homes);
        } else {
            draft.plan.reservations.extend(reserved.into_iter().map(|member| member.reservation));
        }
    }
    let around = loops.iter().filter(|own| own.blocks.iter().any(|b| uses_arena.contains(b)));
    let is_unused = |header: &BlockId| escapes.are_dead_at((*header, 0), &liveness, &provenance);
    let clears_arena = around.map(|own| own.header).filter(is_unused).collect();
    for (block, position, survivors) in all_survivors {
        function.blocks[block.0].ops[position].operands.extend(survivors);
    }
    Ok(Placer { homes, clears_arena, ..Placer::default() })
}

/// Remarks on an array that needs the arena, or refuses it where there is none.
fn admit_to_arena(
    draft: &mut Draft,
    label: &str,
    (made, stored): (OriginId, OriginId),
    is_kernel: bool,
    has_heap: bool,
) -> Result<()> {
    if !has_heap {
        let problem = match is_kernel {
            true => "is made in a loop, so on this target it cannot be stored in memory",
            false => {
                "is made in a recursive function, so it cannot be stored in memory or returned"
            }
        };
        return Err(draft.blame_user(stored, ErrorKind::Lowering, &format!("{label} {problem}")));
    }
    let remark = format!(
        "{label} is made in a loop and kept, as in a list, so each iteration takes new memory; past \
         {FIRST_CHUNK_BYTES} bytes that spills to the heap, which is slower than one array"
    );
    let remark = (draft.location(made), remark);
    if !draft.remarks.contains(&remark) {
        draft.remarks.push(remark);
    }
    Ok(())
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

/// What a reservation's size varies with. It is an error if the threads of a block disagree on that
/// of a shared one.
fn variation(draft: &Draft, reservation: &Reservation, sizes: &[Size], op: &Op) -> Result<Varies> {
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
    Ok(varies)
}

/// Puts pools in the plan, and points their sites at them.
fn reserve_pools(draft: &mut Draft, pools: Vec<Vec<Member>>, on_stack: bool, homes: &mut Homes) {
    let bounded = draft.plan.sizes.bounded();
    for pool in pools {
        let index = draft.plan.reservations.len() as u32;
        for Member { result, reservation, .. } in pool {
            let is_bounded = reservation.is_bounded(&bounded);
            homes.entry(result).and_modify(|(home, _)| match home {
                Home::Reserved { index: own, .. } if reservation.space == Space::Shared => {
                    *own = index
                }
                _ => *home = Home::Pooled { index, can_spill: !(is_bounded && on_stack) },
            });
            if !is_bounded && reservation.space == Space::Local {
                let remark = format!(
                    "the size of {} is not known at launch, so past {UNBOUNDED_SLOT_BYTES} bytes it \
                     spills to the heap, which is slower; bound it with min() or max_shape=",
                    reservation.label
                );
                draft.remarks.push((reservation.location.clone(), remark));
            }
            draft.plan.reservations.push(reservation);
        }
    }
}

#[derive(Default)]
struct Placer {
    homes: Homes,
    /// The loop headers at which nothing in the arena can be reached.
    clears_arena: FxHashSet<BlockId>,
    arena: Option<Arena>,
    frame: Option<Register>,
    /// The stack slots, by the first allocation to use each.
    slots: FxHashMap<Register, Register>,
}

impl Rewriter for Placer {
    fn enter(&mut self, w: &mut Writer, block: BlockId) -> Result<()> {
        if block == BlockId(0) {
            let aligns = self.homes.values().filter_map(|(home, _)| match home {
                Home::Arena { align } => Some(VECTOR_BYTES.max(*align)),
                _ => None,
            });
            self.arena = aligns.max().map(|align| Arena::new(w, align));
        } else if let Some(arena) = self.arena.filter(|_| self.clears_arena.contains(&block)) {
            arena.clear(w);
        }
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
        let (home, survivors) = self.homes[&op.results[0]];
        let (sizes, survivors) = op.operands.split_at(op.operands.len() - survivors);
        let (extents, bounds) = sizes.split_at(site.rank);
        let needed = check_shape(w, &site, extents, bounds);
        let needs = checks::needs(&site, extents, needed);
        let if_full = needs.clone().text(", but the device is out of memory");
        let announce = |w: &mut Writer, pointer| {
            if w.draft.options.check {
                w.push(OpKind::Allocated(index), &[&[pointer], extents].concat(), &[]);
            }
            smallvec![pointer]
        };
        let reserved = |w: &mut Writer, index: u32| {
            let align = w.draft.plan.reservations[index as usize].align;
            let base = match self.frame {
                Some(frame) if site.space == Space::Local => frame,
                _ => w.global(Global {
                    contents: GlobalContents::DynamicShared,
                    align: align.max(VECTOR_BYTES),
                }),
            };
            let offset = w.hidden(Hidden::Offset(index));
            (w.offset(base, offset, 1), align)
        };
        let ((first, align), capacity) = match home {
            Home::Static { capacity, bytes, align, first } => {
                let first = match site.space {
                    Space::Local => {
                        let slot =
                            *self.slots.entry(first).or_insert_with(|| w.stack_slot(bytes, align));
                        mark_unwritten(w, slot, survivors.is_empty());
                        slot
                    }
                    Space::Shared => {
                        w.global(Global { contents: GlobalContents::Shared(bytes), align })
                    }
                };
                ((first, align), (capacity as i64).like(Scalar::I64))
            }
            Home::Reserved { index, varies } => {
                check_room(w, needs.clone(), needed, index, varies);
                (reserved(w, index), w.hidden(Hidden::Capacity(index)))
            }
            Home::Pooled { index, .. } => (reserved(w, index), w.hidden(Hidden::Limit(index))),
            Home::Arena { .. } => {
                let arena = self.arena.expect("the entry makes an arena if a site needs one");
                return arena.allocate(w, needed, if_full).map(|pointer| announce(w, pointer));
            }
        };
        // As in `Reservation::stride`.
        let padded = w.add(capacity, align as i64);
        let stride = w.and(padded, -(align as i64));
        let mut pointer = slots::free_slot(w, first, stride, survivors);
        if let Home::Pooled { index, can_spill } = home {
            let (slot, too_large) = (pointer, w.compare(Relation::Gt, needed, capacity));
            let spill = |w: &mut Writer| {
                if !can_spill {
                    w.raise(
                        "MemoryError",
                        needs.text(", but the launch gave it ").number(capacity),
                    );
                    return Ok(vec![slot]);
                }
                let block = w.spill(Spill::new(index, align), slot, needed, survivors);
                let is_full = w.compare(Relation::Eq, block, Register::zero(Scalar::Pointer));
                w.raise_if(is_full, "MemoryError", if_full);
                Ok(vec![block])
            };
            pointer = w.if_else(too_large, spill, |_| Ok(vec![slot]))?[0];
        }
        Ok(announce(w, pointer))
    }
}

/// Marks a stack slot for the back end as holding nothing yet. The mark stands here if the site
/// has the slot to itself each time it runs, and otherwise at the function's entry.
fn mark_unwritten(w: &mut Writer, slot: Register, is_reused: bool) {
    // The checker has `Allocated` instead, and would take this op for a write.
    if !w.draft.options.check {
        let (_, here) = w.position();
        w.switch_to(if is_reused { here } else { BlockId(0) });
        let keeps_no_address = OpDeclaration::new(Effects::Writes).pointing_into(0);
        w.generic(GenericOp::new("llvm.intr.lifetime.start").declare(&keeps_no_address), &[slot]);
        w.switch_to(here);
    }
}
