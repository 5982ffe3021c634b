"""Serialises a message that has a map of tensors, such as a request or its reply."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from diplo_gen.protos.framing import length_prefix
from diplo_gen.protos.serving_pb2 import TensorProto
from diplo_gen.protos.tensors import data_type, goes_as_content, numpy_dtype, write_tensor

_KEY, _VALUE = 1, 2  # the fields of a map's entry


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
    return length_prefix(number << 3 | 2) + length_prefix(len(start) + nb_bytes_after) + start
