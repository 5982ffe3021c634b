import collections
import math
import shutil

import numpy as np
import pytest

from diplo_gen import Game, InputError, analyse, choose_orders, publish_version
from diplo_gen.models.model_folders import BUNDLED
from tests.games import POWERS, play
from tests.recurrent_model import expected_states, write_scoring_model


def positions_of(saved):
    game = Game(saved.map)
    for phase in saved.phases[:-1]:
        yield game
        for power, orders in phase.orders.items():
            game.set_orders(power, list(orders.value))
        game.process()


@pytest.mark.parametrize("player", ["model-1", "model-2(temperature=0.5)"])
def test_values_and_probabilities_are_those_that_play_records(player):
    saved = play(player, hparams={"max_nb_years": 2})
    analyses = analyse(player, positions_of(saved), seed=1, nb_draws=64)
    nb_found = 0
    for analysis, phase in zip(analyses, saved.phases[:-1], strict=True):
        assert analysis.values == dict(phase.state_value)
        for power, order_sets in analysis.order_sets.items():
            chances = {frozenset(orders): chance for orders, chance in order_sets}
            assert sum(chances.values()) == pytest.approx(1)
            played = frozenset(phase.orders[power].value)
            if phase.name.endswith("M") and played in chances:
                own = chances[played] * analysis.coverage[power]
                assert own == pytest.approx(math.exp(sum(phase.policy[power].log_probs)), 1e-4)
                nb_found += 1
    assert nb_found > 10


def test_a_seed_and_a_position_decide_the_answer_among_any_others():
    games = [Game(), Game("standard_france_austria"), Game()]
    games[2].play_out("random", 1, 1903)
    states = [game.get_state() for game in games]
    for player in ("model-2", "search:model-2"):
        together = analyse(player, games, seed=1)
        assert together == [analyse(player, [game], seed=1)[0] for game in games]
        assert together != analyse(player, games, seed=2)
        assert together[1].values.keys() == together[1].order_sets.keys() == {"AUSTRIA", "FRANCE"}
    assert [game.get_state() for game in games] == states
    assert analyse("model-2", []) == []


def test_a_search_goes_by_its_seats_settings():
    (narrow,) = analyse("search:model-1(search_candidates=2)", [Game()], seed=1)
    (wide,) = analyse("search:model-1", [Game()], seed=1, hparams={"search_candidates": 6})
    (greedy,) = analyse("search:model-1(search_candidates=6,temperature=0)", [Game()], seed=1)
    assert max(map(len, narrow.order_sets.values())) == 2 < max(map(len, wide.order_sets.values()))
    assert greedy.order_sets == {it: [(wide.order_sets[it][0][0], 1)] for it in POWERS}
    assert wide.coverage == pytest.approx(dict.fromkeys(POWERS, 1))
    assert wide.values != analyse("model-1", [Game()])[0].values
    assert wide.gamma == pytest.approx(0.96)


def test_a_search_in_the_last_phase_values_the_final_reward():
    """Nobody can gain a centre by building, so the search has nothing to estimate."""
    game = Game()
    game.set_orders("FRANCE", ["A MAR - SPA"])
    game.process()
    game.process()
    hparams = {"max_nb_years": 1, "search_simulations": 200}
    (analysis,) = analyse("search:model-2", [game], seed=1, hparams=hparams)
    centers = collections.Counter({power: len(game.get_centers(power)) for power in POWERS})
    shares = {power: 34 / 2 * centers[power] / centers.total() for power in POWERS}
    assert analysis.values == pytest.approx(shares, abs=1e-3)


def test_each_call_asks_the_newest_version(tmp_path):
    for version, name in enumerate(("model-1", "model-2"), 1):
        with publish_version(tmp_path, version) as folder:
            shutil.copytree(BUNDLED[name], folder, dirs_exist_ok=True)
        (analysis,) = analyse(f"model:{tmp_path}", [Game()])
        assert analysis.version == version
        assert analysis.values["ITALY"] == choose_orders(name, Game(), "ITALY").value


def test_a_model_with_a_memory_needs_it_after_the_first_phase(tmp_path):
    write_scoring_model(tmp_path / "1", 2)
    player, saved = f"model:{tmp_path}", play(hparams={"max_nb_years": 2})
    states = expected_states(saved, 2)
    analyses = analyse(player, positions_of(saved), memories=[None, *states[1:-1]])
    assert np.allclose([analysis.next_memory for analysis in analyses], states[1:], atol=1e-4)
    with pytest.raises(InputError, match="the model has a memory"):
        analyse(player, positions_of(saved))


@pytest.mark.parametrize(
    ("player", "games", "more", "message"),
    [
        ("dumbbot", [Game()], {}, "a model or a search"),
        ("model-2", Game(), {}, "a list of Games"),
        ("model-2", [{}], {}, "Game"),
        ("model-2", [Game()], {"nb_draws": 0}, "nb_draws"),
        ("model-2", [Game()], {"memories": []}, "1 games, but 0 memories"),
        ("model-2", [Game()], {"memories": [np.zeros((7, 2))]}, "no memory"),
    ],
)
def test_a_bad_argument_is_named(player, games, more, message):
    with pytest.raises(InputError, match=message):
        analyse(player, games, **more)
