"""An asyncio client of TensorFlow Serving."""

import asyncio
import contextlib
import logging
import math
import random
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import grpc
from numpy.typing import NDArray

from diplo_gen.base.access import find_token
from diplo_gen.base.dialling import PrivateAddress, Route
from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.ports import CHANNEL_OPTIONS
from diplo_gen.models.inference.backend import (
    Endpoint,
    LoadState,
    NoModelError,
    Prediction,
    RequestRefusedError,
    TooLargeError,
)
from diplo_gen.models.inference.tensor_maps import parse_with_arrays, serialize_with_tensors
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.serving_services_pb2_grpc import ModelServiceStub, PredictionServiceStub
from diplo_gen.protos.tensors import read_tensor

if TYPE_CHECKING:
    from diplo_gen.protos.serving_services_pb2_grpc import (
        ModelServiceAsyncStub,
        PredictionServiceAsyncStub,
    )

log = logging.getLogger(__name__)
Sent = TypeVar("Sent")
Got = TypeVar("Got")

OUTAGE_PATIENCE = 3600.0  # seconds that a server may be away
CALL_DEADLINE = 60.0  # of Predict
QUICK_DEADLINE = 4.0  # of the other calls
SILENCE_SECONDS = 5.0  # after which a call's connection is tested
# Retries are this client's own, and gRPC's would only add work to each call.
_OPTIONS = *CHANNEL_OPTIONS, ("grpc.enable_retries", 0)
_QUIET_SECONDS = 0.5
_QUIET_SECONDS_IF_BUSY = 30.0
_SECONDS_BETWEEN_WARNINGS = 60.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.02, 0.5
# A server lists every version that it ever loaded, so a long list is asked for less often.
_VERSIONS_LISTED_A_SECOND = 200
_TOO_LARGE = re.compile("larger than max|OOM|out of memory")
_jitter = random.SystemRandom()  # The caller's own `random` is left as it was seeded.


class _UnreachableError(RunError):
    pass


class _NoRoomError(RunError):
    pass


class _Calls:
    def __init__(self, route: Route) -> None:
        self.channel = route.open_async(_OPTIONS)
        predictions = cast("PredictionServiceAsyncStub", PredictionServiceStub(self.channel))
        models = cast("ModelServiceAsyncStub", ModelServiceStub(self.channel))
        self.get_metadata, self.get_status = predictions.GetModelMetadata, models.GetModelStatus
        self.predict: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self.channel.unary_unary(
            "/tensorflow.serving.PredictionService/Predict"
        )


_Method = Callable[[_Calls], "grpc.aio.UnaryUnaryMultiCallable[Sent, Got]"]


class ServingClient:
    """The `Backend` for TensorFlow Serving's API. It owns one gRPC channel.

    If it `waits`, a call is tried again while the server is away or busy, or has not loaded the
    version, and `problem` then says which. A connection that goes silent is dialled again.
    """

    def __init__(self, endpoint: Endpoint, waits: bool = True) -> None:
        self._endpoint, self._waits = endpoint, waits
        self.problem = ""
        self._route = Route(endpoint.address)
        # The shared token goes only to a server that asks for it. TensorFlow Serving never does.
        secret = endpoint.address.secret if isinstance(endpoint.address, PrivateAddress) else None
        self._authorization = self._route.authorization(secret)
        self._connection = _Calls(self._route)
        self._test: asyncio.Task[None] | None = None
        self._next_warning = self._next_listing = 0.0
        self._metadata_request = pb.GetModelMetadataRequest(
            model_spec=self._spec(endpoint.version), metadata_field=["signature_def"]
        )

    async def close(self) -> None:
        if self._test:
            self._test.cancel()
        await self._connection.channel.close()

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
        data = await self._call(lambda calls: calls.predict, payload, CALL_DEADLINE)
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
        return await self._call(lambda calls: calls.get_metadata, request, QUICK_DEADLINE)

    async def _get_statuses(self, version: int | None) -> Sequence[pb.ModelVersionStatus]:
        request = pb.GetModelStatusRequest(model_spec=self._spec(version))
        try:
            reply = await self._call(lambda calls: calls.get_status, request, QUICK_DEADLINE)
        except (NoModelError, RequestRefusedError):  # A gateway may pass on no such call.
            return ()
        return reply.model_version_status

    async def _call(self, method: "_Method[Sent, Got]", request: Sent, deadline: float) -> Got:
        began = time.monotonic()
        backoff = _FIRST_BACKOFF
        while True:
            try:
                reply = await self._call_once(method, request, deadline)
            # A restarted server is unreachable at first, and then has not loaded the model yet.
            except (_UnreachableError, NoModelError) as error:
                self._wait_or_raise(error, began, OUTAGE_PATIENCE * self._waits, _QUIET_SECONDS)
            except _NoRoomError as error:
                patience = math.inf if self._waits else QUICK_DEADLINE  # Its turn will come.
                self._wait_or_raise(error, began, patience, _QUIET_SECONDS_IF_BUSY)
            else:
                self.problem = ""
                return reply
            # Workers that were refused together do not come back together.
            await asyncio.sleep(backoff * _jitter.uniform(0.5, 1))
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    def _wait_or_raise(self, error: RunError, began: float, patience: float, quiet: float) -> None:
        """A full queue or a version about to load is not worth a line, for `quiet` seconds."""
        now = time.monotonic()
        if now >= began + patience:
            raise error
        if now > began + quiet:
            if not self.problem and now >= self._next_warning:
                self._next_warning = now + _SECONDS_BETWEEN_WARNINGS
                log.warning("%s; games wait for it", error)
            self.problem = str(error)

    async def _call_once(self, method: "_Method[Sent, Got]", request: Sent, deadline: float) -> Got:
        connection, authorization = self._connection, self._authorization
        timer = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self._start_test)
        try:
            return await method(connection)(request, timeout=deadline, metadata=authorization)
        except grpc.aio.AioRpcError as error:
            is_asked = error.code() == grpc.StatusCode.UNAUTHENTICATED and not authorization
            if is_asked and self._take_token():
                return await self._call_once(method, request, deadline)
            # A missed deadline does not close a connection, and the server refuses frequent pings.
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and connection is self._connection:
                self._connection = _Calls(self._route)
                await connection.channel.close()
            raise self._explain(error) from None
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if connection is self._connection or (task and task.cancelling()):
                raise
            problem = f"the model server at {self._endpoint.address} does not answer"
            raise _UnreachableError(problem) from None
        finally:
            timer.cancel()

    def _take_token(self) -> bool:
        try:
            self._authorization = self._route.authorization(find_token())
        except InputError as error:
            raise RunError(str(error)) from None
        return bool(self._authorization)

    def _start_test(self) -> None:
        """A call is taking long. If a quick one fails too, the connection is dialled again."""

        async def test() -> None:
            request = self._metadata_request
            with contextlib.suppress(RunError):
                await self._call_once(lambda calls: calls.get_metadata, request, QUICK_DEADLINE)

        if self._test is None or self._test.done():
            self._test = asyncio.create_task(test())

    def _explain(self, error: grpc.aio.AioRpcError) -> RunError:
        address, name, version, _ = self._endpoint
        code = error.code().name
        details = " ".join((error.details() or "").split())
        refusal = f"the server at {address} refused the request ({code}): {details}"
        match code:
            case "NOT_FOUND":
                pin = "" if version is None else f" of version {version}"
                return NoModelError(f"the server at {address} has no model {name!r}{pin}")
            case "INVALID_ARGUMENT" | "RESOURCE_EXHAUSTED" if _TOO_LARGE.search(details):
                return TooLargeError(refusal)
            case _ if code == "RESOURCE_EXHAUSTED" or re.search("queue.* full", details):
                return _NoRoomError(f"the model server at {address} is busy: {details}")
            case "UNAVAILABLE" | "DEADLINE_EXCEEDED" | "CANCELLED":
                return _UnreachableError(f"cannot reach the model server at {address}: {details}")
            case "UNAUTHENTICATED":
                return RunError(refusal)
        return RequestRefusedError(refusal)
