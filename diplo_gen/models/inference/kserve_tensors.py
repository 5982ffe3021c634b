"""Arrays to and from the messages of the Open Inference Protocol."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.models.inference.answer_checks import AnswerError
from diplo_gen.protos import open_inference_pb2 as pb
from diplo_gen.protos.framing import length_prefix
from diplo_gen.protos.serving_pb2 import SignatureDef
from diplo_gen.protos.tensors import data_type, numpy_dtype

# By the protocol's name: the dtype, and the field that holds such values one by one.
_TYPES: dict[str, tuple[np.dtype[Any], str]] = {
    "BOOL": (np.dtype(bool), "bools"),
    **{f"INT{bits}": (np.dtype(f"int{bits}"), "ints") for bits in (8, 16, 32)},
    **{f"UINT{bits}": (np.dtype(f"uint{bits}"), "unsigned_ints") for bits in (8, 16, 32)},
    "INT64": (np.dtype("int64"), "longs"),
    "UINT64": (np.dtype("uint64"), "unsigned_longs"),
    **{f"FP{bits}": (np.dtype(f"float{bits}"), "floats") for bits in (16, 32)},
    "FP64": (np.dtype("float64"), "doubles"),
    "BYTES": (np.dtype(object), "strings"),
}
_NAMES = {dtype: name for name, (dtype, _) in _TYPES.items()}
_UNKNOWN_TYPE: Any = -1  # a DataType that fits no input or output
_RAW_CONTENTS_KEY = bytes([pb.InferRequest.RAW_CONTENTS_FIELD_NUMBER << 3 | 2])
_LENGTH_BYTES = 4  # before each raw string


def as_signature(metadata: pb.ModelMetadata) -> SignatureDef:
    signature = SignatureDef()
    pairs = (signature.inputs, metadata.inputs), (signature.outputs, metadata.outputs)
    for infos, tensors in pairs:
        for tensor in tensors:
            info = infos[tensor.name]
            is_known = tensor.datatype in _TYPES
            info.dtype = data_type(_TYPES[tensor.datatype][0]) if is_known else _UNKNOWN_TYPE
            info.tensor_shape.unknown_rank = not tensor.shape
            for size in tensor.shape:
                info.tensor_shape.dim.add(size=size)
    return signature


def serialize_request(head: pb.InferRequest, arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Adds the arrays as raw inputs. Messages that are joined merge, so each is copied once."""
    pieces: list[Any] = [head.SerializeToString()]
    for name, array in arrays.items():
        dtype = numpy_dtype(array.dtype)
        raw = _join_strings(array.flat) if dtype.hasobject else np.ascontiguousarray(array, dtype)
        pieces += _input_head(name, dtype, array.shape, raw.nbytes), raw
    return b"".join(pieces)


@functools.lru_cache(4096)
def _input_head(name: str, dtype: np.dtype[Any], shape: tuple[int, ...], nb_bytes: int) -> bytes:
    """An input, up to where its values follow."""
    request = pb.InferRequest(inputs=[pb.Tensor(name=name, datatype=_NAMES[dtype], shape=shape)])
    return request.SerializeToString() + _RAW_CONTENTS_KEY + length_prefix(nb_bytes)


def read_outputs(reply: pb.InferReply) -> dict[str, NDArray[Any]]:
    """Those of a type that NumPy has, raw or typed. Raises AnswerError if one is malformed."""
    contents = reply.raw_contents[:]
    outputs = {}
    for place, tensor in enumerate(reply.outputs):
        if tensor.datatype not in _TYPES:
            continue
        shape = tensor.shape[:]
        try:
            flat = _read_values(tensor, contents[place] if place < len(contents) else b"")
        except (ValueError, OverflowError):
            flat = None
        if flat is None or min(shape, default=0) < 0 or flat.size != math.prod(shape):
            declared = f"{tensor.datatype} of shape {shape}"
            raise AnswerError(f"its output {tensor.name!r} does not hold the values of {declared}")
        outputs[tensor.name] = flat.reshape(shape)
    return outputs


def _read_values(tensor: pb.Tensor, raw: bytes) -> NDArray[Any]:
    dtype, field = _TYPES[tensor.datatype]
    if not raw:
        return np.array(getattr(tensor.contents, field)[:], dtype)
    if dtype.hasobject:
        return np.array(list(_split_strings(raw)), dtype)
    return np.frombuffer(raw, dtype)


def _join_strings(texts: Iterable[str | bytes]) -> NDArray[np.uint8]:
    encoded = (text.encode() if isinstance(text, str) else text for text in texts)
    raw = b"".join(len(text).to_bytes(_LENGTH_BYTES, "little") + text for text in encoded)
    return np.frombuffer(raw, np.uint8)


def _split_strings(raw: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(raw):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(raw[end:start], "little")
        if end > len(raw):
            raise ValueError("a string is cut short")
        yield raw[start:end]
