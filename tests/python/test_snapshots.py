"""`testing.render` gives text that is the same on every run, and that a person can read."""

import operator
import re

import awkward as ak
import pytest

from treadle import _registry, cuda, typeof, types
from treadle.extending import intrinsic, overload
from treadle.testing import render


@pytest.fixture(autouse=True)
def forget_overloads():
    yield
    if extension := _registry.defined.get(f"{__name__} (overloads)"):
        extension.uninstall()


@pytest.mark.parametrize("stage", ["ir", "typed", "draft", "mlir", "ptx"])
def test_a_snapshot_does_not_depend_on_what_ran_before(stage):
    def build():
        def g(x): ...

        overload(g)(lambda x: lambda x: x + 1)

        @intrinsic
        def same(query, x):
            return x(x), lambda call, builder, signature, arguments: arguments[0]

        def f(x):
            return same(g(x))

        return render(f, "(float32,)", stage)

    assert build() == build()


def test_each_call_names_the_function_that_it_reaches():
    def g(x): ...

    overload(g)(lambda x: (lambda x: x + 1) if x == types.int64 else (lambda x: -x))
    overload(operator.matmul)(lambda a, b: lambda a, b: a * b)
    helper = cuda.jit(lambda x: x, device=True)

    def f(n, x):
        return g(n) @ g(x), g(n), helper(n), helper(x)

    text = render(f, "(int64, float32)", "typed")
    labels = re.findall(r"^def (\S+)\(", text, re.MULTILINE)
    assert labels == ["f", "<lambda>", *(f"<lambda>#{number}" for number in range(2, 6))]
    called = re.findall(r"# calls (\S+)", text)
    assert called == [labels[index] for index in (1, 2, 3, 1, 4, 5)]
    assert "operator.neg" in text.partition("def <lambda>#2(")[2].partition("def ")[0]


def test_long_types_are_named_once_and_lines_are_short():
    def kernel(events, others, out):
        out[0] = events[0].muons[0].field_3 + others[1].muons[0].field_4

    events = typeof(ak.Array([{"muons": [{f"field_{k}": 1.0 for k in range(20)}]}]))
    text = render(kernel, (events, events, types.float64[::1]), "typed")
    assert max(map(len, text.splitlines())) <= 120
    assert "def kernel(events.0: T1, others.1: T1, out.2: float64[::1]):" in text
    assert f"type T1 = {events}" in " ".join(text.split())
