import numpy as np
import pytest

from diplo_gen import InputError, make_batch
from diplo_gen.learning.training.examples import imitation_examples
from diplo_gen.learning.training.folder import Layout
from diplo_gen.learning.training.losses import StepPolicy, imitation_loss
from diplo_gen.learning.training.networks import start_network
from diplo_gen.learning.training.plan import make_plan
from diplo_gen.learning.training.trainables import Assessment, InKernel, Outputs
from diplo_gen.models.model_folders import BUNDLED
from tests.games import play

pytestmark = pytest.mark.slow


def started(folder, **settings):
    plan = make_plan(Layout(folder, folder / "models"), {"seed": 1, **settings})
    return InKernel(start_network(plan, BUNDLED["model-2"])[0])


@pytest.fixture(scope="module")
def examples():
    return imitation_examples(make_batch([play("model", hparams={"max_nb_years": 3})]))


@pytest.mark.parametrize(
    ("sizes", "tolerance"),
    [({"width": 21}, 2e-3), ({"width": 40, "blocks": 5}, 0.1), ({"outlook_blocks": 2}, 1e-5)],
)
def test_a_larger_network_starts_with_the_same_answers(tmp_path, examples, sizes, tolerance):
    small, large = (started(tmp_path, **it).offer(examples) for it in ({}, sizes))
    np.testing.assert_allclose(large[1], small[1], atol=tolerance)
    chances = [np.exp(StepPolicy(logits, examples).log_probs) for logits, *_ in (large, small)]
    np.testing.assert_allclose(*chances, atol=tolerance)


def test_new_channels_and_new_blocks_can_learn(tmp_path, examples):
    def loss(outputs):
        of_logits = imitation_loss(StepPolicy(outputs.logits, examples)).slopes
        return Assessment(Outputs(of_logits, 0 * outputs.values, 0 * outputs.surprises), {})

    gradients, _ = started(tmp_path, width=24, blocks=8, outlook_blocks=2).gradient(examples, loss)
    assert gradients["out_outlook_0"].any()
    assert gradients["prospects"].any()
    assert gradients["roles"][16:24].any()
    assert gradients["own_7"].any()


@pytest.mark.parametrize("sizes", [{"width": 8}, {"blocks": 2}])
def test_a_smaller_network_is_refused(tmp_path, sizes):
    with pytest.raises(InputError, match="cannot shrink"):
        started(tmp_path, **sizes)
