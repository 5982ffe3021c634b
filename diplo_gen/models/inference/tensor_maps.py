"""Messages that hold a map of large tensors, to and from bytes with as few copies as can be."""

import contextlib
from collections.abc import Mapping
from typing import Any, TypeVar

from google.protobuf.message import Message
from numpy.typing import NDArray

from diplo_gen.engine import _core
from diplo_gen.protos.tensors import write_tensor

M = TypeVar("M", bound=Message)


def serialize_with_tensors(
    message: Message, field: str, arrays: Mapping[str, NDArray[Any]]
) -> bytes:
    """Adds the arrays to that map. Protobuf would copy each of them four times; this does once."""
    number = message.DESCRIPTOR.fields_by_name[field].number
    data, left_out = _core.join_tensors(message.SerializeToString(), number, dict(arrays))
    if not left_out:
        return data
    rest = type(message)()
    for name in left_out:
        write_tensor(getattr(rest, field)[name], arrays[name])
    return data + rest.SerializeToString()


def parse_with_arrays(kind: type[M], field: str, data: bytes) -> tuple[M, dict[str, NDArray[Any]]]:
    """Takes the tensors that are raw bytes out of that map, as views of `data`.

    The views are read-only, and may be unaligned. Raises DecodeError, as protobuf does.
    """
    # Protobuf itself reads what the core will not, such as a name that comes twice.
    with contextlib.suppress(ValueError):
        rest, arrays = _core.split_tensors(data, kind.DESCRIPTOR.fields_by_name[field].number)
        message = kind.FromString(rest)
        if arrays.keys().isdisjoint(getattr(message, field)):
            return message, arrays
    return kind.FromString(data), {}
