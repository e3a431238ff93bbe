//! Finds the extents that are the same on every path, such as that of `y` round `y = y - 0.05 * y`.
//!
//! This is optimistic copy propagation, as in SCCP: a block parameter is taken to equal the first
//! value that reaches it until another does. It looks through `Within` and through the selects of
//! broadcasting, and folds constants, so a constant shape stays one through a loop.

use rustc_hash::FxHashMap;
use smallvec::smallvec;
use treadle_core::Result;
use treadle_core::draft::{ControlFlow, Function, Op, OpKind, Register, Writer};
use treadle_runtime::Scalar;
use treadle_runtime::size::Sign;

/// A function that has not settled by then is left as it is.
const MAX_SWEEPS: usize = 32;

pub fn run(writer: &mut Writer) -> Result<()> {
    let mut has_changed = false;
    for index in 0..writer.draft.functions.len() {
        let function = &writer.draft.functions[index];
        if !super::makes_local_arrays(&writer.draft, function) {
            continue;
        }
        let Some(values) = Values::of(function) else { continue };
        let parameters = function.blocks.iter().flat_map(|block| &block.parameters);
        let replaced = parameters.map(|&p| (p, values.get(p))).filter(|(p, value)| p != value);
        let replaced = replaced.collect();
        let selects = function.ops().filter(|op| op.kind == OpKind::Select);
        let has_equal_arms: FxHashMap<_, _> = selects
            .map(|op| (op.results[0], values.get(op.operands[1]) == values.get(op.operands[2])))
            .collect();
        writer.rewrite_replacing(index, replaced, &mut |w: &mut Writer, op: &Op| {
            Ok(match op.results[..] {
                [result] if values.get(result).bits().is_some() => smallvec![values.get(result)],
                [result] if has_equal_arms.get(&result) == Some(&true) => smallvec![op.operands[1]],
                _ => w.push_copy(op),
            })
        })?;
        has_changed = true;
    }
    if has_changed { writer.simplify() } else { Ok(()) }
}

/// For each integer, the constant or the earliest register that it always equals.
#[derive(Default)]
struct Values(FxHashMap<Register, Register>);

impl Values {
    fn of(function: &Function) -> Option<Self> {
        let (flow, mut values) = (ControlFlow::of(function), Self::default());
        (0..MAX_SWEEPS).any(|sweep| !values.sweep(function, &flow, sweep == 0)).then_some(values)
    }

    fn get(&self, register: Register) -> Register {
        *self.0.get(&register).unwrap_or(&register)
    }

    /// Whether anything changed. The first sweep ignores the edges that close loops.
    fn sweep(&mut self, function: &Function, flow: &ControlFlow, is_first: bool) -> bool {
        let before = self.0.clone();
        for &id in &flow.order {
            let block = &function.blocks[id.0];
            for (position, &parameter) in block.parameters.iter().enumerate() {
                if parameter.ty() != Scalar::I64.into()
                    || self.0.get(&parameter) == Some(&parameter)
                {
                    continue;
                }
                // What a back edge brings was computed from the parameter's previous value, so it
                // agrees with any value that the parameter has now if it equals that one.
                let previous = self.0.get(&parameter).copied();
                let mut incoming = flow.predecessors(id).iter().filter_map(|&(from, side)| {
                    let edge = &function.blocks[from.0].terminator.edges()[side];
                    let value = self.get(edge.arguments[position]);
                    let agrees = is_first || Some(value) == previous;
                    (!(flow.is_back_edge(from, id) && agrees)).then_some(value)
                });
                let only = incoming.next().filter(|&first| incoming.all(|value| value == first));
                self.0.insert(parameter, only.unwrap_or(parameter));
            }
            for op in &block.ops {
                if let [result] = op.results[..]
                    && result.ty().as_scalar().is_some_and(Scalar::is_integer)
                {
                    self.0.insert(result, self.evaluate(op).unwrap_or(result));
                }
            }
        }
        is_first || before != self.0
    }

    fn evaluate(&self, op: &Op) -> Option<Register> {
        let at = |position: usize| self.get(op.operands[position]);
        let scalar = op.results[0].scalar();
        match op.kind {
            OpKind::Within => Some(at(0)),
            OpKind::Select if at(1) == at(2) => Some(at(1)),
            OpKind::Select => Some(if at(0).bits()? == 0 { at(2) } else { at(1) }),
            OpKind::Int(int, _) => {
                Some(Register::from_bits(scalar, int.apply(scalar, at(0).bits()?, at(1).bits()?)?))
            }
            OpKind::Compare(relation, sign) if at(0).ty() == Scalar::I64.into() => {
                let holds = match sign {
                    _ if at(0) == at(1) => relation.holds(0, 0),
                    Sign::Signed => relation.holds(at(0).as_int()?, at(1).as_int()?),
                    Sign::Unsigned => relation.holds(at(0).bits()?, at(1).bits()?),
                };
                Some(holds.into())
            }
            _ => None,
        }
    }
}
