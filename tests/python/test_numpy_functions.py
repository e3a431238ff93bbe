"""NumPy's ufuncs and reductions in kernels, held to NumPy's own."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scalars import evaluated, grid, mapped, result_types

from treadle import cuda
from treadle.errors import TypingError

VALUES = {
    np.int32: [-7, -1, 0, 1, 2, 5],
    np.float32: [-math.inf, -2.5, -0.0, 0.25, 1.0, 3.0, math.nan],
    np.complex128: [0.5 - 0.25j, -2 + 1j, 3j],
}
UFUNCS = """absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or
    bitwise_xor cbrt conjugate copysign cos cosh deg2rad degrees divide equal exp exp2 expm1 fabs
    float_power floor_divide fmax fmin fmod gcd greater heaviside hypot invert isfinite isinf isnan
    lcm left_shift less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not
    logical_or logical_xor maximum minimum multiply negative nextafter power reciprocal remainder
    right_shift rint sign signbit sin sinh spacing sqrt square subtract tan tanh""".split()

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("name", UFUNCS)
def test_ufunc(name):
    ufunc, cases = getattr(np, name), []
    for kind, values in VALUES.items():
        if (name, kind) not in [("power", np.int32), ("reciprocal", np.int32)]:
            columns = grid(*[values] * ufunc.nin, dtype=kind)
            try:
                cases.append((tuple(columns), ufunc(*columns)))
            except TypeError:
                continue

    @cuda.jit
    def kernel(*arguments):
        ufunc(*arguments[0])
        if len(arguments) > 1:
            ufunc(*arguments[1])
        if len(arguments) > 2:
            ufunc(*arguments[2])

    outputs = [np.zeros_like(expected) for _, expected in cases]
    kernel[1, 1](*[(*columns, out) for (columns, _), out in zip(cases, outputs, strict=True)])
    for (_, expected), found in zip(cases, outputs, strict=True):
        assert_allclose(found, expected, rtol=2e-6, atol=1e-15)


def test_ufuncs_have_numpys_types():
    cases = [(np.int32, np.int32), (np.int8, np.uint8), (np.float32, np.int16)]
    assert result_types(np.add, cases) == [np.int32, np.int16, np.float32]
    assert result_types(np.sqrt, [(np.int16,), (np.int32,)]) == [np.float32, np.float64]


def test_arrays_broadcast_into_an_output():
    def update(a, row, whole, fraction):
        np.multiply(a, row, out=a)
        a[1] += 0.25
        a -= row[:1]
        np.modf(a, fraction, whole)

    def arrays():
        return np.arange(6.0).reshape(3, 2).T, np.array([1.0, 2, 3]), *np.zeros((2, 2, 3))

    found, expected = arrays(), arrays()
    cuda.jit(update)[1, 1](*found)
    update(*expected)
    for one, other in zip(found, expected, strict=True):
        assert_array_equal(one, other)
    with pytest.raises(ValueError, match="shape"):
        cuda.jit(update)[1, 1](found[0], np.ones(2), *found[2:])


def test_array_expressions():
    def table(points, counts):
        gap = points[0] - points[1]
        outer = gap[:, None] * points[1] ** 2
        fractions, _ = np.modf(-points)
        counts += 1
        numbers = np.sqrt((gap * gap).sum()), outer[2, 1], abs(fractions).max(), (gap > 0).sum()
        return *numbers, (gap * 0.5).itemsize, counts[0] & np.uint64(7)

    def arrays():
        return np.array([[1, 2.5, 4], [2, 0.5, 2]], np.float32), np.array([2**60], np.uint64)

    assert evaluated(table, *arrays()) == list(table(*arrays()))


def reductions(a):
    methods = a.sum(), a.prod(), a.min(), a.max(), a.mean(), a.var(), a.std(ddof=1), a.any()
    places = a.argmin(), a.argmax(), np.nanargmin(a), np.nanargmax(a)
    without_nan = (
        np.nansum(a),
        np.nanprod(a),
        np.nanmin(a),
        np.nanmax(a),
        np.nanmean(a),
        np.nanstd(a),
    )
    return *methods, *places, *without_nan, np.all(a), np.count_nonzero(a), np.ptp(a)


@pytest.mark.parametrize(
    "a",
    [
        np.array([[3, -1, 4], [0, 9, 9]], np.int8).T,
        np.array([2.5, math.nan, -1, 7, math.nan], np.float32),
        np.array(2.0),
    ],
)
def test_reductions(a):
    assert_allclose(evaluated(reductions, a), reductions(a), rtol=1e-6)


def test_the_least_of_nothing_raises():
    with pytest.raises(ValueError, match="size zero"):
        evaluated(lambda a: (a.min(),), np.zeros((2, 0)))


def test_flat_item_fill_and_copy():
    def table(a):
        kept, total = a.copy(), 0
        for x in a.flat:
            total = total * 10 + x
        a[0].fill(7)
        a.flat[-1] = 9
        return total, a.flat[1], a.item(4), a.item(2, 1), kept[0, 1], kept[1:2, 1].item()

    assert evaluated(table, np.arange(6).reshape(2, 3).T) == list(
        table(np.arange(6).reshape(2, 3).T)
    )


def test_limits_and_scalar_functions():
    def table(x):
        info = np.finfo(np.float32)
        limits = info.eps, info.max, info.tiny, np.finfo(np.float64).min, np.iinfo(np.int16).min
        return *limits, np.clip(x, 0, 2), np.round(x, 1), np.where(x > 0, 1, x), np.real(x), np.pi

    assert evaluated(table, 2.26) == [float(item) for item in table(2.26)]
    assert mapped(np.floor, [-1.5, 2.5]).tolist() == [-2, 2]


TABLE = np.arange(6, dtype=np.float32).reshape(2, 3) - 1.5
MAKERS = {
    "tuple": lambda a: np.array((a[0, 0], 2, a[1, 1])),
    "nested": lambda a: np.array([[1, 2], [3, a.size]], dtype=np.int8),
    "copy": lambda a: np.array(a.T),
    "asarray": lambda a: np.asarray(a[:, ::2], np.float64),
    "astype": lambda a: a.astype(np.int32),
    "flatten": lambda a: a.T.flatten(),
    "arange": lambda a: np.arange(a.size),
    "arange down": lambda a: np.arange(a.size, -1, -2, dtype=a.dtype),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_arrays_with_given_contents(make):
    expected, on_device = make(TABLE), cuda.jit(make, device=True)

    @cuda.jit
    def kernel(a, out, itemsize):
        made = on_device(a)
        out[...], itemsize[0] = made, made.itemsize

    out, itemsize = np.zeros_like(expected), np.zeros(1)
    kernel[1, 1](TABLE, out, itemsize)
    assert_array_equal(out, expected)
    assert make is MAKERS["tuple"] or itemsize[0] == expected.itemsize


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda: np.array(((1, 2), (3,))), "must all have the same length"),
        (lambda: np.arange(1j), "something other than complex128"),
    ],
)
def test_what_makes_no_array_is_refused(function, cause):
    with pytest.raises(TypingError, match=cause):
        cuda.compile(function, ())


def test_indices_of_a_shape():
    @cuda.jit
    def kernel(a, out):
        step = 0
        for i, j in np.ndindex(*a.shape):
            out[i, j], step = step, step + 1
        for index, value in np.ndenumerate(a):
            out[index] += 100 * value
        for _ in np.ndindex((-2, -len(a))):
            out[:] = 0

    out = np.zeros((3, 2))
    kernel[1, 1](TABLE.T, out)
    assert_array_equal(out, np.arange(6).reshape(3, 2) + 100 * TABLE.T)


def test_dot():
    @cuda.jit
    def kernel(a, b, out):
        out[0] = np.dot(a, b) + a.dot(a)

    out, (a, b) = np.zeros(1), TABLE
    kernel[1, 1](a, b, out)
    assert out[0] == a @ b + a @ a
    with pytest.raises(ValueError, match="differ in length"):
        kernel[1, 1](a, b[1:], out)


@pytest.mark.parametrize("a", [TABLE, TABLE.T, TABLE[:1], TABLE[:, ::2], TABLE[:0, ::2]])
def test_flags(a):
    @cuda.jit
    def kernel(a, out):
        out[:] = a.flags.c_contiguous, a.flags.f_contiguous, a[:, ::1].flags.contiguous

    out = np.zeros(3, bool)
    kernel[1, 1](a, out)
    assert out.tolist() == [a.flags.c_contiguous, a.flags.f_contiguous, a.flags.c_contiguous]


@pytest.mark.parametrize(
    ("statement", "dtype"),
    [
        ("a += 0.5", int),
        ("a[1:] /= 2", int),
        ("a *= np.ones(4)", np.uint8),
        ("np.sqrt(a, a)", int),
        ("a += 1", bool),
        ("a *= 1j", float),
    ],
)
def test_an_output_does_not_truncate_its_result(statement, dtype):
    scope = {"np": np}
    exec(f"def kernel(a): {statement}", scope)
    with pytest.raises(TypingError, match="in an array of"):
        cuda.jit(scope["kernel"])[1, 1](np.zeros(4, dtype))
