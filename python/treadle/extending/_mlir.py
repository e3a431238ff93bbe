"""Device functions written as MLIR text."""

from __future__ import annotations

from typing import Any

from treadle._native import Builder, Call, Query, Value
from treadle.types import Signature, as_signature

from ._overloads import intrinsic


def mlir_function(name: str, signature: Any, text: str) -> Any:
    """The function `@name` of an MLIR module, as a function that kernels can call.

    Arguments are converted to the types of `signature` and passed as the scalars of their models:
    an array is its pointer, its extents and, unless it is contiguous, its strides in bytes. The
    function returns the scalars of the result in the same way.
    """
    declared = as_signature(signature)

    def lower(call: Call, builder: Builder, _: Signature, arguments: tuple[Value, ...]) -> Any:
        registers = [register for argument in arguments for register in argument.registers]
        results = [register.scalar for register in builder.zero(call.result).registers]
        return builder.call_mlir(text, name, *registers, results=results)

    def typer(query: Query, *types: Any) -> Any:
        return (declared, lower) if len(types) == len(declared.args) else None

    typer.__name__ = typer.__qualname__ = name
    return intrinsic(typer)
