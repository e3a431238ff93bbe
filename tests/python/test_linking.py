"""Calls to device functions written in CUDA C++ and PTX."""

import numpy as np
import pytest

from treadle import cuda, float32, int32, types
from treadle.errors import TypingError

ON_GPU = cuda.get_current_device().is_gpu
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="CUDA C++ and PTX run only on a GPU")

SOURCE = """
extern "C" __device__ int scale(float *result, float x, int by) { *result = x * by; return 0; }
extern "C" __device__ int add_up(int *result, int *items, int count) {
    for (*result = 0; count--; ) *result += items[count]++;
    return 0;
}
extern "C" __device__ float negate(float x) { return -x; }
"""

scale = cuda.declare_device("scale", "float32(float32, int32)")


def scaling(out):
    out[0] = scale(1.5, 4)


def test_ptx_declares_the_function_in_numbas_abi():
    ptx, _ = cuda.compile_ptx(scaling, "void(float32[::1])")
    declaration = ptx[ptx.index(".extern .func") :].partition(";")[0]
    assert "func_retval0) scale" in declaration and declaration.count("scale_param") == 3


def test_call_is_checked():
    with pytest.raises(TypingError, match="scale takes 2 arguments, not 1"):
        cuda.compile_ptx(lambda x: scale(x), (float32,))
    with pytest.raises(TypeError, match="must give a return type"):
        cuda.declare_device("scale", (float32,))


@pytest.mark.skipif(ON_GPU, reason="a GPU can run it")
def test_cpu_refuses_by_name():
    with pytest.raises(TypingError, match="scale is CUDA C.. or PTX, which runs only on a GPU"):
        cuda.jit(scaling)[1, 1](np.zeros(1))


@needs_gpu
def test_file_named_by_the_kernel(tmp_path):
    (tmp_path / "scale.cu").write_text(SOURCE)
    out = np.zeros(1)
    cuda.jit(scaling, link=[tmp_path / "scale.cu"])[1, 1](out)
    assert out[0] == 6


@needs_gpu
def test_code_named_by_the_declarations():
    ffi, code = pytest.importorskip("cffi").FFI(), cuda.CUSource(SOURCE)
    add_up = cuda.declare_device("add_up", int32(types.CPointer(int32), int32), link=code)
    negate = cuda.declare_device("negate", float32(float32), link=code, abi="c")

    @cuda.jit
    def kernel(out, items):
        out[0] = negate(add_up(ffi.from_buffer(items), len(items)))

    out, items = np.zeros(1), np.array([1, 2, 3], np.int32)
    kernel[1, 1](out, items)
    assert out[0] == -6 and items.tolist() == [2, 3, 4]


@needs_gpu
def test_source_that_includes_cudas_headers():
    code = cuda.CUSource("""
        #include <cuda_fp16.h>
        extern "C" __device__ float rounded(float x) { return __half2float(__float2half(x)); }
    """)
    rounded = cuda.declare_device("rounded", float32(float32), link=code, abi="c")

    @cuda.jit
    def kernel(out):
        out[0] = rounded(out[0])

    out = np.array([0.1])
    kernel[1, 1](out)
    assert out[0] == np.float16(0.1)


@needs_gpu
def test_ptx_that_treadle_compiled():
    def product(x, by):
        return x * by

    ptx, _ = cuda.compile_ptx(
        product, "float32(float32, int32)", device=True, abi_info={"abi_name": "scale"}
    )
    out = np.zeros(1)
    cuda.jit(scaling, link=[cuda.PTXSource(ptx)])[1, 1](out)
    assert out[0] == 6


def test_compile_all_gives_what_is_linked_too():
    ptx = cuda.compile(lambda x: -x, (float32,), abi_info={"abi_name": "negate"})[0]
    link = [cuda.PTXSource(ptx), cuda.Cubin(b"\x7fELF")]
    negate = cuda.declare_device("negate", float32(float32), link=link, abi="c")
    (own, *linked), result = cuda.compile_all(lambda x: negate(x), (float32,), output="ptx")
    assert ".extern .func" in own and linked == [ptx, b"\x7fELF"] and result == float32


@needs_gpu
def test_an_external_function_may_read_a_read_only_array_but_not_write_it():
    ffi, code = pytest.importorskip("cffi").FFI(), cuda.CUSource(SOURCE)
    add_up = cuda.declare_device("add_up", int32(types.CPointer(int32), int32), link=code)

    @cuda.jit
    def kernel(out, items, count):
        out[0] = 1 + add_up(ffi.from_buffer(items), count)

    out, items = np.zeros(1), np.frombuffer(bytes(12), np.int32)
    kernel[1, 1](out, items, 0)
    assert out[0] == 1
    with pytest.raises(TypeError, match="'items' of kernel is a read-only array"):
        kernel[1, 1](out, items, 3)
    assert items.tolist() == [0, 0, 0]

    on_gpu = cuda.to_device(items)
    interface = on_gpu.__cuda_array_interface__
    interface = {**interface, "data": (interface["data"][0], True)}
    read_only = cuda.from_cuda_array_interface(interface, on_gpu)
    kernel[1, 1](out, read_only, 0)
    with pytest.raises(TypeError, match="'items' of kernel is a read-only array"):
        kernel[1, 1](out, read_only, 3)
    assert on_gpu.copy_to_host().tolist() == [0, 0, 0]


def adding_up(table, place=lambda table: table):
    ffi, code = pytest.importorskip("cffi").FFI(), cuda.CUSource(SOURCE)
    add_up = cuda.declare_device("add_up", int32(types.CPointer(int32), int32), link=code)

    def kernel(out, count):
        out[0] = 1 + add_up(ffi.from_buffer(place(table)), count)

    place = cuda.jit(device=True)(place)
    return kernel


@needs_gpu
@pytest.mark.parametrize("kind", ["host", "constant memory", "device"])
def test_an_external_function_may_read_a_captured_array_but_not_write_it(kind):
    table = np.array([5, 6, 7], np.int32)
    if kind == "device":
        on_gpu = cuda.to_device(table)
        interface = on_gpu.__cuda_array_interface__
        interface = {**interface, "data": (interface["data"][0], True)}
        table = cuda.from_cuda_array_interface(interface, on_gpu)
    places = [lambda table: cuda.const.array_like(table)] if kind == "constant memory" else []
    kernel, out = cuda.jit(adding_up(table, *places)), np.zeros(1)
    for _ in range(2):
        kernel[1, 1](out, 0)
        assert out[0] == 1
        with pytest.raises(TypeError, match="kernel captures a read-only array"):
            kernel[1, 1](out, 3)


def test_a_constant_array_that_an_external_function_gets_can_be_found_in_the_module():
    ptx, _ = cuda.compile_ptx(adding_up(np.arange(3, dtype=np.int32)), "void(float64[::1], int32)")
    assert ".visible .global .align 16 .b8 __treadle_watched0[" in ptx


def test_code_with_any_name_is_linked_once():
    ptx = cuda.compile(lambda x: -x, (float32,), abi_info={"abi_name": "negate"})[0]
    code = cuda.PTXSource(ptx, name="negation")
    negate = cuda.declare_device("negate", float32(float32), link=code, abi="c")
    (_, *linked), _ = cuda.compile_all(lambda x: negate(negate(x)), (float32,), link=[code])
    assert linked == [ptx]


@needs_gpu
@pytest.mark.parametrize("extension", ["ltoir", "fatbin", "o"])
def test_lto_ir(lto_ir, extension):
    out = np.zeros(1)
    cuda.jit(scaling, link=[lto_ir(extension, SOURCE)])[1, 1](out)
    assert out[0] == 6


@needs_gpu
def test_lto_ir_in_memory_beside_source(lto_ir):
    twice = 'extern "C" __device__ float twice(float x) { return 2 * x; }'
    code = cuda.LTOIR(lto_ir("ltoir", twice).read_bytes())
    twice = cuda.declare_device("twice", float32(float32), link=code, abi="c")

    @cuda.jit(link=[cuda.CUSource(SOURCE)], max_registers=32, lineinfo=True)
    def kernel(out):
        out[0] = twice(scale(1.5, 4))

    out = np.zeros(1)
    kernel[1, 1](out)
    assert out[0] == 12


@needs_gpu
@pytest.mark.parametrize(
    "code",
    [
        cuda.CUSource("int x = misspelt;"),
        cuda.CUSource(""),
        cuda.LTOIR(b"no"),
        cuda.Fatbin(bytes(64)),
    ],
)
def test_a_failure_to_link_is_a_linker_error(code):
    with pytest.raises(cuda.cudadrv.driver.LinkerError, match="cannot link"):
        cuda.jit(scaling, link=[code])[1, 1](np.zeros(1))
