//! Finds what the kernel does through each pointer parameter, and tells the plan and LLVM.
//!
//! In a disjoint launch a parameter that is never written is `noalias readonly`. One that is
//! written is `noalias` only if no op synchronises, because LLVM moves such accesses across
//! barriers. None is if the kernel has a device or system fence: the host or another kernel may
//! then be writing it, and loads must stay where they are. An op counts as writing through
//! each pointer that its declaration does not describe, if its effects allow that.
//!
//! A write through a pointer that may instead be to a local array, as the result of
//! `np.ascontiguousarray` is, is only possible. It is judged when it happens, and not refused beforehand.
//!
//! The same analysis finds which captured device arrays are written, and the draft keeps a record of
//! those alone. A constant array whose address escapes is guarded against the kernel's own writes, and
//! watched for those of foreign code.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use treadle_core::Result;
use treadle_core::analysis::{Provenance, Root};
use treadle_core::draft::{
    Attribute, Draft, Effects, FenceScope, GlobalContents, Op, OpKind, Writer,
};
use treadle_core::ir::ErrorKind;
use treadle_runtime::{Access, CapturedArray, Location, Scalar};

use crate::constant_guards;

/// The words, in the name of an undeclared op or in inline PTX, that mark a wait for another party's
/// writes.
const ORDERING_WORDS: [&str; 8] =
    ["fence", "membar", "memory", "acquire", "acq_rel", "volatile", "nanosleep", "call"];

pub fn run(writer: &mut Writer) -> Result<()> {
    let draft = &mut writer.draft;
    let provenance = Provenance::across_calls(draft);
    let uses = Uses::of(draft, &provenance)?;
    let may_assume = draft.specialization.disjoint
        && !draft.options.check
        && !uses.touches_unknown
        && !uses.sees_outside_writes;
    let mut attributes = std::mem::take(&mut draft.functions[0].parameter_attributes);
    attributes.resize(draft.plan.parameters.len(), vec![]);
    for (index, parameter) in draft.plan.parameters.iter_mut().enumerate() {
        let root = Root::Parameter(index);
        let is_pointer = parameter.scalar == Scalar::Pointer;
        let is_leaked = uses.has_opaque_writes && uses.leaked.contains(&root);
        parameter.access =
            if is_pointer { uses.access(|other| other == root) } else { Access::Read };
        let is_stored_to =
            matches!(parameter.access, Access::Write(_)) || uses.possibly_written.contains(&root);
        let names: &[&str] = match parameter.access {
            _ if !is_pointer || !may_assume || is_leaked || uses.volatile.contains(&root) => &[],
            Access::Read => &["llvm.noalias", "llvm.readonly"],
            _ if is_stored_to && !uses.synchronizes => &["llvm.noalias"],
            _ => &[],
        };
        attributes[index].extend(names.iter().map(|&name| (name.into(), Attribute::Unit)));
    }
    draft.functions[0].parameter_attributes = attributes;
    record_captured_writes(draft)?;
    protect_constants(writer, &uses, &provenance)
}

fn protect_constants(writer: &mut Writer, uses: &Uses, provenance: &Provenance) -> Result<()> {
    let mut guarded = vec![];
    for index in 0..writer.draft.globals.len() {
        let GlobalContents::Constant(bytes) = &writer.draft.globals[index].contents else {
            continue;
        };
        let is_leaked = uses.leaked.contains(&Root::Global(index));
        if is_leaked && uses.writes_unknown || uses.possibly_written.contains(&Root::Global(index))
        {
            guarded.push((index, bytes.len() as u64));
        }
        if uses.has_foreign_writes && (is_leaked || uses.handed_over.contains(&Root::Global(index)))
        {
            writer.draft.watch_global(index);
        }
    }
    if guarded.is_empty() {
        return Ok(());
    }
    constant_guards::insert(writer, provenance, &guarded)
}

fn record_captured_writes(draft: &mut Draft) -> Result<()> {
    let captured: Vec<_> = CapturedArray::among(&draft.owners).map(|c| c.array.clone()).collect();
    if captured.is_empty() {
        return Ok(());
    }
    let uses = Uses::of(draft, &Provenance::with_addresses(draft))?;
    // Folding an offset can move an address out of its array, and then it may be of any.
    let is_stray = |address| captured.iter().all(|array| !array.byte_span().contains(&address));
    let stray = uses.access(|root| matches!(root, Root::Address(address) if is_stray(address)));
    draft.owners.retain(|owner| !owner.is::<CapturedArray>());
    for array in &captured {
        let span = array.byte_span();
        let access = match uses.access(|root| matches!(root, Root::Address(a) if span.contains(&a)))
        {
            Access::Read if stray == Access::Read => continue,
            Access::Read => Access::Unknown,
            access => access,
        };
        draft.owners.push(Arc::new(CapturedArray::new(array.clone(), access)));
    }
    Ok(())
}

#[derive(Default)]
struct Uses {
    /// Each root that is stored to, with the first place.
    written: Vec<(Root, Location)>,
    /// Roots of a pointer that is stored through, and may be to a local array instead.
    possibly_written: FxHashSet<Root>,
    /// Roots given to an op that may do anything with them.
    handed_over: FxHashSet<Root>,
    /// Roots whose address became an integer or was stored.
    leaked: FxHashSet<Root>,
    /// Roots that a volatile load reads.
    volatile: FxHashSet<Root>,
    sees_outside_writes: bool,
    has_opaque_writes: bool,
    /// Whether an external function or inline PTX is given anything that may be an address.
    has_foreign_writes: bool,
    touches_unknown: bool,
    writes_unknown: bool,
    synchronizes: bool,
}

impl Uses {
    fn of(draft: &Draft, provenance: &Provenance) -> Result<Self> {
        let mut uses = Self::default();
        draft.ops().try_for_each(|op| uses.note(draft, provenance, op))?;
        Ok(uses)
    }

    /// What the kernel does to the memory of the roots that `selects` picks.
    fn access(&self, selects: impl Fn(Root) -> bool) -> Access {
        let is_among = |roots: &FxHashSet<Root>| roots.iter().any(|&root| selects(root));
        let is_possible = self.writes_unknown
            || is_among(&self.possibly_written)
            || is_among(&self.handed_over)
            || self.has_opaque_writes && is_among(&self.leaked);
        match self.written.iter().find(|(root, _)| selects(*root)) {
            Some((_, location)) => Access::Write(location.clone()),
            None if is_possible => Access::Unknown,
            None => Access::Read,
        }
    }

    fn note(&mut self, draft: &Draft, provenance: &Provenance, op: &Op) -> Result<()> {
        let declaration = op.declaration();
        let effects = declaration.effects;
        let roots = || op.operands.iter().flat_map(|&operand| provenance.roots(operand)).copied();
        self.synchronizes |=
            effects == Effects::Synchronizes && !matches!(op.kind, OpKind::Call(_));
        self.sees_outside_writes |= sees_outside_writes(op);
        self.touches_unknown |=
            effects > Effects::Pure && roots().any(|root| root == Root::Unknown);
        for access in declaration.accesses.iter().filter(|access| access.kind.writes()) {
            self.note_write(draft, provenance.roots(op.operands[access.pointer]), op)?;
        }
        let undescribed = || {
            let operands = op.operands.iter().enumerate();
            operands.filter(|(position, _)| !declaration.describes(*position)).map(|(_, &r)| r)
        };
        let other_roots = || undescribed().flat_map(|operand| provenance.roots(operand)).copied();
        match op.kind {
            OpKind::Load(access) if access.volatile => self.volatile.extend(roots()),
            OpKind::Generic(_) | OpKind::External(..) if effects >= Effects::Writes => {
                self.handed_over.extend(other_roots());
                self.writes_unknown |= other_roots().any(|root| root == Root::Unknown);
                let takes_address = undescribed().any(|r| r.scalar().bits() == 64);
                self.has_opaque_writes |= takes_address;
                self.has_foreign_writes |=
                    takes_address && op.generic().is_none_or(|op| op.get("asm_string").is_some());
            }
            OpKind::Store(_)
            | OpKind::Atomic(_)
            | OpKind::Convert(_)
            | OpKind::Bitcast
            | OpKind::Generic(_)
            | OpKind::External(..) => self.leaked.extend(other_roots()),
            // The ops of a callee are noted like the kernel's, so a call does nothing itself.
            _ => {}
        }
        Ok(())
    }

    fn note_write(&mut self, draft: &Draft, targets: &[Root], op: &Op) -> Result<()> {
        self.writes_unknown |= targets.contains(&Root::Unknown);
        if targets.iter().any(|root| matches!(root, Root::Site(_) | Root::Stack | Root::Hidden)) {
            self.possibly_written.extend(targets);
            return Ok(());
        }
        for &root in targets {
            match root {
                Root::Global(index)
                    if matches!(draft.globals[index].contents, GlobalContents::Constant(_)) =>
                {
                    let error =
                        draft.blame_user(op.origin, ErrorKind::Typing, constant_guards::PROBLEM);
                    return Err(error.note("a host array that a kernel captures is read-only"));
                }
                Root::Address(address) if is_captured_read_only(draft, address) => {
                    let problem = "cannot write to a captured array that is read-only";
                    return Err(draft.blame_user(op.origin, ErrorKind::Typing, problem));
                }
                Root::Parameter(_) | Root::Address(_)
                    if self.written.iter().all(|(other, _)| *other != root) =>
                {
                    self.written.push((root, draft.location(op.origin)));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether an address lies in captured device arrays, all of them read-only.
fn is_captured_read_only(draft: &Draft, address: u64) -> bool {
    let arrays = CapturedArray::among(&draft.owners).map(|captured| &captured.array);
    let mut holders = arrays.filter(|array| array.byte_span().contains(&address)).peekable();
    holders.peek().is_some() && holders.all(|array| !array.writable)
}

/// Whether loads after an op may have to see what the host or another kernel has written meanwhile.
/// Convergent ops and block fences concern only this launch's threads.
fn sees_outside_writes(op: &Op) -> bool {
    let generic = match &op.kind {
        OpKind::Generic(generic) => generic,
        OpKind::External(_, effects) => return *effects == Effects::Synchronizes,
        _ => return false,
    };
    if let Some(declared) = generic.declared() {
        let waits = declared.effects == Effects::Synchronizes
            && !declared.is_convergent
            && declared.accesses.is_empty();
        return declared.fence.map_or(waits, |scope| scope != FenceScope::Block);
    }
    let text = generic.text("intrin").or(generic.text("asm_string")).unwrap_or(&generic.name);
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    generic.get("ordering").is_some() || words.any(|word| ORDERING_WORDS.contains(&word))
}
