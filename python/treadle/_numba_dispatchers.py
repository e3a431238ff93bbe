"""Reads what `numba.njit` was told about a function."""

from __future__ import annotations

import contextlib
from typing import Any

from treadle.types import Signature, Type
from treadle.types._convert import as_signature, as_type


def is_dispatcher(value: object) -> bool:
    """Whether one of Numba's decorators made `value` of a Python function."""
    return type(value).__module__.startswith("numba.") and hasattr(value, "py_func")


def declared_signatures(value: Any) -> list[Signature]:
    """The signatures that a dispatcher is limited to, less those with types that kernels lack."""
    if not is_dispatcher(value) or getattr(value, "_can_compile", True):
        return []
    signatures = []
    for theirs in value.nopython_signatures:
        with contextlib.suppress(TypeError):
            signatures.append(as_signature(theirs))
    if not signatures:
        raise TypeError(f"every signature of {value.__name__} has a type that kernels lack")
    return signatures


def declared_locals(value: Any) -> dict[str, Type]:
    """The types of variables that a dispatcher was given as `locals`."""
    declared = getattr(value, "locals", None) if is_dispatcher(value) else None
    return {name: as_type(ty) for name, ty in (declared or {}).items()}
