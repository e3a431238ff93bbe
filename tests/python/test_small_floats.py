"""`bfloat16` and the 8-bit floats, beside `ml_dtypes`."""

import math
import pickle
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treadle
from treadle import bfloat16, cuda, float32, struct, types
from treadle.cuda import _ptxas, bf16
from treadle.errors import CompileError

RNG = np.random.default_rng(0)
BF16 = np.dtype(ml_dtypes.bfloat16)
NAMES = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=NAMES)
def dtype(request):
    return np.dtype(getattr(ml_dtypes, request.param))


def every_value(dtype):
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def pairs(dtype):
    """Every pair of 8-bit values, or every 16-bit value with a few others."""
    values = every_value(dtype)
    if dtype.itemsize == 1:
        return values.repeat(256), np.tile(values, 256)
    return np.tile(values, 3), np.concatenate(
        [RNG.permutation(values), values, np.roll(values, 99)]
    )


def elementwise(function, *arrays, dtype=np.float64):
    """The results of a function, which may be a tuple, as one array for each."""
    function = cuda.jit(function, device=True)

    @cuda.jit
    def kernel(out, x, y, z):
        i = cuda.grid(1)
        if i < len(x):
            for k, result in enumerate(function(x[i], y[i], z[i])):
                out[k, i] = result

    def run(count):
        out = np.zeros((count, len(arrays[0])), dtype)
        kernel[-(-out.shape[1] // 256), 256](out, *(arrays * 3)[:3])
        return out

    return run


def assert_same(found, expected):
    """Equal values with equal signs. A NaN may have any bits."""
    found, expected = (np.asarray(x).astype(np.float64) for x in (found, expected))
    assert_array_equal(found, expected)
    assert_array_equal(*(np.signbit(x[~np.isnan(x)]) for x in (found, expected)))


@cuda.jit
def copy(source, target):
    for i in range(cuda.grid(1), len(source), cuda.gridsize(1)):
        target[i] = source[i]


def converted(source, dtype):
    target = np.zeros(len(source), dtype)
    copy[4, 64](source, target)
    return target


@pytest.mark.parametrize("name", NAMES)
def test_small_floats_round_as_ml_dtypes_does(name):
    small = getattr(treadle, name)

    @cuda.jit
    def kernel(x, narrow, wide):
        i = cuda.grid(1)
        narrow[i] = small(x[i])
        wide[i] = float32(narrow[i]) * 2

    x = RNG.normal(0, 20, 256).astype(np.float32)
    narrow, wide = np.zeros(256, getattr(ml_dtypes, name)), np.zeros(256, np.float32)
    kernel[2, 128](x, narrow, wide)
    assert_array_equal(wide, x.astype(narrow.dtype).astype(np.float32) * 2)


@pytest.mark.parametrize("to", ["float16", "float32", "float64", *NAMES])
def test_every_value_converts(dtype, to):
    values = every_value(dtype)
    assert_same(converted(values, to), values.astype(np.float32).astype(to))


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_every_tie_and_its_neighbours_round_once(dtype, wide):
    values = np.unique(np.abs(every_value(dtype).astype(np.float64)))
    values = values[np.isfinite(values)]
    beyond = np.append(values, 2 * values[-1] - values[-2])
    ties = ((beyond[1:] + beyond[:-1]) / 2).astype(wide)
    codes = np.arange(len(ties))
    below, above = np.nextafter(ties, wide(0)), np.nextafter(ties, wide(np.inf))
    source = np.concatenate([below, ties, above])
    expected = np.concatenate([codes, codes + codes % 2, codes + 1])
    expected = expected.astype(f"u{dtype.itemsize}").view(dtype)
    assert_same(converted(source, dtype), expected)
    assert_same(converted(-source, dtype), -expected)


@pytest.mark.parametrize("source", ["f2", "f4", "i2", "u2", "i4", "u4"])
def test_other_numbers_round(dtype, source):
    source = np.dtype(source)
    values = every_value(source) if source.itemsize == 2 else RNG.bytes(1 << 18)
    values = np.frombuffer(values, source)
    if source.kind != "f":  # Older versions of ml_dtypes round twice what no float32 holds.
        values = values.astype(np.float32).astype(source)
    assert_same(converted(values, dtype), values.astype(dtype))


def test_long_integers_round_once():
    tie = 2**62 + 2**54
    signed = np.array([tie - 1, tie, tie + 1, -tie - 1, -tie, -(2**63), 257, -259])
    expected = [2**62, 2**62, tie + 2**54, -tie - 2**54, -(2**62), -(2**63), 256, -260]
    assert_same(converted(signed, BF16), expected)
    assert_same(converted(np.array([2**30 + 2**22 + 1], "i4"), BF16), [2**30 + 2**23])
    assert_same(
        converted(np.array([2 * tie + 1, 2**64 - 1], "u8"), BF16), [2.0**63 + 2**56, 2.0**64]
    )


def test_arithmetic_and_comparisons(dtype):
    def exact(x, y, _):
        return x + y, x - y, x * y, x / y, -x, abs(x), math.sqrt(x), math.floor(x), x * y + x

    def compared(x, y, _):
        return x < y, x <= y, x == y, x != y, bool(x), math.isnan(x), math.isinf(x)

    x, y = pairs(dtype)
    expected = [x + y, x - y, x * y, x / y, -x, abs(x), np.sqrt(x), np.floor(x), x * y + x]
    assert_same(elementwise(exact, x, y)(9), expected)
    a, b = x.astype(np.float32), y.astype(np.float32)
    expected = [a < b, a <= b, a == b, a != b, a != 0, np.isnan(a), np.isinf(a)]
    assert_array_equal(elementwise(compared, x, y, dtype=bool)(7), expected)


def test_math_rounds_its_result(dtype):
    def functions(x, y, _):
        return math.exp(x), math.log(x), math.tanh(x), math.atan2(x, y), x**2, max(x, y), x % y

    x, y = RNG.uniform(0.1, 5, (2, 500)).astype(dtype)
    found = elementwise(functions, x, y)(7)
    assert_same(found, found.astype(dtype))
    expected = [np.exp(x), np.log(x), np.tanh(x), np.arctan2(x, y), x * x, np.maximum(x, y), x % y]
    assert_allclose(found, np.array(expected, float), rtol=float(ml_dtypes.finfo(dtype).eps))


def test_neighbours(dtype):
    x, y = pairs(dtype)
    keep = np.isfinite(x) & np.isfinite(y) & (x != y)
    x, y = x[keep], y[keep]
    after, ulp = elementwise(lambda x, y, _: (math.nextafter(x, y), math.ulp(x)), x, y)(2)
    assert_same(after, np.nextafter(x, y))
    assert_same(
        ulp[x.astype(float) == 1], [ml_dtypes.finfo(dtype).eps] * (x.astype(float) == 1).sum()
    )


@pytest.mark.parametrize(
    "other, result",
    [
        ("bfloat16", "bfloat16"),
        ("float8_e5m2", "bfloat16"),
        ("int8", "bfloat16"),
        ("int16", "float32"),
        ("float16", "float32"),
        ("float32", "float32"),
        ("int64", "float64"),
        ("complex64", "complex64"),
    ],
)
def test_promotion(other, result):
    for function in (lambda a, b: a + b, lambda a, b: b if a else a):
        _, found = cuda.compile(function, f"(bfloat16, {other})")
        assert found is getattr(types, result)


@pytest.mark.parametrize("weak, result", [(False, types.float64), (True, bfloat16)])
def test_literals_widen_unless_they_are_weak(weak, result):
    assert cuda.compile(lambda x: max(x * 0.5, 0), (bfloat16,), weak_literals=weak)[1] is result


def test_types_signatures_and_scalars(dtype):
    small = getattr(treadle, dtype.name)
    assert (
        small
        is types.from_dtype(dtype)
        is treadle.typeof(dtype.type(1))
        is types.as_type(dtype.type)
    )
    assert pickle.loads(pickle.dumps(small)) == small and small.bitwidth == 8 * dtype.itemsize
    captured = dtype.type(3)

    @cuda.jit(f"void({small}[:], {small})")
    def kernel(out, x):
        stage = cuda.shared.array(1, out.dtype)
        stage[0] = x
        out[0], out[1], out[2] = stage[0], captured, dtype.type(0.1)

    out = cuda.device_array(3, small)
    for value in (dtype.type(1.5), 0.3, 7):
        kernel[1, 1](out, value)
        assert_same(out.copy_to_host(), np.array([value, 3, 0.1]).astype(dtype))


def test_views_of_the_bits():
    x = every_value(BF16)
    bits, back = elementwise(
        lambda x, y, _: (x.view(np.uint16), y.view(bfloat16).view(np.uint16)), x, x.view("u2")
    )(2)
    assert bits.tolist() == back.tolist() == list(range(65536))
    with pytest.raises(CompileError, match="bfloat16 cannot be viewed as uint32"):
        cuda.compile(lambda x: x.view(np.uint32), (bfloat16,))


def test_structs_and_shuffles(dtype):
    @struct
    class Pair:
        first: getattr(treadle, dtype.name)
        second: float32

    @cuda.jit
    def kernel(x):
        i = cuda.threadIdx.x
        x[i] = cuda.shfl_xor_sync(0xFFFFFFFF, Pair(x[i], 1), 31).first

    x = RNG.normal(size=32).astype(dtype)
    expected = x[::-1].copy()
    kernel[1, 32](x)
    assert_same(x, expected)


def test_array_functions(dtype):
    @cuda.jit
    def kernel(x, out):
        out[0] = x * x + x
        out[1] = np.sqrt(x)
        out[2, 0], out[2, 1], out[2, 2] = x.sum(), x.max(), np.abs(x[0])
        out[3] = x.astype(np.float32).astype(x.dtype)

    x, out = np.array([1, 4, 1], dtype), np.zeros((4, 3), dtype)
    kernel[1, 1](x, out)
    assert_same(out, [x * x + x, [1, 2, 1], [6, 4, 1], x])


def test_numpy_functions_keep_the_type(dtype):
    def functions(x, y, _):
        return np.maximum(x, y), np.exp(x), np.clip(x / y, -y, y), np.nextafter(x, y), np.spacing(y)

    x, y = np.array([1, -2.5, 3], dtype), np.array([3, 1.5, 1], dtype)
    after = [np.nextafter(x, y), np.nextafter(y, y + y) - y]
    expected = [np.maximum(x, y), np.exp(x), np.minimum(np.maximum(x / y, -y), y), *after]
    assert_same(elementwise(functions, x, y)(5), expected)


def test_sums_of_arrays_accumulate_in_float32():
    @cuda.jit
    def kernel(x, out):
        out[:] = x.sum(), x.mean(), x.std(), np.dot(x, x)

    out = np.ones(4)
    kernel[1, 1](np.ones(1000, BF16), out)
    assert out.tolist() == [1000, 1, 0, 1000]


def test_atomics(dtype):
    @cuda.jit
    def kernel(x, olds):
        i = cuda.threadIdx.x
        olds[i] = cuda.atomic.add(x, 0, 1)
        cuda.atomic.sub(x, 1, 0.5)
        cuda.atomic.max(x, 2, i)
        cuda.atomic.nanmin(x, 3, i)
        cuda.atomic.min(x, 4, i)
        cuda.atomic.compare_and_swap(x[5:], 0, val=3)
        cuda.atomic.exch(x, 8, val=6)
        cuda.atomic.cas(x, 6, 1, 2)
        own = cuda.local.array(1, x.dtype)
        own[0] = 1
        cuda.atomic.add(own, 0, x.dtype.type(1))
        x[7] = own[0]

    x, olds = np.array([0, 0, 0, np.nan, np.nan, 0, 1, 0, 0], dtype), np.zeros(8)
    kernel[1, 8](x, olds)
    assert_same(x, [8, -4, 7, 0, np.nan, 3, 2, 2, 6])
    assert sorted(olds) == list(range(8))


def test_printing(capfd):
    @cuda.jit
    def kernel(x):
        print(x[0], (x[1], 1), f"{x[1]:.1f} {x[0]}", x)

    kernel[1, 1](np.array([1.5, -2], BF16))
    cuda.synchronize()
    assert capfd.readouterr().out == "1.500000 (-2.000000, 1) -2.0 1.5 [1.500000 -2.000000]\n"


def test_dlpack_passes_them_both_ways(dtype):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    target = cuda.device_array(3, dtype)
    copy[1, 1](np.array([1.0, 2, 3]), Foreign(target))
    assert_same(cuda.as_cuda_array(target).copy_to_host(), [1, 2, 3])


@pytest.mark.parametrize("library", ["torch", "jax.numpy", "cupy"])
def test_arrays_of_other_libraries(library, dtype):
    module = pytest.importorskip(library)
    if not cuda.get_current_device().is_gpu:
        pytest.skip("the arrays are on a GPU")
    values = [1.0, -2.0, 0.5]
    if library == "torch":
        theirs = module.tensor(values, device="cuda").to(getattr(module, dtype.name))
        copy[1, 1](np.array(values) * 2, theirs)
        assert theirs.float().tolist() == (values := [2, -4, 1])
        assert module.from_dlpack(cuda.as_cuda_array(theirs)).data_ptr() == theirs.data_ptr()
    elif library == "cupy":
        theirs = module.ndarray(3, dtype, module.asarray(np.array(values, dtype).view("u1")).data)
    else:
        theirs = module.array(values, dtype)
    assert_same(converted(theirs, float), values)
    assert cuda.is_cuda_array(theirs) and cuda.as_cuda_array(theirs).dtype == dtype


def test_bf16_arithmetic():
    def functions(x, y, _):
        return (
            bf16.hadd(x, y),
            bf16.hmul_sat(x, y),
            bf16.hmax_nan(x, y) + bfloat16(0),
            bf16.hmin(x, y) + bfloat16(0),
            bf16.hrcp(x),
            bf16.hrint(x),
        )

    def tests(x, y, _):
        return bf16.hne(x, y), bf16.hltu(x, y), bf16.hequ(x, y), bf16.hisinf(x) < 0

    x, y = pairs(BF16)
    a, b = x.astype(np.float32), y.astype(np.float32)
    saturated = np.where(a * b > 0, np.minimum(x * y, 1), 0)
    expected = [x + y, saturated, np.maximum(a, b) + 0, np.fmin(a, b) + 0, 1 / x, np.rint(x)]
    quiet = ~((np.isnan(a) & (x.view("u2") & 64 == 0)) | (np.isnan(b) & (y.view("u2") & 64 == 0)))
    assert_same(elementwise(functions, x, y)(6)[:, quiet], np.array(expected, float)[:, quiet])
    expected = [(a < b) | (a > b), ~(a >= b), ~((a < b) | (a > b)), a == -np.inf]
    assert_array_equal(elementwise(tests, x, y, dtype=bool)(4), expected)


def test_fused_multiply_add_rounds_once():
    # 17 * 17 is a tie, which an addend too small for a double still breaks.
    x, z = np.full(3, 17, BF16), np.array([2.0**-100, 0, -(2.0**-100)], BF16)
    found = elementwise(lambda x, y, z: (bf16.hfma(x, y, z), bf16.hfma(-x, y, z)), x, x, z)(2)
    assert_same(found, [[290, 288, 288], [-288, -288, -290]])


@pytest.mark.parametrize("source", ["float32", "int64", "uint32"])
def test_bf16_rounds_in_each_direction(source):
    down, up, inwards = (getattr(bf16, f"{source}_to_bfloat16_{way}") for way in ("rd", "ru", "rz"))
    x = (RNG.normal(size=300) * 2.0 ** RNG.integers(0, 30, 300)).astype(np.int64)
    x = (x << 31 | 1 if source == "int64" else x).astype(source)
    low, high, inner = elementwise(lambda x, y, z: (down(x), up(x), inwards(x)), x)(3)
    assert all(
        Fraction(a) <= b <= Fraction(c) for a, b, c in zip(low, x.tolist(), high, strict=True)
    )
    assert_same(np.nextafter(low.astype(BF16), high.astype(BF16)), high)
    assert_same(inner, np.where(x < 0, high, low))


def test_bf16_converts_to_integers():
    def functions(x, y, z):
        return bf16.bfloat16_to_int16_rd(x), bf16.bfloat16_to_int16_rn(x), bf16.bfloat162short_ru(x)

    found = elementwise(functions, np.array([2.5, -1.5, 1e9, np.nan], BF16))(3)
    assert found.tolist() == [[2, -2, 32767, 0], [2, -2, 32767, 0], [3, -1, 32767, 0]]
    assert cuda.bf16.bfloat16 is bfloat16 and cuda.is_bfloat16_supported()


@pytest.mark.parametrize("cc", [(7, 0), (8, 0), (9, 0), (12, 0)])
def test_every_chip_has_them(cc):
    def kernel(a, b, c, x):
        a[0], b[0], c[0] = bf16.hfma(a[1], a[2], x[0]) * a[3], b[1] + b[2], c[1] / a[4]
        cuda.atomic.add(a, 5, x[1])
        cuda.atomic.add(b, 5, x[1])

    signature = "void(bfloat16[::1], float8_e4m3fn[::1], float8_e5m2[::1], float64[::1])"
    ptx, _ = cuda.compile_ptx(kernel, signature, cc=cc)
    assert ("cvt.rn.bf16.f32" in ptx) == (cc >= (8, 0))
    assert ("atom.add.noftz.bf16" in ptx) == (cc >= (9, 0))
    if cc > (7, 0) and _ptxas.find("nvdisasm"):
        assert "EXIT" in _ptxas.sass(ptx, cc)


@pytest.mark.parametrize("cc", [(7, 5), (8, 0)])
def test_the_code_of_earlier_chips_rounds_alike(dtype, cc):
    if cuda.get_current_device().compute_capability < cc:
        pytest.skip("the device is older")

    def kernel(x, y, wide, out):
        i = cuda.grid(1)
        out[0, i], out[1, i], out[2, i] = x[i] * y[i], wide[i], x[i]
        cuda.atomic.add(out, (2, i), y[i])
        out[3, i] = bf16.hfma(x[i], 1, y[i])

    x, y = pairs(dtype)
    wide, out = np.frombuffer(RNG.bytes(4 * len(x)), np.float32), np.zeros((4, len(x)), dtype)
    signature = f"void({dtype}[::1], {dtype}[::1], float32[::1], {dtype}[:, ::1])"
    cuda.compile_artifact(kernel, signature, cc)[len(x) // 256, 256](x, y, wide, out)
    fused = (x.astype(BF16) + y.astype(BF16)).astype(np.float32).astype(dtype)
    assert_same(out, [x * y, wide.astype(dtype), x + y, fused])
