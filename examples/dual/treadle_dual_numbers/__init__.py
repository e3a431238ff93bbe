"""Dual numbers for treadle kernels. Kernels can use them once this package is installed."""

from pathlib import Path

import numpy as np

from treadle.extending import load_plugin, symbol

load_plugin(Path(__file__).parent / "_library")

Dual = symbol("dual.Dual")
"""`Dual(value, slope=0)` makes a dual number in a kernel."""

dual32 = np.dtype([("value", np.float32), ("slope", np.float32)])
dual64 = np.dtype([("value", np.float64), ("slope", np.float64)])
