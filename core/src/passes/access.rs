//! Finds what the kernel does through each pointer parameter, and tells the plan and LLVM.
//!
//! In a disjoint launch a parameter that is never written is `noalias readonly`. One that is
//! written is `noalias` only if no op synchronises, because LLVM moves such accesses across
//! barriers. None is if the kernel has a device or system fence: the host or another kernel may
//! then be writing it, and loads must stay where they are. An op that the compiler cannot see into
//! counts as a write.

use rustc_hash::FxHashSet;
use smallvec::smallvec;
use treadle_ir::ErrorKind;
use treadle_runtime::size::Relation;
use treadle_runtime::{Access, Scalar};

use crate::Result;
use crate::draft::{
    Attribute, Draft, Effects, GlobalContents, Op, OpKind, Provenance, Root, Writer,
};

/// The words, in the name of an op or in inline PTX, that mark a wait for another party's writes.
const ORDERING_WORDS: [&str; 7] =
    ["fence", "membar", "acquire", "acq_rel", "volatile", "nanosleep", "call"];

pub(super) fn run(writer: &mut Writer) -> Result<()> {
    fold_comparisons(writer)?;
    let draft = &mut writer.draft;
    let provenance = Provenance::across_calls(draft);
    let mut uses = Uses::default();
    for op in draft.ops() {
        uses.note(draft, &provenance, op)?;
    }
    let may_assume = draft.specialization.disjoint
        && !draft.options.check
        && !uses.touches_unknown
        && !uses.sees_outside_writes;
    let mut attributes = vec![];
    for (index, parameter) in draft.plan.parameters.iter_mut().enumerate() {
        let root = Root::Parameter(index);
        let is_pointer = parameter.scalar == Scalar::Pointer;
        let is_leaked = uses.has_opaque_writes && uses.leaked.contains(&root);
        parameter.access = match uses.written.iter().find(|(written, _)| *written == root) {
            Some((_, location)) => Access::Write(location.clone()),
            None if is_pointer
                && (uses.writes_unknown || is_leaked || uses.handed_over.contains(&root)) =>
            {
                Access::Unknown
            }
            None => Access::Read,
        };
        let names: &[&str] = match parameter.access {
            _ if !is_pointer || !may_assume || is_leaked || uses.volatile.contains(&root) => &[],
            Access::Read => &["llvm.noalias", "llvm.readonly"],
            Access::Write(_) if !uses.synchronizes => &["llvm.noalias"],
            _ => &[],
        };
        attributes.push(names.iter().map(|&name| (name.into(), Attribute::Unit)).collect());
    }
    draft.functions[0].parameter_attributes = attributes;
    Ok(())
}

#[derive(Default)]
struct Uses {
    /// Each root that is stored to, with the first place.
    written: Vec<(Root, treadle_runtime::Location)>,
    /// Roots given to an op that may do anything with them.
    handed_over: FxHashSet<Root>,
    /// Roots whose address became an integer or was stored.
    leaked: FxHashSet<Root>,
    /// Roots that a volatile load reads.
    volatile: FxHashSet<Root>,
    sees_outside_writes: bool,
    has_opaque_writes: bool,
    touches_unknown: bool,
    writes_unknown: bool,
    synchronizes: bool,
}

impl Uses {
    fn note(&mut self, draft: &Draft, provenance: &Provenance, op: &Op) -> Result<()> {
        let effects = op.kind.effects();
        let roots = || op.operands.iter().flat_map(|&operand| provenance.roots(operand)).copied();
        self.synchronizes |= effects == Effects::Synchronizes;
        self.sees_outside_writes |= sees_outside_writes(op);
        self.touches_unknown |=
            effects > Effects::Pure && roots().any(|root| root == Root::Unknown);
        match op.kind {
            OpKind::Store(_) | OpKind::Atomic(_) => {
                self.leaked
                    .extend(op.operands[1..].iter().flat_map(|&value| provenance.roots(value)));
                let targets = provenance.roots(op.operands[0]);
                let is_constant = |root: &Root| matches!(root, Root::Global(index) if matches!(draft.globals[*index].contents, GlobalContents::Constant(_)));
                if targets.iter().any(is_constant) {
                    let error = draft.blame_user(
                        op.origin,
                        ErrorKind::Typing,
                        "cannot write to a constant array",
                    );
                    return Err(error.note(
                        "a host array that a kernel captures is read-only; pass it as an argument",
                    ));
                }
                for &root in targets {
                    self.writes_unknown |= root == Root::Unknown;
                    if matches!(root, Root::Parameter(_))
                        && self.written.iter().all(|(other, _)| *other != root)
                    {
                        self.written.push((root, draft.location(op.origin)));
                    }
                }
            }
            OpKind::Convert(_) | OpKind::Bitcast => self.leaked.extend(roots()),
            OpKind::Load(access) if access.volatile => self.volatile.extend(roots()),
            // The ops of a callee are noted like the kernel's.
            OpKind::Allocate(_) | OpKind::Allocated(_) | OpKind::Call(_) => {}
            _ if effects >= Effects::Writes => {
                self.handed_over.extend(roots());
                self.writes_unknown |= roots().any(|root| root == Root::Unknown);
                self.has_opaque_writes |=
                    op.operands.iter().any(|operand| operand.scalar().bits() == 64);
            }
            OpKind::Generic(_) | OpKind::External(..) => self.leaked.extend(roots()),
            _ => {}
        }
        Ok(())
    }
}

/// Whether loads after an op may have to see what the host or another kernel has written meanwhile.
/// Barriers, warp operations and block fences concern only this launch's threads.
fn sees_outside_writes(op: &Op) -> bool {
    let generic = match &op.kind {
        OpKind::Generic(generic) => generic,
        OpKind::External(_, effects) => return *effects == Effects::Synchronizes,
        _ => return false,
    };
    let text = match generic.get("intrin").or(generic.get("asm_string")) {
        Some(Attribute::Str(text)) => text,
        _ => &generic.name,
    };
    if &**text == "nvvm.memory.barrier" {
        return !matches!(generic.get("scope"), Some(Attribute::Mlir(scope)) if scope.contains("cta"));
    }
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    generic.get("ordering").is_some() || words.any(|word| ORDERING_WORDS.contains(&word))
}

/// The order of two distinct objects means nothing. Folding it to false removes a test for their
/// overlap, with all the code behind that, and lets a small local array stay in registers.
fn fold_comparisons(writer: &mut Writer) -> Result<()> {
    let (draft, kernel) = (&writer.draft, &writer.draft.functions[0]);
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
