//! Checks that a draft is well formed: types, arity, references and dominance.
//!
//! MLIR's verifier would find much of this too, but only after the passes had relied on it, and it
//! could not say which lowering or pass was at fault. Unreachable blocks are not checked.

use treadle_ir::ErrorKind;
use treadle_runtime::{ErrorRecord, Scalar};

use super::{
    AtomicOp, BlockId, ControlFlow, Draft, Function, GenericOp, Op, OpKind, OriginId, Register,
    RegisterType, Terminator,
};
use crate::Result;

/// A register's definition: its block, the number of ops there that run before it exists, its
/// origin, and the register itself with its type.
type Definition = (BlockId, usize, OriginId, Register);

impl Draft {
    /// Finds the first fault in the draft, and blames the extension that wrote the op.
    pub fn verify(&self) -> Result<()> {
        if self.functions.is_empty() {
            return self.fault(OriginId::default(), "the draft has no kernel");
        }
        self.functions.iter().try_for_each(|function| {
            self.verify_edges(function)?;
            let flow = ControlFlow::of(function);
            self.verify_dominance(function, &flow)?;
            flow.order.iter().try_for_each(|id| self.verify_types(function, *id))
        })
    }

    fn fault(&self, origin: OriginId, problem: &str) -> Result<()> {
        Err(self.blame(origin, ErrorKind::Extension, problem))
    }

    fn verify_edges(&self, function: &Function) -> Result<()> {
        let exists = |target: BlockId| (1..function.blocks.len()).contains(&target.0);
        let edges_exist =
            |block: &&super::Block| block.terminator.edges().iter().all(|e| exists(e.target));
        match function.blocks.iter().find(|block| !edges_exist(block)) {
            Some(block) => {
                self.fault(block.origin, "a jump goes to the entry block or to no block")
            }
            None if function.blocks.is_empty() => {
                self.fault(OriginId::default(), "a function has no entry block")
            }
            None => Ok(()),
        }
    }

    fn verify_dominance(&self, function: &Function, flow: &ControlFlow) -> Result<()> {
        let mut definitions: Vec<Option<Definition>> = vec![None; self.register_count];
        for &id in &flow.order {
            let block = &function.blocks[id.0];
            let parameters = block.parameters.iter().map(|&r| (id, 0, block.origin, r));
            let results = (1..).zip(&block.ops).flat_map(|(after, op)| {
                op.results.iter().map(move |&result| (id, after, op.origin, result))
            });
            for definition @ (_, _, origin, register) in parameters.chain(results) {
                match register.index().and_then(|index| definitions.get_mut(index)) {
                    Some(slot @ None) => *slot = Some(definition),
                    Some(_) => return self.fault(origin, "a register is defined twice"),
                    None => return self.fault(origin, "a result is not a register of this draft"),
                }
            }
        }
        for &id in &flow.order {
            let block = &function.blocks[id.0];
            let passed = block.terminator.edges().iter().flat_map(|edge| &edge.arguments);
            let by_terminator = block.terminator.operands().iter().chain(passed);
            let by_ops = block.ops.iter().enumerate().flat_map(|(position, op)| {
                op.operands.iter().map(move |&operand| (position, op.origin, operand))
            });
            let uses = by_ops.chain(by_terminator.map(|&r| (block.ops.len(), block.origin, r)));
            for (position, user, register) in uses {
                let Some(index) = register.index() else { continue };
                let outside = "a register is used outside the branch or loop that defines it";
                match definitions.get(index).copied().flatten() {
                    None => self.fault(user, outside),
                    Some((.., defined)) if defined != register => {
                        self.fault(user, "a register is used with another type than its own")
                    }
                    Some((home, after, ..)) if home == id && after > position => {
                        self.fault(user, "a register is used before the op that defines it")
                    }
                    Some((home, _, origin, _)) if !flow.dominates(home, id) => {
                        self.fault(origin, outside)
                    }
                    Some(_) => Ok(()),
                }?;
            }
        }
        Ok(())
    }

    fn verify_types(&self, function: &Function, id: BlockId) -> Result<()> {
        let block = &function.blocks[id.0];
        if let Some(op) = block.ops.iter().find(|op| !self.is_well_typed(op)) {
            let (operands, results) = (types(&op.operands), types(&op.results));
            let name =
                op.generic().map_or_else(|| format!("{:?}", op.kind), |g| g.name.to_string());
            let problem = format!("{name} cannot take {operands:?} and give {results:?}");
            return self.fault(op.origin, &problem);
        }
        for edge in block.terminator.edges() {
            let wanted = &function.blocks[edge.target.0].parameters;
            if !are_alike(&edge.arguments, wanted) {
                let (passed, wanted) = (types(&edge.arguments), types(wanted));
                let problem = format!("a jump passes {passed:?} to a block that takes {wanted:?}");
                return self.fault(block.origin, &problem);
            }
        }
        let is_valid = match &block.terminator {
            Terminator::Branch(condition, _) => condition.scalar() == Scalar::Bool,
            Terminator::Raise(site, values) => {
                (*site as usize) < self.plan.errors.len()
                    && values.len() <= ErrorRecord::MAX_VALUES
                    && values.iter().all(|value| value.scalar() == Scalar::I64)
            }
            _ => true,
        };
        if is_valid {
            return Ok(());
        }
        let operands = types(block.terminator.operands());
        self.fault(block.origin, &format!("a block cannot end in this way with {operands:?}"))
    }

    fn is_well_typed(&self, op: &Op) -> bool {
        let is = |register: &Register, scalar: Scalar| register.ty() == scalar.into();
        let is_scalar = |register: &Register| register.ty().as_scalar().is_some();
        let is_address = |register: &Register| register.ty().holds_address();
        let is_integer = |register: &Register| register.scalar().is_integer();
        let all_like = |result: &Register| op.operands.iter().all(|r| r.ty() == result.ty());
        match (&op.kind, &op.operands[..], &op.results[..]) {
            (OpKind::Int(..), [_, _], [result]) | (OpKind::Within, [_, _, _], [result]) => {
                is_integer(result) && all_like(result)
            }
            (OpKind::Float(float), operands, [result]) => {
                operands.len() == float.arity() && result.scalar().is_float() && all_like(result)
            }
            (OpKind::Compare(..), [a, _], [result]) => all_like(a) && is(result, Scalar::Bool),
            (OpKind::Convert(_), [value], [result]) => {
                (is_scalar(value) || is_address(value)) && is_scalar(result)
            }
            (OpKind::Bitcast, [value], [result]) => {
                is_scalar(value)
                    && is_scalar(result)
                    && value.scalar().bits() == result.scalar().bits()
            }
            (OpKind::Select, [condition, yes, no], [result]) => {
                is(condition, Scalar::Bool) && yes.ty() == result.ty() && no.ty() == result.ty()
            }
            (OpKind::Offset(_), [pointer, index], [result]) => {
                is_address(pointer) && is_integer(index) && is_address(result)
            }
            (OpKind::Load(_), [pointer], [_]) | (OpKind::Store(_), [pointer, _], []) => {
                is_address(pointer)
            }
            (OpKind::Atomic(atomic), [pointer, values @ ..], [result]) => {
                is_address(pointer)
                    && values.len() == 1 + usize::from(*atomic == AtomicOp::CompareExchange)
                    && values.iter().all(|value| value.ty() == result.ty())
            }
            (OpKind::Geometry(_, axis), [], [result]) => *axis < 3 && is(result, Scalar::I32),
            (OpKind::Address(global), [], [result]) => {
                *global < self.globals.len() && is_address(result)
            }
            (OpKind::StackSlot { .. }, [], [result]) => is_address(result),
            (OpKind::Frame(_), [bytes], [result]) => is_integer(bytes) && is_address(result),
            (OpKind::Call(callee), arguments, []) => {
                let entry = self.functions.get(*callee).and_then(|callee| callee.blocks.first());
                entry.is_some_and(|entry| are_alike(arguments, &entry.parameters))
            }
            (OpKind::External(..), _, [] | [_]) => true,
            (OpKind::Generic(generic), ..) => fits_generic(generic, op),
            (OpKind::Hidden(hidden), [], [result]) => is(result, hidden.scalar()),
            (OpKind::Allocate(site), sizes, [result]) => {
                let rank = self.allocations.get(*site).map(|site| site.rank);
                rank.is_some_and(|rank| [rank, 2 * rank].contains(&sizes.len()))
                    && sizes.iter().all(|size| is(size, Scalar::I64))
                    && is_address(result)
            }
            (OpKind::Allocated(site), [pointer, ..], []) => {
                *site < self.allocations.len() && is_address(pointer)
            }
            _ => false,
        }
    }
}

/// Whether an op has the results that its generic form lists, and the operands that it declares.
fn fits_generic(generic: &GenericOp, op: &Op) -> bool {
    let holds =
        |position: usize, test: fn(&Register) -> bool| op.operands.get(position).is_some_and(test);
    let is_pointer = |position| holds(position, |operand| operand.ty().holds_address());
    let is_integer = |position| holds(position, |operand| operand.scalar().is_integer());
    generic.results.iter().map(RegisterType::from).eq(op.results.iter().map(|result| result.ty()))
        && generic.declared().is_none_or(|declared| {
            declared.points_into.is_none_or(is_pointer)
                && declared
                    .accesses
                    .iter()
                    .all(|a| is_pointer(a.pointer) && a.count.is_none_or(is_integer))
        })
}

fn are_alike(one: &[Register], other: &[Register]) -> bool {
    one.iter().map(|register| register.ty()).eq(other.iter().map(|register| register.ty()))
}

fn types(registers: &[Register]) -> Vec<RegisterType> {
    registers.iter().map(|register| register.ty()).collect()
}
