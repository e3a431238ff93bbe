"""Pickles kernels and extensions so that they work in another process.

What `__main__` defines cannot be imported there, so it travels by value, and with it go the
extensions that are in force here.
"""

from __future__ import annotations

import collections
import importlib
import io
import os
import sys
import weakref
from typing import Any

from treadle import _native, _registry

_live: weakref.WeakValueDictionary[bytes, Portable] = weakref.WeakValueDictionary()

# A worker is sent the same kernel with every task, and must not compile it each time.
_arrived: collections.deque[Portable] = collections.deque(maxlen=128)


class Portable:
    """Something that plain `pickle` can send, whatever functions it holds."""

    def _state(self) -> Any:
        """All that `_restore` needs."""
        raise NotImplementedError

    def _restore(self, state: Any) -> None:
        """Fill a blank object. The functions in `state` may not have their globals yet."""
        raise NotImplementedError

    def _token(self) -> bytes:
        token: bytes = vars(self).setdefault("_pickle_token", os.urandom(16))
        _live[token] = self
        return token

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self._token(), _dumps(self))


def portable_name(module: str | None) -> str:
    """A module's name in every process: `multiprocessing` renames the main one in its children."""
    return "__main__" if module in (None, "__mp_main__") else str(module)


def is_importable(module: str) -> bool:
    """Whether another process can be expected to import this module."""
    return module != "__main__" and getattr(sys.modules.get(module), "__spec__", None) is not None


def _dumps(root: Portable) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, Portable):
                return super().reducer_override(value)
            return _blank, (type(value),), (value._token(), value._state()), None, None, _fill

    extensions = list(_registry.defined.values())
    modules = sorted({own.module for own in extensions if own.is_importable})
    needs = [_Plugins(), *(_Import(name) for name in modules)]
    stream = io.BytesIO()
    Pickler(stream).dump((needs, [e for e in extensions if not e.is_importable], root))
    return stream.getvalue()


class _Import:
    def __init__(self, module: str) -> None:
        self.module = module

    def __reduce__(self) -> tuple[Any, ...]:
        return _import_if_present, (self.module,)


def _import_if_present(module: str) -> None:
    """An extension that is missing there is an error only for the kernels that use it."""
    try:
        importlib.import_module(module)
    except ImportError:
        return


class _Plugins:
    def __reduce__(self) -> tuple[Any, ...]:
        return _load_if_present, (dict(_registry.plugins),)


def _load_if_present(plugins: dict[str, list[str]]) -> None:
    """Load the plugins that are not installed there, if the same paths lead to them."""
    if plugins:
        _registry.discover()
        known = set(_native.standard_extensions())
        missing = (path for path, names in plugins.items() if not known.issuperset(names))
        _registry.load_plugins(filter(os.path.exists, missing))


def _blank(cls: type[Portable]) -> Portable:
    return cls.__new__(cls)


def _fill(blank: Portable, state: tuple[bytes, Any]) -> None:
    vars(blank)["_pickle_token"] = state[0]
    blank._restore(state[1])


def _arrive(token: bytes, payload: bytes) -> Portable:
    import pickle

    known = _live.get(token)
    if known is None:
        known = _live[token] = pickle.loads(payload)[-1]
        _arrived.append(known)
    return known
