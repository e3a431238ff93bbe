"""Nothing here imports the extension: treadle finds it through its entry point."""

from pathlib import Path

import numpy as np
import pytest

from treadle import cuda, typeof
from treadle.errors import TypingError
from treadle.extending import read_back
from treadle.testing import assert_snapshot, render
from treadle_masked import Masked, masked_dtype

MISSING = Masked(0.0, False)


def masked_array(values, valid, dtype=np.float64):
    return np.array(list(zip(values, valid, strict=True)), masked_dtype(dtype))


@cuda.jit
def scale_and_shift(a, x, shift, out):
    i = cuda.grid(1)
    out[i] = a * x[i] + shift


def test_arithmetic_is_missing_where_an_operand_is():
    x = masked_array([1, 2, 3], [True, False, True], np.int32)
    out = cuda.device_array(3, masked_dtype(np.float64))
    scale_and_shift[1, 3](Masked(0.5), x, 10, out)
    assert read_back(out) == [Masked(10.5), Masked(11.0, False), Masked(11.5)]
    scale_and_shift[1, 3](MISSING, x, 10, out)
    assert not any(each.valid for each in read_back(out))


def test_branches_unify_and_none_is_missing():
    @cuda.jit
    def kernel(x, out):
        i = cuda.grid(1)
        total = 0
        if x[i] > 1:
            total += x[i]
        out[i] = total
        if i == 3:
            out[i] = None

    x = masked_array([1, 2, 3, 4], [True, True, False, True])
    kernel[1, 4](x, x)
    assert read_back(x) == [Masked(0.0), Masked(2.0), Masked(0.0), MISSING]


def test_constructor_constants_members_and_methods():
    @cuda.jit
    def kernel(out):
        out[0] = MISSING.filled(7)
        out[1] = Masked(3).unwrap()
        out[2] = Masked(4.5, valid=out[0] < 0).valid

    out = np.ones(3)
    kernel[1, 1](out)
    assert out.tolist() == [7, 3, 0]


def test_unwrapping_what_is_missing_raises():
    @cuda.jit
    def kernel(x, out):
        out[0] = x.unwrap()

    with pytest.raises(ValueError, match="the masked number is missing"):
        kernel[1, 1](MISSING, np.zeros(1))


def test_only_numbers_can_be_masked():
    @cuda.jit
    def kernel(x):
        Masked(x)

    with pytest.raises(TypingError, match="only a number can be masked"):
        kernel[1, 1](np.zeros(1))


@pytest.mark.parametrize("stage", ["typed", "mlir"])
def test_snapshot(stage):
    array = masked_array([0], [True], np.float32)
    signature = tuple(map(typeof, (Masked(np.float32(0)), array, np.float32(0), array)))
    text = render(scale_and_shift, signature, stage)
    assert_snapshot(text, Path(__file__).parent / "snapshots" / f"scale_and_shift.{stage}")


def test_a_kernel_is_compiled_ahead_of_time():
    x, out = masked_array([1, 2], [True, False]), masked_array([0, 0], [False, False])
    arguments = Masked(0.5), x, 10, out
    artifact = cuda.compile_artifact(scale_and_shift, tuple(map(typeof, arguments)))
    artifact[1, 2](*arguments)
    assert read_back(out) == [Masked(10.5), Masked(11.0, False)]
    artifact[1, 2]((2.0, True), x, 0, out)  # Its members will do, where the class is not installed.
    assert read_back(out)[0] == Masked(2.0)
