"""`print` in a kernel writes what Numba's does."""

import ctypes

import numpy as np
import pytest

from treadle import cuda
from treadle.errors import TypingError


@pytest.fixture
def printed(capfd):
    def run(kernel, *arguments, threads=1):
        kernel[1, threads](*arguments)
        cuda.synchronize()
        ctypes.CDLL(None).fflush(None)
        return capfd.readouterr().out

    return run


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.int8(-5), "-5"),
        (np.uint64(2**64 - 1), "18446744073709551615"),
        (np.float16(0.5), "0.500000"),
        (np.float32(1.25), "1.250000"),
        (True, "True"),
        (False, "False"),
        (1.5 - 2j, "(1.500000-2.000000j)"),
        ((1, 2.0, (True,)), "(1, 2.000000, (True,))"),
    ],
)
def test_values(printed, value, text):
    @cuda.jit
    def kernel(value):
        print(value)

    assert printed(kernel, value) == text + "\n"


def test_text_stays_text(printed):
    @cuda.jit
    def kernel():
        print("100%d %s", 'naïve "π"\\', 7, None)
        print()
        print(1, 2, sep="%", end="!\n")

    assert printed(kernel) == '100%d %s naïve "π"\\ 7 None\n\n1%2!\n'


def test_each_thread_prints_whole_lines(printed):
    @cuda.jit
    def kernel():
        print(cuda.threadIdx, "of", cuda.blockDim.x)

    lines = printed(kernel, threads=3).splitlines()
    assert sorted(lines) == [f"({x}, 0, 0) of 3" for x in range(3)]


def test_more_values_than_one_printf_takes(printed):
    @cuda.jit
    def kernel(values):
        print(values)

    assert printed(kernel, tuple(range(40))) == f"{tuple(range(40))}\n"


@pytest.mark.parametrize(
    "text",
    [
        "thread {cuda.grid(1) + 0}: {b * 1e-9:.2e}",
        "{a} {a > b} {None} {b!r} {a=} {b = :.1f} {'x'!r} 100% {{}}",
        "{a:5}|{a:<5}|{a:*^6d}|{a:05}|{-a:+}|{a: d}|{a > b:d}",
        "{a:x} {-a:#06X} {a:#o} {a * 0:3x}",
        "{b:8.3f}|{b:<8.1f}|{-b:08.2f}|{b:+g}|{b:7.1%}|{a:.1f}|{b:E}|{b:6}|{b:_<6}",
        "{'ab':4}|{'ab':>4}|{'abc':.2}|{a:{2 + 3}}",
        "{(a, b)} {[b, 0.1]} {[i / 4 for i in range(3)]}",
    ],
)
def test_f_strings_are_pythons(define, printed, text):
    kernel = cuda.jit(define(f'print(f"{text}")', cuda=cuda))
    expected = eval(f'f"{text}"'.replace("cuda.grid(1)", "0"), {"a": -26, "b": 3.0})
    assert printed(kernel, None, -26, 3.0) == expected + "\n"


@pytest.mark.parametrize("fields", [15, 16, 100])
def test_a_long_f_string(define, printed, fields):
    text = "".join(f"{{a + {i} if a > {i} else -a:3}}," for i in range(fields))
    kernel = cuda.jit(define(f'print(f"{text}")'))
    assert printed(kernel, None, 9, 0) == eval(f'f"{text}"', {"a": 9}) + "\n"


@pytest.mark.parametrize("b", [2.5, -2.5, -0.0, 1e9, np.inf, -np.inf, np.nan, -np.nan])
def test_every_float_is_padded_with_zeros_as_in_python(define, printed, b):
    formats = ["08.2f", "+08.1F", " 012.2e", "#07.3G", "09.1%", "0=6g", "04f", "+02f", "0f", "+8f"]
    text = "|".join(f"{{b:{each}}}" for each in formats * 4)
    kernel = cuda.jit(define(f'print(f"{text}")'))
    assert printed(kernel, None, 0, b) == text.format(b=b) + "\n"


@pytest.mark.parametrize("b", [np.nan, -np.nan])
def test_an_imaginary_nan_in_an_f_string_follows_a_plus(define, printed, b):
    kernel = cuda.jit(define('print(f"{b}")'))
    assert printed(kernel, None, 0, complex(1.5, b)) == f"{complex(1.5, b)}\n"


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_float_with_no_format_has_the_fewest_digits(printed, dtype):
    @cuda.jit
    def kernel(numbers):
        for x in numbers:
            print(f"{x}")

    random, limits = np.random.default_rng(0), np.finfo(dtype)
    edges = [0, -0.0, np.inf, -np.inf, np.nan, 0.1, 1 / 3, 1e-4, 9e-5, 1e15, 1e16, 1e23, 100, 2**53]
    edges += [limits.max, limits.tiny, limits.smallest_subnormal, *2.0 ** np.arange(-40, 40)]
    anything = np.frombuffer(random.bytes(2000), dtype)
    numbers = np.concatenate(
        [np.array(edges, dtype), anything, random.normal(size=99).astype(dtype)]
    )
    assert printed(kernel, numbers).split() == [repr(float(str(x))) for x in numbers]


def test_arrays_and_lists(define, printed):
    body = "print(out[0], out[:0, 0], b)\nprint(out)\nprint([a, 2], [a], list(range(a)))"
    text = printed(cuda.jit(define(body)), np.arange(4).reshape(2, 2), 3, np.array([0.5]))
    assert text == "[0 1] [] [0.500000]\n[[0 1]\n [2 3]]\n[3, 2] [3] [0, 1, 2]\n"


def test_an_f_string_is_the_message_of_an_exception(define):
    with pytest.raises(ValueError, match="row 1 has 2 items"):
        cuda.jit(define("raise ValueError(f'row {a} has {b} items')"))[1, 1](None, 1, 2)
        cuda.synchronize()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("print(range(a))", "cannot be printed"),
        ("print(''.join(['x', a]))", "no attribute 'join'"),
        ("print(f'{b:d}')", "'d' is not supported for float64"),
        ("print(f'{a:,}')", "',' is not supported"),
        ("print(f'{b:{a}}')", "must be constant"),
    ],
)
def test_what_cannot_be_printed_is_refused(define, printed, body, message):
    with pytest.raises(TypingError, match=message):
        printed(cuda.jit(define(body)), None, 1, 2.0)
