"""Pickles name these functions as those of `treadle.cuda._pointers`."""

from treadle._symbols import symbol

carray, farray = symbol("treadle.carray"), symbol("treadle.farray")
