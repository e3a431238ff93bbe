//! Refuses programs that could tell a copy from the object that Python would share.
//!
//! Closures and iterators are values. A closure holds a copy of each variable that it captures,
//! which goes stale if the variable is assigned. A loop advances a copy of its iterator, so the
//! original would start again.

use rustc_hash::FxHashMap;
use treadle_ir::{
    CapturedVariable, Constant, Deferred, Diagnostic, ErrorKind, Function, Instruction, Op, Value,
    names,
};

use super::{Operand, Typing};
use crate::{BoundType, Result, Type};

/// The functions that leave an iterator where it is, or give the advanced one back.
const NOT_CONSUMING: [&str; 9] = [
    names::HAS_NEXT,
    names::ITEM,
    names::ADVANCE,
    names::IS,
    names::IS_NOT,
    names::LEN,
    names::GETITEM,
    "isinstance",
    "type",
];

/// Checks the reached blocks of a function, given what is known of each value.
pub(super) fn check(
    typing: &Typing<'_>,
    ir: &Function,
    operands: &[Option<Operand>],
    reached: &[bool],
) -> Result<()> {
    let type_of = |value: Value| Some(operands[value.index()].as_ref()?.ty.once_assigned());
    let (mut closures, mut known) = (None, FxHashMap::default());
    let mut holds_iterator = |value| {
        let search = |ty| typing.compiler.holds(ty, Type::is_iterator);
        type_of(value).is_some_and(|ty| *known.entry(ty).or_insert_with(|| search(ty)))
    };
    for (block, data) in ir.blocks.iter().enumerate().filter(|(block, _)| reached[*block]) {
        for (index, instruction) in data.instructions.iter().enumerate() {
            let is_live = |value| ir.is_live_after(value, block, index);
            if let Op::Constant(constant) = &instruction.op
                && let Some(Deferred::Assignment(variable)) = constant.as_deferred()
            {
                let closures = closures.get_or_insert_with(|| copies_held(typing, ir, type_of));
                if closures.iter().any(|(value, copied)| copied == variable && is_live(*value)) {
                    return Err(stale_closure(variable, instruction));
                }
            }
            if takes_iterator_twice(ir, &mut holds_iterator, operands, (block, index)) {
                return Err(reused_iterator(instruction));
            }
            let function = match &instruction.op {
                Op::Apply(function, _) => &**function,
                Op::Call(callee, _) => match type_of(*callee).and_then(Type::only_value) {
                    Some(Constant::Symbol(function)) => function,
                    _ => "",
                },
                Op::Bind(..) => "",
                _ => continue,
            };
            let used = instruction.op.operands();
            let is_reused = |(position, &value): (usize, &Value)| {
                holds_iterator(value)
                    && !NOT_CONSUMING.contains(&function)
                    && (used[..position].contains(&value) || is_live(value))
            };
            if used.iter().enumerate().any(is_reused) {
                return Err(reused_iterator(instruction));
            }
        }
    }
    Ok(())
}

/// Whether an instruction takes an iterator out of a tuple or a struct that will give it again.
fn takes_iterator_twice(
    ir: &Function,
    holds_iterator: &mut impl FnMut(Value) -> bool,
    operands: &[Option<Operand>],
    (block, index): (usize, usize),
) -> bool {
    // The container, and which part of it is taken, if that is known.
    let part = |op: &Op| match op {
        Op::Attribute(object, name) => Some((*object, Some(Constant::Str(name.clone())))),
        Op::Apply(function, used)
            if let (names::GETITEM, &[container, at]) = (&**function, &used[..]) =>
        {
            let at = operands[at.index()].as_ref().and_then(Operand::as_int);
            Some((container, at.filter(|&at| at >= 0).map(Constant::Int)))
        }
        _ => None,
    };
    let instruction = &ir.blocks[block].instructions[index];
    let Some((container, taken)) = part(&instruction.op) else { return false };
    let may_take_it = |later: &Instruction| {
        let other = part(&later.op).and_then(|(_, other)| other);
        other.is_none() || taken.is_none() || other == taken
    };
    holds_iterator(instruction.result)
        && holds_iterator(container)
        && ir.is_used_after(container, block, index, may_take_it)
}

/// Each value that is or contains a closure, with each variable that it holds a copy of.
fn copies_held<'t>(
    typing: &Typing<'_>,
    ir: &Function,
    type_of: impl Fn(Value) -> Option<&'t Type>,
) -> Vec<(Value, CapturedVariable)> {
    let mut held = vec![];
    for block in &ir.blocks {
        let results = block.instructions.iter().map(|instruction| instruction.result);
        for value in block.parameters.iter().copied().chain(results) {
            let mut pending: Vec<_> = type_of(value).cloned().into_iter().collect();
            while let Some(ty) = pending.pop() {
                let (captures, bound) = bound_captures(&ty);
                held.extend(captures.iter().take(bound).flatten().map(|v| (value, v.clone())));
                let layout = typing.compiler.layout(&ty).unwrap_or_default();
                pending.extend(layout.members.into_iter().filter_map(|member| member.ty));
            }
        }
    }
    held
}

/// What the function behind a callable captures, and how many of its parameters are bound.
fn bound_captures(ty: &Type) -> (&[Option<CapturedVariable>], usize) {
    match (ty.only_value(), ty.get()) {
        (Some(Constant::Function(function)), _) => (function.0.captures(), 0),
        (_, Some(BoundType(members))) if let [callee, arguments @ ..] = &members[..] => {
            let (captures, bound) = bound_captures(callee);
            (captures, bound + arguments.len())
        }
        _ => (&[], 0),
    }
}

fn stale_closure(variable: &CapturedVariable, assignment: &Instruction) -> Diagnostic {
    let name = variable.name();
    let problem =
        format!("assigning `{name}` after storing a closure over it is not supported in a kernel");
    Diagnostic::new(ErrorKind::Unsupported, problem)
        .at(&assignment.span)
        .note(format!("the closure is used later, and holds the old value; pass `{name}` to it"))
}

fn reused_iterator(first_use: &Instruction) -> Diagnostic {
    let problem = "using an iterator more than once is not supported in a kernel";
    Diagnostic::new(ErrorKind::Unsupported, problem)
        .at(&first_use.span)
        .note("it would start again, not go on from here; make a new one for each use")
}
