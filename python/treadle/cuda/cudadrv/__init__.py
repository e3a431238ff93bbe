"""The host API: devices, streams and arrays. Its public modules have Numba's names."""
