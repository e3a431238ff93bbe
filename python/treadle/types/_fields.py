"""The built-in types that have fields or items: structs, named tuples and ragged data."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from treadle._native import TypeHandle, struct_type
from treadle.errors import TypingError

from ._base import Type
from ._compound import NativeType, _as_type
from ._scalars import Record


def _from_handle(handle: TypeHandle) -> Type:
    from ._convert import from_handle

    return from_handle(handle)


class Struct(NativeType):
    """An instance of a `@struct` class, a dataclass or a named tuple.

    `instance_class` is that class, or `None` for one defined in Rust. A struct that can be the
    element of an array is a `Record` too.
    """

    instance_class: type | None

    @property
    def fields(self) -> Any:
        """The type and offset of each field, by name."""
        members = self._native.members()
        return {name: (_from_handle(ty), offset) for name, ty, offset in members if ty}

    @property
    def field_types(self) -> dict[str, Type]:
        """The type of each field, by name."""
        return {name: _from_handle(ty) for name, ty, _ in self._native.members() if ty}


class _StructWithDtype(Struct, Record):
    """A struct whose fields can all lie in an array."""


class BaseNamedTuple(Struct):
    """A named tuple of a class, with items of these types. It is a sequence of those."""

    def __init__(self, types: Iterable[Type], cls: type) -> None:
        named = struct_type(cls) if issubclass(cls, tuple) else None
        if named is None:
            raise TypeError(f"{cls.__name__} is not a named tuple")
        super().__init__(named.with_fields([_as_type(ty)._handle for ty in types]))
        self.instance_class = cls

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields, as in Numba."""
        return tuple(self.field_types)

    @property
    def types(self) -> tuple[Type, ...]:
        """The types of the fields."""
        return tuple(self.field_types.values())

    @property
    def count(self) -> int:
        """How many fields it has."""
        return len(self.types)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Type]:
        return iter(self.types)

    def __getitem__(self, index: Any) -> Any:
        """An integer gives the type of an item, and axes the type of an array."""
        return self.types[index] if isinstance(index, int) else super().__getitem__(index)


class NamedTuple(BaseNamedTuple):
    """A named tuple with items of any types."""


class NamedUniTuple(NamedTuple):
    """A named tuple whose items are of one type."""

    def __init__(self, dtype: Type, count: int, cls: type) -> None:
        super().__init__([dtype] * count, cls)

    @property
    def dtype(self) -> Type:
        """The type of the items."""
        return self.types[0]


class _NamedTupleWithDtype(NamedTuple, Record):
    """A named tuple whose annotations give it a dtype. Its `dtype` and `fields` are a record's."""

    @property
    def fields(self) -> Any:
        return super(BaseNamedTuple, self).fields


def _member_types(handle: TypeHandle) -> list[TypeHandle | None]:
    try:
        return [ty for _, ty, _ in handle.members()]
    except TypingError:  # It is what a class names whose annotations leave a field open.
        return []


def struct_from_parts(handle: TypeHandle, cls: type | None, is_tuple: bool, dtype: Any) -> Struct:
    """The Python form of one of the compiler's struct types."""
    family: type[Struct] = Struct if dtype is None else _StructWithDtype
    if is_tuple and dtype is not None:
        family = _NamedTupleWithDtype
    elif is_tuple:
        family = NamedUniTuple if len(set(_member_types(handle))) == 1 else NamedTuple
    built = family.__new__(family)
    vars(built).update(_native=handle, name=str(handle), instance_class=cls)
    if dtype is not None:
        vars(built)["dtype"] = dtype
    return built


class RaggedList(NativeType):
    """An Awkward or Arrow array, or a list inside one."""

    @property
    def item_type(self) -> Type:
        """The type of its items."""
        return _from_handle(self._native.item(0))


class RaggedRecord(NativeType):
    """A record of an Awkward or Arrow array. `Extension.record` gives a name its own subclass.

    `record_name` is what `with_name` gave it, and `instance_class` the behaviour that the name
    chooses; either may be `None`. `fields` has the names of its fields, which for a tuple are "0",
    "1" and so on.
    """

    def __init__(
        self, handle: TypeHandle, name: str | None, fields: Sequence[str], behavior: type | None
    ) -> None:
        super().__init__(handle)
        self.record_name, self.fields, self.instance_class = name, tuple(fields), behavior

    @functools.cached_property
    def field_types(self) -> dict[str, Type]:
        """The type of each field, by name."""
        return {name: _from_handle(self._native.item(name)) for name in self.fields}
