"""A candidate that loses a call does not end it with its own error."""

import awkward as ak
import numpy as np
import pytest

from treadle import cuda, float32, struct, types
from treadle.errors import ExtensionError, TreadleWarning, TypingError, UnsupportedError
from treadle.extending import Answer, Extension


@pytest.fixture
def extension():
    made = []
    yield lambda *arguments, **keywords: made.append(Extension(*arguments, **keywords)) or made[-1]
    for each in made:
        each.uninstall()


def run(kernel, *arguments):
    out = np.zeros(1)
    cuda.jit(kernel)[1, 1](*arguments, out)
    return out[0]


def test_overriding_ragged_beats_a_behaviour_method_that_cannot_compile(extension):
    class Point(ak.Record):
        def norm(self):
            import math

            return math.fabs(self.x)

    extension("points", overrides=["ragged"]).method(types.NativeType, "norm")(
        lambda query, p: Answer.forward(lambda p: abs(p["x"]))
    )

    def kernel(points, out):
        out[0] = points[0].norm()

    assert run(kernel, ak.Array([{"x": -2.0}], with_name="point", behavior={"point": Point})) == 2


@struct
class Box:
    size: float32

    def scaled(self, by=2):
        return self.size * by


def test_a_method_is_overridden_only_for_the_calls_that_the_template_accepts(extension):
    def kernel(box, out):
        method = box.scaled
        out[0] = method(10) + box.scaled(by=0.5) + box.size

    def scaled(query, box, by):
        return Answer.forward(lambda box, by: 1000) if by.type == types.int64 else None

    extension("polite").method(Box, "scaled")(scaled)
    assert run(kernel, Box(2)) == 23
    own = extension("boxes", overrides=["structs"])
    own.method(Box, "scaled")(scaled)
    own.method(types.Array, "size")(lambda query, array: None)
    assert run(kernel, Box(2)) == 1003


def test_an_overriding_method_that_cannot_compile_is_an_error(extension):
    def kernel(box, out):
        out[0] = box.scaled()

    broken = Answer.forward(lambda box: box.missing)
    extension("boxes", overrides=["structs"]).method(Box, "scaled")(lambda query, box: broken)
    with pytest.raises(TypingError, match="missing"):
        run(kernel, Box(2))


@pytest.mark.parametrize("loser", ["early", "zealous"])
@pytest.mark.parametrize("fault", [lambda query, x: 1 / 0, lambda query, x: Answer.argument(7)])
def test_the_fault_of_an_overridden_extension_counts_only_if_it_is_needed(extension, loser, fault):
    def function(x): ...

    def kernel(x, out):
        out[0] = function(x)

    extension(loser).template(function)(fault)
    winner = extension("winner", overrides=[loser])
    winner.template(function, on=types.Integer)(lambda query, x: Answer.constant(5))
    assert run(kernel, 1) == 5
    with pytest.raises(ExtensionError, match=loser):
        run(kernel, 1.0)


def test_a_stored_field_of_a_vector_record_can_be_read():
    vector = pytest.importorskip("vector")
    muons = vector.Array([{"pt": 3.0, "eta": 0.0, "phi": 0.0, "mass": 0.1}])
    muons = ak.zip(
        {"pt": [3.0], "eta": [0.0], "phi": [0.0], "mass": [0.1]},
        with_name="Momentum4D",
        behavior=muons.behavior,
    )

    def kernel(muons, out):
        out[0] = muons[0].pt

    with pytest.warns(TreadleWarning, match="'pt' cannot be compiled .* the stored field is read"):
        assert run(kernel, muons) == 3


@pytest.mark.filterwarnings("error")
def test_a_property_that_compiles_hides_a_field_and_one_with_no_field_must_compile():
    class Point(ak.Record):
        x = property(lambda self: 2 * self["x"])
        y = property(lambda self: {}[self.x])

    def kernel(points, out):
        out[0] = points[0].x

    def broken(points, out):
        out[0] = points[0].y

    points = ak.Array([{"x": 2.0}], with_name="point", behavior={"point": Point})
    assert run(kernel, points) == 4
    with pytest.raises(UnsupportedError, match="dict"):
        run(broken, points)
