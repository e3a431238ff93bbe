"""Builder methods that work alike on every back end: addresses, several results and `bf16`."""

import awkward as ak
import numpy as np
import pytest

from treadle import cuda, types
from treadle.errors import CompileError
from treadle.extending import intrinsic


@intrinsic
def bump(query, array, *index):
    """Add one to an element, through its address."""

    def codegen(call, builder, signature, arguments):
        address = builder.element_address(*arguments)
        builder.atomic("add", address, builder.literal("f64", 1))

    return types.void(array, *index), codegen


@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda a: a[::-1, ::2]])
def test_the_address_of_an_element(view):
    @cuda.jit
    def kernel(a):
        bump(a, 1, np.uint8(0))
        bump(a, (-1, -1))

    a = view(np.zeros((3, 4)))
    expected = np.zeros(a.shape)
    expected[1, 0] = expected[-1, -1] = 1
    kernel[1, 1](a)
    np.testing.assert_array_equal(a, expected)


def test_the_address_of_an_element_is_checked_as_indexing_is():
    @cuda.jit(boundscheck=True)
    def kernel(a, i):
        bump(a, i)

    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        kernel[1, 1](np.zeros(3), 3)
        cuda.synchronize()
    for a, i in [(np.zeros((2, 2)), 0), (np.zeros(2), 0.5)]:
        with pytest.raises(CompileError, match="needs one integer for each axis"):
            kernel[1, 1](a, i)
    with pytest.raises(CompileError, match="expects an array"):
        kernel[1, 1](1.0, 0)


def test_the_address_of_a_field_and_of_a_ragged_item():
    pair = types.Tuple([types.int8, types.float64])

    @intrinsic
    def second(query, items):
        def codegen(call, builder, signature, arguments):
            assert builder.offset_of(pair, "1") == 8
            address = builder.element_address(arguments[0], builder.literal("i32", 1))
            return builder.load(address, "f64")

        return types.float64(items), codegen

    @cuda.jit
    def kernel(lists, out):
        out[0] = second(lists[1])

    out = np.zeros(1)
    kernel[1, 1](ak.Array([[1.0], [2.0, 3.0]]), out)
    assert out[0] == 3


def test_an_intrinsic_of_llvm_with_several_results():
    @intrinsic
    def add_with_carry(query, a, b):
        def codegen(call, builder, signature, arguments):
            name = "llvm.uadd.with.overflow.i32"
            return builder.intrinsic(name, *arguments, results=["i32", "bool"], effects="pure")

        return types.Tuple([a, types.boolean])(a, a), codegen

    @cuda.jit
    def kernel(x):
        x[0], x[1] = add_with_carry(x[0], x[1])

    x = np.array([2**32 - 1, 5], np.uint32)
    kernel[1, 1](x)
    assert x.tolist() == [4, 1]


def test_bf16_mlir_op_loads_on_the_cpu():
    @intrinsic
    def twice(context, v):
        def codegen(context, b, sig, args):
            (x,) = b.op("arith.bitcast", args[0], results=["bf16"])
            (y,) = b.op("arith.addf", x, x, results=["bf16"])
            return b.op("arith.bitcast", y, results=["i16"])

        return types.uint16(types.uint16), codegen

    @cuda.jit
    def kernel(x):
        x[0] = twice(x[0])

    x = np.array([0x3F80], np.uint16)
    kernel[1, 1](x)
    assert x[0] == 0x4000


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bf16_rounds_once_to_the_nearest_even(dtype):
    @intrinsic
    def rounded(query, v):
        def codegen(call, builder, signature, arguments):
            (narrow,) = builder.op("arith.truncf", *arguments, results=["bf16"])
            return builder.op("arith.extf", narrow, results=[arguments[0].register.scalar])

        return v(v), codegen

    @cuda.jit
    def kernel(x):
        x[cuda.grid(1)] = rounded(x[cuda.grid(1)])

    tie = dtype(1 + 2**-8)
    x = np.array([tie, np.nextafter(tie, dtype(2)), -1 - 3 * 2**-8, 3.4e38, np.nan, 0], dtype)
    kernel[1, len(x)](x)
    np.testing.assert_array_equal(x, [1, 1 + 2**-7, -1 - 2**-6, np.inf, np.nan, 0])
