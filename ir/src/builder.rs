//! Builds a function from variables and jumps, leaving SSA form to [`crate::ssa`].

use rustc_hash::FxHashMap;

use crate::{
    Argument, Block, Constant, Diagnostic, Edge, Function, Instruction, Name, Op, Parameter, Span,
    Terminator, Value, names, ssa,
};

/// A mutable variable of the function being built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variable(u32);

#[derive(Default)]
pub(crate) struct OpenBlock {
    pub instructions: Vec<Instruction>,
    pub terminator: Option<(Terminator, Span)>,
    /// What each variable holds after the instructions so far.
    pub holds: FxHashMap<Variable, Value>,
    /// The values that stand for what variables hold on entry.
    pub incoming: Vec<(Variable, Value)>,
}

/// Builds a [`Function`].
///
/// Code goes to the current block. After a terminator it goes to a new, unreachable block until
/// [`switch_to`](Self::switch_to) is called. A [`Value`] may be used wherever its block dominates;
/// anything else travels in a [`Variable`].
pub struct FunctionBuilder {
    pub(crate) name: Name,
    pub(crate) definition: Span,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) blocks: Vec<OpenBlock>,
    pub(crate) value_names: Vec<Option<Name>>,
    variable_names: Vec<Option<Name>>,
    /// The blocks that assign each variable.
    pub(crate) writers: FxHashMap<Variable, Vec<Block>>,
    current: Block,
    span: Span,
}

impl FunctionBuilder {
    /// Starts a function in its entry block.
    pub fn new(name: &str, parameters: Vec<Parameter>, definition: Span) -> Self {
        Self {
            name: name.into(),
            value_names: parameters.iter().map(|p| Some(p.name.clone())).collect(),
            parameters,
            blocks: vec![OpenBlock::default()],
            variable_names: vec![],
            writers: FxHashMap::default(),
            current: Block::ENTRY,
            span: definition.clone(),
            definition,
        }
    }

    /// The values of the function's parameters.
    pub fn arguments(&self) -> Vec<Value> {
        (0..self.parameters.len() as u32).map(Value).collect()
    }

    /// Sets the source of what is built from now on.
    pub fn set_span(&mut self, span: Span) {
        self.span = span;
    }

    /// The source of what is being built.
    pub fn span(&self) -> &Span {
        &self.span
    }

    /// A new variable, named if the user wrote it. It is [`Constant::Undefined`] until written.
    pub fn variable(&mut self, name: Option<&str>) -> Variable {
        self.variable_names.push(name.map(Name::from));
        Variable(self.variable_names.len() as u32 - 1)
    }

    /// Assigns a variable.
    pub fn write(&mut self, variable: Variable, value: Value) {
        if let Some(name @ None) = self.value_names.get_mut(value.index()) {
            name.clone_from(&self.variable_names[variable.0 as usize]);
        }
        self.blocks[self.current.index()].holds.insert(variable, value);
        self.writers.entry(variable).or_default().push(self.current);
    }

    /// What a variable holds here.
    pub fn read(&mut self, variable: Variable) -> Value {
        self.read_in(self.current, variable)
    }

    pub(crate) fn read_in(&mut self, block: Block, variable: Variable) -> Value {
        if let Some(&value) = self.blocks[block.index()].holds.get(&variable) {
            return value;
        }
        let value = self.new_value(self.variable_names[variable.0 as usize].clone());
        let block = &mut self.blocks[block.index()];
        block.holds.insert(variable, value);
        block.incoming.push((variable, value));
        value
    }

    fn new_value(&mut self, name: Option<Name>) -> Value {
        self.value_names.push(name);
        Value(self.value_names.len() as u32 - 1)
    }

    /// Appends an instruction.
    pub fn push(&mut self, op: Op) -> Value {
        let result = self.new_value(None);
        let span = self.span.clone();
        self.blocks[self.current.index()].instructions.push(Instruction { result, op, span });
        result
    }

    /// Appends a constant.
    pub fn constant(&mut self, constant: Constant) -> Value {
        self.push(Op::Constant(constant))
    }

    /// Appends a call of the function with a dotted name.
    pub fn apply(&mut self, function: &str, arguments: &[Value]) -> Value {
        self.push(Op::Apply(function.into(), arguments.to_vec()))
    }

    /// Appends a call of a value, with positional arguments.
    pub fn call(&mut self, callee: Value, arguments: &[Value]) -> Value {
        self.push(Op::Call(callee, arguments.iter().copied().map(Argument::from).collect()))
    }

    /// Appends `object.name`.
    pub fn attribute(&mut self, object: Value, name: &str) -> Value {
        self.push(Op::Attribute(object, name.into()))
    }

    /// A new, empty block.
    pub fn block(&mut self) -> Block {
        self.blocks.push(OpenBlock::default());
        Block(self.blocks.len() as u32 - 1)
    }

    /// The block that code goes to.
    pub fn current_block(&self) -> Block {
        self.current
    }

    /// Makes a block that has no terminator yet the current one.
    pub fn switch_to(&mut self, block: Block) {
        self.current = block;
    }

    /// Ends the block with a jump. Nothing may jump to the entry block.
    pub fn jump(&mut self, target: Block) {
        self.terminate(Terminator::Jump(Edge { target, arguments: vec![] }));
    }

    /// Ends the block with a branch on the truth of a value.
    ///
    /// After `x is None` or `x is not None`, the variables that hold `x` are narrowed with
    /// [`names::PRESENT`] on the side where it is not `None`.
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) {
        let mut targets = [if_true, if_false];
        if let Some((tested, side)) = self.test_for_none(condition) {
            targets[side] = self.narrowing_block(tested, targets[side]);
        }
        let edges = targets.map(|target| Edge { target, arguments: vec![] });
        self.terminate(Terminator::Branch(condition, edges));
    }

    /// The value that `condition` compares with `None`, and the side on which it is present.
    fn test_for_none(&self, condition: Value) -> Option<(Value, usize)> {
        let [.., none, test] = self.blocks[self.current.index()].instructions.as_slice() else {
            return None;
        };
        let (Op::Constant(Constant::None), Op::Apply(name, operands)) = (&none.op, &test.op) else {
            return None;
        };
        let side = [names::IS_NOT, names::IS].iter().position(|known| **known == **name)?;
        let &[tested, other] = operands.as_slice() else { return None };
        (test.result == condition && other == none.result).then_some((tested, side))
    }

    fn narrowing_block(&mut self, tested: Value, next: Block) -> Block {
        let holds = &self.blocks[self.current.index()].holds;
        let mut holders: Vec<_> = holds.iter().filter(|e| *e.1 == tested).map(|e| *e.0).collect();
        if holders.is_empty() {
            return next;
        }
        holders.sort();
        let (resume, narrowing) = (self.current, self.block());
        self.switch_to(narrowing);
        let present = self.apply(names::PRESENT, &[tested]);
        for variable in holders {
            self.write(variable, present);
        }
        self.jump(next);
        self.switch_to(resume);
        narrowing
    }

    /// Ends the block by returning a value.
    pub fn return_value(&mut self, value: Value) {
        self.terminate(Terminator::Return(value));
    }

    /// Ends the block by returning `None`.
    pub fn return_none(&mut self) {
        let none = self.constant(Constant::None);
        self.return_value(none);
    }

    /// Ends the block by raising an exception.
    pub fn raise(&mut self, exception: Value) {
        self.apply(names::RAISE, &[exception]);
        self.terminate(Terminator::Unreachable);
    }

    pub(crate) fn terminate(&mut self, terminator: Terminator) {
        self.blocks[self.current.index()].terminator = Some((terminator, self.span.clone()));
        self.current = self.block();
    }

    /// Drops unreachable blocks, puts the function in SSA form and verifies it.
    pub fn finish(self) -> Result<Function, Diagnostic> {
        let function = ssa::construct(self)?;
        function.verify()?;
        Ok(function)
    }
}
