"""Each fault gives a clear exception, and the process goes on."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest

from treadle import cuda

IS_GPU = cuda.get_current_device().is_gpu


def run(script, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "TREADLE_TARGET"}
    command = [sys.executable, "-c", f"from treadle import cuda\n{script}"]
    return subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=60
    )


def test_with_no_gpu_the_cpu_stands_in_and_says_so_once():
    done = run("print(cuda.is_available(), cuda.to_device([4])[0])", CUDA_VISIBLE_DEVICES="")
    assert done.stdout == "False 4\n"
    assert done.stderr.count("kernels run on the CPU") == 1


def test_the_reason_for_having_no_gpu_can_be_asked_for():
    assert "driver" in run("print(cuda.cuda_error())", CUDA_VISIBLE_DEVICES="").stdout
    assert run("print(cuda.cuda_error())", TREADLE_TARGET="cpu").stdout == "None\n"


def test_the_cpu_is_available_when_asked_for():
    done = run("print(cuda.is_available(), cuda.get_current_device().name)", TREADLE_TARGET="cpu")
    assert (done.stdout, done.stderr) == ("True CPU\n", "")


@pytest.mark.parametrize(("target", "cause"), [("cuda", "driver"), ("tpu", "cpu or cuda")])
def test_a_target_that_is_missing_is_an_error(target, cause):
    done = run("cuda.device_array(1)", TREADLE_TARGET=target, CUDA_VISIBLE_DEVICES="")
    assert "CudaSupportError" in done.stderr
    assert cause in done.stderr.splitlines()[-1]


FORK = """
import os
values = cuda.to_device([1, 2])
if os.fork() == 0:
    try:
        values.copy_to_host()
    except cuda.driver.CudaDriverError as error:
        print(error, flush=True)
    del values
    os._exit(0)
print(os.wait()[1], values[1])
"""


@pytest.mark.skipif(not IS_GPU, reason="needs a GPU")
def test_a_forked_child_is_told_to_spawn():
    child, parent = run(FORK).stdout.splitlines()
    assert "'spawn'" in child
    assert parent == "0 2"


@pytest.mark.parametrize("notice", [lambda _: cuda.synchronize(), lambda a: a.copy_to_host()])
def test_an_exception_outlives_its_kernel_and_is_raised_once(notice):
    @cuda.jit
    def refuse(values):
        if values[0] == 0:
            raise ValueError("nothing there")

    values = cuda.to_device(np.zeros(1))
    with pytest.raises(ValueError, match="nothing there"):
        refuse[64, 64](values)
        del refuse
        gc.collect()
        notice(values)
    cuda.synchronize()
    assert values[0] == 0
