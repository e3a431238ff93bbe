//! Dominators and dominance frontiers of a graph whose entry is its first node.

use std::ops::Range;

use petgraph::Direction;
use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashSet;

/// Which nodes dominate which. It is shared with core's passes, and is no part of the API.
#[doc(hidden)]
pub struct DominatorTree {
    parents: Vec<Option<usize>>,
    /// For each node, the pre-order numbers of the nodes it dominates, starting with its own.
    subtrees: Vec<Range<usize>>,
}

impl DominatorTree {
    /// `order` has the reachable nodes, each after its dominators.
    pub fn of(
        graph: &DiGraph<(), ()>,
        order: impl DoubleEndedIterator<Item = usize> + Clone,
    ) -> Self {
        let (count, tree) = (graph.node_count(), dominators::simple_fast(graph, NodeIndex::new(0)));
        let parent = |node| Some(tree.immediate_dominator(NodeIndex::new(node))?.index());
        let parents: Vec<_> = (0..count).map(parent).collect();
        let children = order.filter_map(|node| Some((node, parents[node]?)));
        let mut sizes = vec![1; count];
        for (node, parent) in children.clone().rev() {
            sizes[parent] += sizes[node];
        }
        let (mut subtrees, mut next_free) = (vec![0..0; count], vec![1; count]);
        subtrees[0] = 0..sizes[0];
        for (node, parent) in children {
            subtrees[node] = next_free[parent]..next_free[parent] + sizes[node];
            next_free[node] = next_free[parent] + 1;
            next_free[parent] += sizes[node];
        }
        Self { parents, subtrees }
    }

    /// The nearest other node that every path to this one goes through.
    pub fn parent(&self, node: usize) -> Option<usize> {
        self.parents[node]
    }

    /// Whether every path to `node` goes through `dominator`. A node dominates itself.
    pub fn dominates(&self, dominator: usize, node: usize) -> bool {
        self.subtrees[dominator].contains(&self.pre_order(node))
    }

    /// A node's place in a walk of the tree.
    pub fn pre_order(&self, node: usize) -> usize {
        self.subtrees[node].start
    }
}

pub(crate) struct Dominance {
    pub tree: DominatorTree,
    frontiers: Vec<Vec<usize>>,
}

impl Dominance {
    /// `None` unless every node comes after its dominators and is reachable from the first.
    pub fn of(graph: &DiGraph<(), ()>) -> Option<Self> {
        let count = graph.node_count();
        let tree = DominatorTree::of(graph, 0..count);
        let parent = |node| tree.parent(node).filter(|&parent| parent < node);
        let mut frontiers = vec![vec![]; count];
        for node in 1..count {
            let above = parent(node)?;
            for predecessor in graph.neighbors_directed(NodeIndex::new(node), Direction::Incoming) {
                let mut runner = predecessor.index();
                while runner != above && frontiers[runner].last() != Some(&node) {
                    frontiers[runner].push(node);
                    runner = parent(runner)?;
                }
            }
        }
        Some(Self { tree, frontiers })
    }

    /// The iterated dominance frontier of some nodes: where paths from them first meet others.
    pub fn joins(&self, mut nodes: Vec<usize>) -> FxHashSet<usize> {
        let mut joins = FxHashSet::default();
        while let Some(node) = nodes.pop() {
            nodes.extend(self.frontiers[node].iter().filter(|&&join| joins.insert(join)));
        }
        joins
    }
}
