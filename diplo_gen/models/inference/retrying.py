"""The connection to a model server, in either protocol: its retries, errors and token."""

import asyncio
import contextlib
import logging
import math
import random
import re
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import grpc

from diplo_gen.base.access import find_token
from diplo_gen.base.dialling import PrivateAddress, Route
from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.ports import CHANNEL_OPTIONS
from diplo_gen.models.inference.backend import (
    Endpoint,
    NoModelError,
    RequestRefusedError,
    TooLargeError,
)

log = logging.getLogger(__name__)
Stubs = TypeVar("Stubs")
Sent = TypeVar("Sent")
Got = TypeVar("Got")
Method = Callable[[Stubs], "grpc.aio.UnaryUnaryMultiCallable[Sent, Got]"]

OUTAGE_PATIENCE = 3600.0  # seconds that a server may be away
CALL_DEADLINE = 60.0  # of a call that runs the model
QUICK_DEADLINE = 4.0  # of the other calls
SILENCE_SECONDS = 5.0  # after which a call's connection is tested
# Retries are this client's own, and gRPC's would only add work to each call.
_OPTIONS = *CHANNEL_OPTIONS, ("grpc.enable_retries", 0)
_QUIET_SECONDS = 0.5
_QUIET_SECONDS_IF_BUSY = 30.0
_SECONDS_BETWEEN_WARNINGS = 60.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.02, 0.5
# Servers give these causes under codes that also mean other things.
_TOO_LARGE = re.compile("larger than max|batch-size must be <=|OOM|out of memory")
_QUEUE_FULL = re.compile("queue.* full|maximum queue size")
_NOT_LOADED = re.compile("Request for unknown model|^Model .* is not ready yet")
_jitter = random.SystemRandom()  # The caller's own `random` is left as it was seeded.


class _UnreachableError(RunError):
    pass


class _NoRoomError(RunError):
    pass


class RetryingChannel(Generic[Stubs]):
    """Owns one gRPC channel, and the stubs that `make_stubs` makes on it.

    If it `waits`, a call is tried again while the server is away or busy, or has not loaded the
    version, and `problem` then says which. A connection that goes silent is tested with
    `quick_call`, a method and its request, and dialled again if that gets no reply either.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        waits: bool,
        make_stubs: Callable[[grpc.aio.Channel], Stubs],
        quick_call: "tuple[Method[Stubs, Any, Any], object]",
    ) -> None:
        self._endpoint, self._waits = endpoint, waits
        self._make_stubs, self._quick_call = make_stubs, quick_call
        self.problem = ""
        self._route = Route(endpoint.address)
        # The shared token goes only to a server that asks for it. TensorFlow Serving never does.
        secret = endpoint.address.secret if isinstance(endpoint.address, PrivateAddress) else None
        self._authorization = self._route.authorization(secret)
        self._test: asyncio.Task[None] | None = None
        self._next_warning = 0.0
        self._dial()

    async def close(self) -> None:
        if self._test:
            self._test.cancel()
        await self._channel.close()

    async def call(self, method: "Method[Stubs, Sent, Got]", request: Sent, deadline: float) -> Got:
        """Raises NoModelError, RequestRefusedError, or another RunError if the server is away."""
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

    def _dial(self) -> None:
        self._channel = self._route.open_async(_OPTIONS)
        self._stubs = self._make_stubs(self._channel)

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

    async def _call_once(
        self, method: "Method[Stubs, Sent, Got]", request: Sent, deadline: float
    ) -> Got:
        channel, authorization = self._channel, self._authorization
        timer = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self._start_test)
        try:
            return await method(self._stubs)(request, timeout=deadline, metadata=authorization)
        except grpc.aio.AioRpcError as error:
            is_asked = error.code() == grpc.StatusCode.UNAUTHENTICATED and not authorization
            if is_asked and self._take_token():
                return await self._call_once(method, request, deadline)
            # A missed deadline does not close a connection, and the server refuses frequent pings.
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED and channel is self._channel:
                self._dial()
                await channel.close()
            raise self._explain(error) from None
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if channel is self._channel or (task and task.cancelling()):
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
            with contextlib.suppress(RunError):
                await self._call_once(*self._quick_call, QUICK_DEADLINE)

        if self._test is None or self._test.done():
            self._test = asyncio.create_task(test())

    def _explain(self, error: grpc.aio.AioRpcError) -> RunError:
        address, name, version, _ = self._endpoint
        code = error.code().name
        details = " ".join((error.details() or "").split())
        refusal = f"the server at {address} refused the request ({code}): {details}"
        match code:
            case _ if code == "NOT_FOUND" or _NOT_LOADED.search(details):
                pin = "" if version is None else f" of version {version}"
                return NoModelError(f"the server at {address} has no model {name!r}{pin}")
            case "INVALID_ARGUMENT" | "RESOURCE_EXHAUSTED" if _TOO_LARGE.search(details):
                return TooLargeError(refusal)
            case _ if code == "RESOURCE_EXHAUSTED" or _QUEUE_FULL.search(details):
                return _NoRoomError(f"the model server at {address} is busy: {details}")
            case "UNAVAILABLE" | "DEADLINE_EXCEEDED" | "CANCELLED":
                return _UnreachableError(f"cannot reach the model server at {address}: {details}")
            case "UNAUTHENTICATED":
                return RunError(refusal)
        return RequestRefusedError(refusal)
