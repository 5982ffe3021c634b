"""A model server for the contract tests, and the official stubs to call any server with."""

import contextlib
import dataclasses
import io
import json
import logging
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_management_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from diplo_gen.cli.arguments import Parser
from diplo_gen.cli.model_server import read_settings
from diplo_gen.models.embedded_server.server import ModelServer
from tests.model_servers import IS_REAL, server_process

ONE = np.ones((1, 1), np.float32)


def predict_request(inputs, model="player", version=None, label=None, signature=""):
    request = predict_pb2.PredictRequest()
    request.model_spec.name, request.model_spec.signature_name = model, signature
    if version is not None:
        request.model_spec.version.value = version
    if label is not None:
        request.model_spec.version_label = label
    for name, array in inputs.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
    return request


def config_text(**models):
    """Each model is a base path, or that and more lines of its config."""
    entries = [
        f'config {{ name: "{name}" base_path: "{path}" model_platform: "tensorflow" {more} }}'
        for name, it in models.items()
        for path, more in [it if isinstance(it, tuple) else (it, "")]
    ]
    return f"model_config_list {{ {' '.join(entries)} }}"


def refusal(call, *arguments, **options):
    """The name of the status code."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value.code().name


def side_by_side(call, arguments):
    with ThreadPoolExecutor(len(arguments)) as threads:
        return list(threads.map(call, arguments))


class _WithToken(grpc.UnaryUnaryClientInterceptor):
    def __init__(self, token):
        self._metadata = [("authorization", f"Bearer {token}")] if token else []

    def intercept_unary_unary(self, continuation, details, request):
        return continuation(details._replace(metadata=self._metadata), request)


class Stubs(contextlib.AbstractContextManager):
    def __init__(self, address, rest_port=None, token=None, read_log=None):
        self.address, self.rest_port, self.read_log = address, rest_port, read_log
        channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
        self.channel = grpc.intercept_channel(channel, _WithToken(token))
        self.prediction = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)
        self.models = model_service_pb2_grpc.ModelServiceStub(self.channel)

    def __exit__(self, *exception):
        self.channel.close()

    def predict(self, inputs, **spec):
        reply = self.prediction.Predict(predict_request(inputs, **spec), 60)
        return {name: tf.make_ndarray(tensor) for name, tensor in reply.outputs.items()}

    def scale(self, **spec):
        """Which version of `write_scaler`'s model answers."""
        reply = self.prediction.Predict(predict_request({"x": ONE}, **spec), 60)
        assert tf.make_ndarray(reply.outputs["y"]).item() == reply.model_spec.version.value
        return reply.model_spec.version.value

    def metadata(self, model="player", fields=("signature_def",)):
        request = get_model_metadata_pb2.GetModelMetadataRequest(metadata_field=fields)
        request.model_spec.name = model
        signatures = get_model_metadata_pb2.SignatureDefMap()
        assert (
            self.prediction.GetModelMetadata(request, 60)
            .metadata["signature_def"]
            .Unpack(signatures)
        )
        return signatures.signature_def

    def statuses(self, model="player", version=None):
        request = get_model_status_pb2.GetModelStatusRequest()
        request.model_spec.name = model
        if version is not None:
            request.model_spec.version.value = version
        return self.models.GetModelStatus(request, 60).model_version_status

    def states(self, model="player"):
        return {it.version: it.State.Name(it.state) for it in self.statuses(model)}

    def reload(self, text):
        request = model_management_pb2.ReloadConfigRequest()
        text_format.Parse(text, request.config)
        return self.models.HandleReloadConfigRequest(request, 60)

    def fetch(self, path, data=None, **options):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.rest_port}{path}", data, **options
        )
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request, None, 60
            )
        except urllib.error.HTTPError as error:
            return error

    def rest(self, path, body=None):
        """The HTTP status and the JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with self.fetch(f"/v1/models/{path}", data) as reply:
            assert reply.headers["Content-Type"] == "application/json"
            return reply.status, json.load(reply)


def settings_of(*flags):
    return read_settings(Parser(), ["--port=0", "--rest_api_port=0", *map(str, flags)])


@contextlib.contextmanager
def embedded_server(*flags):
    """In this process. The flags' periods are whole seconds, which is too slow for tests."""
    settings = settings_of(*flags)
    settings = dataclasses.replace(
        settings,
        poll_seconds=settings.poll_seconds / 20,
        config_poll_seconds=settings.config_poll_seconds / 20,
    )
    logger = logging.getLogger("diplo_gen.models.embedded_server")
    handler = logging.StreamHandler(io.StringIO())
    stop = threading.Event()
    with contextlib.ExitStack() as stack:
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        server = ModelServer(settings)
        thread = threading.Thread(target=server.serve_until, args=[stop])
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        address = f"127.0.0.1:{server.port}"
        yield stack.enter_context(
            Stubs(address, server.rest_port, read_log=handler.stream.getvalue)
        )


@contextlib.contextmanager
def real_server(*flags):
    with (
        server_process(*flags) as server,
        Stubs(server.address, server.rest_port, read_log=lambda: server.log) as stubs,
    ):
        yield stubs


# A test that uses this one must hold for both.
model_server = real_server if IS_REAL else embedded_server
