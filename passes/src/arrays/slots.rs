//! Keeps a local array that is made in a loop apart from its predecessors.
//!
//! A *survivor* is a pointer into a site's memory that is still live when the site runs again. A
//! site has one *slot* more than it has survivors, and takes one that none of them points into.

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_core::analysis::{Definitions, Liveness, ProgramPoint, Provenance, Root};
use treadle_core::draft::{Function, OpKind, Register, Writer};
use treadle_runtime::Scalar;
use treadle_runtime::size::{Relation, Sign};

/// Finds the survivors of a function's sites.
pub(super) struct Survivors<'f> {
    definitions: &'f Definitions<'f>,
    liveness: &'f Liveness<'f>,
    /// The pointers that are used, by their roots.
    pointers: FxHashMap<Root, Vec<Register>>,
    /// The roots given to a recursive function, which may hand them back as unknown pointers.
    passed_to_calls: FxHashSet<Root>,
}

impl<'f> Survivors<'f> {
    pub fn new(
        function: &Function,
        definitions: &'f Definitions<'f>,
        liveness: &'f Liveness<'f>,
        provenance: &Provenance,
    ) -> Self {
        let calls = function.ops().filter(|op| matches!(op.kind, OpKind::Call(_)));
        let passed = calls.flat_map(|op| &op.operands).flat_map(|&r| provenance.roots(r));
        let mut pointers = FxHashMap::<_, Vec<_>>::default();
        for pointer in liveness.used().filter(|pointer| pointer.ty() == Scalar::Pointer.into()) {
            for &root in provenance.roots(pointer) {
                pointers.entry(root).or_default().push(pointer);
            }
        }
        Self { definitions, liveness, pointers, passed_to_calls: passed.copied().collect() }
    }

    /// The survivors of the site whose op is at a point. Each is defined before it.
    pub fn of(&self, site: usize, point: ProgramPoint) -> Vec<Register> {
        let own = Root::Site(site);
        let roots = [Some(own), self.passed_to_calls.contains(&own).then_some(Root::Unknown)];
        let pointers = roots.iter().flatten().filter_map(|root| self.pointers.get(root)).flatten();
        let live = pointers.filter(|&&pointer| self.liveness.is_live(pointer, point));
        let mut found: Vec<_> =
            live.map(|&pointer| super::base(self.definitions, pointer)).collect();
        found.sort_by_key(|pointer| pointer.index());
        found.dedup();
        found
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
