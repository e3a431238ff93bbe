"""Two plugins and a Python extension in one kernel. Install the three packages first.

Nothing here loads a plugin or imports the Python extension: entry points do.
"""

import math
import pickle

import numpy as np
import pytest
from treadle_dual_numbers import Dual, dual32, dual64
from treadle_masked import Masked, masked_dtype

from treadle import cuda, typeof
from treadle.errors import TypingError
from treadle.extending import read_back
from treadle_planar import Vec2, vec2


@cuda.jit
def distances(times, start, velocity, known, out, rates):
    """The distance of a moving point from the origin, and how fast that grows."""
    i = cuda.grid(1)
    if i < len(times):
        position = start + velocity * Dual(times[i], 1)
        out[i] = Masked(position.length.value, known[i])
        rates[i] = position.length.slope


def test_a_vector_of_dual_numbers_gives_a_masked_result():
    times = np.linspace(0, 3, 100)
    out, rates = cuda.device_array(100, masked_dtype(np.float64)), np.zeros(100)
    distances[4, 32](times, Vec2(3.0, 0.0), Vec2(-1.0, 2.0), times < 2, out, rates)
    lengths = np.hypot(3 - times, 2 * times)
    results = read_back(out)
    assert [each.valid for each in results] == list(times < 2)
    np.testing.assert_allclose([each.value for each in results], lengths)
    np.testing.assert_allclose(rates, (5 * times - 3) / lengths)


@cuda.jit
def square(vector, out):
    out[0] = vector.dot(vector)


@pytest.mark.parametrize("dtype", [dual32, dual64])
def test_an_argument_of_one_plugin_holds_those_of_the_other(dtype):
    out = np.zeros(1, dtype)
    for x in (1, 2, 3):  # The first launch compiles, and the others take a shortcut.
        square[1, 1](Vec2(*np.array([(x, 1), (4, 0)], dtype)), out)
        assert out.tolist() == [(x * x + 16, 2 * x)]


def test_a_repeated_launch_tells_types_apart():
    out = np.zeros(1)
    for vector, wanted in 2 * [(Vec2(0.5, 1.0), 1.25), (Vec2(2, 3), 13), (Vec2(2**31, 0), 2**62)]:
        square[1, 1](vector, out)
        assert out[0] == wanted
    with pytest.raises(TypeError, match="must have one type, not int64 and float64"):
        square[1, 1](Vec2(1, 2.0), out)


def test_a_vector_holds_a_type_that_python_defines():
    out = cuda.device_array(1, masked_dtype(np.float64))
    for valid in (True, False):
        square[1, 1](Vec2(Masked(3.0), Masked(4.0, valid)), out)
        assert read_back(out) == [Masked(25.0, valid)]


def test_a_captured_vector_and_a_variable_whose_type_widens():
    step = Vec2(1.0, 0.5)

    @cuda.jit
    def walk(out):
        position = vec2(0, y=0)
        for _ in range(4):
            position = position + step * Dual(2.0, 1.0)
        out[0] = position.y

    out = np.zeros(1, dual64)
    walk[1, 1](out)
    assert out.tolist() == [(4.0, 2.0)]


def test_an_error_has_the_line_and_the_reason_of_the_plugin():
    @cuda.jit
    def kernel(a):
        a * a

    with pytest.raises(TypingError, match="cannot multiply two vectors") as error:
        kernel[1, 1](Vec2(1.0, 2.0))
    assert "test_planar.py" in str(error.value) and "a * a" in str(error.value)


def test_a_type_survives_pickling():
    ty = typeof(Vec2(*np.zeros(2, dual32)))
    assert (str(ty), ty.family) == ("vec2(dual(float32))", "vec2")
    assert pickle.loads(pickle.dumps(ty)) == ty != typeof(Vec2(*np.zeros(2, dual64)))


def test_an_artifact_takes_the_arguments_of_both(tmp_path):
    vector, out = Vec2(*np.array([(math.pi, 1), (0, 0)], dual64)), np.zeros(1, dual64)
    cuda.compile_artifact(square, (typeof(vector), typeof(out))).save(tmp_path / "square")
    cuda.load_artifact(tmp_path / "square")[1, 1](vector, out)
    assert out.tolist() == [(math.pi**2, 2 * math.pi)]
