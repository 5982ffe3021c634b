"""The probabilities of the orders that were not drawn."""

import math
import os
import shutil

import numpy as np
import pytest

from diplo_gen import Game, order_vocabulary, sampling_inputs
from diplo_gen.models.kernel.weights import read_weights, write_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE
from diplo_gen.watch.analysis.options import options_of, search_candidates
from diplo_gen.watch.analysis.played_weights import PlayedWeights
from tests.games import POWERS, play
from tests.watch.web.folders import copy_of


@pytest.fixture(scope="module")
def game():
    return play("model-2", hparams={"temperature": 1.5, "max_nb_years": 2})


def shares_of(options):
    return [option.probability for step in options.steps for option in step]


@pytest.mark.parametrize(
    ("players", "hparams"),
    [
        (["model-1", "model-2"], {"temperature": 0.7, "record": "full"}),
        (["model-2"], {"map": "standard_france_austria", "start_strategy": "random_opening"}),
    ],
)
def test_each_drawn_order_has_its_recorded_probability_among_options_that_sum_to_one(
    tmp_path, players, hparams
):
    game, weights = play(players, hparams=hparams), PlayedWeights(tmp_path)
    assert "A" in {phase.name[-1] for phase in game.phases}
    for phase_ix, phase in enumerate(game.phases[:-1]):
        for power, policy in phase.policy.items():
            steps, basis = options_of(game, phase_ix, power, weights)
            chosen = {o.text: o.probability for step in steps for o in step if o.is_chosen}
            texts = [order_vocabulary()[token] for token in policy.tokens]
            recorded = dict(zip(texts, map(math.exp, policy.log_probs), strict=True))
            assert chosen == pytest.approx(recorded, abs=1e-4), basis
            for step in steps:
                assert sum(option.probability for option in step) == pytest.approx(1)


def test_the_options_are_as_likely_as_the_model_draws_them(tmp_path, game):
    """Evenly spaced uniforms measure the first step's probabilities, with no softmax of ours."""
    nb_draws, slot = 500, POWERS.index("FRANCE")
    inputs = sampling_inputs([Game()], [1.5] * nb_draws)
    inputs["uniforms"][0, :, slot, 0] = (np.arange(nb_draws) + 0.5) / nb_draws
    network = read_weights(BUNDLED["model-2"] / KERNEL_FILE).weights.compiled()
    places = inputs["step_starts"][0, slot, 0] + network.draw(inputs)[0][0, :, slot, 0]
    drawn = [order_vocabulary()[order] for order in inputs["options"][0, places]]
    assert len(set(drawn)) > 1
    for option in options_of(game, 0, "FRANCE", PlayedWeights(tmp_path)).steps[0]:
        assert option.probability == pytest.approx(drawn.count(option.text) / nb_draws, abs=0.003)


@pytest.mark.parametrize("hparams", [{"temperature": 0}, {"search_simulations": 4}])
def test_greedy_play_and_search_show_the_models_own_probabilities(tmp_path, hparams):
    is_search = "search_simulations" in hparams
    game = play(["search" if is_search else "model", "easy"], hparams=hparams | {"max_nb_years": 1})
    power, other = game.assigned_powers[:2]
    options = options_of(game, 0, power, PlayedWeights(tmp_path))
    assert ("search" if is_search else "played at 0") in options.basis
    assert min(shares_of(options)) > 0
    played = [
        sorted(entry.orders) for entry in search_candidates(game, 0, power) if entry.is_chosen
    ]
    assert played == [sorted(game.phases[0].orders[power].value)] * is_search
    of_bot = options_of(game, 0, other, PlayedWeights(tmp_path))
    assert "names no model" in of_bot.basis
    assert set(shares_of(of_bot)) == {None}


def test_only_the_weights_that_played_give_probabilities(tmp_path, game):
    def basis_of(record):
        options = options_of(record, 0, "FRANCE", PlayedWeights(tmp_path / "run"))
        assert ("cannot" in options.basis) == (set(shares_of(options)) == {None})
        return options.basis

    assert "does not say which weights" in basis_of(copy_of(game, models=[]))
    record = copy_of(game, players=[f"model:{tmp_path}/base@7"] * 7)
    for span in record.models:
        span.version, span.digest = 7, f"{12345:016x}"
    file = tmp_path / "base/7" / KERNEL_FILE
    file.parent.mkdir(parents=True)
    os.mkfifo(file)
    assert "are not here" in basis_of(record)
    file.unlink()
    stored = read_weights(BUNDLED["model-2"] / KERNEL_FILE)
    write_weights(file, stored)
    assert "are not here" in basis_of(record)
    stored = stored._replace(declared=stored.declared._replace(digest=12345))
    write_weights(file, stored._replace(weights=stored.weights._replace(temperature=3.0)))
    assert "do not give the probabilities" in basis_of(record)
    write_weights(file, stored)
    assert "As it was drawn" in basis_of(record)
    shutil.move(tmp_path / "base", tmp_path / "run/opponents")
    assert "As it was drawn" in basis_of(record)
