//! Passes small local arrays between blocks by value, so that they can stay in registers.
//!
//! An array that reaches a block parameter, as `y` does round `y = y - 0.05 * y`, would be one of
//! several slots, chosen at run time. If nothing else refers to it by then, the parameter can
//! instead have a slot of its own, which each edge copies to. LLVM turns those copies into phis.
//!
//! An *owner* is a small allocation, or a parameter that only receives owners that die on the way.

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_core::Result;
use treadle_core::analysis::{ControlFlow, Definitions, Liveness};
use treadle_core::draft::{
    BlockId, Draft, Edge, Function, OpKind, Register, Rewriter, Terminator, Writer,
};
use treadle_runtime::{Scalar, Space};

use super::{REGISTER_BYTES, base};

/// The memory of an owner.
#[derive(Clone, Copy, PartialEq)]
struct Shape {
    bytes: u64,
    item_bytes: u64,
    align: u64,
}

pub fn run(writer: &mut Writer) -> Result<()> {
    // The checker follows each array from its site, and would see the copies read unwritten elements.
    if writer.draft.options.check {
        return Ok(());
    }
    let mut has_changed = false;
    for index in 0..writer.draft.functions.len() {
        let function = &writer.draft.functions[index];
        if !super::makes_local_arrays(&writer.draft, function) {
            continue;
        }
        let owners = owners(&writer.draft, function);
        let parameters = function.blocks.iter().flat_map(|block| &block.parameters);
        let moved: Vec<_> = parameters.filter_map(|p| Some((*p, *owners.get(p)?))).collect();
        if moved.is_empty() {
            continue;
        }
        writer.set_position((index, BlockId(0)));
        let entry = std::mem::take(&mut writer.draft.functions[index].blocks[0].ops);
        let slots: FxHashMap<_, _> = moved
            .iter()
            .map(|&(p, shape)| (p, writer.stack_slot(shape.bytes, shape.align)))
            .collect();
        writer.draft.functions[index].blocks[0].ops.extend(entry);
        // Each edge also passes the slot, so that the rewrite renames it.
        for block in 0..writer.draft.functions[index].blocks.len() {
            let blocks = &mut writer.draft.functions[index].blocks;
            let targets = |edge: &Edge| -> Vec<_> {
                blocks[edge.target.0]
                    .parameters
                    .iter()
                    .filter_map(|p| slots.get(p))
                    .copied()
                    .collect()
            };
            let added: Vec<_> = blocks[block].terminator.edges().iter().map(targets).collect();
            for (edge, added) in blocks[block].terminator.parts_mut().1.iter_mut().zip(added) {
                edge.arguments.extend(added);
            }
        }
        writer.rewrite_replacing(index, slots, &mut Copier(moved.into_iter().collect()))?;
        has_changed = true;
    }
    if has_changed { writer.simplify() } else { Ok(()) }
}

fn owners(draft: &Draft, function: &Function) -> FxHashMap<Register, Shape> {
    let mut owners: FxHashMap<_, _> = (function.ops())
        .filter_map(|op| {
            let OpKind::Allocate(site) = op.kind else { return None };
            let site = Some(&draft.allocations[site]).filter(|site| site.space == Space::Local)?;
            let times = |bytes: u64, extent: &Register| bytes.checked_mul(extent.bits()?);
            let bytes = op.operands[..site.rank].iter().try_fold(site.item_bytes, times)?;
            let align = super::statics::natural_alignment(bytes, site.align);
            let shape = Shape { bytes, item_bytes: site.item_bytes, align };
            (1..=REGISTER_BYTES).contains(&bytes).then_some((op.results[0], shape))
        })
        .collect();
    let (flow, definitions) = (ControlFlow::of(function), Definitions::of(function));
    let edges = || flow.order.iter().flat_map(|id| function.blocks[id.0].terminator.edges());
    let passed = |edge: &'_ Edge| -> Vec<_> {
        let pairs = edge.arguments.iter().zip(&function.blocks[edge.target.0].parameters);
        pairs.filter(|(a, _)| a.ty().holds_address()).map(|(&a, &p)| (a, p)).collect()
    };
    for (argument, parameter) in edges().flat_map(passed) {
        if let Some(&shape) = owners.get(&argument) {
            owners.entry(parameter).or_insert(shape);
        }
    }
    for op in function.ops() {
        let addresses = match op.kind {
            OpKind::Offset(_) | OpKind::Load(_) | OpKind::Store(_) => 1,
            _ => 0,
        };
        for &escaping in &op.operands[addresses..] {
            owners.remove(&base(&definitions, escaping));
        }
    }

    let liveness = Liveness::of(function, &flow, &definitions);
    let mut derived = FxHashMap::<_, Vec<_>>::default();
    for pointer in liveness.used().filter(|used| used.ty().holds_address()) {
        derived.entry(base(&definitions, pointer)).or_default().push(pointer);
    }
    let mut links = vec![];
    for edge in edges() {
        let (mut seen, receivers) =
            (FxHashSet::default(), &function.blocks[edge.target.0].parameters);
        for (argument, parameter) in passed(edge) {
            let source = base(&definitions, argument);
            let lives_on = |&pointer: &Register| {
                !receivers.contains(&pointer) && liveness.is_live(pointer, (edge.target, 0))
            };
            let moves = source == argument
                && owners.contains_key(&source)
                && seen.insert(source)
                && !derived[&source].iter().any(lives_on);
            links.push((source, parameter, moves));
        }
    }
    loop {
        let before = owners.len();
        for (source, parameter, moves) in &links {
            if !moves || owners.get(source) != owners.get(parameter) {
                owners.remove(source);
                owners.remove(parameter);
            }
        }
        if owners.len() == before {
            return owners;
        }
    }
}

/// Copies the arrays on each edge. It has the shapes of the parameters that get slots.
struct Copier(FxHashMap<Register, Shape>);

impl Rewriter for Copier {
    fn terminator(&mut self, w: &mut Writer, mut terminator: Terminator) -> Result<()> {
        let (_, here) = w.position();
        for edge in terminator.parts_mut().1 {
            let parameters = w.function().blocks[edge.target.0].parameters.clone();
            let slots = edge.arguments.split_off(parameters.len());
            if slots.is_empty() {
                continue;
            }
            let (copying, _) = w.add_block(&[]);
            w.switch_to(copying);
            let sources = parameters.iter().zip(&edge.arguments);
            let sources = sources.filter_map(|(p, &source)| Some((source, *self.0.get(p)?)));
            // Every load comes first, since two parameters may swap their arrays.
            let mut words = vec![];
            for ((source, shape), slot) in sources.zip(slots) {
                let word = [Scalar::I64, Scalar::I32, Scalar::I16]
                    .into_iter()
                    .find(|word| shape.item_bytes.is_multiple_of(word.bytes()))
                    .unwrap_or(Scalar::I8);
                for index in 0..(shape.bytes / word.bytes()) as i64 {
                    let [from, to] =
                        [source, slot].map(|array| w.offset(array, index, word.bytes()));
                    words.push((to, w.load(from, word)));
                }
            }
            words.into_iter().for_each(|(to, word)| w.store(to, word));
            w.terminate(Terminator::Jump(std::mem::replace(edge, copying.into())));
        }
        w.switch_to(here);
        w.terminate(terminator);
        Ok(())
    }
}
