"""Compiling and launching a kernel of dual numbers, with their extension loaded or linked.

Run it once for each package, and compare: `treadle_dual_numbers` is the plugin, from
`make plugins`, and `treadle_dual` has the crate linked, from `make test-examples`.
"""

import importlib
import math
import os
import statistics
import sys
import time
import timeit

import numpy as np

os.environ["TREADLE_CACHE"] = "0"
package = importlib.import_module(sys.argv[1])
cuda = importlib.import_module("treadle.cuda")
Dual = package.Dual


def newton(guesses, scale):
    i = cuda.grid(1)
    x = guesses[i]
    for _ in range(20):
        at = Dual(x.value, 1)
        y = scale * at * math.exp(-at) + math.sin(at) / (2 + at * at) - math.sqrt(at) * 0.2
        x = at - y.value / y.slope
    guesses[i] = x


def scaled(xs, scale):
    xs[0] = scale * 2


def compile_time(scale: np.void, guesses: object) -> float:
    start = time.process_time()
    cuda.jit(newton)[1, 1](guesses, scale)
    cuda.synchronize()
    return time.process_time() - start


def main() -> None:
    guesses = cuda.to_device(np.array([(0.5, 0)], package.dual64))
    scale = np.array((1, 0), package.dual64)[()]
    times = [compile_time(scale, guesses) for _ in range(41)]
    print(f"compile and first launch: {1e3 * statistics.median(times[1:]):.2f} ms of CPU time")
    launch = cuda.jit(scaled)[1, 1]
    launch(guesses, scale)
    best = min(timeit.repeat(lambda: launch(guesses, scale), number=200, repeat=100))
    print(f"repeated launch: {1e6 * best / 200:.2f} µs")


if __name__ == "__main__":
    main()
