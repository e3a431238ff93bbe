"""The extensions written in Python that are in force, and the discovery of installed ones."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any, Protocol

from treadle import _native
from treadle.errors import TreadleWarning

ENTRY_POINT_GROUP = "treadle.extensions"


class Installable(Protocol):
    """What the compiler needs of an extension written in Python."""

    name: str
    version: str

    def _install(self, registry: _native.Registry) -> None: ...


class Families(Installable, Protocol):
    """The classes of types and of values that the extensions have registered."""

    def recognise(self, value: object) -> object: ...

    def record_type(self, name: str) -> type | None: ...


defined: dict[str, Any] = {}
"""Each `extending.Extension` that is in force, by name."""

_families: Callable[[], Families]
_discovered = False
_discovering: set[int] = set()


def read_families_from(provider: Callable[[], Families]) -> None:
    """`extending` calls this as it is imported, and so before anything is in `defined`."""
    global _families
    _families = provider


def families() -> Families:
    """The classes that the extensions in force have registered."""
    return _families()


def extensions() -> list[Installable]:
    """What the compiler is to install, in an order that does not depend on that of imports."""
    return [families(), *(own for _, own in sorted(defined.items()))] if defined else []


def recognise(value: Any) -> Any:
    """The type that an extension gives an argument, or what is passed in its place, or itself."""
    if not _discovered:
        discover()
    if (stand_in := getattr(type(value), "__treadle_argument__", None)) is not None:
        return stand_in(value)
    return families().recognise(value) if defined else value


def record_type(name: str | None) -> type | None:
    """The class that an extension gives the types of Awkward records with a name."""
    discover()
    return families().record_type(name) if defined and name else None


def discover() -> None:
    """Import the extensions that installed packages declare, once.

    One of them may compile as it is imported, so no lock is held; a second thread waits in the
    import system instead.
    """
    global _discovered
    thread = threading.get_ident()
    if _discovered or thread in _discovering:
        return
    _discovering.add(thread)
    try:
        if any(map(_may_declare_extensions, sys.path)):
            _load_entry_points()
        _discovered = True
    finally:
        _discovering.discard(thread)


def _may_declare_extensions(place: str) -> bool:
    """A quick look, since importing `importlib.metadata` takes longer than compiling a kernel."""
    try:
        names = os.listdir(place or ".")
    except (OSError, TypeError, ValueError) as error:
        return isinstance(error, NotADirectoryError)  # It may be an archive.
    for name in names:
        if name.endswith((".dist-info", ".egg-info")):
            try:
                with open(os.path.join(place, name, "entry_points.txt"), "rb") as file:
                    if ENTRY_POINT_GROUP.encode() in file.read():
                        return True
            except OSError:
                continue
    return False


def _load_entry_points() -> None:
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            loaded = entry_point.load()
            if callable(loaded):
                loaded()
        except Exception as error:
            problem = f"the extension '{entry_point.name}' ({entry_point.value}) failed to load"
            warnings.warn(f"{problem}: {error!r}", TreadleWarning, stacklevel=1)
