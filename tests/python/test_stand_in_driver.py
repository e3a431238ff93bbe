"""The CUDA back end on a stand-in driver with two GPUs, which runs work as late as it may."""

import importlib.metadata
import re
import subprocess
import textwrap

import pytest
from programs import ROOT, python, write

HEAD = """
import ctypes, threading, warnings
import numpy as np
import pytest
from treadle import cuda, errors

driver = ctypes.CDLL("libcuda.so")
driver.calls_that_held_the_gil.restype = driver.last_linked_ptx.restype = ctypes.c_char_p

@cuda.jit
def mark(out):  # The stand-in stores 10 + the GPU's ordinal.
    out[0] = 0

def current():
    "The GPU that another library would be on, or None if the thread has no context."
    ordinal = ctypes.c_int()
    return None if driver.cuCtxGetDevice(ctypes.byref(ordinal)) else ordinal.value

def non_blocking_stream():
    handle = ctypes.c_void_p()
    assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
    return cuda.external_stream(handle.value)

class Foreign:
    def __init__(self, array, stream=None):
        self.array = array
        interface = array.__cuda_array_interface__
        self.__cuda_array_interface__ = interface | {"stream": stream and int(stream)}
"""


@pytest.fixture(scope="module")
def library_folder(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("driver"), ROOT / "tests/fixtures/stand_in_driver.cpp"
    command = ["c++", "-std=c++17", "-shared", "-fPIC", source, "-o", folder / "libcuda.so", "-ldl"]
    subprocess.run(command, check=True)
    return folder


@pytest.fixture
def run(library_folder, tmp_path):
    """Runs a program, which must never hold the GIL in a call that can block."""

    def run(body, **variables):
        tail = "assert not (held := driver.calls_that_held_the_gil()), held"
        script = write(tmp_path / "program.py", HEAD + textwrap.dedent(body) + tail)
        variables |= {"TREADLE_TARGET": "cuda", "TREADLE_CHECK": None}
        return python(script, LD_LIBRARY_PATH=library_folder, **variables).stdout

    return run


def test_the_current_gpu_is_shared_with_other_libraries(run):
    run("""
        with cuda.gpus[1]:
            far = cuda.to_device(np.ones(1))
            assert current() == 1 and not driver.is_open(0)
            with cuda.gpus[0]:
                assert current() == cuda.gpus.current.id == 0
            assert current() == 1
        assert far[0] == 1 and current() is None and cuda.gpus.current.id == 0
        assert cuda.select_device(1).id == current() == 1
        with pytest.raises(KeyError), cuda.gpus[0]:
            raise KeyError
        assert current() == 1

        seen = []
        thread = threading.Thread(target=lambda: seen.extend([far[0], cuda.gpus.current.id]))
        thread.start(), thread.join()
        assert seen == [1, 0]

        context = ctypes.c_void_p()
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        driver.cuCtxSetCurrent(context)
        out = np.zeros(1)
        mark[1, 1](out)
        assert out[0] == 10
    """)


def test_an_imported_array_stays_on_its_gpu(run):
    run("""
        with cuda.gpus[1]:
            far, stream = cuda.to_device(np.zeros(2)), non_blocking_stream()
            mark[1, 1, stream](far[1:])
            mapped = cuda.mapped_array(1)
        theirs = Foreign(far[1:], stream)
        view = cuda.as_cuda_array(theirs)
        assert "device 1" in repr(view) and view.__dlpack_device__() == (2, 1)
        assert view.bind(0)[0] == 11
        for same in (theirs, view, cuda.from_dlpack(far), cuda.to_device(theirs)):
            with pytest.raises(TypeError, match="'out' of mark is on GPU 1"):
                mark[1, 1](same)
        mark[1, 1](mapped)
        cuda.synchronize()
        assert mapped[0] == 10
    """)


def test_a_copy_between_gpus_is_ordered_on_both(run):
    run("""
        for make in (lambda: 0, cuda.stream, non_blocking_stream):
            with cuda.gpus[1]:
                stream = make()
                far = cuda.device_array(1, stream=stream)
                mark[1, 1, stream](far)
            assert far.copy()[0] == 11

        near, stream = cuda.to_device(np.full(1, 5.0)), cuda.stream()
        with cuda.gpus[1]:
            far = cuda.to_device(np.full(1, 7.0))
        near.copy_to_device(far, stream)
        with cuda.gpus[1]:
            mark[1, 1](far)
            cuda.synchronize()
        assert near[0] == 7, "the source was overwritten before it was read"

        mark[1, 1, stream](near)
        far.copy_to_device(near, stream)
        assert far[0] == 10
    """)


def test_events_and_shared_memory_across_gpus(run):
    run("""
        shared, done = cuda.mapped_array(1, stream=cuda.stream()), cuda.event()
        mark[1, 1](shared)
        done.record()
        with cuda.gpus[1]:
            done.wait()
            cuda.synchronize()
            assert shared[0] == 10
            mark[1, 1](shared)
            cuda.synchronize()
            assert shared[0] == 11

        pinned = cuda.mapped_array(1)
        pinned[0] = 3
        view = cuda.DeviceNDArray(1, None, float, gpu_data=cuda.as_cuda_array(pinned).gpu_data)
        with cuda.gpus[1]:
            far = cuda.device_array(1)
            far.copy_to_device(view, cuda.stream())
        del pinned, view
        cuda.synchronize()
        assert far[0] == 3, "it was freed while the other GPU used it"
    """)


@pytest.mark.parametrize("make", ["cuda.stream", "non_blocking_stream"])
def test_mapped_new_and_dropped_arrays_in_a_capture(run, make):
    run(f"""
        def used():
            free, total = cuda.current_context().get_memory_info()
            return total - free

        mapped, large = cuda.mapped_array(1), cuda.device_array(1 << 20)
        small, stream = [cuda.device_array(1) for _ in range(100)], {make}()
        mark[1, 1](mapped)
        mapped[0] = 0
        driver.begin_capture(ctypes.c_void_p(int(stream)))
        mark[1, 1, stream](mapped)
        del large
        assert used() == 800
        del small
        temporary, result = cuda.device_array(1 << 20), cuda.pinned_array(1)
        mark[1, 1, stream](temporary)
        temporary[:1].copy_to_host(result, stream)
        del temporary
        with pytest.raises(ValueError, match="while it is captured"):
            stream.query()
        assert driver.end_capture()
        cuda.synchronize()
        mapped[0] = 0
        driver.replay_graph()
        assert mapped[0] == result[0] == 10 and used() == 8 << 20
        driver.destroy_graph()
        cuda.synchronize()
        assert used() == 0
    """)


def test_a_stack_limit_lowered_by_another_library_is_raised_again(run):
    run("""
        @cuda.jit
        def with_frame(out, n):
            items = cuda.local.array(n, np.float64)
            items[:] = n
            out[0] = items[int(out[0])]

        for _ in range(2):
            with_frame[1, 1](np.zeros(1), 1000)
            assert driver.last_stack_limit() >= 8000
            driver.cuCtxSetLimit(0, ctypes.c_size_t(1024))
    """)


def test_a_write_to_an_array_with_unknown_streams_is_waited_for(run):
    run("""
        class Exported:
            def __init__(self, array):
                self.array = array
            def __dlpack__(self, **options):
                return self.array.__dlpack__(**options)
            def __dlpack_device__(self):
                return self.array.__dlpack_device__()

        class Jax(Exported):
            __module__ = "jaxlib._jax"

        @cuda.jit
        def read(out, source):
            out[0] = source[0]

        def peek(array):
            return ctypes.c_double.from_address(array.device_ctypes_pointer).value

        with warnings.catch_warnings(record=True, action="always") as caught:
            out = cuda.device_array(1)
            read[1, 1](out, Jax(cuda.device_array(1)))
            assert peek(out) == 0 and not caught
            for wrap in (Exported, Jax, lambda array: cuda.from_dlpack(Jax(array))):
                array, before = cuda.to_device(np.ones(1)), cuda.device_array(1)
                before.copy_to_device(array, non_blocking_stream())
                mark[1, 1](wrap(array))
                assert (peek(before), peek(array)) == (1, 10)
        (warning,) = caught
        assert warning.category is errors.TreadleWarning and warning.filename == __file__
        assert "JAX arrays are immutable" in str(warning.message)
    """)


def test_a_write_to_a_captured_jax_array_is_waited_for_and_warned_of(run):
    run("""
        class Jax:
            __module__ = "jaxlib._jax"
            def __init__(self, array):
                self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
            __dlpack__ = None

        captured = Jax(cuda.device_array(1))

        @cuda.jit
        def reads(out):
            out[0] = captured[0]

        @cuda.jit
        def writes(out):
            out[0] = captured[0] = 0

        for kernel, is_written in ((reads, False), (writes, True)):
            out = cuda.device_array(1)
            with warnings.catch_warnings(record=True, action="always") as caught:
                kernel[1, 1](out)
            has_run = ctypes.c_double.from_address(out.device_ctypes_pointer).value == 10
            assert has_run == is_written == any("JAX" in str(each.message) for each in caught)
    """)


HALF = """
    source = cuda.CUSource('''
        #include <cuda_fp16.h>
        extern "C" __device__ float rounded(float x) { return __half2float(__float2half(x)); }
    ''')
    rounded = cuda.declare_device("rounded", "float32(float32)", link=source, abi="c")

    @cuda.jit
    def kernel(out):
        out[0] = rounded(out[0])

    kernel[1, 1](np.zeros(1))
    print(driver.last_linked_ptx().decode())
"""


def test_cuda_source_is_compiled_for_an_older_driver(run):
    if not any(importlib.metadata.distributions(name="nvidia-cuda-nvrtc")):
        pytest.skip("needs NVRTC from PyPI")
    ptx = run(HALF, STAND_IN_DRIVER=12020, STAND_IN_CHIP=86)
    assert ".target sm_86" in ptx and re.search(r"^\.version (.*)", ptx, re.M)[1] <= "8.2"


def test_lto_ir_is_linked_by_nvjitlink(run, lto_ir):
    if not any(importlib.metadata.distributions(name="nvidia-nvjitlink")):
        pytest.skip("needs nvJitLink from PyPI")
    library = lto_ir("ltoir", 'extern "C" __device__ float twice(float x) { return 2 * x; }')
    run(f"""
        def launch(name):
            function = cuda.declare_device(name, "float32(float32)", link="{library}", abi="c")

            @cuda.jit
            def kernel(out):
                out[0] = function(out[0])

            kernel[1, 1](np.zeros(1))

        launch("twice")
        with pytest.raises(errors.LinkerError, match="(?s)nvJitLink.*thrice"):
            launch("thrice")
    """)


def test_a_pool_gets_no_memory_back_while_queued_work_uses_it(run):
    run("""
        class Pool(cuda.cudadrv.driver.NumbaCUDAMemoryManager):
            def memalloc(self, size):
                own = super().memalloc(size)
                note = lambda: returned.append(ctypes.c_double.from_address(own.handle).value)
                return cuda.MemoryPointer(self.context, own.handle, size, finalizer=note)

        returned, source, stream = [], cuda.pinned_array(1), non_blocking_stream()
        source[0] = 3
        cuda.set_memory_manager(Pool)
        mark[1, 1, stream](cuda.device_array(1))
        cuda.to_device(source, stream)
        assert not returned
        cuda.synchronize()
        assert returned == [10, 3]
    """)


def test_loading_a_kernel_makes_no_failing_call_for_compute_sanitizer_to_report(run):
    run("""
        mark[1, 1](cuda.device_array(1))
        assert driver.load_count() == 1 and driver.lookups_that_failed() == 0
    """)


def test_a_bound_that_the_free_memory_cannot_hold_is_not_reserved(run):
    run("""
        @cuda.jit
        def kernel(out, sizes, most):
            items = cuda.local.array(sizes[0], np.float64, max_shape=most)
            items[:] = 1
            out[0] = items[sizes[0] // 2]

        out, sizes = cuda.device_array(1), cuda.to_device(np.array([5]))
        kernel[1, 32](out, sizes, 100_000)
        assert driver.last_allocation_bytes() == 32 * 800_000
        cuda.synchronize()
        others = cuda.device_array(48 << 20, np.uint8)
        kernel[1, 32](out, sizes, 100_000)
        assert driver.last_allocation_bytes() < 1 << 20
        assert driver.launch_count() == 2 and out[0] == 10
    """)
