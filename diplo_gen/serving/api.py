"""TensorFlow Serving's methods, as functions from request to response."""

from collections.abc import Iterable
from typing import Any

import grpc
from numpy.typing import NDArray

from diplo_gen.config.errors import InputError
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import make_ndarray, write_tensor
from diplo_gen.serving.models import Servable, ServedModel
from diplo_gen.serving.status import StatusError

_SIGNATURES_TYPE_URL = "type.googleapis.com/tensorflow.serving.SignatureDefMap"


def _invalid(message: str) -> StatusError:
    return StatusError(grpc.StatusCode.INVALID_ARGUMENT, message)


class ServingApi:
    def __init__(self, models: Iterable[ServedModel], replies_as_content: bool) -> None:
        self._models = {model.name: model for model in models}
        self._replies_as_content = replies_as_content

    def predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        version, runtime = self._resolve(request.model_spec)
        signature_name = request.model_spec.signature_name or "serving_default"
        if signature_name not in runtime.signatures:
            message = f'Serving signature key "{signature_name}" not found.'
            raise StatusError(grpc.StatusCode.FAILED_PRECONDITION, message)
        signature = runtime.signatures[signature_name]
        wanted = list(request.output_filter or signature.outputs)
        for name in wanted:
            if name not in signature.outputs or wanted.count(name) > 1:
                raise _invalid(f"the output {name} is unknown, or asked for twice")

        outputs = runtime.run(signature, _read_inputs(request, signature), wanted)
        response = pb.PredictResponse()
        _fill_spec(response.model_spec, request.model_spec.name, version)
        response.model_spec.signature_name = signature_name
        for name, array in outputs.items():
            write_tensor(response.outputs[name], array, typed_fields=not self._replies_as_content)
        return response

    def get_model_metadata(
        self, request: pb.GetModelMetadataRequest
    ) -> pb.GetModelMetadataResponse:
        if set(request.metadata_field) != {"signature_def"}:
            raise _invalid("metadata_field must be signature_def")
        version, runtime = self._resolve(request.model_spec)
        response = pb.GetModelMetadataResponse()
        _fill_spec(response.model_spec, request.model_spec.name, version)
        packed = response.metadata["signature_def"]
        packed.type_url = _SIGNATURES_TYPE_URL
        packed.value = pb.SignatureDefMap(signature_def=runtime.signatures).SerializeToString()
        return response

    def get_model_status(self, request: pb.GetModelStatusRequest) -> pb.GetModelStatusResponse:
        spec = request.model_spec
        version = self._resolve(spec).version
        response = pb.GetModelStatusResponse()
        for number in [version] if spec.HasField("version") else self._models[spec.name].loaded:
            response.model_version_status.add(
                version=number, state=pb.ModelVersionStatus.AVAILABLE, status=pb.StatusProto()
            )
        return response

    def _resolve(self, spec: pb.ModelSpec) -> Servable:
        if not spec.name:
            raise _invalid("Missing model name in ModelSpec")
        if spec.name not in self._models:
            message = f"Servable not found for request: Latest({spec.name})"
            raise StatusError(grpc.StatusCode.NOT_FOUND, message)
        return self._models[spec.name].resolve(spec)


def _fill_spec(spec: pb.ModelSpec, name: str, version: int) -> None:
    spec.name = name
    spec.version.value = version


def _read_inputs(request: pb.PredictRequest, signature: pb.SignatureDef) -> dict[str, NDArray[Any]]:
    sent, needed = set(request.inputs), set(signature.inputs)
    if sent != needed:
        raise _invalid(f"extra inputs: {sorted(sent - needed)}; missing: {sorted(needed - sent)}")
    arrays = {}
    for name, tensor in request.inputs.items():
        try:
            arrays[name] = make_ndarray(tensor)
        except InputError as error:
            raise _invalid(f"cannot read the input {name}: {error}") from None
        if tensor.dtype != signature.inputs[name].dtype:
            expected = pb.DataType.Name(signature.inputs[name].dtype)
            raise _invalid(f"the input {name} is {pb.DataType.Name(tensor.dtype)}, not {expected}")
    return arrays
