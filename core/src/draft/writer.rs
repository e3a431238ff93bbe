//! Appends ops to a draft.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use treadle_runtime::size::{Geometry, IntOp};
use treadle_runtime::{Hidden, Scalar};

use super::{
    Attribute, Block, BlockId, Draft, Edge, Effects, Function, GenericOp, Op, OpKind, OriginId,
    Register, RegisterType, Registers, Terminator,
};
use crate::Compiler;

type Types = SmallVec<[RegisterType; 3]>;

/// Writes machine-level code at the end of one block, folding what is constant.
///
/// No method fails. An operand of the wrong type is noted, and reported when the lowering that
/// passed it returns.
pub struct Writer {
    /// The draft being written.
    pub draft: Draft,
    pub(super) function: usize,
    pub(super) block: BlockId,
    origin: OriginId,
    /// The conversions and additions written so far, which folding looks through.
    pub(super) definitions: FxHashMap<Register, (OpKind, Registers)>,
    mistake: Option<String>,
    /// Where registered ops and hidden parameters are looked up. A back end's writer has none.
    pub(super) compiler: Option<Compiler>,
    /// In a fragment, the pointers given to `prefer_constant_bank`, which needs the whole draft.
    pub(crate) bank_requests: Option<Vec<Register>>,
}

impl Writer {
    /// A writer at the entry of the draft's first function, if it has one.
    pub fn new(draft: Draft) -> Self {
        let (block, origin, definitions, mistake, compiler, bank_requests) = Default::default();
        Self { draft, function: 0, block, origin, definitions, mistake, compiler, bank_requests }
    }

    /// A writer that knows the ops and hidden parameters registered with a compiler.
    pub fn with_compiler(draft: Draft, compiler: &Compiler) -> Self {
        Self { compiler: Some(compiler.clone()), ..Self::new(draft) }
    }

    /// Adds a function with parameters of these types, and gives its index.
    pub fn add_function(&mut self, name: String, parameters: &[Scalar]) -> usize {
        let parameters = parameters.iter().map(|&scalar| self.register(scalar)).collect();
        let blocks = vec![Block { parameters, ..Block::default() }];
        self.draft.functions.push(Function { name, blocks, ..Function::default() });
        self.draft.functions.len() - 1
    }

    /// The function and block being written.
    pub fn position(&self) -> (usize, BlockId) {
        (self.function, self.block)
    }

    /// Goes on at the end of a block of any function.
    pub fn set_position(&mut self, (function, block): (usize, BlockId)) {
        (self.function, self.block) = (function, block);
    }

    /// Goes on at the end of a block of the same function.
    pub fn switch_to(&mut self, block: BlockId) {
        self.block = block;
    }

    /// The function being written.
    pub fn function(&self) -> &Function {
        &self.draft.functions[self.function]
    }

    pub(super) fn blocks(&mut self) -> &mut Vec<Block> {
        &mut self.draft.functions[self.function].blocks
    }

    /// Where the ops being written come from.
    pub fn origin(&self) -> OriginId {
        self.origin
    }

    /// Says where the ops written from now on come from.
    pub fn set_origin(&mut self, origin: OriginId) {
        self.origin = origin;
    }

    /// The first misuse since this was last called.
    pub fn take_mistake(&mut self) -> Option<String> {
        self.mistake.take()
    }

    pub(crate) fn note_mistake(&mut self, mistake: String) {
        self.mistake.get_or_insert(mistake);
    }

    pub(super) fn require(&mut self, holds: bool, what: &str, operands: &[Register]) {
        if !holds {
            let found: Vec<_> = operands.iter().map(|operand| operand.ty()).collect();
            self.note_mistake(format!("{what} cannot take operands of types {found:?}"));
        }
    }

    /// A register that nothing defines yet.
    pub fn register(&mut self, scalar: Scalar) -> Register {
        self.register_of(scalar.into())
    }

    /// A register of any type that nothing defines yet.
    pub fn register_of(&mut self, ty: RegisterType) -> Register {
        self.draft.register_count += 1;
        Register::numbered(ty, self.draft.register_count - 1)
    }

    /// Adds a block with parameters of these types, and gives it with them.
    pub fn add_block(&mut self, parameters: &[Scalar]) -> (BlockId, Vec<Register>) {
        self.add_block_of(parameters.iter().map(|&scalar| scalar.into()))
    }

    /// Like [`add_block`](Self::add_block), with parameters of any types.
    pub fn add_block_of(
        &mut self,
        parameters: impl IntoIterator<Item = RegisterType>,
    ) -> (BlockId, Vec<Register>) {
        let parameters: Vec<_> = parameters.into_iter().map(|ty| self.register_of(ty)).collect();
        self.blocks().push(Block { parameters: parameters.clone(), ..Block::default() });
        (BlockId(self.blocks().len() - 1), parameters)
    }

    /// Appends an op with results of these types, unless it folds away.
    pub fn push(&mut self, kind: OpKind, operands: &[Register], results: &[Scalar]) -> Registers {
        let results: Types = match &kind {
            OpKind::Generic(generic) => generic.results.iter().map(Into::into).collect(),
            OpKind::Select if operands.len() == 3 => smallvec![operands[1].ty()],
            _ => results.iter().map(|&scalar| scalar.into()).collect(),
        };
        self.push_typed(kind, operands, &results)
    }

    /// Like [`push`](Self::push), with results of any types.
    pub fn push_typed(
        &mut self,
        kind: OpKind,
        operands: &[Register],
        results: &[RegisterType],
    ) -> Registers {
        if let &[result] = results
            && let Some(folded) = self.fold(&kind, operands, result.scalar())
        {
            return smallvec![folded];
        }
        let results: Registers = results.iter().map(|&ty| self.register_of(ty)).collect();
        self.note_definition(&kind, operands, &results);
        let at_entry = matches!(
            kind,
            OpKind::Geometry(..)
                | OpKind::Address(_)
                | OpKind::StackSlot { .. }
                | OpKind::Hidden(_)
        );
        let block = if at_entry { 0 } else { self.block.0 };
        let op =
            Op { kind, operands: operands.into(), results: results.clone(), origin: self.origin };
        self.blocks()[block].ops.push(op);
        results
    }

    pub(super) fn note_definition(
        &mut self,
        kind: &OpKind,
        operands: &[Register],
        results: &[Register],
    ) {
        if matches!(kind, OpKind::Convert(_) | OpKind::Int(IntOp::Add, _)) {
            self.definitions.insert(results[0], (kind.clone(), operands.into()));
        }
    }

    /// Appends an op again, with new registers for its results.
    pub fn push_copy(&mut self, op: &Op) -> Registers {
        let results: Types = op.results.iter().map(|result| result.ty()).collect();
        self.push_typed(op.kind.clone(), &op.operands, &results)
    }

    pub(super) fn push_one(
        &mut self,
        kind: OpKind,
        operands: &[Register],
        result: Scalar,
    ) -> Register {
        self.push(kind, operands, &[result])[0]
    }

    /// Ends the block. Code goes to a new, unreachable one until [`switch_to`](Self::switch_to).
    pub fn terminate(&mut self, terminator: Terminator) {
        for edge in terminator.edges() {
            let wanted = self.function().blocks.get(edge.target.0).map(|block| &block.parameters);
            let passed = edge.arguments.iter().map(|argument| argument.ty());
            let fits = wanted.is_some_and(|wanted| wanted.iter().map(|r| r.ty()).eq(passed));
            self.require(fits, "the block after a branch or loop", &edge.arguments);
        }
        let terminator = match terminator {
            Terminator::Branch(condition, [if_true, if_false]) => {
                self.require(condition.scalar() == Scalar::Bool, "a branch", &[condition]);
                match condition.bits() {
                    Some(0) => Terminator::Jump(if_false),
                    None if if_true != if_false => {
                        Terminator::Branch(condition, [if_true, if_false])
                    }
                    _ => Terminator::Jump(if_true),
                }
            }
            other => other,
        };
        let (index, origin) = (self.block.0, self.origin);
        let block = &mut self.blocks()[index];
        (block.terminator, block.origin) = (terminator, origin);
        self.block = self.add_block(&[]).0;
    }

    /// Ends the block with a jump.
    pub fn jump(&mut self, target: BlockId, arguments: &[Register]) {
        self.terminate(Terminator::Jump(Edge::new(target, arguments)));
    }

    /// Ends the block with a branch.
    pub fn branch(&mut self, condition: Register, yes: impl Into<Edge>, no: impl Into<Edge>) {
        self.terminate(Terminator::Branch(condition, [yes.into(), no.into()]));
    }

    /// The thread's place, or the launch's size, along axis 0, 1 or 2, as a 32-bit integer.
    pub fn geometry(&mut self, geometry: Geometry, axis: u8) -> Register {
        self.require(axis < 3, "an axis past z", &[]);
        self.push_one(OpKind::Geometry(geometry, axis.min(2)), &[], Scalar::I32)
    }

    /// A parameter that the launch adds.
    pub fn hidden(&mut self, hidden: Hidden) -> Register {
        self.push_one(OpKind::Hidden(hidden), &[], hidden.scalar())
    }

    /// Calls a function of libdevice that has no effects, by its name less `__nv_`, such as `sinf`.
    /// The CPU back end has the same functions.
    pub fn library(&mut self, name: &str, arguments: &[Register], result: Scalar) -> Register {
        let symbol = format!("__nv_{name}").into();
        self.push_one(OpKind::External(symbol, Effects::Pure), arguments, result)
    }

    /// Calls a function that is linked in later.
    pub fn external(
        &mut self,
        symbol: &str,
        effects: Effects,
        arguments: &[Register],
        result: Option<Scalar>,
    ) -> Option<Register> {
        self.push(OpKind::External(symbol.into(), effects), arguments, result.as_slice()).pop()
    }

    /// Appends an upstream MLIR op, or a registered op, which gets its registered declaration
    /// unless it [has its own](GenericOp::declare).
    pub fn generic(&mut self, mut op: GenericOp, operands: &[Register]) -> Registers {
        match self.compiler.as_ref().map(|compiler| compiler.op_declaration(&op.name)) {
            Some(Ok(Some(declaration))) if op.declared().is_none() => op = op.declare(declaration),
            Some(Err(clash)) => self.note_mistake(clash.message.clone()),
            _ => {}
        }
        let acts = &*op.name == "llvm.inline_asm" && op.effects > Effects::Pure;
        if acts && op.get("has_side_effects").is_none() {
            op = op.attribute("has_side_effects", Attribute::Unit);
        }
        self.push(OpKind::Generic(op.into()), operands, &[])
    }
}
