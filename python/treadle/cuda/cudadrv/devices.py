"""The devices of the current target: the GPUs, or else the CPU."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeVar, overload

from treadle import _native

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OLDEST_GPU = (7, 0)

# The CPU back end behaves as a GPU of this compute capability, with these limits.
_CPU_CAPABILITY = (9, 0)
_CPU_ATTRIBUTES = {
    "CAN_MAP_HOST_MEMORY": 1,
    "COMPUTE_CAPABILITY_MAJOR": _CPU_CAPABILITY[0],
    "COMPUTE_CAPABILITY_MINOR": _CPU_CAPABILITY[1],
    "CONCURRENT_MANAGED_ACCESS": 1,
    "COOPERATIVE_LAUNCH": 1,
    "MANAGED_MEMORY": 1,
    "MAX_BLOCK_DIM_X": 1024,
    "MAX_BLOCK_DIM_Y": 1024,
    "MAX_BLOCK_DIM_Z": 64,
    "MAX_GRID_DIM_X": 2**31 - 1,
    "MAX_GRID_DIM_Y": 65535,
    "MAX_GRID_DIM_Z": 65535,
    "MAX_REGISTERS_PER_BLOCK": 65536,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "MULTIPROCESSOR_COUNT": os.cpu_count() or 1,
    "TOTAL_CONSTANT_MEMORY": 65536,
    "UNIFIED_ADDRESSING": 1,
    "WARP_SIZE": 32,
}
_SHARED_BYTES_WITHOUT_OPT_IN = 48 * 1024


class Device(_native.Device):
    """A GPU, or the CPU. Inside `with device:` it is this thread's current device.

    The driver's attributes are read in capitals, as in `device.MULTIPROCESSOR_COUNT`.
    """

    @property
    def is_gpu(self) -> bool:
        """Whether it is a real GPU."""
        return self._gpu is not None

    @property
    def name(self) -> str:
        """Its product name."""
        return gpu[0] if (gpu := self._gpu) else "CPU"

    @property
    def compute_capability(self) -> tuple[int, int]:
        """Its architecture: `(9, 0)` for sm_90."""
        return gpu[1] if (gpu := self._gpu) else _CPU_CAPABILITY

    @property
    def uuid(self) -> str:
        """Its identifier, as `nvidia-smi -L` prints it."""
        text = (gpu[2] if (gpu := self._gpu) else bytes(16)).hex()
        return "-".join(("GPU", text[:8], text[8:12], text[12:16], text[16:20], text[20:]))

    @property
    def supports_float16(self) -> bool:
        """Whether it has half-precision arithmetic."""
        return self.compute_capability >= (5, 3)

    @property
    def supports_bfloat16(self) -> bool:
        """Whether it has bfloat16 arithmetic."""
        return self.compute_capability >= (8, 0)

    def __getattr__(self, name: str) -> int:
        value = self._attribute(name) if self.is_gpu else self._cpu_attributes().get(name)
        if value is None:
            raise AttributeError(f"{self} has no attribute {name!r}")
        return value

    def _cpu_attributes(self) -> dict[str, int]:
        limit = self.shared_memory_limit
        return _CPU_ATTRIBUTES | {
            "MAX_SHARED_MEMORY_PER_BLOCK": min(limit, _SHARED_BYTES_WITHOUT_OPT_IN),
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": limit,
            "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": limit,
        }

    def reset(self) -> None:
        """Wait for its work and free dropped arrays. The context is shared, so it stays."""
        self.synchronize()

    def __enter__(self) -> Self:
        self._push()
        return self

    def __exit__(self, *exception: object) -> None:
        self._pop()

    def __repr__(self) -> str:
        return f"<CUDA device {self.id} '{self.name}'>"


class MemoryInfo(NamedTuple):
    """A device's memory, in bytes."""

    free: int
    total: int


class Deallocations(NamedTuple):
    """The arrays that were dropped while work was queued, and so are not yet freed."""

    device: Device

    def clear(self) -> None:
        """Wait for that work, which frees them."""
        self.device.synchronize()


class Context(NamedTuple):
    """A device's primary context, which every CUDA library in the process shares."""

    device: Device

    @property
    def deallocations(self) -> Deallocations:
        """What is waiting to be freed."""
        return Deallocations(self.device)

    def get_memory_info(self) -> MemoryInfo:
        """How much memory the device has."""
        return MemoryInfo(*self.device._memory_usage())

    def synchronize(self) -> None:
        """Wait for all its work, and raise any exception from a kernel."""
        self.device.synchronize()

    def reset(self) -> None:
        """The same as `Device.reset`."""
        self.device.reset()


@functools.cache
def _all_devices() -> list[Device]:
    return [Device(ordinal) for ordinal in range(Device._count())]


class DeviceList(Sequence[Device]):
    """The devices, by ordinal. They are looked for when first needed."""

    @overload
    def __getitem__(self, index: int) -> Device: ...
    @overload
    def __getitem__(self, index: slice) -> list[Device]: ...
    def __getitem__(self, index: int | slice) -> Device | list[Device]:
        try:
            return _all_devices()[index]
        except IndexError:
            raise IndexError(f"there is no device {index}; there are {len(self)}") from None

    def __len__(self) -> int:
        return len(_all_devices())

    @property
    def lst(self) -> list[Device]:
        """The devices, as a list."""
        return list(self)

    @property
    def current(self) -> Device:
        """This thread's device."""
        return get_current_device()

    def __str__(self) -> str:
        return ", ".join(map(str, self))


gpus = DeviceList()


def is_available() -> bool:
    """Whether there is a GPU, or `TREADLE_TARGET=cpu` asks for the CPU."""
    return cuda_error() is None


def cuda_error() -> str | None:
    """Why `is_available()` is false, if it is."""
    return Device._why_unavailable()


def list_devices() -> DeviceList:
    """The devices, by ordinal."""
    return gpus


def get_current_device() -> Device:
    """This thread's device."""
    return _all_devices()[Device._current_id()]


def device_of(array: _native.Array) -> Device:
    """The GPU whose memory holds an array, or the current device if any can use it."""
    current, ordinal = get_current_device(), array._ordinal
    return _all_devices()[ordinal] if ordinal is not None and current.is_gpu else current


def select_device(device_id: int) -> Device:
    """Make a device this thread's current one, for PyTorch and CuPy too."""
    device = gpus[device_id]
    device._select()
    return device


def get_context(devnum: int | None = None) -> Context:
    """The context of the current device, or of the one with this ordinal, which is selected."""
    return Context(get_current_device() if devnum is None else select_device(devnum))


def require_context(function: _Function) -> _Function:
    """Return a function unchanged: every call makes its own device's context current."""
    return function


def synchronize() -> None:
    """Wait for all the current device's work, and raise any exception from a kernel."""
    get_current_device().synchronize()


def close() -> None:
    """Wait for the current device and free dropped arrays. Live arrays stay valid."""
    get_current_device().reset()


def defer_cleanup() -> contextlib.AbstractContextManager[None]:
    """A block in which dropped arrays are not freed, since freeing waits for the device."""
    return get_current_device()._defer_releases()


def detect() -> bool:
    """Print the devices, and return whether any is supported."""
    print(f"Found {len(gpus)} CUDA devices")
    supported = [device for device in gpus if device.compute_capability >= _OLDEST_GPU]
    for device in gpus:
        major, minor = device.compute_capability
        status = "SUPPORTED" if device in supported else "NOT SUPPORTED"
        print(f"id {device.id}  {device.name}  compute capability {major}.{minor}  [{status}]")
    return bool(supported)


def is_supported_version() -> bool:
    """Always true: treadle uses the driver alone, and no CUDA runtime."""
    return True


def is_bfloat16_supported() -> bool:
    """Always false: kernels have no `bfloat16`."""
    return False


def is_fp8_supported() -> bool:
    """Always false: kernels have no 8-bit floats."""
    return False


def is_float16_supported() -> bool:
    """Whether the current device has half-precision arithmetic."""
    return get_current_device().supports_float16


def profile_start() -> None:
    """Tell an attached profiler to start collecting."""
    get_current_device()._set_profiling(True)


def profile_stop() -> None:
    """Tell an attached profiler to stop collecting."""
    get_current_device()._set_profiling(False)


@contextlib.contextmanager
def profiling() -> Iterator[None]:
    """A block during which an attached profiler collects."""
    profile_start()
    try:
        yield
    finally:
        profile_stop()
