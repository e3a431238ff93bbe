"""What the CUDA driver, PyTorch and JAX require of us. Each test is a process with a deadline."""

import subprocess
import sys
import textwrap

import pytest

from treadle import cuda

pytestmark = pytest.mark.skipif(not cuda.get_current_device().is_gpu, reason="needs a GPU")


HEAD = """
import ctypes, faulthandler, os, time
faulthandler.dump_traceback_later(40, exit=True)
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import numpy as np
from treadle import cuda

def deadline():
    faulthandler.dump_traceback_later(6, exit=True)

@cuda.jit
def slow_set(a, value, steps):  # 3_000_000 steps are some tens of milliseconds
    drift = 0.5
    for _ in range(steps):
        drift = drift * drift + 0.125
    a[0] = value if drift < 1 else 0

@cuda.jit
def with_frame(out, n):
    a = cuda.local.array(n, np.float64)
    for i in range(n):
        a[i] = i
    total = 0.0
    for i in range(n):
        total += a[(7 * i) % n]
    out[cuda.grid(1)] = total
"""


def child(tmp_path, body):
    script = tmp_path / "child.py"
    script.write_text(HEAD + textwrap.dedent(body))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout[-500:] + done.stderr[-1500:]


def test_a_fenced_poll_sees_the_hosts_write(tmp_path):
    child(
        tmp_path,
        """
        @cuda.jit
        def poll(flag, out, turns):
            for _ in range(turns):  # Bounded: a second or two.
                if flag[0] != 0:
                    out[0] = 1
                    return
                cuda.threadfence_system()
                cuda.nanosleep(1000)
        flag, out = cuda.mapped_array(1, np.int32), cuda.to_device(np.zeros(1))
        flag[0] = 0
        poll[1, 1](flag, out, 1); cuda.synchronize()
        poll[1, 1](flag, out, 500_000)
        time.sleep(0.1)
        flag[0] = 1
        cuda.synchronize()
        assert out[0] == 1, "the kernel never saw the flag"
    """,
    )


def test_many_launches_behind_a_callback(tmp_path):
    child(
        tmp_path,
        """
        a, stream = cuda.device_array(1), cuda.stream()
        launch = slow_set[1, 1, stream]
        launch(a, 1, 1); stream.synchronize()
        deadline()
        launch(a, 1, 30_000_000)
        stream.add_callback(lambda *_: None)
        for _ in range(20_000):
            launch(a, 1, 1)
        stream.synchronize()
    """,
    )


def test_pytorch_before_2_10_waits_for_the_kernel(tmp_path):
    child(
        tmp_path,
        """
        import torch
        del torch.Tensor.__dlpack_c_exchange_api__  # New in 2.10.
        for steps in (1, 10_000_000):
            with torch.cuda.stream(torch.cuda.Stream()):
                t = torch.zeros(1, device="cuda")
                slow_set[1, 1](t, 5, steps)
                got = (t + 1).item()
            torch.cuda.synchronize()
        assert got == 6, got
    """,
    )


def test_a_jax_array_is_refused_or_written_in_order(tmp_path):
    child(
        tmp_path,
        """
        import jax.numpy as jnp
        print("read-only:", jnp.zeros(1).__cuda_array_interface__["data"][1])
        for steps in (1, 10_000_000):
            x = jnp.arange(2.0)
            try:
                slow_set[1, 1](x, 5, steps)
            except TypeError:
                raise SystemExit(0)
            got = (x + 1).tolist()
            cuda.synchronize()
        assert got == [6, 2], got
    """,
    )


def test_a_write_to_a_saved_tensor_is_noticed(tmp_path):
    child(
        tmp_path,
        """
        import torch
        x = torch.ones(1, device="cuda", requires_grad=True)
        y = x * x
        try:
            slow_set[1, 1](x, 5, 1)
            y.backward()
        except (RuntimeError, TypeError, BufferError):
            raise SystemExit(0)
        assert x.grad.item() == 2, x.grad
    """,
    )


def test_a_negated_view_of_one_element(tmp_path):
    child(
        tmp_path,
        """
        import torch
        @cuda.jit
        def first(a, out):
            out[0] = a[0]
        t, out = torch.tensor([1 + 2j], device="cuda").conj().imag, np.zeros(1)
        try:
            first[1, 1](t, out)
        except TypeError:
            raise SystemExit(0)
        assert out[0] == t.item(), (out, t)
    """,
    )


def test_a_mapped_array_in_a_captured_launch(tmp_path):
    child(
        tmp_path,
        """
        import torch
        m, graph = cuda.mapped_array(1), torch.cuda.CUDAGraph()
        slow_set[1, 1](m, 1, 1); cuda.synchronize()
        with torch.cuda.graph(graph):
            slow_set[1, 1, torch.cuda.current_stream()](m, 5, 1)
        graph.replay(); torch.cuda.synchronize()
        assert m[0] == 5
    """,
    )


def test_a_float_atomic_max_on_a_local_array(tmp_path):
    child(
        tmp_path,
        """
        @cuda.jit
        def k(out, n):
            a = cuda.local.array(4, np.float32)
            a[:] = 0
            cuda.atomic.max(a, n, 3)
            out[0] = a[n]
        out = np.zeros(1)
        k[1, 1](out, 1)
        assert out[0] == 3
    """,
    )


def test_the_stack_limit_lowered_by_another_library(tmp_path):
    child(
        tmp_path,
        """
        out, n = cuda.device_array(256), 1000
        with_frame[1, 256](out, n); cuda.synchronize()
        assert ctypes.CDLL("libcuda.so.1").cuCtxSetLimit(0, ctypes.c_size_t(1024)) == 0
        with_frame[1, 256](out, n)
        assert (out.copy_to_host() == n * (n - 1) / 2).all()
    """,
    )


def test_another_librarys_callback_runs_while_we_block(tmp_path):
    child(
        tmp_path,
        """
        import cupy
        stream, a = cupy.cuda.Stream(), cuda.device_array(1)
        large = cuda.device_array(cuda.current_context().get_memory_info().total // 12, "u1")
        launch, event = slow_set[1, 1, stream], cuda.event()
        launch(a, 1, 1); stream.synchronize()
        deadline()
        for block in (lambda: launch(a, 1, 1), lambda: event.record(stream)):
            launch(a, 1, 30_000_000)
            stream.launch_host_func(lambda _: None, None)
            for _ in range(20_000):
                block()
        launch(a, 1, 10_000_000)
        stream.launch_host_func(lambda _: None, None)
        del large
        stream.synchronize()
    """,
    )


def test_a_launch_with_a_frame_can_be_captured(tmp_path):
    child(
        tmp_path,
        """
        import torch
        out, graph = torch.zeros(256, device="cuda"), torch.cuda.CUDAGraph()
        with_frame[1, 256](out, 1000)
        with torch.cuda.graph(graph):
            with_frame[1, 256](out, 1000)
        out.zero_(); graph.replay()
        assert out.tolist() == [499500] * 256
    """,
    )


def test_selecting_a_gpu_leaves_other_libraries_working(tmp_path):
    child(
        tmp_path,
        """
        def context():
            found = ctypes.c_void_p()
            assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(found)) == 0
            return found.value
        with cuda.gpus[0]:
            assert context()
        assert context() is None
        cuda.select_device(0)
        selected = context()
        import cupy
        with cuda.gpus[0]:
            assert cupy.ones(2).sum() == 2
        assert cupy.ones(3).sum() == 3 and context() == selected
    """,
    )
