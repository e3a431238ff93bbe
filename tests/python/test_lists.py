"""List displays: tuples of a fixed length, except where Python tells a list from a tuple."""

import numpy as np
import pytest

from treadle import cuda
from treadle.errors import TypingError


@pytest.mark.parametrize(
    "body",
    [
        "c = [a, b]\nc += [3]\nc *= 2\nout[0, 0], out[0, 1] = len(c), c[5]",
        "c = [a] * 2 + [b]\nout[0, 0] = len(c) + c[0]\nc += (4,)\nout[0, 1] = sum(c)",
        "for i in range(2):\n    c = [i]\n    c += [b]\n    out[i] = c",
        "c = d = [a]\nc = c + [b]\nout[0] = len(c), len(d)",
        "c = d = (a,)\nc += (b,)\nout[0] = len(c), len(d)",
        "c, *d = a, b\nd += [3]\nout[0] = d",
        "out[tuple([0, 1])] = 7",
        "out[0] = isinstance([a], tuple), isinstance([a], list)",
        "out[0] = isinstance([a, b][1:] * 2, list), isinstance(tuple([a]), tuple)",
        "out[0] = [a, b] == (a, b), [a, b] != (a, b)\nout[1] = [a] == [a], [a] < [b]",
        "c = [a, 0] if a else [1.0, b]\nout[0] = c[0], isinstance(c, list)",
        "out[:] = np.array([[a, b], [3, 4]])",
        "out[0] = np.zeros([2, 3]).shape",
    ],
)
def test_results_are_pythons(define, body):
    function = define(body, np=np)
    found, expected = np.zeros((2, 2, 2), np.int64)
    function(expected, 1, 2)
    cuda.jit(function)[1, 1](found, 1, 2)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "body",
    [
        "out[[0, 1]] = out[[1, 0]]",
        "out[[0, 1]] = 5",
        "rows = [0, a]\nb = out[rows]",
        "b = (lambda rows: out[rows])([0, 1])",
        "b = out[([0, 1], 2)[0]]",
        "b = out[[0] + [1]]",
        "b = out[[0, 1] if a else [1, 0]]",
        "a, *rows = 0, 0, 1\nb = out[rows]",
    ],
)
def test_list_index_is_not_taken_for_a_tuple(define, body):
    function = define(f"{body}\nout[0] += b[-1] * 10" if "b = " in body else body)
    found, expected = np.arange(4.0).reshape(2, 2), np.arange(4.0).reshape(2, 2)
    function(expected, 1, 2)
    cuda.jit(function)[1, 1](found, 1, 2)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "body",
    [
        "c = [a, 2]\nsame = c\nc += [3]\nout[0] = len(same)",
        "c = same = [a]\nc *= 2\nout[0] = len(same)",
        "c = [a]\nbox = (c,)\nc += [3]\nout[0] = len(box[0])",
        "c = [a]\nsame = (lambda x: x)(c)\nc += [3]\nout[0] = len(same)",
        "def grow(items): items += [3]\nc = [a]\ngrow(c)\nout[0] = len(c)",
        "c = [a]\nfor i in range(2):\n    d = c\n    d += [3]\n    out[i] = len(d)",
    ],
)
def test_a_shared_list_is_not_extended_in_place(define, body):
    with pytest.raises(TypingError, match="something else may refer to"):
        cuda.jit(define(body))[1, 1](np.zeros(2), 1, 2)
