"""Ragged output: rows that kernels append to."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from treadle import cuda

from .cudadrv._memory import device_array, to_device
from .cudadrv.devicearray import DeviceNDArray

_ENTRY_BYTES = 16  # The row and the position, which the log holds beside each value.
_DEFAULT_LOG_BYTES = 128 << 20
_DEFAULT_ITEMS_PER_ROW = 8


@functools.cache
def _placing_kernel() -> Any:
    def place(offsets: Any, rows: Any, positions: Any, log: Any, values: Any) -> None:
        entry = cuda.grid(1)
        if entry < len(values):
            values[offsets[rows[entry]] + positions[entry]] = log[entry]

    return cuda.jit(place)


class RaggedBuilder:
    """Rows of any length, which kernels fill with `out[i].append(x)`.

    `dtype` is that of a number or of a struct. Each launch has room for at least `capacity` more
    items, in all rows together; one that appends more raises `MemoryError`. The default is what
    fits in 128 MiB, or 8 for each row if that is more.
    """

    def __init__(self, rows: int, dtype: Any, *, capacity: int | None = None) -> None:
        rows = operator.index(rows)
        if rows < 0 or (capacity is not None and operator.index(capacity) < 0):
            raise ValueError("the rows and the capacity of a RaggedBuilder cannot be negative")
        self.dtype: np.dtype[Any] = device_array(0, dtype).dtype
        if capacity is None:
            fitting = _DEFAULT_LOG_BYTES // (_ENTRY_BYTES + self.dtype.itemsize)
            capacity = max(fitting, _DEFAULT_ITEMS_PER_ROW * rows)
        self.capacity = capacity
        self._used = to_device(np.zeros(1, np.int64))
        self._counts = to_device(np.zeros(rows, np.int64))
        self._log = self._new_log(0)
        self._was_passed = False

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return f"RaggedBuilder({len(self)}, {self.dtype})"

    def _new_log(self, length: int) -> list[DeviceNDArray]:
        return [device_array(length, dtype) for dtype in (np.int64, np.int64, self.dtype)]

    def _count(self) -> int:
        """How many items there are, once the kernels on every stream have finished."""
        if not self._was_passed:
            return 0
        cuda.synchronize()
        used, room = int(self._used[0]), len(self._log[0])
        if used > room:
            raise MemoryError(
                f"this RaggedBuilder is incomplete: a kernel appended more than its {room} items; "
                "make a new one with a larger capacity="
            )
        return used

    def _buffers_for_launch(self) -> tuple[DeviceNDArray, ...]:
        """The buffers of the crate `treadle-ragged`, with room for `capacity` more items."""
        used = self._count()
        if len(self._log[0]) - used < self.capacity:
            longer = self._new_log(2 * used + self.capacity)
            for old, new in zip(self._log, longer, strict=True):
                if used:
                    new[:used].copy_to_device(old[:used])
            self._log = longer
        self._was_passed = True
        return self._used, self._counts, *self._log

    def to_device(self) -> tuple[DeviceNDArray, DeviceNDArray]:
        """New device arrays: row `i` is `values[offsets[i] : offsets[i + 1]]`."""
        values = device_array(self._count(), self.dtype)
        offsets = to_device(np.concatenate([[0], self._counts.copy_to_host().cumsum()]))
        if len(values):
            _placing_kernel().forall(len(values))(offsets, *self._log, values)
            cuda.synchronize()
        return offsets, values

    @property
    def offsets(self) -> DeviceNDArray:
        """Where each row starts among the values, and where the last ends."""
        return self.to_device()[0]

    @property
    def values(self) -> DeviceNDArray:
        """The items of all rows, one row after another."""
        return self.to_device()[1]

    def _to_host(self) -> list[np.ndarray[Any, Any]]:
        return [np.asarray(array.copy_to_host()) for array in self.to_device()]

    def to_awkward(self) -> Any:
        """An Awkward array on the host. Structs become records."""
        import awkward as ak

        offsets, values = self._to_host()
        content = ak.from_numpy(values, regulararray=True, highlevel=False)
        return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), content))

    def to_arrow(self) -> Any:
        """An Arrow array of large lists, on the host."""
        import pyarrow as pa

        offsets, values = self._to_host()
        return pa.LargeListArray.from_arrays(pa.array(offsets), _arrow_column(values))


def _arrow_column(values: np.ndarray[Any, Any]) -> Any:
    import pyarrow as pa

    if values.ndim > 1:
        items = _arrow_column(values.reshape(-1, *values.shape[2:]))
        return pa.FixedSizeListArray.from_arrays(items, values.shape[1])
    if names := values.dtype.names:
        return pa.StructArray.from_arrays([_arrow_column(values[name]) for name in names], names)
    return pa.array(np.ascontiguousarray(values))
