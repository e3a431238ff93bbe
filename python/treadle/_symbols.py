"""Stand-ins on the host for names that have a meaning only in kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from treadle import _native

resolvers: list[Callable[[Any], str | _native.Function | _native.TypeHandle | None]] = []
"""Higher layers add to this what the callables of other libraries stand for in kernels."""


class Symbol:
    """What extensions know by a dotted name, such as `cuda.atomic.add`, or a namespace of such."""

    def __init__(self, name: str) -> None:
        self._symbol = name
        self.__name__ = name.rpartition(".")[2]

    def __getattr__(self, name: str) -> Symbol:
        if name.startswith("__") or name not in members(self._symbol):
            raise AttributeError(f"{self._symbol} has no attribute {name!r}")
        return symbol(f"{self._symbol}.{name}")

    def __dir__(self) -> list[str]:
        return sorted(members(self._symbol))

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(f"{self._symbol} can only be used in a kernel")

    def __repr__(self) -> str:
        return f"<kernel symbol {self._symbol}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return symbol, (self._symbol,)


@functools.cache
def symbol(name: str) -> Symbol:
    """The object that stands for a dotted name in kernels."""
    return Symbol(name)


def namespace(name: str) -> tuple[Callable[[str], Symbol], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a module that holds the symbols under a dotted name."""
    return symbol(name).__getattr__, symbol(name).__dir__


def members(namespace: str) -> set[str]:
    """The names directly under a dotted name."""
    return _native.symbols_under(namespace)
