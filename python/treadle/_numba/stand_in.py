"""What `import numba` gives where Numba is not installed: its `cuda`, its types and its ufuncs."""

from typing import Any

import treadle
from treadle.cuda import config as config

__path__: list[str] = []


def __getattr__(name: str) -> Any:
    if name.startswith("__") or not hasattr(treadle, name):
        raise AttributeError(
            f"numba.{name} is part of Numba, which is not installed; treadle answers only for "
            "numba.cuda and the types"
        )
    return getattr(treadle, name)
