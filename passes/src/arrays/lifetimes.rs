//! Finds the sites whose arrays can be live together: an interference graph.

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_core::analysis::{ControlFlow, Definition, Definitions, Liveness, Provenance, Root};
use treadle_core::draft::{BlockId, Function, OpKind};

#[derive(Default)]
pub(super) struct Interference {
    /// Pairs of sites of which the first is live where the second runs.
    pairs: FxHashSet<(usize, usize)>,
    /// The sites whose addresses go where they cannot be followed.
    escaped: FxHashSet<usize>,
}

impl Interference {
    pub fn of(
        function: &Function,
        flow: &ControlFlow,
        definitions: &Definitions<'_>,
        liveness: &Liveness<'_>,
        provenance: &Provenance,
    ) -> Self {
        let sites = |pointer| {
            provenance.roots(pointer).iter().filter_map(|root| match *root {
                Root::Site(site) => Some(site),
                _ => None,
            })
        };
        let mut found = Self::default();
        let mut allocations = FxHashMap::<BlockId, Vec<(usize, usize)>>::default();
        for &block in &flow.order {
            for (position, op) in function.blocks[block.0].ops.iter().enumerate() {
                let followed = match op.kind {
                    OpKind::Allocate(site) => {
                        allocations.entry(block).or_default().push((position, site));
                        continue;
                    }
                    OpKind::Offset(_) | OpKind::Select | OpKind::Compare(..) => continue,
                    OpKind::Load(_) | OpKind::Store(_) | OpKind::Atomic(_) => 1,
                    _ => 0,
                };
                found.escaped.extend(op.operands[followed..].iter().flat_map(|&r| sites(r)));
            }
        }
        for pointer in liveness.used().filter(|&pointer| sites(pointer).next().is_some()) {
            let (home, first) = match definitions.get(pointer) {
                Some(Definition::Op(block, position, _)) => (block, position + 1),
                Some(Definition::Parameter(block, _)) => (block, 0),
                _ => continue,
            };
            // For each block in which the pointer is live, the last position at which it is.
            let mut last = FxHashMap::from_iter([(home, 0)]);
            let mut worklist = liveness.uses(pointer).to_vec();
            while let Some((block, position)) = worklist.pop() {
                if !last.contains_key(&block) {
                    let sources = flow.predecessors(block).iter();
                    worklist.extend(sources.map(|&(from, _)| (from, usize::MAX)));
                }
                let end = last.entry(block).or_default();
                *end = position.max(*end);
            }
            for (block, end) in last {
                let range = if block == home { first } else { 0 }..=end;
                let made = allocations.get(&block).into_iter().flatten();
                for &(_, other) in made.filter(|(position, _)| range.contains(position)) {
                    found.pairs.extend(sites(pointer).map(|site| (site, other)));
                }
            }
        }
        found
    }

    pub fn between(&self, a: usize, b: usize) -> bool {
        [(a, b), (b, a)]
            .iter()
            .any(|pair| self.pairs.contains(pair) || self.escaped.contains(&pair.0))
    }
}
