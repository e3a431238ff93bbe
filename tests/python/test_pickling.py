"""Kernels and extensions reach other processes, even those that `__main__` defines."""

import copy
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

from treadle import cuda, float64, struct

SENDER = """
import pickle, sys
import cloudpickle
from treadle import cuda, types
from treadle.extending import Extension, overload, register_jitable

class Offset:
    by = 100

class OffsetType(types.Type):
    pass

extension = Extension("offsets")
extension.model(OffsetType)(lambda ty: {"by": types.int64})
extension.typeof(Offset)(lambda offset: OffsetType("Offset"))
extension.members(OffsetType, "by")

def double(x): ...

@overload(double)
def double_of_anything(x):
    return lambda x: 2 * x

@register_jitable
def increment(x):
    return x + 1

@cuda.jit("int64(int64)", device=True)
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)

@cuda.jit(fastmath=True)
def first(out, offset):
    out[cuda.grid(1)] = increment(double(factorial(4))) + offset.by

@cuda.jit("void(int64[::1])")
def second(out):
    out[0] = double(out[0])

messages = [pickle.dumps(first), pickle.dumps(second), cloudpickle.dumps(Offset())]
pickle.dump(messages, sys.stdout.buffer)
"""

RECEIVER = """
import pickle, sys
import numpy as np

messages = pickle.load(sys.stdin.buffer)
first, second, offset = map(pickle.loads, messages)
out = np.zeros(2, np.int64)
first[1, 2](out, offset)
second[1, 1](out)
print(out.tolist(), first.__name__, first.options.fastmath, pickle.loads(messages[0]) is first)
"""


def test_main_module_travels_by_value(tmp_path):
    (tmp_path / "sender.py").write_text(SENDER)
    sent = subprocess.check_output([sys.executable, tmp_path / "sender.py"])
    (tmp_path / "sender.py").unlink()
    received = subprocess.check_output([sys.executable, "-c", RECEIVER], input=sent)
    assert received == b"[298, 149] first True True\n"


def test_kernel_that_is_here_already_is_not_copied():
    kernel = cuda.jit(lambda out: None)
    assert pickle.loads(pickle.dumps(kernel)) is kernel is copy.deepcopy(kernel)
    launch = pickle.loads(pickle.dumps(kernel[2, (3, 4), 0, 16]))
    assert (launch.dispatcher, launch.blockdim, launch.sharedmem) == (kernel, (3, 4, 1), 16)


def test_class_that_arrives_again_during_compilation():
    """A worker unpickles the next task meanwhile, which replaces every method of the class."""

    @struct
    class Band:
        high: float64

        def limit(self, value):
            return min(value, self.high)

        @staticmethod
        def doubled(value):
            return 2 * value

    message = cloudpickle.dumps(Band)

    class Worker:
        @property
        def step(self):
            before = id(Band.limit)
            assert pickle.loads(message) is Band and id(Band.limit) != before
            return 1.5

    one, other = Worker(), Worker()

    @cuda.jit
    def kernel(band, out):
        total, limit = 0, band.limit
        for _ in range(3):
            total, limit = limit(total + one.step), band.limit
        out[0] = total
        out[1] = Band.doubled(other.step)

    out = np.zeros(2)
    kernel[1, 1](Band(4.0), out)
    assert out.tolist() == [4.0, 3.0]


@pytest.mark.parametrize(
    "module, name",
    [("_memory", "to_device"), ("_host_views", "MappedNDArray"), ("_layout", "Layout")],
)
def test_pickle_that_names_a_module_which_has_moved(module, name):
    found = pickle.loads(f"ctreadle.cuda.{module}\n{name}\n.".encode())
    assert found is getattr(getattr(cuda.cudadrv, module), name)
