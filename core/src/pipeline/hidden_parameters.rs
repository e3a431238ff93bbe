//! Gives every function the hidden parameters that any of them needs: first those that extensions
//! have registered, which join the plan's parameters, then the fixed ones.

use std::collections::BTreeMap;

use smallvec::smallvec;
use treadle_ir::Name;
use treadle_runtime::{Access, Hidden, Parameter, Role, Scalar};

use crate::draft::{Draft, HIDDEN_PARAMETER, Op, OpKind, Terminator, Writer};
use crate::{Result, limits};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Registered(Name),
    Fixed(Hidden),
}

impl Key {
    /// The parameter that an op reads, if it reads one.
    fn read_by(op: &Op) -> Option<Self> {
        match (&op.kind, op.named(HIDDEN_PARAMETER).and_then(|read| read.text("name"))) {
            (OpKind::Hidden(hidden), _) => Some(Self::Fixed(*hidden)),
            (_, Some(name)) => Some(Self::Registered(name.into())),
            _ => None,
        }
    }
}

pub(super) fn run(writer: &mut Writer) -> Result<()> {
    let needed = needed(&writer.draft);
    for (key, &scalar) in &needed {
        match key {
            Key::Fixed(hidden) => writer.draft.plan.hidden.push(*hidden),
            Key::Registered(name) => {
                let access = if scalar == Scalar::Pointer { Access::Unknown } else { Access::Read };
                let argument = name.to_string();
                let parameter = Parameter { argument, scalar, role: Role::Plain, access };
                writer.draft.plan.parameters.push(parameter);
                writer.draft.record_hidden_parameter(name);
            }
        }
    }
    for function in (0..writer.draft.functions.len()).filter(|_| !needed.is_empty()) {
        let own: BTreeMap<_, _> =
            needed.iter().map(|(key, &scalar)| (key, writer.register(scalar))).collect();
        writer.draft.functions[function].blocks[0].parameters.extend(own.values());
        writer.rewrite(function, &mut |writer: &mut Writer, op: &Op| {
            Ok(match (Key::read_by(op), &op.kind) {
                (Some(key), _) => smallvec![own[&key]],
                (_, OpKind::Call(_)) => {
                    let operands: Vec<_> =
                        op.operands.iter().chain(own.values()).copied().collect();
                    writer.push(op.kind.clone(), &operands, &[])
                }
                _ => writer.push_copy(op),
            })
        })?;
    }
    check_size(&writer.draft)
}

fn needed(draft: &Draft) -> BTreeMap<Key, Scalar> {
    let mut implied = vec![];
    if draft.specialization.scratch && draft.ops().any(|op| matches!(op.kind, OpKind::Frame(_))) {
        implied.extend([Hidden::Scratch, Hidden::SCRATCH_WARPS]);
    }
    implied.extend(draft.ops().find_map(Op::spill).map(|_| Hidden::HEAP));
    let mut blocks = draft.functions.iter().flat_map(|function| &function.blocks);
    if blocks.any(|block| matches!(block.terminator, Terminator::Raise(..))) {
        implied.extend(Writer::RAISE_NEEDS);
    }
    let read = draft.ops().filter_map(|op| Some((Key::read_by(op)?, op.results.first()?.scalar())));
    read.chain(implied.into_iter().map(|hidden| (Key::Fixed(hidden), hidden.scalar()))).collect()
}

fn check_size(draft: &Draft) -> Result<()> {
    let sizes = draft.functions[0].parameters().iter().map(|p| p.scalar().bytes());
    let bytes = sizes.fold(0, |end: u64, size| end.next_multiple_of(size) + size);
    if bytes > limits::PARAMETER_BYTES {
        let what = format!("the kernel's arguments take {bytes} bytes");
        return Err(
            limits::exceeded(&what, limits::PARAMETER_BYTES).note("pass large data in arrays")
        );
    }
    Ok(())
}
