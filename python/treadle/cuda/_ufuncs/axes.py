"""Which axes of each operand the user's function sees (the core), and which are looped over."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..cudadrv._layout import Shape

Core = tuple[str, ...]

_OPERANDS = r"\((\w+(,\w+)*,?)?\)(,\((\w+(,\w+)*,?)?\))*"


class CoreAxes(NamedTuple):
    """The names of the core axes of each input and each output. A number is a fixed extent."""

    inputs: tuple[Core, ...]
    outputs: tuple[Core, ...]

    @classmethod
    def parse(cls, layout: str) -> CoreAxes:
        """Read a layout such as `(m,n),(n)->(m)`."""
        text = "".join(layout.split())
        if not re.fullmatch(f"{_OPERANDS}(->({_OPERANDS})?)?", text):
            raise ValueError(f"cannot read the layout {layout!r}; write it like '(m,n),(n)->(m)'")
        inputs, outputs = (
            tuple(tuple(re.findall(r"\w+", core)) for core in re.findall(r"\((.*?)\)", side))
            for side in text.partition("->")[::2]
        )
        return cls(inputs, outputs)

    def resolve(self, shapes: Sequence[Shape | None]) -> tuple[Shape, list[Shape]]:
        """The loop's shape and each operand's core shape. An output not given has no shape yet."""
        cores, loops = self.inputs + self.outputs, []
        extents = {name: int(name) for core in cores for name in core if name.isdigit()}
        for place, (core, shape) in enumerate(zip(cores, shapes, strict=True), 1):
            if shape is None:
                continue
            if (split := len(shape) - len(core)) < 0:
                raise ValueError(f"argument {place} has shape {shape}, but needs axes {core}")
            loops.append(shape[:split])
            for name, extent in zip(core, shape[split:], strict=True):
                if extents.setdefault(name, extent) != extent:
                    raise ValueError(
                        f"axis {name} of argument {place} has extent {extent}, not {extents[name]}"
                    )
        if unknown := [name for core in cores for name in core if name not in extents]:
            raise ValueError(f"no input gives the extent of axis {unknown[0]}; pass the output")
        return np.broadcast_shapes(*loops), [
            tuple(extents[name] for name in core) for core in cores
        ]
