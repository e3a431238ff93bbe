"""Each kind of item that a plugin registers. `test_plugins.py` runs this with the probe loaded."""

import gc
import math
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from treadle_dual_numbers import Dual, dual64
from treadle_masked import extension as masked
from treadle_planar import Vec2

from treadle import cuda
from treadle.errors import ExtensionError, KernelCheckError, TreadleWarning
from treadle.extending import symbol

probe = symbol("probe")
MONEY = np.dtype([("cents", np.int32)])


def result(function, *arguments, dtype=np.float64, **options):
    device_function, out = cuda.jit(device=True)(function), np.zeros(1, dtype)

    @cuda.jit(**options)
    def kernel(out, *arguments):
        out[0] = device_function(*arguments)

    kernel[1, 1](out, *arguments)
    return out[0]


def test_storage_decay_conversion_and_adaptation():
    @cuda.jit
    def kernel(prices):
        i = cuda.grid(1)
        price = prices[i] if i > 0 else 0.25
        prices[i] = price * 2

    prices = np.array([(999,), (150,)], MONEY)
    kernel[1, 2](prices)
    assert prices["cents"].tolist() == [50, 300]


def test_a_constant_keeps_its_bits():
    assert math.isnan(result(lambda: probe.nan))


def test_a_function_a_warning_and_the_data_of_a_signature():
    @cuda.jit(device=True)
    def square(x):
        return x * x

    with pytest.warns(TreadleWarning, match="it is called twice"):
        assert result(lambda: probe.twice(square, Dual(2.0, 1.0)), dtype=dual64).item() == (16, 32)


def test_a_global_and_an_exception():
    def primes(a, b):
        return 10 * probe.prime(a) + probe.prime(b)

    assert result(primes, 3, 1) == 73
    with pytest.raises(IndexError, match="no prime 9") as error:
        result(primes, 0, 9)
    assert "10 * probe.prime(a)" in "\n".join(
        [str(error.value), *getattr(error.value, "__notes__", [])]
    )


def test_an_allocation_after_one_of_the_host():
    def last(n):
        own = cuda.local.array(n, np.int64)
        own[n - 1] = 1000
        return probe.last_of(n + 1) + own[n - 1]

    assert result(last, 70) == 1070


def test_a_pass_over_the_ir():
    assert result(lambda x: math.sin(x), 0.0) == 0
    assert result(lambda x: math.sin(x), 0.0, sines_are_cosines=True) == 1
    with pytest.raises(ValueError, match="sines_are_cosines"):
        cuda.jit(sines_are_cosines="yes")(lambda: None)


def test_a_pass_an_op_and_a_hidden_parameter():
    @cuda.jit(count_stores=3)
    def fill(x):
        x[cuda.grid(1)] = 7

    before, x = result(lambda: probe.total()), np.zeros(10)
    for _ in range(2):
        fill[2, 5](x)
    assert (x == 7).all() and result(lambda: probe.total()) - before == 2 * 10 * 3


def test_a_repeated_launch_asks_no_plugin_for_a_type():
    masked.extension.uninstall()  # A Python extension that claims dtypes turns all shortcuts off.

    @cuda.jit
    def kernel(vector, duals, offered):
        offered[0] = probe.offered()

    duals, offered, counts = np.zeros(2, dual64), np.zeros(1), []
    for _ in range(3):
        kernel[1, 1](Vec2(*duals), duals, offered)
        counts.append(offered[0])
    assert counts[0] == counts[2] > 0


def test_a_plugin_does_not_keep_arguments_alive():
    @cuda.jit
    def kernel(vector):
        vector.x[0] = 1

    array = np.zeros(1)
    kernel[1, 1](Vec2(array, array))
    assert array[0] == 1
    alive = weakref.ref(array)
    del array
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda: probe.bad_template(), {}, "'probe' panicked: in a template"),
        (lambda: probe.bad_lowering(1), {}, "'probe' panicked: in a lowering"),
        (lambda: probe.bad_code(1), {}, "'probe' is at fault"),
        (lambda: 0, {"count_stores": -1}, "'probe' panicked: a negative weight"),
    ],
)
def test_a_fault_names_the_extension_and_the_process_goes_on(function, options, message):
    with pytest.raises(ExtensionError, match=message):
        result(function, **options)
    assert result(lambda: probe.prime(0)) == 2


def test_a_panic_in_boxing():
    with pytest.raises(TypeError, match="'probe' panicked: an unlucky argument"):
        result(lambda x: x, -666)


@pytest.mark.skipif(os.environ.get("TREADLE_TARGET") != "cpu", reason="the checker is on the CPU")
def test_the_checker_sees_the_stores_of_a_plugin():
    @cuda.jit(check=True)
    def racy(prices):
        prices[0] = 1.0 * cuda.threadIdx.x

    with pytest.raises(KernelCheckError, match=r"(?s)race.*prices\[0\] = 1.0"):
        racy[1, 2](np.zeros(1, MONEY))


def test_threads_compile_at_once():
    def run(n):
        return result(lambda v: (v * Dual(n, 1.0)).x.value + probe.prime(0), Vec2(n, n))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(8))) == [n * n + 2 for n in range(8)]
