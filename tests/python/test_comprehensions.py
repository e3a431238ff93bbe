"""List comprehensions and generator expressions."""

import numpy as np
import pytest

import treadle
from treadle import cuda
from treadle.errors import CompileError


@pytest.mark.parametrize(
    "body",
    [
        "out[:4] = 1, 2, 3, 4\nout[7] = sum([out[k] * k for k in range(4)])",
        "out[:3] = [i * b for i in range(a) if i != 1 if i < 4]",
        "out[:6] = [i * 10 + j for i in range(1, 4) for j in range(i)]",
        "out[:2] = [x * y for x, y in [(a, b), (1.5, 2)]]",
        "out[:b] = [sum([i * j for j in range(a)]) for i in range(b)]",
        "i = 7\nc = [i for i in range(i)]\nout[:2] = i, len(c)",
        "c = [a for a in range(a)]\nout[:2] = a, len(c)",
        "y = 0\nc = [y for i in range(a) if (y := i * b) % 2]\nout[:3] = y, len(c), c[1]",
        "out[:b] = [(lambda: i + a)() for i in range(b)]",
        "def f(x): return x + a\nout[:b] = [f(i) if i else -1 for i in range(b)]",
        "out[0] = sum(i * 0.5 for i in range(a))\nout[1] = sum((i for i in range(a) if i > b), 7)",
        "out[0] = math.prod(i + 1 for i in range(a))\nout[1] = math.fsum(i / 4 for i in range(a))",
        "out[:2] = min((i - b) ** 2 + 1 for i in range(a)), max(-0.5 - i for i in range(a))",
        "out[:2] = min((abs(i - b), i) for i in range(a))",
        "out[0] = max((i for i in range(a) if i > 9), default=-1)",
        "out[:2] = min(range(a), key=lambda i: (i - b) // 2), max(range(a), key=lambda i: i // b)",
        "out[:3] = min(-a, b, key=abs), max(-a, b, 0.5, key=abs), max(a, b, key=None)",
        "out[:2] = max(enumerate([b, a, a, 1]), key=lambda pair: pair[1])",
        "out[:2] = min(out[:0], default=a), max(out[:0], default=b, key=lambda x: 1 // x)",
        "out[:2] = min((), default=a), min([b, -a], key=lambda x: (x * x, x), default=7)",
        "out[:3] = 1, math.nan, 2\nout[1] = max(range(3), key=lambda i: out[i])",
        "out[:6] = 3, 1, 0, 9, 4, 4\nmax(out.reshape(4, 2), key=lambda row: row.sum())[0] = -1",
        "def f(i):\n    out[0] = i % b\n    return i\n"
        "out[1] = max((f(i) for i in range(a)), key=lambda _: out[0])",
        "def key(i):\n    out[i] += 1\n    return -i\nout[7] = min(range(a), key=key)",
        "out[:b] = sum(np.arange(b) * i for i in range(a) if i != 1)",
        "m = np.arange(6.0).reshape(3, 2)\nout[:2] = sum(m, a)\nout[2:5] = math.prod(m.T + 1)",
        "out[:2] = 1, 2\nrow = sum(out[:2] for _ in range(1))\nrow[0] = 9",
        "out[:b] = sum([np.full(b, i) for i in range(a)]) + sum(out[i : i + b] for i in (0, 1))",
        "def f(i):\n    out[:2] = i\n    return out[:2]\nout[2:4] = sum(f(i) for i in range(a))",
        "out[:2] = sum((out[:2] for _ in range(a, b)), np.ones(2))",
        "out[:2] = any(i > b for i in range(a)), all(i > b for i in range(a))",
        "out[:2] = any(i for i in range(a, b)), all(i for i in range(a, b))",
        "def mark(i):\n    out[i] = 1\n    return i == b\nout[7] = any(mark(i) for i in range(a))",
        "out[:2] = next(i for i in range(a) if i > b), next((i for i in range(b) if i > a), -1)",
        "out[:a] = sorted(i * b % a for i in range(a))",
        "c = list(i for i in range(b))\nc.extend(i / 2 for i in range(a))\nout[:] = c",
        "out[0] = sum(max(i * j for j in range(a)) for i in range(b) for _ in (1, 2))",
        "x, y = (i * a for i in range(1, b))\nout[:2] = x, y",
        "squares = (i * i for i in range(a))\nout[0] = sum(squares)",
    ],
)
def test_results_are_pythons(agrees_with_python, body):
    agrees_with_python(body)


def test_sum_adds_the_first_struct_to_its_start_with_radd():
    @treadle.struct
    class Length:
        metres: float

        def __add__(self, other):
            return Length(self.metres + other.metres)

        def __radd__(self, number):
            return Length(number + self.metres)

    @cuda.jit
    def kernel(x, out):
        out[0] = sum(Length(v) for v in x).metres
        out[1] = sum([Length(v) for v in x], 10).metres

    out = np.zeros(2)
    kernel[1, 1](np.array([1.0, 2.0, 4.0]), out)
    assert out.tolist() == [7, 17]


def test_a_generator_needs_no_memory():
    @cuda.jit
    def kernel(x, out):
        out[0] = sum(v * v for v in x if v > 0)

    assert not kernel.launch_plan(1, 1, np.ones(9), np.ones(1)).arrays


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("out[0] = min(i for i in range(b, a))", ValueError, "empty"),
        ("out[0] = max(range(b, a), key=abs)", ValueError, "empty"),
        ("out[0] = sum(x.foo for x in out)", CompileError, "^float64 has no attribute 'foo'"),
        ("out[0] = max(out, key=lambda x: x.foo)", CompileError, "^float64 has no attribute"),
        ("out[0] = max(out, key=3)", CompileError, "^calling int64"),
        ("out[:] = np.hstack([out for _ in range(b, a)])", ValueError, "at least one array"),
        ("out[:] = np.vstack([out[:i] for i in range(b)])", ValueError, "cannot be joined"),
        ("out[:] = sum(out * i for i in range(b, a))", ValueError, "give it a start"),
        ("out[0] = max(a, b, default=0)", CompileError, "several values with key="),
        ("out[0] = max(out, reverse=True)", CompileError, "with key= or default="),
        ("out[0] = next(i for i in range(b, a))", StopIteration, "empty"),
        ("for x in (i for i in out): pass", CompileError, "only as the argument of sum"),
        ("g = (i for i in out)\nout[0] = sum(g) + sum(g)", CompileError, "more than once"),
        ("g = (a for _ in out)\na = 7\nout[0] = sum(g)", CompileError, "assigning `a`"),
        ("t = (iter(out),)\nout[0] = sum(t[0]) + sum(t[0])", CompileError, "more than once"),
        ("t = [iter(out)]\nfor i in range(b): a = sum(t[0])", CompileError, "more than once"),
        ("f = lambda t: sum(t[0])\nt = (iter(out),)\nf(t), f(t)", CompileError, "more than once"),
    ],
)
def test_errors(define, body, error, message):
    with pytest.raises(error, match=message):
        cuda.jit(define(body, np=np))[1, 1](np.zeros(2), 1, 2)
        cuda.synchronize()


def test_each_iterator_of_a_tuple_can_be_used_once(agrees_with_python):
    agrees_with_python("t = iter(range(a)), iter(range(b))\nx, y = t\nout[:2] = sum(x), sum(y)")
