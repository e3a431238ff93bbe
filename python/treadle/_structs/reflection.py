"""What the compiler asks about dataclasses, named tuples and other classes with methods."""

from __future__ import annotations

import dataclasses
import enum
import functools
import sys
import threading
import types
import typing
from typing import Any, NamedTuple

from treadle import _meaning, _native
from treadle.types import Optional, Tuple, Type, boolean, complex128, float64, int64
from treadle.types._convert import as_type, is_dtype, is_type

DECLARED = "__treadle_annotations__"
"""The attribute of a `@struct` class that holds its annotations."""

_NUMBERS: dict[type, Type] = {bool: boolean, int: int64, float: float64, complex: complex128}
_ARRAY_PROTOCOLS = ("__cuda_array_interface__", "__dlpack__")
# The packages whose base classes add nothing that a kernel can run.
_LIBRARIES = ("builtins", "typing", "awkward")

# The classes being described, with their threads, so that one can be annotated with itself.
_open: set[tuple[int, type]] = set()

_meaning.assign(NotImplemented, "NotImplemented")


class Field(NamedTuple):
    """A field. With no annotation, each value has its own type."""

    name: str
    annotation: _native.TypeHandle | None
    is_passed: bool = True
    is_keyword: bool = False
    is_compared: bool = True


class Description(NamedTuple):
    """A struct class."""

    fields: list[Field]
    converts_fields: bool
    is_frozen: bool = True
    has_equality: bool = True
    has_order: bool = True


class DtypeOfClass:
    """The attribute by which NumPy takes a class for a dtype."""

    def __get__(self, instance: object, owner: type) -> Any:
        from .arrays import dtype_of

        try:
            return dtype_of(owner)
        except TypeError as error:
            raise AttributeError(*error.args) from None


def is_named_tuple(cls: type) -> bool:
    """Whether `typing.NamedTuple` or `collections.namedtuple` made a class or its base."""
    return issubclass(cls, tuple) and hasattr(cls, "_fields") and hasattr(cls, "_field_defaults")


def field_names(cls: Any) -> list[str]:
    """Those of a struct class, in order."""
    return list(cls._fields) if is_named_tuple(cls) else [f.name for f in dataclasses.fields(cls)]


def describe(cls: Any) -> Description | None:
    """A class as a struct, unless it is none, or its instances are something else to kernels."""
    is_declared = hasattr(cls, DECLARED)
    is_array = any(hasattr(cls, protocol) for protocol in _ARRAY_PROTOCOLS)
    if issubclass(cls, Type | enum.Enum) or (is_array and not is_declared):
        return None
    if is_named_tuple(cls):
        return Description(
            [Field(name, _annotation(cls, name)) for name in cls._fields], is_declared
        )
    if not hasattr(cls, "__dataclass_fields__"):
        return None
    fields = [
        Field(f.name, _annotation(cls, f.name), f.init, f.kw_only is True, f.compare)
        for f in dataclasses.fields(cls)
    ]
    options = [vars(base).get("__dataclass_params__") for base in cls.__mro__]
    has_equality, has_order = (
        any(o and getattr(o, name) for o in options) for name in ("eq", "order")
    )
    return Description(
        fields, is_declared, cls.__dataclass_params__.frozen, has_equality, has_order
    )


def _annotation(cls: type, name: str) -> _native.TypeHandle | None:
    owner = next((base for base in cls.__mro__ if name in _own_annotations(base)), None)
    if owner is None:
        return None
    _open.add(key := (threading.get_ident(), cls))
    try:
        ty = _named_type(_own_annotations(owner)[name], owner)
    except NameError as error:
        if hasattr(cls, DECLARED):
            raise TypeError(
                f"the annotation of {cls.__name__}.{name} is unknown: {error}"
            ) from None
        return None
    finally:
        _open.discard(key)
    return None if ty is None else ty._handle


def _own_annotations(cls: type) -> dict[str, Any]:
    annotations: dict[str, Any] = vars(cls).get(DECLARED) or getattr(cls, "__annotations__", {})
    return annotations


def _named_type(annotation: Any, owner: type) -> Type | None:
    """The type that an annotation names. Any other, such as `np.ndarray`, leaves it open."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
        return _named_type(eval(annotation, module, {owner.__name__: owner}), owner)
    if is_type(annotation) or is_dtype(annotation):
        return as_type(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Annotated, typing.Final):
        return _named_type(next(filter(is_type, arguments), arguments[0]), owner)
    if origin is tuple:
        items = [item for argument in arguments if (item := _named_type(argument, owner))]
        return Tuple(items) if len(items) == len(arguments) else None
    if origin in (typing.Union, types.UnionType):
        others = [argument for argument in arguments if argument is not types.NoneType]
        content = _named_type(others[0], owner) if len(others) == 1 else None
        return content and Optional(content)
    if not isinstance(annotation, type) or (threading.get_ident(), annotation) in _open:
        return None
    description = describe(annotation)
    if description and all(field.annotation for field in description.fields):
        return as_type(annotation)
    return _NUMBERS.get(annotation)


def default(cls: Any, name: str) -> tuple[Any, ...]:
    """The default of a field, in a tuple that is empty if it has none."""
    if is_named_tuple(cls):
        return (cls._field_defaults[name],) if name in cls._field_defaults else ()
    field = cls.__dataclass_fields__[name]
    if field.default_factory is not dataclasses.MISSING:
        return (field.default_factory(),)
    return () if field.default is dataclasses.MISSING else (field.default,)


def member(cls: type, name: str) -> tuple[str, Any, Any] | None:
    """The kind and value of something that a class defines, and the setter of a property."""
    own = [base for base in cls.__mro__ if not _is_library(base)]
    value = next((vars(base)[name] for base in own if name in vars(base)), dataclasses.MISSING)
    if value is dataclasses.MISSING or _is_supplied(cls, name, value):
        return None
    if isinstance(value, property):
        return "property", value.fget, value.fset
    if isinstance(value, functools.cached_property):
        return "property", value.func, None
    if isinstance(value, classmethod | staticmethod):
        kind = "class method" if isinstance(value, classmethod) else "value"
        return kind, value.__func__, None
    is_function = isinstance(value, types.FunctionType) or hasattr(value, "py_func")
    return "method" if is_function else "value", value, None


def overriding_attributes(value: object) -> list[str]:
    """The attributes of an instance, other than fields, that hide a member of its class.

    What a `cached_property` has stored is not among them: a kernel computes it again.
    """
    cls = type(value)
    fields = field_names(cls)

    def is_hidden(name: str) -> bool:
        members = [vars(base)[name] for base in cls.__mro__ if name in vars(base)]
        return bool(members) and not isinstance(members[0], property | functools.cached_property)

    return sorted(n for n in getattr(value, "__dict__", ()) if n not in fields and is_hidden(n))


def _is_library(cls: type) -> bool:
    # A class made by `exec` may claim the module `builtins`, which does not have it.
    is_exported = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    return is_exported and cls.__module__.partition(".")[0] in _LIBRARIES


def _is_supplied(cls: Any, name: str, value: Any) -> bool:
    """Whether a decorator put a member there, for something that the compiler does itself."""
    if isinstance(value, DtypeOfClass):
        return True
    if is_named_tuple(cls):
        is_made = name == "__new__" and value.__func__.__module__.startswith("namedtuple_")
        return is_made or name in (*cls._fields, "_replace")
    fields = getattr(cls, "__dataclass_fields__", {})
    if name in fields:
        return name in field_names(cls)
    code = getattr(value, "__code__", None)
    if code is None or not code.co_qualname.startswith("__create_fn__"):
        return False
    # Only the generated `__init__` knows what to do with an `InitVar`.
    return name != "__init__" or set(code.co_varnames[1:]) <= set(field_names(cls))


def instance(cls: Any, fields: dict[str, Any]) -> Any:
    """The instance with these fields. No initializer runs, since one already has."""
    if is_named_tuple(cls):
        return tuple.__new__(cls, fields.values())
    made = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made
