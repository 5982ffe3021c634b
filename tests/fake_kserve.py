"""`FakeServing` in the Open Inference Protocol, with the habits of that protocol's servers."""

import struct
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from diplo_gen.protos import open_inference_pb2 as pb
from tests.fake_serving import FakeServing

_FIELDS = {"FP32": "floats", "INT32": "ints", "INT64": "longs", "BYTES": "strings"}


def datatype_of(dtype):
    return "BYTES" if dtype in ("string", "object") else dtype.upper().replace("FLOAT", "FP")


def _read(tensor, raw):
    if tensor.datatype != "BYTES":
        return np.frombuffer(raw, tensor.datatype.lower().replace("fp", "float"))
    texts = []
    while raw:
        (length,) = struct.unpack_from("<I", raw)
        texts.append(raw[4 : 4 + length])
        raw = raw[4 + length :]
    return np.array(texts, object)


class FakeKServe(FakeServing):
    def __init__(self):
        super().__init__()
        self.lists_versions = self.names_version = self.heeds_version = self.reports_batch = True
        self.wants_columns = False  # [B, 1] in place of [B]
        self.credentials = self.token = None
        self.edit_reply = lambda reply: None

    @property
    def address(self):
        return f"kserve{'+tls' if self.credentials else ''}://127.0.0.1:{self.port}"

    def start(self):
        methods = {
            "ModelReady": (self._ready, pb.ModelQuery),
            "ModelMetadata": (self._metadata, pb.ModelQuery),
            "ModelInfer": (self._infer, pb.InferRequest),
        }
        handlers = {
            name: grpc.unary_unary_rpc_method_handler(
                method, request.FromString, lambda reply: reply.SerializeToString()
            )
            for name, (method, request) in methods.items()
        }
        service = grpc.method_handlers_generic_handler("inference.GRPCInferenceService", handlers)
        self._server = grpc.server(ThreadPoolExecutor(4), [service])
        place = f"127.0.0.1:{self.port}"
        if self.credentials:
            self.port = self._server.add_secure_port(place, self.credentials)
        else:
            self.port = self._server.add_insecure_port(place)
        self._server.start()

    def _find(self, name, version, context):
        offered = dict(context.invocation_metadata()).get("authorization")
        if self.token and offered != f"Bearer {self.token}":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "no token")
        loaded = str(self.versions.get(name, ""))
        if not loaded or (self.heeds_version and version not in ("", loaded)):
            context.abort(grpc.StatusCode.NOT_FOUND, "no such model")
        return loaded

    def _ready(self, query, context):
        return pb.Readiness(ready=bool(self._find(query.name, query.version, context)))

    def _metadata(self, query, context):
        version = self._find(query.name, query.version, context)
        reply = pb.ModelMetadata(versions=[version] * self.lists_versions)
        for tensors, specs in (
            (reply.inputs, self.signature.inputs),
            (reply.outputs, self.signature.outputs),
        ):
            for name, spec in specs.items():
                shape = [size or -1 for size in spec.shape]
                shape += [1] * (self.wants_columns and len(shape) == 1)
                shape = shape if self.reports_batch else shape[1:]
                tensors.add(name=name, datatype=datatype_of(spec.dtype), shape=shape)
        return reply

    def _infer(self, request, context):
        if code := next(self.refusals, None):
            context.abort(code, self.excuse)
        version = self._find(request.model_name, request.model_version, context)
        inputs = {}
        for tensor, raw in zip(request.inputs, request.raw_contents, strict=True):
            array = _read(tensor, raw).reshape(tensor.shape)
            if len(self.signature.inputs[tensor.name].shape) == 1:
                assert array.shape[1:] == (1,) * self.wants_columns
                array = array.ravel()
            inputs[tensor.name] = array
        nb_rows = len(array)
        if nb_rows > self.most_rows:
            excuse = f"inference request batch-size must be <= {self.most_rows} for 'player'"
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, excuse)
        self.batches.append((request.model_name, nb_rows))
        reply = pb.InferReply(model_version=version * self.names_version)
        for name, array in self.model(inputs).items():
            shape = array.shape + (1,) * (self.wants_columns and array.ndim == 1)
            tensor = reply.outputs.add(
                name=name, datatype=datatype_of(array.dtype.name), shape=shape
            )
            if self.typed_fields:
                getattr(tensor.contents, _FIELDS[tensor.datatype]).extend(array.ravel().tolist())
            elif array.dtype == object:
                texts = (struct.pack("<I", len(text)) + text for text in array.flat)
                reply.raw_contents.append(b"".join(texts))
            else:
                reply.raw_contents.append(array.tobytes())
        self.edit_reply(reply)
        return reply
