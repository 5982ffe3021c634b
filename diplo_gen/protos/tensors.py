"""Tensors to and from NumPy arrays."""

import functools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.base.wording import counted
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.serving_pb2 import TensorProto

_STRING = np.dtype(object)

# For each dtype that we carry: its number, and the field that holds its values one by one.
_TYPES: dict[np.dtype[Any], tuple["pb.DataType.ValueType", str]] = {
    np.dtype(np.float16): (pb.DT_HALF, "half_val"),
    np.dtype(np.float32): (pb.DT_FLOAT, "float_val"),
    np.dtype(np.float64): (pb.DT_DOUBLE, "double_val"),
    np.dtype(np.int8): (pb.DT_INT8, "int_val"),
    np.dtype(np.int16): (pb.DT_INT16, "int_val"),
    np.dtype(np.int32): (pb.DT_INT32, "int_val"),
    np.dtype(np.int64): (pb.DT_INT64, "int64_val"),
    np.dtype(np.uint8): (pb.DT_UINT8, "int_val"),
    np.dtype(np.uint16): (pb.DT_UINT16, "int_val"),
    np.dtype(np.uint32): (pb.DT_UINT32, "uint32_val"),
    np.dtype(np.uint64): (pb.DT_UINT64, "uint64_val"),
    np.dtype(np.bool_): (pb.DT_BOOL, "bool_val"),
    _STRING: (pb.DT_STRING, "string_val"),
}
_DTYPES: dict[int, np.dtype[Any]] = {number: dtype for dtype, (number, _) in _TYPES.items()}
_NEVER_AS_CONTENT = {np.dtype(np.uint16), np.dtype(np.bool_), _STRING}


@functools.lru_cache(typed=True)
def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """From a NumPy dtype or its name, a DataType number or a tf.DType. Strings are objects."""
    dtype = getattr(dtype, "as_datatype_enum", dtype)
    found: np.dtype[Any] | None
    if isinstance(dtype, int):
        found = _DTYPES.get(dtype)
    elif isinstance(dtype, str) and dtype == "string":
        found = _STRING
    else:
        found = np.dtype(np.float32 if dtype is float else dtype).newbyteorder("=")
        found = _STRING if found.kind in "SUT" else found
    if found is None or found not in _TYPES:
        raise InputError(f"tensors of type {dtype} are not supported")
    return found


def data_type(dtype: Any) -> "pb.DataType.ValueType":
    return _TYPES[numpy_dtype(dtype)][0]


def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Sequence[int] | None = None
) -> TensorProto:
    """Makes what `tf.make_tensor_proto` does, without TensorFlow.

    Args:
        values: An array of any shape, a number, a text, or nested lists of those.
        dtype: NumPy's or TensorFlow's. By default it is the array's, or 32 bits for Python's
            numbers.
        shape: By default that of the values. With fewer values than it holds, the last one repeats.

    Returns:
        The tensor.

    Raises:
        InputError: The values do not fit the type or the shape, or the type is not supported.
    """
    if isinstance(values, TensorProto):
        return values
    proto = TensorProto()
    write_tensor(proto, _as_array(values, None if dtype is None else numpy_dtype(dtype)), shape)
    return proto


def write_tensor(
    proto: TensorProto,
    array: NDArray[Any],
    shape: Sequence[int] | None = None,
    typed_fields: bool = False,
) -> None:
    """Fills an empty message in place. `typed_fields` is the form of TF Serving's replies."""
    dtype = numpy_dtype(array.dtype)
    shape = array.shape if shape is None else [int(size) for size in shape]
    if array.size > math.prod(shape):
        raise InputError(f"the shape {list(shape)} does not fit {counted(array.size, 'value')}")
    proto.dtype, field = _TYPES[dtype]
    proto.tensor_shape.SetInParent()
    for size in shape:
        proto.tensor_shape.dim.add(size=size)

    flat = array.astype(dtype, copy=False).ravel()
    if 1 < flat.size == math.prod(shape) and not typed_fields and dtype not in _NEVER_AS_CONTENT:
        proto.tensor_content = flat.tobytes()
    elif field == "float_val":
        proto.MergeFromString(pb.PackedFloats(float_val=flat.tobytes()).SerializeToString())
    elif field == "string_val":
        proto.string_val.extend(_as_bytes(text) for text in flat)
    else:
        getattr(proto, field).extend(
            (flat.view(np.uint16) if field == "half_val" else flat).tolist()
        )


def make_ndarray(proto: TensorProto) -> NDArray[Any]:
    """Makes what `tf.make_ndarray` does, without TensorFlow.

    Args:
        proto: A tensor with `tensor_content`, or with the field of its type.

    Returns:
        A writable array of its shape and type. Strings are objects that hold bytes.

    Raises:
        InputError: The values do not fit the shape, the type is not supported, or it has 2 GiB or
            more.
    """
    array = read_tensor(proto)
    return array if array.flags.writeable else array.copy()


def read_tensor(proto: TensorProto) -> NDArray[Any]:
    """As `make_ndarray`, less one copy: the array may be read-only."""
    dtype = numpy_dtype(proto.dtype)
    shape = [dim.size for dim in proto.tensor_shape.dim]
    size = math.prod(shape)
    if min(shape, default=0) < 0 or size * dtype.itemsize >= 2**31:
        raise InputError(f"a tensor cannot have the shape {shape}")
    if content := proto.tensor_content:
        if dtype == _STRING or len(content) != size * dtype.itemsize:
            raise InputError(
                f"a {dtype} tensor of shape {shape} cannot have {counted(len(content), 'byte')}"
            )
        return np.frombuffer(content, dtype).reshape(shape)

    flat = _typed_values(proto, dtype)
    if flat.size > size:
        raise InputError(f"the shape {shape} does not fit {counted(flat.size, 'value')}")
    if flat.size == 0:
        return np.full(shape, b"" if dtype == _STRING else 0, dtype)
    return (flat if flat.size == size else np.pad(flat, (0, size - flat.size), "edge")).reshape(
        shape
    )


def _typed_values(proto: TensorProto, dtype: np.dtype[Any]) -> NDArray[Any]:
    field = _TYPES[dtype][1]
    if field == "float_val":
        packed = pb.PackedFloats.FromString(proto.SerializeToString()).float_val
        return np.frombuffer(packed, dtype)
    if field == "half_val":
        return np.array(proto.half_val[:], np.int32).astype(np.uint16).view(dtype)
    if field == "int_val":
        return np.array(proto.int_val[:], np.int32).astype(dtype)
    return np.array(getattr(proto, field)[:], dtype)


def exact_array(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Raises OverflowError for an integer that does not fit, which NumPy 1 would wrap around."""
    if dtype.kind in "iu":
        numbers, limits = np.array(values, object), np.iinfo(dtype)
        if numbers.size and not limits.min <= numbers.min() <= numbers.max() <= limits.max:
            raise OverflowError(f"a value is outside the range of {dtype}")
    return np.array(values, dtype)


def _as_array(values: Any, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    if hasattr(values, "__array__"):
        return np.asarray(values, dtype)
    try:
        array = _from_python(values, dtype)
    except (TypeError, ValueError, OverflowError):
        array = None
    if array is None:
        of_type = "" if dtype is None else f" of type {dtype}"
        raise InputError(f"{values!r:.60} is not a tensor{of_type}")
    return array


def _from_python(values: Any, dtype: np.dtype[Any] | None) -> NDArray[Any] | None:
    array = np.array(values)
    if array.dtype == object and not all(isinstance(item, Real) for item in array.flat):
        return None
    is_text = array.dtype.kind in "SU"
    if dtype is not None and array.size and is_text != (dtype == _STRING):
        return None
    if is_text:
        return np.array(values, _STRING)  # NumPy's own string types drop trailing zero bytes.
    if dtype is None:
        # Python's numbers become 32-bit, unless they are integers that do not fit.
        if array.dtype == np.float64:
            return array.astype(np.float32)
        fits = array.dtype == np.int64 and np.array_equal(array.astype(np.int32), array)
        return array.astype(np.int32) if fits else array
    if array.dtype.kind == "f" and dtype.kind != "f":
        # NumPy reads [2**64 - 1, 1] as floats. TensorFlow casts those, and so sends other numbers
        # than it was given: the one place where we differ from it.
        return None if _has_float(values) else exact_array(values, dtype)
    return array.astype(dtype)


def _has_float(values: Any) -> bool:
    return any(isinstance(value, float | np.floating) for value in np.array(values, object).flat)


def _as_bytes(text: object) -> bytes:
    if isinstance(text, str):
        return text.encode()
    if isinstance(text, bytes):
        return bytes(text)
    raise InputError(f"a tensor of strings cannot hold {text!r:.60}")
