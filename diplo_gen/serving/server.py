"""The gRPC server, and the loop that polls for new versions."""

import functools
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message

from diplo_gen.processes import count_cores
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.listening import EXCLUSIVE_PORT, listen
from diplo_gen.serving.api import ServingApi
from diplo_gen.serving.models import ServedModel
from diplo_gen.serving.saved_model import SavedModelRuntime
from diplo_gen.serving.status import StatusError


@dataclass(frozen=True)
class ServerSettings:
    models: Mapping[str, Path]  # base paths by name
    host: str = "127.0.0.1"
    port: int = 8500
    poll_seconds: float = 1.0  # 0 polls once
    nb_op_threads: int = 0
    all_versions: Collection[str] = ()
    replies_as_content: bool = False


class ModelServer:
    """As in TensorFlow Serving, the port opens only when every model has loaded."""

    def __init__(self, settings: ServerSettings) -> None:
        load = functools.partial(SavedModelRuntime, nb_threads=settings.nb_op_threads)
        self._models = [
            ServedModel(name, path, load, name in settings.all_versions)
            for name, path in settings.models.items()
        ]
        self._poll_seconds = settings.poll_seconds
        api = ServingApi(self._models, settings.replies_as_content)
        options = [EXCLUSIVE_PORT, ("grpc.max_receive_message_length", 2**31 - 1)]
        self._server = grpc.server(
            ThreadPoolExecutor(4 * count_cores()), _handlers(api), None, options
        )
        self.port = listen(self._server, settings.host, settings.port)
        self._server.start()

    def serve_until(self, stop: threading.Event) -> None:
        try:
            while not stop.wait(self._poll_seconds or None):
                for model in self._models:
                    model.poll()
        finally:
            self._server.stop(grace=2).wait()


def _handlers(api: ServingApi) -> list[grpc.GenericRpcHandler]:
    services = {
        "PredictionService": {
            "Predict": _unary(api.predict, pb.PredictRequest),
            "GetModelMetadata": _unary(api.get_model_metadata, pb.GetModelMetadataRequest),
        },
        "ModelService": {"GetModelStatus": _unary(api.get_model_status, pb.GetModelStatusRequest)},
    }
    return [
        grpc.method_handlers_generic_handler(f"tensorflow.serving.{name}", methods)
        for name, methods in services.items()
    ]


def _unary(method: Callable[[Any], Message], request_type: type[Message]) -> Any:
    def handle(request: Message, context: grpc.ServicerContext) -> bytes:
        try:
            return method(request).SerializeToString()
        except StatusError as error:
            context.abort(error.code, str(error))

    return grpc.unary_unary_rpc_method_handler(handle, request_type.FromString)
