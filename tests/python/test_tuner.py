"""The tuner that measures: on the stand-in driver, where time goes by blocks, and on a GPU."""

import textwrap

import pytest
from programs import python, write
from test_stand_in_driver import library_folder, run  # noqa: F401

from treadle import cuda

HEAD = """
import os, time

def said(kernel):
    return kernel._overloads()[-1].tuning

def tune(kernel, launch, seconds=60):
    "Launches until the tuner has chosen, and gives the count of launches."
    count, end = 0, time.monotonic() + seconds
    while not count or said(kernel)[-1].startswith(("none yet", "under way")):
        assert time.monotonic() < end, said(kernel)
        launch()
        count += 1
        time.sleep(0.0002)
    return count
"""

ON_THE_STAND_IN = """
BLOCKS = 1 << 20  # Merging must leave 2^17 of them.

@cuda.jit
def work(out, n):
    out[0] = n

out = cuda.device_array(1)

def step(n=1, blocks=BLOCKS, stream=0):
    work[blocks, 32, stream](out, n)
    cuda.synchronize()
"""

ON_A_GPU = """
import faulthandler, threading
import numpy as np
from treadle import cuda

N = 1 << 22

@cuda.jit
def count(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] += 1

def counter(stream=0):
    x = cuda.to_device(np.zeros(N, np.int32))

    def step():
        count[N // 64, 64, stream](x)
        (stream or cuda).synchronize()

    return x, step
"""


@pytest.fixture
def simulate(run, tmp_path):  # noqa: F811
    def simulate(body, **variables):
        defaults = {"STAND_IN_BLOCK_NANOSECONDS": 1, "TREADLE_CACHE_DIR": tmp_path / "cache"}
        defaults |= {"TREADLE_TUNE": None, "TREADLE_CACHE": None}
        return run(HEAD + ON_THE_STAND_IN + textwrap.dedent(body), **defaults | variables)

    return simulate


@pytest.fixture
def on_gpu(tmp_path):
    if not cuda.get_current_device().is_gpu:
        pytest.skip("needs a GPU")

    def on_gpu(body):
        script = write(tmp_path / "program.py", HEAD + ON_A_GPU + textwrap.dedent(body))
        return python(script, TREADLE_TUNE=None, TREADLE_CACHE_DIR=tmp_path / "cache")

    return on_gpu


def test_the_fastest_is_kept_with_no_extra_launch_and_then_recalled(simulate):
    program = """
        assert tune(work, step) == driver.launch_count()
        step()
        assert driver.last_grid_width() == BLOCKS // 8 and driver.loads_that_waited() == 0
        step(n=2)
        assert driver.last_grid_width() == BLOCKS
        print(said(work), driver.load_count())
        time.sleep(0.5)
    """
    assert "=8x (0.12 of the time) for grid (1048576, 1, 1), n: 1" in simulate(program)
    recalled = simulate(program)
    assert "from the cache" in recalled and recalled.endswith("] 2\n")


def test_sizes_that_keep_changing_are_tuned_once_for_all(simulate):
    simulate("""
        import itertools
        steps = itertools.count(1)
        tune(work, lambda: step(n := next(steps), BLOCKS + n))
        loads = driver.load_count()
        for n in range(1000, 1300):
            step(n, BLOCKS + n)
            assert driver.last_grid_width() == -(-(BLOCKS + n) // 8)
        assert len(said(work)) == 1 and said(work)[0].endswith("for grid (*, 1, 1)")
        assert driver.load_count() == loads <= 21
    """)


@pytest.mark.parametrize("variables", [{"TREADLE_TUNE": 0}, {"STAND_IN_BLOCK_NANOSECONDS": 0}])
def test_nothing_is_compiled_if_it_is_off_or_the_kernel_is_short(simulate, variables):
    program = """
        for _ in range(3000):
            step()
        assert said(work)[0].startswith("none") and driver.load_count() == 1
    """
    simulate(program, **variables)


def test_a_capture_at_any_moment_stays_valid(simulate):
    simulate("""
        stream = cuda.stream()

        def capture_and_step():
            step(stream=stream)
            driver.begin_capture(ctypes.c_void_p(int(stream)))
            work[BLOCKS, 32, stream](out, 1)
            time.sleep(0.001)
            assert driver.end_capture()
            driver.destroy_graph()

        tune(work, capture_and_step)
        assert driver.last_grid_width() == BLOCKS // 8
    """)


def test_no_code_is_loaded_while_a_kernel_may_wait_for_the_host(simulate):
    simulate("""
        @cuda.jit
        def spin(flag):
            while cuda.atomic.add(flag, 0, 0) == 0:
                pass

        own, other = non_blocking_stream(), non_blocking_stream()
        flag = cuda.device_array(1, stream=other)
        out = cuda.device_array(1, stream=own)
        step(stream=own)
        spin[1, 1, other](flag)
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            work[BLOCKS, 32, own](out, 1)
            own.synchronize()
            time.sleep(0.001)
        assert said(work)[0].startswith("under way") and driver.load_count() == 2
        tune(work, step)
    """)


def test_no_code_is_loaded_while_another_library_has_work_on_a_non_blocking_stream(simulate):
    simulate("""
        own, theirs = non_blocking_stream(), non_blocking_stream()
        out = cuda.device_array(1, stream=own)
        step(stream=own)
        text = ctypes.create_string_buffer(2)
        driver.cuMemcpyAsync(text, b"x", ctypes.c_size_t(1), ctypes.c_void_p(int(theirs)))
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            work[BLOCKS, 32, own](out, 1)
            own.synchronize()
            time.sleep(0.001)
        assert said(work)[0].startswith("under way") and driver.load_count() == 1
        assert text.value == b""
        tune(work, step)
        assert text.value == b"x" and driver.loads_that_waited() == 0
    """)


def test_a_kernel_that_always_follows_another_is_tuned(simulate):
    simulate("""
        @cuda.jit(tune=False)
        def first(out):
            out[0] = 0

        step()
        tune(work, lambda: (first[1, 1](out), step()))
        assert driver.last_grid_width() == BLOCKS // 8 and driver.loads_that_waited() == 0
    """)


def test_a_program_that_keeps_work_queued_is_never_made_to_wait(simulate):
    simulate("""
        events = [cuda.event(), cuda.event()]

        def pipelined():
            work[BLOCKS, 32](out, 1)
            events[0].record()
            events.reverse()
            events[0].synchronize()
            time.sleep(0.002)

        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            pipelined()
        assert said(work)[0].startswith("under way") and driver.load_count() == 1
        tune(work, step)
        assert driver.loads_that_waited() == 0
    """)


def test_a_process_can_fork_and_exit_while_candidates_compile(simulate):
    simulate("""
        while not said(work)[0].startswith("under way") if work._overloads() else True:
            step()
        warnings.simplefilter("ignore", DeprecationWarning)
        if (child := os.fork()) == 0:
            assert ".entry" in cuda.compile_ptx(lambda: None, (), cc=(9, 0))[0]
            raise SystemExit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    """)


def test_threads_that_tune_together_run_each_launch_once(on_gpu):
    on_gpu("""
        def launch_and_check():
            x, step = counter(cuda.stream())
            launches = tune(count, step)
            passed.append((x.copy_to_host() == launches).all())

        passed, threads = [], [threading.Thread(target=launch_and_check) for _ in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert passed == [True] * 3
    """)


def test_a_program_that_never_waits_is_tuned(on_gpu):
    on_gpu("""
        x, _ = counter()
        launches = tune(count, lambda: [count[N // 64, 64](x) for _ in range(50)])
        assert (x.copy_to_host() == 50 * launches).all()
    """)


def test_graphs_captured_while_it_tunes_replay_once(on_gpu):
    pytest.importorskip("cupy")
    on_gpu("""
        import cupy
        theirs = cupy.cuda.Stream(non_blocking=True)
        stream = cuda.external_stream(theirs.ptr)
        x = cuda.to_device(np.zeros(N, np.int32), stream)

        def step():
            count[N // 64, 64, stream](x)
            theirs.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
            count[N // 64, 64, stream](x)
            time.sleep(0.0005)
            theirs.end_capture().launch(theirs)
            theirs.synchronize()

        launches = tune(count, step)
        assert (x.copy_to_host() == 2 * launches).all()
    """)


def test_a_kernel_that_waits_for_the_host_is_not_waited_for(on_gpu):
    on_gpu("""
        @cuda.jit
        def spin(flag):
            while flag[0] == 0:
                cuda.threadfence_system()

        (x, step), other = counter(cuda.stream()), cuda.stream()
        flag = cuda.mapped_array(1, np.int32, stream=other)
        flag[0] = 0
        step()
        faulthandler.dump_traceback_later(20, exit=True)
        spin[1, 1, other](flag)
        end = time.monotonic() + 1
        while time.monotonic() < end:
            step()
        flag[0] = 1
        tune(count, step)
    """)


@pytest.mark.parametrize("step", ["step()", "count[N // 64, 64, own](x)"])
def test_another_librarys_kernel_that_waits_for_the_host_is_not_waited_for(on_gpu, step):
    pytest.importorskip("cupy")
    on_gpu(f"""
        import cupy
        source = 'extern "C" __global__ void spin(volatile int *flag) {{ while (!*flag); }}'
        spin, theirs = cupy.RawKernel(source, "spin"), cupy.cuda.Stream(non_blocking=True)
        x, step = counter(own := cuda.stream())
        flag, one = cupy.zeros(1, np.int32), np.ones(1, np.int32)
        step()
        cuda.synchronize()
        faulthandler.dump_traceback_later(60, exit=True)
        spin((1,), (1,), (flag,), stream=theirs)
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            {step}
        assert said(count)[0].startswith("under way")
        flag.set(one)
        tune(count, step)
    """)
