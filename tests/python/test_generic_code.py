"""`literal_unroll`, tables of functions, `getattr` and ufuncs in kernels."""

import collections

import numpy as np
import pytest
from numba.extending import register_jitable

from treadle import cuda, vectorize
from treadle.errors import TypingError

Point = collections.namedtuple("Point", "x y")
PARTS = (np.array([4.5, -1.0, 9.25]), np.arange(3), np.ones((2, 2), np.uint8))


@register_jitable
def double(x):
    return 2 * x


@register_jitable
def half(x, by=2):
    return x / by


@pytest.mark.parametrize(
    "body",
    [
        "for part in unroll(PARTS): out[0] += part.sum()",
        "n = 0\nfor x in unroll((a, 0.5, (1, 2))):\n    out[n] = isinstance(x, int)\n    n += 1",
        "for p in unroll(PARTS):\n    if p.size > b:\n        out[0] = p.sum()\n        break"
        "\nelse: out[1] = 1",
        "for p in unroll(PARTS):\n    if p.ndim == 2: continue\n    out[0] += p[1]"
        "\nelse: out[1] = 1",
        "for i in range(b):\n    for p in unroll(PARTS):\n        for q in unroll(PARTS):"
        "\n            out[i] += p.sum() * q.size",
        "def f():\n    for p in unroll(PARTS):\n        if p.sum() < a: return p.size\n    return 0"
        "\nout[0] = f()",
        "for i in unroll((0, 2)): out[i] = PARTS[i].ndim",
        "for name in unroll(('x', 'y')): out[0] = out[0] * 10 + getattr(Point(a, b), name)",
        "for x in unroll(()): out[0] = x",
        "for i, x in enumerate(unroll((a, 0.5))): out[i] = x",
    ],
)
def test_literal_unroll_compiles_the_body_for_each_item(agrees_with_python, body):
    from numba import literal_unroll

    agrees_with_python(body, unroll=literal_unroll, PARTS=PARTS, Point=Point)


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(a): out[i] = TABLE[i % 3](i - 3)",
        "for i, f in enumerate(TABLE): out[i] = f(-a)",
        "f = half if a > b else (lambda x, by: x * by + b)\nout[0] = f(a, by=4)",
        "f = half if a < b else (lambda x, by: x * by + b)\nout[0] = f(a, by=4)",
        "f = TABLE[a % 2]\nout[:3] = f is half, f == TABLE[0], f is not TABLE[b % 2]",
        "out[0] = BY_CODE[b](a)",
    ],
)
def test_a_function_is_chosen_at_run_time(agrees_with_python, body):
    agrees_with_python(body, TABLE=(double, half, abs), half=half, BY_CODE={1: double, 3: half})


def test_a_tuple_of_device_functions_is_indexed_at_run_time():
    table = tuple(cuda.jit("f8(f8)", device=True)(f) for f in (lambda x: 2 * x, lambda x: -x))

    @cuda.jit
    def kernel(a):
        i = cuda.grid(1)
        a[i] = table[i % 2](a[i])

    a = np.arange(7.0)
    kernel[1, 7](a)
    assert a.tolist() == [0, -1, 4, -3, 8, -5, 12]


def test_functions_whose_results_do_not_unify_are_refused(define):
    with pytest.raises(TypingError, match="no one type holds both"):
        cuda.jit(define("(lambda: 1, lambda: out)[a]()"))[1, 1](np.zeros(1), 1, 2)


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = getattr(out, 'size')\nout[1] = getattr(out, 'sum')()",
        "out[:2] = getattr(Point(a, b), 'y', 0), getattr(Point(a, b), 'z', -1)",
        "out[:4] = hasattr(out, 'shape'), hasattr(a, 'shape'), hasattr(out, 'sum'), "
        "hasattr(a, 'sum')",
        "out[:3] = hasattr([a], 'append'), hasattr((a,), 'append'), hasattr(out, 'append')",
        "out[:3] = hasattr(out, 'fill'), hasattr((a,), 'index'), hasattr(out, 'reshape')",
        "def size(x): return x.size if hasattr(x, 'ndim') else 1\nout[0] = size(out) + size(None)",
        "out[0] = getattr(math, 'sqrt')(a) + hasattr(math, 'nothing')",
    ],
)
def test_getattr_and_hasattr_take_a_constant_name(agrees_with_python, body):
    agrees_with_python(body, Point=Point)


def test_a_kernel_calls_a_ufunc():
    add = vectorize(["i4(i4, i4)", "f8(f8, f8)"], target="cuda")(lambda a, b: a + b)

    @cuda.jit
    def kernel(out, ints):
        out[0], out[1] = add(0.5, 2.0), add(ints[0], ints[0])

    out = np.zeros(2)
    kernel[1, 1](out, np.array([2**30], np.int32))
    assert out.tolist() == [2.5, -(2**31)]
