"""The plugins and Python extensions that are in force, and the discovery of installed ones."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from treadle import _native
from treadle.errors import ExtensionError, TreadleWarning

ENTRY_POINT_GROUP = "treadle.extensions"
PLUGINS_VARIABLE = "TREADLE_PLUGINS"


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

plugins: dict[str, list[str]] = {}
"""The names of the extensions of each plugin that is in force, by the path of its library."""

_families: Callable[[], Families]
_discovered = False
_discovering: set[int] = set()
_visited: set[tuple[int, str]] = set()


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


def load_plugins(paths: Iterable[str | os.PathLike[str]]) -> None:
    """Put the extensions of some plugins in force, or else raise and change nothing."""
    libraries = dict.fromkeys(map(_library_at, paths))
    new = {path: _native.Plugin(path) for path in libraries if path not in plugins}
    if not new:
        return
    known = {*_native.standard_extensions(), *(n for own in new.values() for n in own.extensions)}
    for path, plugin in new.items():
        if taken := sorted(defined.keys() & plugin.extensions):
            problem = f"an extension written in Python is named '{taken[0]}' too"
            raise ExtensionError(f"cannot load the plugin {path}: {problem}")
    if any(not known.issuperset(plugin.requirements) for plugin in new.values()):
        _load_entry_points()
    _native.install_plugins(list(new.values()))
    plugins.update((path, plugin.extensions) for path, plugin in new.items())


def _library_at(path: str | os.PathLike[str]) -> str:
    place = os.path.abspath(path)
    if not os.path.isdir(place):
        return place
    found = [name for name in os.listdir(place) if name.endswith(".so")]
    if len(found) != 1:
        problem = f"the folder has {len(found)} shared libraries, and must have one"
        raise ExtensionError(f"cannot load the plugin {place}: {problem}")
    return os.path.join(place, found[0])


def discover() -> None:
    """Import the extensions that installed packages declare, and load `TREADLE_PLUGINS`, once.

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
        load_plugins(filter(None, os.environ.get(PLUGINS_VARIABLE, "").split(os.pathsep)))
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
    """A plugin that requires another comes here again, so a thread visits each only once."""
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        visit = threading.get_ident(), f"{entry_point.name} = {entry_point.value}"
        if _discovered or visit in _visited:
            continue
        _visited.add(visit)
        try:
            loaded = entry_point.load()
            if callable(loaded):
                loaded()
        except Exception as error:
            problem = f"the extension '{entry_point.name}' ({entry_point.value}) failed to load"
            warnings.warn(f"{problem}: {error!r}", TreadleWarning, stacklevel=1)
