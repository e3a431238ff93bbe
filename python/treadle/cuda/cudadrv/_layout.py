"""The arithmetic of strided views, by NumPy's rules. Nothing here touches memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex

Shape = tuple[int, ...]
ShapeLike = SupportsIndex | Iterable[SupportsIndex]


def as_shape(shape: ShapeLike) -> Shape:
    """An integer or a sequence of integers, as a tuple."""
    if isinstance(shape, Iterable) and getattr(shape, "ndim", None) != 0:
        return tuple(map(operator.index, shape))
    return (operator.index(shape),)  # type: ignore[arg-type]


def normalize_axis(axis: SupportsIndex, ndim: int) -> int:
    """An axis counted from the front."""
    if not -ndim <= operator.index(axis) < ndim:
        raise ValueError(f"axis {axis} is out of range for an array of {ndim} dimensions")
    return operator.index(axis) % ndim


class Layout(NamedTuple):
    """Where the elements of an array lie, in bytes from the first element of its base."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def new(
        cls, shape: ShapeLike, itemsize: int, order: str = "C", strides: ShapeLike | None = None
    ) -> Layout:
        """The layout of a new array: dense, unless strides are given."""
        extents = as_shape(shape)
        if any(extent < 0 for extent in extents):
            raise ValueError(f"the shape {extents} has a negative extent")
        if order not in ("C", "F"):
            raise ValueError(f"order must be 'C' or 'F', not {order!r}")
        if strides is not None:
            if len(given := as_shape(strides)) != len(extents):
                raise ValueError(f"the shape {extents} and the strides {given} differ in length")
            return cls(extents, given)
        steps, axes = [0] * len(extents), range(len(extents))
        for axis in axes if order == "F" else reversed(axes):
            steps[axis] = itemsize
            itemsize *= max(extents[axis], 1)
        return cls(extents, tuple(steps))

    def span(self, itemsize: int) -> tuple[int, int]:
        """The offsets of the lowest element and of the end of the highest."""
        if 0 in self.shape:
            return self.offset, self.offset
        reaches = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        low = sum(reach for reach in reaches if reach < 0)
        return self.offset + low, self.offset + sum(reaches) - low + itemsize

    def select(self, key: Any) -> tuple[Layout, bool]:
        """The view that an index gives, and whether it stands for a single element."""
        items = list(key) if isinstance(key, tuple) else [key]
        ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
        rest = len(self.shape) - sum(item is not None and item is not Ellipsis for item in items)
        if len(ellipses) > 1:
            raise IndexError("an index can have only one ellipsis")
        if rest < 0:
            raise IndexError(f"too many indices for an array of {len(self.shape)} dimensions")
        place = ellipses[0] if ellipses else len(items)
        items[place : place + 1] = [slice(None)] * rest
        shape, strides, offset, axis = [], [], self.offset, 0
        for item in items:
            if item is None:
                shape.append(1)
                strides.append(0)
                continue
            extent, stride = self.shape[axis], self.strides[axis]
            if isinstance(item, slice):
                taken = range(extent)[item]
                shape.append(len(taken))
                strides.append(stride * (taken.step if len(taken) > 1 else 1))
                offset += stride * (taken.start if taken else 0)
            else:
                offset += stride * _position(item, extent, axis)
            axis += 1
        return Layout(tuple(shape), tuple(strides), offset), not shape and not ellipses

    def take_axes(self, axes: Iterable[int]) -> Layout:
        """The view with these axes, in this order."""
        pairs = [(self.shape[axis], self.strides[axis]) for axis in axes]
        return Layout(tuple(n for n, _ in pairs), tuple(step for _, step in pairs), self.offset)

    def broadcast(self, shape: Shape) -> Layout:
        """The view that repeats this one to fill a shape. Leading axes of one may be dropped."""
        axes = list(zip(self.shape, self.strides, strict=True))
        while len(axes) > len(shape) and axes[0][0] == 1:
            del axes[0]
        axes[:0] = [(1, 0)] * (len(shape) - len(axes))
        if len(axes) > len(shape) or any(
            extent not in (1, wanted) for (extent, _), wanted in zip(axes, shape, strict=True)
        ):
            raise ValueError(f"cannot broadcast an array of shape {self.shape} to {shape}")
        strides = (
            step if n == wanted else 0 for (n, step), wanted in zip(axes, shape, strict=True)
        )
        return Layout(shape, tuple(strides), self.offset)

    def reshape(self, shape: Shape, itemsize: int, order: str) -> Layout | None:
        """The same elements under another shape, or `None` if that would need a copy."""
        shape = _resolve_unknown_extent(shape, math.prod(self.shape))
        dense = self.new(shape, itemsize, order)._replace(offset=self.offset)
        if math.prod(shape) <= 1:
            return dense
        fastest_first = slice(None, None, 1 if order == "F" else -1)
        old = zip(self.shape[fastest_first], self.strides[fastest_first], strict=True)
        pending = [(extent, stride) for extent, stride in old if extent > 1]
        # Each new axis takes its elements from a run of `left` evenly spaced ones.
        strides, (left, stride) = [], pending.pop(0)
        for extent in shape[fastest_first]:
            if left == 1 and extent > 1:
                left, stride = pending.pop(0)
            while left % extent:
                more, step = pending.pop(0)
                if step != left * stride:
                    return None
                left *= more
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return dense._replace(strides=tuple(strides[fastest_first]))


def layout_of(array: Any) -> Layout:
    """The layout of a NumPy or device array."""
    return Layout(array.shape, array.strides)


def dense_strides_like(array: Any) -> Shape:
    """Strides with no gaps for an array's shape, which keep the order of its axes in memory."""
    axes = list(range(array.ndim))
    if not array.flags["C_CONTIGUOUS"]:
        axes.sort(key=lambda axis: -abs(array.strides[axis]) or -math.inf)
    dense = Layout.new([array.shape[axis] for axis in axes], array.dtype.itemsize)
    return dense.take_axes(map(axes.index, range(array.ndim))).strides


def _position(item: Any, extent: int, axis: int) -> int:
    if isinstance(item, bool) or not hasattr(item, "__index__") or getattr(item, "ndim", None):
        raise IndexError(
            f"a device array takes integers, slices, ... and None as indices, not {item!r}"
        )
    index = operator.index(item)
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")
    return index % extent


def _resolve_unknown_extent(shape: Shape, size: int) -> Shape:
    if shape.count(-1) > 1:
        raise ValueError("can only specify one unknown dimension")
    known = math.prod(extent for extent in shape if extent != -1)
    resolved = tuple(size // known if extent == -1 and known else extent for extent in shape)
    if math.prod(resolved) != size or any(extent < 0 for extent in resolved):
        raise ValueError(f"cannot reshape an array of size {size} into shape {shape}")
    return resolved
