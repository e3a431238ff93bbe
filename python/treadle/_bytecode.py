"""Disassembles a code object into plain tuples, for the bytecode front end."""

from __future__ import annotations

import dis
from types import CodeType
from typing import Any, Literal, NamedTuple

Kind = Literal["nothing", "names", "target", "constant", "slice", "tuple", "code", "unsupported"]
Source = tuple[int, int, int, int]

_NAMING = frozenset(dis.hasname + dis.haslocal + dis.hasfree + dis.hascompare)
_JUMPING = frozenset(dis.hasjrel + dis.hasjabs)


class Instruction(NamedTuple):
    """An instruction. `kind` says what `resolved`, the meaning of `arg`, is."""

    opname: str
    arg: int
    kind: Kind
    resolved: Any
    stack_effect: int
    source: Source | None


class Code(NamedTuple):
    """A code object, in the order of the fields of the front end's `Code`."""

    name: str
    first_line: int
    flags: int
    positional_only_count: int
    positional_count: int
    keyword_only_count: int
    variables: tuple[str, ...]
    free_variables: tuple[str, ...]
    instructions: tuple[Instruction, ...]


def decode(code: CodeType) -> Code:
    """Disassemble `code` and the code of the functions inside it."""
    kept: list[dis.Instruction] = []
    index_at: dict[int, int] = {}
    for instruction in dis.get_instructions(code):
        index_at[instruction.offset] = len(kept)
        if instruction.opcode != dis.EXTENDED_ARG:
            kept.append(instruction)
    instructions = tuple(
        Instruction(
            instruction.opname,
            instruction.arg or 0,
            *_resolve(instruction, code, index_at),
            dis.stack_effect(instruction.opcode, instruction.arg),
            _source(instruction.positions),
        )
        for instruction in kept
    )
    table = tuple(
        Instruction(
            "EXCEPTION_TABLE_ENTRY",
            index_at[entry.start],
            "target",
            index_at[entry.target],
            0,
            None,
        )
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    )
    return Code(
        code.co_name,
        code.co_firstlineno,
        code.co_flags,
        code.co_posonlyargcount,
        code.co_argcount,
        code.co_kwonlyargcount,
        code.co_varnames + code.co_cellvars,
        code.co_freevars,
        instructions + table,
    )


def _source(positions: dis.Positions | None) -> Source | None:
    """The first line and column, then the last line and the column after the end."""
    if positions is None or not positions.lineno:
        return None
    line, end_line, column, end_column = positions
    return (line or 0, column or 0, end_line or positions.lineno, end_column or 0)


def _resolve(
    instruction: dis.Instruction, code: CodeType, index_at: dict[int, int]
) -> tuple[Kind, Any]:
    value = instruction.argval
    if instruction.opcode in dis.hasconst:
        return _constant(code.co_consts[instruction.arg or 0])
    if instruction.opcode in _JUMPING:
        return "target", index_at[value]
    if instruction.opcode in _NAMING:
        return "names", value if isinstance(value, tuple) else (value,)
    return "nothing", None


def _constant(value: object) -> tuple[Kind, Any]:
    if isinstance(value, CodeType):
        return "code", decode(value)
    if isinstance(value, slice):
        return "slice", (value.start, value.stop, value.step)
    if isinstance(value, frozenset):
        return "unsupported", "a set"
    if isinstance(value, tuple) and any(isinstance(item, slice) for item in value):
        return "tuple", [_constant(item) for item in value]
    return "constant", value
