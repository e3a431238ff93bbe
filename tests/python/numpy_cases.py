"""Runs NumPy code in a kernel and in Python, for the tests of NumPy's functions."""

import warnings

import numpy as np
import pytest
from generated.compare import define
from generated.recording import assert_recorded, new_logs, record, record_on_host

from treadle import cuda, typeof

NAN, INF = np.nan, np.inf
NAMES = {"nan": NAN, "inf": INF, "la": np.linalg, "tricks": np.lib.stride_tricks}


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def function(code, parameters, record):
    """Statements separated by semicolons, as a function that records the value of the last."""
    *statements, result = code.split("; ")
    body = "".join(f"    {line}\n" for line in [*statements, f"record(log, ({result}))"])
    source = f"def kernel(log, {', '.join(parameters)}):\n{body}"
    return define(source, None, names=NAMES | {"record": record})


def strided(value):
    """A copy of an array with gaps between its elements, and its axes in reverse order."""
    if not isinstance(value, np.ndarray) or value.ndim == 0:
        return value
    view = np.zeros((*value.shape[::-1], 2), value.dtype)[..., 0].T
    view[...] = value
    return view


def agrees_with_numpy(code, *cases, any_layout=True):
    """Each case is a dictionary of variables. The value, or the exception's class, must be NumPy's.

    With `any_layout` the arrays are strided, and cases of the same types share their code.
    """
    kernels, succeeded = {}, False
    for case in cases:

        def arguments(case=case):
            copy = strided if any_layout else lambda x: x.copy("K") if np.ndim(x) else x
            return [copy(value) for value in case.values()]

        types = [typeof(value) for value in arguments()]
        if any_layout:
            types = [t.copy(layout="A") if getattr(t, "ndim", 0) else t for t in types]
        signature = (typeof(np.zeros(1, complex)), *types)
        if signature not in kernels:
            kernels[signature] = cuda.jit(signature, boundscheck=True)(function(code, case, record))
        expected = []
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                function(code, case, record_on_host)(expected, *arguments())
        except (ValueError, IndexError, ZeroDivisionError) as error:
            with pytest.raises(type(error)):
                kernels[signature][1, 1](new_logs([[]])[0], *arguments())
                cuda.synchronize()
            continue
        (log,), succeeded = new_logs([expected]), True
        kernels[signature][1, 1](log, *arguments())
        assert_recorded(log, expected, [f"{code} of {case}"] * len(expected))
    assert succeeded, "NumPy raises in every case"


def agrees_with_python(function, *arguments, rtol=0):
    """Runs `function` in one thread, and compares its result with that of plain Python."""

    def fresh():
        return [a.copy(order="K") if isinstance(a, np.ndarray) else a for a in arguments]

    expected, on_device = np.asarray(function(*fresh())), cuda.jit(device=True)(function)
    out = np.zeros(expected.shape, expected.dtype)

    @cuda.jit
    def kernel(out, values):
        out[...] = on_device(*values)

    kernel[1, 1](out, tuple(fresh()))
    np.testing.assert_allclose(out, expected, rtol=rtol)


ROW = np.array([4.5, -1.0, 9.25, 0.5, 3.0, 7.0, -6.5])
SQUARE = np.array([[2.0, 1, 0], [-1, 3, 4], [5, 0.5, 7]])
