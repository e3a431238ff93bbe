"""Array statements whose operands share memory give NumPy's result, at no cost if they do not."""

import re
from random import Random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_array_equal

from treadle import cuda, float64, testing


def function(statement, parameters="a"):
    scope = {"np": np, "cuda": cuda, "float64": float64}
    exec(f"def statement({parameters}):\n    {statement}", scope)
    return scope["statement"]


def agrees(statement, array, **options):
    ours, theirs = array.copy(order="K"), array.copy(order="K")
    cuda.jit(function(statement), **options)[1, 1](ours)
    # NumPy's own assignment misses some overlaps of arrays with one axis.
    function(re.sub(r"] = (.*)", r"] = (\1).copy()", statement))(theirs)
    assert_array_equal(ours, theirs)


def numbered(*shape):
    return np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape).astype(float)


@pytest.mark.parametrize(
    "statement",
    [
        "a -= a[0]",
        "a -= a[2]",
        "a -= a[:, 1]",
        "a *= a[:, 3:4]",
        "a += a.T",
        "a[:] = a.T",
        "a[:] = a[::-1].T",
        "a[1] = a[1, ::-1]",
        "a[1] = a[:, 2]",
        "a[1:] += a[:-1]",
        "a[1:, :-1] -= a[:-1, :0:-1]",
        "a[::2] = a[1:4]",
        "a.reshape(4, 9)[:] = a.reshape(9, 4).T",
        "np.negative(a[::-1], a)",
        "np.add(a[:-2], a[2:], a[1:-1])",
        "np.subtract(a[::-1], a.T, a)",
        "np.add(a[:, 0], a[:, 2], a[:, 1])",
        "np.add(a[0], a[2], a[1])",
        "np.divmod(a[::-1, 0], 7, a[:, 1], a[:, 0])",
    ],
)
def test_a_statement_reads_before_it_writes(statement):
    agrees(statement, numbered(6, 6), check=True)


@pytest.mark.parametrize(
    "statement",
    ["a[:] = a[::-1]", "a -= a[100]", "a[:] = a.T", "a[1:] = a[:-1, ::-1]"],
)
def test_one_overlapping_input_needs_no_memory(statement):
    array = numbered(300, 300)
    agrees(statement, array)
    assert cuda.jit(function(statement)).launch_plan(1, 1, array).local_bytes == 0


def test_inputs_on_both_sides_of_a_long_output():
    agrees("np.add(a[:-2], a[2:], a[1:-1])", numbered(100_000))


def test_each_thread_reverses_a_row_whose_length_is_data():
    @cuda.jit
    def reverse(offsets, values):
        row = values[offsets[cuda.grid(1)] : offsets[cuda.grid(1) + 1]]
        row[:] = row[::-1]

    offsets, values = np.array([0, 0, 1, 5, 3000]), np.arange(3000)
    expected = np.concatenate([row[::-1] for row in np.split(values, offsets[1:-1])])
    reverse[1, 4](offsets, values)
    assert_array_equal(values, expected)


@pytest.mark.parametrize("make", ["cuda.local.array", "cuda.shared.array"])
@pytest.mark.parametrize("side", [3, 20])
def test_local_and_shared_arrays(make, side):
    statement = f"m = {make}(({side}, {side}), float64); m[:] = a; m -= m[1]; m += m.T; a[:] = m"
    array = numbered(side, side)
    expected = (array - array[1]) + (array - array[1]).T
    cuda.jit(function(statement), check=True)[1, 1](array)
    assert_array_equal(array, expected)


def test_records_and_their_fields():
    records = np.array([(i, -i, i / 2) for i in range(7)], "i4, i4, f4")
    agrees("a[:] = a[::-1]", records)
    agrees("a['f0'][:] = a['f1'][::-1]", records)
    agrees("a[:] = a.real[::-1]", numbered(7) + 1j)


def test_widening_and_narrowing_in_place():
    agrees("a.view(np.int32)[: len(a)] = a", np.arange(9))
    agrees("a[:] = a.view(np.int32)[: len(a)]", np.arange(9) * (2**32 + 3))


def test_in_a_recursive_function():
    @cuda.jit(device=True)
    def smooth(a, times):
        if times == 0:
            return 0
        a[:] = a[::-1]
        np.add(a[:-2], a[2:], a[1:-1])
        return smooth(a, times - 1)

    @cuda.jit
    def kernel(a):
        smooth(a, 2)

    ours, theirs = numbered(9), numbered(9)
    kernel[1, 1](ours)
    for _ in range(2):
        theirs[:] = theirs[::-1]
        np.add(theirs[:-2], theirs[2:], theirs[1:-1])
    assert_array_equal(ours, theirs)
    with pytest.raises(ValueError, match=r"use its \.copy"):
        kernel[1, 1](numbered(1000))
        cuda.synchronize()


def random_view(random, shape):
    """A function that takes a view of this shape from an array of 216 elements."""
    sides = random.choice([(6, 6, 6), (4, 9, 6), (9, 4, 6)])
    order, index = random.sample(range(3), 3), []
    for axis, extent in zip(order, shape, strict=True):
        step = random.choice([s for s in (1, 1, 2) if s * (extent - 1) < sides[axis]])
        start = random.randrange(sides[axis] - step * (extent - 1))
        index.append(slice(start, start + step * (extent - 1) + 1, step))
    flips = tuple(slice(None, None, random.choice([1, 1, -1])) for _ in shape)
    return lambda base: base.reshape(sides).transpose(order)[tuple(index)][flips]


@pytest.mark.parametrize("statement", ["out[:] = a", "out -= a", "np.subtract(a, b, out)"])
def test_arguments_that_are_any_views_of_one_array(statement):
    plain, random = function(statement, "out, a, b"), Random(statement)
    kernel = cuda.jit("void(f8[:, :, :], f8[:, :, :], f8[:, :, :])")(plain)
    for _ in range(1000):
        shape = [random.choice([1, 2, 3, 4, 4, 4]) for _ in range(3)]
        inputs = [[random.choice([n, n, n, 1]) for n in shape] for _ in range(2)]
        views = [random_view(random, each) for each in (shape, *inputs)]
        ours, theirs = numbered(216), numbered(216)
        kernel[1, 1](*(view(ours) for view in views))
        plain(views[0](theirs), *(view(theirs).copy() for view in views[1:]))
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "views",
    [
        lambda base: (base[:9].reshape(3, 3), sliding_window_view(base, 3)[1:4]),
        lambda base: (as_strided(base[1:], (3, 3), (16, 24)), as_strided(base, (3, 3), (16, 24))),
    ],
)
def test_an_overlap_that_cannot_be_ordered_is_refused(views):
    with pytest.raises(ValueError, match=r"use its \.copy"):
        cuda.jit(function("out += a", "out, a"))[1, 1](*views(numbered(16)))


@pytest.mark.parametrize(
    "statement",
    [
        "a[:] = b",
        "a += b[::-1]",
        "np.add(b, b.T, a)",
        "a *= a",
        "t = np.zeros(3); t[:] = b[0]; a[0, 0] = t[1]",
    ],
)
def test_operands_that_are_provably_apart_get_the_plain_loop(statement):
    mlir = testing.render(function(statement, "a, b"), "void(f8[:, :], f8[:, :])")
    assert not re.search(r"ptrtoint|icmp.*!llvm\.ptr", mlir)
    assert len(re.findall(r"llvm\.store.*: f64", mlir)) == 1 + 2 * statement.count("zeros")


def test_a_small_local_array_stays_in_registers():
    statement = "t = np.zeros(3); t[:] = a; t[:] = t[::-1]; t -= t[1:2]; a[0] = t[0] * t[2]"
    assert ".local" not in testing.render(function(statement), "void(f8[:])", "ptx")


def test_rows_of_one_array_need_neither_memory_nor_division():
    statement = "i = cuda.grid(1); a[i] -= a[i + 1]; a[i] = a[0]"
    assert not re.search(
        r"\.local|\bdiv\.", testing.render(function(statement), "void(f8[:, ::1])", "ptx")
    )


def test_a_device_function_with_an_output_can_be_exported():
    ptx, _ = cuda.compile(function("np.add(a, b, out)", "a, b, out"), "void(f8[:], f8[:], f8[:])")
    assert ".visible .func" in ptx
