"""Arrow's arrays as trees. Only what a kernel cannot index where it lies is copied."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from . import Described, Tree, remember, remembered

_SOURCES = (pa.Array, pa.ChunkedArray, pa.RecordBatch, pa.Table)


def describe(value: Any) -> Described | None:
    """An array, in one piece or in chunks, or a table as an array of records."""
    if not isinstance(value, _SOURCES):
        return None
    return Described(remembered(value) or _read(value), len(value))


def _read(array: Any) -> Tree:
    reader = _Reader()
    tree = reader.tree(array)
    return tree if reader.has_copied else remember(array, tree)


def _joined(chunks: Any) -> Any:
    """The chunks of an array in one piece."""
    try:
        return chunks.combine_chunks()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowCapacityError):
        # Arrow cannot merge dictionaries that hold nulls, nor widen an index or an offset.
        pass
    try:
        return pa.concat_arrays([_joinable(chunk) for chunk in chunks.chunks])
    except pa.ArrowException as error:
        raise TypeError(
            f"the chunks of an Arrow array of type {chunks.type} cannot be joined ({error}); pass "
            "one chunk at a time"
        ) from None


def _joinable(array: Any) -> Any:
    """The same items with no dictionaries, and with 64-bit offsets."""
    ty, is_a = array.type, pa.types
    if isinstance(array, pa.ExtensionArray):
        return _joinable(array.storage)
    if is_a.is_dictionary(ty):
        return _joinable(array.dictionary).take(array.indices)
    if is_a.is_string(ty) or is_a.is_binary(ty):
        return array.cast(pa.large_string() if is_a.is_string(ty) else pa.large_binary())
    if is_a.is_struct(ty) and ty.num_fields:
        fields = [_joinable(array.field(index)) for index in range(ty.num_fields)]
        return pa.StructArray.from_arrays(fields, [f.name for f in ty], mask=array.is_null())
    if is_a.is_list(ty) or is_a.is_large_list(ty) or is_a.is_map(ty):
        offsets = pa.array(np.array(array.offsets, np.int64))
        return pa.LargeListArray.from_arrays(offsets, _joinable(array.values), mask=array.is_null())
    if is_a.is_fixed_size_list(ty):
        items = _joinable(_regular_content(array))
        return pa.FixedSizeListArray.from_arrays(items, ty.list_size, mask=array.is_null())
    return array


def _regular_content(array: Any) -> Any:
    size = array.type.list_size
    return array.values.slice(array.offset * size, len(array) * size)


def _numeric_dtype(ty: Any) -> str | None:
    is_a = pa.types
    if is_a.is_integer(ty) or is_a.is_floating(ty):
        kind = "f" if is_a.is_floating(ty) else "i" if is_a.is_signed_integer(ty) else "u"
        return f"{kind}{ty.byte_width}"
    if is_a.is_timestamp(ty) or is_a.is_duration(ty):
        return f"{'M' if is_a.is_timestamp(ty) else 'm'}8[{ty.unit}]"
    return None


class _Reader:
    """Reads one array, and notes whether it had to copy a buffer."""

    has_copied = False

    def copied(self, copy: Any) -> Any:
        self.has_copied = True
        return copy

    def tree(self, array: Any) -> Tree:
        if isinstance(array, pa.RecordBatch | pa.Table):
            columns = tuple(map(self.tree, array.columns))
            return Tree("record", (), columns, (array.column_names, None))
        if isinstance(array, pa.ChunkedArray):
            array = array.chunk(0) if array.num_chunks == 1 else self.copied(_joined(array))
        if isinstance(array, pa.ExtensionArray):
            return self.tree(array.storage)
        if not array.is_cpu:
            raise TypeError("an Arrow array must be in host memory to be passed to a kernel")
        if pa.types.is_null(array.type):
            missing = np.full(len(array), -1, np.int8)
            return Tree("indexed option", (missing,), (Tree("numbers", (np.empty(0),)),))
        tree = self.present(array)
        if not array.null_count or pa.types.is_union(array.type):
            return tree
        if array.offset % 8:
            mask = np.packbits(self.bits(array, 0), bitorder="little")
        else:
            mask = self.packed_bits(array, 0)
        return Tree("bit masked", (mask,), (tree,), (True, True))

    def buffer(
        self, array: Any, index: int, dtype: Any, count: int, start: int | None = None
    ) -> Any:
        """Elements of one of an array's own buffers, from the array's offset on."""
        dtype, data = np.dtype(dtype), array.buffers()[index]
        if data is None or not data.size or not len(array):
            return np.zeros(count, dtype)
        start = array.offset if start is None else start
        view = np.frombuffer(data, dtype, count, start * dtype.itemsize)
        view.flags.writeable = False
        return view if view.flags.aligned else self.copied(view.copy())

    def packed_bits(self, array: Any, index: int) -> Any:
        """The bytes that hold a bit for each of an array's items."""
        count = (array.offset % 8 + len(array) + 7) // 8
        return self.buffer(array, index, np.uint8, count, array.offset // 8)

    def bits(self, array: Any, index: int) -> Any:
        bits = self.copied(np.unpackbits(self.packed_bits(array, index), bitorder="little"))
        return bits[array.offset % 8 :][: len(array)].view(np.bool_)

    def present(self, array: Any) -> Tree:
        """The items of an array, whether they are valid or not."""
        ty, count, is_a = array.type, len(array), pa.types
        if dtype := _numeric_dtype(ty):
            return Tree("numbers", (self.buffer(array, 1, dtype, count),))
        if is_a.is_boolean(ty):
            return Tree("numbers", (self.bits(array, 1),))
        if is_a.is_struct(ty):
            columns = tuple(self.tree(array.field(index)) for index in range(ty.num_fields))
            return Tree("record", (), columns, ([field.name for field in ty], None))
        if is_a.is_list(ty) or is_a.is_large_list(ty) or is_a.is_map(ty):
            offsets = self.buffer(array, 1, "i8" if is_a.is_large_list(ty) else "i4", count + 1)
            return Tree("offsets", (offsets,), (self.tree(array.values),))
        if is_a.is_fixed_size_list(ty):
            return Tree("regular", (), (self.tree(_regular_content(array)),), ty.list_size)
        if is_a.is_dictionary(ty):
            index = self.buffer(array, 1, _numeric_dtype(ty.index_type), count)
            return Tree("indexed", (index,), (self.tree(array.dictionary),))
        if is_a.is_union(ty):
            return self.union(array)
        return self.text(array)

    def union(self, array: Any) -> Tree:
        ty, count = array.type, len(array)
        tag_of_code = np.zeros(128, np.int8)
        tag_of_code[ty.type_codes] = range(ty.num_fields)
        tags = self.copied(tag_of_code[self.buffer(array, 1, "i1", count)])
        index = self.buffer(array, 2, "i4", count) if ty.mode == "dense" else np.arange(count)
        columns = tuple(self.tree(array.field(case)) for case in range(ty.num_fields))
        return Tree("union", (tags, index), columns)

    def text(self, array: Any) -> Tree:
        ty, count = array.type, len(array)
        if pa.types.is_fixed_size_binary(ty):
            width = ty.byte_width
            data = self.buffer(array, 1, "u1", count * width, array.offset * width)
            rows = Tree("regular", (), (Tree("numbers", (data,)),), width)
            return Tree("text", (), (rows,), False)
        name = str(ty)
        if name in ("string_view", "binary_view"):
            large = pa.large_string() if name == "string_view" else pa.large_binary()
            return self.text(self.copied(array.cast(large)))
        if name.removeprefix("large_") not in ("string", "binary"):
            raise TypeError(f"the Arrow type {ty} is not supported in kernels; cast it to another")
        offsets = self.buffer(array, 1, "i8" if name.startswith("large_") else "i4", count + 1)
        data = Tree("numbers", (self.buffer(array, 2, "u1", int(offsets[-1]), 0),))
        return Tree("text", (), (Tree("offsets", (offsets,), (data,)),), name.endswith("string"))
