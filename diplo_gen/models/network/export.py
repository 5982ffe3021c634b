"""Writes a network as version folders that TensorFlow Serving loads, and reads one back."""

from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from diplo_gen.base.errors import InputError
from diplo_gen.engine.features import model_inputs
from diplo_gen.engine.game import Game
from diplo_gen.models.embedded_server.model_folders import read_files, staged_version, write_files
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE
from diplo_gen.models.network.network import Network

_INPUT_SPECS = {
    name: tf.TensorSpec(spec.shape, spec.dtype, name)
    for name, spec in NATIVE_SIGNATURE.inputs.items()
}
_VARIABLES = "variables/variables"


class Exporter:
    """Traces the graph once. Later exports write only the variables anew."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._graph_files: dict[Path, bytes] = {}

    def export(self, target: Path) -> Path:
        with staged_version(target) as folder:
            if self._graph_files:
                write_files(folder, self._graph_files)
                tf.train.Checkpoint(self._network).write(str(folder / _VARIABLES))
            else:
                self._write_first(folder)
        return target

    def _write_first(self, folder: Path) -> None:
        def predict(*tensors: Any) -> dict[str, Any]:
            return self._network.serve(dict(zip(_INPUT_SPECS, tensors, strict=True)))

        signature = tf.function(predict, input_signature=[*_INPUT_SPECS.values()], autograph=False)
        tf.saved_model.save(self._network, str(folder), {NATIVE_SIGNATURE.name: signature})
        (folder / "fingerprint.pb").unlink(missing_ok=True)  # It would not fit later variables.
        _write_warmup_request(folder)
        files = read_files(folder)
        self._graph_files = {name: files[name] for name in files if name.parent.name != "variables"}


def read_network(folder: Path) -> Network:
    """From a version folder that `Exporter` wrote."""
    network = Network()
    try:
        status = tf.train.Checkpoint(network).read(str(folder / _VARIABLES))
        status.expect_partial().assert_existing_objects_matched()
    except (AssertionError, ValueError, tf.errors.OpError):
        raise InputError(f"{folder} is not a version of the bundled network") from None
    return network


def _write_warmup_request(folder: Path) -> None:
    entry = prediction_log_pb2.PredictionLog()
    request = entry.predict_log.request
    request.model_spec.signature_name = NATIVE_SIGNATURE.name
    for name, array in model_inputs([Game()]).items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
        writer.write(entry.SerializeToString())
