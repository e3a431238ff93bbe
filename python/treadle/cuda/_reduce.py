"""Reduces an array with a user's function of two values.

Each pass folds many elements into each of fewer partial results, until one is left. The threads of
a pass read neighbouring elements and never wait for each other, so any dtype works.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from treadle import cuda
from treadle._masks import refuse_masked

from .cudadrv._memory import device_array, to_device
from .cudadrv.streams import StreamLike

_BLOCK = 128
_LEAST_FOLD = 32  # The elements that a thread takes, at least.
_MOST_THREADS = 2111 * _BLOCK  # Fills a large GPU; as a stride it spreads over a CPU's cache sets.


def device_function(function: Any) -> Any:
    """A plain Python function as a device function. Anything else is callable already."""
    return cuda.jit(function, device=True) if hasattr(function, "__globals__") else function


def _initial_value(init: Any, dtype: np.dtype[Any]) -> Any:
    refuse_masked(init)
    value = np.asarray(init, dtype)[()]
    if dtype.kind in "iu" and value != init:
        raise ValueError(f"init is {init}, which an array of {dtype} cannot hold")
    return value


class Reduce:
    """A reduction by `functor(a, b)`, which must be associative and commutative."""

    def __init__(self, functor: Callable[[Any, Any], Any]) -> None:
        self._functor = functor

    @functools.cached_property
    def _kernels(self) -> tuple[Any, Any]:
        combine = device_function(self._functor)

        def fold(values: Any, partials: Any) -> None:
            thread = cuda.grid(1)
            if thread < partials.size:
                total = values[thread]
                for index in range(thread + partials.size, values.size, partials.size):
                    total = combine(total, values[index])
                partials[thread] = total

        def finish(total: Any, init: Any, result: Any) -> None:
            result[0] = combine(total[0], init)

        return cuda.jit(fold), cuda.jit(finish)

    def fold(self, values: Any, stream: StreamLike = 0) -> Any:
        """Reduce a device array of one axis, which is not empty, to one of a single element."""
        fold, _ = self._kernels
        while values.size > 1:
            threads = min(-(-values.size // _LEAST_FOLD), _MOST_THREADS)
            partials = device_array(threads, values.dtype)
            fold[-(-threads // _BLOCK), _BLOCK, stream](values, partials)
            values = partials
        return values

    def __call__(
        self,
        arr: Any,
        size: int | None = None,
        res: Any = None,
        init: Any = 0,
        stream: StreamLike = 0,
    ) -> Any:
        """Reduce `init` and the first `size` elements of a host or device array.

        The result is returned, or else stored in `res[0]` on the device with no wait.
        """
        values = to_device(arr, stream)
        if values.ndim != 1:
            raise TypeError(f"a reduction takes an array of one axis, not {values.ndim}")
        if size is not None and not 0 <= operator.index(size) <= values.size:
            raise ValueError(f"size is {size}, but the array has {values.size} elements")
        values, init = values[:size], _initial_value(init, values.dtype)
        result = device_array(1, values.dtype, stream=stream) if res is None else res
        if values.size:
            _, finish = self._kernels
            finish[1, 1, stream](self.fold(values, stream), init, result)
        else:
            to_device(result).setitem(0, init, stream)
        return result[0] if res is None else None


reduce = Reduce
