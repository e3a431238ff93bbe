"""Bare pointers in kernels: `types.CPointer`, `carray`, and cffi's `ffi.from_buffer(array)`."""

from __future__ import annotations

import functools
import operator
from typing import Any

from treadle import __version__, types
from treadle.errors import TypingError
from treadle.extending import Answer, Builder, Call, Extension, Operand, Query, Register, Value

# Kernels may address arrays in 32 bits, and a launch cannot see the size of one at a pointer.
_MOST_BYTES = 2**31 - 1
_LOAD_HINTS = [f"cuda.ld{hint}" for hint in ("ca", "cg", "cs", "lu", "cv")]
_STORE_HINTS = [f"cuda.st{hint}" for hint in ("cg", "cs", "wb", "wt")]

extension = Extension("pointers", __version__)


@extension.model(types.CPointer)
def model(ty: types.CPointer) -> dict[str, str]:
    return {"address": "pointer"}


@extension.unbox(types.CPointer)
def unbox(ty: types.CPointer, address_or_array: Any, unboxing: object) -> list[Any]:
    return [address_or_array]


@extension.template("cffi.from_buffer", on=types.Array)
def from_buffer(query: Query, array: Operand) -> types.Type:
    return types.CPointer(array.type.dtype)


@from_buffer.lowering
def lower_from_buffer(builder: Builder, call: Call, array: Value) -> Register:
    return array.registers[0]


def _element(builder: Builder, pointer: Value, index: Value) -> Register:
    return builder.offset(pointer, index, builder.size_and_align(pointer.type.dtype)[0])


def _is_indexing(pointer: Operand, index: Operand) -> bool:
    return isinstance(pointer.type, types.CPointer) and isinstance(index.type, types.Integer)


@extension.template(operator.getitem, on=types.CPointer)
def load(query: Query, pointer: Operand, index: Operand) -> Answer | None:
    if not _is_indexing(pointer, index):
        return None
    return Answer.returning(pointer.type.dtype).parameters(pointer.type, types.intp)


@load.lowering
def lower_load(builder: Builder, call: Call, pointer: Value, index: Value) -> Value:
    return builder.load_value(_element(builder, pointer, index), call.result)


@extension.template(operator.setitem, on=types.CPointer)
def store(query: Query, pointer: Operand, index: Operand, value: Operand) -> Answer | None:
    if not _is_indexing(pointer, index):
        return None
    return Answer.returning(types.void).parameters(pointer.type, types.intp, pointer.type.dtype)


@store.lowering
def lower_store(builder: Builder, call: Call, pointer: Value, index: Value, value: Value) -> None:
    builder.store_value(_element(builder, pointer, index), value)


def carray(pointer: Any, shape: Any, dtype: Any = None) -> Any:
    """In a kernel, the C-ordered array at a pointer, or with a dtype, at an integer address.

    By keyword, a kernel passes the pointer as `ptr`, as in Numba.
    """
    raise NotImplementedError("carray can only be used in a kernel")


def farray(pointer: Any, shape: Any, dtype: Any = None) -> Any:
    """As `carray`, in Fortran order."""
    raise NotImplementedError("farray can only be used in a kernel")


def _view(
    order: str, query: Query, pointer: Operand, shape: Operand, dtype: Operand | None
) -> Answer:
    if not isinstance(pointer.type, types.CPointer | types.Integer):
        raise TypingError(f"{pointer.type} is neither a pointer nor an address")
    extents = list(shape.type) if isinstance(shape.type, types.BaseTuple) else [shape.type]
    if not all(isinstance(extent, types.Integer) for extent in extents):
        raise TypingError(f"the shape must be an integer or a tuple of them, not {shape.type}")
    element = pointer.type.dtype if isinstance(pointer.type, types.CPointer) else None
    if dtype is not None and dtype.type != types.void:
        like: Any = query.call("numpy.empty", types.intp, dtype)
        pointed_to, element = element, like.dtype
        if pointed_to not in (None, element) and pointer.type != types.voidptr:
            raise TypingError(f"{pointer.type} does not point to {element}")
    if element is None:
        raise TypingError("an address needs a dtype")
    return Answer.returning(types.Array(element, len(extents), order if extents[1:] else "C"))


def _lower_view(builder: Builder, call: Call, pointer: Value, shape: Value, *_: Any) -> Any:
    if isinstance(pointer.type, types.Integer):
        address = builder.cast(builder.convert(pointer, types.uint64), "pointer")
    else:
        address = pointer.register
    given = builder.members(shape) if isinstance(shape.type, types.BaseTuple) else [shape]
    extents = [builder.convert(extent, types.intp).register for extent in given]
    size = builder.literal("i64", builder.size_and_align(call.result.dtype)[0])
    for extent in extents:
        size = builder.mul(size, extent)
        unfit = [builder.compare(">", n, _MOST_BYTES, signed=False) for n in (extent, size)]
        problem = "the shape of an array at a pointer is negative, or takes 2 GiB or more"
        builder.raise_if(builder.or_(*unfit), ValueError, problem)
    return [address, *extents]


for _function, _order in ((carray, "C"), (farray, "F")):
    _register = extension.template(_function, keywords=("ptr", "shape", "dtype"))
    _register(functools.partial(_view, _order)).lowering(_lower_view)


@extension.template(*_LOAD_HINTS, *_STORE_HINTS, on=types.CPointer)
def hinted(query: Query, pointer: Operand, index: Operand, *value: Operand) -> Answer | None:
    """A load or a store with a cache hint is that of an array of one element."""
    if not _is_indexing(pointer, index):
        return None
    array = types.Array(pointer.type.dtype, 1, "C")
    result = query.call(query.function, array, types.intp, *value)
    return Answer.returning(result).parameters(pointer.type, types.intp).with_data(array)


@hinted.lowering
def lower_hinted(builder: Builder, call: Call, pointer: Value, index: Value, *value: Value) -> Any:
    array = builder.pack(call.data, _element(builder, pointer, index), builder.literal("i64", 1))
    return builder.call(call.function, array, 0, *value)
