"""Reading an element that nothing wrote does no harm to other values."""

import re

import numpy as np
import pytest

from treadle import cuda, float64, int32
from treadle.errors import KernelCheckError
from treadle.testing import render

NAN_IN_PTX = re.compile("0d7FF8000000000000|9221120237041090560")


def weigh_spare(x, weight, out):
    spare = cuda.local.array(3, float64)
    out[0] = x[0] + weight[0] * spare[0]


def test_unwritten_local_element_times_zero_is_not_nan():
    out = np.zeros(1)
    cuda.jit(weigh_spare)[1, 1](np.full(1, 5.0), np.zeros(1), out)
    assert out[0] == 5


@pytest.mark.skipif(cuda.get_current_device().is_gpu, reason="needs the CPU back end")
def test_the_checker_still_reports_it():
    with pytest.raises(KernelCheckError, match="^uninitialized read"):
        cuda.jit(weigh_spare, check=True)[1, 1](np.full(1, 5.0), np.zeros(1), np.zeros(1))


def test_unzeroed_local_accumulators_do_not_become_nan_in_ptx():
    def kernel(x, out):
        sums = cuda.local.array(3, float64)
        for axis in range(3):
            sums[axis] += x[axis]
        out[0] = sums[0] + sums[1] + sums[2]

    ptx, _ = cuda.compile_ptx(kernel, (float64[::1], float64[::1]), cc=(8, 0))
    assert not NAN_IN_PTX.search(ptx) and ".local" not in ptx


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, np.float32, np.complex128])
def test_an_array_in_registers_starts_as_zeros_in_every_thread_and_iteration(dtype):
    @cuda.jit
    def kernel(x, out):
        thread = cuda.grid(1)
        for row in range(len(x)):
            sums = cuda.local.array(3, dtype)
            for axis in range(2):
                sums[axis] += x[row, axis]
            if row % 2:
                sums[2] = 10
            out[thread, row] = sums[0] + sums[1] + sums[2]

    out = np.zeros((8, 3), dtype)
    kernel[1, 8](np.arange(6).reshape(3, 2).astype(dtype), out)
    assert out.tolist() == [[1, 15, 9]] * 8


def unwritten_fixed(x, n):
    x[0] += cuda.local.array(64, float64)[n]


def unwritten_sized(x, n):
    x[0] += cuda.local.array(n, float64)[3]


def unwritten_shared(x, n):
    x[0] += cuda.shared.array(64, float64)[3]


@pytest.mark.parametrize("kernel", [unwritten_fixed, unwritten_sized, unwritten_shared])
def test_an_unwritten_array_in_memory_is_read_and_not_cleared(kernel):
    ptx = render(kernel, "void(float64[::1], int64)", "ptx")
    assert re.search(r"ld\.(local\.|shared\.)?b64", ptx) and not NAN_IN_PTX.search(ptx)
    assert not re.search(r"st\.(local|shared|v\d|b\d)", ptx)
    on_cpu = render(kernel, "void(float64[::1], int64)", "llvm", target="cpu")
    assert not re.search(r"memset.* 512,|filler", on_cpu)


def test_zeros_that_the_kernel_stores_in_memory_are_kept():
    @cuda.jit
    def kernel(indices, out):
        for repeat in range(len(out)):
            counts = cuda.local.array(200, int32)
            counts[:] = 0
            for index in indices:
                counts[index] += 1
            out[repeat] = counts[indices[0]]

    out = np.zeros(3)
    kernel[1, 1](np.array([7, 150, 7]), out)
    assert out.tolist() == [2, 2, 2]
