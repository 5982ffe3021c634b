"""Version folders with tiny SavedModels, which both servers load, and which cost nothing."""

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE
from diplo_gen.models.model_folders import staged_version


def write_saved_model(folder, inputs, compute):
    """`inputs` maps names to a dtype and a shape. `compute` takes them, and returns the outputs."""
    with tf.Graph().as_default() as graph:
        given = {
            name: tf.compat.v1.placeholder(tf.as_dtype(dtype), shape, name)
            for name, (dtype, shape) in inputs.items()
        }
        outputs = {name: tf.identity(output, name) for name, output in compute(**given).items()}
        signature = tf.compat.v1.saved_model.predict_signature_def(given, outputs)
    model = SavedModel()
    model.meta_graphs.add(
        meta_info_def={"tags": ["serve"]},
        graph_def=graph.as_graph_def(),
        signature_def={"serving_default": signature},
    )
    with staged_version(folder) as staging:
        staging.mkdir()
        (staging / "saved_model.pb").write_bytes(model.SerializeToString())
    return folder


def write_scaler(base_path, version, scale=None):
    """y is x times `scale`, or the version. `rows` tells each row how many were run together."""

    def compute(x):
        nb_rows = tf.shape(x, tf.int64)[0]
        return {"y": x * float(scale or version), "rows": tf.fill([nb_rows], nb_rows)}

    return write_saved_model(base_path / str(version), {"x": ("float32", (None, None))}, compute)


def write_echo(base_path, **dtypes):
    """Each input comes back as out_<name>."""
    return write_saved_model(
        base_path / "1",
        {name: (dtype, None) for name, dtype in dtypes.items()},
        lambda **inputs: {f"out_{name}": tensor for name, tensor in inputs.items()},
    )


def write_player(folder, scale=1.0, value=0.0):
    """The native signature. `scale` multiplies the logits, and each power's value is `value`."""

    def compute(candidates, builds_due, **others):
        return {
            "logits": tf.cast(candidates % 3, tf.float32) * float(scale),
            "values": tf.fill(tf.shape(builds_due), float(value)),
        }

    return write_saved_model(folder, NATIVE_SIGNATURE.inputs, compute)


def write_broken(folder):
    """A version that does not load."""
    with staged_version(folder) as staging:
        staging.mkdir()
        (staging / "saved_model.pb").write_bytes(b"torn")
    return folder
