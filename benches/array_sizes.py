"""Times array expressions, spilling, large frames and sorts on a GPU, against what they replace."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import cupy as cp
import harness
import numpy as np
from run_time_sizes import median_filter, our_median

from treadle import cuda, float32

THREADS, BLOCK, STEPS = 1 << 20, 256, 64
DT, RATE = float32(0.01), float32(0.5)
ONE, TWO = float32(1), float32(2)

device = cuda.jit(device=True)


@device
def slope(y: Any) -> Any:
    return RATE * y * (ONE - y)


@device
def midpoint_steps(y: Any) -> Any:
    """Integrates the logistic equation, for a number or for an array."""
    for _ in range(STEPS):
        middle = y + DT / TWO * (RATE * y * (ONE - y))
        y = y + DT * (RATE * middle * (ONE - middle))
    return y


@device
def first_three(row: Any) -> Any:
    vector = cuda.local.array(3, float32)
    for k in range(3):
        vector[k] = row[k]
    return vector


@cuda.jit
def ode_scalars(start: Any, out: Any) -> None:
    i = cuda.grid(1)
    a, b, c = start[i, 0], start[i, 1], start[i, 2]
    for _ in range(STEPS):
        p, q, r = a + DT / TWO * slope(a), b + DT / TWO * slope(b), c + DT / TWO * slope(c)
        a, b, c = a + DT * slope(p), b + DT * slope(q), c + DT * slope(r)
    out[i, 0], out[i, 1], out[i, 2] = a, b, c


@cuda.jit
def ode_constant(start: Any, out: Any) -> None:
    i = cuda.grid(1)
    out[i] = midpoint_steps(first_three(start[i]))


@cuda.jit
def ode_loops(start: Any, out: Any) -> None:
    i, n = cuda.grid(1), start.shape[1]
    y, middle = start[i].copy(), cuda.local.array(n, float32)
    for _ in range(STEPS):
        for k in range(n):
            middle[k] = y[k] + DT / TWO * slope(y[k])
        for k in range(n):
            y[k] = y[k] + DT * slope(middle[k])
    out[i] = y


@cuda.jit
def ode_run_time(start: Any, out: Any) -> None:
    i = cuda.grid(1)
    out[i] = midpoint_steps(start[i].copy())


@device
def bounce(position: Any) -> Any:
    """Follows a ray round the inside of the unit sphere."""
    direction = ONE - position
    for _ in range(STEPS):
        position = position + direction
        position = position * (ONE / math.sqrt((position * position).sum()))
        direction = direction - TWO * (direction * position).sum() * position
    return position


@cuda.jit
def ray_scalars(start: Any, out: Any) -> None:
    i = cuda.grid(1)
    x, y, z = start[i, 0], start[i, 1], start[i, 2]
    u, v, w = ONE - x, ONE - y, ONE - z
    for _ in range(STEPS):
        x, y, z = x + u, y + v, z + w
        scale = ONE / math.sqrt(x * x + y * y + z * z)
        x, y, z = x * scale, y * scale, z * scale
        twice = TWO * (u * x + v * y + w * z)
        u, v, w = u - twice * x, v - twice * y, w - twice * z
    out[i, 0], out[i, 1], out[i, 2] = x, y, z


@cuda.jit
def ray_constant(start: Any, out: Any) -> None:
    i = cuda.grid(1)
    out[i] = bounce(first_three(start[i]))


@device
def dot(a: Any, b: Any) -> Any:
    total = float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@cuda.jit
def ray_loops(start: Any, out: Any) -> None:
    i, n = cuda.grid(1), start.shape[1]
    position, direction = start[i].copy(), cuda.local.array(n, float32)
    for k in range(n):
        direction[k] = ONE - position[k]
    for _ in range(STEPS):
        for k in range(n):
            position[k] += direction[k]
        scale = ONE / math.sqrt(dot(position, position))
        for k in range(n):
            position[k] *= scale
        twice = TWO * dot(direction, position)
        for k in range(n):
            direction[k] -= twice * position[k]
    out[i] = position


@cuda.jit
def ray_run_time(start: Any, out: Any) -> None:
    i = cuda.grid(1)
    out[i] = bounce(start[i].copy())


@cuda.jit
def median_bounded(x: Any, widths: Any, most: int, out: Any) -> None:
    i = cuda.grid(1)
    out[i] = our_median(x, i, cuda.local.array(widths[i], float32, max_shape=most))


@cuda.jit
def median_unbounded(x: Any, widths: Any, most: int, out: Any) -> None:
    i = cuda.grid(1)
    out[i] = our_median(x, i, cuda.local.array(widths[i], float32))


@device
def sweep(items: Any, n: int, seed: int) -> Any:
    """Writes `n` elements, and reads them back twice."""
    for k in range(n):
        items[k] = seed + k
    for k in range(1, n):
        items[k] += items[k - 1] * RATE
    total = float32(0)
    for k in range(n):
        total += items[n - 1 - k]
    return total


@cuda.jit
def sweep_frame(size: int, used: int, out: Any) -> None:
    i = cuda.grid(1)
    out[i] = sweep(cuda.local.array(size, float32), used, i)


@cuda.jit
def sweep_heap(size: Any, used: int, out: Any) -> None:
    i = cuda.grid(1)
    out[i] = sweep(cuda.local.array(size[0], float32), used, i)


@cuda.jit
def median_of_slice(x: Any, width: int, out: Any) -> None:
    i = cuda.grid(1)
    out[i] = np.median(x[i : i + width])


def median_of_constant(width: int) -> Any:
    @cuda.jit
    def kernel(x: Any, out: Any) -> None:
        i, window = cuda.grid(1), cuda.local.array(width, float32)
        for k in range(width):
            window[k] = x[i + k]
        out[i] = np.median(window)

    return kernel


def compare(label: str, out: Any, launches: Mapping[str, Any], rtol: float = 0) -> None:
    """Checks that nearly all threads agree with the first launch, and prints the times."""
    results = []
    for launch in launches.values():
        out.fill(0)
        launch()
        cuda.synchronize()
        results.append(out.copy())
        assert cp.isclose(out, results[0], rtol=rtol, atol=rtol).mean() > 0.9, label
    times = harness.time_on_gpu(launches, repeats=2)
    harness.report({label: times}, next(iter(launches)), with_mean=False)


def main() -> None:
    print(f"Local arrays on {harness.gpu_name()}")
    random, own = cp.random.default_rng(0).random, cuda.as_cuda_array
    shape = (THREADS // BLOCK, BLOCK)
    pairs = [
        ("ODE, constant 3", 3, ode_scalars, ode_constant),
        ("ODE, run-time 3", 3, ode_loops, ode_run_time),
        ("ODE, run-time 16", 16, ode_loops, ode_run_time),
        ("ray, constant 3", 3, ray_scalars, ray_constant),
        ("ray, run-time 3", 3, ray_loops, ray_run_time),
        ("ray, run-time 16", 16, ray_loops, ray_run_time),
    ]
    for label, n, by_hand, expressions in pairs:
        start, out = random((THREADS, n), cp.float32), cp.zeros((THREADS, n), cp.float32)
        kernels = {"by hand": by_hand, "expressions": expressions}
        launches = {name: partial(k[shape], own(start), own(out)) for name, k in kernels.items()}
        compare(label, out, launches, rtol=1e-2)

    x, out = random(THREADS + 1000, cp.float32), cp.zeros(THREADS, cp.float32)
    for width in (9, 49):
        widths = cp.full(THREADS, width)
        kernels = {"max_shape": median_bounded, "can spill": median_unbounded}
        arguments = (own(x), own(widths), 256, own(out))
        launches = {name: partial(k[shape], *arguments) for name, k in kernels.items()}
        compare(f"median of {width}", out, launches)

    for width in (9, 49, 81):
        launches = {
            "insertion": partial(median_filter[shape], own(x), width, own(out)),
            "run-time": partial(median_of_slice[shape], own(x), width, own(out)),
            "constant": partial(median_of_constant(width)[shape], own(x), own(out)),
        }
        compare(f"np.median of {width}", out, launches)

    for used in (300, 4000):
        launches = {
            "stack": partial(sweep_frame[shape], used, used, own(out)),
            "scratch": partial(sweep_frame[shape], 4200, used, own(out)),
            "heap": partial(sweep_heap[shape], own(cp.array([used])), used, own(out)),
        }
        compare(f"sweep of {used}", out, launches)


if __name__ == "__main__":
    main()
