"""Types made of other types, and those that have a single value."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from treadle._native import TypeHandle

from ._base import Type


def _as_type(value: object) -> Type:
    from ._convert import as_type

    return as_type(value)


class Array(Type):
    """A strided array. Its layout is "C", "F", or "A" for any.

    Whether an array may be written is checked at each launch, so `readonly` changes nothing.
    """

    mutable = True

    def __init__(
        self, dtype: Type, ndim: int, layout: str, readonly: bool = False, aligned: bool = True
    ) -> None:
        if layout not in ("C", "F", "A"):
            raise ValueError(f"the layout of an array is 'C', 'F' or 'A', not {layout!r}")
        if ndim < 0:
            raise ValueError(f"an array cannot have {ndim} axes")
        self.dtype, self.ndim, self.aligned = _as_type(dtype), ndim, aligned
        self.layout = "C" if layout == "F" and ndim < 2 else layout
        prefix = "" if aligned else "unaligned "
        super().__init__(f"{prefix}array({self.dtype}, {ndim}d, {self.layout})")

    @property
    def key(self) -> Hashable:
        return self.dtype, self.ndim, self.layout, self.aligned

    @property
    def is_c_contig(self) -> bool:
        """Whether the elements are known to lie in C order with no gaps."""
        return self.layout == "C"

    @property
    def is_f_contig(self) -> bool:
        """Whether the elements are known to lie in Fortran order with no gaps."""
        return self.layout == "F" or (self.layout == "C" and self.ndim < 2)

    @property
    def is_contig(self) -> bool:
        """Whether the elements are known to have no gaps."""
        return self.layout != "A"

    def copy(
        self,
        dtype: Type | None = None,
        ndim: int | None = None,
        layout: str | None = None,
        readonly: bool | None = None,
    ) -> Array:
        """The same type but for what is given."""
        ndim = self.ndim if ndim is None else ndim
        return Array(dtype or self.dtype, ndim, layout or self.layout, aligned=self.aligned)

    def _make_handle(self) -> TypeHandle:
        return TypeHandle.array(self.dtype._handle, self.ndim, self.layout, self.aligned)


class BaseTuple(Type):
    """A tuple. It is a sequence of its items' types."""

    def __init__(self, types: Iterable[Type]) -> None:
        self.types = tuple(map(_as_type, types))
        self.count = len(self.types)
        super().__init__(f"Tuple({', '.join(map(str, self.types))})")

    @staticmethod
    def from_types(types: Iterable[Type]) -> BaseTuple:
        """The tuple with items of these types."""
        return Tuple(types)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseTuple) and self.types == other.types

    def __hash__(self) -> int:
        return hash(self.types)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Type]:
        return iter(self.types)

    def __getitem__(self, index: Any) -> Any:
        return self.types[index]

    def _make_handle(self) -> TypeHandle:
        return TypeHandle.tuple([item._handle for item in self.types])


class UniTuple(BaseTuple):
    """A tuple whose items are of one type."""

    def __init__(self, dtype: Type, count: int) -> None:
        self.dtype = _as_type(dtype)
        super().__init__([self.dtype] * count)
        self.name = f"UniTuple({self.dtype} x {count})"


class Tuple(BaseTuple):
    """A tuple with items of any types. If they are all the same, it is made a `UniTuple`."""

    def __new__(cls, types: Iterable[Type] = ()) -> Any:
        items = tuple(map(_as_type, types))
        if len(set(items)) == 1:
            return UniTuple(items[0], len(items))
        mixed = super().__new__(cls)
        BaseTuple.__init__(mixed, items)
        return mixed

    def __init__(self, types: Iterable[Type] = ()) -> None:
        """`__new__` has done it all, as `types` may be good for one pass."""


class Optional(Type):
    """A value of some type, or `None`."""

    def __init__(self, type: Type) -> None:
        self.type = _as_type(type)
        super().__init__(f"Optional({self.type})")

    @property
    def key(self) -> Hashable:
        return self.type

    def _make_handle(self) -> TypeHandle:
        return TypeHandle.optional(self.type._handle)


class CPointer(Type):
    """The address of values of some type. A launch passes an integer or an array for it."""

    def __init__(self, dtype: Type) -> None:
        self.dtype = _as_type(dtype)
        super().__init__(f"{self.dtype}*")

    @property
    def key(self) -> Hashable:
        return self.dtype

    def _make_handle(self) -> TypeHandle:
        return TypeHandle.pointer(self.dtype._handle)


class NoneType(Type):
    """The type of `None`, and the result of a function that returns nothing."""

    def __init__(self, name: str = "none") -> None:
        super().__init__("none")

    def _make_handle(self) -> TypeHandle:
        return TypeHandle.of_value(None)


class Omitted(Type):
    """Numba's type of an argument that is left out, for the tests that ported overloads make.

    No argument has it: an overload gets the default of its own parameter instead.
    """

    def __init__(self, value: object) -> None:
        self.value = value
        super().__init__(f"omitted(default={value!r})")


class UnicodeType(Type):
    """A string that is known while compiling. Each has its own type, a `StringLiteral`."""


class StringLiteral(UnicodeType):
    """The type of one string."""

    def __init__(self, value: str) -> None:
        self.literal_value = value
        super().__init__(f"Literal[str]({value})")

    def _make_handle(self) -> TypeHandle:
        return TypeHandle.of_value(self.literal_value)


class TypeRef(Type):
    """The type of a name for a type, such as `float32` or `a.dtype`."""

    def __init__(self, instance_type: Type) -> None:
        self.instance_type = self.dtype = _as_type(instance_type)
        super().__init__(f"type[{self.instance_type}]")

    @property
    def key(self) -> Hashable:
        return self.instance_type

    def _make_handle(self) -> TypeHandle:
        return TypeHandle.of_value(self.instance_type)


class NativeType(Type):
    """A type of an extension written in Rust. Structs and ragged data have subclasses."""

    def __init__(self, handle: TypeHandle) -> None:
        self._native = handle
        super().__init__(str(handle))

    @property
    def key(self) -> Hashable:
        return self._native

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NativeType) and self._native == other._native

    def __hash__(self) -> int:
        return hash(self._native)

    @property
    def family(self) -> str:
        """The name under which its family is serialised, such as "range"."""
        return self._native.family

    def _make_handle(self) -> TypeHandle:
        return self._native
