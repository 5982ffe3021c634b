"""TensorFlow Serving's REST methods, as functions from a path and a body to JSON."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from grpc import StatusCode

from diplo_gen.models.embedded_server.api import ServingApi
from diplo_gen.models.embedded_server.json_tensors import read_inputs, write_outputs
from diplo_gen.models.embedded_server.runtime import signature_name_of, type_name
from diplo_gen.models.embedded_server.status import CODES_BY_NUMBER, StatusError, invalid
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import make_ndarray, write_tensor

_MODEL = r"/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>[0-9]+)|/labels/(?P<label>[^/:]+))?"
_ROUTES = {
    "GET": re.compile(rf"{_MODEL}(/(?P<action>metadata))?", re.IGNORECASE),
    "POST": re.compile(rf"{_MODEL}:(?P<action>predict|classify|regress)", re.IGNORECASE),
}


def answer(api: ServingApi, method: str, path: str, body: bytes, deadline: float) -> str:
    """Blocks, and raises StatusError."""
    route = _ROUTES[method].fullmatch(path) if method in _ROUTES else None
    if not route:
        raise invalid(f"Malformed request: {method} {path}")
    spec, action = _model_spec(route), (route["action"] or "").lower()
    with api.metrics.request(spec.name, action if method == "POST" else "", "REST"):
        if action == "predict":
            return json.dumps(_predict(api, spec, body, deadline))
        if method == "POST":
            raise StatusError(StatusCode.UNIMPLEMENTED, f"this server has no {action} method")
        return json.dumps(_metadata(api, spec) if action else _status(api, spec))


def _model_spec(route: re.Match[str]) -> pb.ModelSpec:
    spec = pb.ModelSpec(name=unquote(route["name"]))
    if route["label"]:
        spec.version_label = unquote(route["label"])
    elif route["version"]:
        try:
            spec.version.value = int(route["version"])
        except ValueError:
            raise invalid(f"Failed to convert version: {route['version']} to numeric.") from None
    return spec


def _predict(api: ServingApi, spec: pb.ModelSpec, text: bytes, deadline: float) -> object:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise invalid(f"JSON Parse error: {error}") from None
    if not isinstance(body, dict):
        raise invalid("the body should be a JSON object")
    try:
        spec.signature_name = body.get("signature_name", "")
    except (TypeError, ValueError):
        raise invalid("'signature_name' should be a string") from None
    signature = api.models.resolve(spec).runtime.signatures.get(signature_name_of(spec))
    if signature is None:
        raise invalid(f'Serving signature name: "{signature_name_of(spec)}" not found')
    request = pb.PredictRequest(model_spec=spec)
    for name, array in read_inputs(body, signature.inputs).items():
        write_tensor(request.inputs[name], array)
    outputs = pb.PredictResponse.FromString(api.predict(request, deadline)).outputs
    arrays = {name: make_ndarray(tensor) for name, tensor in outputs.items()}
    return write_outputs(arrays, by_row="instances" in body)


def _status(api: ServingApi, spec: pb.ModelSpec) -> object:
    reply = api.get_model_status(pb.GetModelStatusRequest(model_spec=spec))
    statuses = [
        {
            "version": str(it.version),
            "state": pb.ModelVersionStatus.State.Name(it.state),
            "status": {
                "error_code": CODES_BY_NUMBER[it.status.error_code].name,
                "error_message": it.status.error_message,
            },
        }
        for it in reply.model_version_status
    ]
    return {"model_version_status": statuses}


def _metadata(api: ServingApi, spec: pb.ModelSpec) -> object:
    version, runtime, _ = api.models.resolve(spec)
    signatures = {
        name: {
            "inputs": _tensor_infos(signature.inputs),
            "outputs": _tensor_infos(signature.outputs),
            "method_name": signature.method_name,
        }
        for name, signature in runtime.signatures.items()
    }
    return {
        "model_spec": {"name": spec.name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _tensor_infos(infos: Mapping[str, pb.TensorInfo]) -> dict[str, Any]:
    return {
        name: {
            "dtype": type_name(info.dtype),
            "tensor_shape": {
                "dim": [{"size": str(dim.size), "name": dim.name} for dim in info.tensor_shape.dim],
                "unknown_rank": info.tensor_shape.unknown_rank,
            },
            "name": info.name,
        }
        for name, info in infos.items()
    }
