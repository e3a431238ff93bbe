//! Finds the memory whose address is stored, and so can be reached with no register pointing to it.

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_core::analysis::{Definitions, Liveness, ProgramPoint, Provenance, Root};
use treadle_core::draft::{Draft, Function, Op, OpKind, OriginId, Register};

#[derive(Default)]
pub(super) struct Escapes {
    /// Each root whose address is stored, with the first place.
    stored: FxHashMap<Root, OriginId>,
    /// The roots in which an address is stored.
    holders: FxHashSet<Root>,
    /// Whether a holder has a constant address, which needs no register.
    has_constant_holder: bool,
}

impl Escapes {
    /// Those of a function, and for the kernel those of the functions that it calls too.
    pub fn of(
        draft: &Draft,
        function: &Function,
        provenance: &Provenance,
        is_kernel: bool,
    ) -> Self {
        let mut found = Self::default();
        found.note(function, provenance, None);
        if is_kernel && draft.functions.len() > 1 {
            let provenance = Provenance::across_calls(draft);
            for callee in &draft.functions[1..] {
                found.note(callee, &provenance, callee.parameters().first().copied());
            }
        }
        found
    }

    /// What is stored at `result` goes back to a register of the caller.
    fn note(&mut self, function: &Function, provenance: &Provenance, result: Option<Register>) {
        let stores_address = |op: &&Op| {
            matches!(op.kind, OpKind::Store(_)) && !provenance.roots(op.operands[1]).is_empty()
        };
        let mut definitions = None;
        for store in function.ops().filter(stores_address) {
            let definitions = definitions.get_or_insert_with(|| Definitions::of(function));
            let holder = super::base(definitions, store.operands[0]);
            if Some(holder) == result {
                continue;
            }
            for &root in provenance.roots(store.operands[1]) {
                self.stored.entry(root).or_insert(store.origin);
            }
            let roots = provenance.roots(holder);
            self.holders.extend(roots);
            self.has_constant_holder |=
                holder.bits().is_some() || roots.iter().any(|root| matches!(root, Root::Global(_)));
        }
    }

    /// Where the address of a site's array is first stored, if it is.
    pub fn store_of(&self, site: usize) -> Option<OriginId> {
        self.stored.get(&Root::Site(site)).copied()
    }

    /// Whether no array whose address has been stored can be reached from a point on.
    pub fn are_dead_at(
        &self,
        point: ProgramPoint,
        liveness: &Liveness<'_>,
        provenance: &Provenance,
    ) -> bool {
        let may_lead_there = |root: &Root| {
            *root == Root::Unknown || self.stored.contains_key(root) || self.holders.contains(root)
        };
        let mut leads = liveness.used().filter(|&r| provenance.roots(r).iter().any(may_lead_there));
        !self.has_constant_holder && !leads.any(|pointer| liveness.is_live(pointer, point))
    }
}
