"""Compiles a formula in index notation to one kernel, with no temporary arrays.

    layer = Einsum("y[n, i] = tanh(sum(w[i, k] * x[n, k]) + bias[i])")
    layer(y=y, w=w, x=x, bias=bias)

Each element of the output gets a thread. `sum` runs over those indices inside it that are not yet
bound, by the output or by a `sum` around it. Errors point into the formula.
"""

import ast
import contextlib
import math
from collections.abc import Iterator
from typing import Any

from treadle import cuda
from treadle.ir import FunctionBuilder, SourceFile, Span, Value

OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"}
FUNCTIONS = {name: getattr(math, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")}
FUNCTIONS |= {"abs": abs, "min": min, "max": max}


class Einsum:
    """A formula, which is compiled for the types of the arrays and numbers that it is given."""

    def __init__(self, formula: str, path: str = "<formula>") -> None:
        translator = _Translator(SourceFile(path, formula))
        self.output, self.uses = translator.output, translator.uses
        self.kernel = cuda.jit(translator.builder.finish())

    def __call__(self, **operands: Any) -> None:
        """Compute the output, given every operand by name."""
        extents: dict[str, int] = {}
        for name, indices in self.uses:
            shape = operands[name].shape
            if len(shape) != len(indices):
                raise ValueError(f"{name} has {len(shape)} axes, but is indexed by {indices}")
            for index, extent in zip(indices, shape, strict=True):
                if extents.setdefault(index, extent) != extent:
                    raise ValueError(f"{index} runs to {extents[index]}, but to {extent} in {name}")
        self.kernel.forall(math.prod(operands[self.output].shape))(**operands)


class _Translator:
    """Builds the kernel's IR from the syntax tree of a formula."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        match ast.parse(file.text, file.path).body:
            case [ast.Assign(targets=[ast.Subscript() as target], value=value) as statement]:
                self.output, indices = self.element(target)
            case _:
                raise SyntaxError(f"{file.path} must be one assignment, such as y[i] = 2 * x[i]")
        self.uses = list(self.elements(statement))
        if any(name == self.output and used != indices for name, used in self.uses):
            raise self.error(value, f"other threads write the other elements of {self.output}")
        indexed = {index for _, used in self.uses for index in used}
        names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        parameters = sorted(names - indexed - {"sum", *FUNCTIONS})
        self.builder = b = FunctionBuilder("einsum", parameters, file.span())
        self.operands = dict(zip(parameters, b.arguments, strict=True))
        self.bound: dict[str, Value] = {}

        b.set_span(self.span(target))
        output, rest = self.operand(target.value), b.apply("cuda.grid", 1)
        with b.when(b.apply("operator.lt", rest, b.attribute(output, "size"))):
            for index in reversed(indices):
                if index in self.bound:
                    raise self.error(target, f"the output has the index {index} twice")
                self.bound[index] = b.apply("operator.mod", rest, self.extent(index))
                rest = b.apply("operator.floordiv", rest, self.extent(index))
            b.apply("operator.setitem", output, self.position(target), self.value(value))

    def span(self, node: ast.expr) -> Span:
        def offset(line: int, column: int) -> int:
            """Python counts a line's columns in bytes, and a span counts characters."""
            *before, own = self.file.text.splitlines(keepends=True)[:line]
            return sum(map(len, before)) + len(own.encode()[:column].decode())

        stop = offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self.file.span(offset(node.lineno, node.col_offset), stop)

    def error(self, node: ast.expr, problem: str) -> SyntaxError:
        line = self.file.text.splitlines()[node.lineno - 1]
        return SyntaxError(problem, (self.file.path, node.lineno, node.col_offset + 1, line))

    def element(self, node: ast.Subscript) -> tuple[str, list[str]]:
        """The array and the indices of `a[i, j]`."""
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        names = [part.id for part in [node.value, *parts] if isinstance(part, ast.Name)]
        if len(names) != len(parts) + 1:
            raise self.error(node, "an element is a name indexed by names, such as a[i, j]")
        return names[0], names[1:]

    def elements(self, tree: ast.AST) -> Iterator[tuple[str, list[str]]]:
        return (self.element(node) for node in ast.walk(tree) if isinstance(node, ast.Subscript))

    def operand(self, node: ast.expr) -> Value:
        if not isinstance(node, ast.Name) or node.id not in self.operands:
            raise self.error(node, "this name is an index or a function, and not an operand")
        return self.operands[node.id]

    def extent(self, index: str) -> Value:
        name, indices = next(use for use in self.uses if index in use[1])
        shape = self.builder.attribute(self.operands[name], "shape")
        return self.builder.apply("operator.getitem", shape, indices.index(index))

    def position(self, node: ast.Subscript) -> Value:
        indices = self.element(node)[1]
        for index in indices:
            if index not in self.bound:
                raise self.error(node, f"{index} is neither an index of the output nor in a sum")
        return self.builder.apply("tuple.build", *(self.bound[index] for index in indices))

    def value(self, node: ast.expr) -> Value:
        b = self.builder
        with b.at(self.span(node)):
            match node:
                case ast.Constant(value=int() | float() as number):
                    return b.constant(number)
                case ast.Name(id=name):
                    return self.bound[name] if name in self.bound else self.operand(node)
                case ast.Subscript(value=array):
                    return b.apply("operator.getitem", self.operand(array), self.position(node))
                case ast.UnaryOp(op=ast.USub(), operand=operand):
                    return b.apply("operator.neg", self.value(operand))
                case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                    function = f"operator.{OPERATORS[type(op)]}"
                    return b.apply(function, self.value(left), self.value(right))
                case ast.Call(func=ast.Name(id="sum"), args=[term], keywords=[]):
                    return self.sum(term)
                case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in FUNCTIONS:
                    return b.call(FUNCTIONS[name], *map(self.value, args))
        raise self.error(node, "this is not part of a formula")

    def sum(self, term: ast.expr) -> Value:
        b, outer = self.builder, dict(self.bound)
        total = b.variable("total")
        b.write(total, 0)
        with contextlib.ExitStack() as loops:
            for index in self.free_indices(term):
                if index not in self.bound:
                    steps = b.apply("range", self.extent(index))
                    self.bound[index] = loops.enter_context(b.for_each(steps))
            addend = self.value(term)
            b.write(total, b.apply("operator.add", b.read(total), addend))
        self.bound = outer
        return b.read(total)

    def free_indices(self, node: ast.AST) -> Iterator[str]:
        """The indices of an expression, less those that only the sums inside it use."""
        match node:
            case ast.Subscript():
                yield from self.element(node)[1]
            case ast.Call(func=ast.Name(id="sum")):
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    yield from self.free_indices(child)
