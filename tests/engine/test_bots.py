from collections import Counter

import numpy as np
import pytest

from diplo_gen import Game, InputError, sampling_inputs
from tests.games import POWERS, lists, play, replay


def solo_rate(one, six, nb_games):
    wins = 0
    for seed in range(nb_games):
        game, power = Game(), POWERS[seed % 7]
        game.play_out(dict.fromkeys(POWERS, six) | {power: one}, seed)
        wins += len(game.get_centers(power)) >= 18
    return wins / nb_games


@pytest.mark.slow
@pytest.mark.parametrize(
    ("one", "six", "published"),
    [("dumbbot", "random", 86.4), ("dumbbot", "easy", 72.9), ("easy", "random", 85.7)],
)
def test_solo_rates_are_within_ten_points_of_dipnets_players(one, six, published):
    assert 100 * solo_rate(one, six, 1001) == pytest.approx(published, abs=10)


@pytest.mark.slow
def test_the_responder_wins_most_of_its_games_against_dumbbots():
    assert solo_rate("responder", "dumbbot", 70) >= 0.8


@pytest.mark.parametrize("bot", ["random", "easy", "dumbbot", "responder"])
@pytest.mark.parametrize("map_name", ["standard", "standard_france_austria"])
def test_bots_give_only_legal_orders_and_all_that_are_due(bot, map_name):
    for phase, game in replay(play(bot, hparams={"max_nb_years": 25, "map": map_name})):
        assert not phase.sampled_orders
        legal = game.get_all_possible_orders()
        for power, orders in lists(phase.orders).items():
            assert all(order in legal[order[2:5]] for order in orders)
            due = phase.state.builds[power].count
            if not phase.name.endswith("A"):
                assert sorted(order[2:5] for order in orders) == game.get_orderable_locations(power)
            elif due < 0 or bot != "random":
                assert len(orders) == abs(due)


def test_hold_gives_no_orders():
    assert not any(any(lists(phase.orders).values()) for phase in play("hold").phases)


def test_easy_never_supports_or_sends_two_units_to_one_province():
    for phase in play("easy", hparams={"max_nb_years": 20}).phases:
        for orders in lists(phase.orders).values():
            moves = [(order[2:5], order.split()[3][:3]) for order in orders if " - " in order]
            assert not any(" S " in order for order in orders)
            assert len({to for _, to in moves}) == len(moves)
            assert not any((to, start) in moves for start, to in moves)


def test_dumbbots_supports_match_its_moves():
    nb_supports = 0
    for phase in play("dumbbot", hparams={"max_nb_years": 20}).phases:
        supports = [o for own in lists(phase.orders).values() for o in own if " S " in o]
        nb_supports += len(supports)
        for order in (order for order in supports if " - " in order):
            move = order.partition(" S ")[2]
            assert any(o.startswith(move) for own in lists(phase.orders).values() for o in own)
    assert nb_supports > 30


def test_random_removes_each_unit_equally_often():
    units = ["A YOR", "A MUN", "A SYR"]
    survivors = Counter()
    for seed in range(1500):
        game = Game()
        game.set_state({"name": "W1901A", "units": {"ITALY": units}, "centers": {"ITALY": ["ROM"]}})
        game.play_out("random", seed, last_year=1901)
        survivors.update(game.get_units("ITALY"))
    assert [survivors[unit] for unit in units] == pytest.approx([500] * 3, abs=70)


def test_a_numpy_integer_is_the_same_seed_as_the_number():
    def drawn(seed):
        game = Game()
        game.play_out("random", seed, last_year=1902)
        return game.get_state(), sampling_inputs([game], seed=seed)["uniforms"].tolist()

    assert drawn(np.int64(7)) == drawn(np.uint8(7)) == drawn(7) != drawn(8)
    with pytest.raises(InputError, match="whole number"):
        drawn(0.5)
