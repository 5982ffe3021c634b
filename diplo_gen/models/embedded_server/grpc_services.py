"""The API over gRPC."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import Message
from google.protobuf.wrappers_pb2 import Int32Value, StringValue

from diplo_gen.base.access import WRONG_TOKEN, Access
from diplo_gen.models.embedded_server.api import ServingApi
from diplo_gen.models.embedded_server.runtime import Arrays
from diplo_gen.models.embedded_server.status import StatusError, not_found
from diplo_gen.models.inference.tensor_maps import parse_with_arrays
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.serving_config_pb2 import ReloadConfigRequest

_LONGEST_DEADLINE = 1e6  # seconds; gRPC gives a call without one a far longer time
_HEALTH = "grpc.health.v1.Health"


class TokenCheck(grpc.ServerInterceptor):
    """Guards every method but the health check, which says only that the port is open."""

    def __init__(self, access: Access) -> None:
        self._access = access
        # As the handler of a stream, it answers without reading the request.
        self._refusal: Any = grpc.stream_unary_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, WRONG_TOKEN)
        )

    def intercept_service(self, continuation: Any, details: grpc.HandlerCallDetails) -> Any:
        given = dict(details.invocation_metadata).get("authorization")
        is_admitted = self._access.admits(given) or details.method == f"/{_HEALTH}/Check"
        return continuation(details) if is_admitted else self._refusal


def serving_handlers(
    api: ServingApi, allows_reload: bool, nb_predict_threads: int | None
) -> list[grpc.GenericRpcHandler]:
    def predict(call: tuple[pb.PredictRequest, Arrays], context: grpc.ServicerContext) -> bytes:
        (request, arrays), seconds = call, context.time_remaining()
        has_deadline = seconds is not None and seconds < _LONGEST_DEADLINE
        deadline = time.monotonic() + seconds if has_deadline else math.inf
        with api.metrics.request(request.model_spec.name, "Predict", "GRPC"):
            return api.predict(request, deadline, arrays)

    predict_handler = _unary(partial(parse_with_arrays, pb.PredictRequest, "inputs"), predict)
    if nb_predict_threads:
        # gRPC gives the method this pool, so that the others do not queue behind it.
        threads = ThreadPoolExecutor(nb_predict_threads)
        predict_handler.unary_unary.experimental_thread_pool = threads
    prediction = {
        "Predict": predict_handler,
        "GetModelMetadata": _unary(
            pb.GetModelMetadataRequest.FromString,
            lambda request, _: api.get_model_metadata(request),
        ),
    }
    model = {
        "GetModelStatus": _unary(
            pb.GetModelStatusRequest.FromString, lambda request, _: api.get_model_status(request)
        )
    }
    if allows_reload:
        model["HandleReloadConfigRequest"] = _unary(
            ReloadConfigRequest.FromString,
            lambda request, call: api.reload_config(request, call.is_active),
        )
    return [
        grpc.method_handlers_generic_handler("tensorflow.serving.PredictionService", prediction),
        grpc.method_handlers_generic_handler("tensorflow.serving.ModelService", model),
    ]


def health_handler() -> grpc.GenericRpcHandler:
    """gRPC's health check, whose messages are on the wire a string and a number."""

    def check(service: StringValue, context: grpc.ServicerContext) -> Message:
        if service.value not in ("", "ModelService", "PredictionService"):
            raise not_found("service name unknown")
        return Int32Value(value=1)  # SERVING

    methods = {"Check": _unary(StringValue.FromString, check)}
    return grpc.method_handlers_generic_handler(_HEALTH, methods)


def _unary(
    parse: Callable[[bytes], object], method: Callable[[Any, grpc.ServicerContext], Message | bytes]
) -> Any:
    def handle(request: object, context: grpc.ServicerContext) -> bytes:
        try:
            reply = method(request, context)
        except StatusError as error:
            # Not `abort`: its traceback would hold the version until a garbage collection.
            context.set_code(error.code)
            context.set_details(str(error))
            return b""
        return reply if isinstance(reply, bytes) else reply.SerializeToString()

    return grpc.unary_unary_rpc_method_handler(handle, parse)
