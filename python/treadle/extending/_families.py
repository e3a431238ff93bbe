"""The models and the boxing of every class of types that is defined in Python.

The compiler knows all such types as one family, and asks here about each.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from treadle import _native
from treadle._native import TypeHandle
from treadle.errors import CompileError, ExtensionError
from treadle.types import Type, as_type, from_dtype

from ._definition import Definition

if TYPE_CHECKING:
    from ._extension import Extension


class Unboxing:
    """What one value needs of its launch. The value and its members are kept alive anyway."""

    def __init__(self, value: object) -> None:
        self.members: list[Any] = []
        self.write_backs: list[Callable[[], object]] = []
        self._kept = [value]

    def keep_alive(self, value: object) -> None:
        """Keep an object until the kernel has finished."""
        self._kept.append(value)

    def write_back(self, callback: Callable[[], object]) -> None:
        """Make the launch wait, and call this once host arrays have been copied back."""
        self.write_backs.append(callback)


class _Offer(NamedTuple):
    extension: Extension
    definition: Definition

    def fault(self, problem: str) -> ExtensionError:
        return ExtensionError(f"the extension '{self.extension.name}' {problem}")

    def run(self, code: Callable[..., Any], *arguments: Any) -> Any:
        """Run `code` with the callback. Any exception but a compile error is the extension's."""
        try:
            return code(self.definition.callback, *arguments)
        except CompileError:
            raise
        except Exception as error:
            where = f"in its {self.definition.kind}"
            raise self.fault(f"raised {type(error).__name__} {where}: {error}") from error


class Families:
    """What some extensions said of types and classes, at one moment."""

    name, version = "python.types", _native.__version__

    def __init__(self, extensions: list[Extension]) -> None:
        self._offers: dict[tuple[str, object], list[_Offer]] = {}
        self._members: dict[Type, dict[str, Type | str]] = {}
        self._handles: dict[tuple[type, Hashable], TypeHandle] = {}
        # Every launch asks this of the class of each argument that is not a number or an array.
        self._find: Callable[[str, Any], _Offer | None]
        self._find = functools.lru_cache(maxsize=512)(self._search)
        for extension in sorted(extensions, key=lambda extension: extension.name):
            for each in extension.definitions:
                offers = self._offers.setdefault((each.kind, each.subject), [])
                offers.append(_Offer(extension, each))

    def _install(self, registry: _native.Registry) -> None:
        claims_dtypes = ("type_of_dtype", None) in self._offers
        registry.families(self, claims_dtypes)
        # Only a dtype can be claimed by both, and overriding costs the others their shortcuts.
        for other in _native.standard_extensions() if claims_dtypes else ():
            registry.overrides(other)

    def _search(self, kind: str, cls: type) -> _Offer | None:
        for base in cls.__mro__:
            if offers := self._offers.get((kind, base)):
                return _prevailing(offers, f"a {kind} for {base.__name__}")
        return None

    def _require(self, kind: str, ty: Type) -> _Offer:
        offer = self._find(kind, type(ty))
        if offer is None:
            raise ExtensionError(f"no extension has a {kind} for {ty} ({type(ty).__qualname__})")
        return offer

    def recognise(self, value: object) -> object:
        """The handle of a value's type, or what stands in for it, or else the value itself."""
        offer = self._find("typeof", type(value))
        answer = offer and offer.run(operator.call, value)
        if offer is None or answer is None:
            return value
        if offer.definition.details == "stand-in":
            return answer
        if isinstance(answer, Type):
            key = type(answer), answer.key
            if handle := self._handles.get(key):
                return handle
            if answer._handle.parts()[0] in ("python", "pointer"):
                return self._handles.setdefault(key, answer._handle)
        raise offer.fault(
            f"gives {answer!r} as the type of a {type(value).__name__}, but that is not a type "
            "of its own; to pass another value instead, use passed_as"
        )

    def record_type(self, name: str) -> Any:
        """The class of the types of Awkward records with a name, if an extension has one."""
        offers = self._offers.get(("record", name))
        return offers and _prevailing(offers, f"a type for the record {name!r}").definition.callback

    def members(self, ty: Type) -> dict[str, Type | str]:
        """The members of a type's model, in order."""

        def read(model: Callable[..., Any]) -> dict[str, Type | str]:
            given = dict(model(ty)).items()
            return {name: m if m in _native.SCALARS else as_type(m) for name, m in given}

        if ty not in self._members:
            self._members[ty] = self._require("model", ty).run(read)
        return self._members[ty]

    def model(self, ty: Type) -> tuple[list[tuple[str, TypeHandle | str]], int]:
        """The members and the alignment of a type, for the compiler."""
        members = [(n, m if isinstance(m, str) else m._handle) for n, m in self.members(ty).items()]
        return members, self._require("model", ty).definition.details

    def unboxer(self, ty: Type) -> Callable[[object], Unboxing] | None:
        """What gives the host's value of each member, unless those are just attributes."""
        names, offer = list(self.members(ty)), self._find("unbox", type(ty))
        if offer is None:
            return None

        def unbox(callback: Callable[..., Any], value: object) -> Unboxing:
            unboxing = Unboxing(value)
            given = callback(ty, value, unboxing)
            is_named = not isinstance(given, tuple) and isinstance(given, Mapping)
            unboxing.members = members = [given[n] for n in names] if is_named else list(given)
            if len(members) != len(names):
                raise ValueError(f"it gives {len(members)} members, but {ty} has {len(names)}")
            return unboxing

        return functools.partial(offer.run, unbox)

    def box(self, ty: Type, members: tuple[Any, ...]) -> Any:
        """The host's value with these members."""
        return self._require("box", ty).run(lambda box: box(ty, *members))

    def dtype(self, ty: Type) -> Any:
        """The dtype of an array of a type's values, if they have one."""
        import numpy as np

        offer = self._find("dtype", type(ty))
        return offer and offer.run(lambda dtype: np.dtype(dtype(ty)))

    def type_of_dtype(self, dtype: Any) -> TypeHandle | None:
        """The type of the elements of an array, if an extension claims its dtype."""
        offers = self._offers.get(("type_of_dtype", None), [])
        answers = [offer.run(lambda rule: (ty := rule(dtype)) and as_type(ty)) for offer in offers]
        claims = [offer for offer, ty in zip(offers, answers, strict=True) if ty]
        if not claims:
            return None
        winner: Type = answers[offers.index(_prevailing(claims, f"a type for the dtype {dtype}"))]
        return winner._handle


def _prevailing(offers: list[_Offer], what: str) -> _Offer:
    overridden = {name for offer in offers for name in offer.extension.overrides}
    first, *rest = [offer for offer in offers if offer.extension.name not in overridden] or offers
    for other in rest:
        if other.extension is not first.extension:
            raise ExtensionError(
                f"the extensions '{first.extension.name}' and '{other.extension.name}' both offer "
                f"{what}; remove one, or have one declare that it overrides the other"
            )
    return first


def read_back(array: Any, type: Type | None = None) -> list[Any]:
    """The elements of a host or device array, boxed, in C order.

    Given a `type`, the array's bytes are read as values of that type instead.
    """
    host = array.copy_to_host() if hasattr(array, "copy_to_host") else array
    return _native.box_elements((type or from_dtype(host.dtype))._handle, host.tobytes())
