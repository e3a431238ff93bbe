"""Builds functions in the compiler's IR, for a language that is not Python.

Each instruction has a span of the language's own text, which is where its errors point. A finished
function is used as a Python one is: with `cuda.jit`, `compile_ptx`, `overload` or `render`.
"""

from __future__ import annotations

import contextlib
import keyword
import linecache
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NoReturn

from treadle import _native

__all__ = ["Block", "FunctionBuilder", "SourceFile", "Span", "Value", "Variable"]

_Place = tuple[int, int, int]


@dataclass(frozen=True)
class SourceFile:
    """A text, with the path that messages show for it."""

    path: str
    text: str = field(repr=False)

    def span(self, start: int = 0, stop: int | None = None) -> Span:
        """The span of `text[start:stop]`."""
        return Span(self, start, len(self.text) if stop is None else stop)


@dataclass(frozen=True)
class Span:
    """The characters of a file from `start` up to `stop`."""

    file: SourceFile
    start: int
    stop: int

    def __post_init__(self) -> None:
        if not 0 <= self.start <= self.stop <= len(self.file.text):
            raise ValueError(f"{self.file.path} has no characters {self.start}:{self.stop}")

    @property
    def line(self) -> int:
        """The line on which it starts, counted from 1."""
        return self.file.text.count("\n", 0, self.start) + 1


@dataclass(frozen=True, eq=False)
class _Made:
    _builder: FunctionBuilder = field(repr=False)
    _number: int


class Value(_Made):
    """An argument or the result of an instruction. It can be used wherever its block dominates."""

    def __bool__(self) -> NoReturn:
        raise TypeError("its truth is known only when the kernel runs; use branch() or when()")


class Variable(_Made):
    """A name that can be assigned again, and so carries a value round a loop or out of a branch."""


class Block(_Made):
    """A basic block."""


@dataclass
class _Recording:
    """What the compiler replays; see `python/src/compile/built.rs`."""

    name: str
    parameters: list[str]
    files: list[tuple[str, str]] = field(default_factory=list)
    place: _Place = (0, 0, 0)
    steps: list[tuple[str, _Place, list[int], Any]] = field(default_factory=list)


class FunctionBuilder:
    """Builds a function with these parameters, which is defined at `span`.

    Code goes to the current block, and after a jump, branch or return to an unreachable one until
    `switch_to`. Wherever a value is expected, anything that a kernel can capture will do.
    """

    def __init__(self, name: str, parameters: Sequence[str], span: Span) -> None:
        for index, parameter in enumerate(parameters):
            is_valid = parameter.isidentifier() and not keyword.iskeyword(parameter)
            if not is_valid or parameter in parameters[:index]:
                raise ValueError(f"a parameter needs a Python name of its own, not {parameter!r}")
        self._recording = _Recording(name, list(parameters))
        self._counts: dict[type[_Made], int] = {Value: len(parameters), Variable: 0, Block: 1}
        self._current, self._ended = Block(self, 0), set[Block]()
        self._definition = span
        self.set_span(span)
        self._recording.place = self._place

    @property
    def arguments(self) -> list[Value]:
        """The values of the function's parameters."""
        return [Value(self, number) for number in range(len(self._recording.parameters))]

    def set_span(self, span: Span) -> None:
        """Set the source of what is built from now on."""
        files, file = self._recording.files, (span.file.path, span.file.text)
        if file not in files:
            files.append(file)
        start, stop = (len(span.file.text[:at].encode()) for at in (span.start, span.stop))
        self._place: _Place = files.index(file), start, stop

    @contextlib.contextmanager
    def at(self, span: Span) -> Iterator[None]:
        """Set the source of what is built inside a `with` statement."""
        outer = self._place
        self.set_span(span)
        try:
            yield
        finally:
            self._place = outer

    def _number(self, made: Any, kind: type[_Made]) -> int:
        if not isinstance(made, kind):
            raise TypeError(f"expected a {kind.__name__}, not {made!r}")
        if made._builder is not self:
            raise ValueError(f"this {kind.__name__} belongs to another function")
        return made._number

    def _values(self, *operands: Any) -> list[int]:
        made = (each if isinstance(each, _Made) else self.constant(each) for each in operands)
        return [self._number(each, Value) for each in made]

    def _record(self, method: str, used: list[int], detail: Any = None) -> None:
        self._recording.steps.append((method, self._place, used, detail))

    def _make(self, kind: type[_Made], method: str, used: list[int], detail: Any = None) -> Any:
        self._record(method, used, detail)
        self._counts[kind] += 1
        return kind(self, self._counts[kind] - 1)

    def _push(self, method: str, used: list[int], detail: Any = None) -> Value:
        value: Value = self._make(Value, method, used, detail)
        return value

    def constant(self, value: Any) -> Value:
        """A number, a tuple, an array, a type, a function or anything else that can be captured."""
        return self._push("constant", [], value)

    def apply(self, function: str, *arguments: Any) -> Value:
        """Call the function with a dotted name, such as "operator.add" or "cuda.grid"."""
        return self._push("apply", self._values(*arguments), function)

    def call(self, callee: Any, /, *arguments: Any, **keywords: Any) -> Value:
        """Call a value, such as `math.sin`, a device function or a method."""
        used = self._values(callee, *arguments, *keywords.values())
        return self._push("call", used, list(keywords))

    def attribute(self, value: Any, name: str) -> Value:
        """`value.name`."""
        return self._push("attribute", self._values(value), name)

    def set_attribute(self, target: Any, name: str, value: Any) -> None:
        """`target.name = value`."""
        self._push("set_attribute", self._values(target, value), name)

    def variable(self, name: str | None = None) -> Variable:
        """A new variable. Messages and the typed IR use its name."""
        variable: Variable = self._make(Variable, "variable", [], name)
        return variable

    def write(self, variable: Variable, value: Any) -> None:
        """Assign a variable."""
        self._record("write", [self._number(variable, Variable), *self._values(value)])

    def read(self, variable: Variable) -> Value:
        """What a variable holds here."""
        return self._push("read", [self._number(variable, Variable)])

    def block(self) -> Block:
        """A new, empty block."""
        block: Block = self._make(Block, "block", [])
        return block

    def switch_to(self, block: Block) -> None:
        """Make a block that has not been ended the current one."""
        number = self._number(block, Block)
        if block in self._ended:
            raise ValueError("this block has been ended by a jump, a branch or a return")
        self._record("switch_to", [number])
        self._current = block

    def _end(self, method: str, used: list[int]) -> None:
        self._record(method, used)
        self._ended.add(self._current)
        self.switch_to(self.block())

    def jump(self, target: Block) -> None:
        """End the block with a jump."""
        self._end("jump", [self._number(target, Block)])

    def branch(self, condition: Any, if_true: Block, if_false: Block) -> None:
        """End the block with a branch on the truth of a value."""
        targets = [self._number(target, Block) for target in (if_true, if_false)]
        self._end("branch", [*self._values(condition), *targets])

    def return_value(self, value: Any = None) -> None:
        """End the block by returning a value."""
        self._end("return", self._values(value))

    def raise_exception(self, exception: Any) -> None:
        """End the block by raising an exception or its class."""
        self._end("raise", self._values(exception))

    @contextlib.contextmanager
    def when(self, condition: Any) -> Iterator[None]:
        """What is built inside the `with` statement runs only if a value is true."""
        body, after = self.block(), self.block()
        self.branch(condition, body, after)
        self.switch_to(body)
        yield
        self.jump(after)
        self.switch_to(after)

    @contextlib.contextmanager
    def for_each(self, iterable: Any) -> Iterator[Value]:
        """What is built inside the `with` statement runs for each item, which `as` names."""
        iterator, head, body, after = self.variable(), self.block(), self.block(), self.block()
        self.write(iterator, self.apply("iter", iterable))
        self.jump(head)
        self.switch_to(head)
        self.branch(self.apply("iterator.has_next", self.read(iterator)), body, after)
        self.switch_to(body)
        item = self.apply("iterator.item", self.read(iterator))
        self.write(iterator, self.apply("iterator.advance", self.read(iterator)))
        yield item
        self.jump(head)
        self.switch_to(after)

    def finish(self) -> FunctionType:
        """Verify the function and give it. The current block ends by returning `None`."""
        self.return_value()
        own, file = self._recording, self._definition.file
        recording = _Recording(own.name, own.parameters, [*own.files], own.place, [*own.steps])
        _native.render_built(recording)
        # A Python function of the same parameters stands for it, so that all else treats it as one.
        stand_in = eval(f"lambda {', '.join(own.parameters)}: _only_in_kernels()", globals())
        code = stand_in.__code__.replace(
            co_name=own.name,
            co_qualname=own.name,
            co_filename=file.path,
            co_firstlineno=self._definition.line,
        )
        function = FunctionType(code, {"_only_in_kernels": _only_in_kernels})
        vars(function)["__treadle_ir__"] = code, recording
        # `explain` and tracebacks read lines from here. With no time, an entry is never stale.
        for path, text in own.files:
            linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
        return function


def _only_in_kernels() -> NoReturn:
    raise NotImplementedError("a function built as IR runs only as a kernel or inside one")
