"""A client's connection to `diplo-gen serve`."""

import contextlib
import json
import logging
import operator
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from diplo_gen.base.access import MAX_MESSAGE_BYTES, checked_token, find_token
from diplo_gen.base.dialling import Route
from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.ports import CHANNEL_OPTIONS
from diplo_gen.config.values import checked_address
from diplo_gen.protos.environment_pb2_grpc import EnvironmentStub
from diplo_gen.protos.stream_pb2_grpc import ReplayStub, StreamStub

log = logging.getLogger(__name__)
Request = TypeVar("Request", bound=Message)
Reply = TypeVar("Reply", bound=Message)
T = TypeVar("T")

_CALL_SECONDS = 120.0
_NOTIFY_SECONDS = 2.0
_RETRY_SECONDS = 0.1
_KEEPALIVE = (("grpc.keepalive_time_ms", 30_000), ("grpc.http2.max_pings_without_data", 0))
_AWAY = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED}


class BusyError(RunError):
    """The server has no room now, and may have later."""


class StaleGameError(InputError):
    """A game is refused, since its decisions are older than `max_policy_lag` allows."""


class LostPlaceError(InputError):
    """The server does not hold what comes after this offset or position.

    It is of another run folder, or a restored backup or a repair has replaced the items before it,
    or the disk budget has dropped those after it. To go on with what is played from now on, open
    the stream at `ReplayClient.stats()["position"]`.
    """


class LostGameError(InputError):
    """The environment does not have the game, or no longer."""


_ERRORS: dict[grpc.StatusCode, type[Exception]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InputError,
    grpc.StatusCode.OUT_OF_RANGE: LostPlaceError,
    grpc.StatusCode.UNAUTHENTICATED: InputError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: BusyError,
    grpc.StatusCode.FAILED_PRECONDITION: StaleGameError,
    grpc.StatusCode.NOT_FOUND: LostGameError,
}


class Channel:
    """Owns one gRPC channel. Any thread may call it, and each call blocks until it is answered.

    It waits `connect_timeout` seconds for a server that it has never reached, and without limit for
    one that has gone away. `close`, from any thread, ends those waits with RunError.
    """

    def __init__(
        self,
        address: str,
        token: str | None,
        tls_ca: str | os.PathLike[str] | None,
        connect_timeout: float,
        insecure: bool = False,
    ) -> None:
        self._address = checked_address(address)
        token = checked_token(token, "the argument") if token else find_token()
        route = Route(address, tls_ca)
        self._metadata = route.authorization(token, insecure)
        self._channel = route.open((*CHANNEL_OPTIONS, *_KEEPALIVE))
        self.stream = StreamStub(self._channel)
        self.replay = ReplayStub(self._channel)
        self.environment = EnvironmentStub(self._channel)
        self._connect_timeout = connect_timeout
        self._posted: set[object] = set()
        self.has_connected = False
        self.closed = threading.Event()

    def close(self) -> None:
        self.closed.set()
        self._channel.close()

    def call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Request, Reply]",
        request: Request,
        seconds: float = _CALL_SECONDS,
    ) -> Reply:
        """Calls a method of one of this channel's stubs, patiently."""
        if request.ByteSize() > MAX_MESSAGE_BYTES:
            limit = f"{MAX_MESSAGE_BYTES >> 20} MiB"
            raise InputError(f"the request is larger than the limit of {limit}")
        return self.patiently(lambda: method(request, seconds, self._metadata))

    def notify(
        self, method: "grpc.UnaryUnaryMultiCallable[Request, Reply]", request: Request
    ) -> None:
        """For what matters little: one short try, and no error."""
        with contextlib.suppress(grpc.RpcError):
            method(request, _NOTIFY_SECONDS, self._metadata)

    def post(
        self, method: "grpc.UnaryUnaryMultiCallable[Request, Reply]", request: Request
    ) -> None:
        """Starts one try, which lasts as long as the connection, and does not wait for it."""
        with contextlib.suppress(ValueError):  # The channel has just been closed.
            call = method.future(request, metadata=self._metadata)
            self._posted.add(call)  # A call that nothing refers to is cancelled.
            call.add_done_callback(self._posted.discard)

    def follow(
        self, method: "grpc.UnaryStreamMultiCallable[Request, Reply]", request: Request
    ) -> Iterator[Reply]:
        """Once, without retries: run it inside `patiently`."""
        for reply in method(request, metadata=self._metadata):
            self.has_connected = True
            yield reply

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Tries again while the server is away. A refusal raises InputError or RunError."""
        give_up_at, next_warning = time.monotonic() + self._connect_timeout, 0.0
        while not self.closed.is_set():
            try:
                result = attempt()
            except grpc.RpcError as error:
                details = " ".join((error.details() or "").split())
                if error.code() not in _AWAY:
                    kind = _ERRORS.get(error.code(), RunError)
                    raise kind(f"{self._address}: {details}") from None
                if not self.has_connected and time.monotonic() >= give_up_at:
                    raise InputError(
                        f"cannot reach diplo-gen at {self._address}: {details}"
                    ) from None
                if (
                    self.has_connected
                    and not self.closed.is_set()
                    and time.monotonic() >= next_warning
                ):
                    log.warning("waiting for diplo-gen at %s to come back", self._address)
                    next_warning = time.monotonic() + 60
                self.closed.wait(_RETRY_SECONDS)
            else:
                self.has_connected = True
                return result
        raise RunError(f"the connection to {self._address} is closed")


def checked_number(what: str, number: int | None) -> int | None:
    """Takes NumPy's integers too, as a checkpoint gives them back."""
    if number is None:
        return None
    if not hasattr(number, "__index__") or not 0 <= operator.index(number) < 2**63:
        raise InputError(f"{what} should be a whole number from 0 up, not {number!r:.60}")
    return operator.index(number)


def as_json(what: str, fields: Mapping[str, Any]) -> str:
    """NumPy's and PyTorch's scalars go as the numbers that they are, and paths as text."""

    def plain(value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value.item()

    try:
        return json.dumps(dict(fields), default=plain)
    except (TypeError, ValueError, AttributeError, RuntimeError):
        raise InputError(f"{what} should be a dict of plain values, not {fields!r:.80}") from None
