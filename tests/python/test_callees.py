"""A function that a kernel calls keeps its meaning: wrappers, and what `numba.njit` declares."""

import functools
import pickle

import numpy as np
import pytest

from treadle import cuda
from treadle.errors import TypingError
from treadle.extending import overload, register_jitable

device = cuda.jit(device=True)


@pytest.fixture
def numba():
    return pytest.importorskip("numba")


def called(function, argument):
    @cuda.jit
    def kernel(out, argument):
        out[0] = function(argument)

    out = np.zeros(1)
    kernel[1, 1](out, argument)
    return out[0]


def through_overload(function):
    def stub(x):
        raise NotImplementedError

    overload(stub)(lambda x: function)
    return stub


def pickled(function):
    blank = type(jitted := device(function)).__new__(type(jitted))
    blank._restore(pickle.loads(pytest.importorskip("cloudpickle").dumps(jitted._state())))
    return blank


WAYS = [lambda function: function, device, through_overload]


@pytest.mark.parametrize("way", WAYS)
def test_njit_callee_keeps_its_signature(numba, way):
    @numba.njit("uint32(uint32)")
    def lcg(s):
        return s * 1664525 + 1013904223

    step = way(lcg)
    assert called(device(lambda s: step(step(s))), np.uint32(12345)) == lcg(lcg(12345))


def test_the_nearest_of_several_signatures_is_taken(numba):
    third = numba.njit(["float32(float32)", "int64(int64)"])(lambda x: x / 3)
    assert [called(third, x) for x in (np.float32(1), 7)] == [np.float32(1) / 3, 2]
    with pytest.raises(TypingError, match="no signature"):
        called(third, np.zeros(1))


def test_what_njit_compiled_on_demand_is_no_limit(numba):
    double = numba.njit(lambda x: 2 * x)
    assert (double(1), called(double, 0.25)) == (2, 0.5)


@pytest.mark.parametrize("way", [*WAYS, pickled])
def test_njit_callee_keeps_its_locals(numba, way):
    @numba.njit(locals={"n": numba.int16, "low": numba.uint8, "total": numba.float32})
    def checksum(n):
        total = 0.1
        for low in range(250, 260):
            total += low
        low, wide = n, n
        return total + low + 1000 * wide

    assert called(way(checksum), 2**16 + 300) == checksum(2**16 + 300)


@pytest.mark.parametrize("jit", [device, register_jitable])
def test_wrapper_made_with_functools_wraps_is_compiled(jit):
    @device
    def inner(x):
        return x

    @jit
    @functools.wraps(inner)
    def outer(x):
        return 100 + inner(x)

    assert called(outer, 1) == 101


def test_wrapper_of_an_njit_function_is_compiled(numba):
    inner = numba.njit("int64(int64)")(lambda x: x)
    outer = functools.wraps(inner)(lambda x: 0.5 + inner(x))
    assert called(device(outer), 1) == 1.5


@pytest.mark.parametrize("inner", [device(lambda x: x), np.linalg.norm, np.sum, abs])
def test_a_wrapper_that_is_not_jitted_is_not_taken_for_what_it_wraps(inner):
    with pytest.raises(TypingError, match="plain Python"):
        called(functools.wraps(inner)(lambda x: 100), np.ones(1))


def test_a_callable_object_is_not_taken_for_what_it_wraps():
    class Scaled:
        def __call__(self, x):
            return 2 * self.__wrapped__(x)

    with pytest.raises(TypeError, match="only a Python function"):
        device(functools.update_wrapper(Scaled(), device(lambda x: x)))
