"""Answers imports of `numba.cuda` with treadle, and leaves the rest of Numba as it is."""

from __future__ import annotations

import os
import sys
from typing import Any

_STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")


def redirect_numba() -> None:
    """From now on, `numba.cuda` is `treadle.cuda`, here and in the Pythons that this one starts.

    A module that has already imported Numba's own keeps it, so call this first.
    """
    from . import _importer

    _importer.install()
    redirect_in_children()


def redirect_in_children() -> None:
    """Make each Python started from now on run `startup/sitecustomize.py`."""
    places = [place for place in os.environ.get("PYTHONPATH", "").split(os.pathsep) if place]
    if _STARTUP_FOLDER not in places:
        os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP_FOLDER, *places])


def resolve_numba_function(value: Any) -> Any:
    """What a function that Numba knows stands for in kernels. Numba is never imported for this."""
    if "numba.core" not in sys.modules:
        return None
    from . import _functions

    return _functions.resolve(value)
