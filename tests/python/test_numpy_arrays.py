"""NumPy's functions of arrays in kernels: values, types, shapes and errors, held to NumPy's own."""

import numpy as np
import pytest
from numpy_cases import (
    INF,
    NAN,
    ROW,
    SQUARE,
    agrees_with_numpy,
    agrees_with_python,
    function,
    lines,
)

from treadle import cuda
from treadle.cuda import _ptxas
from treadle.errors import TypingError

VECTORS = [
    ROW,
    np.array([2.0, 0, 2, -1, 0, 2, 2, -1]),
    np.array([3, NAN, -INF, 1, NAN, INF, 0]),
    np.array([NAN, NAN]),
    np.array([5.0]),
    np.zeros(0),
    np.random.default_rng(0).integers(-20, 20, 77) / 4,
]
CUBE = np.random.default_rng(1).integers(-4, 5, (2, 3, 4)).astype(float)
CUBES = [CUBE, np.where(CUBE == 3, NAN, CUBE), CUBE[:1, :, :1], CUBE[:, :0], CUBE[:0]]


@pytest.mark.parametrize(
    "code",
    lines("""
    np.sort(a), a.argsort(kind="stable")
    a.sort(); a
    np.partition(a, 1)[1], a[np.argpartition(a, -1)[-1]]
    s = np.sort(a); np.searchsorted(s, a), s.searchsorted(2, side="right"), np.searchsorted(s, nan)
    np.digitize(a, (0, 2, 2, 5)), np.digitize(a, [5, 2, 0], right=True)
    np.digitize(1.0, a[~np.isnan(a)])
    np.median(a), np.nanmedian(a)
    np.percentile(a, 25), np.quantile(a, [0, 0.3, 0.75, 1])
    np.nanpercentile(a, 60)
    np.quantile(a, 0.3, method="lower"), np.quantile(a, 0.3, method="higher")
    np.quantile(a, 0.25, method="nearest"), np.quantile(a[np.isfinite(a)], 0.3, method="midpoint")
    np.percentile(a, len(a) * 14)
    a.cumsum(), np.cumprod(a), np.nancumsum(a)
    np.diff(a), np.diff(a, 2), np.diff(a > 0)
    np.diff(a, len(a) - 2)
    np.diff(a, prepend=0, append=a[:2]), np.ediff1d(a, to_begin=1.0)
    np.interp(a, (-1, 0.5, 2, 2, 8), (1, 3, -2, 4, 0)), np.interp(a, [0, 2], [inf, 1], -5, 5)
    np.interp(np.array([-1, 0, 0.5, 2.75, 100]), np.arange(len(a)), a)
    np.interp(1.5, np.arange(7), a)
    np.trapezoid(a), np.trapezoid(a, a * 2), np.trapezoid(a, dx=0.5)
    np.convolve(a, (1, 2, 4)), np.convolve(a, (1, 2, 4, 8), "same"), np.convolve(a, a, "valid")
    np.correlate(a, (1, 2, 4, 8), "same"), np.correlate((1, 2), a, "same"), np.correlate((1, 3), a)
    np.where(a > 0, a, 0), np.where(a, 1, 2.5), np.where(a > 1)[0]
    np.where(a > 0, a, np.arange(7))
    np.select([a > 2, a > 0], [a, 7], -1)
    np.flatnonzero(a), np.extract(a > 1, a), np.trim_zeros(a * (a < 3))
    np.isclose(a, 2 + 1e-9), np.isclose(a, a[::-1], equal_nan=True), np.allclose(a, a + 0.1, atol=1)
    np.array_equal(a, a), np.array_equal(a, a, equal_nan=True), np.array_equal(a, a[1:])
    np.nan_to_num(a), np.nan_to_num(a, nan=-1, posinf=2, neginf=3)
    np.nan_to_num(a, copy=False); a
    np.isposinf(a), np.isneginf(a), np.sinc(a)
    np.round(a, 1), a.clip(0, 2), np.clip(a, None, 1)
    np.concatenate((a, np.arange(2), a[::-1])), np.append(a, 1), np.hstack([a, 3])
    np.stack((a, -a), axis=1), np.vstack((a, a)), np.column_stack((a, a))
    np.stack((a, np.arange(7)))
    a.repeat(2), np.repeat(a, np.arange(len(a)) % 3), np.tile(a, (2, 2))
    np.repeat(a, len(a) - 2 if len(a) else 0)
    np.roll(a, 3), np.roll(a, -10), np.resize(a, (2, 5))
    np.delete(a, 1), np.delete(a, [0, -1, 0]), np.delete(a, a > 0)
    np.unique(a, return_counts=True)
    np.isin(a, (2, 3, nan)), np.union1d(a, (1, 2)), np.setdiff1d(a, (2, 3))
    np.intersect1d(a, a[::2]), np.setxor1d(a, (2, 11))
    np.average(a, weights=np.arange(len(a)))
    np.bincount((a[np.isfinite(a)] + 2).astype(np.int64), minlength=3)
    np.histogram(a, 4)
    np.histogram(a, (0, 1, 2, 7))[0], np.histogram(a, 3, (0, 3))[0]
    np.diag(a[:4], -1), np.vander(a[:3], 4), np.tril(a[:3])
    np.array_split(a, 3)[0], np.array_split(a, 3)[2], np.split(a, (2, -1))[1]
    np.split(a, 2)[1]
    tricks.sliding_window_view(a, 3), tricks.as_strided(a, (2, len(a)), (0, a.strides[0]))
    np.linspace(-1, 2, len(a)), np.linspace(0, 1, len(a), False), np.logspace(0, 2, len(a))
    np.geomspace(-1, -64, len(a)), np.hanning(len(a)), np.blackman(len(a))
    np.hamming(len(a)), np.bartlett(len(a)), np.indices((2, len(a)))
    np.eye(len(a), 3, 1, dtype=np.int8), np.identity(2), np.tri(3, k=-1)
    np.triu_indices(len(a), 1)
    np.arange(0, 1, len(a) / 10), np.arange(len(a) / 2), np.arange(2.5, len(a), -1, np.float32)
    np.kaiser(len(a), 5), np.unwrap(a), np.unwrap(a, period=4.0)
    np.asarray_chkfinite(a), np.frombuffer(a.copy(), np.int16), np.array([a, -a], np.float32)
    """),
)
def test_vectors(code):
    agrees_with_numpy(code, *[{"a": a} for a in VECTORS])


@pytest.mark.parametrize(
    "code",
    lines("""
    a.sum(axis=k), np.prod(a, k, keepdims=True), np.nansum(a, axis=(k, 1))
    a.mean(k), np.std(a, axis=k, ddof=1), np.nanvar(a, k)
    a.min(axis=k), np.nanmax(a, k), np.ptp(a, axis=k, keepdims=True)
    a.argmax(axis=k), np.argmin(a, k)
    a.any(axis=k), np.all(a, k), np.count_nonzero(a, axis=k)
    np.sort(a, axis=k), np.argsort(a, k, kind="stable")
    a.sort(k); a
    np.median(a, axis=k), np.nanmedian(a, k, keepdims=True)
    np.percentile(a[:, :, :2], (10, 50), axis=k, keepdims=True)
    np.cumsum(a, k), np.diff(a, axis=k), np.diff(a, 2, k)
    np.concatenate((a, a * 2), axis=k), np.stack((a, a), k), np.roll(a, 1, k)
    np.concatenate((a, a[:, :1]), k)
    np.repeat(a, 2, k), np.delete(a, 0, k)
    np.swapaxes(a, k, 1), np.moveaxis(a, k, 1), np.moveaxis(a, 0, k)
    np.flip(a, k), np.expand_dims(a, k), np.rot90(a, k)
    np.squeeze(a, k)
    np.diagonal(a, k), a.diagonal(-k, 2, 0), np.triu(a, k)
    np.take_along_axis(a, np.argsort(a, k), k)
    np.average(a + 0, k, np.ones(a.shape) * 2), np.trapezoid(a, axis=k)
    """),
)
def test_an_axis_chosen_at_run_time(code):
    agrees_with_numpy(code, *[{"a": a, "k": k} for a in CUBES for k in (0, 1, -1, 3)])


@pytest.mark.parametrize(
    "code",
    lines("""
    np.sort(a, axis=None), np.cumsum(a), np.concatenate((a, a[0]), axis=None)
    a.sum(axis=(0, 2)), a.max(keepdims=True), a.sum(axis=None)
    np.median(a), np.median(a, axis=(2, 0)), np.roll(a, 5)
    np.roll(a, (1, -5, 2), (0, 2, 0)), np.roll(a, 1, (1, 2)), a.mT
    a.var(0, None, None, 1), np.sum(axis=0, a=a), a[np.array(1)]
    np.nonzero(a)
    np.argwhere(a > 0), np.flip(a), np.fliplr(a)
    np.atleast_3d(a[0, 0]), np.atleast_2d(a[0, 0]), np.dstack((a[0], a[0]))
    np.broadcast_to(a[0, 0], (2, 4)), np.broadcast_arrays(a, a[0, :1])[1]
    np.broadcast_shapes(a.shape, (5, 1, 1, 4))[1:]
    np.hsplit(a, 3)[1], np.dsplit(a, (1,))[1], np.ascontiguousarray(a).ravel()
    np.asfortranarray(a[0]).T.ravel(), np.moveaxis(a, (0, 1), (2, 0))
    m = a[0]; np.fill_diagonal(m, (7, 8)); a
    np.cov(a[0, :2], a[1]), np.corrcoef(a[1], rowvar=False), np.cov(a[0, 0]) + 0
    """),
)
def test_constant_axes(code):
    agrees_with_numpy(code, *[{"a": a} for a in CUBES[:2]])
    agrees_with_numpy(code, {"a": CUBE}, any_layout=False)


TYPED = """
    np.sort(a), np.argsort(a, kind="stable"), np.unique(a)
    a.sum(axis=1), a.mean(axis=0), a.max(axis=0)
    np.cumsum(a, 0), np.diff(a), np.median(a)
    np.where(a == 0, 1, a), np.where(a == 0, a, 0.5), np.concatenate((a, np.ones((1, 3), np.int16)))
    np.nan_to_num(a), np.isclose(a, 1), np.iscomplex(a)
"""


@pytest.mark.parametrize("code", lines(TYPED))
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.float16, np.float32, np.complex64])
def test_element_types(code, dtype):
    a = np.array([[3, 0, 250], [1, 3, 7]]).astype(dtype)
    if dtype is np.complex64:
        a.imag = [[1, 0, 2], [0, -1, 4]]
    if dtype is np.float16:
        code = code.replace("a.mean(axis=0)", "a.min(axis=1)")  # The mean is a float32.
    agrees_with_numpy(code, {"a": a}, any_layout=False)


@pytest.mark.parametrize(
    "code", ["a.sum(), np.nansum(a), a.reshape(2, -1).sum(axis=1)", "np.dot(a, a), a @ a, b.prod()"]
)
def test_float16_is_accumulated_in_float32(code):
    a, b = np.full(5000, 0.5, np.float16), np.array([300, 300, 1 / 256], np.float16)
    agrees_with_numpy(code, {"a": a, "b": b}, any_layout=False)


@pytest.mark.parametrize("function", ["np.ascontiguousarray", "np.asfortranarray"])
@pytest.mark.parametrize("view", ["a[:n, ::step]", "a.T[:, :n]", "a[1, :n:step]", "a[::step, :n]"])
def test_an_array_that_is_contiguous_at_run_time_is_not_copied(function, view):
    a = np.arange(9.0).reshape(3, 3)
    cases = [{"a": a, "n": n, "step": step} for n in range(4) for step in (1, 2, 3, -1)]
    code = f"b = {function}({view}); b += 10; c = {function}({view}, np.int32); c += 1; a, b, c"
    agrees_with_numpy(code, *cases, any_layout=False)


def test_complex_numbers_with_nan_sort_last():
    parts = [1, NAN, 0]
    a = np.array([complex(x, y) for x in parts for y in parts])
    agrees_with_numpy("np.sort(a), np.nan_to_num(a)", {"a": a})


def test_a_dtype_for_a_reduction():
    code = "a.sum(dtype=np.int8), np.mean(a, 0, np.float32), np.cumsum(a, dtype=np.float32)"
    agrees_with_numpy(code, {"a": np.array([[100, 100], [3, 90]], np.int32)})


def test_quantiles_have_numpys_types():
    code = "np.percentile(a, 30), np.percentile(a, [30.0]), np.quantile(a, 1, method='lower')"
    agrees_with_numpy(code, *[{"a": ROW.astype(dtype)} for dtype in (np.float32, np.int8)])


def test_every_length_sorts():
    rng = np.random.default_rng(2)
    cases = [{"a": rng.integers(0, 30, length)} for length in range(70)]
    agrees_with_numpy("np.sort(a), np.argsort(a, stable=True)", *cases)


@pytest.mark.parametrize("length", [0, 1, 17, 32, 64])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_short_sort_keeps_every_bit_and_puts_nans_last(dtype, length):
    @cuda.jit
    def kernel(rows):
        row, own = rows[cuda.grid(1)], np.empty(length, rows.dtype)
        own[:] = row
        own.sort()
        row[:] = own

    random, limits, bits = np.random.default_rng(0), np.finfo(dtype), f"i{dtype[1]}"
    edges = np.array([0, np.inf, np.nan, limits.max, limits.smallest_subnormal], dtype).view(bits)
    edges = np.concatenate([edges, edges[1:2] + 1, [np.iinfo(bits).max]]).astype(bits)
    anything = np.frombuffer(random.bytes(160), bits)
    pool = np.concatenate([edges, edges | np.iinfo(bits).min, anything])
    given = random.choice(pool, (64, length)).view(dtype)
    rows = given.copy()
    kernel[1, 64](rows)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(rows, np.sort(given.astype(float)))
    assert np.sort(rows.view(bits)).tolist() == np.sort(given.view(bits)).tolist()


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "u4", "u8", "c8", "m8[s]"])
def test_a_sort_in_registers_of_other_types(dtype):
    @cuda.jit
    def kernel(rows):
        row, own = rows[cuda.grid(1)], np.empty(9, rows.dtype)
        own[:] = row
        row[:] = np.sort(own)

    given = np.random.default_rng(0).integers(-3, 4, (64, 9)).astype(dtype)
    rows = given.copy()
    kernel[1, 64](rows)
    np.testing.assert_array_equal(rows, np.sort(given))


@pytest.mark.parametrize("length", [33, 100, 513, 2049])
def test_a_long_sort_of_constant_length_stays_a_loop(length):
    @cuda.jit
    def kernel(values, ordered, order):
        own = np.empty(length)
        own[:] = values
        ordered[:] = np.sort(own)
        order[:] = np.argsort(own)

    values = np.random.default_rng(length).normal(size=length).round(1)
    ordered, order = np.empty(length), np.empty(length, np.int64)
    kernel[1, 1](values, ordered, order)
    assert ordered.tolist() == sorted(values)
    assert order.tolist() == np.argsort(values, stable=True).tolist()
    ptx, _ = cuda.compile_ptx(kernel, kernel.signatures[0], cc=(9, 0))
    assert ptx.count("\n") < 3000


def test_an_empty_array_repeats_any_number_of_times():
    """As in NumPy 2.4. NumPy 2.6 refuses a negative count."""

    @cuda.jit
    def kernel(a, out):
        out[0] = len(np.repeat(a, len(a) - 2))

    out = np.ones(1)
    kernel[1, 1](np.zeros(0), out)
    assert out[0] == 0


def test_a_view_of_an_optional_array_is_no_copy():
    code = "b = a if len(a) else None; np.flip(b)[0] = 99; a"
    agrees_with_numpy(code, {"a": ROW})


def test_dates_sort_with_nat_last():
    def ordered(a):
        return np.argsort(a)

    agrees_with_python(ordered, np.array(["NaT", "2020-01-02", "1999-05-05"], "datetime64[D]"))


@pytest.mark.skipif(not _ptxas.find(), reason="needs ptxas")
@pytest.mark.parametrize(("side", "dtype"), [(3, "f4"), (7, "u1"), (8, "f4"), (5, "f8")])
def test_the_median_of_a_small_window_stays_in_registers(side, dtype):
    @cuda.jit
    def kernel(image, out):
        i, window = cuda.grid(1), np.empty((side, side), dtype)
        for y in range(side):
            for x in range(side):
                window[y, x] = image[i + y, x]
        out[i] = np.median(window)

    image, out = np.random.default_rng(0).integers(250, size=(40, side)).astype(dtype), np.empty(32)
    kernel[1, 32](image, out)
    assert out.tolist() == [np.median(image[i : i + side]) for i in range(32)]
    ptx, _ = cuda.compile_ptx(kernel, kernel.signatures[0], cc=(9, 0))
    assert _ptxas.usage(lambda: ptx, (9, 0))[1] == 0


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("a.sum(axis=2)", "axis 2 is out of bounds for an array of dimension 2"),
        ("a.sum(axis=0.5)", "an axis must be an integer"),
        ("a.sum(0, keepdims=a[0, 0] > 0)", "keepdims must be a constant"),
        ("a.sum(0, out=a[0])", "takes no out"),
        ("np.sort(a, order='x')", "no keyword argument 'order'"),
        ("np.searchsorted(a[0], 1, 'middle')", "side must be one of 'left', 'right'"),
        ("np.concatenate((a, a[0]))", "as many axes, not 2 and 1"),
        ("np.where(a > 0, a)", "both or neither"),
        ("np.interp(1, a)", "missing the argument 'fp'"),
        ("np.split(a, len(a))", "a tuple of indices, or a constant"),
    ],
)
def test_what_is_refused(code, cause):
    with pytest.raises(TypingError, match=cause):
        cuda.jit(function(code, ["a"], print))[1, 1](0, SQUARE)


def test_array_sorts_in_place():
    def ordered(a):
        a.sort()
        return a

    agrees_with_python(ordered, ROW)


def test_median_and_percentile():
    agrees_with_python(lambda a: np.median(a) + np.percentile(a, 25), ROW)


def test_where_of_arrays():
    agrees_with_python(lambda a: np.where(a > 0, a, 0), ROW)


def test_sum_along_an_axis():
    agrees_with_python(lambda m: m.sum(axis=0), SQUARE)


@pytest.mark.parametrize(
    "function", [np.nan_to_num, lambda x: np.isclose(x, 1.0)], ids=["nan_to_num", "isclose"]
)
def test_scalar_numpy_functions_that_vector_needs(function):
    f = function if function is np.nan_to_num else cuda.jit(device=True)(function)

    @cuda.jit
    def kernel(x):
        x[0] = f(x[0])

    x = np.ones(1)
    kernel[1, 1](x)
    assert x[0] == 1
