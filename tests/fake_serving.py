"""A model server made of the official TensorFlow Serving stubs, with a model that costs nothing."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE


def simple_model(inputs):
    """Exact, so that the batch size cannot change a draw."""
    centers = inputs["board_state"][:, :, 27:34].sum(axis=1)
    logits = np.sin(inputs["candidates"] + inputs["phase"][:, 2:])
    return {"logits": 2 * logits.astype(np.float32), "values": (centers / 4 + 1).astype(np.float32)}


class FakeServing(
    prediction_service_pb2_grpc.PredictionServiceServicer,
    model_service_pb2_grpc.ModelServiceServicer,
):
    def __init__(self):
        self.versions = {"player": 1}
        self.signature = NATIVE_SIGNATURE
        self.model = simple_model
        self.typed_fields = False
        self.batches = []  # the model's name and the number of rows
        self.refusals = iter(())  # status codes for the next Predict calls
        self.excuse = "not now"
        self.most_rows = 1000
        self.port = 0

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        self._server = grpc.server(ThreadPoolExecutor(4))
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, self._server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(self, self._server)
        self.port = self._server.add_insecure_port(self.address)
        self._server.start()

    def stop(self):
        self._server.stop(0).wait()

    def _version(self, request, context):
        if request.model_spec.name not in self.versions:
            context.abort(grpc.StatusCode.NOT_FOUND, "Servable not found")
        version = self.versions[request.model_spec.name]
        if request.model_spec.HasField("version") and request.model_spec.version.value != version:
            context.abort(grpc.StatusCode.NOT_FOUND, "Servable not found")
        return version

    def GetModelStatus(self, request, context):  # noqa: N802
        response = get_model_status_pb2.GetModelStatusResponse()
        response.model_version_status.add(
            version=self._version(request, context), state="AVAILABLE"
        )
        return response

    def GetModelMetadata(self, request, context):  # noqa: N802
        signatures = get_model_metadata_pb2.SignatureDefMap()
        own = signatures.signature_def[self.signature.name]
        for infos, specs in (
            (own.inputs, self.signature.inputs),
            (own.outputs, self.signature.outputs),
        ):
            for name, spec in specs.items():
                infos[name].dtype = tf.as_dtype(spec.dtype).as_datatype_enum
                infos[name].tensor_shape.CopyFrom(tf.TensorShape(spec.shape).as_proto())
        response = get_model_metadata_pb2.GetModelMetadataResponse()
        response.model_spec.version.value = self._version(request, context)
        response.metadata["signature_def"].Pack(signatures)
        return response

    def Predict(self, request, context):  # noqa: N802
        if code := next(self.refusals, None):
            context.abort(code, self.excuse)
        version = self._version(request, context)
        if (request.model_spec.signature_name or "serving_default") != self.signature.name:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "Serving signature key not found.")
        response = predict_pb2.PredictResponse()
        response.model_spec.version.value = version
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        nb_rows = len(next(iter(inputs.values())))
        if nb_rows > self.most_rows:
            excuse = f"Task size {nb_rows} is larger than maximum input batch size {self.most_rows}"
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, excuse)
        self.batches.append((request.model_spec.name, nb_rows))
        for name, array in self.model(inputs).items():
            tensor = response.outputs[name]
            tensor.CopyFrom(tf.make_tensor_proto(array))
            if self.typed_fields and tensor.tensor_content:
                tensor.ClearField("tensor_content")
                tensor.float_val.extend(array.ravel().tolist())
        return response


@contextlib.contextmanager
def fake_serving(fake=None):
    fake = fake or FakeServing()
    fake.start()
    try:
        yield fake
    finally:
        fake.stop()
