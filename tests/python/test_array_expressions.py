"""Array expressions fuse into one loop, and still give NumPy's results."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treadle import cuda

device = cuda.jit(device=True)


def test_many_array_expressions_fit_the_parameters():
    @device
    def dot(a, b):
        return (a * b).sum()

    @device
    def unit(v):
        return v / math.sqrt(dot(v, v))

    @device
    def reflect(d, n):
        return unit(d - 2 * dot(d, n) * n)

    names = dict(reflect=reflect, unit=unit)
    exec("def f(v):\n d = v * 1\n" + " d = reflect(d, unit(v))\n" * 30 + " v[:] = d", names)
    v = np.ones(3)
    cuda.jit(names["f"])[1, 1](v)
    assert_allclose(v, 3**-0.5)


def test_dead_temporaries_share_memory():
    @cuda.jit
    def kernel(x, out):
        out[:] = (x * 2 + 1) * (x - 3) / (x * x + 1) - np.sqrt(x) * 0.5 + np.exp(-x)

    plan = kernel.launch_plan(1, 1, np.ones(200), np.ones(200))
    assert max(a.offset + a.bytes for a in plan.arrays) <= 16 * 1024


def assigned(x, out):
    out[:] = (x * 2 + 1) * (x - 3) - np.abs(x)


def updated(x, out):
    out += 2 * x - out * x


def reduced(x, out):
    out[0] = (x * x + 1).sum() + (x - 1).mean() + (x > 2).any()


@pytest.mark.parametrize("function", [assigned, updated, reduced])
def test_fused_expressions_need_no_memory(function):
    x, got, want = np.arange(5000.0), np.ones(5000), np.ones(5000)
    kernel = cuda.jit(function)
    function(x, want)
    kernel[1, 1](x, got)
    assert_array_equal(got, want)
    assert kernel.launch_plan(1, 1, x, got).local_bytes == 0


def shifted(a, m):
    a[1:] = a[:-1] * 2 + 1


def mirrored(a, m):
    a[:] = a[::-1] * 2 - a


def both_ways(a, m):
    a[1:-1] = a[:-2] + a[2:] - 2 * a[1:-1]


def shifted_in_place(a, m):
    a[1:] += a[:-1] * 3


def transposed(a, m):
    m[:] = m.T * 2 + m[0]


def written_between(a, m):
    m[0, 0] = ((a * 2) + np.add(a, 100, a)).sum()


def written_after_being_named(a, m):
    twice = a * 2
    a[0] = 50
    twice[1] = 60
    a[:] = twice + a


def kept_in_a_tuple(a, m):
    pair = (a * 2, a + 1)
    for _ in range(3):
        a[:] = pair[0] + pair[1] + a


def broadcast(a, m):
    m[:] = (a[:4] * 2 + m[:, :1] * 3) * (m[:1] - 1) + a[:1] * 5


def narrowed(a, m):
    small = a.astype(np.int8)
    a[:] = (small * 50 + 1) // 3 + (small > 2) * 0.5


def copied(a, m):
    a[:] = (a * 2).copy()[::-1] + 1


OVERLAPPING = [shifted, mirrored, both_ways, shifted_in_place, transposed]
REORDERED = [written_between, written_after_being_named, kept_in_a_tuple]


@pytest.mark.parametrize("function", [*OVERLAPPING, *REORDERED, broadcast, narrowed, copied])
def test_fusion_keeps_numpys_result(function):
    got, want = ([np.arange(9.0), np.arange(16.0).reshape(4, 4)] for _ in range(2))
    function(*want)
    cuda.jit(function)[1, 1](*got)
    for ours, theirs in zip(got, want, strict=True):
        assert_array_equal(ours, theirs)


def test_arguments_that_overlap():
    @cuda.jit
    def kernel(x, out):
        out[:] = x * 2 + 1

    whole = cuda.to_device(np.arange(300.0))
    kernel[1, 1](whole[:-1], whole[1:])
    assert_array_equal(whole.copy_to_host()[1:], np.arange(299.0) * 2 + 1)


def test_an_expression_longer_than_one_loop_takes():
    names = {}
    exec("def f(x):\n x[:] = x" + " + x" * 59, names)
    x = np.arange(4.0)
    cuda.jit(names["f"])[1, 1](x)
    assert_array_equal(x, 60 * np.arange(4.0))


def test_shapes_that_do_not_fit_still_raise():
    @cuda.jit
    def kernel(x, y, out):
        out[0] = (x * 2 + y).sum()

    with pytest.raises(ValueError, match=r"\(3,\).*\(4,\)"):
        kernel[1, 1](np.ones(3), np.ones(4), np.ones(1))


@pytest.mark.parametrize("fma", [True, False])
def test_an_expression_rounds_as_its_loop_does(fma):
    @cuda.jit(fma=fma)
    def kernel(x, y, out):
        out[0] = x - 0.3 * y
        for k in range(len(x)):
            out[1, k] = x[k] - 0.3 * y[k]

    (x, y), out = np.random.default_rng(0).random((2, 100)), np.zeros((2, 100))
    kernel[1, 1](x, y, out)
    assert_array_equal(out[0], out[1])
    assert np.array_equal(out[0], x - 0.3 * y) != fma


def rotate(steps, out):
    a, b, c = np.zeros(3), np.ones(3), np.full(3, 2.0)
    for k in range(steps):
        a, b = b + a * 2, a
        if k % 2:
            c = c - b
        b[0] += 1
    out[0], out[1], out[2] = a, b, c


def aliased(steps, out):
    a = np.ones(3)
    first, tail = a, a[1:]
    for _ in range(steps):
        a[2] += 1
        same = a
        a = a * 2
        same[0] += 1
    out[0], out[1], out[2, 1:] = a, first, tail


def doubled(steps, out):
    a, b = np.ones(3), np.zeros(3)
    for _ in range(steps):
        a[0] += b[0] + 1
        b[1] += 1
        a = b = a + b
    out[0], out[1] = a, b


@pytest.mark.parametrize("function", [rotate, aliased, doubled])
@pytest.mark.parametrize("steps", [0, 1, 5])
def test_small_arrays_keep_their_identity_round_a_loop(function, steps):
    got, want = np.zeros((2, 3, 3))
    function(steps, want)
    cuda.jit(function)[1, 1](steps, got)
    assert_array_equal(got, want)


def test_small_arrays_stay_in_registers_round_a_loop():
    ptx, _ = cuda.compile_ptx(rotate, "void(int64, float64[:, ::1])", cc=(9, 0))
    assert ".local" not in ptx
