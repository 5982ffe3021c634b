"""Tensors in the JSON of TensorFlow Serving's REST API, by row or by column."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from diplo_gen.models.embedded_server.runtime import Arrays, type_name
from diplo_gen.models.embedded_server.status import StatusError, invalid
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import exact_array, numpy_dtype

_INTEGERS = (pb.DT_INT8, pb.DT_INT16, pb.DT_INT32, pb.DT_INT64)
_UNSIGNED = (pb.DT_UINT8, pb.DT_UINT32, pb.DT_UINT64)
# What JSON may hold for each type. As in TensorFlow Serving, uint16 and half have no JSON form.
_JSON_TYPES: dict[int, set[type]] = {
    pb.DT_BOOL: {bool},
    pb.DT_STRING: {str, dict},
    pb.DT_FLOAT: {int, float},
    pb.DT_DOUBLE: {int, float},
    **{dtype: {int} for dtype in (*_INTEGERS, *_UNSIGNED)},
}


def read_inputs(body: Mapping[str, Any], infos: Mapping[str, pb.TensorInfo]) -> Arrays:
    if ("instances" in body) == ("inputs" in body):
        raise invalid("the request needs either 'instances' or 'inputs'")
    columns = _by_name(body["inputs"], infos) if "inputs" in body else _columns(body, infos)
    if missing := sorted(infos.keys() - columns.keys()):
        raise invalid(f"Missing named input: {missing[0]} in 'inputs' object.")
    return {name: _to_array(name, columns[name], info.dtype) for name, info in infos.items()}


def write_outputs(outputs: Arrays, by_row: bool) -> dict[str, Any]:
    """A sole output goes without its name."""
    columns = {name: _to_json(name, outputs[name]) for name in sorted(outputs)}
    if by_row:
        sizes = {array.shape[:1] for array in outputs.values()}
        if len(sizes) > 1 or () in sizes:
            raise invalid("the outputs have no common first dimension: ask with 'inputs'")
    key = "predictions" if by_row else "outputs"
    if len(columns) == 1:
        return {key: columns.popitem()[1]}
    if not by_row:
        return {key: columns}
    rows = zip(*columns.values(), strict=True)
    return {key: [dict(zip(columns, row, strict=True)) for row in rows]}


def _is_binary(value: object) -> bool:
    return isinstance(value, dict) and list(value) == ["b64"] and isinstance(value["b64"], str)


def _by_name(value: Any, infos: Mapping[str, pb.TensorInfo]) -> Mapping[str, Any]:
    if isinstance(value, dict) and not _is_binary(value):
        return value
    if len(infos) != 1:
        raise invalid(f"the model has the inputs {sorted(infos)}, which must be given by name")
    return dict.fromkeys(infos, value)


def _columns(body: Mapping[str, Any], infos: Mapping[str, pb.TensorInfo]) -> Mapping[str, Any]:
    instances = body["instances"]
    if not isinstance(instances, list) or not instances:
        raise invalid("'instances' should be a list with at least one value")
    rows = [_by_name(instance, infos) for instance in instances]
    if len({row is instance for row, instance in zip(rows, instances, strict=True)}) > 1:
        raise invalid("either every instance names its inputs, or none does")
    for index, row in enumerate(rows):
        if set(row) != set(infos):
            raise invalid(f"the keys of instance {index} must be {sorted(infos)}")
    return {name: [row[name] for row in rows] for name in infos}


def _to_array(name: str, value: Any, dtype: "pb.DataType.ValueType") -> NDArray[Any]:
    if dtype not in _JSON_TYPES:
        message = f"the input {name} is {type_name(dtype)}, which has no JSON form"
        raise StatusError(StatusCode.UNIMPLEMENTED, message)
    problem = invalid(f"the input {name} is not an evenly nested list of {type_name(dtype)}")
    try:
        # Uneven nesting leaves lists among the elements.
        nested = np.array(value, object)
        elements = nested.ravel().tolist()
        if not set(map(type, elements)) <= _JSON_TYPES[dtype]:
            raise problem
        if dtype == pb.DT_STRING:
            elements = [_to_bytes(element) for element in elements]
        array = exact_array(elements, numpy_dtype(dtype))
    except (ValueError, OverflowError):
        raise problem from None
    return array.reshape(nested.shape)


def _to_bytes(element: Any) -> bytes:
    if isinstance(element, str):
        return element.encode()
    if not _is_binary(element):
        raise ValueError(element)
    return base64.b64decode(element["b64"] + "=" * (-len(element["b64"]) % 4), validate=True)


def _to_json(name: str, array: NDArray[Any]) -> Any:
    if array.dtype in (np.uint16, np.float16):
        raise invalid(f"the output {name} is {array.dtype}, which has no JSON form")
    if array.dtype == np.float32:
        array = array.astype(str).astype(np.float64)  # 0.1 is written 0.1, not 0.10000000149
    elif array.dtype == object:
        texts = [
            {"b64": base64.b64encode(data).decode()}
            if name.endswith("_bytes")
            else data.decode(errors="replace")
            for data in array.ravel()
        ]
        array = np.array(texts, object).reshape(array.shape)
    return array.tolist()
