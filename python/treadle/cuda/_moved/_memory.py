"""Pickles name `cudadrv._memory` as `treadle.cuda._memory`."""

import sys

from treadle.cuda.cudadrv import _memory

sys.modules[__name__] = _memory
