"""Writes a network as version folders that TensorFlow Serving loads, and reads one back."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from diplo_gen.base.errors import InputError
from diplo_gen.engine.features import model_inputs, sampling_inputs
from diplo_gen.engine.game import Game
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
from diplo_gen.models.kernel.weights import Declared, StoredWeights, write_weights
from diplo_gen.models.model_folders import (
    KERNEL_FILE,
    literal_path,
    read_files,
    staged_version,
    stamp_of,
    write_files,
)
from diplo_gen.models.network.decoder import answer, is_joint
from diplo_gen.models.network.network import JointNetwork, Network, is_ours, kernel_weights

_VARIABLES = "variables/variables"
_DECLARATIONS = "diplo_gen_declarations"  # an attribute that no user's network will have
_DECLARED = {
    "gamma": tf.float32,
    "reward_id": tf.int32,
    "penalty_per_phase": tf.float32,
    "digest": tf.int64,
}


class ValueMeaning(NamedTuple):
    """What a network's values predict. Each field becomes an output of that name."""

    gamma: float
    reward_id: int
    penalty_per_phase: float


class Exporter:
    """Traces the graph once. Later exports write only the variables anew.

    What a version declares is in variables too, so that all of a run's versions share one graph.
    """

    def __init__(self, network: Any) -> None:
        self._network = network
        self._signature = SAMPLE_ORDERS if is_joint(network) else NATIVE_SIGNATURE
        self._graph_files: dict[Path, bytes] = {}
        self._digested = network.variables
        self._declared = {
            name: tf.Variable(0, dtype=dtype, trainable=False) for name, dtype in _DECLARED.items()
        }
        setattr(network, _DECLARATIONS, self._declared)

    def export(self, target: Path, meaning: ValueMeaning, writer: str | None = None) -> Path:
        """Only that `writer` may prune it."""
        declared = Declared(*meaning, self._digest())
        for name, number in declared._asdict().items():
            self._declared[name].assign(number)
        with staged_version(target, writer) as folder:
            if self._graph_files:
                write_files(folder, self._graph_files)
                tf.train.Checkpoint(self._network).write(str(folder / _VARIABLES))
            else:
                self._write_whole(folder)
            if is_ours(self._network):
                weights = kernel_weights(self._network)
                stored = StoredWeights(weights, declared, stamp_of(folder))
                write_weights(folder / KERNEL_FILE, stored)
        return target

    def _digest(self) -> int:
        """Of the weights and the temperature. It is never negative."""
        digest = hashlib.sha256()
        for variable in self._digested:
            digest.update(variable.numpy().tobytes())
        return int.from_bytes(digest.digest()[:8]) >> 1

    def _write_whole(self, folder: Path) -> None:
        specs = [
            tf.TensorSpec(it.shape, it.dtype, name) for name, it in self._signature.inputs.items()
        ]

        def predict(*tensors: Any) -> dict[str, Any]:
            outputs = answer(self._network, dict(zip(self._signature.inputs, tensors, strict=True)))
            rows = tf.shape(outputs["values"])[:1]
            return outputs | {name: tf.fill(rows, it) for name, it in self._declared.items()}

        signature = tf.function(predict, input_signature=specs, autograph=False)
        tf.saved_model.save(self._network, str(folder), {self._signature.name: signature})
        (folder / "fingerprint.pb").unlink(missing_ok=True)  # It would not fit later variables.
        self._write_warmup_request(folder)
        files = read_files(folder)
        self._graph_files = {name: files[name] for name in files if name.parent.name != "variables"}

    def _write_warmup_request(self, folder: Path) -> None:
        entry = prediction_log_pb2.PredictionLog()
        request = entry.predict_log.request
        request.model_spec.signature_name = self._signature.name
        inputs = (sampling_inputs if is_joint(self._network) else model_inputs)([Game()])
        for name, array in inputs.items():
            request.inputs[name].CopyFrom(tf.make_tensor_proto(array))
        (folder / "assets.extra").mkdir()
        with tf.io.TFRecordWriter(
            str(folder / "assets.extra/tf_serving_warmup_requests")
        ) as writer:
            writer.write(entry.SerializeToString())


def read_network(folder: Path) -> Network:
    """From a version folder of either bundled network, of any size."""
    try:
        with literal_path(folder) as path:
            shapes = dict(tf.train.list_variables(str(path / _VARIABLES)))
        names = {key.split("/")[1]: shapes[key] for key in shapes if key.startswith("weights/")}
        kind = JointNetwork if "relations" in names else Network
        all_blocks, outlook_blocks = (
            sum(name.startswith(part) for name in names) for part in ("own_", "own_outlook_")
        )
        network = kind(0, names["planes"][1], all_blocks - outlook_blocks, outlook_blocks)
    except (KeyError, IndexError, ValueError, tf.errors.OpError):
        raise InputError(f"{folder} is not a version of the bundled network") from None
    read_variables(network, folder)
    return network


def read_meaning(folder: Path) -> ValueMeaning:
    """From a version that `Exporter` wrote."""
    try:
        with literal_path(folder) as path:
            reader = tf.train.load_checkpoint(str(path / _VARIABLES))
            keys = (
                f"{_DECLARATIONS}/{it}/.ATTRIBUTES/VARIABLE_VALUE" for it in ValueMeaning._fields
            )
            return ValueMeaning(*(reader.get_tensor(key).item() for key in keys))
    except (ValueError, tf.errors.OpError):
        raise InputError(f"{folder} does not say what its values mean") from None


def read_variables(network: Any, folder: Path) -> None:
    try:
        with literal_path(folder) as path:
            status = tf.train.Checkpoint(network).read(str(path / _VARIABLES))
            status.expect_partial().assert_existing_objects_matched()
    except (AssertionError, ValueError, tf.errors.OpError):
        raise InputError(
            f"{folder} does not have the variables of a {type(network).__name__}"
        ) from None
