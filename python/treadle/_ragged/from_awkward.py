"""Awkward's layouts as trees. Their buffers stay where they are, in host memory or on a GPU."""

from __future__ import annotations

import functools
from typing import Any

import awkward as ak
import numpy as np

from . import Described, LazyBuffer, Tree, remember, remembered


def describe(value: Any) -> Described | None:
    """An `ak.Array` or an `ak.Record`, or the layout of one."""
    is_wrapped = isinstance(value, ak.Array | ak.Record)
    layout, position = value.layout if is_wrapped else value, None
    if isinstance(layout, ak.record.Record):
        layout, position = layout.array, layout.at
    if not isinstance(layout, ak.contents.Content):
        return None
    behavior = functools.partial(_record_class, value.behavior if is_wrapped else None)
    return Described(remembered(layout) or _read(layout), layout.length, position, behavior)


def _record_class(own: Any, name: str) -> type | None:
    cls = own[name] if own and name in own else ak.behavior.get(name)
    return cls if isinstance(cls, type) and issubclass(cls, ak.Record) else None


def _read(layout: Any) -> Tree:
    if (backend := ak.backend(layout)) not in ("cpu", "cuda"):
        raise TypeError(
            f"an Awkward array on the {backend} back end cannot be passed to a kernel; convert it "
            "with ak.to_backend(array, 'cpu') or 'cuda'"
        )
    reader = _Reader(layout.backend.nplike)
    tree = reader.tree(layout)
    return tree if reader.has_copied else remember(layout, tree)


def _flat(data: Any) -> Any:
    """A buffer, copied if a kernel cannot index it where it lies."""
    is_flat = data.flags.c_contiguous and getattr(data.flags, "aligned", True)
    return data if is_flat else data.copy(order="C")


class _Reader:
    """Reads one layout, and notes whether it had to copy a buffer."""

    def __init__(self, nplike: Any) -> None:
        self.nplike, self.has_copied = nplike, False

    def buffers(self, *holders: Any) -> tuple[Any, ...]:
        return tuple(self.buffer(holder.data) for holder in holders)

    def buffer(self, data: Any) -> Any:
        if hasattr(data, "materialize"):
            stand_in = self.nplike.empty(0, dtype=data.dtype)
            return LazyBuffer(lambda: _flat(data.materialize()), stand_in)
        flat = _flat(data)
        self.has_copied |= flat is not data
        return flat

    def tree(self, layout: Any) -> Tree:
        tree = self.plain(layout)
        kind = layout.parameter("__array__")
        is_text = kind in ("string", "bytestring") and layout.is_list
        return Tree("text", (), (tree,), kind == "string") if is_text else tree

    def plain(self, layout: Any) -> Tree:
        contents = ak.contents
        match layout:
            case contents.NumpyArray():
                tree = Tree("numbers", self.buffers(layout))
                for size in reversed(layout.inner_shape):
                    tree = Tree("regular", (), (tree,), size)
                return tree
            case contents.EmptyArray():
                return Tree("numbers", self.buffers(layout.to_NumpyArray(np.float64)))
            case contents.RecordArray():
                fields = None if layout.is_tuple else layout.fields
                columns = tuple(map(self.tree, layout.contents))
                return Tree("record", (), columns, (fields, layout.parameter("__record__")))
            case contents.UnionArray():
                columns = tuple(map(self.tree, layout.contents))
                return Tree("union", self.buffers(layout.tags, layout.index), columns)
        content = (self.tree(layout.content),)
        match layout:
            case contents.ListOffsetArray():
                return Tree("offsets", self.buffers(layout.offsets), content)
            case contents.ListArray():
                return Tree("ranges", self.buffers(layout.starts, layout.stops), content)
            case contents.RegularArray():
                return Tree("regular", (), content, layout.size)
            case contents.IndexedArray():
                return Tree("indexed", self.buffers(layout.index), content)
            case contents.IndexedOptionArray():
                return Tree("indexed option", self.buffers(layout.index), content)
            case contents.ByteMaskedArray():
                return Tree("byte masked", self.buffers(layout.mask), content, layout.valid_when)
            case contents.BitMaskedArray():
                options = layout.valid_when, layout.lsb_order
                return Tree("bit masked", self.buffers(layout.mask), content, options)
            case contents.UnmaskedArray():
                return content[0]
        raise TypeError(f"the Awkward layout {type(layout).__name__} is not supported in kernels")
