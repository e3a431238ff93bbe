"""Takes Awkward and Arrow arrays apart into trees of flat buffers, for the compiler."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

Kind = Literal[
    "numbers",
    "offsets",
    "ranges",
    "regular",
    "text",
    "record",
    "indexed",
    "indexed option",
    "byte masked",
    "bit masked",
    "union",
]


class Tree(NamedTuple):
    """A column. The kinds are the nodes of the crate `treadle-ragged`, and so are their options."""

    kind: Kind
    buffers: tuple[Any, ...] = ()
    contents: tuple[Tree, ...] = ()
    options: Any = None


class LazyBuffer:
    """A buffer that is loaded only once a kernel turns out to use it. Until then a launch passes
    `stand_in`, an empty array of the same dtype in the same kind of memory."""

    def __init__(self, load: Callable[[], Any], stand_in: Any) -> None:
        self.load, self.stand_in, self.is_needed = load, stand_in, False


class Described(NamedTuple):
    """An argument: `length` items of a column, or its record at a position."""

    tree: Tree
    length: int
    position: int | None = None
    behavior: Callable[[str], type | None] | None = None


# By the identity of a layout or an Arrow array, whose structure never changes.
_trees: dict[int, tuple[weakref.ref[Any], Tree]] = {}


def remembered(source: Any) -> Tree | None:
    """The tree that was kept for an object."""
    entry = _trees.get(id(source))
    return entry[1] if entry else None


def remember(source: Any, tree: Tree) -> Tree:
    """Keep the tree of an object for as long as the object lives. It must hold no copy of a
    buffer, which would miss what is later written to the NumPy array that the object views."""
    key = id(source)
    _trees[key] = weakref.ref(source, lambda _: _trees.pop(key, None)), tree
    return tree


_readers: dict[type, Callable[[Any], Described | None]] = {}


def describe(value: Any) -> Described | None:
    """An instance of a class of Awkward or of Arrow, unless it is no array."""
    cls = type(value)
    if cls not in _readers:
        if any(base.__module__.startswith("pyarrow") for base in cls.__mro__):
            from .from_arrow import describe as read
        else:
            from .from_awkward import describe as read
        _readers[cls] = read
    return _readers[cls](value)
