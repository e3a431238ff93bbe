"""Ragged output."""

import awkward as ak
import numpy as np
import pytest

import treadle
from treadle import cuda, float64, int32, struct
from treadle.errors import TypingError


@cuda.jit
def count_up(out, lengths):
    i = cuda.grid(1)
    if i < len(out):
        out[i].extend(range(lengths[i]))


def test_kernel_builds_ragged_output():
    @cuda.jit
    def positives(rows, out):
        i = cuda.grid(1)
        if i < len(rows):
            for x in rows[i]:
                if x > 0:
                    out[i].append(2 * x)

    rows = ak.Array([[1.0, -2, 3], [], [-1], list(range(500))])
    out = treadle.RaggedBuilder(len(rows), float64)
    positives[1, 32](rows, out)
    assert out.to_awkward().to_list() == (2 * rows[rows > 0]).to_list()


def test_later_launches_append_and_get_more_room():
    out = treadle.RaggedBuilder(3, int32, capacity=5)
    assert out.to_arrow().to_pylist() == [[], [], []]
    for lengths in [2, 0, 3], [1, 0, 4], [0, 0, 1]:
        count_up[1, 4](out, np.array(lengths))
    offsets, values = out.to_device()
    assert offsets.copy_to_host().tolist() == out.offsets.copy_to_host().tolist() == [0, 3, 3, 11]
    assert values.copy_to_host().tolist() == [0, 1, 0, 0, 1, 2, 0, 1, 2, 3, 0]
    assert out.values.dtype == np.int32


def test_threads_share_a_row():
    @cuda.jit
    def scatter(out):
        row = out[cuda.grid(1) % 3 - 3]
        row.append(cuda.grid(1))

    out = treadle.RaggedBuilder(3, np.int64)
    scatter[4, 32](out)
    assert ak.sort(out.to_awkward()).to_list() == [list(range(i, 128, 3)) for i in range(3)]


def test_structs_become_records():
    @struct
    class Hit:
        layer: int32
        place: tuple[float, float]

    @cuda.jit
    def kernel(out):
        hit = Hit(7, (0.5, 1))
        out[1].append(hit)
        hit.layer += 1
        out[1].append(hit)

    out = treadle.RaggedBuilder(2, Hit)
    kernel[1, 1](out)
    expected = [[], [{"layer": layer, "place": [0.5, 1]} for layer in (7, 8)]]
    assert out.to_awkward().to_list() == out.to_arrow().to_pylist() == expected
    assert out.values[1] == Hit(8, (0.5, 1))


def test_nothing_is_dropped_silently():
    out = treadle.RaggedBuilder(2, float64, capacity=4)
    with pytest.raises(MemoryError, match="full at 4 items"):
        count_up[1, 2](out, np.array([3, 2]))
        cuda.synchronize()
    with pytest.raises(MemoryError, match="incomplete"):
        out.to_awkward()
    with pytest.raises(IndexError, match="row 2 is out of bounds"):
        cuda.jit(lambda out: out[2].append(1))[1, 1](treadle.RaggedBuilder(2, float64))
        cuda.synchronize()
    with pytest.raises(TypingError, match="cannot convert"):
        cuda.jit(lambda out: out[0].append((1, 2)))[1, 1](treadle.RaggedBuilder(2, float64))
