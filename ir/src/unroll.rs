//! Replaces a loop with copies of its body.

use crate::dominance::DominatorTree;
use crate::{
    Block, Diagnostic, Edge, ErrorKind, Function, FunctionBuilder, Terminator, Value, Variable,
};

impl Function {
    /// The function with a `for` loop unrolled. The loop runs at most `iterations` times, and
    /// starts with the block `head`, whose branch takes its first edge into the body.
    ///
    /// The paths that leave the body by `break` or `return` are copied with it.
    pub fn unrolled(
        &self,
        head: Block,
        iterations: usize,
        most_instructions: usize,
    ) -> Result<Self, Diagnostic> {
        let (head, count) = (head.index(), self.blocks.len());
        let dominators = DominatorTree::of(&self.graph(), 0..count);
        let body = self.blocks[head].terminator.edges().first().map(|edge| edge.target.index());
        let is_copied =
            |block| block == head || body.is_some_and(|b| dominators.dominates(b, block));

        let mut builder =
            FunctionBuilder::new(&self.name, self.parameters.clone(), self.span.clone());
        let variables =
            self.value_names.iter().map(|name| builder.variable(name.as_deref())).collect();
        let copies = |block| if is_copied(block) { iterations + 1 } else { 1 };
        let sizes = self.blocks.iter().map(|block| block.instructions.len());
        if sizes.enumerate().map(|(block, size)| copies(block) * size).sum::<usize>()
            > most_instructions
        {
            let problem =
                format!("the unrolled loop has more than {most_instructions} instructions");
            return Err(Diagnostic::new(ErrorKind::Limit, problem));
        }
        let blocks: Vec<Vec<_>> =
            (0..count).map(|block| (0..copies(block)).map(|_| builder.block()).collect()).collect();
        let mut copier = Copier { original: self, builder, variables };
        let arguments = copier.builder.arguments();
        copier.enter(0, &arguments, blocks[0][0]);

        for (index, copies) in blocks.iter().enumerate() {
            for (iteration, &copy) in copies.iter().enumerate() {
                let copy_of = |target: usize| match is_copied(index) && is_copied(target) {
                    true => blocks[target].get(iteration + usize::from(target == head)).copied(),
                    false => Some(blocks[target][0]),
                };
                copier.builder.switch_to(copy);
                copier.block(index, copy_of);
            }
        }
        copier.builder.finish()
    }
}

/// Rebuilds blocks with each value in a variable, so that the builder restores SSA form.
struct Copier<'f> {
    original: &'f Function,
    builder: FunctionBuilder,
    variables: Vec<Variable>,
}

impl Copier<'_> {
    fn read(&mut self, value: Value) -> Value {
        self.builder.read(self.variables[value.index()])
    }

    /// Assigns the parameters of an original block, and jumps to a copy of it.
    fn enter(&mut self, block: usize, arguments: &[Value], copy: Block) {
        for (parameter, &argument) in self.original.blocks[block].parameters.iter().zip(arguments) {
            self.builder.write(self.variables[parameter.index()], argument);
        }
        self.builder.jump(copy);
    }

    fn take(&mut self, edge: &Edge, copy: Option<Block>) {
        let Some(copy) = copy else { return self.builder.terminate(Terminator::Unreachable) };
        let arguments: Vec<_> = edge.arguments.iter().map(|&value| self.read(value)).collect();
        self.enter(edge.target.index(), &arguments, copy);
    }

    fn block(&mut self, index: usize, copy_of: impl Fn(usize) -> Option<Block>) {
        let block = &self.original.blocks[index];
        for instruction in &block.instructions {
            let mut op = instruction.op.clone();
            op.operands_mut().into_iter().for_each(|operand| *operand = self.read(*operand));
            self.builder.set_span(instruction.span.clone());
            let result = self.builder.push(op);
            self.builder.write(self.variables[instruction.result.index()], result);
        }
        self.builder.set_span(block.terminator_span.clone());
        match &block.terminator {
            Terminator::Jump(edge) => self.take(edge, copy_of(edge.target.index())),
            Terminator::Branch(condition, edges) => {
                let (condition, sides) =
                    (self.read(*condition), [(); 2].map(|()| self.builder.block()));
                let to_sides = sides.map(|target| Edge { target, arguments: vec![] });
                self.builder.terminate(Terminator::Branch(condition, to_sides));
                for (side, edge) in sides.into_iter().zip(edges) {
                    self.builder.switch_to(side);
                    self.take(edge, copy_of(edge.target.index()));
                }
            }
            Terminator::Return(value) => {
                let value = self.read(*value);
                self.builder.return_value(value);
            }
            Terminator::Unreachable => self.builder.terminate(Terminator::Unreachable),
        }
    }
}
