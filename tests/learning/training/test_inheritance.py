import numpy as np
import pytest
import tensorflow as tf

from diplo_gen import InputError, make_batch
from diplo_gen.learning.training import losses
from diplo_gen.learning.training.folder import Layout
from diplo_gen.learning.training.networks import start_network
from diplo_gen.learning.training.plan import make_plan
from diplo_gen.models.model_folders import BUNDLED
from tests.games import play

pytestmark = pytest.mark.slow


def started(folder, **settings):
    plan = make_plan(Layout(folder, folder / "models"), {"seed": 1, **settings})
    return start_network(plan, BUNDLED["model-2"])[0]


@pytest.fixture(scope="module")
def examples():
    batch = make_batch([play("model", hparams={"max_nb_years": 3})])
    return {name: tf.constant(array) for name, array in losses.imitation_examples(batch).items()}


@pytest.mark.parametrize(
    ("sizes", "tolerance"), [({"width": 21}, 2e-3), ({"width": 40, "blocks": 5}, 0.1)]
)
def test_a_larger_network_starts_with_the_same_answers(tmp_path, examples, sizes, tolerance):
    small, large = (losses.read_policy(started(tmp_path, **it), examples) for it in ({}, sizes))
    np.testing.assert_allclose(large.values, small.values, atol=tolerance)
    np.testing.assert_allclose(np.exp(large.log_probs), np.exp(small.log_probs), atol=tolerance)


def test_new_channels_and_new_blocks_can_learn(tmp_path, examples):
    network = started(tmp_path, width=24, blocks=8)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(losses.read_policy(network, examples).log_probs)
    gradients = tape.gradient(loss, {name: network.weights[name] for name in ("roles", "own_7")})
    assert gradients["roles"].numpy()[16:24].any()
    assert gradients["own_7"].numpy().any()


@pytest.mark.parametrize("sizes", [{"width": 8}, {"blocks": 2}])
def test_a_smaller_network_is_refused(tmp_path, sizes):
    with pytest.raises(InputError, match="cannot shrink"):
        started(tmp_path, **sizes)
