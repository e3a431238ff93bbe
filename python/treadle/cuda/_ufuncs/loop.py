"""One signature of a ufunc: its types, and the kernels that call it for each item."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle import cuda

from ..cudadrv._layout import Layout, Shape, layout_of
from ..cudadrv.devicearray import DeviceNDArray
from ..cudadrv.streams import StreamLike

# The kinds of dtype that a scalar of each kind may become, whatever their size.
_SCALAR_PROMOTIONS = {"b": "biufc", "i": "iufc", "u": "iufc", "f": "fc", "c": "c"}


class Parameter(NamedTuple):
    """How the user's function declares an operand."""

    dtype: np.dtype[Any]
    ndim: int

    def accepts(self, given: np.dtype[Any], is_scalar: bool) -> bool:
        """Whether a value converts to it. As in NumPy 2, a scalar does not widen the result."""
        if is_scalar and given.kind in _SCALAR_PROMOTIONS:
            return self.dtype.kind in _SCALAR_PROMOTIONS[given.kind]
        return bool(np.can_cast(given, self.dtype))

    def holds(self, value: Any) -> bool:
        """Whether an input that it accepts is in its range. Only a NumPy scalar may not be: a
        Python number raises or warns when it is converted, as in NumPy."""
        if not isinstance(value, np.number) or np.can_cast(value.dtype, self.dtype):
            return True
        if self.dtype.kind in "iu":
            return np.iinfo(self.dtype).min <= int(value) <= np.iinfo(self.dtype).max
        with np.errstate(over="ignore"):
            return bool(np.isfinite(value.astype(self.dtype)) == np.isfinite(value))


class Loop:
    """A device function, and the parameters of its operands.

    If `returns`, the last operand is not passed to it, but receives its result.
    """

    def __init__(self, function: Any, parameters: Sequence[Parameter], returns: bool) -> None:
        self.function, self.parameters, self.returns = function, parameters, returns
        self._kernels: dict[int, Any] = {}

    def run(
        self,
        operands: Sequence[DeviceNDArray],
        shape: Shape,
        cores: Sequence[Shape],
        block: int,
        stream: StreamLike,
    ) -> None:
        """Launch one thread for each item of `shape`, to which the operands are broadcast."""
        if not (count := math.prod(shape)):
            return
        layouts, flat = [], []
        for operand, parameter, core in zip(operands, self.parameters, cores, strict=True):
            layout = layout_of(operand).broadcast(shape + core)
            if parameter.ndim > len(core):  # A scalar that the function sees as `x[0]`.
                layout = Layout((*layout.shape, 1), (*layout.strides, operand.dtype.itemsize))
            layouts.append(layout)
            flat.append(
                layout.reshape((count, *layout.shape[len(shape) :]), operand.dtype.itemsize, "C")
            )
        # One axis saves each thread its divisions, if every operand can be seen that way.
        rank, chosen = (1, flat) if all(flat) else (len(shape), layouts)
        views = [
            DeviceNDArray._over(a, 0, layout) for a, layout in zip(operands, chosen, strict=True)
        ]
        if rank not in self._kernels:
            self._kernels[rank] = cuda.jit(self._write_kernel(rank))
        self._kernels[rank][-(-count // block), block, stream](count, *views)

    def _write_kernel(self, rank: int) -> Callable[..., None]:
        operands = [f"operand{place}" for place in range(len(self.parameters))]
        index = ", ".join(f"i{axis}" for axis in range(rank))
        items = [f"{operand}[{index}]" for operand in operands]
        target = f"{items.pop()} = " if self.returns else ""
        lines = [
            f"def ufunc({', '.join(['count', *operands])}):",
            "    i0 = grid(1)",
            "    if i0 < count:",
        ]
        for axis in range(rank - 1, 0, -1):
            lines.append(f"        i{axis} = i0 % operand0.shape[{axis}]")
            lines.append(f"        i0 //= operand0.shape[{axis}]")
        lines.append(f"        {target}function({', '.join(items)})")
        scope: dict[str, Any] = {"grid": cuda.grid, "function": self.function, "__name__": __name__}
        exec(compile("\n".join(lines), "<ufunc>", "exec"), scope)
        kernel: Callable[..., None] = scope["ufunc"]
        return kernel
