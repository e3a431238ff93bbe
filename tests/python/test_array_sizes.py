"""Local arrays past every small limit: shapes through loops, the heap, and large frames."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treadle import cuda, float64, int8, int32, int64

ON_A_GPU = cuda.get_current_device().is_gpu
CHECKED = os.environ.get("TREADLE_CHECK") == "1"


def euler(y0, out):
    y = y0.copy()
    for _ in range(5):
        y = y - 0.05 * y
    out[:] = y


def ping_pong(y0, out):
    a, b = y0.copy(), np.empty_like(y0)
    for _ in range(5):
        b[:] = a * 2
        a, b = b, a
    out[:] = a


def enumerated_prefixes(y0, out):
    for i, x in enumerate(y0):
        out[i] = (y0[:i] * x).sum()


def counted_prefixes(y0, out):
    i = 0
    while i < len(y0):
        out[i] = y0[:i].copy().sum()
        i += 1


def zipped_prefixes(y0, out):
    for i, (x, _) in enumerate(zip(y0, out), 1):  # noqa: B905
        out[i - 1] = np.full(i, x).sum()


def swapped_lengths(y0, out):
    a, b = y0.copy(), y0[:7].copy()
    for _ in range(4):
        a, b = b * 2, a + 1
    out[:] = a


def branches(y0, out):
    y = y0 * 1
    for x in y0[:6]:
        if x > 2:
            y = y + out
        elif x > 0:
            y = -y
    out[:] = y


FIXED_BY_ARGUMENTS = [euler, ping_pong, enumerated_prefixes, counted_prefixes, zipped_prefixes]


@pytest.mark.parametrize("function", [*FIXED_BY_ARGUMENTS, swapped_lengths, branches])
def test_arrays_whose_size_the_arguments_fix(function):
    kernel = cuda.jit(function)
    for n in (200, 0, 1, 3000):
        y0, got, want = np.arange(float(n)), np.zeros(n), np.zeros(n)
        function(y0, want)
        kernel[1, 1](y0, got)
        assert np.allclose(got, want)
    assert not [remark for remark in kernel.report().remarks if "heap" in remark.message]


def test_copy_can_be_viewed_whatever_was_made_before():
    @cuda.jit
    def kernel(x, out):
        head, whole = x[:3].copy(), x.copy()
        out[0] = whole.view(np.uint32)[0] + head[0]

    out = np.zeros(1)
    kernel[1, 1](np.ones(8, np.uint8), out)
    assert out[0] == 0x01010102


def test_arrays_share_memory_only_if_they_are_never_live_together():
    @cuda.jit
    def kernel(x, out):
        kept = x.copy()
        first = x + 1
        out[:] = first
        second = x + 2
        out += second
        out += kept

    x, out = np.arange(100.0), np.zeros(100)
    kernel[1, 1](x, out)
    assert_array_equal(out, 3 * x + 3)
    plan = kernel.launch_plan(1, 1, x, out)
    assert len(plan.arrays) == 3 and plan.local_bytes == 1600


def test_large_constant_arrays_share_memory_too():
    @cuda.jit(device=True)
    def step(y):
        doubled = 2 * y
        return doubled - y + 1

    @cuda.jit
    def kernel(out):
        kept = np.ones(500)
        out[:] = step(step(step(step(step(step(kept)))))) + kept

    out = np.zeros(500)
    kernel[1, 1](out)
    assert_array_equal(out, 8)
    assert CHECKED or kernel.launch_plan(1, 1, out).local_bytes <= 4 * 4000


# The heap


@cuda.jit
def middles(offsets, values, out):
    row = cuda.grid(1)
    items = values[offsets[row] : offsets[row + 1]]
    backwards = cuda.local.array(len(items), items.dtype)
    backwards[:] = items[::-1]
    out[row] = backwards[len(items) // 2]


def check_middles(launch, lengths):
    offsets = np.concatenate([[0], lengths.cumsum()])
    values, out = np.arange(float(offsets[-1])), np.zeros(len(lengths))
    launch[len(lengths) // 32, 32](offsets, values, out)
    assert_array_equal(out, offsets[1:] - 1 - lengths // 2)


def test_local_array_sized_by_data_has_no_small_limit():
    check_middles(middles, np.array([3] * 62 + [50_000, 700]))


def test_every_thread_spills():
    rows = 1 << 16 if ON_A_GPU else 256
    for seed in range(2):
        check_middles(middles, np.random.default_rng(seed).integers(120, 700, rows))


def test_the_report_points_at_an_array_that_can_spill():
    check_middles(middles, np.full(32, 2))
    (remark,) = middles.report().remarks
    assert "'backwards'" in remark.message and "max_shape" in remark.message
    assert "cuda.local.array(len(items)" in remark.source


def test_an_array_that_grows_keeps_its_contents():
    @cuda.jit
    def kernel(counts, out):
        t = cuda.grid(1)
        items, length = np.empty(counts[0] + 1, int64), 0
        for k in range(counts[t]):
            if length == len(items):
                larger = np.empty(2 * length, int64)
                larger[:length] = items
                items = larger
            items[length] = k + t
            length += 1
        cuda.syncthreads()
        out[t] = items[:length].sum()

    counts, out = np.arange(64) * 97, np.zeros(64, np.int64)
    kernel[2, 32](counts, out)
    assert_array_equal(out, counts * (counts - 1) // 2 + counts * np.arange(64))


def test_arrays_of_earlier_iterations_stay_intact_on_the_heap():
    @cuda.jit
    def kernel(sizes, out):
        best = older = old = np.zeros(1, int64)
        for size in sizes:
            new = np.full(size, size)[::-1]
            if len(new) > len(best):
                best = new
            out[1] += older.sum() * 3 + old.sum()
            older, old = old, new
        out[0] = best.sum()

    sizes, out = np.array([300, 900, 5, 400, 400, 129, 128, 600, 2, 700]), np.zeros(2, np.int64)
    kernel[1, 1](sizes, out)
    assert out.tolist() == [900**2, 3 * (sizes[:-2] ** 2).sum() + (sizes[:-1] ** 2).sum()]


@cuda.jit
def touch_ends(sizes, repeats, out):
    t = cuda.grid(1)
    for k in range(repeats):
        items = cuda.local.array(sizes[0] + k, int8)
        items[0], items[-1] = 1, 2
        out[t] += items[sizes[1]] + items[sizes[2]]
        if sizes[3]:
            raise KeyError("while holding memory")


@pytest.mark.parametrize(("blocks", "repeats"), [(1, 400), (400, 1)])
@pytest.mark.alone
def test_the_heap_is_reused(blocks, repeats):
    """Together these arrays are larger than any device."""
    sizes, out = np.array([1 << 29, 0, -1, 0]), np.zeros(blocks)
    if CHECKED:
        sizes[0] = 1 << 20
    # A GPU would run all the blocks at once.
    for start in range(0, blocks, 8):
        touch_ends[min(blocks, 8), 1](sizes, repeats, out[start : start + 8])
    assert_array_equal(out, 3 * repeats)


def test_a_full_heap_raises_and_the_next_launch_works():
    out = np.zeros(1)
    with pytest.raises(MemoryError, match=f"'items'.*needs {1 << 45} bytes.*out of memory"):
        touch_ends[1, 1](np.array([1 << 45, 0, -1, 0]), 1, out)
    with pytest.raises(KeyError):
        touch_ends[1, 1](np.array([5000, 0, -1, 1]), 1, np.zeros(1))
    touch_ends[1, 1](np.array([5000, 0, -1, 0]), 1, out)
    assert out[0] == 3


def test_alignment_and_atomics_on_the_heap():
    @cuda.jit
    def kernel(sizes, out):
        items = cuda.local.array(sizes[0], int32, alignment=512)
        items[:] = 1
        cuda.atomic.add(items, sizes[0] - 1, 5)
        out[0], out[1] = items.sum(), items.ctypes.data % 512

    out = np.zeros(2)
    kernel[1, 1](np.array([1000]), out)
    assert out.tolist() == [1005, 0]


def test_a_bound_that_the_device_has_no_room_for_is_only_a_hint():
    @cuda.jit
    def kernel(sizes, most, out):
        t = cuda.grid(1)
        items = cuda.local.array(sizes[t], float64, max_shape=most)
        items[:] = t
        out[t] = items.sum()

    sizes, out = np.arange(64) * 50, np.zeros(64)
    kernel[2, 32](sizes, 1 << 40, out)
    assert_array_equal(out, sizes * np.arange(64))


def test_a_kernel_that_spills_compiles_ahead_of_time(tmp_path):
    path = tmp_path / "middles.treadle"
    cuda.compile_artifact(middles, "void(int64[::1], float64[::1], float64[::1])").save(path)
    check_middles(cuda.load_artifact(path), np.array([3] * 30 + [5000, 700]))


# Frames past the stack


@cuda.jit(device=True)
def weigh(items):
    return items[0] + items[-1] + items[len(items) // 3]


@pytest.mark.parametrize("block", [1, 20, 50, (8, 4, 3)])
def test_large_frames_of_mixed_types(block):
    @cuda.jit
    def kernel(n, given, out):
        x, y, z = cuda.grid(3)
        t = np.int64(x + cuda.gridsize(3)[0] * (y + cuda.blockDim.y * z))
        small, wide = np.empty(n + 1, int8), np.empty(n, np.complex128)
        real = np.empty(n, float64)
        for k in range(n):
            small[k], wide[k], real[k] = k % 100, complex(t, k), t + k
        small[n] = 7
        either = real if t % 2 else given
        halves = real.view(np.uint32)
        out[t] = weigh(small) + weigh(wide).real + weigh(either) + (halves[-1] >> 30)

    n, threads = 1200, 3 * int(np.prod(block))
    out, t = np.zeros(threads), np.arange(threads)
    kernel[3, block](n, np.ones(5), out)
    assert_allclose(out, 7 + 3 * t + np.where(t % 2, 3 * t + n - 1 + n // 3, 3) + 1)


def test_more_large_frames_than_the_device_could_hold_at_once():
    @cuda.jit
    def kernel(n, out):
        t = cuda.grid(1)
        if t % 5 == 0:
            return
        items = cuda.local.array(n, int32)
        for k in range(4):
            items[(t + k * 1000) % n] = t + k
        for k in range(4):
            out[t] += items[(t + k * 1000) % n]

    threads = 100 * (100_000 if ON_A_GPU else 10)
    out, t = np.zeros(threads, np.int64), np.arange(threads)
    kernel[threads // 100, 100](5000, out)
    assert_array_equal(out, np.where(t % 5, 4 * t + 6, 0))


@cuda.jit(device=True)
def sum_from(items, k):
    if items[0] < 0:
        raise KeyError("negative")
    return 0 if k >= len(items) else items[k] + sum_from(items, k + 1000)


def test_a_recursive_function_uses_large_frames_and_the_heap_and_may_raise():
    @cuda.jit
    def kernel(n, sizes, fill, out):
        framed, spilled = np.empty(n, int64), np.empty(sizes[0], int64)
        framed[::1000], spilled[::1000] = fill, 2 * fill
        out[cuda.grid(1)] = sum_from(framed, 0) + sum_from(spilled, 0)

    blocks = 10_000 if ON_A_GPU else 2
    sizes, out = np.array([1500]), np.zeros(blocks * 64)
    with pytest.raises(KeyError, match="negative"):
        kernel[blocks, 64](2500, sizes, -1, out)
    kernel[blocks, 64](2500, sizes, 1, out)
    assert_array_equal(out, 3 + 4)


@pytest.mark.skipif(CHECKED, reason="the checker keeps a flag for each byte")
@pytest.mark.alone
def test_threads_that_together_fill_the_device():
    @cuda.jit
    def kernel(sizes, out):
        items = cuda.local.array(sizes[0], int8)
        items[sizes[1]] = 1
        cuda.syncthreads()
        out[cuda.grid(1)] = items[sizes[2]]

    sizes, out = np.array([1 << 30, 5, 5]), np.zeros(1024)
    with pytest.raises(MemoryError, match="'items'.*out of memory"):
        kernel[1, 1024](sizes, out)
    kernel[1, 2](sizes, out)
    assert out[:2].tolist() == [1, 1]


def test_a_large_constant_array_is_not_on_the_stack():
    @cuda.jit
    def kernel(out):
        own = cuda.local.array(20_000, np.float64)
        for k in range(len(own)):
            own[k] = k
        out[cuda.grid(1)] = own[int(out[cuda.grid(1)])]

    out = np.arange(64.0) * 300
    kernel[2, 32](out)
    assert out.tolist() == list(range(0, 64 * 300, 300))
    assert kernel.get_local_mem_per_thread(kernel.signatures[0]) < 16 * 1024


@pytest.mark.parametrize(
    ("dtype", "divisor"), [(np.int32, 315), (np.int16, 1), (np.int64, 1 << 45)]
)
def test_the_range_of_a_loaded_size_is_not_taken_for_its_bound(dtype, divisor):
    @cuda.jit
    def kernel(sizes, out):
        items = np.arange(sizes[0] // divisor)
        out[0] = items[::-1].cumsum()[-1]

    sizes, out = np.array([500 * divisor], dtype), np.zeros(1)
    assert kernel.launch_plan(1, 1, sizes, out).local_bytes <= 4096
    kernel[1, 1](sizes, out)
    assert out[0] == 500 * 499 / 2
