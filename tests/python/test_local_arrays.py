"""Local arrays of every kind of size, and what bad sizes do."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treadle import cuda, float32, float64, int8, int32, int64
from treadle.errors import TypingError


@cuda.jit
def sum_of_range(n, out):
    t = cuda.grid(1)
    if t < out.size:
        items = cuda.local.array(n, int32)
        for k in range(n):
            items[k] = (k + t) % 7
        total = 0
        for k in range(n):
            total += items[(k * 31 + t) % n]
        out[t] = total


def expected_sums(n, threads):
    cycle = [((np.arange(n) + t) % 7).sum() for t in range(7)]
    return np.resize(cycle, threads)


@pytest.mark.parametrize(
    ("n", "threads"), [(1 << 18, 1), (50, 1 << 20), (4096, 70), (4097, 70), (9000, 300)]
)
def test_stack_and_scratch(n, threads):
    out = np.zeros(threads, np.int64)
    sum_of_range[(threads + 63) // 64, 64](n, out)
    assert_array_equal(out, expected_sums(n, threads))


@pytest.mark.parametrize(
    ("n", "error", "words"),
    [(-3, ValueError, r"\(-3,\) has a negative size"), (1 << 50, MemoryError, str(4 << 50))],
)
def test_bad_size_behind_a_condition(n, error, words):
    out = np.zeros(1, np.int64)
    with pytest.raises(error, match=f"local array 'items'.*{words}") as raised:
        sum_of_range[1, 1](n, out)
    assert "test_local_arrays.py:15" in str(raised.value)
    sum_of_range[1, 1](n, out[:0])
    sum_of_range[1, 1](5, out)
    assert out[0] == 10


def test_the_kernels_own_check_comes_first():
    @cuda.jit
    def kernel(n, d):
        if n < 0:
            raise KeyError("mine")
        if d != 0:
            cuda.local.array(n // d, int8)[0] = 1

    kernel[1, 1](8, 0)
    with pytest.raises(KeyError, match="mine"):
        kernel[1, 1](-1, 1)
        cuda.synchronize()


def filled_sum(items):
    items[:] = 2
    return items.sum()


filled_sum = cuda.jit(filled_sum, device=True)


def test_size_from_data():
    @cuda.jit
    def unbounded(sizes, out):
        out[0] = filled_sum(cuda.local.array(sizes[0], float64))

    @cuda.jit
    def bounded(sizes, most, out):
        out[0] = filled_sum(cuda.local.array((sizes[0], 2), float64, max_shape=(most, 2)))

    @cuda.jit
    def clamped(sizes, out):
        out[0] = filled_sum(cuda.local.array(min(sizes[0], 600), float64))

    out = np.zeros(1)
    unbounded[1, 1](np.array([128]), out)
    assert out[0] == 256
    unbounded[1, 1](np.array([129]), out)
    assert out[0] == 258
    bounded[1, 1](np.array([5000]), 5000, out)
    assert out[0] == 20000
    with pytest.raises(ValueError, match=r"needs 80016 bytes.*max_shape of \(5000, 2\)"):
        bounded[1, 1](np.array([5001]), 5000, out)
    clamped[1, 1](np.array([10**9]), out)
    assert out[0] == 1200


def test_sizes_that_the_launch_can_bound():
    @cuda.jit
    def kernel(x, width, wide, out):
        i = cuda.grid(1)
        n = width
        if wide and width > 2:
            n = 3 * width
        out[i] = filled_sum(x[i : i + width].copy()) + filled_sum(np.empty(n))
        for k in range(width):
            out[i] += filled_sum(np.empty(k))

    x, out = np.zeros(10**6), np.zeros(4)
    kernel[1, 4](x, 200, True, out)
    assert_array_equal(out, 2 * (200 + 600 + 199 * 100))
    sizes = [array.bytes for array in kernel.launch_plan(1, 4, x, 200, True, out).arrays]
    assert sorted(sizes) == [8 * 199, 8 * 200, 8 * 600]


def test_overflowing_shape():
    @cuda.jit
    def kernel(sizes):
        cuda.local.array((sizes[0], sizes[1]), int8)[0, 0] = 1

    with pytest.raises(MemoryError, match="local array"):
        kernel[1, 1](np.array([1 << 32, 1 << 32]))


@pytest.mark.parametrize("n", [1, 3, 200])
def test_arrays_of_earlier_turns_stay_intact(n):
    @cuda.jit(device=True)
    def filled(value):
        return np.full(n, value), value

    @cuda.jit
    def kernel(values, width, out):
        best = older = old = np.zeros(width, int64)[::-1]
        for value in values:
            new = np.empty(width, int64)[::-1]
            new[:] = filled(value)[0]
            if new[0] > best[0]:
                best = new
            out[1] += older[-1] * 100 + old[0]
            older, old = old, new
        out[0] = best[-1]

    values, out = np.array([3, 9, 1, 4, 1, 5, 2, 6]), np.zeros(2, np.int64)
    kernel[1, 1](values, n, out)
    assert out.tolist() == [9, 100 * values[:-2].sum() + values[:-1].sum()]


class HasDtype:
    dtype = np.dtype(np.int16)


HAS_DTYPE = HasDtype()


@pytest.mark.parametrize(
    ("dtype", "size"),
    [
        (float32, 4),
        (np.uint8, 1),
        (np.dtype("c16"), 16),
        ("int16", 2),
        ("f4", 4),
        (bool, 1),
        (float, 8),
        (HAS_DTYPE, 2),
        (np.zeros(1, np.int32), 4),
    ],
)
def test_ways_to_name_a_dtype(dtype, size):
    @cuda.jit
    def kernel(out):
        out[0] = cuda.local.array(3, dtype).nbytes

    out = np.zeros(1)
    kernel[1, 1](out)
    assert out[0] == 3 * size


def test_numpy_constructors():
    def compute(a, out):
        made = (
            np.zeros((2, 3)),
            np.ones(a.shape),
            np.full((2, 3), 2.5),
            np.zeros_like(a),
            np.ones_like(a),
            np.full_like(a, 7),
            a.copy(),
            np.copy(a[::-1]),
        )
        a[:] = -1
        for k in range(len(made)):
            out[k] = made[k]

    ours, theirs = np.full((2, 8, 2, 3), np.nan)
    cuda.jit(compute)[1, 1](np.arange(6.0).reshape(2, 3), ours)
    compute(np.arange(6.0).reshape(2, 3), theirs)
    assert_array_equal(ours, theirs)


def test_alignment():
    @cuda.jit
    def kernel(n, out):
        first = cuda.local.array(n, int8)
        wide = cuda.local.array(8 * n, int8, alignment=64).view(int64)
        first[:] = 1
        wide[:] = 5
        out[0] = first.sum() + wide.sum()

    out = np.zeros(1)
    kernel[1, 1](3, out)
    assert out[0] == 18
    with pytest.raises(TypingError, match="power of 2"):
        cuda.jit(lambda: cuda.local.array(1, int8, 3)[0])[1, 1]()
