//! Folds comparisons of pointers into distinct objects.
//!
//! The order of two distinct objects means nothing. Folding it to false removes a test for their
//! overlap, with all the code behind that, and lets a small local array stay in registers.

use rustc_hash::FxHashSet;
use smallvec::smallvec;
use treadle_core::Result;
use treadle_core::analysis::{Provenance, Root};
use treadle_core::draft::{GlobalContents, Op, OpKind, Writer};
use treadle_runtime::size::Relation;

pub fn run(writer: &mut Writer) -> Result<()> {
    let (draft, kernel) = (&writer.draft, &writer.draft.functions[0]);
    let compares_pointers =
        |op: &Op| matches!(op.kind, OpKind::Compare(..)) && op.operands[0].ty().holds_address();
    if !kernel.ops().any(compares_pointers) {
        return Ok(());
    }
    let provenance = Provenance::of(kernel, true);
    let stores = kernel.ops().filter(|op| matches!(op.kind, OpKind::Store(_)));
    let written: FxHashSet<_> = stores.flat_map(|op| provenance.roots(op.operands[0])).collect();
    let are_distinct = |op: &Op| {
        let (&OpKind::Compare(relation, _), &[a, b]) = (&op.kind, op.operands.as_slice()) else {
            return false;
        };
        // The end of one argument may equal the start of another.
        let is_order = !matches!(relation, Relation::Eq | Relation::Ne);
        let is_alone = |root: &Root| match *root {
            Root::Site(_) => true,
            Root::Global(index)
                if draft.globals[index].contents != GlobalContents::DynamicShared =>
            {
                is_order
            }
            _ => is_order && draft.specialization.disjoint && written.contains(root),
        };
        let is_own = |roots: &[Root]| !roots.is_empty() && roots.iter().all(is_alone);
        let (a, b) = (provenance.roots(a), provenance.roots(b));
        let overlap = a.iter().any(|root| b.contains(root))
            || a.iter().chain(b).any(|&root| root == Root::Unknown);
        !overlap && (is_own(a) || is_own(b))
    };
    let folded: FxHashSet<_> = writer.draft.functions[0]
        .ops()
        .filter(|op| are_distinct(op))
        .map(|op| op.results[0])
        .collect();
    if folded.is_empty() {
        return Ok(());
    }
    writer.rewrite(0, &mut |w: &mut Writer, op: &Op| {
        Ok(match op.kind {
            OpKind::Compare(relation, _) if folded.contains(&op.results[0]) => {
                smallvec![(relation == Relation::Ne).into()]
            }
            _ => w.push_copy(op),
        })
    })?;
    writer.simplify()
}
