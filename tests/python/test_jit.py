"""`cuda.jit`: signatures, launches, what a kernel captures, and the life of a kernel."""

import gc
import math
import threading
import weakref
from math import sin as renamed_sin
from types import SimpleNamespace

import numpy as np
import pytest

from treadle import cuda, float32, float64, int32, int64, types, void
from treadle.errors import TypingError, UnsupportedError


def fill(out, value=7):
    out[cuda.grid(1)] = value


def result_of(function, *arguments, size=1):
    out = np.zeros(size)
    cuda.jit(function)[1, 1](out, *arguments)
    return out.tolist()


@pytest.mark.parametrize(
    "signature",
    [
        "void(float64[:], int32)",
        "(f8[:], i4)",
        void(float64[:], int32),
        (float64[:], np.int32),
        ["void(int8[:], int8)", void(float64[:], int32)],
    ],
)
def test_signature_compiles_at_once_and_converts_arguments(signature):
    kernel, out = cuda.jit(signature)(fill), np.zeros(2)
    assert kernel.signatures[-1] == (float64[:], int32)
    kernel[1, 2](out, 2.75)
    assert out.tolist() == [2, 2]
    with pytest.raises(TypeError, match="fill"):
        kernel[1, 2](np.zeros(2, np.float32), 1)


def test_signature_takes_a_misaligned_array():
    out = np.zeros(17, np.uint8)[1:].view(np.float64)
    cuda.jit("void(float64[:], int64)")(fill)[1, 2](out, 3)
    assert out.tolist() == [3, 3]


def test_numbas_types_and_functions():
    numba = pytest.importorskip("numba")
    double = numba.njit(lambda x: 2 * x)

    @cuda.jit(numba.void(numba.float64[::1], numba.types.UniTuple(numba.int16, 2)))
    def kernel(out, pair):
        out[0] = double(pair[1]) + numba.uint8(257)

    out = np.zeros(1)
    kernel[1, 1](out, (1, 2))
    assert out[0] == 5


def test_bad_signatures():
    with pytest.raises(TypeError, match="void return type"):
        cuda.jit("int32(float64[:], int32)")(fill)
    with pytest.raises(TypingError, match="bad signature"):
        cuda.jit("void(float65[:])")
    with pytest.raises(TypeError, match="is not a signature"):
        cuda.jit(5)
    with pytest.raises(TypeError, match="only a Python function"):
        cuda.jit(len)


def test_device_function_with_signatures_converts_arguments_and_result():
    @cuda.jit(["int32(int32, int32)", "float32(float64, float64)"], device=True)
    def divide(a, b=2):
        return a / b

    def kernel(out):
        out[0], out[1], out[2] = divide(int32(7), int32(2)), divide(1.0, b=3.0), divide(5.0)

    assert result_of(kernel, size=3) == [3, np.float32(1 / 3), 2.5]
    with pytest.raises(TypingError, match="no signature of divide takes"):
        result_of(lambda out: divide(out))
    with pytest.raises(TypeError, match="is a device function"):
        divide[1, 1](1, 2)


def test_recursion_through_a_signature_or_another_function():
    @cuda.jit("int64(int64)", device=True)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @cuda.jit(device=True)
    def outer(n):
        return inner(n) + 0.5

    @cuda.jit(device=True)
    def inner(n):
        return outer(n - 1) if n else 0

    def kernel(out, n):
        out[0], out[1] = fibonacci(n), outer(n)

    assert result_of(kernel, 10, size=2) == [55, 5.5]


def test_jitted_function_is_callable_and_can_be_an_argument():
    @cuda.jit
    def square(x):
        return x * x

    def kernel(out, function, cast):
        out[0] = function(3) + square(2) + cast(0.75)

    assert result_of(kernel, square, np.int8) == [13]
    assert square.py_func(3) == 9 and square.__name__ == "square"


def test_names_are_resolved_by_identity():
    class Settings:
        class Inner:
            size = 3

    space, thread, cast = SimpleNamespace(scale=2.0), cuda.threadIdx, np.dtype("int8")

    def kernel(out):
        for _ in range(2):
            out[0] = renamed_sin(1.0) + Settings.Inner.size * space.scale + thread.x
            out[1] = cuda.local.array(2, cast).itemsize + np.pi

    assert result_of(kernel, size=2) == pytest.approx([math.sin(1) + 6, 1 + np.pi])


def test_own_exception_class_reaches_the_host():
    class Overheated(Exception):
        pass

    def kernel(out):
        raise Overheated("too hot")

    with pytest.raises(Overheated, match="too hot"):
        result_of(kernel)


def test_errors_name_the_line():
    table = {1, 2}

    def uses_a_set(out):
        out[0] = table[0]

    def uses_a_dict(out):
        out[0] = {1: 2}[1]

    with pytest.raises(TypingError, match=r"(?s)'table' cannot be used.*type set") as caught:
        result_of(uses_a_set)
    assert caught.value.filename == __file__
    assert caught.value.lineno == uses_a_set.__code__.co_firstlineno + 1
    with pytest.raises(UnsupportedError):
        result_of(uses_a_dict)
    with pytest.raises(TypingError, match="has no attribute 'sine'"):
        result_of(lambda out: math.sine(1))
    with pytest.raises(TypingError, match=r"numpy.linalg.inv\(.*\) is not supported"):
        result_of(lambda out: np.linalg.inv(out))


def test_keywords_defaults_and_star_arguments():
    kernel, out = cuda.jit(fill), np.zeros(1)
    kernel[1, 1](out)
    assert out[0] == 7
    kernel[1, 1](value=8, out=out)
    assert out[0] == 8 and len(kernel.signatures) == 1
    with pytest.raises(TypeError, match=r"fill\(out, value\) was launched with 3 arguments"):
        kernel[1, 1](out, 1, 2)
    with pytest.raises(TypeError, match="argument 'value' of fill: .* list"):
        kernel[1, 1](out, [1])

    def total(out, *numbers):
        for number in numbers:
            out[0] += number

    assert result_of(total, 1, 2, 3) == [6]


@pytest.mark.parametrize(
    ("configuration", "error", "message"),
    [
        (1, ValueError, r"kernel\[grid, block\]"),
        ((1, 1, 0, 0, 0), ValueError, r"kernel\[grid, block\]"),
        ((1.0, 1), TypeError, "grid must be an integer"),
        ((1, (1, 1, 1, 1)), ValueError, "block takes 1 to 3 sizes"),
        ((-1, 1), ValueError, "grid cannot be -1"),
        ((0, 1), ValueError, "grid's size along x is 0"),
        ((1, 2048), ValueError, "block's size along x is 2048"),
        ((1, 1, "fast"), TypeError, "is not a stream"),
        ((1, 1, 0, -4), ValueError, "shared memory cannot be -4"),
    ],
)
def test_bad_configuration(configuration, error, message):
    with pytest.raises(error, match=message):
        cuda.jit(fill)[configuration](np.zeros(1))


def test_ways_to_launch():
    kernel, out, stream = cuda.jit(fill), cuda.to_device(np.zeros(512)), cuda.stream()
    kernel[[np.int32(2)], (2, 1), stream, 0](out, 1)
    stream.synchronize()
    assert out.copy_to_host().sum() == 4
    kernel.forall(300)(out, 1)
    kernel.forall(0)(out, 5)
    assert out.copy_to_host().sum() == 512
    with pytest.raises(ValueError, match="configuration was not specified"):
        kernel(out)


def test_specialize_and_disable_compile():
    kernel, out = cuda.jit(fill), np.zeros(1)
    specialized = kernel.specialize(out, 1)
    assert specialized is kernel.specialize(out, 2) and specialized.specialized
    kernel[1, 1](out, 1)
    kernel.disable_compile()
    for each in (kernel, specialized):
        each[1, 1](out, 2.5)
        assert out[0] == 2 and each.signatures == [(float64[::1], int64)]


def test_directions_of_copies():
    kernel, out = cuda.jit(fill), np.zeros(1)
    kernel[1, 1](cuda.In(out), 1)
    assert out[0] == 0
    kernel[1, 1](cuda.Out(out), 2)
    assert out[0] == 2


def test_pointer_argument():
    @cuda.jit(void(types.CPointer(float32), int64))
    def kernel(pointer, count):
        for i in range(count):
            pointer[i] += i

    array = cuda.to_device(np.ones(3, np.float32))
    kernel[1, 1](array, 3)
    kernel[1, 1](array.device_ctypes_pointer.value, 2)
    assert array.copy_to_host().tolist() == [1, 3, 3]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fast_math": True}, TypeError, "no option 'fast_math'"),
        ({"max_registers": 0}, ValueError, "max_registers must be from 1"),
        ({"launch_bounds": (1, 2, 3, 4)}, ValueError, "has 4 items"),
        ({"shared_memory_carveout": "most"}, ValueError, "MaxShared"),
        ({"inline": "sometimes"}, ValueError, "inline is"),
        ({"link": ["code.txt"]}, ValueError, "cannot link code.txt"),
    ],
)
def test_bad_option(options, error, message):
    with pytest.raises(error, match=message):
        cuda.jit(**options)


def test_debug_checks_bounds_unless_told_not_to():
    with pytest.raises(IndexError):
        cuda.jit(fill, debug=True, opt=False)[1, 2](np.zeros(1))
    assert not cuda.jit(fill, debug=True, boundscheck=False).options.boundscheck


def test_threads_compile_and_launch_together():
    kernel, outs = cuda.jit(fill), [np.zeros(1, dtype) for dtype in "bhifdbhifd"]
    threads = [threading.Thread(target=kernel[1, 1], args=[out]) for out in outs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [out[0] for out in outs] == [7] * 10 and len(kernel.signatures) == 5


def test_kernel_in_a_cycle_with_its_globals_is_freed():
    scope = {"cuda": cuda}
    exec(
        "@cuda.jit(device=True)\n"
        "def down(n):\n"
        "    return 0 if n < 1 else 1 + down(n - 1)\n"
        "@cuda.jit\n"
        "def kernel(out):\n"
        "    out[0] = down(3)\n"
        "launch = kernel[1, 1]\n",
        scope,
    )
    out = np.zeros(1)
    scope["launch"](out)
    watched = [weakref.ref(scope[name]) for name in ("down", "kernel")]
    del scope
    gc.collect()
    assert out[0] == 3 and [each() for each in watched] == [None, None]


def test_attribute_is_read_once_and_may_be_a_new_function():
    steps = []

    class Settings:
        @property
        def advance(self):
            steps.append(step := len(steps) + 1)
            return cuda.jit(lambda x: x + step / 2, device=True)

    settings = Settings()

    def kernel(out):
        total, advance = 0, settings.advance
        for _ in range(3):
            total, advance = advance(total), settings.advance
        out[0] = total

    assert result_of(kernel) == [1.5] and steps == [1]
    assert result_of(kernel) == [3.0] and steps == [1, 2]


def test_function_that_is_rebound_during_compilation_is_still_called_and_then_freed():
    helper = cuda.jit(lambda x: x + 1, device=True)
    first = weakref.ref(helper.py_func)

    class Rebinding:
        @property
        def one(self):
            nonlocal helper
            helper = cuda.jit(lambda x: x + 100, device=True)
            gc.collect()
            return 1

    rebinding, out = Rebinding(), np.zeros(1)

    @cuda.jit
    def kernel(out):
        out[0] = helper(rebinding.one)

    kernel[1, 1](out)
    gc.collect()
    assert out[0] == 2 and first() is None


def test_captured_slice_object_is_an_index():
    middle = slice(1, 3)

    @cuda.jit
    def kernel(a):
        a[middle][0] = 9

    a = np.zeros(4)
    kernel[1, 1](a)
    assert a.tolist() == [0, 9, 0, 0]


def test_captured_slices_and_ranges_are_as_those_written_in_place():
    corner, odd, steps = np.s_[1:, ::-1], slice(np.int32(1), None, 2), range(2, 9, 3)

    def function(out, m):
        out[0], out[1] = m[corner][0, 0], (1, 2.5, None)[odd][0]
        for step in steps:
            out[2] += step + odd.step

    assert result_of(function, np.arange(4).reshape(2, 2), size=3) == [3, 2.5, 21]


def test_jit_accepts_nopython():
    @cuda.jit(nopython=True)
    def kernel(out):
        out[0] = 1

    out = np.zeros(1)
    kernel[1, 1](out)
    assert out[0] == 1


def test_intrinsics_take_numbas_keywords():
    @cuda.jit
    def kernel(out):
        own = cuda.local.array(shape=1, dtype=int64)
        own[0] = cuda.grid(ndim=1) + cuda.gridsize(ndim=2)[0]
        cuda.atomic.add(out, val=own[0], idx=0)
        out[1] = cuda.syncthreads_count(predicate=own[0] > 4)
        out[2] = cuda.ballot_sync(mask=0xF, predicate=own[0] > 4)

    out = np.zeros(3, np.int64)
    kernel[1, 4](out)
    assert out.tolist() == [22, 3, 0b1110]
    with pytest.raises(TypingError, match="takes 3 arguments, not 2"):
        cuda.jit(lambda out: cuda.atomic.add(out, 1))[1, 1](out)
