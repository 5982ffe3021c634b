"""Puts the services behind the token, on a gRPC server."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import Message

from diplo_gen.base.access import WRONG_TOKEN, Access
from diplo_gen.base.errors import InputError, RunError
from diplo_gen.data.store.positions import OffsetError
from diplo_gen.generator.prepared_run import PreparedRun
from diplo_gen.protos import environment_pb2
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.codecs import bytes_to_proto
from diplo_gen.server.environment_service import EnvironmentService
from diplo_gen.server.replay_service import ReplayService
from diplo_gen.server.state import RefusalError, ServerState
from diplo_gen.server.steering import Steering
from diplo_gen.server.stream_service import StreamService

Context = grpc.aio.ServicerContext[Any, Any]


class _Authoriser:
    """Checks the token before a method runs, and turns its errors into status codes."""

    def __init__(self, state: ServerState, access: Access) -> None:
        self._state, self._access = state, access

    def unary(
        self, method: Callable[[Any], Awaitable[Message]], request_type: type[Message]
    ) -> Any:
        async def handle(data: bytes, context: Context) -> bytes:
            async with self._guard(context):
                return (await method(bytes_to_proto(data, request_type))).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(handle)

    def streaming(self, method: Callable[[Any], Any], request_type: type[Message]) -> Any:
        async def handle(data: bytes, context: Context) -> None:
            async with self._guard(context):
                replies = method(bytes_to_proto(data, request_type))
                async with contextlib.aclosing(replies):
                    async for reply in replies:
                        try:
                            await context.write(reply.SerializeToString())
                        except grpc.aio.InternalError:  # The client left during the write.
                            return

        return grpc.unary_stream_rpc_method_handler(handle)

    @contextlib.asynccontextmanager
    async def _guard(self, context: Context) -> AsyncIterator[None]:
        metadata: Any = context.invocation_metadata() or ()
        if not self._access.admits(dict(metadata).get("authorization")):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, WRONG_TOKEN)
        try:
            yield
        except RefusalError as error:
            await context.abort(error.code, str(error))
        except OffsetError as error:
            await context.abort(grpc.StatusCode.OUT_OF_RANGE, str(error))
        except InputError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:1000])
        except RunError as error:  # The disk is full: the server stops.
            if not self._state.failure.done():
                self._state.failure.set_exception(error)
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))


def make_handlers(
    state: ServerState, run: PreparedRun, access: Access, environment: EnvironmentService
) -> list[grpc.GenericRpcHandler]:
    guarded, stream, replay = (
        _Authoriser(state, access),
        StreamService(state),
        ReplayService(state, run.sizes),
    )
    services = {
        "diplo_gen.Stream": {
            "Read": guarded.streaming(stream.read, pb.ReadRequest),
            "Commit": guarded.unary(stream.commit, pb.CommitRequest),
            "Progress": guarded.unary(stream.progress, pb.ProgressRequest),
            "FindOvershoot": guarded.unary(stream.find_overshoot, pb.OvershootRequest),
            "NewVersion": guarded.unary(stream.new_version, pb.NewVersionRequest),
            "SetHparams": guarded.unary(Steering(state, run).set_hparams, pb.SetHparamsRequest),
            "LogMetrics": guarded.unary(stream.log_metrics, pb.MetricsRequest),
            "FindQuota": guarded.unary(stream.find_quota, pb.QuotaRequest),
            "DropConsumer": guarded.unary(stream.drop_consumer, pb.DropConsumerRequest),
        },
        "diplo_gen.Replay": {
            "Stats": guarded.unary(replay.stats, pb.Window),
            "Settings": guarded.unary(replay.settings, pb.SettingsRequest),
            "FindPosition": guarded.unary(replay.find_position, pb.PositionRequest),
            "Save": guarded.unary(replay.save, pb.SaveRequest),
            "SampleStretches": guarded.streaming(replay.sample_stretches, pb.StretchRequest),
            "UpdatePriorities": guarded.unary(replay.update_priorities, pb.PrioritiesRequest),
            "Sample": guarded.streaming(replay.sample, pb.SampleRequest),
        },
        "diplo_gen.Environment": {
            "Settings": guarded.unary(replay.settings, pb.SettingsRequest),
            "Open": guarded.unary(environment.open, environment_pb2.OpenRequest),
            "Observe": guarded.unary(environment.observe, environment_pb2.GameHandle),
            "GiveOrders": guarded.unary(environment.give_orders, environment_pb2.OrdersRequest),
            "Close": guarded.unary(environment.close, environment_pb2.GameHandle),
        },
    }
    return [grpc.method_handlers_generic_handler(name, own) for name, own in services.items()]
