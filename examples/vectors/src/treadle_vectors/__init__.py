"""The Lorentz vectors of scikit-hep's `vector`, in kernels.

A vector stores one of several sets of coordinates. Which one is known from its type, so an
attribute compiles to a load if it is stored, and else to a formula in those that are.
"""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from treadle import types
from treadle.errors import TypingError
from treadle.extending import Answer, Extension, Operand, Query

# The behaviours of `vector` cannot be compiled, and these definitions take their place.
extension = Extension("lorentz", "0.1.0", overrides=["ragged"])


@extension.record("Vector4D", "Momentum4D")
class VectorRecord(types.RaggedRecord):
    """The type of an Awkward record that is a Lorentz vector."""


@dataclass(frozen=True)
class FourVector:
    """A vector that a kernel has computed, or that a launch passes."""

    x: Any
    y: Any
    z: Any
    t: Any


VECTORS = (VectorRecord, FourVector)

SYNONYMS = {
    "x": ["px"],
    "y": ["py"],
    "z": ["pz"],
    "rho": ["pt"],
    "t": ["E", "e", "energy"],
    "tau": ["M", "m", "mass"],
    "mag": ["p"],
}

# A vector has one choice from each row. If it has the fields of several, the first counts.
SYSTEMS = [[("x", "y"), ("rho", "phi")], [("z",), ("theta",), ("eta",)], [("t",), ("tau",)]]


def stored_coordinates(ty: VectorRecord | types.Struct) -> dict[str, str]:
    """The field that holds each of the four coordinates that a vector stores."""

    def field_of(coordinate: str) -> str:
        names = [coordinate, *SYNONYMS.get(coordinate, [])]
        return next((name for name in names if name in ty.fields), "")

    stored = {}
    for choices in SYSTEMS:
        chosen = next((choice for choice in choices if all(map(field_of, choice))), None)
        if chosen is None:
            wanted = " or ".join(" and ".join(choice) for choice in choices)
            raise TypingError(f"a vector needs {wanted}, but this one has {', '.join(ty.fields)}")
        stored.update({coordinate: field_of(coordinate) for coordinate in chosen})
    return stored


def eta(v: Any) -> Any:
    """The pseudorapidity, which is zero for a vector at rest."""
    return math.asinh(v.z / v.rho) if v.z != 0 else v.z * 0.0


def tau(v: Any) -> Any:
    """The invariant mass, which is negative for a spacelike vector."""
    square = v.t**2 - v.mag**2
    return math.copysign(math.sqrt(abs(square)), square)


FORMULAS: dict[str, Callable[[Any], Any]] = {
    "x": lambda v: v.rho * math.cos(v.phi),
    "y": lambda v: v.rho * math.sin(v.phi),
    "rho": lambda v: math.hypot(v.x, v.y),
    "phi": lambda v: math.atan2(v.y, v.x),
    "z": lambda v: v.rho * math.sinh(v.eta),
    "theta": lambda v: math.atan2(v.rho, v.z),
    "eta": eta,
    "t": lambda v: math.sqrt(max(math.copysign(v.tau**2, v.tau) + v.mag**2, 0)),
    "tau": tau,
    "mag": lambda v: math.hypot(v.rho, v.z),
    "rapidity": lambda v: math.log((v.t + v.z) / (v.t - v.z)) / 2,
}


@functools.cache
def field_reader(name: str) -> Callable[[Any], Any]:
    """The function that reads a record's field. An attribute of that name would be this one."""
    return lambda v: v[name]


def z_from_theta(v: Any) -> Any:
    return v.rho / math.tan(v.theta)


def type_attribute(quantity: str, name: str, query: Query, vector: Operand) -> Answer | None:
    stored = stored_coordinates(vector.type)
    if quantity in stored and isinstance(vector.type, VectorRecord):
        return Answer.forward(field_reader(stored[quantity]))
    if quantity in stored:  # Declining leaves a struct's own field to be read.
        return None if name == quantity else Answer.forward(FIELDS_OF_A_STRUCT[quantity])
    if quantity == "z" and "theta" in stored:
        return Answer.forward(z_from_theta)
    return Answer.forward(FORMULAS[quantity])


FIELDS_OF_A_STRUCT = {
    "x": lambda v: v.x,
    "y": lambda v: v.y,
    "z": lambda v: v.z,
    "t": lambda v: v.t,
}

for _quantity in FORMULAS:
    for _name in [_quantity, *SYNONYMS.get(_quantity, [])]:
        extension.attribute(VECTORS, _name)(functools.partial(type_attribute, _quantity, _name))


def is_vector(ty: types.Type) -> bool:
    """Whether a type is that of a vector record or of a `FourVector`."""
    return isinstance(ty, VectorRecord) or getattr(ty, "instance_class", None) is FourVector


def type_binary(body: Callable[..., Any], query: Query, a: Operand, b: Operand) -> Answer:
    if not (is_vector(a.type) and is_vector(b.type)):
        raise TypingError(f"expects two vectors, not {a.type} and {b.type}")
    return Answer.forward(body)


METHODS: dict[str, Callable[[Any, Any], Any]] = {
    "deltaphi": lambda a, b: (a.phi - b.phi + math.pi) % math.tau - math.pi,
    "deltaeta": lambda a, b: a.eta - b.eta,
    "deltaR": lambda a, b: math.hypot(a.deltaphi(b), a.deltaeta(b)),
    "dot": lambda a, b: a.t * b.t - a.x * b.x - a.y * b.y - a.z * b.z,
}

OPERATORS: dict[Any, Callable[[Any, Any], Any]] = {
    operator.add: lambda a, b: FourVector(a.x + b.x, a.y + b.y, a.z + b.z, a.t + b.t),
    operator.sub: lambda a, b: FourVector(a.x - b.x, a.y - b.y, a.z - b.z, a.t - b.t),
}

for _name, _body in METHODS.items():
    extension.method(VECTORS, _name)(functools.partial(type_binary, _body))

for _operator, _body in OPERATORS.items():
    extension.template(_operator, on=VECTORS)(functools.partial(type_binary, _body))
