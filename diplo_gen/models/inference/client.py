"""An asyncio client of TensorFlow Serving."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import grpc
from numpy.typing import NDArray

from diplo_gen.models.inference.backend import (
    Endpoint,
    LoadState,
    NoModelError,
    Prediction,
    RequestRefusedError,
)
from diplo_gen.models.inference.retrying import CALL_DEADLINE, QUICK_DEADLINE, RetryingChannel
from diplo_gen.models.inference.tensor_maps import parse_with_arrays, serialize_with_tensors
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.serving_services_pb2_grpc import ModelServiceStub, PredictionServiceStub
from diplo_gen.protos.tensors import read_tensor

if TYPE_CHECKING:
    from diplo_gen.protos.serving_services_pb2_grpc import (
        ModelServiceAsyncStub,
        PredictionServiceAsyncStub,
    )

# A server lists every version that it ever loaded, so a long list is asked for less often.
_VERSIONS_LISTED_A_SECOND = 200


class _Stubs:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        predictions = cast("PredictionServiceAsyncStub", PredictionServiceStub(channel))
        models = cast("ModelServiceAsyncStub", ModelServiceStub(channel))
        self.get_metadata, self.get_status = predictions.GetModelMetadata, models.GetModelStatus
        self.predict: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            "/tensorflow.serving.PredictionService/Predict"
        )


class ServingClient:
    """The `Backend` for TensorFlow Serving's API. It `waits` as a `RetryingChannel` does."""

    def __init__(self, endpoint: Endpoint, waits: bool = True) -> None:
        self._endpoint = endpoint
        self._next_listing = 0.0
        self._metadata_request = pb.GetModelMetadataRequest(
            model_spec=self._spec(endpoint.version), metadata_field=["signature_def"]
        )
        self._channel: RetryingChannel[_Stubs] = RetryingChannel(
            endpoint, waits, _Stubs, (lambda stubs: stubs.get_metadata, self._metadata_request)
        )

    @property
    def problem(self) -> str:
        return self._channel.problem

    async def close(self) -> None:
        await self._channel.close()

    async def get_versions(self, watched: Collection[int], in_full: bool) -> dict[int, LoadState]:
        """Unless `in_full`, no reply grows with the number of versions that the server has had."""
        newest = (await self._get_metadata()).model_spec.version.value
        statuses: list[pb.ModelVersionStatus] = []
        if in_full and time.monotonic() >= self._next_listing:
            statuses += await self._get_statuses(None)
            self._next_listing = time.monotonic() + len(statuses) / _VERSIONS_LISTED_A_SECOND
        else:
            # A learner that announces nothing most likely publishes the next number.
            for version in {*watched, min(newest + 1, 2**63 - 1)} - {newest}:
                statuses += await self._get_statuses(version)
        states = {}
        for status in statuses:
            if status.state == status.AVAILABLE:
                states[status.version] = LoadState(is_ready=True)
            elif status.version > newest or status.version in watched:
                if status.status.error_code:
                    states[status.version] = LoadState(error=status.status.error_message or "?")
                elif status.state in (status.START, status.LOADING):
                    states[status.version] = LoadState()
        return states | {newest: LoadState(is_ready=True)}

    async def get_signatures(self) -> Mapping[str, pb.SignatureDef]:
        reply = await self._get_metadata()
        return pb.SignatureDefMap.FromString(reply.metadata["signature_def"].value).signature_def

    async def predict(self, signature_name: str, inputs: Mapping[str, NDArray[Any]]) -> Prediction:
        request = pb.PredictRequest(model_spec=self._metadata_request.model_spec)
        request.model_spec.signature_name = signature_name
        payload = serialize_with_tensors(request, "inputs", inputs)
        data = await self._channel.call(lambda stubs: stubs.predict, payload, CALL_DEADLINE)
        reply, outputs = parse_with_arrays(pb.PredictResponse, "outputs", data)
        outputs |= {name: read_tensor(reply.outputs[name]) for name in reply.outputs}
        outputs |= {
            name: array.copy() for name, array in outputs.items() if not array.flags.aligned
        }
        return Prediction(outputs, reply.model_spec.version.value, reply.weights_digest)

    def _spec(self, version: int | None) -> pb.ModelSpec:
        spec = pb.ModelSpec(name=self._endpoint.model_name)
        if version is not None:
            spec.version.value = version
        return spec

    async def _get_metadata(self) -> pb.GetModelMetadataResponse:
        request = self._metadata_request
        return await self._channel.call(lambda stubs: stubs.get_metadata, request, QUICK_DEADLINE)

    async def _get_statuses(self, version: int | None) -> Sequence[pb.ModelVersionStatus]:
        request = pb.GetModelStatusRequest(model_spec=self._spec(version))
        try:
            reply = await self._channel.call(
                lambda stubs: stubs.get_status, request, QUICK_DEADLINE
            )
        except (NoModelError, RequestRefusedError):  # A gateway may pass on no such call.
            return ()
        return reply.model_version_status
