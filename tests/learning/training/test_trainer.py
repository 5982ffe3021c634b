import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from diplo_gen import Game, InputError, as_hparams, make_batch, sampling_inputs
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.learning.training import losses
from diplo_gen.learning.training.returns import meaning_of
from diplo_gen.learning.training.trainer import Trainer
from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.models.network.decoder import answer
from diplo_gen.models.network.export import Exporter, ValueMeaning, read_meaning, read_network
from tests.games import play

pytestmark = pytest.mark.slow

MEANING = meaning_of(as_hparams(None))


def played_by(name):
    hparams = {"temperature": 1.5, "max_nb_years": 3}
    return make_batch(play(name, hparams=hparams, game_number=number) for number in range(2))


@pytest.fixture(scope="module")
def batch():
    return played_by("model")


@pytest.fixture(scope="module")
def shared_trainer():
    network, anchor = (read_network(BUNDLED["model-2"]) for _ in range(2))
    trainer = Trainer(network, LearnerSettings(kl_coeff=0.1), as_hparams(None), anchor)
    return trainer, trainer.state()


@pytest.fixture
def trainer(shared_trainer):
    """Tracing a step takes seconds, so one trainer is reset for each test."""
    trainer, first_state = shared_trainer
    trainer.restore(first_state)
    return trainer


def policy_of(network, batch):
    examples = {
        name: tf.constant(array) for name, array in losses.examples_of(batch, MEANING).items()
    }
    return losses.read_policy(network, examples), examples


@pytest.mark.parametrize("name", BUNDLED)
def test_the_learner_finds_the_probabilities_and_values_that_the_served_model_played_with(name):
    batch = played_by(name)
    policy, examples = policy_of(read_network(BUNDLED[name]), batch)
    assert len(policy.weights) == (batch.choice_powers >= 0).sum()
    np.testing.assert_allclose(losses.log_ratios(policy, examples), 0, atol=2e-3)
    np.testing.assert_allclose(policy.values, batch.values, atol=1e-3)


def test_a_board_gets_the_same_logits_alone_and_padded_as_tensorflow_serving_pads(batch):
    network, count = read_network(BUNDLED["model-1"]), batch.candidate_counts[3]
    padded = dict(batch.inputs, candidates=batch.candidates.copy())
    padded["candidates"][3, count:] = batch.candidates[0, 0]
    alone = {name: array[3:4] for name, array in batch.inputs.items()}
    alone["candidates"] = alone["candidates"][:, :count]
    together, single = answer(network, padded), answer(network, alone)
    np.testing.assert_allclose(together["logits"][3, :count], single["logits"][0], atol=1e-3)
    np.testing.assert_allclose(together["values"][3], single["values"][0], atol=1e-3)


def test_a_board_gets_the_same_orders_whatever_tensorflow_serving_pads_it_with():
    network, inputs = read_network(BUNDLED["model-2"]), sampling_inputs([Game()])
    padded = dict(inputs)
    for name in ("options", "option_provinces", "step_starts", "step_sizes", "uniforms"):
        widths = [(0, 0)] * (inputs[name].ndim - 1) + [(0, 3)]
        padded[name] = np.pad(inputs[name], widths, constant_values=inputs[name].flat[0] + 1)
    single, wide = answer(network, inputs), answer(network, padded)
    np.testing.assert_array_equal(wide["choices"][..., :-3], single["choices"])


def test_a_step_makes_the_orders_of_a_rewarded_power_likelier(trainer, batch):
    rewards = np.where(np.arange(7) == 2, 5, -5) * np.ones_like(batch.rewards)
    trainer.reinforce(dataclasses.replace(batch, rewards=rewards))
    policy, examples = policy_of(trainer.network, batch)
    changes, is_rewarded = (
        losses.log_ratios(policy, examples).numpy(),
        policy.where[:, 2].numpy() == 2,
    )
    assert changes[is_rewarded].mean() > changes[~is_rewarded].mean()


def test_a_powers_stake_counts_a_centre_with_coasts_once(batch):
    """Russia starts with four centres, St Petersburg among them, and the others with three."""
    stakes = losses.stakes_of(batch.inputs, 1)[0]
    np.testing.assert_allclose(6 * stakes, [4, 4, 4, 4, 4, 5, 4], rtol=1e-6)
    assert (losses.stakes_of(batch.inputs, 0).numpy() == 1).all()


def test_a_checkpoint_of_adam_goes_on_with_soap_and_the_other_way(trainer, batch):
    trainer.reinforce(batch)
    of_adam, settings = trainer.state(), LearnerSettings(optimizer="soap")
    soap = Trainer(read_network(BUNDLED["model-2"]), settings, as_hparams(None))
    soap.restore(of_adam)
    trainer.restore(soap.state())
    for state in (soap.state(), trainer.state()):
        np.testing.assert_array_equal(state["roles"], of_adam["roles"])
    assert of_adam["adam_v_roles"].any()
    assert not soap.state()["adam_v_roles"].any()


def test_a_step_is_one_graph_that_never_calls_back_and_measures_its_way_from_the_start(
    trainer, batch
):
    first, second = (trainer.reinforce(batch)["kl_from_init"] for _ in range(2))
    assert first == pytest.approx(0, abs=1e-6)
    assert second > 1e-5
    text = str(trainer._graphs["_reinforce"].get_concrete_function().graph.as_graph_def())
    assert "PyFunc" not in text


def test_a_loss_that_is_not_finite_changes_nothing(trainer, batch):
    before = trainer.state()
    figures = trainer.reinforce(dataclasses.replace(batch, rewards=batch.rewards * np.nan))
    assert figures == {"skipped": 1}
    np.testing.assert_equal(trainer.state(), before)


def test_weights_that_a_step_has_overflowed_are_noticed(trainer):
    assert trainer.is_finite()
    trainer.restore(trainer.state() | {"value": trainer.state()["value"] * np.inf})
    assert not trainer.is_finite()


def test_a_restored_trainer_takes_the_very_same_step(trainer, batch):
    trainer.reinforce(batch)
    saved = trainer.state()
    trainer.reinforce(batch)
    expected = trainer.state()
    trainer.restore(saved)
    trainer.reinforce(batch)
    assert not np.array_equal(saved["roles"], expected["roles"])
    for name, array in trainer.state().items():
        np.testing.assert_allclose(array, expected[name], atol=1e-5)


def test_the_policy_moves_towards_a_searchs_whole_sets(trainer):
    searched = make_batch([play("search", hparams={"max_nb_years": 1, "search_simulations": 8})])
    weights = losses.examples_of(searched, MEANING)["weights"]
    assert weights[:, 1:].any()
    assert not weights[:, 0][searched.has_search].any()
    figures = [trainer.reinforce(searched)["policy_loss"] for _ in range(15)]
    assert 0 < figures[-1] < figures[0]


def test_a_later_export_has_the_same_graph_and_the_new_weights(trainer, batch, tmp_path):
    exporter, meaning = Exporter(trainer.network), ValueMeaning(0.9, 2, 0.25)
    first = exporter.export(tmp_path / "1", meaning)
    trainer.reinforce(batch)
    second = exporter.export(tmp_path / "2", meaning)
    assert (first / "saved_model.pb").read_bytes() == (second / "saved_model.pb").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1", "2"]
    loaded, inputs = tf.saved_model.load(str(second)), sampling_inputs([Game()])
    served = loaded.signatures["sample_orders"](**inputs)
    np.testing.assert_allclose(
        served["values"], answer(trainer.network, inputs)["values"], atol=1e-4
    )
    np.testing.assert_allclose([served[name][0] for name in meaning._fields], meaning)
    np.testing.assert_allclose(read_meaning(second), meaning)
    again = exporter.export(tmp_path / "3", meaning._replace(gamma=0.5))
    digests = [
        tf.train.load_variable(
            str(folder / "variables/variables"),
            "diplo_gen_declarations/digest/.ATTRIBUTES/VARIABLE_VALUE",
        )
        for folder in (first, again)
    ]
    assert digests[0] != digests[1] == served["digest"][0]
    np.testing.assert_array_equal(read_network(second).weights["roles"], trainer.state()["roles"])
    with pytest.raises(InputError, match="never written twice"):
        exporter.export(second, meaning)
    with pytest.raises(InputError, match="not a version of the bundled network"):
        read_network(tmp_path)


def test_the_games_of_bots_teach_values_and_no_policy(trainer):
    figures = trainer.reinforce(make_batch([play("dumbbot")]))
    assert (figures["policy_loss"], figures["skipped"]) == (0, 0)
    assert figures["value_loss"] > 0
