"""A model server for tests that are not about the protocol, and need not load TensorFlow."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from diplo_gen import make_ndarray, make_tensor_proto
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
from diplo_gen.protos import serving_pb2 as pb
from tests.drawing_model import drawing_model


class LightServing:
    signature = NATIVE_SIGNATURE
    nb_loaded = 1  # of its newest versions

    def __init__(self):
        self.version, self.nb_batches = 1, 0
        self.failed, self.nb_listed, self.scale = set(), 0, 1
        self.may_answer, self.is_stuck = threading.Event(), threading.Event()
        self.may_answer.set()

    def has(self, version):
        return 0 <= self.version - version < self.nb_loaded

    def status(self, data, context):
        """As TensorFlow Serving does, it lists every version that it has ever had."""
        spec = pb.GetModelStatusRequest.FromString(data).model_spec
        numbers = [spec.version.value] if spec.HasField("version") else range(1, self.version + 1)
        reply = pb.GetModelStatusResponse()
        for number in numbers:
            if number <= self.version or number in self.failed:
                state = "AVAILABLE" if self.has(number) else "END"
                status = reply.model_version_status.add(version=number, state=state).status
                if number in self.failed:
                    status.error_code, status.error_message = 15, "the file is torn"
        self.nb_listed += len(reply.model_version_status)
        return reply

    def metadata(self, data, context):
        signatures, reply = pb.SignatureDefMap(), pb.GetModelMetadataResponse()
        own, wanted = signatures.signature_def[self.signature.name], self.signature
        for infos, specs in ((own.inputs, wanted.inputs), (own.outputs, wanted.outputs)):
            for name, spec in specs.items():
                infos[name].dtype = make_tensor_proto(np.zeros(1, spec.dtype)).dtype
                infos[name].tensor_shape.unknown_rank = True
        reply.metadata["signature_def"].Pack(signatures)
        reply.model_spec.version.value = self.version
        return reply

    def answer(self, inputs):
        """In whole numbers, so that the batch size cannot change a draw."""
        logits = make_ndarray(inputs["candidates"]) % 5 * self.scale
        return {"logits": np.float32(logits), "values": np.ones((len(logits), 7), np.float32)}

    def predict(self, data, context):
        if not self.may_answer.is_set():
            self.is_stuck.set()
            self.may_answer.wait(100)
        request = pb.PredictRequest.FromString(data)
        if not self.has(request.model_spec.version.value):
            context.abort(grpc.StatusCode.NOT_FOUND, "Servable not found")
        outputs = self.answer(request.inputs)
        self.nb_batches += 1
        reply = pb.PredictResponse(
            outputs={name: make_tensor_proto(own) for name, own in outputs.items()}
        )
        reply.model_spec.version.value = request.model_spec.version.value
        return reply


class DrawingServing(LightServing):
    """With the signature of the default model."""

    signature = SAMPLE_ORDERS

    def answer(self, inputs):
        outputs = drawing_model({name: make_ndarray(tensor) for name, tensor in inputs.items()})
        return outputs | {"log_probs": outputs["log_probs"] * np.float32(self.scale)}


@contextlib.contextmanager
def light_serving(model=None):
    model, server = model or LightServing(), grpc.server(ThreadPoolExecutor(2))
    services = {
        "ModelService": {"GetModelStatus": model.status},
        "PredictionService": {"GetModelMetadata": model.metadata, "Predict": model.predict},
    }
    for service, methods in services.items():
        handlers = {
            name: grpc.unary_unary_rpc_method_handler(method, None, lambda m: m.SerializeToString())
            for name, method in methods.items()
        }
        handler = grpc.method_handlers_generic_handler(f"tensorflow.serving.{service}", handlers)
        server.add_generic_rpc_handlers([handler])
    model.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield model
    finally:
        server.stop(0).wait()
