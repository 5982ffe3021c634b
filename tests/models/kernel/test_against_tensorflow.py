"""TensorFlow's network is the kernel's oracle."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from diplo_gen.models.kernel.weights import read_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE, stamp_of
from diplo_gen.models.network.decoder import Decoder, answer
from diplo_gen.models.network.network import JointNetwork, Network, kernel_weights
from tests.models.kernel.boards import lesson_for, positions, request_for, slopes_for, varied_games

pytestmark = pytest.mark.slow


SMALL_AT_FIRST = "bias", "scores", "relations", "crossings", "value", "out_", "link_sc", "prospects"


def random_network(kind, width, blocks):
    """No weight is left at 0, and no gain is so large that it hides the other terms."""
    network, random = kind(width, width, *blocks), np.random.default_rng(blocks)
    for name, variable in network.weights.items():
        if name.startswith(SMALL_AT_FIRST):
            spread = 1 if name.endswith("_bias") else 0.5 / width**0.5
            variable.assign(random.normal(0, spread, variable.shape))
    network.temperature.assign(random.uniform(0.4, 1.5))
    return network


def on_random_networks(test):
    for kind, width, blocks in (
        (JointNetwork, 1, (1, 0)),
        (JointNetwork, 33, (2, 1)),
        (JointNetwork, 16, (3, 2)),
        (Network, 16, (5, 0)),
    ):
        test = example(kind=kind, width=width, blocks=blocks, games=varied_games())(test)
    strategies = {
        "kind": st.sampled_from([JointNetwork, Network]),
        "width": st.integers(1, 70),
        "blocks": st.tuples(st.integers(1, 6), st.integers(0, 2)),  # before and after the forecast
        "games": st.lists(positions, min_size=1, max_size=5),
    }
    return settings(max_examples=15)(given(**strategies)(test))


def check_draws(found, expected):
    choices, log_probs, values = found
    np.testing.assert_array_equal(choices, expected["choices"])
    np.testing.assert_allclose(log_probs, expected["log_probs"], atol=1e-4)
    np.testing.assert_allclose(values, expected["values"], rtol=1e-5, atol=1e-4)


@on_random_networks
def test_the_draws_log_probabilities_and_values_are_tensorflows(kind, width, blocks, games):
    network, inputs = random_network(kind, width, blocks), request_for(games)
    kernel, decoder = kernel_weights(network).compiled(), Decoder(network, inputs)
    choices, log_probs = decoder.draw(inputs["temperature"], inputs["uniforms"])
    expected = {"choices": choices, "log_probs": log_probs, "values": decoder.values}
    check_draws(kernel.draw(inputs), expected)
    if kind is Network:
        logits = answer(network, inputs)["logits"]
        np.testing.assert_allclose(kernel.score(inputs)[0], logits, rtol=1e-5, atol=1e-4)


@on_random_networks
def test_the_gradient_is_tensorflows(kind, width, blocks, games):
    network = random_network(kind, width, blocks)
    kernel = kernel_weights(network).compiled()
    lesson = lesson_for(kernel, request_for(games))
    slopes = slopes_for(kernel, lesson)
    with tf.GradientTape() as tape:
        decoder = Decoder(network, lesson)
        scored = tf.cast(tf.where(lesson["is_scored"]), tf.int32)
        chosen = decoder.orders_at(scored, lesson["choices"])
        surprises = network.surprises(lesson, chosen, scored[:, 0])
        outputs = [decoder.offer(scored, lesson["choices"]).logits, decoder.values, surprises]
    for found, output in zip(kernel.offer(lesson), outputs, strict=True):
        np.testing.assert_allclose(found, output, rtol=1e-5, atol=1e-4)
    expected = tape.gradient(outputs, dict(network.weights), [*map(tf.constant, slopes.values())])
    found = kernel.gradient(lesson, slopes)
    assert found.keys() == expected.keys()
    for name, gradient in found.items():
        wanted = tf.convert_to_tensor(expected[name]).numpy()
        # By length, since a ReLU within rounding of 0 may be open in one and shut in the other.
        assert np.linalg.norm(gradient - wanted) <= 2e-3 * np.linalg.norm(wanted) + 1e-6, name


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_models_copy_for_the_kernel_answers_as_its_saved_model_does(name):
    stored, inputs = read_weights(BUNDLED[name] / KERNEL_FILE), request_for(varied_games())
    assert stored.stamp == stamp_of(BUNDLED[name])
    model = tf.saved_model.load(str(BUNDLED[name]))
    (signature,) = model.signatures.values()
    served = signature(**{key: inputs[key] for key in signature.structured_input_signature[1]})
    for key, number in stored.declared._asdict().items():
        assert served[key][0] == number
    if stored.weights.is_joint:
        check_draws(stored.weights.compiled().draw(inputs), served)
    else:
        logits, values = stored.weights.compiled().score(inputs)
        np.testing.assert_allclose(logits, served["logits"], rtol=1e-5, atol=1e-4)
        np.testing.assert_allclose(values, served["values"], atol=1e-4)
