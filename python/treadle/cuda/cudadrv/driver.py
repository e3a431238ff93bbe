"""The driver's classes, where Numba keeps them."""

from treadle._native import Event
from treadle.errors import CudaAPIError, CudaDriverError, CudaSupportError

from .devices import Context, Device, MemoryInfo
from .runtime import runtime as driver
from .streams import Stream

__all__ = [
    "Context",
    "CudaAPIError",
    "CudaDriverError",
    "CudaSupportError",
    "Device",
    "Event",
    "MemoryInfo",
    "Stream",
    "driver",
]
