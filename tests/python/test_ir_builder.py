"""`treadle.ir`: functions built with no Python text."""

import functools
import math
import pickle

import numpy as np
import pytest
from programs import ROOT, python

from treadle import cuda
from treadle.errors import CompileError, TypingError
from treadle.ir import FunctionBuilder, SourceFile
from treadle.testing import render

FILE = SourceFile("rules.txt", "steps of n:\n  halve ½ or triple")


def collatz():
    b = FunctionBuilder("steps", ["n"], FILE.span(0, 11))
    n, count = b.variable("n"), b.variable("count")
    head, body, even, odd, done = (b.block() for _ in range(5))
    b.write(n, b.arguments[0])
    b.write(count, 0)
    b.jump(head)
    b.switch_to(head)
    b.branch(b.apply("operator.ne", b.read(n), 1), body, done)
    b.switch_to(body)
    b.write(count, b.apply("operator.add", b.read(count), 1))
    b.branch(b.apply("operator.mod", b.read(n), 2), odd, even)
    b.switch_to(even)
    with b.at(FILE.span(22, 24)):
        b.write(n, b.apply("operator.rshift", b.read(n), 1))
    b.jump(head)
    b.switch_to(odd)
    b.write(n, b.apply("operator.add", b.apply("operator.mul", b.read(n), 3), 1))
    b.jump(head)
    b.switch_to(done)
    b.return_value(b.read(count))
    return b.finish()


def table():
    """A kernel that calls a built function, a library's and one with keywords."""
    b = FunctionBuilder("table", ["out", "first"], FILE.span())
    out, first = b.arguments
    scaled = cuda.jit(lambda x, by=1, plus=0: x * by + plus, device=True)
    with b.when(b.apply("operator.lt", first, 1)):
        b.raise_exception(b.call(ValueError, "start from 1"))
    with b.for_each(b.call(range, b.call(len, out))) as i:
        steps = b.call(cuda.jit(collatz(), device=True), b.apply("operator.add", first, i))
        b.apply("operator.setitem", out, i, b.call(scaled, steps, plus=b.call(math.sqrt, 0.25)))
    return b.finish()


def test_variables_loops_and_calls():
    kernel, out = cuda.jit(table()), np.zeros(3)
    kernel[1, 1](out, first=5)
    assert out.tolist() == [5.5, 8.5, 16.5]
    with pytest.raises(ValueError, match="start from 1"):
        kernel[1, 1](out, 0)
        cuda.synchronize()


def test_python_calls_it_and_the_tools_show_it():
    steps = cuda.jit(collatz(), device=True)

    @cuda.jit
    def kernel(x):
        x[0] = steps(x[0])

    x = np.array([27])
    kernel[1, 1](x)
    assert x[0] == 111
    assert "count" in render(collatz(), "(int64,)", "typed")
    assert ".func" in cuda.compile_ptx(collatz(), "(int64,)", device=True)[0]
    assert "halve ½ or triple" in str(steps.explain("(int64,)"))
    with pytest.raises(NotImplementedError, match="only as a kernel"):
        collatz()(3)


def test_an_error_points_into_the_text():
    with pytest.raises(TypingError) as raised:
        render(collatz(), "(float64,)")
    assert (raised.value.filename, raised.value.lineno) == ("rules.txt", 2)
    assert "2 |   halve ½ or triple\n  |           ^^\n" in str(raised.value)


def test_a_built_kernel_runs_in_another_process(tmp_path):
    (tmp_path / "kernel").write_bytes(pickle.dumps(cuda.jit(table())))
    script = (
        "import pickle, numpy; out = numpy.zeros(1); "
        "pickle.load(open('kernel', 'rb'))[1, 1](out, 6); print(out[0])"
    )
    assert python("-c", script, cwd=tmp_path).stdout == "8.5\n"


def test_a_wrapper_is_compiled_as_itself():
    wrapper = functools.wraps(collatz())(lambda n: -n)
    assert "operator.neg" in render(wrapper, "(int64,)", "ir")


def test_misuse_is_an_error():
    b, other = (FunctionBuilder(name, ["x"], FILE.span()) for name in "fg")
    with pytest.raises(ValueError, match="belongs to another function"):
        b.return_value(other.arguments[0])
    with pytest.raises(TypeError, match="expected a Value"):
        b.apply("abs", b.variable())
    with pytest.raises(TypeError, match="use branch"):
        bool(b.arguments[0])
    with pytest.raises(ValueError, match="no characters 3:99"):
        FILE.span(3, 99)
    with pytest.raises(ValueError, match="name of its own, not 'x'"):
        FunctionBuilder("f", ["x", "x"], FILE.span())
    with b.when(b.arguments[0]):
        inner = b.apply("abs", b.arguments[0])
    b.return_value(inner)
    with pytest.raises(CompileError, match="used where it may not be defined"):
        b.finish()
    block = other.block()
    other.jump(block)
    with pytest.raises(CompileError, match="no terminator"):
        other.finish()
    other.switch_to(block)
    other.return_value()
    with pytest.raises(ValueError, match="has been ended"):
        other.switch_to(block)


def test_einsum_example():
    tests = ["-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "examples" / "einsum"]
    assert " passed" in python(*tests).stdout
