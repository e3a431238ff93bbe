"""Atomic updates give the old value and lose nothing, whatever the order of threads."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treadle import cuda
from treadle.cuda import _ptxas
from treadle.errors import TypingError

INTEGERS = [np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float32, np.float64]
NARROW = [np.int8, np.uint8, np.int16, np.uint16]
NAN = float("nan")


def apply(update, cells, values):
    """Has thread i update cell i % len(cells) with values[i], and returns what each saw."""

    @cuda.jit
    def kernel(cells, values, seen):
        i = cuda.grid(1)
        if i < values.size:
            seen[i] = update(cells, i % cells.size, values[i])

    seen = np.zeros(len(values), cells.dtype)
    kernel[4, 64](cells, np.array(values, cells.dtype), seen)
    return seen


@pytest.mark.parametrize(
    ("name", "ufunc", "dtype"),
    [
        (name, ufunc, dtype)
        for name, ufunc, dtypes in [
            ("add", np.add, INTEGERS + FLOATS + NARROW + [np.complex64]),
            ("sub", np.subtract, [*INTEGERS, *FLOATS, np.int8, np.complex128]),
            ("min", np.minimum, INTEGERS + FLOATS + NARROW),
            ("max", np.maximum, INTEGERS + FLOATS + NARROW + [np.float16]),
            ("nanmin", np.fmin, [np.int32, np.float64]),
            ("nanmax", np.fmax, [np.uint64, np.float32]),
            ("and_", np.bitwise_and, [np.int32, np.uint64, np.uint8]),
            ("or_", np.bitwise_or, [np.uint32, np.int64, np.int16]),
            ("xor", np.bitwise_xor, [np.int32, np.int64, np.int8]),
        ]
        for dtype in dtypes
    ],
)
def test_contended_update(name, ufunc, dtype):
    rng = np.random.default_rng(0)
    cells, values = (rng.integers(-999, 999, n).astype(dtype) for n in (50, 200))
    expected = cells.copy()
    ufunc.at(expected, np.arange(200) % 50, values)
    apply(getattr(cuda.atomic, name), cells, values)
    assert_array_equal(cells, expected)


@pytest.mark.parametrize("dtype", [*INTEGERS, np.int16, np.float16, *FLOATS])
def test_each_thread_draws_its_own_ticket(dtype):
    counter = np.zeros(1, dtype)
    assert_array_equal(np.sort(apply(cuda.atomic.add, counter, [1] * 256)), np.arange(256))
    assert counter[0] == 256


@pytest.mark.parametrize("dtype", [np.float16, *FLOATS])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("min", [NAN, 1, NAN, 1]),
        ("max", [NAN, 1, NAN, 2]),
        ("nanmin", [2, 1, NAN, 1]),
        ("nanmax", [2, 1, NAN, 2]),
    ],
)
def test_nans(name, expected, dtype):
    before = np.array([NAN, 1, NAN, 1], dtype)
    cells = before.copy()
    assert_array_equal(apply(getattr(cuda.atomic, name), cells, [2, NAN, NAN, 2]), before)
    assert_array_equal(cells, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
@pytest.mark.parametrize(("name", "expected"), [("inc", [1, 5, 0, 0]), ("dec", [5, 3, 4, 5])])
def test_wrapping_counters(name, expected, dtype):
    cells = np.array([0, 4, 5, 9], dtype)
    assert_array_equal(apply(getattr(cuda.atomic, name), cells, [5] * 4), [0, 4, 5, 9])
    assert_array_equal(cells, expected)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, np.int8, np.float16, np.complex64])
def test_exchange_loses_no_value(dtype):
    cell = np.zeros(1, dtype)
    seen = apply(cuda.atomic.exch, cell, range(1, 101))
    assert_array_equal(np.sort([*seen, *cell]), np.arange(101))


@pytest.mark.parametrize("dtype", [*INTEGERS, np.uint8, np.int16, np.float16, *FLOATS])
def test_one_thread_wins_a_swap(dtype):
    @cuda.jit
    def kernel(first, grid, winners):
        me = cuda.grid(1) + 1
        if cuda.atomic.compare_and_swap(first, 0, me) == 0:
            cuda.atomic.add(winners, 0, me)
        if cuda.atomic.cas(grid, (1, 2), 0, me) == 0:
            cuda.atomic.add(winners, 1, me)

    first, grid, winners = np.zeros(1, dtype), np.zeros((2, 3), dtype), np.zeros(2, np.int64)
    kernel[4, 32](first, grid, winners)
    assert winners.all()
    assert_array_equal(winners, [first[0], grid[1, 2]])


def test_atomic_add_of_complex():
    @cuda.jit
    def kernel(total):
        cuda.atomic.add(total, 0, 1 - 2j)

    total = np.zeros(1, complex)
    kernel[4, 32](total)
    assert total[0] == 128 - 256j


def test_atomic_add_of_narrow_integers():
    @cuda.jit
    def kernel(bins):
        cuda.atomic.add(bins, cuda.grid(1) % 3, 1)

    for dtype in (np.uint8, np.int16):
        bins = np.zeros(3, dtype)
        kernel[3, 32](bins)
        assert bins.tolist() == [32] * 3


def test_a_narrow_sum_wraps_and_carries_nothing_to_its_neighbours():
    @cuda.jit
    def kernel(out):
        t, cells = cuda.threadIdx.x, cuda.shared.array(4, np.uint8)
        if t < 4:
            cells[t] = 0
        cuda.syncthreads()
        cuda.atomic.add(cells, 1, 9)
        if t == 0:
            cells[2] = 5
        cuda.syncthreads()
        if t < 4:
            out[t] = cells[t]

    out = np.zeros(4, np.uint8)
    kernel[1, 64](out)
    assert out.tolist() == [0, 64 * 9 % 256, 5, 0]


def test_compare_and_swap_of_floats():
    @cuda.jit
    def kernel(a):
        cuda.atomic.cas(a, 1, -1.0, 2.5)

    a = np.array([4.5, -1.0, 9.25], "f4")
    kernel[1, 4](a)
    assert a[1] == 2.5


@pytest.mark.parametrize("dtype", [np.float16, *FLOATS, np.complex64])
def test_compare_and_swap_compares_bits(dtype):
    @cuda.jit
    def kernel(cells, expected, value):
        i = cuda.grid(1)
        expected[i] = cuda.atomic.cas(cells, i, expected[i], value[0])

    value = 7 - 1j if dtype is np.complex64 else 7
    cells, expected = np.array([[NAN, -0.0, 1, value], [NAN, 0.0, 2, value]], dtype)
    kernel[1, 4](cells, expected, np.array([value], dtype))
    assert cells.tolist() == [value, 0, 1, value]
    assert_array_equal(expected, [NAN, 0, 1, value])


def test_a_complex_number_across_two_words_is_not_exchanged():
    @cuda.jit
    def kernel(parts):
        cuda.atomic.exch(parts[1:3].view(np.complex64), 0, 1j)

    with pytest.raises(ValueError, match="multiple of 8 bytes"):
        kernel[1, 1](cuda.to_device(np.zeros(4, np.float32)))
        cuda.synchronize()


def test_tuple_and_negative_indices_in_shared_and_strided_arrays():
    @cuda.jit
    def kernel(out):
        tile = cuda.shared.array((2, 4), np.float32)
        t = cuda.threadIdx.x
        tile[t % 2, t % 4] = 0
        cuda.syncthreads()
        cuda.atomic.add(tile, (t % 2, t % 4), t)
        cuda.syncthreads()
        cuda.atomic.max(out, (-1, np.uint8(t % 4)), tile[t % 2, t % 4])

    out = np.zeros((4, 2), np.float32).T
    kernel[1, 32](out)
    assert_array_equal(out, [[0] * 4, np.arange(32).reshape(8, 4).sum(axis=0)])


def test_spin_lock():
    @cuda.jit
    def kernel(lock, total):
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            cuda.nanosleep(20)
        cuda.threadfence()
        total[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    total = np.zeros(1, np.int64)
    kernel[4, 32](np.zeros(1, np.int32), total)
    assert total[0] == 128


@pytest.mark.parametrize(
    ("name", "dtype"), [("exch", np.complex128), ("and_", np.float32), ("inc", np.int32)]
)
def test_unsupported_element_type(name, dtype):
    with pytest.raises(TypingError, match=np.dtype(dtype).name):
        apply(getattr(cuda.atomic, name), np.zeros(1, dtype), [1])


def test_index_must_name_one_element():
    with pytest.raises(TypingError, match="2 integer"):
        apply(cuda.atomic.add, np.zeros((2, 2)), [1])


def local_and_global_updates(name):
    """A kernel that updates `cells[0]` in place, and the other rows by way of local memory."""
    function = getattr(cuda.atomic, name)
    if name == "cas":
        update = cuda.jit(device=True)(lambda a, i, value: function(a, i, a.dtype.type(5), value))
    else:
        update = function

    @cuda.jit(device=True)
    def deeply(a, i, value, depth):
        if depth == 0:
            return update(a, i, value)
        return deeply(a, i, value, depth - 1)

    def kernel(cells, values, seen, yes):
        count = len(values)
        fixed, chosen = cuda.local.array(8, cells.dtype), cuda.local.array(8, cells.dtype)
        sized, passed = cuda.local.array(count, cells.dtype), cuda.local.array(8, cells.dtype)
        for i in range(count):
            fixed[i] = chosen[i] = sized[i] = passed[i] = cells[0, i]
            seen[0, i] = update(cells[0], i, values[i])
            seen[1, i] = update(fixed, i, values[i])
            seen[2, i] = update(sized, i, values[i])
            seen[3, i] = update(chosen if yes else cells[3], i, values[i])
            seen[4, i] = update(cells[4] if yes else chosen, i, values[i])
            seen[5, i] = deeply(passed, i, values[i], count)
            seen[6, i] = deeply(cells[6], i, values[i], count)
            cells[1, i], cells[2, i] = fixed[i], sized[i]
            cells[3, i], cells[5, i] = chosen[i], passed[i]

    return kernel


LOCAL_UPDATES = [
    *[(name, np.int32) for name in ("add", "and_", "or_", "xor", "min", "max", "cas")],
    *[(name, np.uint64) for name in ("sub", "inc", "dec", "min", "max", "cas")],
    *[(name, np.float32) for name in ("add", "max", "exch")],
    ("dec", np.uint32),
    ("nanmin", np.float64),
    ("add", np.float16),
    *[(name, np.int8) for name in ("add", "xor", "min", "exch", "cas")],
    *[(name, np.uint16) for name in ("and_", "max", "inc", "dec", "cas")],
    *[(name, np.float16) for name in ("max", "exch", "cas")],
    ("cas", np.float64),
    ("sub", np.complex128),
]


@pytest.mark.parametrize(("name", "dtype"), LOCAL_UPDATES)
def test_local_memory_is_updated_like_global_memory(name, dtype):
    before, values = np.array([[0, 5, 5, -1, 3, 9], [4, 5, 2, 6, -2, 1]]).astype(dtype)
    cells, seen = np.tile(before, (7, 1)), np.zeros((7, 6), dtype)
    cuda.jit(local_and_global_updates(name))[1, 1](cells, values, seen, True)
    assert cells.tolist() == [cells[0].tolist()] * 7 and cells[0].tolist() != before.tolist()
    assert seen.tolist() == [before.tolist()] * 7


@pytest.mark.skipif(not _ptxas.find("nvdisasm"), reason="needs nvdisasm")
@pytest.mark.parametrize(("name", "dtype"), LOCAL_UPDATES)
def test_the_assembler_accepts_updates_of_local_memory(name, dtype):
    item = dtype.__name__
    signature = f"void({item}[:, ::1], {item}[::1], {item}[:, ::1], boolean)"
    ptx, _ = cuda.compile_ptx(local_and_global_updates(name), signature, cc=(8, 0))
    assert "isspacep.local" in ptx and not re.search(r"atom\S*\.local", ptx)
    assert "ATOM" in _ptxas.sass(ptx, (8, 0))
