"""Records the types, shapes and elements of values, in a kernel or in Python, and compares them."""

import numpy as np
from numpy.testing import assert_allclose

from treadle import cuda

DTYPES = (
    *(np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
    *(np.float16, np.float32, np.float64, np.complex64, np.complex128),
)
SCALAR = -1  # In place of the number of axes.


@cuda.jit(device=True)
def _append(log, number):
    """Element 0 counts the others. Those past the end are only counted."""
    count = int(log[0].real) + 1
    log[0] = count
    if count < len(log):
        log[count] = number


@cuda.jit(device=True)
def record(log, value):
    """Appends the dtype, rank, shape and elements of a value, or of each in a tuple."""
    if isinstance(value, tuple):
        if len(value) > 0:
            _record_one(log, value[0])
        if len(value) > 1:
            _record_one(log, value[1])
        if len(value) > 2:
            _record_one(log, value[2])
    else:
        _record_one(log, value)


@cuda.jit(device=True)
def _record_one(log, value):
    if np.isscalar(value):
        _append(log, DTYPES.index(type(value)))
        _append(log, SCALAR)
        _append(log, value)
    else:
        _append(log, DTYPES.index(value.dtype))
        _append(log, value.ndim)
        if value.ndim > 0:
            for extent in value.shape:
                _append(log, extent)
        for element in value.flat:
            _append(log, element)


def record_on_host(log, value):
    """What `record` is in Python, where the log is a list of values."""
    for item in value if isinstance(value, tuple) else [value]:
        log.append(item.copy() if isinstance(item, np.ndarray) else np.asarray(item)[()])


def new_logs(expected):
    """An empty log for each thread, given the values that each should record."""
    room = max(sum(2 + value.ndim + value.size for value in values) for values in expected)
    return np.zeros((len(expected), 1 + room + 64), complex)


def assert_recorded(log, expected, labels=None):
    """Integers must be equal, and floats must be within rounding of the largest of their array."""
    position = 1
    for number, wanted in enumerate(expected):
        label = labels[number] if labels else f"value {number}"
        code, ndim = (int(x.real) for x in log[position : position + 2])
        start = position + 2 + max(ndim, 0)
        shape = tuple(int(x.real) for x in log[position + 2 : start])
        found = np.dtype(DTYPES[code]), shape, ndim == SCALAR
        described = wanted.dtype, wanted.shape, np.isscalar(wanted)
        assert found == described, f"{label} is {found}, not {described}"
        position = start + wanted.size
        elements, wanted = log[start:position].reshape(shape), np.asarray(wanted)
        error = 0
        if wanted.dtype.kind in "fc":
            eps = float(np.finfo(wanted.dtype).eps)
            scale = np.abs(wanted[np.isfinite(wanted)].astype(complex)).max(initial=1)
            error = min(1000 * eps, 0.01) * scale
        for part in (np.real, np.imag):
            wanted_part = part(wanted).astype(float)
            assert_allclose(part(elements), wanted_part, rtol=0, atol=error, err_msg=label)
    assert log[0] == position - 1, "the kernel recorded more values"
