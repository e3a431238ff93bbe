"""What extensions can learn of structs and ragged data, and what they can add to them."""

import collections
import pickle
from dataclasses import dataclass
from typing import NamedTuple

import awkward as ak
import numpy as np
import pytest

from treadle import _registry, cuda, float32, float64, int32, int64, struct, types
from treadle.errors import ExtensionError, TypingError
from treadle.extending import (
    Answer,
    Extension,
    intrinsic,
    overload,
    overload_attribute,
    overload_method,
    typeof,
)


@pytest.fixture(autouse=True)
def forget_extensions():
    yield
    for name in (f"{__name__} (overloads)", "one", "other"):
        if extension := _registry.defined.get(name):
            extension.uninstall()


def run(function, *arguments):
    compute = cuda.jit(function, device=True)

    @cuda.jit
    def kernel(out, *arguments):
        out[0] = compute(*arguments)

    out = np.zeros(1)
    kernel[1, 1](out, *arguments)
    return out[0]


Pair = collections.namedtuple("Pair", "first second")


def test_a_named_tuples_type_knows_its_class():
    class XY(NamedTuple):
        x: float
        y: float

    ty = typeof(XY(1.0, 2.0))
    assert ty.instance_class is XY
    assert (tuple(ty.fields), ty.types, ty.count) == (("x", "y"), (float64,) * 2, 2)
    assert ty == types.NamedUniTuple(float64, 2, XY)
    assert isinstance(ty, types.Record) and ty.dtype.names == ("x", "y")
    assert (ty.fields["y"], ty.offset("y"), ty.size) == ((float64, 8), 8, 16)
    uniform = typeof(Pair(1.0, 2.0))
    assert (uniform.fields, uniform.dtype) == (("first", "second"), float64)
    mixed = typeof(Pair(1, 2.0))
    assert type(mixed) is types.NamedTuple and mixed == types.NamedTuple([int64, float64], Pair)
    assert (list(mixed), mixed[1]) == ([int64, float64], float64)
    assert types.as_type(Pair).instance_class is Pair


def test_a_named_tuple_type_must_fit_its_class():
    with pytest.raises(TypeError, match="does not have 1 fields"):
        types.NamedTuple([int64], Pair)
    with pytest.raises(TypeError, match="tuple is not a named tuple"):
        types.NamedTuple([int64], tuple)


def test_an_intrinsic_can_return_a_named_tuple():
    @intrinsic
    def both(query, a, b):
        return types.NamedTuple([a, b], Pair)(a, b), lambda call, builder, _, values: values

    assert run(lambda: both(1, 2.5).second) == 2.5


def test_a_structs_type_has_its_class_and_fields():
    @struct
    class Cell:
        count: int32
        weight: float64

    @dataclass
    class Table:
        cell: Cell
        data: np.ndarray

    cell, table = typeof(Cell(1, 2)), typeof(Table(Cell(1, 2), np.zeros(2)))
    assert isinstance(cell, types.Struct) and isinstance(cell, types.Record)
    assert (cell.instance_class, cell.size, cell.dtype) == (Cell, 16, Cell.dtype)
    assert cell.fields == {"count": (int32, 0), "weight": (float64, 8)}
    assert not isinstance(table, types.Record) and table.instance_class is Table
    assert table.field_types == {"cell": cell, "data": float64[::1]}
    assert typeof(np.zeros(2, Cell)).dtype.instance_class is Cell


def test_a_records_type_has_its_fields():
    record = types.from_dtype(np.dtype([("x", "f4"), ("n", "i8")], align=True))
    assert record.field_types == {"x": float32, "n": int64}
    assert (record.typeof("n"), record.offset("n")) == (int64, 8)


def test_ragged_types_have_their_items_and_fields():
    class Hit(ak.Record): ...

    rows = [[{"e": 1.5, "cells": [1], "id": None}, {"e": 2.5, "cells": [], "id": 3}]]
    events = typeof(ak.with_name(ak.Array(rows), "hit", behavior={"hit": Hit}))
    hit = events.item_type.item_type
    assert isinstance(events, types.RaggedList) and isinstance(hit, types.RaggedRecord)
    assert (hit.record_name, hit.instance_class, hit.fields) == ("hit", Hit, ("e", "cells", "id"))
    assert hit.field_types["id"] == types.Optional(int64)
    assert hit.field_types["cells"].item_type == int64
    pair = typeof(ak.Array([(1, 2.0)])[0])
    assert (pair.record_name, pair.field_types) == (None, {"0": int64, "1": float64})
    assert pickle.loads(pickle.dumps(pair)) == pair


def test_a_method_can_be_added_to_a_struct_class():
    @struct
    class S:
        x: float32

    @struct
    class Other:
        x: float32

    overload_method(S, "twice")(lambda s: lambda s: 2 * s.x)

    @cuda.jit
    def kernel(s, out):
        out[0] = s.twice()

    out = np.zeros(1)
    kernel[1, 1](S(2.0), out)
    assert out[0] == 4
    assert run(lambda array: array[1].twice(), np.array([(1,), (3,)], S)) == 6
    with pytest.raises(TypingError, match="twice"):
        kernel[1, 1](Other(2.0), out)


def test_an_attribute_is_added_to_a_class_and_its_subclasses():
    class Span(Pair): ...

    overload_attribute(Pair, "width")(lambda pair: lambda pair: pair.second - pair.first)
    assert run(lambda a, b: a.width + b.width, Pair(1, 3), Span(0.5, 1.0)) == 2.5


def test_tests_for_omitted_arguments_and_strings_work_as_in_numba():
    def pick(x, how=None): ...

    @overload(pick)
    def typer(x, how=None):
        if how is None or isinstance(how, types.Omitted | types.NoneType):
            return lambda x, how=None: x
        if isinstance(how, types.UnicodeType):
            return lambda x, how=None: -x if how == "minus" else x

    assert run(lambda: pick(1) + pick(10, None) + pick(100, "minus")) == -89


def test_a_records_name_chooses_the_class_of_its_type():
    extension = Extension("one")

    @extension.record("point", "site")
    class PointType(types.RaggedRecord): ...

    @extension.attribute(PointType, "total")
    def total(query, point):
        first, second = point.type.fields
        return Answer.forward(lambda point: point[first] + point[second])

    rows = [{"x": 1, "y": 2}, None]
    points = ak.with_name(ak.Array(rows), "point")
    assert isinstance(typeof(points[0]), PointType)
    assert run(lambda points, one: points[0].total + one.total + one.x, points, points[0]) == 7
    with pytest.raises(TypingError, match="total"):
        run(lambda points: points[0].total, ak.with_name(ak.Array(rows), "other"))
    extension.uninstall()
    assert type(typeof(points[0])) is types.RaggedRecord


def test_two_classes_for_one_name_are_an_error():
    for name in ("one", "other"):
        Extension(name).record("point")(type(name, (types.RaggedRecord,), {}))
    with pytest.raises(ExtensionError, match="'one' and 'other' both offer a type for the record"):
        typeof(ak.Array([{"x": 1}], with_name="point")[0])
    with pytest.raises(TypeError, match="subclass of treadle.types.RaggedRecord"):
        Extension("one").record("point")(types.Type)
