//! SSA construction, after Braun et al., "Simple and Efficient Construction of Static Single
//! Assignment Form", with worklists in place of recursion.
//!
//! Reading a variable that a block has not written made an *incoming* value. At a *join*, a block in
//! the iterated dominance frontier of the variable's writers, that value asks every predecessor for
//! the variable. Anywhere else it asks only the nearest writer or join that dominates it, so a long
//! life costs no more than a short one. Asking may make more incoming values, and only live
//! variables are asked for. A value whose *sources* are all the same is *trivial* and becomes an
//! *alias* of its source. The rest are the block parameters.

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsPostOrder, Walker};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dominance::Dominance;
use crate::function::graph_of;
use crate::verify::malformed;
use crate::{
    Block, BlockData, Constant, Diagnostic, Function, FunctionBuilder, Instruction, Op, Value,
};

pub(crate) fn construct(mut builder: FunctionBuilder) -> Result<Function, Diagnostic> {
    let order = reachable_blocks(&builder)?;
    let place: FxHashMap<Block, usize> = order.iter().copied().zip(0..).collect();
    let sources = find_sources(&mut builder, &order, &place);
    let mut aliases = Aliases((0..builder.value_names.len() as u32).map(Value).collect());
    aliases.remove_trivial(&sources);

    // What is still incoming at the entry was never assigned.
    let span = &builder.definition;
    let entry = &mut builder.blocks[0];
    let unassigned = entry.incoming.drain(..).map(|(_, result)| Instruction {
        result,
        op: Op::Constant(Constant::Undefined),
        span: span.clone(),
    });
    entry.instructions.splice(0..0, unassigned);
    for block in &mut builder.blocks {
        block.incoming.retain(|&(_, value)| aliases.resolve(value) == value);
    }

    let mut blocks = Vec::with_capacity(order.len());
    for &block in &order {
        let open = &mut builder.blocks[block.index()];
        let parameters = open.incoming.iter().map(|&(_, value)| value).collect();
        let instructions = std::mem::take(&mut open.instructions);
        let Some((mut terminator, terminator_span)) = open.terminator.take() else {
            return Err(malformed("a reachable block has no terminator", &builder.definition));
        };
        for edge in terminator.parts_mut().1 {
            let wanted = builder.blocks[edge.target.index()].incoming.iter();
            let holds = &builder.blocks[block.index()].holds;
            edge.arguments = wanted.map(|(variable, _)| holds[variable]).collect();
            edge.target = Block(place[&edge.target] as u32);
        }
        blocks.push(BlockData { parameters, instructions, terminator, terminator_span });
    }
    blocks[0].parameters = builder.arguments();
    renumber(builder, blocks, aliases)
}

/// The reachable blocks in reverse post-order.
fn reachable_blocks(builder: &FunctionBuilder) -> Result<Vec<Block>, Diagnostic> {
    let terminators = || builder.blocks.iter().map(|b| b.terminator.as_ref().map(|t| &t.0));
    let mut edges = terminators().flatten().flat_map(|terminator| terminator.edges());
    if edges.any(|edge| !(1..builder.blocks.len()).contains(&edge.target.index())) {
        let problem = "a jump goes to the entry block or to a block of another function";
        return Err(malformed(problem, &builder.definition));
    }
    let mut graph = graph_of(terminators());
    // The walk takes the last edge found first; flipping the edge lists keeps source order.
    let flipped: Vec<_> =
        graph.raw_edges().iter().rev().map(|e| (e.source(), e.target())).collect();
    graph.clear_edges();
    graph.extend_with_edges(flipped);
    let walk = DfsPostOrder::new(&graph, NodeIndex::new(0)).iter(&graph);
    let mut order: Vec<_> = walk.map(|node| Block(node.index() as u32)).collect();
    order.reverse();
    Ok(order)
}

/// Every incoming value outside the entry block, with what each block that it asks gives it.
/// Blocks are known here by their `place` in `order`.
fn find_sources(
    builder: &mut FunctionBuilder,
    order: &[Block],
    place: &FxHashMap<Block, usize>,
) -> Vec<(Value, Vec<Value>)> {
    if order.len() == 1 {
        return vec![];
    }
    let edges = order.iter().flat_map(|block| {
        let terminator = builder.blocks[block.index()].terminator.iter();
        let edges = terminator.flat_map(|(terminator, _)| terminator.edges());
        edges.map(|edge| (place[block] as u32, place[&edge.target] as u32))
    });
    let graph = DiGraph::from_edges(edges);
    let dominance = Dominance::of(&graph).expect("the blocks are reachable and in order");
    let mut origins = FxHashMap::default();
    let mut answered = vec![0; order.len()];
    let mut sources = vec![];
    let mut worklist: Vec<_> = (1..order.len()).collect();
    while let Some(at) = worklist.pop() {
        while let Some(&(variable, value)) =
            builder.blocks[order[at].index()].incoming.get(answered[at])
        {
            answered[at] += 1;
            let origins = origins.entry(variable).or_insert_with(|| {
                let writers = builder.writers.get(&variable).into_iter().flatten();
                Origins::new(writers.filter_map(|b| place.get(b).copied()).collect(), &dominance)
            });
            let asked = origins.to_ask(at, &graph, &dominance);
            let answers = asked.iter().map(|&other| builder.read_in(order[other], variable));
            sources.push((value, answers.collect()));
            worklist.extend(asked.into_iter().filter(|&other| other != 0));
        }
    }
    sources
}

/// The blocks in which a variable may get a new value.
struct Origins {
    joins: FxHashSet<usize>,
    /// The writers and the joins, in the pre-order of the dominator tree.
    all: Vec<usize>,
}

impl Origins {
    fn new(mut writers: Vec<usize>, dominance: &Dominance) -> Self {
        let joins = dominance.joins(writers.clone());
        writers.extend(&joins);
        writers.sort_unstable_by_key(|&block| dominance.tree.pre_order(block));
        writers.dedup();
        Self { joins, all: writers }
    }

    /// The blocks at whose ends the variable holds what it holds at the start of `block`.
    fn to_ask(&self, block: usize, graph: &DiGraph<(), ()>, dominance: &Dominance) -> Vec<usize> {
        if self.joins.contains(&block) {
            let predecessors = graph.neighbors_directed(NodeIndex::new(block), Direction::Incoming);
            return predecessors.map(NodeIndex::index).collect();
        }
        let tree = &dominance.tree;
        let is_earlier = |&other: &usize| tree.pre_order(other) < tree.pre_order(block);
        let earlier = &self.all[..self.all.partition_point(is_earlier)];
        vec![earlier.iter().copied().rfind(|&other| tree.dominates(other, block)).unwrap_or(0)]
    }
}

struct Aliases(Vec<Value>);

impl Aliases {
    fn resolve(&mut self, value: Value) -> Value {
        let mut root = value;
        while let Some(&next) = self.0.get(root.index()).filter(|&&next| next != root) {
            root = next;
        }
        let mut step = value;
        while step != root {
            step = std::mem::replace(&mut self.0[step.index()], root);
        }
        root
    }

    fn remove_trivial(&mut self, sources: &[(Value, Vec<Value>)]) {
        let mut remaining: Vec<_> = sources.iter().rev().collect();
        loop {
            let before = remaining.len();
            remaining.retain(|(value, from)| {
                let mut others = from.iter().map(|&v| self.resolve(v)).filter(|v| v != value);
                let only = others.next().filter(|&first| others.all(|other| other == first));
                only.map(|only| self.0[value.index()] = only).is_none()
            });
            if remaining.len() == before {
                return;
            }
        }
    }
}

/// Numbers values densely, in the order they are defined.
fn renumber(
    builder: FunctionBuilder,
    mut blocks: Vec<BlockData>,
    mut aliases: Aliases,
) -> Result<Function, Diagnostic> {
    let mut numbers = FxHashMap::default();
    let mut value_names = vec![];
    for block in &mut blocks {
        let results = block.instructions.iter_mut().map(|instruction| &mut instruction.result);
        for value in block.parameters.iter_mut().chain(results) {
            let number = Value(value_names.len() as u32);
            value_names.push(builder.value_names[value.index()].clone());
            numbers.insert(std::mem::replace(value, number), number);
        }
    }
    for block in &mut blocks {
        let (operand, edges) = block.terminator.parts_mut();
        let operands = block.instructions.iter_mut().flat_map(|i| i.op.operands_mut());
        let passed = edges.iter_mut().flat_map(|edge| &mut edge.arguments);
        for value in operands.chain(operand).chain(passed) {
            let number = numbers.get(&aliases.resolve(*value));
            let problem = "a value comes from unreachable code or from another function";
            *value = *number.ok_or_else(|| malformed(problem, &block.terminator_span))?;
        }
    }
    let FunctionBuilder { name, definition: span, parameters, .. } = builder;
    Ok(Function { name, span, parameters, blocks, value_names })
}
