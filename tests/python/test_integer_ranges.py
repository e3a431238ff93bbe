"""Arithmetic that range analysis makes cheaper is still right, at the edges of its proofs."""

import itertools
import random
import re

import numpy as np
import pytest

from treadle import cuda

narrowing = cuda.jit(narrow_integers=True)


def ptx_of(function, signature):
    return cuda.jit(function).inspect_asm(signature)


def edges(dtype):
    limits = np.iinfo(dtype)
    values = {limits.min, limits.min + 1, -7, -6, -1, 0, 1, 2, 6, 7, limits.max - 1, limits.max}
    return np.array(sorted(value for value in values if value >= limits.min), dtype)


@pytest.mark.parametrize("dividends", [np.int8, np.int32, np.uint32, np.int64])
@pytest.mark.parametrize("divisors", [np.uint8, np.uint32])
def test_floor_division_by_what_is_not_negative(dividends, divisors):
    def kernel(a, b, out):
        for i in range(a.size):
            for j in range(b.size):
                x, y = np.int64(a[i]), np.int64(b[j])
                out[i, j] = x // y, x % y, ~x // y, ~x % y, x // 7, x % 7

    a, b = edges(dividends), edges(divisors)
    out = np.ones((a.size, b.size, 6), np.int64)
    narrowing(kernel)[1, 1](a, b, out)
    for (i, x), (j, y) in itertools.product(enumerate(a.tolist()), enumerate(b.tolist())):
        by_y = [*divmod(x, y), *divmod(~x, y)] if y else [0] * 4
        assert out[i, j].tolist() == [*by_y, *divmod(x, 7)]


@pytest.mark.parametrize("dividends", [np.uint16, np.int32, np.uint32])
def test_floor_division_of_32_bits_by_64(dividends):
    def kernel(a, b, out):
        for i in range(a.size):
            for j in range(b.size):
                x, y = max(np.int64(a[i]), 0), max(b[j], 1)
                out[i, j] = divmod(x, y)

    a, b = edges(dividends), np.array([1, 7, 2**31, 2**32 - 2, 2**32 - 1, 2**32, 2**32 + 7, 2**62])
    found, expected = np.ones((2, a.size, b.size, 2), np.int64)
    kernel(a, b, expected)
    narrowing(kernel)[1, 1](a, b, found)
    assert found.tolist() == expected.tolist()


def test_maxima_of_sums_that_pass_32_bits():
    def kernel(a, small, out):
        for i in range(a.size):
            for j in range(a.size):
                for k in range(small.size):
                    x, y, c = np.int64(a[i]), np.int64(a[j]), np.int64(small[k])
                    out[i, j, k] = max(0, x + c, y - 1), max(x - c, c + y, 3), max(x + 1, y, 0)

    a, small = edges(np.int32), edges(np.int8)
    found, expected = np.zeros((2, a.size, a.size, small.size, 3), np.int64)
    kernel(a, small, expected)
    narrowing(kernel)[1, 1](a, small, found)
    assert found.tolist() == expected.tolist()
    assert "max.s64" not in ptx_of(kernel, "(i4[::1], i1[::1], i8[:, :, :, ::1])")


def test_a_periodic_index_is_divided_in_32_bits():
    def kernel(a, out):
        i = cuda.grid(1)
        if i < a.size:
            out[i] = a[(i - 1 + a.size) % a.size]

    assert not re.search(r"(div|rem)\.[su]64", ptx_of(kernel, "(f4[::1], f4[::1])"))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_loaded_indices_count_from_the_end(dtype):
    @narrowing
    def kernel(a, indices, out):
        i = cuda.grid(1)
        out[i] = a[indices[i], indices[i] // 2]

    a, indices = np.arange(15).reshape(5, 3), np.arange(-5, 5, dtype=dtype)
    out = np.zeros(10, np.int64)
    kernel[1, 10](a, indices, out)
    assert out.tolist() == a[indices, indices // 2].tolist()


def test_sums_of_arguments_and_extents_near_32_bits():
    @narrowing
    def kernel(empty, r, out):
        n = empty.shape[1]
        out[0], out[1], out[2] = n + n + r + r + 3, -n - r - r - r - 4, (n + r) * 2 > r

    out = np.zeros(3, np.int64)
    for n, r in [(2**29 - 1, 2**29 - 1), (2**29, 5), (2**31 - 1, 2**29), (3, 2**31 - 1), (3, 4)]:
        kernel[1, 1](np.empty((0, n), np.int8), r, out)
        assert out.tolist() == [2 * n + 2 * r + 3, -n - 3 * r - 4, True]


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_a_step_may_pass_the_end_of_the_type(dtype):
    @narrowing
    def kernel(bounds, out):
        for row in range(len(bounds)):
            for _ in range(bounds[row, 0], bounds[row, 1], bounds[row, 2]):
                out[row] += 1

    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    rows = [(high - 50, high - gap, 7) for gap in range(10)]
    rows += [(low + 50, low + gap, -7) for gap in range(10) if low]
    out = np.zeros(len(rows), np.int64)
    kernel[1, 1](np.array(rows, dtype), out)
    assert out.tolist() == [len(range(*row)) for row in rows]


def test_a_loop_with_a_step_is_unrolled():
    def kernel(x, out):
        total = np.float32(0)
        for j in range(cuda.laneid, x.size, 32):
            total += x[j]
        out[cuda.laneid] = total

    assert ptx_of(kernel, "(f4[::1], f4[::1])").count("ld.global") >= 4


@pytest.mark.parametrize("step", [1, 3])
def test_a_loop_with_a_barrier_is_unrolled(step):
    def kernel(x, out):
        ring, t = cuda.shared.array(4, np.int32), cuda.threadIdx.x
        for j in range(0, x.size, step):
            ring[t] = out[t] + x[j]
            cuda.syncthreads()
            out[t] = ring[t ^ 1] * 2
            cuda.syncthreads()

    assert ptx_of(kernel, "(i4[::1], i4[::1])").count("bar.sync") == 10
    compiled = narrowing(kernel)
    for size in range(15):
        x, found, expected = (
            np.arange(size, dtype=np.int32),
            np.int32([1, 2, 3, 4]),
            np.arange(1, 5),
        )
        compiled[1, 4](x, found)
        for value in x[::step]:
            expected = (expected + value)[[1, 0, 3, 2]] * 2
        assert found.tolist() == expected.tolist()


def test_related_values_need_no_wraparound():
    def kernel(x, taps, out):
        i, r = cuda.grid(1), taps.size // 2
        if r <= i < x.size:
            for k in range(-r, r + 1):
                out[i] += taps[k + r] * x[i - k]

    assert "min.u32" not in ptx_of(kernel, "(f4[::1], f4[::1], f4[::1])")


def related_program(seed):
    """Nested loops and guards whose sums are near zero, where a proof that is off by one shows."""
    rng, names = random.Random(seed), ["a", "b"]

    def term():
        x, y = rng.choices(names, k=2)
        forms = [x, x, x, f"{x} - {y}", f"{x} + {y}", f"-{x}", f"2 * {x}", f"min({x}, {y})"]
        forms += [f"max({x}, {y})", f"{x} % (b + 1)", f"{x} // 2"]
        return f"({rng.choice(forms)} + {rng.choice([-1, 0, 0, 1])})"

    lines = ["def kernel(out, a, b):"]
    for depth, name in enumerate("ijk", start=1):
        step = rng.choice([1, 1, 2, -1])
        lines.append(" " * (2 * depth - 1) + f"for {name} in range({term()}, {term()}, {step}):")
        names.append(name)
        relation = rng.choice(["<", "<=", ">", ">=", "!="])
        lines.append(" " * 2 * depth + f"if {name} {relation} {rng.choice(names[:-1])}:")
        for x, y in itertools.permutations(names, 2):
            if name in (x, y):
                sums = [f"{x} - {y} - {rng.randrange(3)}", f"{x} + {y}", f"{term()} - {x}"]
                lines.append(" " * (2 * depth + 1) + f"out[{rng.choice(sums)}] += 1")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(12))
def test_indices_in_related_loops(seed):
    exec(source := related_program(seed), namespace := {})
    kernel = narrowing(namespace["kernel"])
    for a, b in itertools.product(range(5), repeat=2):
        found, expected = np.zeros((2, 301), np.int32)
        namespace["kernel"](expected, a, b)
        kernel[1, 1](found, a, b)
        assert found.tolist() == expected.tolist(), source


def leaving_program(seed):
    """A loop over loaded bounds with several ways out, and later code that reads its variables."""
    rng = random.Random(seed)
    head, step = rng.choice(
        [
            ("for i in range(bounds[0], bounds[1]):", "j += 1"),
            ("while i < bounds[1] and j < bounds[3]:", "i, j = i + 1, j + a[i] % 2"),
            ("while i < bounds[1] or j < bounds[3]:", "i, j = i + 1, j + 2"),
        ]
    )
    ways_out = ["break", "total -= i; break", "out[1] = total + j; return", "j = total % 5; break"]
    body = [f"if a[{rng.choice('ij')}] == {rng.randrange(9)}: {rng.choice(ways_out)}" for _ in "ab"]
    body = [*rng.sample([*body, "total += a[i] * a[j]"], 3), step]
    loop = [head, *(" " + line for line in body), *rng.choice([[], ["else:", " total += 100"]])]
    around = rng.choice(["if True:", "if bounds[0] != bounds[2]:", "for _ in range(a[0] % 3 + 1):"])
    lines = ["i, j, total = bounds[0], bounds[2], 0", around, *(" " + line for line in loop)]
    return "\n ".join(["def kernel(a, bounds, out):", *lines, "out[0] = total + 7 * i + 11 * j"])


@pytest.mark.parametrize("seed", range(24))
def test_loops_with_several_exits(seed):
    exec(source := leaving_program(seed), namespace := {})
    kernel, rng = narrowing(namespace["kernel"]), np.random.default_rng(seed)
    for _ in range(30):
        a, bounds = rng.integers(0, 9, 200), rng.integers([-3, 0, -3, 0], [4, 9, 4, 9])
        found, expected = np.zeros((2, 2), np.int64)
        namespace["kernel"](a, bounds, expected)
        kernel[1, 1](a, bounds, found)
        assert found.tolist() == expected.tolist(), source


def test_squares_of_a_counter_on_both_sides_of_32_bits():
    def kernel(rows, out):
        for r in range(len(rows)):
            start, stop, y, z = rows[r]
            total = 0
            for x in range(start, stop):
                total += (x - y) * (x - y) + (y - z) * (y - z) + (z - x) * (z - x)
            out[r] = total

    sizes = [sign * size for sign in (1, -1) for size in (3, 2**13, 2**13 + 3, 2**15, 2**29)]
    rows = np.array([(x, x + 3, y, z) for x, y, z in itertools.product(sizes, repeat=3)])
    found, expected = np.zeros((2, len(rows)), np.int64)
    kernel(rows, expected)
    narrowing(kernel)[1, 1](rows, found)
    assert found.tolist() == expected.tolist()


def test_the_loads_of_a_window_share_an_address():
    def kernel(a, r, out):
        x, total = cuda.grid(1), np.float32(0)
        if 0 <= r <= x < a.size - r:
            for i in range(x - r, x + r + 1):
                total += a[i]
            out[x] = total

    assert re.search(r"ld\.global.*\+-?(8|12)\]", ptx_of(kernel, "(f4[::1], i4, f4[::1])"))


def test_a_counter_that_no_loop_bounds_keeps_its_sign():
    def kernel(out, start):
        n, d = np.uint32(out[0]), 2
        while d * d <= n and n % d:
            d += 1
        out[0] = d
        for _ in range(out[1]):
            start += 1
        out[1] = start < 0

    out = np.array([101 * 103, 3])
    narrowing(kernel)[1, 1](out, 2**63 - 2)
    assert out.tolist() == [101, 1]
    assert "rem.s64" not in ptx_of(kernel, "(i8[::1], i8)")
