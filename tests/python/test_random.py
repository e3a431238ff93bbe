"""`cuda.random`, held to the generator written with Python's integers, and to Numba's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treadle import cuda, errors
from treadle.cuda import random

DRAWS = ["next", "uniform_float32", "uniform_float64", "normal_float32", "normal_float64"]


def drawn(name, states, count, dtype=np.float64):
    draw = getattr(random, f"xoroshiro128p_{name}")

    @cuda.jit
    def kernel(out, states):
        i = cuda.grid(1)
        for k in range(count):
            out[i, k] = draw(states, i)

    out = np.zeros((len(states), count), dtype)
    kernel[1, len(states)](out, states)
    return out


def test_the_stream_is_xoroshiro128_plus():
    def rotated(x, by):
        return (x << by | x >> 64 - by) % 2**64

    low = high = 0xE220A8397B1DCDAF  # The first output of SplitMix64 from zero.
    expected = []
    for _ in range(20):
        expected.append((low + high) % 2**64)
        high ^= low
        low, high = rotated(low, 55) ^ high ^ (high << 14) % 2**64, rotated(high, 36)
    states = random.create_xoroshiro128p_states(1, seed=0)
    assert drawn("next", states, 20, np.uint64)[0].tolist() == expected


def test_states_lie_a_jump_apart():
    @cuda.jit
    def by_jumps(states):
        random.init_xoroshiro128p_state(states, 0, 7)
        for i in range(1, len(states)):
            states[i] = states[i - 1]
            random.xoroshiro128p_jump(states, i)

    expected = np.zeros(20_005, random.xoroshiro128p_dtype)
    by_jumps[1, 1](expected)
    states = random.create_xoroshiro128p_states(20_000, seed=7, subsequence_start=5)
    assert_array_equal(states.copy_to_host(), expected[5:])


@pytest.mark.parametrize("name", DRAWS)
def test_draws_are_numbas(name):
    theirs = pytest.importorskip("numba.cuda.random")
    states = np.zeros(3, theirs.xoroshiro128p_dtype)
    theirs.init_xoroshiro128p_states_cpu(states, 42, 2)
    draw = getattr(theirs, f"xoroshiro128p_{name}")
    expected = [[float(draw(states, i)) for _ in range(8)] for i in range(3)]
    found = drawn(name, random.create_xoroshiro128p_states(3, 42, 2), 8)
    assert_allclose(found, expected, rtol=1e-5 if "normal" in name else 0)


def test_distributions():
    uniform = drawn("uniform_float32", random.create_xoroshiro128p_states(64, 1), 200)
    normal = drawn("normal_float64", random.create_xoroshiro128p_states(64, 2), 200)
    assert_allclose(
        [uniform.mean(), uniform.var(), normal.mean(), normal.var()], [0.5, 1 / 12, 0, 1], atol=0.03
    )


def states_that_draw(bits):
    """One state whose next output is `bits`."""
    return cuda.to_device(np.array([(bits - 1 & 2**64 - 1, 1)], random.xoroshiro128p_dtype))


@pytest.mark.parametrize("bits", [2**64 - 2**30, 2**64 - 1, 2**64 - 2**40])
def test_a_uniform_float32_stays_below_one(bits):
    assert drawn("uniform_float32", states_that_draw(bits), 1) == 1 - 2**-24


@pytest.mark.parametrize("name", ["normal_float32", "normal_float64"])
def test_a_normal_is_finite_at_both_ends(name):
    # A fraction of zero counts as the least one above it.
    assert 0 < abs(drawn(name, states_that_draw(0), 1)) <= np.sqrt(2 * 53 * np.log(2)) + 1e-5
    assert drawn(name, states_that_draw(2**64 - 1), 1) == 0


def test_a_start_past_the_period_goes_round():
    far, near = (random.create_xoroshiro128p_states(2, -1, n) for n in (2**128 + 4, 5))
    assert_array_equal(far.copy_to_host(), near.copy_to_host())


def test_an_array_of_numbers_is_not_taken_for_states():
    with pytest.raises(errors.TypingError, match="a record of xoroshiro128p_dtype"):
        drawn("next", np.zeros(2, np.uint64), 1)
