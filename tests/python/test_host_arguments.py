"""What a launch does with the arrays that it is given, wherever they are."""

import array
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from treadle import cuda, struct, typeof, uint8


@cuda.jit
def double(source, target):
    i = cuda.grid(1)
    if i < target.size:
        target[i] = 2 * source[i]


@cuda.jit
def add_matrix(source, target):
    i, j = cuda.grid(2)
    if i < target.shape[0] and j < target.shape[1]:
        target[i, j] += source[i, j]


def misaligned(values):
    memory = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    memory[...] = values
    return memory


def read_only(values):
    values.flags.writeable = False
    return values


MATRIX = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize(
    "source",
    [
        np.asfortranarray(MATRIX),
        MATRIX[::-1, ::-1],
        np.broadcast_to(MATRIX[1], (3, 4)),
        as_strided(MATRIX, (3, 4), (8, 8)),
        np.arange(3e6).reshape(3, -1)[:, ::250_000],
        read_only(MATRIX.copy()),
        misaligned(MATRIX),
    ],
    ids=["fortran", "reversed", "broadcast", "windows", "sparse", "read-only", "misaligned"],
)
@pytest.mark.parametrize("place", [np.asarray, cuda.to_device])
def test_any_layout_can_be_read(source, place):
    target = np.ones((3, 4))
    add_matrix[1, (4, 4)](place(source), target)
    assert_array_equal(target, source + 1)


@pytest.mark.parametrize("view", [np.s_[::2, ::2], np.s_[:2:-1, -4:], np.s_[1:4, 2:6]])
@pytest.mark.parametrize("prepare", [np.array, np.asfortranarray, misaligned])
def test_only_a_view_s_own_elements_are_written(view, prepare):
    whole, expected = prepare(np.full((6, 8), 7.0)), np.full((6, 8), 7.0)
    add_matrix[1, (4, 4)](MATRIX, whole[view])
    expected[view] += MATRIX
    assert_array_equal(whole, expected)


def test_overlapping_host_arrays_alias_in_the_kernel():
    @cuda.jit
    def propagate(behind, ahead):
        for i in range(ahead.size):
            ahead[i] = behind[i] + 1

    values = np.zeros(6, np.int32)
    propagate[1, 1](values[:-1], values[1:])
    assert values.tolist() == [0, 1, 2, 3, 4, 5]


def test_empty_and_zero_dimensional_arrays():
    @cuda.jit
    def count(values, out):
        out[()] = values.size + 10

    for values in (np.zeros((0, 3)), cuda.device_array((2, 0))):
        out = np.array(0)
        count[1, 1](values, out)
        assert out == 10


def test_buffers_and_mapped_memory_are_used_in_place():
    mapped, managed = cuda.mapped_array(3), cuda.managed_array(3)
    result = array.array("d", [0, 0, 0])
    double[1, 3](b"\x01\x02\x03", mapped)
    double[1, 3](mapped[::-1], managed)
    double[1, 3](managed, result)
    assert result.tolist() == [24, 16, 8]


def test_a_record_is_passed_by_reference():
    @cuda.jit
    def bump(record):
        record["n"] += 1

    host = np.zeros(2, [("pad", "i1"), ("n", "i4")])
    device = cuda.to_device(host)
    bump[1, 1](host[1])
    bump[1, 1](device[0])
    assert (host["n"].tolist(), list(device["n"])) == ([0, 1], [1, 0])


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (np.zeros(3, ">f8"), "byte-swapped"),
        (np.zeros(3, object), "Python objects"),
        ([0.0, 0.0, 0.0], "list"),
        (read_only(np.zeros(3)), "read-only"),
        (np.ma.zeros(3), "mask"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_argument_and_the_cause(target, cause):
    with pytest.raises(TypeError, match=f"(?s)'target'.*{cause}"):
        double[1, 3](np.ones(3), target)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_computed_float_is_stored_misaligned_bit_for_bit(dtype):
    @cuda.jit
    def square(source, target):
        target[0] = source[0] * source[0]

    source, target = np.array([3.3], dtype), misaligned(np.zeros(1, dtype))
    square[1, 1](source, target)
    assert target.tobytes() == (source * source).tobytes()
    ptx, _ = cuda.compile_ptx(square.py_func, (typeof(source), typeof(target)), cc=(9, 0))
    product = re.search(r"\bmul\S*\.f\d+\s+(%\w+)", ptx)[1]
    assert not re.search(rf"st\S*8\s.*{product};", ptx), "CUDA 13.0 would convert the value"


@pytest.mark.parametrize(
    ("count", "cause"),
    [
        (1, "1 argument: missing .* 'target'"),
        (3, "3 arguments: too many"),
    ],
)
def test_a_wrong_count_of_arguments_names_the_parameters(count, cause):
    with pytest.raises(TypeError, match=rf"double\(source, target\) was launched with {cause}"):
        double[1, 1](*[np.zeros(1)] * count)


@pytest.mark.parametrize(
    ("grid", "block", "cause"),
    [
        (0, 1, "grid.* x is 0"),
        (-1, 1, "grid.*-1"),
        (2**40, 1, f"grid.*{2**40}"),
        ((1, 2**16), 1, "grid.* y is 65536"),
        (1, (1, 1, 65), "block.* z is 65"),
        (1, (64, 32), "2048 threads"),
        (1, (1, 1, 1, 1), "block"),
        (1.5, 1, "grid.*1.5"),
    ],
)
def test_an_impossible_launch_shape_names_the_part_and_the_cause(grid, block, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        double[grid, block](np.zeros(1), np.zeros(1))


def test_a_captured_device_array_is_read_and_written_where_it_is():
    table = cuda.to_device(np.zeros(2))

    @cuda.jit
    def kernel():
        table[1] += table[0]

    for value in (1, 10):
        table[0] = value
        kernel[1, 1]()
    assert table.copy_to_host().tolist() == [10, 11]


def test_extensions_rewrite_arguments_and_run_afterwards():
    class Lists:
        def prepare_args(self, ty, val, stream, retr):
            if not isinstance(val, list):
                return ty, val
            array = cuda.to_device(np.array(val))
            retr.append(lambda: val.__setitem__(slice(None), array.copy_to_host()))
            return None, array

    kernel, target = cuda.jit(double.py_func), [0.0]
    kernel.extensions.append(Lists())
    kernel[1, 1](np.ones(1), target)
    assert target == [2]


@pytest.mark.parametrize("signature", [None, "(float64[:], float64[:])"])
def test_each_launch_gets_the_code_for_its_own_arguments(signature):
    kernel = cuda.jit(signature)(double.py_func)
    data = cuda.to_device(np.arange(8.0))
    for _ in range(2):
        for part in (slice(2), slice(1, None, 4), slice(3, 1, -1)):
            target = np.zeros(2)
            kernel[1, 2](data[part], target)
            assert target.tolist() == (2 * np.arange(8.0)[part]).tolist()
    if signature:
        with pytest.raises(TypeError, match="not int64"):
            kernel[1, 2](np.arange(2), target)


def test_a_debug_launch_raises_at_once():
    @cuda.jit(debug=True)
    def kernel(items):
        assert items[0] == 1

    items = cuda.to_device(np.zeros(1))
    with pytest.raises(AssertionError):
        kernel[1, 1](items)


def test_an_integer_must_fit_its_declared_width_signed_or_unsigned():
    @struct
    class Pixel:
        level: uint8

    @cuda.jit("void(int64[:], int32)")
    def narrow(out, n):
        out[0] = n

    @cuda.jit
    def field(out, pixel):
        out[0] = pixel.level

    out = np.zeros(1, np.int64)
    for given, seen in (5, 5), (-(2**31), -(2**31)), (2**32 - 1, -1), (np.int64(7), 7):
        narrow[1, 1](out, given)
        assert out[0] == seen
    for given in 2**40 + 3, 2**32, -(2**31) - 1, np.int64(2**40), 1e12:
        with pytest.raises(TypeError, match=r"argument 'n'.* does not fit in int32"):
            narrow[1, 1](out, given)
    field[1, 1](out, Pixel(-1))
    assert out[0] == 255
    with pytest.raises(TypeError, match=r"in Pixel\.level: 256 does not fit in uint8"):
        field[1, 1](out, Pixel(256))
    with pytest.raises(OverflowError):
        cuda.device_array(1, np.int32)[0] = np.int64(2**40)
