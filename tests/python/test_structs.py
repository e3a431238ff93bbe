"""Structs, dataclasses and named tuples in kernels, against the same code run by Python."""

import collections
import dataclasses
import math
import pickle
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treadle import cuda, float32, float64, int8, struct, typeof, void
from treadle.errors import TypingError


@struct
class Vector:
    x: float64
    y: float = 0.0
    SCALE = 3

    @property
    def length(self):
        return math.sqrt(self.dot(self))

    def dot(self, other, weight=1):
        return weight * (self.x * other.x + self.y * other.y)

    @staticmethod
    def unit():
        return Vector(1.0)

    @classmethod
    def diagonal(cls, t):
        return cls(t, y=t)

    def __add__(self, other):
        if not isinstance(other, Vector):
            return NotImplemented
        return type(self)(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __neg__(self):
        return -1 * self

    def __abs__(self):
        return self.length

    def __lt__(self, other):
        return self.length < other.length

    def __getitem__(self, axis):
        return (self.x, self.y)[axis]

    def __len__(self):
        return 2

    def __call__(self, t, offset=0.0):
        return self.x * t + self.y + offset

    def __bool__(self):
        return self.x != 0 or self.y != 0


@struct
class Shift:
    by: float

    def __radd__(self, other):
        return Vector(other.x + self.by, other.y + self.by)


@struct
class Body:
    tag: int8
    position: Vector
    mass: np.float32
    history: tuple[float, float] = (0.0, 0.0)


@struct(frozen=True, order=True)
class Version:
    major: int
    minor: int
    note: int = field(default=0, compare=False, kw_only=True)


@dataclass
class Span:
    lo: float
    hi: float
    width: float = field(init=False)

    def __post_init__(self):
        if self.lo > self.hi:
            self.lo, self.hi = self.hi, self.lo
        self.width = self.hi - self.lo


@struct
class Polar:
    x: float
    y: float

    def __init__(self, radius, angle=0.0):
        self.x = radius * math.cos(angle)
        self.y = radius * math.sin(angle)


@dataclass(frozen=True)
class Doubled:
    value: float

    def __post_init__(self):
        object.__setattr__(self, "value", 2 * self.value)


@struct
class Labelled(Vector):
    label: int = 7


class Step(NamedTuple):
    dt: float
    count: int = 2

    def total(self):
        return self.dt * self.count


Pair = collections.namedtuple("Pair", "first second")
ORIGIN, SETTINGS = Vector(1.0, 2.0), Step(0.5, 1)


def accumulate(v):
    total = Vector(0)
    for k in range(4):
        total += k * v
    return total.y


def unpack(v):
    dt, count = Step(v.x, 3)
    return dt * (1 << count)


def widen(v):
    pair = Pair(0, 1)
    for _ in range(3):
        pair = Pair(pair.first + v.x / 4, pair.second)
    return pair.first


EXPRESSIONS = {
    "property": lambda v: v.length,
    "method with keyword": lambda v: v.dot(ORIGIN, weight=2),
    "unbound method": lambda v: Vector.dot(v, v),
    "static method": lambda v: Vector.unit().x + v.unit().x,
    "class method": lambda v: Vector.diagonal(2).y + v.diagonal(3).x,
    "class variable": lambda v: v.SCALE + Vector.SCALE,
    "operators": lambda v: (-(v + 2 * v)).y + abs(v),
    "not implemented": lambda v: (v + Shift(1)).x,
    "reflected comparison": lambda v: (v > ORIGIN) + 2 * (v < ORIGIN),
    "min": lambda v: min(v, ORIGIN).y,
    "equality": lambda v: (v == Vector(3, 4)) + 2 * (v != ORIGIN) + 4 * (v == Shift(1)),
    "order": lambda v: (
        (Version(1, 2) < Version(1, 3)) + 2 * (Version(1, 2, note=5) == Version(1, 2))
    ),
    "sequence": lambda v: v[1] + len(v),
    "call": lambda v: v(2.0, offset=1),
    "truth": lambda v: (1 if v else 2) + (10 if Vector(0) else 20) + (100 if Shift(0) else 200),
    "nesting": lambda v: Body(1, v, 2.0).position.length + Body(1, v, 2, (5, 6)).history[1],
    "replace": lambda v: dataclasses.replace(v, y=9).dot(v) + Step(1.0)._replace(count=5).total(),
    "post init": lambda v: Span(v.y, v.x).width + Span(v.y, v.x).lo,
    "frozen post init": lambda v: Doubled(v.x).value,
    "own init": lambda v: Polar(v.x).x + Polar(radius=0.0, angle=1.0).y,
    "inheritance": lambda v: (Labelled(1, 2) + v).label + isinstance(Labelled(1), Vector),
    "isinstance": lambda v: isinstance(v, (Shift, Vector)) + 2 * isinstance(Pair(1, v), Pair),
    "named tuple": lambda v: Step(v.x).total() + Step(v.x)[1] + len(SETTINGS) + max(*Step(v.y)),
    "tuple equality": lambda v: Pair(1, 2) == (1, 2),
    "captured index": lambda v: (v, 1.5)[SETTINGS.count],
    "loop": accumulate,
    "unpack": unpack,
    "widen": widen,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_as_python_does(name):
    compute = cuda.jit(EXPRESSIONS[name], device=True)

    @cuda.jit
    def kernel(v, out):
        out[0] = compute(v)

    out = np.zeros(1)
    kernel[1, 1](Vector(3.0, 4.0), out)
    assert out[0] == EXPRESSIONS[name](Vector(3.0, 4.0))


def test_a_struct_converts_its_fields_and_a_dataclass_does_not():
    @dataclass
    class Plain:
        x: float

    assert typeof(Vector(1, np.float32(2))) == typeof(Vector(1.0, 2.0))
    assert typeof(Plain(1.0)) != typeof(Plain(np.float32(1)))


def test_arrays_in_nested_structs_are_written_back():
    @struct
    class Row:
        values: float32[:]
        limit: float | None = None

        def __setitem__(self, index, value):
            self.values[index] = value if self.limit is None else min(value, self.limit)

    @cuda.jit
    def fill(rows):
        rows.first[cuda.grid(1)] = rows.second[cuda.grid(1)] = cuda.grid(1)

    rows = Pair(Row(np.zeros(3, np.float32)), Row(np.zeros(6, np.float32)[::2], 1))
    fill[1, 3](rows)
    assert [row.values.tolist() for row in rows] == [[0, 1, 2], [0, 1, 1]]


@cuda.jit
def make_bodies(bodies):
    i = cuda.grid(1)
    bodies[i] = Body(i, Vector.diagonal(i), 1.5)
    bodies[i].position.y += 10
    bodies[i].history = (i, 2)
    cuda.atomic.add(bodies.mass, i, 1)


BODIES = [Body(i, Vector(i, i + 10), 2.5, (i, 2)) for i in range(3)]


def test_a_device_array_reads_back_as_instances():
    bodies = cuda.device_array(3, dtype=Body)
    make_bodies[1, 3](bodies)
    host = bodies.copy_to_host()
    assert bodies[1] == host[1] == BODIES[1] and host.tolist() == list(host) == BODIES
    assert_array_equal(host["position"]["y"], [10, 11, 12])
    bodies[0] = BODIES[2]
    assert cuda.to_device(BODIES)[2] == bodies[0] == BODIES[2]


def test_a_numpy_array_of_structs():
    bodies = np.zeros(3, Body)
    make_bodies[1, 3](bodies)
    assert bodies[2].position.y == 12 and bodies.dtype.isalignedstruct


def test_an_element_is_a_copy_so_that_swapping_works():
    @cuda.jit
    def sort(vectors):
        shared, local = cuda.shared.array(4, Vector), cuda.local.array(len(vectors), Vector)
        local[:] = vectors
        for i in range(4):
            for j in range(i):
                if local[i] < local[j]:
                    local[i], local[j] = local[j], local[i]
        shared[:] = local
        shared[0].y = -1
        vectors[:] = shared

    vectors = cuda.to_device([Vector(x) for x in (3, 1, 4, 2)])
    sort[1, 1](vectors)
    assert list(vectors) == [Vector(1, -1), Vector(2), Vector(3), Vector(4)]


def test_an_annotated_named_tuple_is_a_dtype():
    @cuda.jit
    def fill(steps):
        steps[0] = Step(1, 3)

    steps = cuda.device_array(1, Step)
    fill[1, 1](steps)
    assert steps[0].total() == 3.0


def assign_argument(v, a):
    v.x = 1


def assign_copy(v, a):
    for element in a:
        element.x = 1


def assign_in_copy(v, a):
    body = Body(1, a[0], 1)
    body.position.x = 1


def assign_frozen(v, a):
    cuda.local.array(1, Version)[0].major = 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (assign_argument, r"struct is a value(.|\n)*replace\(v, x=...\)"),
        (assign_copy, r"array\[i\].x = ..."),
        (assign_in_copy, "struct is a value"),
        (assign_frozen, "fields of Version cannot be assigned"),
        (lambda v, a: v.z, "no field 'z'; the fields are x, y"),
        (lambda v, a: Vector(), r"Vector\(\) is missing the argument 'x'"),
        (lambda v, a: Vector(1, 2, 3), "takes 2 positional arguments but got 3"),
        (lambda v, a: Vector(1, x=2), "two values for 'x'"),
        (lambda v, a: Vector(a), "needs float64 for 'x'"),
        (lambda v, a: v - v, "Vector - Vector is not supported"),
        (lambda v, a: v <= v, "does not define __le__"),
        (lambda v, a: cuda.local.array(1, Pair)[0], "its field 'first' is open"),
    ],
)
def test_refusals_name_the_line(function, message):
    with pytest.raises(TypingError, match=message) as caught:
        cuda.compile(function, (Vector, Vector[:]), device=True)
    assert "test_structs.py" in str(caught.value)


def test_a_bad_field_is_named():
    kernel = cuda.jit(lambda value: None)
    with pytest.raises(TypeError, match=r"in Vector.y: expected float64, not str"):
        kernel[1, 1](Vector(1.0, "two"))
    with pytest.raises(TypeError, match=r"in Pair.second: .*list"):
        kernel[1, 1](Pair(1, [2]))
    with pytest.raises(TypeError, match="cannot be the dtype"):
        cuda.device_array(1, Pair)


def test_a_class_defined_again_is_a_new_type():
    @cuda.jit
    def kernel(value, out):
        out[0] = value.get()

    out = np.zeros(1)
    for factor in (2, 3):

        @struct
        class Cell:
            content: float

            def get(self, factor=factor):
                return factor * self.content

        kernel[1, 1](Cell(1.0), out)
        assert out[0] == factor


def test_classes_and_instances_pickle():
    @struct
    class Local:
        inner: "Vector"
        weight: float32

    assert pickle.loads(pickle.dumps(BODIES)) == BODIES
    assert cloudpickle.loads(cloudpickle.dumps(Local(ORIGIN, 2.0))).inner == ORIGIN
    assert list(pickle.loads(pickle.dumps(cuda.to_device(BODIES)))) == BODIES


def test_a_struct_compiles_as_its_fields_do():
    def whole(v, out):
        out[cuda.grid(1)] = (v + 2 * v)(out[0])

    def apart(x, y, out):
        out[cuda.grid(1)] = (x + 2 * x) * out[0] + (y + 2 * y) + 0.0

    def instructions(function, *arguments):
        ptx, _ = cuda.compile_ptx(function, void(*arguments, float64[::1]))
        return re.findall(r"^\s+([a-z][\w.]+)\s", ptx, re.MULTILINE)

    assert "fma.rn.f64" in instructions(whole, Vector)
    assert sorted(instructions(whole, Vector)) == sorted(instructions(apart, float64, float64))


@dataclass
class Mesh:
    n: int
    dx = 0.0
    names = None

    def __post_init__(self):
        self.dx = 1 / self.n

    def half_step(self):
        return self.dx / 2


def test_instance_attribute_is_not_replaced_by_the_class_variable():
    captured, plain = Mesh(8), Mesh(1)
    captured.names = ["no kernel can have a list"]
    del plain.dx

    @cuda.jit
    def kernel(mesh, out):
        out[:] = mesh.dx, mesh.half_step(), captured.dx, Mesh.dx

    out = np.zeros(4)
    for mesh in Mesh(4), plain, Mesh(2):
        kernel[1, 1](mesh, out)
        assert out.tolist() == [mesh.dx, mesh.half_step(), 0.125, 0]
    with pytest.raises(TypingError, match=r"Mesh\.names"):
        cuda.jit(lambda mesh: print(mesh.names[0]))[1, 1](captured)


def test_an_instance_attribute_with_nowhere_to_go_is_refused():
    class Scaled(collections.namedtuple("Pair", "x y")):
        scale = 1

    pair = Scaled(1, 2)
    pair.scale = 2
    with pytest.raises(TypeError, match=r"Scaled\.scale"):
        cuda.jit(lambda pair: None)[1, 1](pair)
    with pytest.raises(TypeError, match="its own 'dx'"):
        cuda.to_device([Mesh(4)])


def test_subclass_in_a_list_of_structs_is_not_sliced():
    @struct
    class Shape:
        r: float

    @struct
    class Disc(Shape):
        pass

    @struct
    class Scene:
        shapes: tuple[Shape, Shape]

    shape, disc = Shape(1.0), Disc(1.0)
    shapes = cuda.to_device([shape, shape])
    for attempt in (
        lambda: cuda.to_device([shape, disc]),
        lambda: cuda.to_device([[disc], [shape]]),
        lambda: cuda.to_device((shape, disc)),
        lambda: cuda.to_device([Scene((shape, disc))]),
        lambda: shapes.__setitem__(0, disc),
        lambda: shapes.copy_to_host().__setitem__(slice(None), [shape, disc]),
        lambda: cuda.jit(lambda scene: None)[1, 1](Scene((shape, disc))),
    ):
        with pytest.raises(TypeError, match="Disc"):
            attempt()

    @cuda.jit
    def store(shapes):
        shapes[0] = Disc(2.0)

    with pytest.raises(TypingError, match="Disc"):
        store[1, 1](shapes)
    assert cuda.to_device([Scene((shape, Shape(2.0)))])[0].shapes == (shape, Shape(2.0))
