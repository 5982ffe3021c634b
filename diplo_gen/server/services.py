"""Puts the services behind the token, on a gRPC server."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from diplo_gen.base.access import WRONG_TOKEN, Access
from diplo_gen.base.errors import InputError, RunError
from diplo_gen.data.store.positions import OffsetError
from diplo_gen.generator.prepared_run import PreparedRun
from diplo_gen.protos.environment_pb2_grpc import add_EnvironmentServicer_to_server
from diplo_gen.protos.stream_pb2_grpc import (
    add_ReplayServicer_to_server,
    add_StreamServicer_to_server,
)
from diplo_gen.server.environment_service import EnvironmentService, GameLimits
from diplo_gen.server.replay_service import ReplayService
from diplo_gen.server.state import CallRefusedError, ServerState
from diplo_gen.server.steering import Steering
from diplo_gen.server.stream_service import StreamService

Context = grpc.aio.ServicerContext[Any, Any]


def make_server(
    state: ServerState,
    run: PreparedRun,
    access: Access,
    limits: GameLimits,
    options: Sequence[tuple[str, int]],
) -> grpc.aio.Server:
    """Returns a server with the three services, which has no port yet."""
    server = grpc.aio.server(interceptors=[_Guard(state, access)], options=options)
    replay = ReplayService(state, run.sizes)
    add_ReplayServicer_to_server(replay, server)
    add_StreamServicer_to_server(StreamService(state, Steering(state, run)), server)
    environment = EnvironmentService(run, limits, state.throttle, replay)
    add_EnvironmentServicer_to_server(environment, server)
    return server


class _Guard(grpc.aio.ServerInterceptor):
    """Checks the token before a request is parsed, and turns errors into status codes."""

    def __init__(self, state: ServerState, access: Access) -> None:
        self._state = state
        self._access = access

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        if (method := await continuation(handler_call_details)) is None:
            return None

        async def answer(data: bytes, context: Context) -> Any:
            async with self._guarding(context):
                return await method.unary_unary(method.request_deserializer(data), context)

        async def answer_many(data: bytes, context: Context) -> None:
            async with self._guarding(context):
                replies = method.unary_stream(method.request_deserializer(data), context)
                async with contextlib.aclosing(replies):
                    async for reply in replies:
                        try:
                            await context.write(reply)
                        except grpc.aio.InternalError:  # The client left during the write.
                            return

        serialize = method.response_serializer
        if method.response_streaming:
            return grpc.unary_stream_rpc_method_handler(answer_many, None, serialize)
        return grpc.unary_unary_rpc_method_handler(answer, None, serialize)

    @contextlib.asynccontextmanager
    async def _guarding(self, context: Context) -> AsyncIterator[None]:
        metadata: Any = context.invocation_metadata() or ()
        if not self._access.admits(dict(metadata).get("authorization")):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, WRONG_TOKEN)
        try:
            yield
        except CallRefusedError as error:
            await context.abort(error.code, str(error))
        except OffsetError as error:
            await context.abort(grpc.StatusCode.OUT_OF_RANGE, str(error))
        except (InputError, DecodeError) as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:1000])
        except RunError as error:  # The disk is full: the server stops.
            if not self._state.failure.done():
                self._state.failure.set_exception(error)
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
