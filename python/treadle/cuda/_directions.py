"""Numba's ways to change how an argument is passed: which way it is copied, and `extensions`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from treadle import types


class InOut:
    """A host array that is copied to the device, and back if the kernel may write it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __treadle_argument__(self) -> Any:
        return self.value


class Out(InOut):
    """A host array whose contents before the launch do not matter."""


class In(InOut):
    """A host array that is never copied back, whatever the kernel does to it."""

    def __treadle_argument__(self) -> Any:
        from .cudadrv._memory import to_device
        from .cudadrv.devicearray import is_cuda_array

        return self.value if is_cuda_array(self.value) else to_device(self.value)


def prepared(
    value: Any, extensions: Sequence[Any], stream: Any, afterwards: list[Callable[[], object]]
) -> Any:
    """An argument as Numba's `extensions` option passes it.

    What treadle has a type of its own for, such as ragged data, needs no help and is left alone.
    """
    if not extensions:
        return value
    try:
        ty = types.typeof(value)
    except TypeError:
        ty = None
    if isinstance(ty, types.NativeType) and not isinstance(ty, types.Struct):
        return value
    for extension in reversed(extensions):
        ty, value = extension.prepare_args(ty, value, stream=stream, retr=afterwards)
    return value
