"""The checker reports every planted bug, and nothing in correct kernels."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from planted_bugs import BUGS

from treadle import cuda, int32
from treadle.errors import KernelCheckError

pytestmark = pytest.mark.skipif(cuda.get_current_device().is_gpu, reason="needs the CPU back end")

CASES = Path(__file__).parents[1] / "cases"
checked = cuda.jit(check=True)
REPORTS = {
    "bounds": (IndexError, "out of bounds"),
    "race": (KernelCheckError, "^data race"),
    "uninitialized": (KernelCheckError, "^uninitialized read"),
    "barrier": (KernelCheckError, "^threads wait at different barriers"),
    "mask": (KernelCheckError, "mask does not match"),
    "deadlock": (KernelCheckError, "^deadlock"),
}


def report_of(bug):
    exception, title = REPORTS[bug.kind]
    with pytest.raises(exception, match=title) as caught:
        bug.run(checked)
    return str(caught.value)


@pytest.mark.parametrize("name", BUGS)
def test_planted_bug_is_reported(name):
    report = report_of(BUGS[name])
    assert [text for text in BUGS[name].mentions if text not in report] == [], report


def test_a_report_is_the_same_each_time():
    @checked
    def scatter(places, out):
        i = cuda.grid(1)
        out[places[i]] = i

    places = np.random.default_rng(0).permutation(1 << 14)
    places[[9_000, 15_000]] = places[[300, 12_000]]
    reports = set()
    for _ in range(3):
        with pytest.raises(KernelCheckError, match=rf"index \[{places[300]}\]") as caught:
            scatter[256, 64](places, np.zeros(len(places)))
        reports.add(str(caught.value))
    assert len(reports) == 1


def test_index_in_a_reversed_and_transposed_argument():
    @checked
    def kernel(a):
        a[2, 1] = cuda.threadIdx.x

    with pytest.raises(KernelCheckError, match=r"argument 'a' at index \[2, 1\]"):
        kernel[1, 2](np.zeros((5, 8))[::-1, ::2].T)


def test_an_element_for_each_position_is_not_enough():
    @checked
    def shift(source, out):
        i = cuda.grid(1)
        out[i] = source[i] + 1

    a = cuda.to_device(np.zeros(9))
    shift[2, 4](a, a)
    with pytest.raises(KernelCheckError, match="data race"):
        shift[2, 4](a[1:], a[:-1])
    with pytest.raises(KernelCheckError, match=r"thread \(0, 1, 0\)"):
        shift[2, (4, 2)](a, a)


def test_neighbouring_bytes_do_not_race():
    @checked
    def kernel(a):
        a[cuda.grid(1)] += 1

    a = np.zeros(64, np.uint8)
    kernel[2, 32](a)
    assert a.all()


def test_threads_may_all_store_the_same_value():
    @checked
    def kernel(found):
        found[0] = 1

    found = np.zeros(1)
    kernel[2, 32](found)
    assert found[0] == 1


def test_syncwarp_orders_a_chain_of_lanes():
    @checked
    def kernel(out):
        box, t = cuda.shared.array(1, int32), cuda.threadIdx.x
        if t == 0:
            box[0] = 7
        if t < 2:
            cuda.syncwarp(0b011)
        if t > 0:
            cuda.syncwarp(0b110)
        if t == 2:
            out[0] = box[0]

    out = np.zeros(1)
    kernel[1, 3](out)
    assert out[0] == 7


def test_last_block_reduces_what_the_others_published():
    @checked
    def kernel(partial, done, out):
        is_last, t = cuda.shared.array(1, int32), cuda.threadIdx.x
        partial[cuda.blockIdx.x, t] = 1
        cuda.syncthreads()
        if t == 0:
            cuda.threadfence()
            is_last[0] = cuda.atomic.add(done, 0, 1) == cuda.gridDim.x - 1
        cuda.syncthreads()
        if is_last[0]:
            for block in range(cuda.gridDim.x):
                out[t] += partial[block, t]
            if t == 1:
                done[0] = 0

    done, out = np.zeros(1, np.int32), np.zeros(8)
    kernel[5, 8](np.zeros((5, 8)), done, out)
    assert (done[0], out.tolist()) == (0, [5] * 8)


def test_order_passes_along_a_chain_of_flags():
    @checked
    def kernel(values, ready):
        b = cuda.blockIdx.x
        while b > 0 and cuda.atomic.add(ready, b - 1, 0) == 0:
            pass
        values[b] = 1
        for earlier in range(b):
            values[b] += values[earlier]
        cuda.threadfence()
        cuda.atomic.exch(ready, b, 1)

    values = np.zeros(6)
    kernel[6, 1](values, np.zeros(6, np.int32))
    assert values.tolist() == [1, 2, 4, 8, 16, 32]


def run_pytest(*arguments):
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TREADLE_CHECK": "0"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "treadle.pytest_plugin", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_correct_kernels_pass_under_the_plugin():
    result = run_pytest("--treadle-check", str(CASES))
    assert result.returncode == 0, result.stdout


def test_plugin_fails_a_test_with_a_race(tmp_path):
    test = tmp_path / "test_racy.py"
    test.write_text(
        "import numpy\n"
        "from treadle import cuda\n"
        "@cuda.jit\n"
        "def count(a):\n"
        "    a[0] += 1\n"
        "def test_count():\n"
        "    count[1, 2](numpy.zeros(1))\n"
    )
    assert run_pytest(str(test)).returncode == 0
    result = run_pytest("--treadle-check", str(test))
    assert result.returncode == 1
    assert "data race on argument 'a' at index [0]" in result.stdout


def test_threads_of_a_plane_race_only_if_they_run_past_a_row():
    @checked
    def kernel(flat, width):
        x, y = cuda.grid(2)
        flat[y * width + x] = y

    kernel[(2, 2), (4, 2)](np.zeros(40), 8)
    for shape, width in [((4, 2), 7), ((4, 2), 3), ((4, 2), np.int8(-1))]:
        with pytest.raises(KernelCheckError, match="data race"):
            kernel[(2, 2), shape](np.zeros(40), width)


def test_own_elements_of_a_plane_race_along_z_or_when_transposed():
    @checked
    def layers(a):
        x, y = cuda.grid(2)
        a[y, x] = cuda.threadIdx.z

    @checked
    def transpose(a):
        x, y = cuda.grid(2)
        a[y, x] = a[x, y] + 1

    for launch in (layers[1, (4, 4, 2)], transpose[1, (4, 4)]):
        with pytest.raises(KernelCheckError, match="data race"):
            launch(np.zeros((4, 4)))


def test_an_index_outside_a_tuple_is_reported():
    @checked
    def extent(a, axis):
        a[0] = a.shape[axis]

    with pytest.raises(IndexError, match="tuple index out of range"):
        extent[1, 1](np.zeros(1), 1)
