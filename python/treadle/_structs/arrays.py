"""Arrays of structs on the host: structured arrays whose dtype remembers its class."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from treadle import _native
from treadle._masks import refuse_masked

from .reflection import field_names, instance, is_named_tuple, overriding_attributes

_KEY = "treadle.struct"


def dtype_of(cls: type) -> np.dtype[Any]:
    """The dtype of an array of a struct class, whose fields lie as in C."""
    handle = _native.struct_type(cls)
    dtype = handle and handle.dtype
    if dtype is None:
        raise TypeError(
            f"{cls.__name__} cannot be the dtype of an array: each field must be annotated as a "
            "number, a struct of numbers, or a tuple of one such type"
        )
    return dtype


def marked(dtype: np.dtype[Any], cls: type) -> np.dtype[Any]:
    """A structured dtype that stands for a class."""
    made: np.dtype[Any] = np.dtype(np.dtype((np.record, dtype)), metadata={_KEY: cls})
    return made


def class_of(dtype: np.dtype[Any]) -> type | None:
    """The class that a dtype stands for. A view of only some fields stands for none."""
    cls = dtype.metadata and dtype.metadata.get(_KEY)
    return cls if cls and list(dtype.names or ()) == field_names(cls) else None


def to_host_array(value: Any, dtype: np.dtype[Any] | None = None) -> np.ndarray[Any, Any]:
    """`np.asarray`, which also takes instances of a dataclass and lists of them."""
    refuse_masked(value)
    if isinstance(value, np.number) and dtype is not None:
        return np.array([value], dtype)[0, ...]  # As an item, it is checked and not wrapped.
    first = value
    while isinstance(first, list | tuple) and first and not hasattr(first, "_fields"):
        first = first[0]
    if dtype is None and _is_dataclass_instance(first):
        dtype = dtype_of(type(first))
    return np.asarray(
        _as_tuples(value, dtype) if dtype is not None and dtype.names else value, dtype
    )


def _is_dataclass_instance(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _as_tuples(value: Any, dtype: np.dtype[Any]) -> Any:
    """A value for NumPy to store in elements of a dtype, with each instance as a tuple."""
    dtype = dtype.base
    if _is_dataclass_instance(value):
        _check_storable(value, dtype)
        value = tuple(getattr(value, name) for name in field_names(type(value)))
    elif is_named_tuple(type(value)) and (cls := class_of(dtype)) and isinstance(value, cls):
        _check_storable(value, dtype)
    if not isinstance(value, list | tuple):
        return value
    # NumPy takes a list for several elements, and a tuple for the fields of one.
    if isinstance(value, list) or _holds_elements(value, dtype):
        return [_as_tuples(item, dtype) for item in value]
    if dtype.names and len(value) == len(dtype.names):
        return tuple(_as_tuples(item, dtype[index]) for index, item in enumerate(value))
    return value


def _holds_elements(items: tuple[Any, ...], dtype: np.dtype[Any]) -> bool:
    cls = class_of(dtype)
    return cls is not None and any(isinstance(item, cls) for item in items)


def _check_storable(value: Any, dtype: np.dtype[Any]) -> None:
    """An element keeps only the fields, and is read back as an instance of the dtype's class."""
    cls, own = class_of(dtype), type(value)
    if cls is None:
        return
    if own is not cls:
        raise TypeError(
            f"an array of {cls.__name__} cannot hold a {own.__name__}, which would lose its class; "
            "use an array for each class"
        )
    for name in overriding_attributes(value):
        if getattr(value, name) is not getattr(cls, name):
            raise TypeError(
                f"an array of {cls.__name__} cannot hold an instance with its own '{name}', which "
                "is not a field; give it an annotation to make it one"
            )


def _from_element(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return tuple(map(_from_element, value))
    if cls := class_of(value.dtype):
        return instance(cls, {name: _from_element(value[name]) for name in field_names(cls)})
    return value.item()


def with_instances(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A view that gives instances as its elements, if the array holds structs."""
    return array.view(StructArray) if class_of(array.dtype) else array


class StructArray(np.ndarray[Any, Any]):
    """A structured array whose elements are read as instances, which are copies."""

    def __getitem__(self, key: Any) -> Any:
        item = self.view(np.ndarray)[key]
        if isinstance(item, np.ndarray):
            return with_instances(item)
        return _from_element(item) if class_of(item.dtype) else item

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, _as_tuples(value, self.view(np.ndarray)[key].dtype))

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def tolist(self) -> Any:
        """The instances, in nested lists."""
        if not class_of(self.dtype):
            return super().tolist()
        return [row.tolist() if self.ndim > 1 else row for row in self] if self.ndim else self[()]
