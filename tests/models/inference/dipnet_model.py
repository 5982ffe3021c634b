"""A small SavedModel with DipNet's signatures. Its answers show what it was sent."""

import tensorflow as tf

from diplo_gen.models.inference.dipnet_adapter import BEAM_SIGNATURE, SAMPLING_SIGNATURE

BEAM_LOG_PROBS = [-1.0, -2.0] + [-30.0] * 8


def _choose(inputs, shift):
    """At each step, the candidate with the highest of some arbitrary scores."""
    candidates = tf.reshape(inputs["candidates"], [tf.shape(inputs["candidates"])[0], -1, 240])
    scores = tf.where(candidates > 0, (candidates * 37 + shift * 11) % 101, -1)
    return tf.gather(candidates, tf.argmax(scores, axis=2), batch_dims=2)


def _assess(inputs):
    has_seed = tf.cast(inputs["player_seed"] > 0, tf.float32)
    value = inputs["temperature"] + 10 * inputs["noise"] + 100 * inputs["dropout_rate"]
    draw_prob = tf.cast(inputs["current_power"], tf.float32) / 8
    return {"002_draw_prob": draw_prob, "003_state_value": value + 1000 * has_seed}


def _sample(inputs):
    tokens = _choose(inputs, 0)
    log_probs = -tf.cast(tokens, tf.float32) / 1024
    return {"000_selected_tokens": tokens, "001_log_probs": log_probs} | _assess(inputs)


def _search_beams(inputs):
    tokens = tf.stack([_choose(inputs, 0), *[_choose(inputs, 3)] * 9], axis=1)
    log_probs = tf.tile([BEAM_LOG_PROBS], [tf.shape(tokens)[0], 1])
    return {"000_beam_tokens": tokens, "001_beam_log_probs": log_probs} | _assess(inputs)


def write_dipnet_model(folder):
    specs = {n: tf.TensorSpec(s.shape, s.dtype, n) for n, s in SAMPLING_SIGNATURE.inputs.items()}
    signatures = {
        signature.name: tf.function(body, autograph=False).get_concrete_function(specs)
        for signature, body in ((SAMPLING_SIGNATURE, _sample), (BEAM_SIGNATURE, _search_beams))
    }
    tf.saved_model.save(tf.Module(), str(folder), signatures)
