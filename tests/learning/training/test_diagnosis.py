from types import SimpleNamespace

import numpy as np
import pytest

from diplo_gen import as_hparams, make_batch
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.learning.training import diagnosis
from diplo_gen.learning.training.checkpoint import Progress
from diplo_gen.learning.training.learner import _diagnose
from diplo_gen.learning.training.trainables import InKernel, InTensorFlow
from diplo_gen.learning.training.trainer import Trainer
from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.models.network.export import read_network
from tests.games import POWERS, play
from tests.learning.training.test_trainer import Stateful

pytestmark = pytest.mark.slow

RUN = {"gamma": 0.975, "record": "compact", "max_nb_years": 35}


@pytest.fixture(scope="module")
def games():
    return [play("model-2", hparams=RUN, game_number=number) for number in range(12)]


@pytest.fixture(scope="module")
def network():
    return read_network(BUNDLED["model-2"])


def test_the_scores_are_the_shares_of_solos_when_every_game_ends_in_one(games):
    winners = [
        power
        for game in games
        for power, centers in game.phases[-1].state.centers.items()
        if len(centers.value) >= 18
    ]
    assert len(winners) == len(games)
    expected = {f"score/{power.lower()}": winners.count(power) / len(games) for power in POWERS}
    assert diagnosis.scores_by_power(games) == pytest.approx(expected)


def test_the_share_of_signal_is_found_among_noise_of_a_known_size():
    class Noisy:
        def policy_gradient(self, seed):
            return 1 + np.random.default_rng(seed).normal(0, 3, 5000)

    share = diagnosis.signal_share(Noisy(), range(32))["signal_share"]
    assert share == pytest.approx(1 / (1 + 3**2), rel=0.05)


def test_the_squared_error_is_that_of_the_recorded_values_and_luck_is_part_of_it(games, network):
    found = diagnosis.critic_errors(InKernel(network), games, as_hparams(RUN), seed=1)
    batch, errors = make_batch(games), []
    for row in np.flatnonzero((batch.phase[:, 1] == 0) & (batch.phase_ix > 0)):
        state = games[batch.game_ix[row]].phases[batch.phase_ix[row]].state
        for slot in np.flatnonzero(batch.is_alive[row]):
            gain = batch.rewards[row, slot] + 0.975 * batch.next_values[row, slot]
            size = len(state.centers[POWERS[slot]].value)
            errors.append((gain - batch.values[row, slot]) * 6 / (1 + size))
    assert found["critic/squared_error"] == pytest.approx(np.mean(np.square(errors)), rel=0.15)
    assert 0.4 < found["critic/inconsistency"] / found["critic/squared_error"] < 0.9


def test_without_luck_all_of_the_error_is_inconsistency_in_either_runtime(games, network):
    greedy = as_hparams(RUN | {"temperature": 0})
    ours, theirs = (
        diagnosis.critic_errors(kind(network), games[:1], greedy, seed=1)
        for kind in (InKernel, InTensorFlow)
    )
    assert ours["critic/inconsistency"] == pytest.approx(ours["critic/squared_error"])
    assert theirs == pytest.approx(ours, rel=1e-3)


def test_the_entropy_of_each_span_of_years_is_what_its_draws_surprise_by(games, network):
    batch = make_batch(games)
    figures = Trainer(InKernel(network), LearnerSettings(), as_hparams(RUN)).reinforce(batch)
    years = batch.phase[:, 2]
    spans = {
        "S1901M": batch.phase_ix == 0,
        "1903-04": (years == 2) | (years == 3),
        "later": years > 3,
    }
    for name, rows in spans.items():
        surprises = -batch.log_probs[rows][batch.choice_powers[rows] >= 0]
        error = float(surprises.std()) / len(surprises) ** 0.5
        assert figures[f"entropy_by_year/{name}"] == pytest.approx(surprises.mean(), abs=3 * error)


def test_a_diagnosis_leaves_a_users_network_as_it_was(games):
    trainer = Trainer(InTensorFlow(Stateful(0)), LearnerSettings(), as_hparams(RUN))
    session = SimpleNamespace(
        trainer=trainer,
        progress=Progress(),
        plan=SimpleNamespace(learner_hparams=lambda: as_hparams(RUN)),
    )
    item = SimpleNamespace(game=games[0], nb_transitions=1)
    assert np.isfinite(_diagnose(session, [item])["critic/squared_error"])
    assert not trainer.learner.network.mean.numpy().any()
