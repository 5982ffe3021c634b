"""TensorFlow Serving's methods, as functions from request to response."""

import time
from collections.abc import Callable

from diplo_gen.models.embedded_server.metrics import ServerMetrics
from diplo_gen.models.embedded_server.models import Models
from diplo_gen.models.embedded_server.runtime import Arrays, run_request, signature_name_of
from diplo_gen.models.embedded_server.status import invalid, not_found
from diplo_gen.models.embedded_server.watchdog import hung_after
from diplo_gen.models.inference.tensor_maps import serialize_with_tensors
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.serving_config_pb2 import ReloadConfigRequest, ReloadConfigResponse
from diplo_gen.protos.tensors import write_tensor

_SIGNATURES_TYPE_URL = "type.googleapis.com/tensorflow.serving.SignatureDefMap"


class ServingApi:
    """Its methods block, and raise StatusError."""

    def __init__(self, models: Models, metrics: ServerMetrics, replies_as_content: bool) -> None:
        self.models = models
        self.metrics = metrics
        self._replies_as_content = replies_as_content

    def predict(
        self, request: pb.PredictRequest, deadline: float, arrays: Arrays | None = None
    ) -> bytes:
        """A PredictResponse, serialised."""
        spec = request.model_spec
        version, runtime, digest = self.models.resolve(spec)
        began = time.monotonic()
        with hung_after(deadline - began):  # Its client has given up by then.
            outputs = run_request(runtime, request, deadline, arrays)
        self.metrics.record_run(spec.name, time.monotonic() - began)
        response = pb.PredictResponse(model_spec=_answered_by(spec, version), weights_digest=digest)
        response.model_spec.signature_name = signature_name_of(spec)
        if self._replies_as_content:
            return serialize_with_tensors(response, "outputs", outputs)
        for name, array in outputs.items():
            write_tensor(response.outputs[name], array, typed_fields=True)
        return response.SerializeToString()

    def get_model_metadata(
        self, request: pb.GetModelMetadataRequest
    ) -> pb.GetModelMetadataResponse:
        if set(request.metadata_field) != {"signature_def"}:
            raise invalid("metadata_field must be signature_def")
        version, runtime, _ = self.models.resolve(request.model_spec)
        response = pb.GetModelMetadataResponse(model_spec=_answered_by(request.model_spec, version))
        packed = response.metadata["signature_def"]
        packed.type_url = _SIGNATURES_TYPE_URL
        packed.value = pb.SignatureDefMap(signature_def=runtime.signatures).SerializeToString()
        return response

    def get_model_status(self, request: pb.GetModelStatusRequest) -> pb.GetModelStatusResponse:
        """As in TensorFlow Serving, a label is ignored."""
        if not request.HasField("model_spec"):
            raise invalid("Missing ModelSpec")
        spec = request.model_spec
        number = spec.version.value if spec.HasField("version") else None
        statuses = self.models.statuses(spec.name, number)
        if not statuses:
            sought = "any versions" if number is None else f"version {number}"
            raise not_found(f"Could not find {sought} of model {spec.name}")
        return pb.GetModelStatusResponse(model_version_status=statuses)

    def reload_config(
        self, request: ReloadConfigRequest, is_patient: Callable[[], bool]
    ) -> ReloadConfigResponse:
        self.models.await_models(self.models.configure(request.config), is_patient)
        return ReloadConfigResponse(status=pb.StatusProto())


def _answered_by(asked: pb.ModelSpec, version: int) -> pb.ModelSpec:
    spec = pb.ModelSpec(name=asked.name)
    spec.version.value = version
    return spec
