"""What the compiler may assume of an argument, given what the kernel does with it."""

import threading

import numpy as np
import pytest

from treadle import cuda, types
from treadle.errors import TypingError
from treadle.extending import intrinsic
from treadle.testing import render


def inline_ptx(text):
    @intrinsic
    def run(context):
        return types.void(), lambda context, b, sig, args: b.inline_ptx(text, "") and None

    return run


@cuda.jit(device=True)
def fence_at_depth(depth):
    if depth == 0:
        cuda.threadfence()
        return 0
    return fence_at_depth(depth - 1)


wait_outside = cuda.declare_device("wait_outside", "int32()")
system_fence = inline_ptx("fence.acq_rel.sys;")


def polling_ptx(wait):
    wait = cuda.jit(device=True)(wait)

    def poll(flag, out):
        while flag[0] == 0:
            wait(len(out))
        out[0] = 1

    return render(poll, "void(int32[::1], int32[::1])", "ptx")


@pytest.mark.parametrize(
    "wait",
    [
        lambda n: cuda.threadfence(),
        lambda n: cuda.threadfence_system(),
        lambda n: cuda.nanosleep(100),
        lambda n: system_fence(),
        lambda n: fence_at_depth(n),
        lambda n: wait_outside(),
    ],
)
def test_a_polled_flag_is_not_read_through_the_read_only_cache(wait):
    assert "ld.global.nc" not in polling_ptx(wait)


@pytest.mark.parametrize("wait", [lambda n: cuda.syncthreads(), lambda n: cuda.threadfence_block()])
def test_synchronizing_within_a_block_keeps_the_read_only_cache(wait):
    assert "ld.global.nc" in polling_ptx(wait)


def test_a_fenced_poll_sees_the_hosts_write():
    @cuda.jit
    def poll(flag, out, iterations):
        for _ in range(iterations):
            if flag[0] != 0:
                out[0] = 1
                return
            cuda.threadfence_system()

    flag, out = cuda.mapped_array(1, np.int32), cuda.to_device(np.zeros(1))
    flag[0] = 0
    poll[1, 1](flag, out, 1)
    cuda.synchronize()
    writer = threading.Timer(0.05, np.asarray(flag).fill, [1])
    writer.start()
    poll[1, 1](flag, out, 10_000_000 if cuda.get_current_device().is_gpu else 200_000_000)
    cuda.synchronize()
    writer.join()
    assert out[0] == 1


@cuda.jit(device=True)
def copy_first(source, target, depth):
    if depth == 0:
        target[0] = source[0]
        return 0
    return copy_first(source, target, depth - 1)


@cuda.jit(device=True)
def swapped(a, b, depth):
    if depth == 0:
        return b, a
    return swapped(a, b, depth - 1)


@cuda.jit
def writes_inside(source, target):
    copy_first(source, target, 2)


@cuda.jit
def writes_to_the_result(source, target):
    first, second = swapped(source, target, 2)
    first[0] = second[0]


@pytest.mark.parametrize("kernel", [writes_inside, writes_to_the_result])
def test_recursive_function_cannot_write_a_read_only_array(kernel, tmp_path):
    np.full(4, 7.0).tofile(tmp_path / "data")
    mapped, writable = np.memmap(tmp_path / "data", float, "r"), np.zeros(4)
    with pytest.raises(TypeError, match=r"(?s)'target'.* read-only.*test_argument_access.py"):
        kernel[1, 1](writable, mapped)
    kernel[1, 1](mapped, writable)
    assert writable[0] == 7


def test_recursive_function_cannot_write_a_captured_array():
    table = np.zeros(4)

    @cuda.jit
    def kernel(source):
        copy_first(source, table, 2)

    with pytest.raises(TypingError, match="cannot write to a constant array"):
        kernel[1, 1](np.zeros(4))


def read_only_view(memory):
    interface = {**np.asarray(memory).__array_interface__, "data": (memory.ctypes.data, True)}
    return cuda.from_cuda_array_interface(interface, memory)


def test_a_captured_device_array_that_is_read_only_cannot_be_written():
    table = read_only_view(cuda.mapped_array(4))

    @cuda.jit
    def kernel(source):
        copy_first(source, table, 2)

    with pytest.raises(TypingError, match="captured array that is read-only"):
        kernel[1, 1](np.zeros(4))


@cuda.jit
def through_a_list(first, second, which, out):
    arrays = [first]
    for _ in range(which[1]):
        arrays.append(second)
    arrays[which[0]][-1, -1] += 1
    out[0] = first.sum() + second.sum()


@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a[::-2, 1:], lambda a: np.broadcast_to(a[0], (3, 4))]
)
def test_a_pointer_that_is_kept_in_memory_cannot_write_a_read_only_array(view, tmp_path):
    values = np.arange(16.0).reshape(4, 4)
    values.tofile(tmp_path / "data")
    mapped = view(np.memmap(tmp_path / "data", float, "r", shape=(4, 4)))
    other = np.zeros((2, 4))[:, : 4 if mapped.flags.c_contiguous else 2]
    out = np.zeros(1)
    with pytest.raises(TypeError, match="'second' of through_a_list is a read-only array"):
        through_a_list[1, 1](other, mapped, np.array([1, 1]), out)
    through_a_list[1, 1](other, mapped, np.array([0, 1]), out)
    assert other[-1, -1] == 1 and out[0] == 1 + view(values).sum()


TABLE = np.arange(8.0)
TABLE.flags.writeable = False


@cuda.jit
def update_packed(source, step, count, out):
    packed = np.ascontiguousarray(source[: count * step : step])
    packed[0] = 100
    out[0] = packed.sum()


@cuda.jit
def update_packed_table(source, step, count, out):
    update_packed(TABLE, step, count, out)


@pytest.mark.parametrize("kernel", [update_packed, update_packed_table])
def test_what_may_be_a_copy_of_a_read_only_array_can_be_written_if_it_is_one(kernel):
    out = np.zeros(1)
    kernel[1, 1](TABLE, 2, 3, out)
    assert out[0] == 106
    with pytest.raises(TypeError, match=r"read-only array|constant array"):
        kernel[1, 1](TABLE, 1, 3, out)
    assert TABLE.tolist() == list(range(8))


@pytest.mark.parametrize("size", [2, 100_000])
def test_a_variable_that_holds_an_argument_or_a_local_array_is_judged_by_what_it_holds(size):
    @cuda.jit
    def kernel(source, sizes, out):
        held = np.zeros(sizes[0]) if sizes[0] else source
        held[0] = 100
        out[0] = held.sum()

    out = np.zeros(1)
    kernel[1, 1](TABLE, np.array([size]), out)
    assert out[0] == 100
    with pytest.raises(TypeError, match=r"'source' of .* is a read-only array"):
        kernel[1, 1](TABLE, np.array([0]), out)
    assert TABLE[0] == 0


def updating_one_of(table, update):
    update = cuda.jit(device=True)(update)

    @cuda.jit
    def kernel(first, which):
        arrays = [first]
        for _ in range(which[1]):
            arrays.append(table)
        update(arrays[which[0]], arrays[-1][3])

    return kernel


def store(array, value):
    array[0] = value


@pytest.mark.parametrize("update", [store, lambda array, value: cuda.atomic.add(array, 0, value)])
def test_a_pointer_that_is_kept_in_memory_cannot_write_a_captured_host_array(update):
    kernel, other = updating_one_of(np.arange(4.0), update), np.zeros(4)
    with pytest.raises(TypeError, match=r"(?s)constant array.*test_argument_access.py"):
        kernel[1, 1](other, np.array([1, 1]))
    kernel[1, 1](other, np.array([0, 1]))
    assert other.tolist() == [3, 0, 0, 0]


def test_a_pointer_that_is_kept_in_memory_cannot_write_a_captured_read_only_device_array():
    memory, other = cuda.mapped_array(4), np.zeros(4)
    memory[:] = range(4)
    kernel = updating_one_of(read_only_view(memory), store)
    with pytest.raises(TypeError, match="kernel captures a read-only array"):
        kernel[1, 1](other, np.array([1, 1]))
    kernel[1, 1](other, np.array([0, 1]))
    assert other.tolist() == [3, 0, 0, 0] and memory.tolist() == [0, 1, 2, 3]

    kernel[1, 1](memory, np.array([0, 1]))
    assert memory.tolist() == [3, 1, 2, 3]


def test_a_read_only_argument_may_change_through_a_captured_array():
    memory = cuda.mapped_array(4)
    memory[:] = range(4)
    updating_one_of(cuda.as_cuda_array(memory), store)[1, 1](
        read_only_view(memory), np.array([1, 1])
    )
    assert memory.tolist() == [3, 1, 2, 3]
