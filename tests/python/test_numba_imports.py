"""Programs written for Numba run unedited. Each test has a process of its own."""

import importlib.util
import os
import textwrap

import pytest
from programs import ROOT, python, treadle, write

from treadle import cuda


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


PROGRAM = """
    import numba
    first = numba.cuda

    import numba.cuda.random
    import numba.cuda.cudadrv.devicearray as devicearray
    import numpy as np
    from numba import cuda, float32, guvectorize, types, vectorize, void
    from numba.cuda import int64, jit, libdevice
    from numba.cuda.cudadrv.driver import CudaAPIError
    from numba.cuda.random import create_xoroshiro128p_states

    import treadle

    assert first is cuda is treadle.cuda and cuda.__name__ == "treadle.cuda"
    assert numba.cuda.random is treadle.cuda.random
    assert isinstance(cuda.to_device(np.ones(1)), devicearray.DeviceNDArray)

    @jit(void(float32[:], types.int32))
    def fill(x, n):
        scratch = cuda.local.array(n, numba.float64)
        scratch[0] = float32(n) + int64(0.5)
        x[numba.cuda.grid(1)] = scratch[0]

    @vectorize([float32(float32)], target="cuda")
    def double(x):
        return 2 * x

    @guvectorize(["void(float32[:], float32[:])"], "(n)->()", target="cuda")
    def total(x, out):
        out[0] = x.sum()

    x = np.zeros(4, np.float32)
    fill[1, 4](x, 3)
    assert type(double).__module__.startswith("treadle.")
    assert total(double(x)) == 24

    from numba.core.errors import LoweringError, NumbaError, TypingError, UnsupportedError
    from numba.cuda import config, literal_unroll
    from numba.cuda.cudadrv import driver, runtime

    config.CUDA_LOW_OCCUPANCY_WARNINGS = numba.config.ENABLE_CUDASIM
    assert literal_unroll is treadle.literal_unroll and cuda.gpus.lst[0] is cuda.gpus[0]
    assert cuda.runtime.get_version() == runtime.get_version() == driver.driver.get_version()
    assert (11, 4) <= runtime.get_version() < (99, 0)

    assert issubclass(treadle.errors.LoweringError, LoweringError)
    assert issubclass(treadle.errors.UnsupportedError, UnsupportedError)
    try:
        jit(lambda x: x.absent)[1, 1](x)
    except TypingError as error:
        assert isinstance(error, NumbaError) and str(error).startswith("float32[::1] has no")
    else:
        raise AssertionError

    try:
        import numba.cuda.simulator
    except ModuleNotFoundError as error:
        assert "treadle" in str(error)
    else:
        raise AssertionError
"""

# Runs a script with Numba out of sight.
WITHOUT_NUMBA = """
    import importlib.machinery, runpy, sys, treadle

    find = importlib.machinery.PathFinder.find_spec
    hiding = lambda name, *rest: None if name == "numba" else find(name, *rest)
    importlib.machinery.PathFinder.find_spec = hiding
    treadle.redirect_numba()
    runpy.run_path(sys.argv[1])
    import numba
    try:
        numba.njit
    except AttributeError as error:
        print(error)
"""


def test_every_spelling_is_answered(tmp_path):
    treadle("run", write(tmp_path / "program.py", PROGRAM))


def test_numba_need_not_be_installed(tmp_path):
    done = python(write(tmp_path / "hide.py", WITHOUT_NUMBA), write(tmp_path / "p.py", PROGRAM))
    assert "numba.njit is part of Numba, which is not installed" in done.stdout


@needs("numba")
def test_one_call_serves_after_numba_has_been_imported(tmp_path):
    before = "    import numba.cuda.random, treadle\n    treadle.redirect_numba()\n"
    python(write(tmp_path / "program.py", before + PROGRAM))


@needs("numba")
def test_the_cpu_side_is_left_alone(tmp_path):
    program = """
        import os, sys
        assert "numba" not in sys.modules
        os.environ["NUMBA_NUM_THREADS"] = "1"
        import numba, numpy as np
        from numba import cuda

        @numba.njit
        def square(x):
            return x * x

        @cuda.jit
        def kernel(x):
            x[0] = square(x[0])

        x = np.array([square(3.0)])
        kernel[1, 1](x)
        assert x[0] == 81 and square.nopython_signatures and numba.config.NUMBA_NUM_THREADS == 1
        halve = numba.vectorize(["f8(f8)"])(lambda x: x / 2)
        assert type(halve).__module__.startswith("numba.") and halve(x) == 40.5
    """
    treadle("run", write(tmp_path / "program.py", program))


def test_child_processes_are_answered_too(tmp_path):
    program = """
        import multiprocessing
        from numba import cuda

        def name():
            return cuda.__name__

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(name))
    """
    assert treadle("run", write(tmp_path / "program.py", program)).stdout == "treadle.cuda\n"


def test_the_environments_own_sitecustomize_still_runs(tmp_path):
    write(tmp_path / "sitecustomize.py", "print('customised')")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    program = "import sitecustomize; print(sitecustomize.__file__)"
    done = treadle("run", "-c", program, PYTHONPATH=path, PYTHONUNBUFFERED=1)
    assert done.stdout.endswith(f"customised\ncustomised\n{tmp_path / 'sitecustomize.py'}\n")


@needs("stumpy")
def test_stumpy_agrees_with_itself(tmp_path):
    program = """
        import numpy as np
        import stumpy
        from numba import cuda

        if __name__ == "__main__":
            assert cuda.__name__ == "treadle.cuda"
            a, b = np.random.default_rng(0).normal(size=(2, 96)).cumsum(axis=1)
            for options in {}, {"k": 3}, {"T_B": b, "ignore_trivial": False}:
                found = stumpy.gpu_stump(a, 8, **options).astype(float)
                np.testing.assert_allclose(found, stumpy.stump(a, 8, **options).astype(float))
            # Two devices take a pool of new processes, even if they are the same one.
            found = stumpy.gpu_stump(a, 8, device_id=[0, 0]).astype(float)
            np.testing.assert_allclose(found, stumpy.stump(a, 8).astype(float))
    """
    # At this size stumpy's CPU side runs far sooner as plain Python than Numba compiles it.
    target = "cuda" if cuda.get_current_device().is_gpu else "cpu"
    path = write(tmp_path / "program.py", program)
    treadle("run", path, NUMBA_DISABLE_JIT=1, TREADLE_TARGET=target)


@needs("distributed")
def test_the_dask_example_runs_on_a_local_cluster():
    assert "agrees with NumPy" in python(ROOT / "examples/dask_cluster.py").stdout


@needs("numba")
def test_kernels_see_what_numba_has_been_taught(tmp_path):
    program = """
        import numba
        import numpy as np
        from numba import cuda, types
        from numba.extending import overload, register_jitable

        def weight(x): ...

        @overload(weight, target="cpu")
        def on_the_host(x):
            return lambda x: -1

        @overload(weight)
        def anywhere(x):
            if isinstance(x, types.Array) and x.dtype == numba.float64:
                return lambda x: len(x)
            if isinstance(x, types.Integer):
                return lambda x: 100

        @register_jitable
        def total(a):
            result = 0
            for i in numba.prange(len(a)):
                result += weight(i)
            return result

        @cuda.jit
        def kernel(a):
            a[numba.literally(0)] = total(a) + weight(a)
            for x in numba.literal_unroll((1, 0.5)):
                numba.carray(a.ctypes.data, 2, np.float64)[1] += x

        a = np.zeros(2)
        kernel[1, 1](a)
        assert a.tolist() == [202, 1.5], a
    """
    treadle("run", write(tmp_path / "program.py", program))


def test_names_that_libraries_import():
    source = """
        from numba.cuda import LTOIR, HostOnlyCUDAMemoryManager, MemoryPointer
        from numba.cuda import open_ipc_array, set_memory_manager
        from numba.cuda.cudadrv.driver import BaseCUDAMemoryManager, GetIpcHandleMixin, LinkerError
        from numba.cuda.dispatcher import CUDADispatcher
        from numba import cuda
        assert isinstance(cuda.jit(lambda a: None), CUDADispatcher)
        import numba_cuda_mlir.cuda
        assert numba_cuda_mlir.cuda.jit is cuda.jit
        from numba_cuda_mlir import cuda as theirs, types
        from numba_cuda_mlir.cuda.random import xoroshiro128p_type
        assert theirs is cuda and types.float32 is cuda.float32
    """
    treadle("run", "-c", textwrap.dedent(source))


def test_each_of_numba_cudas_names_is_there_or_refused_with_a_reason():
    source = """
        import pkgutil, sys, tomllib
        from numba import cuda

        for scope, names in tomllib.loads(open(sys.argv[1]).read()).items():
            holder = cuda.gpus[0] if scope.endswith(".Device") else pkgutil.resolve_name(scope)
            for name in names.split():
                try:
                    getattr(holder, name)
                except AttributeError as error:
                    if not str(error).partition(f".{name}: ")[2]:
                        print(scope, name)
    """
    names = ROOT / "tests/fixtures/numba-cuda-0.30.4-names.toml"
    assert treadle("run", "-c", textwrap.dedent(source), names).stdout == ""


def test_an_import_of_what_is_absent_gives_the_reason():
    source = """
        for statement in (
            "from numba.cuda import simulator",
            "import numba.cuda.cudadrv.nvvm",
            "from numba.cuda.extending import type_callable",
            "from numba.cuda.dispatcher import CUDACache",
        ):
            try:
                exec(statement)
            except ImportError as error:
                print(error)
    """
    simulator, *others = treadle("run", "-c", textwrap.dedent(source)).stdout.splitlines()
    assert "TREADLE_TARGET=cpu" in simulator
    assert ["treadle.extending" in line for line in others] == [True] * 3


def test_ptx_is_not_handed_out_for_a_launch_with_numbas_arguments():
    kernel = cuda.jit("void(float64[:])")(lambda a: None)
    with pytest.raises(NotImplementedError, match="do not take their arguments as Numba's do"):
        next(iter(kernel.overloads.values()))._codelibrary.get_asm_str()


def test_pytest_runs_with_no_warning(tmp_path):
    test = "def test_it():\n    from numba import cuda\n    assert 'treadle' in cuda.__name__"
    write(tmp_path / "test_it.py", test)
    # pytest-benchmark warns in what it takes for a worker of a parallel run.
    command = ["run", "-m", "pytest", "-q", "-W", "error"]
    report = treadle(*command, cwd=tmp_path, PYTEST_XDIST_WORKER=None).stdout
    assert "1 passed" in report and "warning" not in report


@needs("numba")
def test_numbas_ufunc_decorators_need_no_signature():
    source = """
        import numba, numpy as np

        @numba.guvectorize("(n)->()", target="cuda")
        def total(row, out):
            out[0] = row.sum()

        double = numba.vectorize(target="cuda")(lambda x: 2 * x)
        assert total(double(np.ones((2, 3))), np.zeros(2)).tolist() == [6, 6]
    """
    treadle("run", "-c", textwrap.dedent(source))
