"""Bare pointers and addresses in kernels."""

import pickle

import numpy as np
import pytest
from programs import python

from treadle import carray, cuda, farray, float32, int16, types
from treadle.errors import TypingError
from treadle.extending import Extension


def test_pointer_from_cffi():
    ffi = pytest.importorskip("cffi").FFI()

    @cuda.jit
    def kernel(items):
        for i in range(2):
            ffi.from_buffer(items[1:])[i] = 5

    items = np.zeros(3, np.int16)
    kernel[1, 1](items)
    assert items.tolist() == [0, 5, 5]


def test_the_address_of_an_array():
    @cuda.jit
    def kernel(out, items):
        out[0] = items[2:].ctypes.data
        out[1] = cuda.local.array(3, np.uint8, alignment=128).ctypes.data

    out, items = np.zeros(2, np.uint64), cuda.device_array(4, np.int16)
    kernel[1, 1](out, items)
    assert out[0] == items.__cuda_array_interface__["data"][0] + 4 and out[1] % 128 == 0


@pytest.mark.parametrize(("view", "order"), [(carray, "C"), (farray, "F")])
def test_an_array_at_a_pointer(view, order):
    @cuda.jit((types.CPointer(int16), types.intp))
    def kernel(pointer, rows):
        table = view(pointer, (rows, 3))
        for i in range(rows):
            table[i, :] = i + 1

    items = np.zeros(6, np.int16)
    kernel[1, 1](items, 2)
    assert items.reshape((2, 3), order=order).tolist() == [[1, 1, 1], [2, 2, 2]]
    for rows in (-1, 2**30):
        with pytest.raises(ValueError, match="negative, or takes 2 GiB"):
            kernel[1, 1](items, rows)


def test_an_array_at_an_address():
    @cuda.jit
    def kernel(items):
        carray(items.ctypes.data, 2, dtype=np.uint8)[1] = 1

    items = np.zeros(1, np.int16)
    kernel[1, 1](items)
    assert items[0] == 256


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda p: carray(p, 2, float32), r"int16\* does not point to float32"),
        (lambda p: carray(p, 1.5), "the shape must be an integer"),
        (lambda p: carray(1024, 2), "an address needs a dtype"),
    ],
)
def test_what_is_no_array_is_refused(function, cause):
    with pytest.raises(TypingError, match=cause):
        cuda.compile(function, (types.CPointer(int16),))


def test_cache_hints_take_pointers():
    @cuda.jit((types.CPointer(int16),))
    def kernel(pointer):
        cuda.stcs(pointer, 0, cuda.ldcg(pointer, 1) + 1)

    items = np.array([0, 6], np.int16)
    kernel[1, 1](items)
    assert items.tolist() == [7, 6]


def test_carray_may_first_be_named_inside_a_kernel():
    function = "lambda: cuda.carray(64, 2, 'f4').size"
    script = f"from treadle import cuda; print(cuda.compile({function}, ())[1])"
    assert python("-c", script).stdout == "int64\n"


def test_pointer_types_come_back_from_the_compiler_and_from_text():
    pointer = types.CPointer(types.CPointer(int16))
    assert types.as_type("CPointer(CPointer(int16))") == pointer
    assert cuda.compile(lambda p: p[0], (pointer,))[1] == pointer.dtype
    assert types.as_type("voidptr") == types.voidptr


def test_carray_is_one_object_by_every_name():
    assert cuda.carray is carray is pickle.loads(b"ctreadle.cuda._pointers\ncarray\n.")
    with pytest.raises(NotImplementedError, match="carray can only be used in a kernel"):
        carray(0, 1)


def test_an_extension_may_type_its_objects_as_pointers():
    class Handle:
        def __index__(self):
            return items.device_ctypes_pointer.value

    @cuda.jit
    def kernel(pointer):
        pointer[1] = 4

    items, extension = cuda.to_device(np.zeros(2, np.int16)), Extension("handles")
    try:
        extension.typeof(Handle)(lambda handle: types.CPointer(int16))
        kernel[1, 1](Handle())
    finally:
        extension.uninstall()
    assert items.copy_to_host().tolist() == [0, 4]


def test_a_kernel_that_takes_a_pointer_is_compiled_ahead_of_time():
    def kernel(pointer):
        pointer[1] = pointer[0]

    items = np.array([3, 0], np.int16)
    cuda.compile_artifact(kernel, "void(CPointer(int16))")[1, 1](items)
    assert items.tolist() == [3, 3]
