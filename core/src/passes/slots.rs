//! Keeps a local array that is made in a loop apart from its predecessors.
//!
//! A *survivor* is a pointer into a site's memory that is still live when the site runs again. A
//! site has one *slot* more than it has survivors, and takes one that none of them points into.

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_runtime::Scalar;
use treadle_runtime::size::{Relation, Sign};

use super::definitions::{Definition, Definitions};
use crate::draft::{BlockId, ControlFlow, Function, OpKind, Provenance, Register, Root, Writer};

/// A block and the position of an op in it. The terminator comes after every op.
type Place = (BlockId, usize);

/// Finds the survivors of a function's sites, in time that depends only on how long they live.
pub(super) struct Survivors<'f> {
    flow: &'f ControlFlow,
    definitions: &'f Definitions<'f>,
    /// Where each pointer is read.
    uses: FxHashMap<Register, Vec<Place>>,
    /// The pointers that are read, by their roots.
    pointers: FxHashMap<Root, Vec<Register>>,
    /// The roots given to a recursive function, which may hand them back as unknown pointers.
    lent: FxHashSet<Root>,
}

impl<'f> Survivors<'f> {
    pub fn new(
        function: &Function,
        flow: &'f ControlFlow,
        definitions: &'f Definitions<'f>,
        provenance: &Provenance,
    ) -> Self {
        let (uses, pointers, lent) = Default::default();
        let mut all = Self { flow, definitions, uses, pointers, lent };
        for &id in &flow.order {
            let block = &function.blocks[id.0];
            let of_ops = block.ops.iter().map(|op| op.operands.as_slice());
            let of_edges = block.terminator.edges().iter().map(|edge| edge.arguments.as_slice());
            for (position, operands) in of_ops.chain(of_edges).enumerate() {
                for &pointer in operands.iter().filter(|r| r.scalar() == Scalar::Pointer) {
                    all.uses.entry(pointer).or_default().push((id, position));
                }
            }
            let calls = block.ops.iter().filter(|op| matches!(op.kind, OpKind::Call(_)));
            all.lent.extend(calls.flat_map(|op| &op.operands).flat_map(|&r| provenance.roots(r)));
        }
        for &pointer in all.uses.keys() {
            for &root in provenance.roots(pointer) {
                all.pointers.entry(root).or_default().push(pointer);
            }
        }
        all
    }

    /// The survivors of the site whose op is at a place. Each is defined before it.
    pub fn of(&self, site: usize, place: Place) -> Vec<Register> {
        let own = Root::Site(site);
        let roots = [Some(own), self.lent.contains(&own).then_some(Root::Unknown)];
        let pointers = roots.iter().flatten().filter_map(|root| self.pointers.get(root)).flatten();
        let live = pointers.filter(|&&pointer| self.is_live(pointer, place));
        let mut found: Vec<_> = live.map(|&pointer| self.base(pointer)).collect();
        found.sort_by_key(|pointer| pointer.index());
        found.dedup();
        found
    }

    fn base(&self, mut pointer: Register) -> Register {
        while let Some(op) = self.definitions.op(pointer)
            && matches!(op.kind, OpKind::Offset(_))
        {
            pointer = op.operands[0];
        }
        pointer
    }

    /// Whether a pointer is defined before a place, and some path from there reads that value.
    fn is_live(&self, pointer: Register, (block, position): Place) -> bool {
        let home = match self.definitions.get(pointer) {
            Some(Definition::Op(home, at, _)) if home != block || at < position => home,
            Some(Definition::Parameter(home, _)) => home,
            _ => return false,
        };
        if !self.flow.dominates(home, block) {
            return false;
        }
        let uses = &self.uses[&pointer];
        if uses.iter().any(|&(user, at)| user == block && at >= position) {
            return true;
        }
        // Walk back from the uses towards the definition.
        let mut worklist: Vec<_> = uses.iter().map(|&(user, _)| user).collect();
        let mut seen = FxHashSet::from_iter([home]);
        while let Some(live_in) = worklist.pop() {
            if seen.insert(live_in) {
                let sources = self.flow.predecessors(live_in).iter().map(|&(from, _)| from);
                if sources.clone().any(|from| from == block) {
                    return true;
                }
                worklist.extend(sources);
            }
        }
        false
    }
}

/// The address of a slot that no survivor points into.
pub(super) fn free_slot(
    w: &mut Writer,
    first: Register,
    stride: Register,
    survivors: &[Register],
) -> Register {
    let address = |w: &mut Writer, pointer| w.cast(pointer, Sign::Unsigned, Scalar::I64);
    // If each of the others is taken, the last is free.
    let mut chosen = w.mul(stride, survivors.len() as i64);
    for slot in (0..survivors.len() as i64).rev() {
        let (offset, base) = (w.mul(stride, slot), address(w, first));
        let start = w.add(base, offset);
        let mut taken = Register::from(false);
        for &survivor in survivors {
            let survivor = address(w, survivor);
            let distance = w.sub(survivor, start);
            let inside = w.compare_as(Sign::Unsigned, Relation::Lt, distance, stride);
            taken = w.or(taken, inside);
        }
        chosen = w.select(taken, chosen, offset);
    }
    w.offset(first, chosen, 1)
}
