"""Pickles name `cudadrv._layout` as `treadle.cuda._layout`."""

import sys

from treadle.cuda.cudadrv import _layout

sys.modules[__name__] = _layout
