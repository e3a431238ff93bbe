"""Functions written as MLIR text, upstream passes and the draft's text, from Python."""

import numpy as np
import pytest

from treadle import cuda, errors, types
from treadle.extending import intrinsic, mlir_function
from treadle.testing import render

DOT = """
func.func @dot4(%a: !llvm.ptr, %n: i64, %b: !llvm.ptr, %m: i64) -> f32 {
  %x = llvm.load %a : !llvm.ptr -> vector<4xf32>
  %y = llvm.load %b : !llvm.ptr -> vector<4xf32>
  %products = arith.mulf %x, %y : vector<4xf32>
  %sum = vector.reduction <add>, %products : vector<4xf32> into f32
  return %sum : f32
}
"""
dot4 = mlir_function("dot4", "float32(float32[::1], float32[::1])", DOT)


def row_dots(table, out):
    i = cuda.grid(1)
    out[i] = dot4(table[i], table[0])


def test_an_mlir_function_takes_arrays():
    table, out = np.arange(12, dtype=np.float32).reshape(3, 4), np.zeros(3, np.float32)
    cuda.jit(row_dots)[1, 3](table, out)
    assert out.tolist() == (table @ table[0]).tolist()
    assert "ld.global.nc" in render(row_dots, "void(float32[:, ::1], float32[::1])", "ptx")


def test_an_mlir_function_converts_arguments_and_returns_a_tuple():
    text = """func.func @wide(%a: i32, %b: i32) -> (i32, i32) {
      %low, %high = arith.mului_extended %a, %b : i32
      return %low, %high : i32, i32
    }"""
    wide = mlir_function("wide", "UniTuple(uint32, 2)(uint32, uint32)", text)

    @cuda.jit
    def kernel(out):
        out[0], out[1] = wide(out[0], 0x10000)

    out = np.array([0x30005, 0], np.uint32)
    kernel[1, 1](out)
    assert out.tolist() == [0x50000, 3]


def test_bad_mlir_is_an_error_at_the_call():
    broken = mlir_function("f", "void()", "func.func @f() {\n  nonsense\n}")
    with pytest.raises(errors.CompileError, match=r"(?s)at 2:3 of its text.*test_mlir_text.py"):
        cuda.jit(lambda: broken())[1, 1]()


def test_a_vector_crosses_a_branch_in_a_lowering():
    @intrinsic
    def spread_sum(query, x):
        def codegen(call, b, signature, arguments):
            def splat(value):
                return b.op("vector.broadcast", value, results=["vector<4xf64>"], effects="pure")

            x = arguments[0].register
            [four] = b.if_else(b.compare(">", x, 0), lambda: splat(x), lambda: splat(b.mul(x, x)))
            assert four.scalar == "vector<4xf64>"
            kind = {"kind": "#vector.kind<add>"}
            return b.op("vector.reduction", four, results=["f64"], attributes=kind, effects="pure")

        return types.float64(types.float64), codegen

    @cuda.jit
    def kernel(a):
        a[cuda.grid(1)] = spread_sum(a[cuda.grid(1)])

    a = np.array([2.0, -3.0])
    kernel[1, 2](a)
    assert a.tolist() == [8, 36]


def halve(a):
    a[0] = a[0] // 2


def test_upstream_passes_are_an_option():
    a = np.array([9])
    cuda.jit(mlir_passes="canonicalize,cse,sccp")(halve)[1, 1](a)
    assert a[0] == 4
    with pytest.raises(errors.CompileError, match="no-such-pass"):
        cuda.jit(mlir_passes="no-such-pass")(halve)[1, 1](a)
    with pytest.raises(ValueError, match="mlir_passes cannot be 3"):
        cuda.jit(mlir_passes=3)


def test_a_lowering_asks_for_upstream_passes_and_reads_an_option():
    @intrinsic
    def fuses(query):
        def codegen(call, b, signature, arguments):
            b.run_mlir_passes("cse")
            return b.literal("i64", int(b.option("fma")))

        return types.int64(), codegen

    def kernel(out):
        out[0] = fuses()

    out = np.zeros(1, np.int64)
    for fma in (True, False):
        cuda.jit(fma=fma)(kernel)[1, 1](out)
        assert out[0] == fma
    assert '"cse"' in render(kernel, "void(int64[::1])", "draft")


def test_the_draft_is_shown_after_any_pass():
    assert "floor_div" in render(halve, "void(int64[::1])", "draft:lowering")
    assert "floor_div" not in render(halve, "void(int64[::1])", "draft")
    with pytest.raises(errors.CompileError, match="these did: lowering"):
        render(halve, "void(int64[::1])", "draft:nothing")
