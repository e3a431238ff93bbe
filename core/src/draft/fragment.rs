//! Writing part of a draft in another library.
//!
//! A writer made from a [`Cursor`] has a draft with the real one's numbering of registers, blocks
//! and allocation sites, but none of its ops. What it writes is taken as a [`Fragment`] and spliced
//! into the real draft, so earlier code is never copied.

use std::mem::{replace, take};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use treadle_runtime::{ErrorSite, Owner, Space};

use super::requests::{LAUNCH, LINK};
use super::{
    AllocationSite, Attributes, Block, BlockId, Draft, Function, Global, LaunchAttribute, OpKind,
    OriginId, Register, Terminator, Writer,
};
use crate::{Compiler, Options, Specialization};

/// Where a writer stands, and which numbers are taken.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cursor {
    position: (usize, BlockId),
    origin: OriginId,
    /// How many blocks each function has.
    blocks: Vec<usize>,
    register_count: usize,
    allocation_count: usize,
    specialization: Specialization,
}

/// What has been written since a [`Cursor`]. Indices of globals and errors in its ops
/// refer to its own lists.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fragment {
    end: Cursor,
    functions: Vec<FunctionFragment>,
    globals: Vec<Global>,
    errors: Vec<ErrorSite>,
    allocations: Vec<AllocationSite>,
    remarks: Vec<String>,
    links: Vec<(String, Arc<[u8]>)>,
    launch_attributes: Vec<LaunchAttribute>,
    constant_bank: Vec<Register>,
    mistake: Option<String>,
    /// See [`Draft::owners`].
    #[serde(skip)]
    pub owners: Vec<Owner>,
}

/// What has been added to one function.
#[derive(Clone, Serialize, Deserialize)]
struct FunctionFragment {
    /// Empty unless the function is new.
    name: String,
    attributes: Attributes,
    /// Ops to append to blocks, with their parameters if they are new and terminators if they end.
    blocks: Vec<(BlockId, Block)>,
}

/// Stands for a site of the real draft. No real site has this alignment.
fn placeholder() -> AllocationSite {
    let (what, name, rank, item_bytes, align) = Default::default();
    AllocationSite { what, name, space: Space::Local, rank, item_bytes, align }
}

#[doc(hidden)]
impl Writer {
    /// Where it stands.
    pub fn cursor(&self) -> Cursor {
        Cursor {
            position: self.position(),
            origin: self.origin(),
            blocks: self.draft.functions.iter().map(|function| function.blocks.len()).collect(),
            register_count: self.draft.register_count,
            allocation_count: self.draft.allocations.len(),
            specialization: self.draft.specialization,
        }
    }

    /// The compiler whose ops it knows.
    pub fn compiler(&self) -> Option<&Compiler> {
        self.compiler.as_ref()
    }

    /// A writer of fragments.
    pub fn of_fragment(cursor: Cursor, options: Options, compiler: &Compiler) -> Self {
        let mut writer = Self::with_compiler(Draft { options, ..Draft::default() }, compiler);
        writer.bank_requests = Some(vec![]);
        writer.advance(cursor);
        writer
    }

    /// Moves to a cursor, adding empty functions, blocks and sites up to its numbers.
    pub fn advance(&mut self, cursor: Cursor) {
        self.draft.functions.resize_with(cursor.blocks.len(), Function::default);
        for (function, count) in self.draft.functions.iter_mut().zip(cursor.blocks) {
            function.blocks.resize_with(count, Block::default);
        }
        self.draft.allocations.resize_with(cursor.allocation_count, placeholder);
        self.draft.register_count = cursor.register_count;
        self.draft.specialization = cursor.specialization;
        self.set_position(cursor.position);
        self.set_origin(cursor.origin);
    }

    /// Removes all that has been written. Blocks keep their parameters, for checking jumps to them.
    pub fn take_fragment(&mut self) -> Fragment {
        let (end, mistake) = (self.cursor(), self.take_mistake());
        let draft = &mut self.draft;
        let links = draft.link_inputs().map(|(name, bytes)| (name, bytes.clone())).collect();
        let launch_attributes = draft.launch_attributes().collect();
        let take_block = |(index, block): (usize, &mut Block)| {
            let is_open = matches!(block.terminator, Terminator::Unreachable);
            (!is_open || !block.ops.is_empty() || !block.parameters.is_empty()).then(|| {
                let kept = Block { parameters: block.parameters.clone(), ..Block::default() };
                (BlockId(index), replace(block, kept))
            })
        };
        let take_function = |function: &mut Function| {
            let mut attributes = take(&mut function.attributes);
            attributes.retain(|(name, _)| ![LINK, LAUNCH].contains(&&**name));
            let blocks = function.blocks.iter_mut().enumerate().filter_map(take_block).collect();
            FunctionFragment { name: take(&mut function.name), attributes, blocks }
        };
        let new_sites = draft.allocations.iter_mut().filter(|site| site.align != 0);
        Fragment {
            end,
            functions: draft.functions.iter_mut().map(take_function).collect(),
            globals: take(&mut draft.globals),
            errors: take(&mut draft.plan.errors),
            allocations: new_sites.map(|site| replace(site, placeholder())).collect(),
            remarks: draft.remarks.drain(..).map(|(_, text)| text).collect(),
            links,
            launch_attributes,
            constant_bank: self.bank_requests.as_mut().map(take).unwrap_or_default(),
            mistake,
            owners: take(&mut draft.owners),
        }
    }

    /// Appends a fragment that began at this writer's cursor, and moves to its end.
    pub fn splice(&mut self, fragment: Fragment) {
        let location = self.draft.location(self.origin());
        let errors = self.draft.plan.errors.len();
        self.draft.allocations.extend(fragment.allocations);
        self.advance(fragment.end);
        for (index, added) in fragment.functions.into_iter().enumerate() {
            for (id, mut block) in added.blocks {
                for op in &mut block.ops {
                    match &mut op.kind {
                        OpKind::Address(global) => {
                            *global = self.intern_global(fragment.globals[*global].clone());
                        }
                        kind => self.note_definition(kind, &op.operands, &op.results),
                    }
                }
                if let Terminator::Raise(site, _) = &mut block.terminator {
                    *site += errors as u32;
                }
                let own = &mut self.draft.functions[index].blocks[id.0];
                own.ops.append(&mut block.ops);
                if !block.parameters.is_empty() {
                    own.parameters = block.parameters;
                }
                if !matches!(block.terminator, Terminator::Unreachable) {
                    (own.terminator, own.origin) = (block.terminator, block.origin);
                }
            }
            let function = &mut self.draft.functions[index];
            function.name += &added.name;
            for attribute in added.attributes {
                if !function.attributes.contains(&attribute) {
                    function.attributes.push(attribute);
                }
            }
        }
        let located = |site| ErrorSite { location: location.clone(), ..site };
        self.draft.plan.errors.extend(fragment.errors.into_iter().map(located));
        self.draft.owners.extend(fragment.owners);
        for remark in fragment.remarks.into_iter().map(|text| (location.clone(), text)) {
            if !self.draft.remarks.contains(&remark) {
                self.draft.remarks.push(remark);
            }
        }
        fragment.links.iter().for_each(|(name, bytes)| self.link(name, bytes));
        fragment.launch_attributes.into_iter().for_each(|each| self.set_launch_attribute(each));
        fragment.constant_bank.into_iter().for_each(|pointer| self.prefer_constant_bank(pointer));
        fragment.mistake.into_iter().for_each(|mistake| self.note_mistake(mistake));
    }

    /// Takes on the draft that a pass has changed elsewhere, and the mistake that it made there.
    pub fn replace_draft(&mut self, draft: Draft, mistake: Option<String>) {
        self.draft = draft;
        self.definitions.clear();
        mistake.into_iter().for_each(|mistake| self.note_mistake(mistake));
    }
}
