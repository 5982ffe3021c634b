"""Messages that hold a map of large tensors, to and from bytes with as few copies as can be."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray

from diplo_gen.protos.framing import length_prefix
from diplo_gen.protos.serving_pb2 import DT_FLOAT, TensorProto
from diplo_gen.protos.tensors import data_type, goes_as_content, numpy_dtype, write_tensor

M = TypeVar("M", bound=Message)

_KEY, _VALUE = 1, 2  # the fields of a map's entry
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5  # the wire types
_LARGE = 32 << 10  # Protobuf copies fewer bytes than this faster than Python steps over them.


def serialize_with_tensors(
    message: Message, field: str, arrays: Mapping[str, NDArray[Any]]
) -> bytes:
    """Adds the arrays to that map. Protobuf would copy each of them four times; this does once."""
    number = message.DESCRIPTOR.fields_by_name[field].number
    entries: list[Any] = []
    for name, array in arrays.items():
        dtype = numpy_dtype(array.dtype)
        if goes_as_content(dtype, array.size):
            head = _entry_up_to_content(number, name, dtype, array.shape)
            entries += head, np.ascontiguousarray(array, dtype).data
        else:
            write_tensor(getattr(message, field)[name], array)
    return b"".join([message.SerializeToString(), *entries])


@functools.lru_cache
def _entry_up_to_content(
    number: int, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]
) -> bytes:
    nb_bytes = math.prod(shape) * dtype.itemsize
    tensor = TensorProto(dtype=data_type(dtype))
    for size in shape:
        tensor.tensor_shape.dim.add(size=size)
    content = _field(TensorProto.TENSOR_CONTENT_FIELD_NUMBER, b"", nb_bytes)
    value = _field(_VALUE, tensor.SerializeToString() + content, nb_bytes)
    return _field(number, _field(_KEY, name.encode()) + value, nb_bytes)


def _field(number: int, start: bytes, nb_bytes_after: int = 0) -> bytes:
    return (
        length_prefix(number << 3 | _DELIMITED) + length_prefix(len(start) + nb_bytes_after) + start
    )


def parse_with_contents(kind: type[M], field: str, data: bytes) -> tuple[M, dict[str, memoryview]]:
    """Leaves the values of large tensors out of that map, and returns them as views of `data`.

    `read_tensor` takes such a view with its tensor. Raises DecodeError, as protobuf does.
    """
    number, view = kind.DESCRIPTOR.fields_by_name[field].number, memoryview(data)
    kept: list[Any] = []
    contents, nb_entries = {}, 0
    for found, whole, payload in _fields(view):
        nb_entries += found == number
        if found == number and len(payload) >= _LARGE and (parts := _split_entry(payload)):
            name, entry, contents[name] = parts
            kept.append(_field(number, entry))
        else:
            kept.append(whole)
    message = kind.FromString(b"".join(kept))
    has_repeated_name = len(getattr(message, field)) < nb_entries  # The last one must win.
    return (kind.FromString(data), {}) if has_repeated_name else (message, contents)


def _split_entry(entry: memoryview) -> tuple[str, bytes, memoryview] | None:
    """Its key, the entry without the tensor's values, and those. None unless they are one run."""
    fields = list(_fields(entry))
    if [number for number, _, _ in fields] != [_KEY, _VALUE]:
        return None
    (_, whole_key, key), (_, _, tensor) = fields
    runs: list[tuple[int, memoryview]] = []
    rest = b""
    for number, whole, payload in _fields(tensor):
        if number in (TensorProto.DTYPE_FIELD_NUMBER, TensorProto.TENSOR_SHAPE_FIELD_NUMBER):
            rest += whole
        elif runs:
            return None
        else:
            runs.append((number, payload))
    if not runs or len(runs[0][1]) < _LARGE or not _is_raw(runs[0][0], rest, len(runs[0][1])):
        return None
    return bytes(key).decode(errors="replace"), bytes(whole_key) + _field(_VALUE, rest), runs[0][1]


def _is_raw(number: int, head: bytes, nb_bytes: int) -> bool:
    """Whether that field has the array's own bytes, as a full list of packed floats does too."""
    if number != TensorProto.FLOAT_VAL_FIELD_NUMBER:
        return number == TensorProto.TENSOR_CONTENT_FIELD_NUMBER
    tensor = TensorProto.FromString(head)
    size = math.prod(dim.size for dim in tensor.tensor_shape.dim)
    return tensor.dtype == DT_FLOAT and nb_bytes == 4 * size


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, all its bytes, and its payload if it has a length."""
    end = 0
    while (start := end) < len(data):
        tag, end = _read_varint(data, start)
        wire_type, length = tag & 7, 0
        if wire_type == _DELIMITED:
            length, end = _read_varint(data, end)
        elif wire_type == _VARINT:
            _, end = _read_varint(data, end)
        elif wire_type in (_FIXED32, _FIXED64):
            end += 4 if wire_type == _FIXED32 else 8
        else:
            raise DecodeError(f"a field has the wire type {wire_type}")
        end += length
        if end > len(data):
            raise DecodeError("the message is cut off")
        yield tag >> 3, data[start:end], data[end - length : end]


def _read_varint(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise DecodeError("a number has no end")
