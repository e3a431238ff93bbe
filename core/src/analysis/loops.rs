//! The natural loops of a function.
//!
//! A *latch* is a block with an edge back to a block that dominates it, the loop's *header*. The loop
//! is the header and every block that reaches a latch without passing the header.

use rustc_hash::FxHashSet;

use super::ControlFlow;
use crate::draft::{BlockId, Edge, Function};

/// One loop, with the loops inside it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loop {
    /// The block at which each iteration starts.
    pub header: BlockId,
    /// The header, and then its other blocks.
    pub blocks: Vec<BlockId>,
    /// The source of each edge that enters the header from outside.
    pub entries: Vec<BlockId>,
    /// The source of each edge that starts another iteration.
    pub latches: Vec<BlockId>,
    /// The header of the nearest loop around it.
    pub parent: Option<BlockId>,
    /// Whether it has no loop inside it.
    pub is_innermost: bool,
}

impl Loop {
    /// Each edge that leaves it, with its source.
    pub fn exits<'f>(&self, function: &'f Function) -> impl Iterator<Item = (BlockId, &'f Edge)> {
        let inside: FxHashSet<_> = self.blocks.iter().copied().collect();
        let edges = self.blocks.iter().flat_map(|&block| {
            function.blocks[block.0].terminator.edges().iter().map(move |edge| (block, edge))
        });
        edges.filter(move |(_, edge)| !inside.contains(&edge.target))
    }
}

/// The loops of a function. A cycle with two ways in is no natural loop; [`ControlFlow::in_loops`]
/// finds those too.
pub struct Loops {
    all: Vec<Loop>,
    /// For each block, the index of the innermost loop that it is in.
    innermost: Vec<Option<usize>>,
}

impl Loops {
    /// Finds them.
    pub fn of(function: &Function, flow: &ControlFlow) -> Self {
        let mut loops = Self { all: vec![], innermost: vec![None; function.blocks.len()] };
        let sources = |block| flow.predecessors(block).iter().map(|&(from, _)| from);
        // An outer header comes first in this order, so inner loops overwrite `innermost`.
        for &header in &flow.order {
            let (latches, entries): (Vec<_>, Vec<_>) =
                sources(header).partition(|&from| flow.dominates(header, from));
            if latches.is_empty() {
                continue;
            }
            let own = Some(loops.all.len());
            let parent = std::mem::replace(&mut loops.innermost[header.0], own).map(|outer| {
                loops.all[outer].is_innermost = false;
                loops.all[outer].header
            });
            let (mut blocks, mut worklist) = (vec![header], latches.clone());
            while let Some(block) = worklist.pop() {
                if std::mem::replace(&mut loops.innermost[block.0], own) != own {
                    blocks.push(block);
                    worklist.extend(sources(block));
                }
            }
            loops.all.push(Loop { header, blocks, entries, latches, parent, is_innermost: true });
        }
        loops
    }

    /// Every loop, outer ones before those inside them.
    pub fn iter(&self) -> impl Iterator<Item = &Loop> {
        self.all.iter()
    }

    /// The innermost loop that a block is in.
    pub fn around(&self, block: BlockId) -> Option<&Loop> {
        Some(&self.all[self.innermost[block.0]?])
    }
}
