"""Writes a network as version folders that TensorFlow Serving loads, and reads one back."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from diplo_gen.config.errors import InputError
from diplo_gen.config.files import sync_tree
from diplo_gen.engine.features import model_inputs
from diplo_gen.engine.game import Game
from diplo_gen.inference.native import NATIVE_SIGNATURE
from diplo_gen.model.network import Network

BUNDLED_WEIGHTS = Path(__file__).with_name("bundled.npz")

_INPUT_SPECS = {
    name: tf.TensorSpec(spec.shape, spec.dtype, name)
    for name, spec in NATIVE_SIGNATURE.inputs.items()
}
_STAGING = ".export-"
_VARIABLES = "variables/variables"


class Exporter:
    """Traces the graph once. Later exports write only the variables anew."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._graph_files: dict[Path, bytes] = {}

    def export(self, target: Path) -> Path:
        """The folder appears whole or not at all: a server polls for it, and checks nothing."""
        if target.exists():
            raise InputError(f"{target} exists; a version is never written twice")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=target.parent) as staging:
            folder = Path(staging, "model")
            if self._graph_files:
                self._write_again(folder)
            else:
                self._write_first(folder)
            sync_tree(folder)
            folder.rename(target)
        return target

    def _write_first(self, folder: Path) -> None:
        def predict(*tensors: Any) -> dict[str, Any]:
            return self._network.serve(dict(zip(_INPUT_SPECS, tensors, strict=True)))

        signature = tf.function(predict, input_signature=[*_INPUT_SPECS.values()], autograph=False)
        tf.saved_model.save(self._network, str(folder), {NATIVE_SIGNATURE.name: signature})
        (folder / "fingerprint.pb").unlink(missing_ok=True)  # It would not fit later variables.
        _write_warmup_request(folder)
        self._graph_files = {
            file.relative_to(folder): file.read_bytes()
            for file in folder.rglob("*")
            if file.is_file() and file.parent.name != "variables"
        }

    def _write_again(self, folder: Path) -> None:
        for name, content in self._graph_files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        tf.train.Checkpoint(self._network).write(str(folder / _VARIABLES))


def discard_version(folder: Path) -> None:
    """Takes it from a server's sight at once, so that half a version is never loaded."""
    with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder.parent) as bin_folder:
        shutil.move(folder, bin_folder)


def clear_staging(base_path: Path) -> None:
    """Removes what a writer that was killed has left."""
    for folder in base_path.glob(f"{_STAGING}*"):
        shutil.rmtree(folder)


def export_bundled(base_path: Path) -> Path:
    return Exporter(bundled_network()).export(base_path / "1")


def bundled_network() -> Network:
    network = Network()
    with np.load(BUNDLED_WEIGHTS) as arrays:
        for name, variable in network.variables_by_name().items():
            variable.assign(arrays[name])
    return network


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
