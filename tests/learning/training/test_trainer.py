import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from diplo_gen import InputError, as_hparams, get_advantage_fn, make_batch
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.learning.training.examples import find_targets, flatten
from diplo_gen.learning.training.losses import log_ratios, read_policy
from diplo_gen.learning.training.trainer import Trainer
from diplo_gen.models.embedded_server.model_folders import BUNDLED_VERSION
from diplo_gen.models.network.export import Exporter, read_network
from tests.games import POWERS, play


@pytest.fixture(scope="module")
def games(serving):
    hparams = {"serving": serving, "temperature": 1.5, "max_nb_years": 3}
    return [play("model", hparams=hparams, game_number=number) for number in range(2)]


@pytest.fixture(scope="module")
def batch(games):
    return make_batch(games)


@pytest.fixture(scope="module")
def shared_trainer():
    trainer = Trainer(read_network(BUNDLED_VERSION), LearnerSettings(), as_hparams(None))
    return trainer, trainer.state()


@pytest.fixture
def trainer(shared_trainer):
    """Tracing a step takes seconds, so one trainer is reset for each test."""
    trainer, first_state = shared_trainer
    trainer.restore(first_state)
    return trainer


def policy_of(network, batch):
    examples = {name: tf.constant(array) for name, array in flatten(batch).items()}
    return read_policy(network(examples).logits, examples), examples


def test_the_flat_options_are_those_of_the_batch(batch):
    examples, options = flatten(batch), batch.options()
    is_real = np.arange(options.shape[2]) < batch.candidate_counts[:, None]
    numbers = np.cumsum(is_real).reshape(is_real.shape) - 1
    choices = zip(*np.nonzero(batch.choice_powers >= 0), strict=True)
    expected = {(n, c) for n, (t, k) in enumerate(choices) for c in numbers[t, options[t, k]]}
    pairs = list(zip(examples["option_choices"], examples["option_candidates"], strict=True))
    assert batch.may_waive.any()
    assert sorted(pairs) == sorted(expected)


def test_the_learner_finds_the_probabilities_and_values_that_the_served_model_played_with(batch):
    network = read_network(BUNDLED_VERSION)
    policy, examples = policy_of(network, batch)
    assert np.all(examples["is_sampled"])
    np.testing.assert_allclose(log_ratios(policy, examples), 0, atol=1e-3)
    np.testing.assert_allclose(network(batch.inputs).values, batch.values, atol=1e-3)


def test_a_board_gets_the_same_answer_alone_and_padded_as_tensorflow_serving_pads(batch):
    network, count = read_network(BUNDLED_VERSION), batch.candidate_counts[3]
    padded = dict(batch.inputs, candidates=batch.candidates.copy())
    padded["candidates"][3, count:] = batch.candidates[0, 0]
    alone = {name: array[3:4] for name, array in batch.inputs.items()}
    alone["candidates"] = alone["candidates"][:, :count]
    together, single = network.serve(padded), network.serve(alone)
    np.testing.assert_allclose(together["logits"][3, :count], single["logits"][0], atol=1e-3)
    np.testing.assert_allclose(together["values"][3], single["values"][0], atol=1e-3)


def test_targets_are_each_powers_v_trace_and_never_cross_from_one_game_to_the_next(games, batch):
    vtrace = get_advantage_fn("v_trace", gamma=0.9, lambda_=0.8)
    ratios = np.random.default_rng(1).normal(0, 0.5, batch.values.shape).astype(np.float32)
    targets = find_targets(batch, batch.values, ratios, vtrace)
    for game_ix, game in enumerate(games):
        rows = batch.game_ix == game_ix
        for slot, power in enumerate(POWERS):
            expected = vtrace.get_targets(game, power, ratios[rows, slot])
            returns = (targets.advantages + batch.values)[rows, slot]
            np.testing.assert_allclose(returns, expected.reward_target, atol=1e-4)
            np.testing.assert_allclose(targets.values[rows, slot], expected.value_target, atol=1e-4)


def test_a_step_makes_the_orders_of_a_rewarded_power_likelier(trainer, batch):
    rewards = np.where(np.arange(7) == 2, 5, -5) * np.ones_like(batch.rewards)
    trainer.reinforce(dataclasses.replace(batch, rewards=rewards))
    policy, examples = policy_of(trainer.network, batch)
    changes, is_rewarded = log_ratios(policy, examples).numpy(), examples["seats"].numpy() % 7 == 2
    assert changes[is_rewarded].mean() > changes[~is_rewarded].mean()


def test_a_loss_that_is_not_finite_changes_nothing(trainer, batch):
    before = trainer.state()
    figures = trainer.reinforce(dataclasses.replace(batch, rewards=batch.rewards * np.nan))
    assert figures == {"skipped": 1}
    np.testing.assert_equal(trainer.state(), before)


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


def test_the_policy_moves_towards_a_searchs_distribution(trainer, serving):
    hparams = {"serving": serving, "max_nb_years": 1, "search_simulations": 8}
    searched = make_batch([play("search", hparams=hparams)])
    assert not flatten(searched)["is_sampled"][flatten(searched)["has_search"] > 0].any()
    losses = [trainer.reinforce(searched)["policy_loss"] for _ in range(15)]
    assert 0 < losses[-1] < losses[0]


def test_a_later_export_has_the_same_graph_and_the_new_weights(trainer, batch, tmp_path):
    exporter = Exporter(trainer.network)
    first = exporter.export(tmp_path / "1")
    trainer.reinforce(batch)
    second = exporter.export(tmp_path / "2")
    assert (first / "saved_model.pb").read_bytes() == (second / "saved_model.pb").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1", "2"]
    loaded = tf.saved_model.load(str(second))
    served = loaded.signatures["serving_default"](**batch.inputs)
    np.testing.assert_allclose(served["values"], trainer.network(batch.inputs).values, atol=1e-4)
    np.testing.assert_array_equal(read_network(second).weights["roles"], trainer.state()["roles"])
    with pytest.raises(InputError, match="never written twice"):
        exporter.export(second)
    with pytest.raises(InputError, match="not a version of the bundled network"):
        read_network(tmp_path)
