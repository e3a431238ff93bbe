"""`with`, on structs and on the types of an extension."""

import numpy as np
import pytest

from treadle import cuda, struct, types
from treadle.errors import TypingError
from treadle.extending import Extension


@struct
class Logged:
    """Appends its digit to the number in `log[0]` on entry, and the next digit on exit."""

    log: np.ndarray
    digit: int

    def __enter__(self):
        self.log[0] = 10 * self.log[0] + self.digit
        return self.digit, -self.digit

    def __exit__(self, kind, exception, traceback):
        self.log[0] = 10 * self.log[0] + self.digit + (kind is None)


BODIES = {
    "fall-through": """
        with Logged(out, 1) as (x, y), Logged(out, 3):
            out[1] = out[0] + x
        out[2] = y
    """,
    "break and continue": """
        with Logged(out, 7):
            for i in range(3):
                with Logged(out, 1), Logged(out, 3):
                    if i == a:
                        continue
                    if i == b:
                        break
                    out[1] += 1
    """,
    "loop inside": """
        with Logged(out, 1):
            while True:
                b += 1
                if b > a:
                    break
            out[1] = out[0]
    """,
    "return": """
        def g():
            with Logged(out, 1):
                for i in range(2):
                    with Logged(out, 3):
                        if i == a:
                            return out[0]
            return -1
        out[1] = g()
    """,
    "variable reassigned": """
        manager = Logged(out, 1)
        with manager:
            manager = Logged(out, 5)
            if a:
                return
    """,
}


@pytest.mark.parametrize("name", BODIES)
def test_a_struct_is_entered_and_exited_as_in_python(define, name):
    function = define(BODIES[name], Logged=Logged)
    kernel = cuda.jit(function)
    for a, b in [(0, 1), (1, 0), (2, 5), (5, 5)]:
        found, expected = np.zeros((2, 3), np.int64)
        function(expected, a, b)
        kernel[1, 1](found, a, b)
        assert found.tolist() == expected.tolist()


def test_try_inside_with_is_still_refused(define):
    body = "with Logged(out, 1):\n    try: out[1] = 1\n    finally: out[2] = 1"
    with pytest.raises(TypingError, match="`try` is not supported"):
        cuda.jit(define(body, Logged=Logged))[1, 1](np.zeros(3), 1, 2)


def test_an_exception_ends_the_thread_without_exit(define):
    kernel = cuda.jit(define("with Logged(out, 1):\n    raise ValueError", Logged=Logged))
    out = cuda.to_device(np.zeros(1))
    with pytest.raises(ValueError):
        kernel[1, 1](out, 1, 2)
        cuda.synchronize()
    assert out[0] == 1


class GuardType(types.Type):
    def __init__(self):
        super().__init__("Guard")


@pytest.fixture
def restoring():
    """`with restoring(array) as old:` puts an array's first element back on the way out."""
    extension = Extension("guards")
    extension.model(GuardType)(lambda ty: {"array": types.int64[::1], "old": types.int64})

    def restoring(array):
        raise NotImplementedError

    @extension.template(restoring)
    def make(query, array):
        return GuardType()

    @make.lowering
    def _(builder, call, array):
        old = builder.call("operator.getitem", array, builder.constant(0))
        return builder.pack(call.result, array, old)

    @extension.method(GuardType, "__enter__")
    def enter(query, guard):
        return types.int64

    @enter.lowering
    def _(builder, call, guard):
        return builder.members(guard)[1]

    @extension.method(GuardType, "__exit__")
    def leave(query, guard, *exception):
        return types.void

    @leave.lowering
    def _(builder, call, guard, *exception):
        array, old = builder.members(guard)
        builder.call("operator.setitem", array, builder.constant(0), old)

    yield restoring
    extension.uninstall()


def test_an_extension_defines_a_context_manager(define, restoring):
    body = """
        for i in range(5):
            with restoring(out) as old:
                out[0] += i
                out[1] += out[0] * old
                if i == a:
                    break
    """
    out = np.array([10, 0])
    cuda.jit(define(body, restoring=restoring))[1, 1](out, 2, 0)
    assert out.tolist() == [10, 330]


def test_another_type_is_no_context_manager(define, restoring):
    with pytest.raises(TypingError, match="`with` is not supported on int64") as caught:
        cuda.jit(define("out[0] = 1\nwith a: pass"))[1, 1](np.zeros(1), 1, 2)
    assert caught.value.lineno == 3
