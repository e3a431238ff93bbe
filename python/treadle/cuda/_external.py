"""Declares functions written in CUDA C++ or PTX. The compiler reads these when they are called."""

from __future__ import annotations

from typing import Any

from treadle import types

from ._linking import as_linkable


class ExternFunction:
    """A device function that is declared here and defined by what the kernel is linked with."""

    def __init__(self, name: str, sig: types.Signature, link: Any, abi: str) -> None:
        self.name, self.sig, self.link, self.abi = name, sig, as_linkable(link), abi
        self.__name__ = name

    def __repr__(self) -> str:
        return f"<external function {self.name}>"


def declare_device(
    name: str, sig: Any, link: Any = None, use_cooperative: bool = False, abi: str = "numba"
) -> ExternFunction:
    """Declare a device function that is defined in CUDA C++ or PTX.

    In Numba's ABI it is `extern "C" __device__ int name(Result *result, arguments...)`; with
    `abi="c"` it returns its result. Kernels that call it are linked with `link`.
    """
    signature = types.as_signature(sig)
    if signature.return_type is None:
        raise TypeError(f"the signature of {name} must give a return type")
    if abi not in ("numba", "c"):
        raise ValueError(f"the ABI is 'numba' or 'c', not {abi!r}")
    if use_cooperative:
        raise NotImplementedError("use_cooperative is not supported; synchronise in the kernel")
    return ExternFunction(name, signature, link, abi)
