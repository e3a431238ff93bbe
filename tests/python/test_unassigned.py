"""Variables that only some paths assign: a number reads 0, and what holds a pointer raises."""

import numpy as np
import pytest
from programs import python

from treadle import cuda, int64, struct
from treadle.errors import TypingError

# Each sets `out[0]` to 5 if `a` is true, and else reads an unassigned variable on its last line.
BODIES = {
    "element": "if a: v = b\nout[0] = v[1]",
    "store": "if a: v = out\nv[0] = 5",
    "length": "if a: v = b[:2]\nout[0] = 3 + len(v)",
    "iteration": "if a: v = b[1:2]\nfor out[0] in v: pass",
    "loop variable": "for v in b.reshape(1, 4)[:a]: pass\nout[0] = v[1]",
    "later iteration": "for i in range(2):\n    if a and not i: v = b\n    if i: out[0] = v[1]",
    "two layouts": "if a == 2: v = b[::2]\nelif a: v = b\nout[0] = v[1]",
    "widened later": "if a: v = b\nif a == 2: v = b[::2]\nout[0] = v[1]",
    "local array": "if a:\n    v = cuda.local.array(2, 'i8')\n    v[1] = 5\nout[0] = v[1]",
    "tuple": "if a: v = (1, b)\nout[0] = v[1][1]",
    "put in a tuple": "if a: v = b\nout[0] = (1, v)[1][1]",
    "optional": "if a == 2: v = None\nelif a: v = b\nout[0] = 0 if v is None else v[1]",
    "optional later": "if a == 2: v = None\nif a == 1: v = b\nout[0] = 0 if v is None else 5",
    "record": "if a: v = RECORDS[1]\nout[0] = v.x",
    "bound method": "if a: v = b[1:2].sum\nout[0] = v()",
    "deleted": "v = b\nif not a: del v\nout[0] = v[1]",
    "argument": "if a: v = b\nout[0] = (lambda w: w[1])(v)",
    "captured": "if a: v = b\nout[0] = (lambda: v[1])()",
    "nonlocal": ("v = b\ndel v\ndef g():\n    nonlocal v\n    if a: v = b\ng()\nout[0] = v[1]"),
}


def launch(kernel, a):
    out = np.zeros(1, np.int64)
    kernel[1, 1](out, a, np.arange(4, 8))
    cuda.synchronize()
    return out[0]


@pytest.mark.parametrize("name", BODIES)
def test_reading_an_unassigned_pointer_raises(define, name):
    records = np.array([(4,), (5,)], [("x", "i8")])
    kernel = cuda.jit(define(BODIES[name], cuda=cuda, RECORDS=records))
    line = BODIES[name].count("\n") + 2
    with pytest.raises(UnboundLocalError, match=rf"(?s)not been assigned.*kernel\.py:{line}"):
        launch(kernel, 0)
    assert launch(kernel, 1) == 5


def test_a_device_function_cannot_return_one():
    @cuda.jit(device=True)
    def pick(a, b):
        if a:
            chosen = b
        return chosen

    @cuda.jit
    def kernel(out, a, b):
        out[0] = pick(a, b)[1]

    assert launch(kernel, 1) == 5
    with pytest.raises(UnboundLocalError, match="'chosen'"):
        launch(kernel, 0)


@pytest.mark.parametrize(
    "body",
    [
        "if a: v = 5\nout[0] = v",
        "if a: v = 5\nif a == 2: v = 0.5\nout[0] = v",
        "if a: v = (2, 3)\nout[0] = v[0] + v[1]",
        "if a: v = b\nif a: out[0] = v[1]",
        "if a: v = b[:0]\nif a: out[0] = 5 + len(v)",
        "if a: v = b\ndef g(): return v[1] if a else 0\nout[0] = g()",
    ],
)
def test_numbers_read_zero_and_what_is_not_read_does_no_harm(define, body):
    kernel = cuda.jit(define(body))
    assert [launch(kernel, a) for a in (0, 1)] == [0, 5]


@pytest.mark.parametrize("last", ["out[0] = v", "w = (v, 1)\nout[0] = w[1]", "(lambda: v)()"])
def test_a_variable_that_no_path_assigns_is_refused(define, last):
    with pytest.raises(TypingError, match="'v' is used before it is assigned"):
        launch(cuda.jit(define(f"if out.ndim > 1: v = b\n{last}")), 1)


def test_unassigned_array_variable_does_not_crash():
    program = """
import numpy as np
from treadle import cuda
@cuda.jit
def kernel(rows, out):
    for row in rows:
        if row[0] > 5:
            best = row
    out[0] = best[0]
kernel[1, 1](np.zeros((2, 2)), np.zeros(1))
"""
    assert "UnboundLocalError: 'best'" in python("-c", program, status=1).stderr


def test_an_array_field_that_an_initializer_leaves_out_raises():
    @struct
    class Window:
        values: int64[::1]
        size: int

        def __init__(self, values, size):
            if size:
                self.values = values
            self.size = size

    @cuda.jit
    def kernel(out, a, b):
        window = Window(b, a % 2)
        out[0] = window.values[1] if a < 2 else window.size

    assert [launch(kernel, a) for a in (1, 2)] == [5, 0]
    with pytest.raises(AttributeError, match="'values' of Window"):
        launch(kernel, 0)
