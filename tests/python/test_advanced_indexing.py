"""Indexing by integer arrays, lists and masks, held to NumPy's."""

import numpy as np
import pytest
from numpy_cases import ROW, agrees_with_numpy, agrees_with_python, function, lines

from treadle import cuda
from treadle.errors import TypingError

CUBE = np.arange(60.0).reshape(3, 4, 5)
PICKS = [[2, 0, 0, -1], [1], [], [0, 3], [-6], [1, 1, 2]]


@pytest.mark.parametrize(
    "code",
    lines("""
    a[i], a[:, i], a[..., i]
    a[i, i], a[i, :, i], a[1:, i, i]
    a[1, :, i], a[:, i, 2], a[None, i, None, -1]
    a[i[:, None], i], a[::-1, i[:, None], i[None, :]], a[i, ..., 0]
    a[i, [0, 1, 2]]
    a[[2, 0]], a[[[0], [1]], (1, 2)], a[[]]
    a[i.astype(np.uint8)]
    a[a % 3 == 0], a[a[:, :, 0] > 12], a[:, a[0] > 12]
    a[i > 0]
    a[[True, False, True], :, 1], a[a[:, 0, 0] > 0, :, [1, 2]]
    np.take(a, i), a.take(i, axis=1), np.take(a, 2, -1)
    a[i] = -1; a
    a[:, i, 1] = i; a
    a[i, :, i] = np.arange(4); a
    a[i] = a[::-1][: len(i)]; a
    a[i, 0] += 1; a
    a[a > 30] = 0; a[a[:, :, 0] == 5] = (1, 2, 3, 4, 5); a
    a[a < 3] = i; a
    a[a > 50] *= 2; a
    i[i] = np.arange(len(i)); i
    m = i > 0; m[m[::-1]] = False; m
    """),
)
def test_selections(code):
    agrees_with_numpy(code, *[{"a": CUBE, "i": np.array(i, np.int64)} for i in PICKS])


def test_indexing_by_an_integer_array():
    agrees_with_python(lambda a, picks: a[picks].sum(), ROW, np.array([5, 0, 0, 2]))


def test_an_index_out_of_bounds_writes_nothing():
    @cuda.jit
    def kernel(a, picks):
        a[picks] = 1

    a = cuda.to_device(np.zeros(3))
    with pytest.raises(IndexError, match="index 3 is out of bounds for an axis with size 3"):
        kernel[1, 1](a, np.array([0, 3]))
        cuda.synchronize()
    assert not a.copy_to_host().any()


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("a[a]", "must hold integers or booleans, not float64"),
        ("a[a > 0, 0]", "too many indices: 2 for an array with 1 axes"),
        ("a[[0]] = 1j; a", "cannot convert complex128 to float64"),
    ],
)
def test_what_is_refused(code, cause):
    with pytest.raises(TypingError, match=cause):
        cuda.jit(function(code, ["a"], print))[1, 1](0, ROW)
