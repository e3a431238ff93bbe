"""Compares arrays bit for bit, but for the sign and payload of a NaN, which processors choose."""

import numpy as np


def assert_same_bits(found, wanted, what):
    found, wanted = np.asarray(found), np.asarray(wanted)
    np.testing.assert_array_equal(found, wanted, what)
    if found.dtype.kind == "f":
        signs = [np.signbit(array) & ~np.isnan(array) for array in (found, wanted)]
        np.testing.assert_array_equal(*signs, f"{what}: the signs of zeros")


def assert_same_launches(found, wanted, what):
    """Each is a dictionary from the number of a launch to its arguments afterwards, by name."""
    assert found.keys() == wanted.keys(), what
    for number, arguments in found.items():
        for name, value in arguments.items():
            assert_same_bits(value, wanted[number][name], f"{what}, launch {number}: {name}")
