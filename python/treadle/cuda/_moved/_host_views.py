"""Pickles name `cudadrv._host_views` as `treadle.cuda._host_views`."""

import sys

from treadle.cuda.cudadrv import _host_views

sys.modules[__name__] = _host_views
