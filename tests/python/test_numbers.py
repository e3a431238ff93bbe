"""Operators and builtin functions on numbers: their types, and their values at the edges."""

import itertools
import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scalars import INTEGERS, evaluated, grid, mapped, result_types

from treadle import cuda, errors, float32, float64, int8, int32, uint8

INF, NAN = math.inf, math.nan
LEAST, GREATEST = -(2**63), 2**63 - 1
EDGE_INTEGERS = [LEAST, LEAST + 1, -65, -7, -2, -1, 0, 1, 2, 3, 63, 64, 65, GREATEST]
EDGE_FLOATS = [-INF, -1e300, -7.5, -2.0, -0.1, -0.0, 0.0, 5e-324, 0.1, 1.0, 3.0, 1e300, INF, NAN]

WHOLE = (np.int8, np.int32, np.int64, np.uint8, np.uint32, np.uint64)
REAL = (*WHOLE, np.float32, np.float64)
ANY = (np.bool_, *REAL, np.complex64)


def wrapped(value):
    return (value - LEAST) % 2**64 + LEAST


def assert_identical(found, expected):
    assert_array_equal(found, expected)
    numbers = ~np.isnan(found)
    assert_array_equal(np.signbit(found)[numbers], np.signbit(expected)[numbers])


@pytest.mark.parametrize(
    ("function", "arity", "kinds"),
    [
        (operator.add, 2, ANY),
        (operator.truediv, 2, ANY),
        (operator.floordiv, 2, REAL),
        (operator.pow, 2, REAL),
        (operator.rshift, 2, (np.bool_, *WHOLE)),
        (operator.xor, 2, (np.bool_, *WHOLE)),
        (max, 2, REAL),
        (operator.neg, 1, ANY),
        (operator.invert, 1, (np.bool_, *WHOLE)),
        (abs, 1, ANY),
        (round, 1, REAL),
        (int, 1, REAL),
        (float, 1, REAL),
    ],
)
def test_types_and_values_are_numbas(function, arity, kinds):
    numba = pytest.importorskip("numba")
    cases = list(itertools.product(kinds, repeat=arity))
    values = tuple(kind(7 - index % 3) for index, kind in enumerate(kinds))
    calls = [", ".join(f"values[{kinds.index(kind)}]" for kind in case) for case in cases]
    scope = {"function": function}
    exec(f"def table(values): return {''.join(f'function({call}),' for call in calls)}", scope)
    reference = numba.njit(scope["table"])
    expected = reference(values)
    types = [np.dtype(str(kind)).type for kind in reference.nopython_signatures[0].return_type]
    assert result_types(function, cases) == types

    table = cuda.jit(device=True)(scope["table"])

    @cuda.jit
    def kernel(out, values):
        out[:] = table(values)

    found = np.zeros(len(cases), np.complex128)
    kernel[1, 1](found, values)
    assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (operator.sub, operator.sub),
        (operator.mul, operator.mul),
        (operator.floordiv, lambda a, b: b and a // b),
        (operator.mod, lambda a, b: b and a % b),
        (operator.lshift, lambda a, b: a << min(b % 2**32, 64)),
        (operator.rshift, lambda a, b: a >> b % 2**32),
        (operator.pow, lambda a, b: pow(a, b, 2**64) if b >= 0 or abs(a) == 1 else 0),
    ],
)
def test_integer_operators_are_defined_everywhere(function, reference):
    a, b = grid(EDGE_INTEGERS, EDGE_INTEGERS)
    expected = [wrapped(reference(x, y)) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    assert mapped(function, a, b).tolist() == expected


def test_unsigned_division():
    a, b = grid([0, 7, 2**64 - 1], [0, 2, 2**63], dtype=np.uint64)
    with np.errstate(all="ignore"):
        assert_array_equal(mapped(operator.floordiv, a, b), a // b)
        assert_array_equal(mapped(operator.mod, a, b), a % b)


def test_signed_and_unsigned_compare_exactly():
    a, b = np.array([-1, GREATEST, 5]), np.array([2**64 - 1, 2**63, 5], np.uint64)
    assert mapped(operator.lt, a, b).tolist() == [1, 1, 0]
    assert mapped(operator.eq, b, a).tolist() == [0, 0, 1]


@pytest.mark.parametrize("function", [operator.floordiv, operator.mod])
def test_float_division_rounds_down(function):
    a, b = grid(EDGE_FLOATS, EDGE_FLOATS)
    with np.errstate(all="ignore"):
        assert_identical(mapped(function, a, b), function(a, b))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, -1, -2, 7, 2.0, 0.5, -0.5, 1.5, -1.5, 0.3])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_constant_powers(exponent, kind):
    exponent = kind(exponent) if isinstance(exponent, float) else exponent
    with np.errstate(all="ignore"):
        x = np.array([*EDGE_FLOATS, *np.random.default_rng(0).lognormal(0, 3, 500)]).astype(kind)
        expected = np.power(x.astype(np.longdouble), np.full(len(x), exponent)).astype(kind)
    found = mapped(lambda x: x**exponent, x)
    assert_allclose(found, expected, rtol=3 * np.finfo(kind).eps)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


def test_powers_with_run_time_exponents():
    assert_allclose(mapped(pow, [1 + 1e-9, -2, 0.5], [10**9, 5, -3]), [math.e, -32, 8], rtol=1e-7)
    assert mapped(lambda n: 2**n + 8**n, [-1, 0, 5, 64, GREATEST]).tolist() == [0, 2, 32800, 0, 0]
    z, w = grid([0j, 1j, 1.5 - 2j], [0j, 2, 0.5 + 1j])
    with np.errstate(all="ignore"):
        assert_allclose(mapped(pow, z, w)[3:], (z**w)[3:], rtol=1e-14)
    assert mapped(pow, z, w)[:2].tolist() == [1, 0]


def test_complex_division_does_not_overflow():
    z, w = grid([1 + 2j, 1e200 - 3e200j], [3 - 4j, 1e200j, 2e200 + 1e200j])
    assert_allclose(mapped(operator.truediv, z, w), z / w, rtol=1e-15)


def test_round_is_pythons():
    x, digits = grid(
        [0.5, 2.5, -1.5, 2.675, 0.285, 1234.5678, -0.04, 1e300, INF], [-400, -2, 0, 1, 2, 400]
    )
    expected = [round(*pair) for pair in zip(x.tolist(), digits.tolist(), strict=True)]
    assert_identical(mapped(round, x, digits), expected)
    assert mapped(round, [0.5, 1.5, -2.5, 2.6]).tolist() == [0, 2, -2, 3]


def test_casts_attributes_and_methods():
    def table(x, n, z):
        casts = int8(n), uint8(-x), int(-x), bool(z), float32(0.1), np.complex64(x, n).imag
        parts = z.real, z.conjugate().imag, abs(z), complex(z, z).real, n.real, x.imag
        bits = n.bit_count(), n.bit_length(), float32(x).view(int32), x.is_integer()
        return casts + parts + bits + divmod(n, -7) + (min(x, n, 9), float("-inf"))

    assert evaluated(table, 2.5, 200, 3 + 4j) == [
        *(-56, 254, -2, 1, np.float32(0.1), 200),
        *(3, -4, 5, -1, 200, 0),
        *(3, 8, 0x40200000, 0),
        *(-29, -3, 2.5, -INF),
    ]


@pytest.mark.parametrize("kind", INTEGERS)
def test_half_precision_meets_integers_as_in_numpy(kind):
    assert result_types(operator.mul, [(np.float16, kind)]) == [np.promote_types("f2", kind)]


@pytest.mark.parametrize("function", [operator.floordiv, operator.mod, operator.truediv])
def test_division_by_zero_raises_when_debugging(function):
    with pytest.raises(ZeroDivisionError):
        mapped(function, [1], [0], debug=True)


def test_fastmath_leaves_float_division_unchecked():
    assert mapped(operator.truediv, [1.0], [0.0], debug=True, fastmath=True)[0] == INF


def test_an_integer_too_large_is_refused():
    with pytest.raises(Exception, match="64 bits"):
        evaluated(lambda n: (n,), 2**64)


def test_a_complex_number_has_no_order():
    with pytest.raises(errors.TypingError, match="expects a real number, not complex128"):
        mapped(operator.lt, [1j], [2j])


def accumulate(x):
    total = 0.0
    for _ in range(3):
        total += x
    return total


@pytest.mark.parametrize(
    ("function", "weak"),
    [
        (lambda x: x * 2, np.float32),
        (lambda x: x * (1 / math.sqrt(2 * math.pi)), np.float32),
        (lambda x: max(x, 0.0) ** 0.5, np.float32),
        (lambda x: x if x > 0 else 0, np.float32),
        (accumulate, np.float32),
        (lambda x: x * float64(2), np.float64),
    ],
)
def test_weak_literals_keep_single_precision(function, weak):
    assert result_types(function, [(np.float32,)]) == [np.float64]
    assert result_types(function, [(np.float32,)], weak_literals=True) == [weak]


def test_the_report_names_the_literals_that_widen():
    @cuda.jit
    def kernel(a):
        total = 0.0
        count = 0
        for x in a:
            if x > 0:
                total += x
                count += 1
        a[0] = total / count
        a[1] = a[1] * 0.1

    kernel[1, 1](np.ones(2, np.float32))
    lines = [line.strip() for line in str(kernel.report()).splitlines()]
    assert sum("widens float32 arithmetic to float64" in line for line in lines) == 2
    assert any("total = 0.0" in line for line in lines)
    assert any("a[1] * 0.1" in line for line in lines)


def test_uint64_that_turns_into_a_float_is_warned_of(tmp_path, monkeypatch):
    def kernel(state):
        x = state[0]
        for _ in range(4):
            x = x * 2862933555777941757 + 3037000493
        state[0] = x

    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))
    for _ in "compiled", "from the disk cache":
        jitted = cuda.jit(kernel)
        with pytest.warns(errors.TreadleWarning, match=r"'x'.*float64.*uint64\(") as caught:
            for threads in 1, 1, 2:
                jitted[1, threads](np.array([12345], np.uint64))
        line = kernel.__code__.co_firstlineno + 3
        assert [(each.filename, each.lineno) for each in caught] == [(__file__, line)]


@pytest.mark.parametrize(
    "body",
    [
        "x = a if b else 0",
        "x = max(a, b)",
        "x = (a, b)[b]",
        "x = (a, 1) if b else (b, 1)\nx = x[0]",
        "def g():\n    if b: return a\n    return -1\nx = g()",
        "if b: x = a\nif b > 1: x = b",
    ],
)
def test_other_ways_for_uint64_to_become_a_float(define, body):
    with pytest.warns(errors.TreadleWarning, match="uint64"):
        cuda.compile_ptx(define(body + "\nout[0] = x"), "void(f8[:], u8, i8)", cc=(8, 0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "body",
    [
        "x = a\nfor i in range(b): x = x * np.uint64(3) + np.uint64(i)",
        "x = a\nfor i in range(b): x = x / 2",
        "x = a if b else 0.5",
        "x = max(a, np.uint8(b)) + (a < b)",
        "x = a if out.ndim else b",
    ],
)
def test_no_warning_where_uint64_is_not_the_cause(define, body):
    cuda.jit("void(f8[:], u8, i8)")(define(body + "\nout[0] = x", np=np))
