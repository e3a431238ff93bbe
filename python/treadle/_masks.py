"""Keeps `np.asarray` from silently dropping the mask of a masked array."""

from __future__ import annotations

import sys

import numpy as np


def refuse_masked(value: object) -> None:
    """Raise `TypeError` if an array, or one in nested lists or tuples, has a masked element."""
    if "numpy.ma" not in sys.modules:
        return
    if isinstance(value, np.ma.MaskedArray):
        # The mask of a structured array has a boolean for each field.
        if np.ravel(np.ma.getmask(value)).view(np.bool_).any():
            raise TypeError(
                "a masked array would lose its mask; pass its filled() or compressed() values, or "
                "its data and its mask as two arrays"
            )
    elif isinstance(value, list | tuple):
        holders = (np.ma.MaskedArray, list, tuple)
        if any(issubclass(kind, holders) for kind in set(map(type, value))):
            for item in value:
                refuse_masked(item)
