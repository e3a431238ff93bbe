"""Lets kernels call Numba's own functions, and those registered with `numba.extending`."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

from treadle import _meaning, types
from treadle.errors import TypingError

_REGISTRY_MODULE = "numba.core.typing.templates"

# The functions of Numba that kernels use, by their symbols here.
_SYMBOLS = {
    "carray": "treadle.carray",
    "farray": "treadle.farray",
    "prange": "range",
    "pndindex": "numpy.ndindex",
    "literally": "treadle.literally",
    "literal_unroll": "treadle.literal_unroll",
}


def resolve(value: Any) -> _meaning.Meaning | None:
    """The meaning of one of Numba's own functions, or of one that it has been taught."""
    name = getattr(value, "__name__", None)
    if isinstance(name, str) and vars(sys.modules["numba"]).get(name) is value:
        return _SYMBOLS.get(name)
    is_adoptable = isinstance(value, FunctionType) and _REGISTRY_MODULE in sys.modules
    return _adopt(value) if is_adoptable else None


def _typers(function: FunctionType) -> list[Any]:
    """The functions that choose its code, but for those that are meant for the host alone."""
    registered = sys.modules[_REGISTRY_MODULE].builtin_registry.globals
    templates = [each for value, ty in registered if value is function for each in ty.templates]
    return [
        template._overload_func
        for template in templates
        if hasattr(template, "_overload_func") and template.metadata.get("target") != "cpu"
    ]


def _adopt(function: FunctionType) -> _meaning.Meaning | None:
    """What a plain function stands for, if Numba has been told how to compile it."""
    typers = _typers(function)
    if not typers:
        return None
    if all(typer.__qualname__.startswith("register_jitable.") for typer in typers):
        return _meaning.borrowed_function(function)

    def ask_numba(*given: types.Type, **named: types.Type) -> Any:
        refusal = sys.modules["numba.core.errors"].NumbaError
        theirs = [*map(_to_numba, given)], {key: _to_numba(ty) for key, ty in named.items()}
        for typer in _typers(function):
            try:
                if body := typer(*theirs[0], **theirs[1]):
                    return body
            except refusal as error:
                raise TypingError(str(error)) from None
        return None

    from treadle.extending import overload

    name = _meaning.new_symbol(function)
    overload(name)(ask_numba)
    return name


def _to_numba(ty: types.Type) -> Any:
    numba = sys.modules["numba"]
    if isinstance(ty, types.IntegerLiteral | types.StringLiteral):
        return numba.types.literal(ty.literal_value)
    if isinstance(ty, types.Array):
        return numba.types.Array(_to_numba(ty.dtype), ty.ndim, ty.layout, aligned=ty.aligned)
    if isinstance(ty, types.BaseTuple):
        return numba.types.Tuple([*map(_to_numba, ty)])
    if isinstance(ty, types.Optional):
        return numba.types.Optional(_to_numba(ty.type))
    if isinstance(ty, types.TypeRef):
        return numba.types.NumberClass(_to_numba(ty.instance_type))
    if ty == types.void:
        return numba.types.none
    try:
        return numba.from_dtype(types.as_dtype(ty))
    except (TypeError, NotImplementedError, numba.core.errors.NumbaError):
        raise TypingError(f"Numba has no type for {ty}; use treadle.extending.overload") from None
