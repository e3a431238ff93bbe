"""Lets a program that catches Numba's compile errors catch treadle's."""

from __future__ import annotations

from types import ModuleType

from treadle import errors


def derive(numbas: ModuleType) -> None:
    """Add to the bases of treadle's errors their namesakes in `numba.core.errors`."""
    for own in (errors.TypingError, errors.UnsupportedError, errors.LoweringError):
        namesake = getattr(numbas, own.__name__)
        if not issubclass(own, namesake):
            own.__bases__ += (namesake,)
