"""A branch that a constant rules out is not looked at, by either front end."""

import collections
import enum
import textwrap
import types

import numpy as np
import pytest

from treadle import cuda
from treadle.errors import CompileError, UnsupportedError

Config = collections.namedtuple("Config", "rate mode")
Mode, Level = enum.Enum("Mode", "FAST DEBUG"), enum.IntEnum("Level", "LOW HIGH")
GLOBALS = {"WEIGHTS": [1.0, {2.0}], "NAMES": {"a": {1}}, "HUGE": 2**200, "MIXED": (1, {2})}

# Statements that no kernel can run, and what the error says of each.
REFUSED = {
    "out[1] = missing": "name `missing` is not defined",
    "out[1] = WEIGHTS[0]": "'WEIGHTS' cannot be used",
    "out[1] = NAMES['a']": "'NAMES' cannot be used",
    "out[1] = MIXED[0]": "'MIXED' cannot be used",
    "out[1] = HUGE": "too large",
    f"out[1] = {2**200}": "large",
    "c = {'a': a}": "a dict",
    "c = {a: b}": "a dict",
    "c = {'a': a} if a else b": "a dict",
    "c = a in {1, 2}": "a set",
    "c = {i for i in out if i}": "a set",
    "c = [*out, 1]": r"`\*` in a list",
    "print(**a)": r"`\*\*` in a call",
    "del out[0]": "`del` of an item",
    "import math": "`import`",
    "class C: x = a": "a class definition",
    "raise": "a bare `raise`",
    "raise ValueError from a": "`raise ... from`",
    "global c; c = 1": "outer variable `c`",
    "try:\n    out[1] = 1\nexcept ValueError:\n    out[2] = 1": "`try`",
    "try:\n    for i in range(a):\n        out[i] = 1\nfinally:\n    out[2] = 1": "`try`",
    "def g(**named): pass": r"`\*\*` parameter",
    "def g(): yield a": "`yield`",
    "@a\ndef g(): pass": "a decorator",
    "with a: pass": "`with`",
}


def launch(function, a=1, **options):
    out = np.zeros(3, np.int64)
    cuda.jit(**options)(function)[1, 1](out, a, 2)
    cuda.synchronize()
    return out.tolist()


def under(condition, statement):
    return f"out[0] = 1\nif {condition}:\n{textwrap.indent(statement, '    ')}\nout[2] = 3"


@pytest.mark.parametrize("statement", REFUSED)
def test_anything_may_stand_in_a_dead_branch(define, statement):
    assert launch(define(under("FLAG", statement), FLAG=False, **GLOBALS)) == [1, 0, 3]


@pytest.mark.parametrize("condition", ["FLAG", "a"])
@pytest.mark.parametrize("statement", REFUSED)
def test_a_live_branch_is_refused_at_its_line(define, statement, condition):
    with pytest.raises(CompileError, match=REFUSED[statement]) as caught:
        launch(define(under(condition, statement), FLAG=True, **GLOBALS), a=0)
    assert caught.value.filename.endswith("kernel.py") and caught.value.lineno == 4


@pytest.mark.parametrize(
    "condition",
    [
        "False",
        "a is None",
        "out.ndim > 1",
        "FLAG and a",
        "NOTHING is not None",
        "MODE == 'debug'",
        "RATE > 0.5",
        "not RATE",
        "SETTINGS.verbose",
        "NUMPY_FLAG",
        "isinstance(a, float)",
        "SINGLE > 0.5 or DOUBLE != 0.1",
        "CONFIG.rate or CONFIG.mode is not Mode.FAST",
        "Mode.FAST == Mode.DEBUG or CONFIG.mode.value > 1",
        "LEVEL > Level.LOW or LEVEL == 2 or 0 >= LEVEL",
    ],
)
def test_kinds_of_constant_conditions(define, condition):
    function = define(
        under(condition, "print(f'{missing}')"),
        FLAG=False,
        NOTHING=None,
        MODE="fast",
        RATE=0.25,
        SETTINGS=types.SimpleNamespace(verbose=0),
        NUMPY_FLAG=np.False_,
        SINGLE=np.float32(0.25),
        DOUBLE=np.float64(0.1),
        CONFIG=Config(0.0, Mode.FAST),
        LEVEL=Level.LOW,
        Mode=Mode,
        Level=Level,
    )
    assert launch(function) == [1, 0, 3]


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = NAMES['a'] if FLAG else 1",
        "out[0] = 1 if not FLAG else {'a': a}",
        "out[0] = 1 + (FLAG and f'{a}')",
        "out[0] = 1\nif not FLAG:\n    return\nprint(NAMES)",
        "out[0] = 1\nwhile FLAG:\n    print(NAMES)",
        "out[0] = 1\nassert a, f'{a} is zero'",
        "out[0] = 1\ndef never_called(): return NAMES",
        "out[0] = 1\nif FLAG:\n    match a:\n        case [c]: pass\n        case {1: c}: pass",
        "def g(verbose):\n    if verbose: print(NAMES)\n    return 1\nout[0] = g(False)",
    ],
)
def test_other_code_that_is_never_reached(define, body):
    assert launch(define(body, FLAG=False, **GLOBALS)) == [1, 0, 0]


def test_a_dead_yield_still_makes_a_generator(define):
    with pytest.raises(UnsupportedError, match="`yield`"):
        launch(define(under("FLAG", "yield a"), FLAG=False))


def test_the_refusal_comes_before_the_errors_that_it_causes(define):
    body = "for i in range(3):\n    if i:\n        out[i] = c\n    c = {'a': a}"
    with pytest.raises(UnsupportedError, match="a dict"):
        launch(define(body))


def test_dead_branch_may_name_an_unset_closure_variable():
    def build(extra):
        if extra:
            column = 1

        @cuda.jit
        def kernel(out):
            out[0] = 1
            if extra:
                out[column] = 2

        return kernel

    out = np.zeros(2)
    build(False)[1, 1](out)
    assert out.tolist() == [1, 0]


def test_a_default_that_kernels_lack_matters_only_if_it_is_used():
    @cuda.jit(device=True)
    def first(items={1}):  # noqa: B006
        return items[0]

    def given(out, a, b):
        out[0] = first((a, b))

    assert launch(given) == [1, 0, 0]
    with pytest.raises(CompileError, match="set"):
        launch(lambda out, a, b: first())
