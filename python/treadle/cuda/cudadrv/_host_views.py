"""NumPy arrays over memory that a device allocated."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from treadle import _native

from ._layout import layout_of
from .devices import get_current_device
from .streams import LEGACY, Stream, StreamLike

_Ndarray = TypeVar("_Ndarray", bound=np.ndarray[Any, Any])


def cuda_array_interface(
    array: Any, address: int, writable: bool, stream: Stream
) -> dict[str, Any]:
    """Version 3 of the interface. It names no stream if the default one has nothing pending."""
    interface = {
        "version": 3,
        "shape": array.shape,
        "strides": None if array.flags["C_CONTIGUOUS"] else array.strides,
        "typestr": array.dtype.str,
        "data": (address if array.size else 0, not writable),
        "stream": int(stream) or (None if stream.query() else LEGACY),
    }
    return interface | {"descr": array.dtype.descr} if array.dtype.names else interface


class _Bytes:
    """Shows NumPy the bytes that an array spans, and keeps them alive."""

    def __init__(self, array: _native.Array) -> None:
        low, high = layout_of(array).span(array.dtype.itemsize)
        self.array, self.start = array, array._address + low
        data = (self.start, not array._writable)
        self.__array_interface__ = {
            "version": 3,
            "shape": (high - low,),
            "typestr": "|u1",
            "data": data,
        }


def host_view(array: _native.Array, cls: type[_Ndarray]) -> _Ndarray:
    """A NumPy array over memory that the host can address."""
    memory = _Bytes(array)
    offset = array._address - memory.start
    return cls(array.shape, array.dtype, np.asarray(memory), offset, array.strides)


class MappedNDArray(np.ndarray[Any, Any]):
    """A NumPy array in page-locked memory, which kernels use in place.

    Its views are mapped too. Arrays that NumPy computes from it are in ordinary memory.
    """

    stream: StreamLike = 0

    def __array_finalize__(self, source: object) -> None:
        self.stream = getattr(source, "stream", 0)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        base: Any = self
        while isinstance(base, np.ndarray):
            base = base.base
        if not isinstance(base, _Bytes):
            raise AttributeError("this array is a copy in ordinary memory")
        stream = Stream(get_current_device(), _native.stream_handle(self.stream))
        return cuda_array_interface(self, self.ctypes.data, self.flags.writeable, stream)

    def copy_to_host(self, ary: Any = None, stream: StreamLike = 0) -> Any:
        """Copy it to another NumPy array, or to a new one, in the order of a stream."""
        ary = np.empty_like(self, subok=False) if ary is None else ary
        _copy(ary, self, stream or self.stream)
        return ary

    def copy_to_device(self, ary: Any, stream: StreamLike = 0) -> None:
        """Fill it from a host or device array, in the order of a stream."""
        _copy(self, ary, stream or self.stream)


class ManagedNDArray(MappedNDArray):
    """A NumPy array in managed memory, whose pages move to whichever side uses them."""


def _copy(to: Any, source: Any, stream: StreamLike) -> None:
    if to.dtype != source.dtype:
        raise TypeError(f"incompatible dtype: {to.dtype} vs. {source.dtype}")
    get_current_device()._copy(to, source, stream)
