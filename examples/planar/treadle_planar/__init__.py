"""Vectors of the plane. Kernels can use them once this package is installed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treadle.extending import load_plugin, symbol

load_plugin(Path(__file__).parent / "_library")

vec2 = symbol("planar.vec2")
"""`vec2(x, y)` makes a vector in a kernel."""


@dataclass(frozen=True)
class Vec2:
    """A vector to pass to a kernel. Its parts may be anything that can be added and multiplied."""

    x: Any
    y: Any
