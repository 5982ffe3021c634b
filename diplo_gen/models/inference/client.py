"""An asyncio client of TensorFlow Serving."""

import asyncio
import logging
import random
import time
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import grpc
from google.protobuf.message import Message
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.ports import CHANNEL_OPTIONS
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import make_ndarray, serialize_with_tensors

log = logging.getLogger(__name__)
M = TypeVar("M", bound=Message)

START_PATIENCE = 3.0  # seconds that a model may be missing at start-up
OUTAGE_PATIENCE = 3600.0  # and once play has begun
DOUBT_PATIENCE = 60.0  # with a refusal that may pass, or may be for good
CALL_DEADLINE = 60.0
_QUIET_SECONDS = 0.5
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.02, 0.5
_jitter = random.SystemRandom()  # The caller's own `random` is left as it was seeded.

# A restarted server is unreachable at first, and may then not have loaded the model yet.
_PASSING_CODES = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
}


class Endpoint(NamedTuple):
    address: str
    model_name: str
    version: int | None = None  # None is the newest that the server has

    def __str__(self) -> str:
        model = f"the model {self.model_name!r} at {self.address}"
        return model if self.version is None else f"version {self.version} of {model}"


class Prediction(NamedTuple):
    outputs: dict[str, NDArray[Any]]
    version: int


class ServingClient:
    """Owns one gRPC channel. Make it, use it and close it on one event loop.

    A call waits and tries again while its trouble may pass. A failed call leaves the client usable.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._channel = grpc.aio.insecure_channel(endpoint.address, CHANNEL_OPTIONS)
        self._is_waiting = False
        self._spec = pb.ModelSpec(name=endpoint.model_name)
        if endpoint.version is not None:
            self._spec.version.value = endpoint.version

    async def close(self) -> None:
        await self._channel.close()

    async def get_signatures(self) -> tuple[Mapping[str, pb.SignatureDef], int]:
        """And the version that has them. Raises InputError if there is none."""
        request = pb.GetModelMetadataRequest(
            model_spec=self._spec, metadata_field=["signature_def"]
        )
        try:
            reply = await self._call(
                "PredictionService/GetModelMetadata",
                request.SerializeToString(),
                pb.GetModelMetadataResponse,
                START_PATIENCE,
            )
        except RunError as error:
            raise InputError(str(error)) from None
        signatures = pb.SignatureDefMap.FromString(reply.metadata["signature_def"].value)
        return signatures.signature_def, reply.model_spec.version.value

    async def get_available_versions(self) -> list[int]:
        """All of them, pinned or not. Asks once. Raises RunError if the server does not answer."""
        request = pb.GetModelStatusRequest(model_spec=pb.ModelSpec(name=self.endpoint.model_name))
        reply = await self._call(
            "ModelService/GetModelStatus",
            request.SerializeToString(),
            pb.GetModelStatusResponse,
            patience=0,
        )
        return [
            status.version
            for status in reply.model_version_status
            if status.state == pb.ModelVersionStatus.AVAILABLE
        ]

    async def predict(self, signature_name: str, inputs: Mapping[str, NDArray[Any]]) -> Prediction:
        """Waits out a server that is down or busy. Raises RunError for what will not pass."""
        request = pb.PredictRequest(model_spec=self._spec)
        request.model_spec.signature_name = signature_name
        payload = serialize_with_tensors(request, "inputs", inputs)
        reply = await self._call(
            "PredictionService/Predict", payload, pb.PredictResponse, OUTAGE_PATIENCE
        )
        outputs = {name: make_ndarray(tensor) for name, tensor in reply.outputs.items()}
        return Prediction(outputs, reply.model_spec.version.value)

    async def _call(self, method: str, payload: bytes, reply_type: type[M], patience: float) -> M:
        call: Any = self._channel.unary_unary(f"/tensorflow.serving.{method}")
        deadline = min(CALL_DEADLINE, max(patience, START_PATIENCE))
        began = doubtful_since = time.monotonic()
        backoff = _FIRST_BACKOFF
        while True:
            try:
                reply = await call(payload, timeout=deadline)
            except grpc.aio.AioRpcError as error:
                if patience and self._may_be_for_good(error.code()):
                    give_up_at = doubtful_since + DOUBT_PATIENCE
                else:
                    doubtful_since = time.monotonic()
                    give_up_at = began + (patience if error.code() in _PASSING_CODES else 0)
                problem = self._describe(error)
                if time.monotonic() >= give_up_at:
                    raise RunError(problem) from None
                # A full queue or a version about to load is not worth a line.
                is_lasting = time.monotonic() - began > _QUIET_SECONDS
                if is_lasting and patience > START_PATIENCE and not self._is_waiting:
                    self._is_waiting = True
                    log.warning("%s; games wait for it", problem)
                # Workers that were refused together do not come back together.
                await asyncio.sleep(backoff * _jitter.uniform(0.5, 1))
                backoff = min(2 * backoff, _LONGEST_BACKOFF)
            else:
                self._is_waiting = False
                return reply_type.FromString(reply)

    def _may_be_for_good(self, code: grpc.StatusCode) -> bool:
        """A pinned version is loading or gone. A server is busy, or the request is too large."""
        is_pin_missing = code == grpc.StatusCode.NOT_FOUND and self.endpoint.version is not None
        return is_pin_missing or code == grpc.StatusCode.RESOURCE_EXHAUSTED

    def _describe(self, error: grpc.aio.AioRpcError) -> str:
        details = " ".join((error.details() or "").split())
        if error.code() == grpc.StatusCode.NOT_FOUND:
            address, name, version = self.endpoint
            pin = "" if version is None else f" of version {version}"
            return f"the server at {address} has no model {name!r}{pin}"
        if error.code() in _PASSING_CODES:
            return f"cannot reach the model server at {self.endpoint.address}: {details}"
        return f"{self.endpoint} refused the request ({error.code().name}): {details}"
