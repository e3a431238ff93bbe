"""The kernels that the benchmarks time compute what NumPy does, at small sizes."""

import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view as windows

sys.path.insert(0, str(Path(__file__).parents[2] / "benches"))
import workloads  # noqa: E402
from workloads import applied, finance  # noqa: E402

# Each reference takes a kernel's arguments, and gives what its last array should become.


def lattice_boltzmann(src, dst, omega):
    cx, cy, w = (each[:, None, None] for each in (applied.CX, applied.CY, applied.W))
    f = np.stack([np.roll(src[q], (applied.CY[q], applied.CX[q]), (0, 1)) for q in range(9)])
    rho = f.sum(0)
    ux, uy = (cx * f).sum(0) / rho, (cy * f).sum(0) / rho
    cu = 3 * (cx * ux + cy * uy)
    return f + omega * (w * rho * (1 + cu + cu**2 / 2 - 1.5 * (ux**2 + uy**2)) - f)


def softmax_rows(x, out):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def convolve(image, weights, out):
    return (windows(np.pad(image, 3), (7, 7)) * weights).sum((2, 3))


def nearest_centre(points, centres, labels):
    return ((points[:, None] - centres) ** 2).sum(2).argmin(1)


def grey(rgb, out):
    return rgb @ [77, 150, 29] >> 8


def time_warp(cost, table):
    for i, j in np.ndindex(cost.shape[1:]):
        before = table[:, [i, i + 1, i], [j, j, j + 1]]
        table[:, i + 1, j + 1] = cost[:, i, j] + before.min(1)
    return table


def rows(offsets, values):
    return np.split(values, offsets[1:-1])


def expand_frontier(offsets, neighbours, level, depth, reached):
    found = neighbours[np.repeat(level == depth, np.diff(offsets))]
    reached[found[level[found] > depth]] = 1
    return reached


def page_rank(offsets, sources, degree, rank, damping, out):
    totals = np.array([row.sum() for row in rows(offsets, (rank / degree)[sources])])
    return (1 - damping) / rank.size + damping * totals


def count_triangles(offsets, neighbours, counts):
    lists = rows(offsets, neighbours)
    times = np.array([np.bincount(row, minlength=counts.size) for row in lists])
    return [np.minimum(times[v], times[row]).sum() for v, row in enumerate(lists)]


def shortest_paths(distance, out):
    return np.minimum(distance, (distance[:, :, None] + distance).min(1))


def lennard_jones(position, neighbours, counts, box, force):
    d = position - position[neighbours]
    d -= box * np.round(d / box)
    r2 = 0.01 + (d**2).sum(2)
    counted = (np.arange(len(neighbours))[:, None] < counts) & (r2 < 6.25)
    return ((counted * 24 * r2**-4 * (2 * r2**-3 - 1))[..., None] * d).sum(0)


def interpolate(at, y, x):
    (i, v), (j, u) = np.divmod(y, 1), np.divmod(x, 1)
    i, j = i.astype(int), j.astype(int)
    upper, lower = ((1 - u) * at(row, j) + u * at(row, j + 1) for row in (i, i + 1))
    return (1 - v) * upper + v * lower


def gather_field(x, y, field, out):
    return interpolate(lambda i, j: field[i % len(field), j % len(field)], y, x)


def smoothed_density(x, y, cell_of, starts, side, density):
    return (np.maximum(1 - (x[:, None] - x) ** 2 - (y[:, None] - y) ** 2, 0) ** 3).sum(1)


def ising_sweep(spins, others, noise, beta, is_black, out):
    is_odd = np.arange(len(spins))[:, None] % 2 == 1
    beside = np.where(is_odd == is_black, np.roll(others, -1, 1), np.roll(others, 1, 1))
    around = np.roll(others, 1, 0) + np.roll(others, -1, 0) + others + beside
    return np.where(noise < np.exp(-2 * beta * around * spins), -spins, spins)


def rotate_image(image, cosine, sine, out):
    last, middle = len(image) - 1, len(image) // 2
    dy, dx = np.indices(image.shape[:2])[..., None] - middle
    y, x = sine * dx + cosine * dy + middle, cosine * dx - sine * dy + middle
    return interpolate(lambda i, j: image[i.clip(0, last), j.clip(0, last), range(3)], y, x)


def bilateral_filter(image, radius, falloff, out):
    side = 2 * radius + 1
    near = windows(np.pad(image, radius, "edge"), (side, side))
    distance = ((np.indices((side, side)) - radius) ** 2).sum(0) * falloff
    weights = np.exp(-distance - (near - image[..., None, None]) ** 2)
    return (weights * near).sum((2, 3)) / weights.sum((2, 3))


def match_blocks(left, right, radius, disparities, out):
    differences = [abs(left.astype(int) - np.roll(right, d, 1)) for d in range(disparities)]
    costs = windows(differences, (2 * radius + 1,) * 2, (1, 2)).sum((3, 4))
    out[radius:-radius, radius + disparities : -radius] = costs.argmin(0)[:, disparities:]
    return out


def back_project(sinogram, cosines, sines, out):
    y, x = np.indices(out.shape) - len(out) // 2
    places = np.arange(sinogram.shape[1]) - sinogram.shape[1] // 2
    views = zip(sinogram, cosines, sines, strict=True)
    return sum(np.interp(x * c + y * s, places, row, right=0) for row, c, s in views)


def max_pool(x, size, stride, out):
    return windows(x, (size, size), (2, 3))[:, :, ::stride, ::stride].max((4, 5))


def asian_option(state, steps, drift, volatility, payoff):
    draws = []
    for _ in range(2 * steps):
        state ^= state << 13
        state ^= state >> 17
        state ^= state << 5
        draws.append((state >> 8) / 2**24)
    u, turns = np.array(draws[::2]) + 2**-24, np.array(draws[1::2])
    normal = np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * turns)
    return np.maximum(100 * np.exp((drift + volatility * normal).cumsum(0)).mean(0) - 100, 0)


def binomial_tree(spot, strike, up, p, out):
    moves = 2 * np.arange(finance.NODES)[:, None] - finance.STEPS
    values = np.maximum(spot * np.exp(up * moves) - strike, 0)
    while len(values) > 1:
        values = p * values[1:] + (1 - p) * values[:-1]
    return values[0]


def solve_tridiagonal(lower, diagonal, upper, right, scratch, x):
    outer = np.diag(lower[1:], -1) + np.diag(upper[:-1], 1)
    systems = zip(diagonal.T, right.T, strict=True)
    return np.transpose([np.linalg.solve(outer + np.diag(d), b) for d, b in systems])


def rolling_deviation(prices, window, out):
    out[:, window - 1 :] = windows(prices, window, 1).std(2)
    return out


def count_kmers(bases, k, counts):
    codes = windows(bases, k) @ 4 ** np.arange(k)[::-1]
    return np.bincount(codes % counts.size, minlength=counts.size)


def smith_waterman(reads, reference, scores):
    table = np.zeros((reference.size + 1, reads.shape[1] + 1, len(reads)), int)
    for i, j in np.ndindex(reference.size, reads.shape[1]):
        matched = table[i, j] + np.where(reads[:, j] == reference[i], 2, -1)
        table[i + 1, j + 1] = np.max([matched, table[i, j + 1] - 1, table[i + 1, j] - 1], 0).clip(0)
    return table.max((0, 1))


def find_positions(keys, queries, out):
    return np.searchsorted(keys, queries)


def mark_primes(start, out):
    n = start + np.arange(out.size)
    return (n[:, None] % np.arange(1, n[-1] + 1) == 0).sum(1) == 2


def fft_rows(x, twiddles, out):
    return np.fft.fft(x)


def fir_filter(x, taps, out):
    return np.convolve(x, taps)[: x.size]


def acoustic_wave(now, before, speed, weights, after):
    shifts = [(d, axis) for d in range(-4, 5) if d for axis in range(3)]
    total = weights[0] * now + sum(weights[abs(d)] * np.roll(now, d, axis) for d, axis in shifts)
    inner = (slice(4, -4),) * 3
    after[inner] = (2 * now - before + speed * total)[inner]
    return after


def trace_spheres(spheres, depth):
    (h, w), (y, x) = depth.shape, np.indices(depth.shape)
    rays = np.stack([x / w, y / h, np.ones((h, w))], 2)
    along = rays / np.linalg.norm(rays, axis=2, keepdims=True) @ spheres[:, :3].T
    inside = spheres[:, 3] ** 2 - (spheres[:, :3] ** 2).sum(1) + along**2
    t = along - np.sqrt(abs(inside))
    return np.where((inside > 0) & (t > 0), t, 100).min(2)


def march_volume(volume, step, image):
    n, (y, x) = len(volume), np.indices(image.shape) * len(volume) / len(image)
    i = np.arange(n)[:, None, None]
    j, k = (y + i / 8).astype(int), (x + i / 4).astype(int)
    return 1 - (1 - np.pad(volume, (0, n))[i, j, k] / 16384).prod(0)


def query_boxes(boxes, children, points, hits):
    low, high = boxes[children[:, 0] < 0].T[..., None]
    return ((low <= points) & (points <= high)).sum(0)


# The classic kernels have their own tests.
WORKLOADS = [each for each in workloads.find() if each.field != "classic"]


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda each: each.name)
def test_a_kernel_agrees_with_numpy(workload):
    launch, fresh = (workload.launch(workloads.Inputs(np)) for _ in range(2))
    kernel = getattr(sys.modules[workload.launch.__module__], workload.name)
    kernel[launch.grid, launch.block](*launch.arguments)
    found = [each for each in launch.arguments if isinstance(each, np.ndarray)][-1]
    expected = np.asarray(globals()[workload.name](*fresh.arguments))
    assert np.linalg.norm(found - expected) <= launch.tolerance * np.linalg.norm(expected)
    assert expected.any()
