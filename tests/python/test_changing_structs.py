"""Structs whose fields a kernel assigns."""

import dataclasses

import numpy as np
import pytest

from treadle import cuda, float64, struct
from treadle.errors import CompileError


@struct
class Tally:
    count: int
    total: float

    def add(self, x):
        self.count += 1
        self.total += x
        return self

    def __iadd__(self, x):
        return self.add(x)

    @property
    def mean(self):
        return self.total / self.count

    @mean.setter
    def mean(self, value):
        self.total = value * self.count


@struct
class Both:
    left: Tally
    right: Tally


@struct
class Started:
    tally: Tally
    start: float

    def __init__(self, start):
        self.tally, self.start = Tally(0, 0.0), start
        self.tally.add(start)


@dataclasses.dataclass
class Box:
    item: object


CLASSES = {"Tally": Tally, "Both": Both, "Started": Started, "Box": Box, "dataclasses": dataclasses}


@pytest.mark.parametrize(
    "body",
    [
        "p = Tally(0, 0.0)\nq = p\nfor x in range(a):\n    if x > 1: q.add(x)\np.count *= 100",
        "def bump(t): t.count += 7\np = q = Tally(a, 1.0)\nbump(p)\nbump(q)",
        "def make(): return Tally(0, 0.5)\np, q = make(), make()\np.add(a).add(b)",
        "p = q = Tally(1, 1.0)\np += a\nq.mean = b",
        "p, q = Tally(0, 0.0), Tally(9, 0.0)\n(p if a > b else q).add(1)"
        "\n(p if a < b else q).add(2)",
        "p, q = Tally(0, 0.0), Tally(9, 0.0)\nfor i in range(a):\n    p, q = q, p\n    p.add(i)",
        "p = Tally(0, 0.0)\nfor i in range(a):\n    q = Tally(i, 0.0)\n    if i == b: p = q"
        "\n    q.add(i)",
        "p = q = Tally(0, 0.0)\nfor i in range(a):\n    q, p = p, Tally(i, 1.0)"
        "\n    q.add(p.count)",
        "p = None\nfor i in range(a):\n    if p is None: p = q = Tally(0, 0.0)\n    p.add(i)",
        "t = [Tally(0, 0.0), Tally(0, 0.0)]\nfor i in range(a): t[i % 2].add(i)\np, q = t",
        "p, q = Tally(0, 0.0), Tally(1, 0.0)\nfor t in (p, q, p): t.add(a)",
        "p = Tally(0, 0.0)\nboth = Both(p, p)\nboth.left.add(a)\np.add(1)\nq = both.right",
        "p = Tally(0, 0.0)\nw = Both(p, p)\nfor i in range(a):\n    w.left = Tally(i, w.left.total)"
        "\n    w.left.add(i)\n    w.right.add(1)\nq = w.left",
        "s = Started(a)\np = s.tally\ns.tally.add(b)\nq = Started(1).tally",
        "p = Tally(0, 0.0)\nq = dataclasses.replace(p, count=a)\np.add(1)\nq.add(2)",
        "p = Tally(0, 0.0)\nadd = p.add\nadd(a)\nq = type(p)(isinstance(p, Tally), 0.0)",
        "p, q = Tally(1, 1.0), Tally(0, 0.0)\nq.add(1)\nout[4:7] = p == q, p is q, p is p",
        "p, q = Tally(1, 1.0), Tally(1, 1.0)\nout[4:6] = p is q, p is not p",
        "box = Box(0)\nfor i in range(a): box.item += i / 4\np = q = Tally(0, box.item)",
        "box = Box(None)\np = Tally(0, 0.0)\nif a > b: box.item = p\nbox.item.add(a)\nq = box.item",
        "box = Box([])\nsame = box\nsame.item.append(a)\np = q = Tally(len(box.item), 0.0)",
    ],
)
def test_a_local_struct_is_a_python_object(agrees_with_python, body):
    agrees_with_python(body + "\nout[:4] = p.count, p.total, q.count, q.total", **CLASSES)


def test_it_stays_in_registers():
    def kernel(x, out):
        best = Tally(0, 0.0)
        for row in x:
            mine = Tally(0, 0.0)
            for item in row:
                mine.add(item)
            if mine.total > best.total:
                best = mine
        out[0] = best.mean

    ptx, _ = cuda.compile_ptx(kernel, (float64[:, :], float64[:]))
    assert ".local" not in ptx


def test_a_method_changes_an_element_but_a_variable_is_a_copy():
    @cuda.jit
    def kernel(tallies, pairs):
        i = cuda.grid(1)
        tallies[i].add(2.5)
        tallies[i] += 1
        copy, pair = tallies[i], pairs[i]
        copy.add(10)
        pair.left.add(100)
        pairs[i].left.add(copy.total + pair.left.total)
        pairs[i].right = copy
        copy.count = -1

    tallies = cuda.to_device([Tally(1, 1.0), Tally(5, 0.0)])
    pairs = cuda.to_device([Both(Tally(0, 0.0), Tally(0, 0.0))] * 2)
    kernel[1, 2](tallies, pairs)
    assert tallies.copy_to_host().tolist() == [Tally(3, 4.5), Tally(7, 3.5)]
    assert pairs[1] == Both(Tally(1, 113.5), Tally(8, 13.5))


def test_a_function_with_a_signature_is_given_the_object():
    add_one = cuda.jit((Tally,), device=True)(lambda tally: tally.add(1))

    @cuda.jit
    def kernel(out):
        tally = Tally(0, 0.0)
        add_one(add_one(tally))
        out[0] = tally

    out = cuda.device_array(1, Tally)
    kernel[1, 1](out)
    assert out[0] == Tally(2, 2.0)


def test_a_recursive_function_changes_its_argument():
    @cuda.jit(device=True)
    def count_down(tally, n):
        if n:
            count_down(tally.add(n), n - 1)

    @cuda.jit
    def kernel(out):
        tally = Tally(0, 0.0)
        count_down(tally, len(out))
        out[0] = tally

    out = cuda.device_array(4, Tally)
    kernel[1, 1](out)
    assert out[0] == Tally(4, 10.0)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a.add(1)", "struct is a value"),
        ("CAPTURED.count = 1", "struct is a value"),
        ("p = a if b else Tally(0, 0.0)\np.count = 1", "struct is a value"),
        ("Both(a, a).left.add(1)", "struct is a value"),
        ("for p in out: p.add(1)", "struct is a value"),
        ("(lambda p: p.add(1))(out[0])", "struct is a value"),
        ("c = []\nc.append(Tally(0, 0.0))\nc[0].add(1)", "which changes too"),
        ("c, p = [], Tally(0, 0.0)\nc.append(p)\np.add(1)", "which changes too"),
        ("p = Box(1)\np.item = out", "given both"),
        ("p = Box(None)\np.item = p", "cannot refer to another"),
    ],
)
def test_a_change_that_would_be_lost_is_refused(define, body, message):
    kernel = cuda.jit(define(body, CAPTURED=Tally(0, 0.0), **CLASSES))
    with pytest.raises(CompileError, match=message) as caught:
        kernel[1, 1](np.zeros(2, Tally), Tally(0, 0.0), 1)
    assert "kernel.py" in str(caught.value)
