"""The host's cost of one small launch, beside CuPy's RawKernel. Needs a GPU and CuPy."""

import importlib.util
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import cupy
import numpy as np

from treadle import cuda

LAUNCHES, ROUNDS, THREADS = 100, 301, 32
SOURCE = """
extern "C" __global__ void saxpy(float a, const float *x, float *y, long long n) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""


@cuda.jit
def saxpy(a, x, y):
    i = cuda.grid(1)
    if i < y.size:
        y[i] += a * x[i]


def contenders():
    """For each name, its array and a function that launches with a factor some number of times."""

    def ours(x):
        def launch(a, times):
            for _ in range(times):
                saxpy[1, THREADS](a, x, x)

        return x, launch

    def raw(x):
        kernel = cupy.RawKernel(SOURCE, "saxpy")

        def launch(a, times):
            for _ in range(times):
                kernel((1,), (THREADS,), (a, x, x, THREADS))

        return x, launch

    ones = np.ones(THREADS, np.float32)
    yield "CuPy RawKernel", raw(cupy.array(ones))
    yield "treadle, own arrays", ours(cuda.to_device(ones))
    yield "treadle, CuPy arrays", ours(cupy.array(ones))
    if importlib.util.find_spec("torch"):
        import torch

        yield "treadle, PyTorch tensors", ours(torch.tensor(ones, device="cuda"))


def from_c():
    """The time of the driver's own call, in a C loop."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("launch_floor.cu"), Path(folder, "floor")
        subprocess.run(["nvcc", "-O2", "-arch=native", source, "-lcuda", "-o", program], check=True)
        return float(subprocess.check_output([program, str(LAUNCHES), str(ROUNDS)]))


def main():
    cases = dict(contenders())
    for name, (x, launch) in cases.items():
        launch(np.float32(1), 2)
        assert list(cuda.as_cuda_array(x)) == [4] * THREADS, f"{name} gave a wrong result"
    times = {name: [] for name in cases}
    # The driver's own cost drifts, so the cases take short turns in a random order.
    for _ in range(ROUNDS):
        cuda.synchronize()
        for name, (_, launch) in random.sample(list(cases.items()), len(cases)):
            start = time.perf_counter()
            launch(np.float32(0), LAUNCHES)
            times[name].append((time.perf_counter() - start) / LAUNCHES * 1e6)
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    if shutil.which("nvcc"):
        medians["cuLaunchKernel from C"] = from_c()
    print(f"{cuda.get_current_device().name}: median of {ROUNDS} rounds of {LAUNCHES} launches")
    for name, median in medians.items():
        print(f"{name:26} {median:6.2f} µs  {median / medians['CuPy RawKernel']:.2f}x RawKernel")


if __name__ == "__main__":
    main()
