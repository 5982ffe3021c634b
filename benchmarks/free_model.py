"""Writes two SavedModels that cost next to nothing and play at random, one for each signature.

python -m benchmarks.free_model FOLDER
"""

import sys
from pathlib import Path

import tensorflow as tf

from diplo_gen import publish_version
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS


def serving_default(inputs):
    return {"logits": tf.zeros_like(inputs["candidates"], tf.float32)}


def sample_orders(inputs):
    starts, sizes = (tf.cast(inputs[name], tf.int32) for name in ("step_starts", "step_sizes"))
    drawn = tf.cast(inputs["uniforms"] * tf.cast(sizes, tf.float32)[:, None], tf.int32)
    # In winter the nth step takes the first option of the power's nth province.
    provinces = tf.cast(inputs["option_provinces"], tf.int32)
    ranks = tf.cumsum(tf.cast(provinces != tf.roll(provinces, 1, 1), tf.int32), axis=1)
    wanted = tf.gather(ranks, starts, batch_dims=1) + tf.range(tf.shape(starts)[2])
    found = tf.searchsorted(ranks, tf.reshape(wanted, [tf.shape(ranks)[0], -1]))
    in_winter = tf.clip_by_value(tf.reshape(found, tf.shape(starts)) - starts, 0, sizes - 1)
    choices = tf.where((inputs["builds_due"] != 0)[:, None, :, None], in_winter[:, None], drawn)
    return {"choices": choices, "log_probs": -inputs["uniforms"]}


def write(base_path: Path, signature, answer) -> None:
    specs = {name: tf.TensorSpec(it.shape, it.dtype, name) for name, it in signature.inputs.items()}

    @tf.function(input_signature=[specs], autograph=False)
    def predict(inputs):
        return answer(inputs) | {"values": tf.cast(inputs["builds_due"], tf.float32)}

    with publish_version(base_path / signature.name, 1) as folder:
        tf.saved_model.save(tf.Module(), folder, {signature.name: predict})


if __name__ == "__main__":
    write(Path(sys.argv[1]), NATIVE_SIGNATURE, serving_default)
    write(Path(sys.argv[1]), SAMPLE_ORDERS, sample_orders)
