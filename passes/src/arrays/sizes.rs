//! Slices the arithmetic behind a size out of the kernel, for the host to evaluate at launch.
//!
//! The slice follows operands back to launch parameters, the launch's geometry and constants. A
//! value chosen by branches becomes selects on their conditions. A load is unknown. A value that a
//! loop changes is bounded by the loop's iterations if it counts them, and otherwise by the values
//! that can flow into it.

use rustc_hash::{FxHashMap, FxHashSet};
use treadle_core::analysis::{ControlFlow, Definition, Definitions, Loops};
use treadle_core::draft::{BlockId, Edge, Function, Op, OpKind, OriginId, Register};
use treadle_runtime::size::{Geometry, IntOp, SizeNode, SizeOp, SizeProgram};
use treadle_runtime::{Hidden, Scalar};

use super::induction::{Induction, home};

/// What a value varies with, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Varies {
    Launch,
    Block,
    Thread,
    Loop,
    Data,
}

/// A node of the size program, and the op that makes it vary as much as it does.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub node: u32,
    pub varies: Varies,
    pub cause: OriginId,
}

pub(super) struct Slicer<'f> {
    pub program: SizeProgram,
    function: &'f Function,
    flow: &'f ControlFlow,
    definitions: &'f Definitions<'f>,
    loops: &'f Loops,
    sliced: FxHashMap<Register, Size>,
}

/// The choice among the values that reach one block parameter.
struct Choice {
    join: BlockId,
    position: usize,
    /// What the parameter is once control is in a block; `None` if it does not get there.
    from: FxHashMap<BlockId, Option<Size>>,
}

impl<'f> Slicer<'f> {
    pub fn new(
        function: &'f Function,
        flow: &'f ControlFlow,
        definitions: &'f Definitions<'f>,
        loops: &'f Loops,
    ) -> Self {
        Self {
            program: SizeProgram::default(),
            function,
            flow,
            definitions,
            loops,
            sliced: FxHashMap::default(),
        }
    }

    pub fn slice(&mut self, register: Register) -> Size {
        if let Some(&size) = self.sliced.get(&register) {
            return size;
        }
        let scalar = register.scalar();
        let size = deeply(|| match (register.bits(), self.definitions.get(register)) {
            (Some(bits), _) => self.node(scalar, SizeOp::Constant(bits), &[]),
            (_, Some(Definition::Op(.., op))) => self.op(op, scalar),
            (_, Some(Definition::Parameter(BlockId(0), index))) => {
                self.node(scalar, SizeOp::Parameter(index as u32), &[])
            }
            (_, Some(Definition::Parameter(block, position))) => self.join(block, position, scalar),
            _ => self.leaf(scalar, SizeOp::Unknown, Varies::Data, OriginId::default()),
        });
        self.sliced.insert(register, size);
        size
    }

    fn leaf(&mut self, scalar: Scalar, op: SizeOp, varies: Varies, cause: OriginId) -> Size {
        self.program.nodes.push(SizeNode { scalar, op });
        Size { node: self.program.nodes.len() as u32 - 1, varies, cause }
    }

    fn node(&mut self, scalar: Scalar, op: SizeOp, operands: &[Size]) -> Size {
        let most = operands.iter().max_by_key(|size| size.varies);
        let (varies, cause) =
            most.map_or((Varies::Launch, OriginId::default()), |size| (size.varies, size.cause));
        self.leaf(scalar, op, varies, cause)
    }

    fn op(&mut self, op: &Op, scalar: Scalar) -> Size {
        use OpKind::*;
        match op.kind {
            Geometry(geometry, axis) => {
                let varies = match geometry {
                    self::Geometry::Thread => Varies::Thread,
                    self::Geometry::Block => Varies::Block,
                    _ => Varies::Launch,
                };
                return self.leaf(scalar, SizeOp::Geometry(geometry, axis), varies, op.origin);
            }
            Hidden(self::Hidden::GivenSharedBytes) => {
                return self.node(scalar, SizeOp::GivenSharedBytes, &[]);
            }
            // A value that the host knows exactly needs no bounds, which may vary more than it does.
            Within if self.slice(op.operands[0]).varies == Varies::Launch => {
                return self.slice(op.operands[0]);
            }
            Int(..) | Float(_) | Compare(..) | Convert(_) | Select | Within => {}
            _ => return self.leaf(scalar, SizeOp::Unknown, Varies::Data, op.origin),
        }
        let operands: Vec<_> = op.operands.iter().map(|&operand| self.slice(operand)).collect();
        let at = |index: usize| operands[index].node;
        let sliced = match op.kind {
            Int(int, _) => SizeOp::Int(int, at(0), at(1)),
            Float(float) => SizeOp::Float(float, operands.iter().map(|size| size.node).collect()),
            Compare(relation, sign) => SizeOp::Compare(relation, sign, at(0), at(1)),
            Convert(sign) => SizeOp::Convert(sign, at(0)),
            Select => SizeOp::Select(at(0), at(1), at(2)),
            _ => SizeOp::Within(at(0), at(1), at(2)),
        };
        self.node(scalar, sliced, &operands)
    }

    fn join(&mut self, join: BlockId, position: usize, scalar: Scalar) -> Size {
        let unknown =
            self.leaf(scalar, SizeOp::Unknown, Varies::Loop, self.function.blocks[join.0].origin);
        let is_loop = self.flow.predecessors(join).iter().any(|&(from, _)| from >= join);
        if is_loop {
            let parameter = self.function.blocks[join.0].parameters[position];
            // Whatever is computed from the parameter itself is unknown.
            self.sliced.insert(parameter, unknown);
            let counted = self.count(join, parameter, unknown);
            return counted
                .or_else(|| self.any_source(join, parameter, unknown))
                .unwrap_or(unknown);
        }
        let Some(top) = self.flow.immediate_dominator(join) else { return unknown };
        self.choose(&mut Choice { join, position, from: FxHashMap::default() }, top)
            .unwrap_or(unknown)
    }

    /// The bounds of a counter, such as that of `enumerate`.
    fn count(&mut self, header: BlockId, parameter: Register, unknown: Size) -> Option<Size> {
        let of = self.loops.around(header).filter(|found| found.header == header)?;
        let Self { function, flow, definitions, .. } = *self;
        let induction = Induction { function, flow, definitions, of };
        let (counter, (from, to)) = (induction.counter(parameter)?, induction.span()?);
        let constant = |value| Register::int(Scalar::I64, value);
        let [start, from, to, step, zero, one] =
            [counter.start, from, to, constant(counter.step), constant(0), constant(1)]
                .map(|register| self.slice(register));
        let mut int =
            |op, a: Size, b: Size| self.node(Scalar::I64, SizeOp::Int(op, a.node, b.node), &[a, b]);
        let span = int(IntOp::Sub, to, from);
        // The test may be `<=`.
        let iterations = int(IntOp::Add, span, one);
        let iterations = int(IntOp::MaxSigned, iterations, zero);
        let distance = int(IntOp::Mul, iterations, step);
        let end = int(IntOp::Add, start, distance);
        let (low, high) = (int(IntOp::MinSigned, start, end), int(IntOp::MaxSigned, start, end));
        let within = SizeOp::Within(unknown.node, low.node, high.node);
        Some(self.node(Scalar::I64, within, &[unknown, low, high]))
    }

    /// One of the values that reach a loop's parameter unchanged, through swaps and broadcasts.
    fn any_source(&mut self, header: BlockId, parameter: Register, unknown: Size) -> Option<Size> {
        let (mut worklist, mut seen, mut sources) = (vec![parameter], FxHashSet::default(), vec![]);
        while let Some(register) = worklist.pop() {
            let is_inside = home(self.definitions, register)
                .is_some_and(|block| self.flow.dominates(header, block));
            // The bound of every extent says nothing of this one.
            let only_marks_extent =
                |op: &Op| op.operands[2].as_int().is_some_and(|high| high >= i32::MAX.into());
            match self.definitions.get(register).filter(|_| is_inside) {
                _ if !seen.insert(register) => {}
                Some(Definition::Parameter(block, position)) => {
                    worklist.extend(self.flow.predecessors(block).iter().map(|&(from, side)| {
                        self.function.blocks[from.0].terminator.edges()[side].arguments[position]
                    }));
                }
                Some(Definition::Op(.., op)) if op.kind == OpKind::Select => {
                    worklist.extend(&op.operands[1..]);
                }
                Some(Definition::Op(.., op))
                    if op.kind == OpKind::Within && only_marks_extent(op) =>
                {
                    worklist.push(op.operands[0]);
                }
                _ => sources.push(register),
            }
        }
        let sources: Vec<_> = sources.into_iter().map(|source| self.slice(source)).collect();
        let either = self.leaf(Scalar::Bool, SizeOp::Unknown, Varies::Loop, unknown.cause);
        sources.into_iter().reduce(|a, b| {
            self.node(
                parameter.scalar(),
                SizeOp::Select(either.node, a.node, b.node),
                &[a, b, either],
            )
        })
    }

    fn choose(&mut self, choice: &mut Choice, block: BlockId) -> Option<Size> {
        if let Some(&known) = choice.from.get(&block) {
            return known;
        }
        let terminator = &self.function.blocks[block.0].terminator;
        let sides: Vec<_> = terminator
            .edges()
            .iter()
            .map(|edge| deeply(|| self.follow(choice, block, edge)))
            .collect();
        let chosen = match sides[..] {
            [Some(yes), Some(no)] if yes.node != no.node => {
                Some(self.select(terminator.operands()[0], yes, no))
            }
            _ => sides.into_iter().flatten().next(),
        };
        choice.from.insert(block, chosen);
        chosen
    }

    fn follow(&mut self, choice: &mut Choice, from: BlockId, edge: &Edge) -> Option<Size> {
        if edge.target == choice.join {
            return Some(self.slice(edge.arguments[choice.position]));
        }
        // Going round a loop adds no choice: what decides a way out in one iteration and not in another
        // is unknown, so both its sides count already. Blocks are in reverse post-order.
        let leads_on = from < edge.target && edge.target < choice.join;
        leads_on.then(|| self.choose(choice, edge.target)).flatten()
    }

    fn select(&mut self, condition: Register, yes: Size, no: Size) -> Size {
        let condition = self.slice(condition);
        let scalar = self.program.nodes[yes.node as usize].scalar;
        self.node(scalar, SizeOp::Select(condition.node, yes.node, no.node), &[condition, yes, no])
    }
}

fn deeply<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(64 << 10, 1 << 20, step)
}
