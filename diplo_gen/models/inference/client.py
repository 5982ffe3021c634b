"""An asyncio client of TensorFlow Serving."""

import asyncio
import contextlib
import logging
import math
import random
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import grpc
from google.protobuf.message import Message
from numpy.typing import NDArray

from diplo_gen.base.access import find_token
from diplo_gen.base.dialling import PrivateAddress, Route
from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.ports import CHANNEL_OPTIONS
from diplo_gen.models.inference.tensor_maps import parse_with_arrays, serialize_with_tensors
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import read_tensor

log = logging.getLogger(__name__)
M = TypeVar("M", bound=Message)

START_PATIENCE = 3.0  # seconds that a model may be missing at start-up
OUTAGE_PATIENCE = 3600.0  # and once play has begun
DOUBT_PATIENCE = 60.0  # with a refusal that may pass, or may be for good
CALL_DEADLINE = 60.0
SILENCE_SECONDS = 5.0  # after which a call's connection is tested
# Retries are this client's own, and gRPC's would only add work to each call.
_OPTIONS = *CHANNEL_OPTIONS, ("grpc.enable_retries", 0)
_METADATA = "PredictionService/GetModelMetadata"
_QUIET_SECONDS = 0.5
_QUIET_SECONDS_IF_BUSY = 30.0
_SECONDS_BETWEEN_WARNINGS = 60.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.02, 0.5
_jitter = random.SystemRandom()  # The caller's own `random` is left as it was seeded.

# A restarted server is unreachable at first, and may then not have loaded the model yet.
_PASSING_CODES = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
}


class NoModelError(InputError):
    """The server answers, but has no version of the model."""


class RefusalError(RunError):
    """The server has the model, and will not run the request on it."""


class _CallError(RunError):
    def __init__(self, message: str, code: grpc.StatusCode, details: str) -> None:
        super().__init__(message)
        self.code = code
        is_too_large = re.search("larger than max|OOM|out of memory", details)
        self.is_busy = code == grpc.StatusCode.RESOURCE_EXHAUSTED and not is_too_large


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
    digest: str = ""  # of the weights that answered; only our own server says it


class ServingClient:
    """Owns one gRPC channel. Make it, use it and close it on one event loop.

    A call waits and tries again while its trouble may pass, and `problem` then says what that is.
    A connection that goes silent is dialled again. A failed call leaves the client usable.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.problem = ""
        address, self._route = endpoint.address, Route(endpoint.address)
        # The shared token goes only to a server that asks for it. TensorFlow Serving never does.
        secret = address.secret if isinstance(address, PrivateAddress) else None
        self._authorization = self._route.authorization(secret)
        self._dial()
        self._test: asyncio.Task[None] | None = None
        self._next_warning = 0.0
        self._spec = pb.ModelSpec(name=endpoint.model_name)
        if endpoint.version is not None:
            self._spec.version.value = endpoint.version
        metadata = pb.GetModelMetadataRequest(
            model_spec=self._spec, metadata_field=["signature_def"]
        )
        self._metadata_request = metadata.SerializeToString()

    async def close(self) -> None:
        if self._test:
            self._test.cancel()
        await self._channel.close()

    async def get_signatures(self) -> tuple[Mapping[str, pb.SignatureDef], int]:
        """Returns the signatures and the version that has them. Raises InputError if none has."""
        try:
            reply = await self._call(
                _METADATA, self._metadata_request, pb.GetModelMetadataResponse, START_PATIENCE
            )
        except _CallError as error:
            is_missing = error.code == grpc.StatusCode.NOT_FOUND
            raise (NoModelError if is_missing else InputError)(str(error)) from None
        signatures = pb.SignatureDefMap.FromString(reply.metadata["signature_def"].value)
        return signatures.signature_def, reply.model_spec.version.value

    async def get_newest_version(self) -> int | None:
        """Asks once, and None is no answer. Unlike the list of versions, the reply never grows."""
        try:
            reply = await self._call(
                _METADATA, self._metadata_request, pb.GetModelMetadataResponse, 0
            )
        except RunError:
            return None
        return reply.model_spec.version.value

    async def get_statuses(self, version: int | None = None) -> Sequence[pb.ModelVersionStatus]:
        """Of one version, or of all that were ever loaded. Asks once; no answer gives none."""
        request = pb.GetModelStatusRequest(model_spec=pb.ModelSpec(name=self.endpoint.model_name))
        if version is not None:
            request.model_spec.version.value = version
        try:
            reply = await self._call(
                "ModelService/GetModelStatus",
                request.SerializeToString(),
                pb.GetModelStatusResponse,
                0,
            )
        except RunError:
            return ()
        return [it for it in reply.model_version_status if version in (None, it.version)]

    async def predict(self, signature_name: str, inputs: Mapping[str, NDArray[Any]]) -> Prediction:
        """Waits out a server that is down or busy. Raises RunError for what will not pass.

        That is a RefusalError if the model itself would not run the request.
        """
        request = pb.PredictRequest(model_spec=self._spec)
        request.model_spec.signature_name = signature_name
        payload = serialize_with_tensors(request, "inputs", inputs)
        try:
            data = await self._call_for_bytes("PredictionService/Predict", payload, OUTAGE_PATIENCE)
        except _CallError as error:
            is_models = error.code not in (*_PASSING_CODES, grpc.StatusCode.UNAUTHENTICATED)
            raise (RefusalError if is_models else RunError)(str(error)) from None
        reply, outputs = parse_with_arrays(pb.PredictResponse, "outputs", data)
        outputs |= {name: read_tensor(it) for name, it in reply.outputs.items()}
        outputs = {name: it if it.flags.aligned else it.copy() for name, it in outputs.items()}
        return Prediction(outputs, reply.model_spec.version.value, reply.weights_digest)

    def _dial(self) -> None:
        self._channel = self._route.open_async(_OPTIONS)
        self._calls: dict[str, Any] = {}

    async def _call(self, method: str, payload: bytes, reply_type: type[M], patience: float) -> M:
        return reply_type.FromString(await self._call_for_bytes(method, payload, patience))

    async def _call_for_bytes(self, method: str, payload: bytes, patience: float) -> bytes:
        deadline = min(CALL_DEADLINE, max(patience, START_PATIENCE))
        began = doubtful_since = time.monotonic()
        backoff = _FIRST_BACKOFF
        while True:
            try:
                reply = await self._call_once(method, payload, deadline)
            except _CallError as error:
                if error.is_busy and patience:  # However long it takes, its turn will come.
                    give_up_at = math.inf
                elif patience and self._may_be_for_good(error.code):
                    give_up_at = doubtful_since + DOUBT_PATIENCE
                else:
                    doubtful_since = time.monotonic()
                    give_up_at = began + (patience if error.code in _PASSING_CODES else 0)
                if time.monotonic() >= give_up_at:
                    raise
                # A full queue or a version about to load is not worth a line.
                quiet = _QUIET_SECONDS_IF_BUSY if error.is_busy else _QUIET_SECONDS
                if time.monotonic() - began > quiet and patience > START_PATIENCE:
                    self._complain(str(error))
                # Workers that were refused together do not come back together.
                await asyncio.sleep(backoff * _jitter.uniform(0.5, 1))
                backoff = min(2 * backoff, _LONGEST_BACKOFF)
            else:
                self.problem = ""
                return reply

    async def _call_once(self, method: str, payload: bytes, deadline: float) -> bytes:
        channel, authorization = self._channel, self._authorization
        if method not in self._calls:
            self._calls[method] = channel.unary_unary(f"/tensorflow.serving.{method}")
        call = self._calls[method]
        timer = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self._start_test)
        try:
            reply: bytes = await call(payload, timeout=deadline, metadata=authorization)
        except grpc.aio.AioRpcError as error:
            is_asked = error.code() == grpc.StatusCode.UNAUTHENTICATED and not authorization
            if is_asked and self._take_token():
                return await self._call_once(method, payload, deadline)
            # A missed deadline does not close a connection, and the server refuses frequent pings.
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and channel is self._channel:
                self._dial()
                await channel.close()
            raise _CallError(self._describe(error), error.code(), error.details() or "") from None
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if channel is self._channel or (task and task.cancelling()):
                raise
            problem = f"the model server at {self.endpoint.address} does not answer"
            raise _CallError(problem, grpc.StatusCode.CANCELLED, "") from None
        finally:
            timer.cancel()
        return reply

    def _take_token(self) -> bool:
        try:
            self._authorization = self._route.authorization(find_token())
        except InputError as error:
            raise _CallError(str(error), grpc.StatusCode.UNAUTHENTICATED, "") from None
        return bool(self._authorization)

    def _start_test(self) -> None:
        """A call is taking long. If a quick one fails too, the connection is dialled again."""

        async def test() -> None:
            with contextlib.suppress(RunError):
                await self._call_once(_METADATA, self._metadata_request, 0.8 * SILENCE_SECONDS)

        if self._test is None or self._test.done():
            self._test = asyncio.create_task(test())

    def _complain(self, problem: str) -> None:
        if not self.problem and time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
            log.warning("%s; games wait for it", problem)
        self.problem = problem

    def _may_be_for_good(self, code: grpc.StatusCode) -> bool:
        """A pinned version is loading or gone, or a request is too large for the server."""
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
