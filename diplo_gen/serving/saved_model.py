"""Runs a SavedModel as TensorFlow Serving does: in a session, by its signatures' tensor names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.serving.status import StatusError


class SavedModelRuntime:
    def __init__(self, folder: Path, nb_threads: int) -> None:
        """`nb_threads` is for one operation: 0 means one a core."""
        config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=nb_threads)
        config.gpu_options.allow_growth = True
        if nb_threads == 1:
            # Each request runs in the thread that brought it.
            config.inter_op_parallelism_threads = -1
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        with self._session.graph.as_default():
            meta_graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
        self.signatures = {
            name: pb.SignatureDef.FromString(signature.SerializeToString())
            for name, signature in meta_graph.signature_def.items()
        }

    def run(
        self, signature: pb.SignatureDef, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[str]
    ) -> dict[str, NDArray[Any]]:
        feeds = {signature.inputs[name].name: array for name, array in inputs.items()}
        try:
            results = self._session.run([signature.outputs[name].name for name in outputs], feeds)
        except tf.errors.OpError as error:
            code = next(code for code in grpc.StatusCode if code.value[0] == error.error_code)
            raise StatusError(code, error.message) from None
        except ValueError as error:
            raise StatusError(grpc.StatusCode.INVALID_ARGUMENT, str(error)) from None
        return dict(zip(outputs, map(np.asarray, results), strict=True))
