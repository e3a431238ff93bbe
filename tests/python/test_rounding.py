"""Which multiplications fuse with an addition, and that the bits depend on nothing else."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest
from scalars import mapped

from treadle import cuda, float32, float64
from treadle.cuda import _ptxas

FLOATS = [np.float16, np.float32, np.float64]
ENABLED = True


def fma(a, b, c):
    """`a * b + c`, computed exactly and rounded to the type of `a`."""
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    near = type(a)(float(exact))
    candidates = [near, *(np.nextafter(near, type(a)(end)) for end in (-np.inf, np.inf))]
    return min(candidates, key=lambda candidate: abs(Fraction(float(candidate)) - exact))


def columns(dtype):
    return np.random.default_rng(0).uniform(-2, 2, (3, 200)).astype(dtype)


@cuda.jit(device=True)
def product(a, b):
    return a * b


def chosen_by_a_constant(a, b, c):
    term = a * b if ENABLED else a
    return term + c


def used_twice(a, b, c):
    term = a * b
    return (term + c) - term


def also_compared(a, b, c):
    term = a * b
    return term - c if term > c else c


FORMS = {
    "left": (lambda a, b, c: a * b + c, fma),
    "right": (lambda a, b, c: c + a * b, fma),
    "minuend": (lambda a, b, c: a * b - c, lambda a, b, c: fma(a, b, -c)),
    "subtrahend": (lambda a, b, c: c - a * b, lambda a, b, c: fma(-a, b, c)),
    "negated": (lambda a, b, c: -(a * b) - c, lambda a, b, c: fma(-a, b, -c)),
    "two products": (lambda a, b, c: a * b - c * c, lambda a, b, c: fma(a, b, -(c * c))),
    "returned": (lambda a, b, c: product(a, b) + c, fma),
    "chosen by a constant": (chosen_by_a_constant, fma),
    "used twice": (used_twice, used_twice),
    "also compared": (also_compared, also_compared),
    "quotient": (lambda a, b, c: a / b + c,) * 2,
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("form", FORMS)
def test_a_product_fuses_if_its_only_use_is_a_sum(form, dtype):
    function, reference = FORMS[form]
    expected = [reference(*row) for row in columns(dtype).T]
    assert mapped(function, *columns(dtype)).tolist() == expected


@pytest.mark.parametrize("option", [{"check": True}, {"debug": True}, {"opt": False}], ids=str)
@pytest.mark.parametrize("form", ["two products", "also compared"])
def test_options_do_not_change_the_bits(form, option):
    function, arguments = FORMS[form][0], columns(np.float32)
    assert mapped(function, *arguments, **option).tolist() == mapped(function, *arguments).tolist()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("form", ["left", "subtrahend", "two products"])
def test_without_fma_the_bits_are_numpys(form, dtype):
    function, arguments = FORMS[form][0], columns(dtype)
    assert mapped(function, *arguments, fma=False).tolist() == function(*arguments).tolist()


@pytest.mark.parametrize("fastmath", [False, True])
def test_without_fma_the_ptx_has_none_and_lets_the_assembler_make_none(fastmath):
    def kernel(x):
        x[0] = x[1] * x[2] + x[3]

    def ptx(**options):
        return cuda.compile_ptx(kernel, "void(f8[::1])", fastmath=fastmath, **options)[0]

    assert "fma.rn" in ptx(fma=True)
    assert "fma.rn" not in ptx(fma=False) and "add.rn.f64" in ptx(fma=False)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("target", [np.int32, np.uint32, np.int64, np.uint64])
def test_a_float_out_of_range_saturates_whether_or_not_it_is_a_constant(source, target):
    @cuda.jit
    def kernel(x, out):
        for i in range(3):
            out[0, i] = target(x[i])
        out[1] = target(source(1e30)), target(source(-1e30)), target(source(math.nan))

    out, limits = np.ones((2, 3), target), np.iinfo(target)
    kernel[1, 1](np.array([1e30, -1e30, math.nan], source), out)
    top_bit = limits.min or 1 << limits.bits - 1
    of_nan = top_bit if source is np.float64 or limits.bits == 64 else 0
    assert out.tolist() == [[limits.max, limits.min, of_nan]] * 2


def test_checked_and_unchecked_runs_round_alike():
    def cross(p, out):
        out[0] = p[0] * p[1] - p[2] * p[3]
        out[1] = p[0] * p[1] > p[2] * p[3]

    def through_memory(p, out):
        t = cuda.local.array(2, float32)
        t[0] = p[0] * p[1]
        t[1] = p[2] * p[3]
        out[0] = t[0] - t[1]

    p = np.array([0.1, 0.7, 0.1, 0.7], np.float32)
    for function in (cross, through_memory):
        plain, checked = np.zeros((2, 2), np.float32)
        cuda.jit(function)[1, 1](p, plain)
        cuda.jit(check=True)(function)[1, 1](p, checked)
        assert plain.tolist() == checked.tolist()


def test_a_variant_that_knows_the_block_size_rounds_like_one_that_does_not():
    def function(x, out):
        if cuda.threadIdx.x == 0:
            size = cuda.blockDim.x
            out[0] = size * 0.1 - x[0]
            out[1] = x[0] ** size
            out[2] = (x[0] * x[0] if size > 4 else x[0]) - 0.49

    x, (known, unknown), general = np.array([0.7]), np.zeros((2, 3)), cuda.jit(function)
    for size in range(1, 7):  # Past four shapes, no variant assumes one.
        general[1, size](x, unknown)
    general[1, 7](x, unknown)
    cuda.jit(function)[1, 7](x, known)
    assert known.tolist() == unknown.tolist()


def test_round_near_a_tie_is_the_same_on_a_gpu():
    @cuda.jit
    def kernel(x, out):
        for i in range(x.size):
            out[i] = round(x[i], 2)

    values = np.arange(5, 10000, 10) / 1000
    out = np.zeros_like(values)
    kernel[1, 1](values, out)
    assert out.tolist() == [round(value, 2) for value in values.tolist()]


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, c: round(a * b, 1),
        lambda a, b, c: math.modf(a * b)[0],
        lambda a, b, c: (a * b).is_integer(),
        lambda a, b, c: (a * b) // c,
        lambda a, b, c: math.fsum((a * b, c)),
    ],
)
def test_built_in_functions_see_a_product_rounded(function):
    a, b, c = np.arange(1, 200) / 10, np.resize([10, 0.5, 2.5], 199), np.full(199, -0.1)
    expected = [function(*row) for row in zip(a.tolist(), b.tolist(), c.tolist(), strict=True)]
    assert mapped(function, a, b, c).tolist() == expected


def test_a_shape_may_be_computed_with_a_fused_product():
    @cuda.jit
    def kernel(n, out):
        out[0] = len(cuda.shared.array(int(n * 0.5 + 1.5), float64))
        out[1] = len(cuda.shared.array(int(cuda.blockDim.x * 1.5 + 2), float64))

    out = np.zeros(2)
    kernel[1, 1](9, out)
    assert out.tolist() == [6, 3]


@pytest.mark.skipif(not _ptxas.find("nvdisasm"), reason="needs nvdisasm")
@pytest.mark.parametrize("chip", [(8, 0), (10, 0)])
@pytest.mark.parametrize("element", ["float32", "float64"])
def test_neither_llvm_nor_the_assembler_fuses_a_product_that_was_stored(element, chip):
    def kernel(x, out):
        products = cuda.local.array(4, x.dtype)
        for i in range(4):
            products[i] = x[i] * x[i + 4]
        for i in range(4):
            out[i] = products[i] + x[i + 8]

    ptx, _ = cuda.compile_ptx(kernel, f"void({element}[::1], {element}[::1])", cc=chip)
    sass = _ptxas.sass(ptx, chip)
    assert re.search("[FD]MUL", sass) and not re.search("[FD]FMA", sass)
