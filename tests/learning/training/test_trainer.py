import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from diplo_gen import (
    Batch,
    Game,
    InputError,
    as_hparams,
    make_batch,
    order_vocabulary,
    sampling_inputs,
)
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.learning.training import losses, trainables
from diplo_gen.learning.training.examples import examples_of
from diplo_gen.learning.training.returns import meaning_of, vtrace_targets
from diplo_gen.learning.training.trainables import InKernel, InTensorFlow
from diplo_gen.learning.training.trainer import Trainer
from diplo_gen.models.kernel.weights import read_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE, stamp_of
from diplo_gen.models.network.decoder import answer
from diplo_gen.models.network.export import Exporter, ValueMeaning, read_meaning, read_network
from diplo_gen.models.network.inheritance import inherit
from diplo_gen.models.network.network import JointNetwork
from examples.own_network import Pairs
from tests.games import play
from tests.learning.training import oracle

pytestmark = pytest.mark.slow

MEANING = meaning_of(as_hparams(None))


def played_by(name):
    hparams = {"temperature": 1.5, "max_nb_years": 3}
    return make_batch(play(name, hparams=hparams, game_number=number) for number in range(2))


@pytest.fixture(scope="module")
def batch():
    return played_by("model-2")


def bundled(kind=InKernel, name="model-2"):
    return kind(read_network(BUNDLED[name]))


@pytest.fixture
def trainer():
    return Trainer(bundled(), LearnerSettings(kl_coeff=0.1), as_hparams(None), bundled())


def policy_of(trainable, batch):
    examples = examples_of(batch, MEANING)
    logits, values, _ = trainable.offer(examples)
    return losses.StepPolicy(logits, examples), values


@pytest.mark.parametrize("name", BUNDLED)
def test_the_learner_finds_the_probabilities_and_values_that_the_served_model_played_with(name):
    batch = played_by(name)
    policy, values = policy_of(bundled(name=name), batch)
    assert len(policy.weights) == (batch.choice_powers >= 0).sum()
    np.testing.assert_allclose(policy.log_ratios, 0, atol=1e-4)
    np.testing.assert_allclose(values, batch.values, atol=1e-4)


def test_a_step_is_the_same_to_the_bit_on_any_number_of_threads(batch):
    long, states = Batch.join([batch[: -1 - cut] for cut in range(20)]), []
    assert len(long) > 3 * trainables._ROWS_A_SHARE
    for nb_threads in (1, 3):
        network = InKernel(read_network(BUNDLED["model-2"]), nb_threads)
        trainer = Trainer(network, LearnerSettings(), as_hparams(None))
        assert trainer.reinforce(long)["skipped"] == 0
        states.append(trainer.state())
    np.testing.assert_equal(*states)


@pytest.mark.parametrize("kind", [InKernel, InTensorFlow])
def test_a_steps_gradient_is_the_one_that_tensorflow_derives_from_the_whole_loss(
    kind, batch, monkeypatch
):
    monkeypatch.setattr(trainables, "_ROWS_A_SHARE", 7)
    hparams = as_hparams({"gamma": 0.975, "max_nb_years": 1, "search_simulations": 4})
    searched = play("search:model-2", hparams=hparams.model_dump(exclude_unset=True), game_number=5)
    batch = Batch.join([batch, make_batch([searched])])
    network, anchor = JointNetwork(outlook_blocks=1), read_network(BUNDLED["model-2"])
    inherit(network, anchor)
    random = np.random.default_rng(0)
    for variable in network.weights.values():  # Many ratios are then beyond the clip.
        variable.assign_add(random.normal(0, 0.03, variable.shape))
    settings = LearnerSettings(
        kl_coeff=0.3,
        spread_coeff=0.05,
        opening_exploration=3,
        entropy_coeff=0.2,
        size_exponent=0.7,
    )
    trainer = Trainer(kind(network), settings, hparams, InKernel(anchor))
    lesson = trainer._lesson(batch, settings.epsilon, settings.value_coeff, forecast_coeff=0.1)
    gradients, (_, figures) = trainer.learner.gradient(*lesson)

    examples = examples_of(batch, meaning_of(hparams))
    logits, values, _ = InKernel(network).offer(examples)
    policy = losses.StepPolicy(logits, examples)
    assert 0.1 < (abs(policy.log_ratios[policy.is_played]) > 0.25).mean() < 0.9
    log_ratios = np.zeros(values.size)
    np.add.at(log_ratios, policy.seats, policy.log_ratios)
    advantages, targets = vtrace_targets(
        examples, values, log_ratios.reshape(values.shape), hparams
    )
    assert examples["has_search_value"].any()
    targets = np.where(examples["has_search_value"], (targets + batch.search_values) / 2, targets)
    with tf.GradientTape() as tape:
        loss = oracle.reinforcement_loss(network, anchor, examples, advantages, targets, settings)
    assert figures["loss"] == pytest.approx(float(loss), rel=1e-4)
    for name, expected in tape.gradient(loss, dict(network.weights)).items():
        expected = tf.convert_to_tensor(expected).numpy()
        found = gradients[name]
        np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max(), err_msg=name)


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
    policy, _ = policy_of(trainer.learner, batch)
    changes, is_rewarded = policy.log_ratios, policy.seats % 7 == 2
    assert changes[is_rewarded].mean() > changes[~is_rewarded].mean()


def test_a_powers_stake_counts_a_centre_with_coasts_once(batch):
    """Russia starts with four centres, St Petersburg among them, and the others with three."""
    stakes = losses.stakes_of(batch.inputs, 1)[0]
    np.testing.assert_allclose(6 * stakes, [4, 4, 4, 4, 4, 5, 4], rtol=1e-6)
    assert (losses.stakes_of(batch.inputs, 0) == 1).all()


@pytest.mark.parametrize("optimizer", ["soap", "natural"])
def test_a_checkpoint_of_adam_goes_on_with_another_optimiser_and_the_other_way(optimizer, batch):
    adam, other = (
        Trainer(bundled(), LearnerSettings(optimizer=name), as_hparams(None))
        for name in ("adam", optimizer)
    )
    adam.reinforce(batch)
    of_adam = adam.state()
    other.restore(of_adam)
    adam.restore(other.state())
    for state in (other.state(), adam.state()):
        np.testing.assert_array_equal(state["roles"], of_adam["roles"])
    assert of_adam["adam_v_roles"].any()
    assert not other.state()["adam_v_roles"].any()


def test_a_step_measures_its_way_from_the_start(trainer, batch):
    first, second = (trainer.reinforce(batch)["kl_from_init"] for _ in range(2))
    assert first == pytest.approx(0, abs=1e-6)
    assert second > 1e-5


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
        np.testing.assert_array_equal(array, expected[name])


def test_the_policy_moves_towards_a_searchs_whole_sets(trainer):
    searched = make_batch([play("search", hparams={"max_nb_years": 1, "search_simulations": 8})])
    weights = examples_of(searched, MEANING)["weights"]
    assert weights[:, 1:].any()
    assert not weights[:, 0][searched.has_search].any()
    figures = [trainer.reinforce(searched)["policy_loss"] for _ in range(15)]
    assert 0 < figures[-1] < figures[0]


def test_a_later_export_has_the_same_graph_and_the_new_weights(trainer, batch, tmp_path):
    exporter, meaning = Exporter(trainer.learner.network), ValueMeaning(0.9, 2, 0.25)
    first = exporter.export(tmp_path / "1", meaning)
    trainer.reinforce(batch)
    trainer.learner.flush()
    second = exporter.export(tmp_path / "2", meaning)
    assert (first / "saved_model.pb").read_bytes() == (second / "saved_model.pb").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1", "2"]
    loaded, inputs = tf.saved_model.load(str(second)), sampling_inputs([Game()])
    served = loaded.signatures["sample_orders"](**inputs)
    stored = read_weights(second / KERNEL_FILE)
    assert (stored.stamp, stored.declared.digest) == (
        stamp_of(second),
        served["digest"][0],
    )
    np.testing.assert_allclose(
        served["values"], stored.weights.compiled().draw(inputs)[2], atol=1e-4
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


def test_a_long_gradient_is_cut_before_the_optimiser_sees_it(batch):
    trainer = Trainer(bundled(), LearnerSettings(max_gradient_norm=0.01), as_hparams(None))
    assert trainer.reinforce(batch)["gradient_norm"] > 0.1
    means = [array.ravel() for name, array in trainer.state().items() if "adam_m_" in name]
    assert np.linalg.norm(np.concatenate(means)) == pytest.approx(0.1 * 0.01, rel=1e-3)


class Stateful(Pairs):
    """It keeps a running mean, and part of it is frozen behind an op that has no gradient."""

    def __init__(self, seed):
        super().__init__(seed)
        self.mean = tf.Variable(tf.zeros(8), trainable=False)
        self.frozen = tf.Variable(tf.ones(len(order_vocabulary())), trainable=False)
        self.temperature = tf.Variable(1.0, trainable=False)

    def encode(self, inputs, ids, boards):
        features, values = super().encode(inputs, ids, boards)
        self.mean.assign(0.9 * self.mean + 0.1 * tf.reduce_mean(features, 0))
        counts = tf.math.bincount(boards, tf.gather(self.frozen, ids))
        return features - self.mean + 1e-3 * tf.gather(counts, boards)[:, None], values


def test_a_users_own_variables_move_once_a_step_and_are_in_the_checkpoint(batch):
    first, second = (
        Trainer(InTensorFlow(Stateful(0)), LearnerSettings(), as_hparams(None)) for _ in range(2)
    )
    second.learner.offer(examples_of(batch, MEANING))
    assert first.reinforce(batch)["skipped"] == 0
    np.testing.assert_allclose(first.learner.network.mean, second.learner.network.mean, rtol=1e-4)
    first.reinforce(batch)
    second.restore(first.state())
    np.testing.assert_array_equal(first.learner.network.mean, second.learner.network.mean)
