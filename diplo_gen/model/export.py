"""Writes a network as a version folder that TensorFlow Serving loads."""

import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from diplo_gen.config.errors import InputError
from diplo_gen.engine.features import model_inputs
from diplo_gen.engine.game import Game
from diplo_gen.inference.native import NATIVE_SIGNATURE
from diplo_gen.model.network import Network


def export_version(network: Network, base_path: Path, version: int) -> Path:
    """The folder appears whole or not at all: a server polls for it, and checks nothing."""
    target = base_path / str(version)
    if target.exists():
        raise InputError(f"{target} exists; a version is never written twice")
    specs = [
        tf.TensorSpec(spec.shape, spec.dtype, name)
        for name, spec in NATIVE_SIGNATURE.inputs.items()
    ]

    def predict(*tensors: Any) -> dict[str, Any]:
        return network(dict(zip(NATIVE_SIGNATURE.inputs, tensors, strict=True)))

    signature = tf.function(predict, input_signature=specs, autograph=False)
    base_path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=base_path) as staging:
        folder = Path(staging, "model")
        tf.saved_model.save(network, str(folder), {NATIVE_SIGNATURE.name: signature})
        _write_warmup_request(folder)
        folder.rename(target)
    return target


def _write_warmup_request(folder: Path) -> None:
    entry = prediction_log_pb2.PredictionLog()
    request = entry.predict_log.request
    request.model_spec.signature_name = NATIVE_SIGNATURE.name
    for name, array in model_inputs([Game()]).items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
        writer.write(entry.SerializeToString())
