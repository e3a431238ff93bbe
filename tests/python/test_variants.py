"""Each assumption that a variant makes, broken by a later launch."""

import collections
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treadle import cuda


def test_overlapping_arguments():
    @cuda.jit
    def running(source, target):
        for i in range(target.size):
            target[i] = source[i] + 1

    for place in (np.asarray, cuda.to_device):
        a = place(np.zeros(9))
        running[1, 1](place(np.zeros(8)), a[1:])
        assert np.asarray(a).tolist() == [0] + [1] * 8
        running[1, 1](a[:-1], a[1:])
        assert np.asarray(a).tolist() == list(range(9))


def test_integers_that_stop_being_small_or_natural():
    @cuda.jit
    def kernel(a, i, j, out):
        out[0], out[1], out[2], out[3] = a[i % 5], i // 3, i * j + 1, a[j]

    a, out = np.arange(10, 15), np.zeros(4, np.int64)
    for i, j in [(7, 2), (2**31 - 1, 4), (2**31, 4), (7, -2), (-7, 1), (2**40, -5), (7, 2)]:
        kernel[1, 1](a, i, j, out)
        assert out.tolist() == [a[i % 5], i // 3, i * j + 1, a[j]]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_loop_whose_bounds_are_loaded(dtype):
    @cuda.jit
    def kernel(bounds, values, out):
        row = cuda.grid(1)
        total = k = 0
        for k in range(bounds[row, 0], bounds[row, 1]):
            total += values[k] * k
        out[row] = total + k

    bounds = np.array([[0, 4], [-3, 2], [-5, -1], [3, -1], [2, 2], [4, 5]], dtype)
    values, out = np.array([2, 3, 5, 7, 11]), np.zeros(6, np.int64)
    kernel[1, 6](bounds, values, out)
    ranges = [range(*pair) for pair in bounds]
    assert out.tolist() == [sum(values[k] * k for k in r) + (r[-1] if r else 0) for r in ranges]


def test_arrays_past_two_gibibytes():
    @cuda.jit
    def mark(a, out):
        a[-1, -1], a[a.shape[0] - 2, 5] = 7, 9
        flat = a.reshape(-1)
        out[0], out[1], out[2] = flat[flat.size - 1], flat[-a.shape[1] * 2 + 5], flat.size

    out = np.zeros(3, np.int64)
    for rows in (4, (1 << 16) + 3):
        mark[1, 1](cuda.device_array((rows, 1 << 16), np.int8), out)
        assert out.tolist() == [7, 9, rows << 16]


def test_stride_past_two_gibibytes():
    @cuda.jit
    def count_up(a):
        a[cuda.grid(1)] = cuda.grid(1) + 1

    whole = cuda.device_array((1 << 32) + 1, np.int8)
    count_up[1, 3](whole[:: 1 << 31])
    assert_array_equal([whole[k << 31] for k in range(3)], [1, 2, 3])


@pytest.mark.parametrize("holder", ["closure", "tuple", "attribute", "struct", "callee"])
def test_captured_array_does_not_depend_on_the_block_size(holder):
    table = np.array([1.0])
    pair, module = (0, table), types.SimpleNamespace(table=table)
    record = collections.namedtuple("Record", "table")(table)
    callee = cuda.jit(device=True)(lambda: table)

    @cuda.jit
    def kernel(out):
        if holder == "closure":
            out[cuda.grid(1)] = table[0]
        elif holder == "tuple":
            out[cuda.grid(1)] = pair[1][0]
        elif holder == "attribute":
            out[cuda.grid(1)] = module.table[0]
        elif holder == "struct":
            out[cuda.grid(1)] = record.table[0]
        else:
            out[cuda.grid(1)] = callee()[0]

    first, second = np.zeros(2), np.zeros(2)
    kernel[2, 1](first)
    table[0] = 9
    kernel[2, 1](first)
    kernel[1, 2](second)
    assert first.tolist() == second.tolist() == [1, 1]
