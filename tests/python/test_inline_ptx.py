"""Inline PTX from an extension reaches the GPU as it was meant."""

import numpy as np
import pytest

from treadle import cuda, float32, types
from treadle.cuda import _ptxas
from treadle.errors import CompileError
from treadle.extending import intrinsic


@pytest.mark.parametrize("effects", ["synchronizes", "pure"])
@pytest.mark.parametrize(
    "text", ["bar.sync 0; mov.f32 $0, $1;", "shfl.sync.bfly.b32 $0, $1, 1, 31, -1;"]
)
def test_synchronizing_inline_ptx_is_not_copied_into_divergent_arms(text, effects):
    @intrinsic
    def collective(context, v):
        def codegen(context, b, sig, args):
            return b.inline_ptx(text, "=f,f", args[0], results=["f32"], effects=effects)

        return types.float32(types.float32), codegen

    def kernel(x, out):
        i = cuda.threadIdx.x
        inside = i < len(x)
        v = collective(x[i] if inside else float32(0))
        if inside:
            out[i] = v

    ptx, _ = cuda.compile_ptx(kernel, "void(f4[::1], f4[::1])", cc=(8, 0))
    assert ptx.count(text[:8]) == 1
    assert ptx.index(text[:8]) < ptx.rindex("bra")


REWRITTEN = {
    "comment": ("min.s16 $0, $1, $2; // the lesser, of two;", -7),
    "two statements": ("max.s16 $0, $1, $2; add.s16 $0, $0, 1;", 4),
    "several lines": ("min.s16 $0,\n$1, /* and */\n$2;", -7),
    "predicates": (
        "{ .reg .pred p; setp.lt.s16 p, $1, 0; @p abs.s16 $0, $1; @!p neg.s16 $0, $2; }",
        7,
    ),
}


def applying(text):
    @intrinsic
    def apply(context, x, y):
        def codegen(context, b, sig, args):
            return b.inline_ptx(text, "=h,h,h", *args, results=["i16"])

        return types.int16(types.int16, types.int16), codegen

    def kernel(a):
        a[0] = apply(a[0], a[1])

    return kernel


@pytest.mark.skipif(not _ptxas.find("nvdisasm"), reason="needs nvdisasm")
@pytest.mark.parametrize("case", REWRITTEN)
def test_rewritten_inline_ptx_assembles(case):
    ptx, _ = cuda.compile_ptx(applying(REWRITTEN[case][0]), "void(int16[::1])", cc=(9, 0))
    assert "cvt.s32.s16" in ptx and "EXIT" in _ptxas.sass(ptx, (9, 0))


@pytest.mark.skipif(not cuda.get_current_device().is_gpu, reason="needs a GPU")
@pytest.mark.parametrize("case", REWRITTEN)
def test_rewritten_inline_ptx_means_the_same(case):
    (text, expected), a = REWRITTEN[case], np.array([-7, 3], np.int16)
    cuda.jit(applying(text))[1, 1](a)
    assert a[0] == expected


@intrinsic
def halves(context, v):
    def codegen(context, b, sig, args):
        return b.inline_ptx("mov.b64 {$0, $1}, $2;", "=r,=r,l", args[0], results=["i32", "i32"])

    return types.UniTuple(types.int32, 2)(types.int64), codegen


def split(x):
    x[0], x[1] = halves(x[2])


def test_inline_ptx_with_several_results():
    assert "mov.b64" in cuda.compile_ptx(split, "void(i8[::1])")[0]


@pytest.mark.skipif(not cuda.get_current_device().is_gpu, reason="needs a GPU")
def test_several_results_come_in_order():
    x = np.array([0, 0, 7 << 32 | 5])
    cuda.jit(split)[1, 1](x)
    assert x[:2].tolist() == [5, 7]


@pytest.mark.parametrize("constraints", ["=r,l", "=r,=r,=r,l", "=r,=r"])
def test_constraints_that_do_not_match_are_an_error(constraints):
    @intrinsic
    def wrong(context, v):
        def codegen(context, b, sig, args):
            return b.inline_ptx("mov.b64 {$0, $1}, $2;", constraints, *args, results=["i32"] * 2)

        return types.UniTuple(types.int32, 2)(types.int64), codegen

    with pytest.raises(CompileError, match="constraints"):
        cuda.compile_ptx(lambda x: wrong(x), "(i8,)", device=True)
