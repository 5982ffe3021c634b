"""The V-trace and the losses of `train` count what `Batch` says that they may."""

import dataclasses

import numpy as np
import pytest

from diplo_gen import as_hparams, make_batch, proto_to_zlib
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.learning.training.examples import examples_of
from diplo_gen.learning.training.folder import Layout
from diplo_gen.learning.training.imitation import imitate
from diplo_gen.learning.training.plan import make_plan
from diplo_gen.learning.training.returns import meaning_of, return_arrays, vtrace_targets
from diplo_gen.learning.training.trainables import InTensorFlow
from diplo_gen.learning.training.trainer import Trainer
from tests.games import count_transitions, play
from tests.in_process import in_process
from tests.learning.training.test_session import Tiny

pytestmark = pytest.mark.slow

RUN = {"advantage_fn": "v_trace", "gamma": 0.9, "lambda_": 0.8, "penalty_per_phase": 0.1}
RUN |= {"c_bar": 0.9, "p_bar": 1.2, "record": "compact"}


@pytest.fixture(scope="module")
def batch():
    """Two games of three learners, in which some of those are put out."""
    hparams = RUN | {"max_nb_years": 25}
    players = ["random"] * 3 + ["dumbbot"] * 4
    batch = make_batch(play(players, hparams=hparams, game_number=number) for number in range(2))
    assert (batch.is_learner & ~batch.is_alive).any()
    return batch


def targets_of(batch, values, ratios):
    arrays = return_arrays(batch, meaning_of(as_hparams(RUN)))
    found = vtrace_targets(arrays, values, ratios, as_hparams(RUN))
    return np.array(found), arrays["has_return"]


def draws(batch):
    values, ratios = np.random.default_rng(1).normal(0, 1, (2, len(batch), 7)).astype(np.float32)
    return 5 * values, ratios * batch.mask


@pytest.mark.parametrize("rows", [slice(None), slice(3, -9)], ids=["whole", "cut"])
@pytest.mark.parametrize("has_values", [False, True])
def test_the_targets_are_those_of_the_batch_where_a_learner_is_alive(batch, rows, has_values):
    part = batch[rows]
    if has_values:
        has_next = part.is_alive & ~part.done[:, None]
        part = dataclasses.replace(part, has_next_value=has_next, next_values=3 * has_next)
    values, ratios = draws(part)
    found, is_learnt = targets_of(part, values, ratios)
    np.testing.assert_array_equal(is_learnt, part.is_learner & part.is_alive)
    expected = np.array(part.vtrace(values, ratios))
    np.testing.assert_allclose(found[:, is_learnt], expected[:, is_learnt], atol=1e-4)


@pytest.mark.parametrize("fault", ["is_cut_short", "gamma"])
def test_a_row_without_a_sound_next_value_is_only_a_bootstrap(batch, fault):
    part = batch[:6]
    changed = {"is_cut_short": np.ones_like(part.mask), "gamma": part.gamma / 2}[fault]
    values, ratios = draws(part)
    found, is_learnt = targets_of(dataclasses.replace(part, **{fault: changed}), values, ratios)
    assert not is_learnt[-1].any()
    next_values = np.roll(values, -1, axis=0)
    shorter = dataclasses.replace(part, next_values=next_values, has_next_value=part.is_learner)[:5]
    expected, own = np.array(shorter.vtrace(values[:5], ratios[:5])), shorter.is_learner
    np.testing.assert_allclose(found[:, :5][:, own], expected[:, own], atol=1e-4)


def test_only_the_learners_own_orders_in_games_of_its_reward_have_weight():
    ours = play(["model", "dumbbot"], hparams=RUN | {"max_nb_years": 1})
    other = play("model", hparams=RUN | {"max_nb_years": 1, "reward_fn": "nb_centers_reward"})
    batch = make_batch([ours, other])
    weights = examples_of(batch, meaning_of(as_hparams(RUN)))["weights"]
    expected = batch.mask & (batch.game_ix == 0)[:, None]
    np.testing.assert_array_equal(weights.any(axis=(1, 3)), expected)
    assert expected.sum() == count_transitions(ours, ours.assigned_powers[:1])


def lesson_of(tmp_path, source):
    plan = make_plan(Layout(tmp_path / "run", tmp_path / "models"), {"imitate": [str(source)]})
    trainer = Trainer(InTensorFlow(Tiny(0)), LearnerSettings(learning_rate=1e-3), plan.hparams)
    return trainer, plan


def test_imported_games_are_imitated_and_some_are_held_out(tmp_path):
    for number in range(2):
        game = play("dumbbot", hparams={"max_nb_years": number + 1})
        (tmp_path / f"played/{number}").parent.mkdir(exist_ok=True)
        (tmp_path / f"played/{number}").write_bytes(proto_to_zlib(game))
    assert in_process("export", tmp_path / "played", "--out", tmp_path / "json")[0] == 0
    assert in_process("import", tmp_path / "json", "--out", tmp_path / "imported")[0] == 0
    trainer, plan = lesson_of(tmp_path, tmp_path / "imported")
    figures = imitate(trainer, plan)
    assert figures["loss"] > 1
    assert "held_out_accuracy" in figures
    assert float(trainer.learner.network.weight) != 0


def test_the_opponents_in_a_recorded_game_are_not_imitated(tmp_path, monkeypatch):
    (tmp_path / "game").write_bytes(proto_to_zlib(play(["dumbbot", "random"])))
    trainer, plan = lesson_of(tmp_path, tmp_path / "game")
    seen = []
    monkeypatch.setattr(trainer, "imitate", lambda batch: seen.append(batch) or {"loss": 0})
    imitate(trainer, plan)
    assert {count for batch in seen for count in batch.is_learner.sum(axis=1)} == {1}
