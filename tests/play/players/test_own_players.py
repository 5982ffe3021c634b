import pytest

from diplo_gen import Game, InputError, adjacency, choose_orders, location_names
from diplo_gen.models.inference.interfaces import Query
from tests.games import lists, play


class Diarist:
    def __init__(self):
        self.events = []

    def on_game_start(self, turn):
        self.events.append(("start", turn))

    def get_orders(self, turn):
        self.events.append(("orders", turn))
        return []

    def on_game_end(self, turn):
        self.events.append(("end", turn))


def test_a_player_hears_of_the_start_and_the_end_and_sees_the_earlier_phases():
    player = Diarist()
    saved = play([player, "dumbbot"], hparams={"max_nb_years": 2})
    kinds, turns = zip(*player.events, strict=True)
    assert kinds == ("start", *["orders"] * (len(kinds) - 2), "end")
    assert {turn.game_id for turn in turns} == {saved.id}
    assert [len(turn.history) for turn in turns[:3]] == [0, 0, 1]
    assert turns[-1].done_reason == saved.done_reason
    for past, phase in zip(turns[-1].history, saved.phases[:-1], strict=True):
        assert (past.name, past.orders) == (phase.name, lists(phase.orders))
        assert past.results == lists(phase.results)


def test_a_querys_generator_is_new_in_each_phase_and_repeats_with_the_key():
    def draw(key):
        return Query(game, ("ITALY",), 1.0, {}, key).random.random()

    game = Game()
    spring = draw("one")
    assert draw("one") == spring != draw("two")
    game.process()
    assert draw("one") != spring


def test_any_player_can_be_asked_about_a_saved_position():
    saved = play("dumbbot")
    game = Game(saved.phases[3].state)
    assert game.get_units() == lists(saved.phases[3].state.units)
    decision = choose_orders("responder", game, "TURKEY", seed=1)
    assert decision == choose_orders("responder", game, "TURKEY", seed=1)
    assert len(decision.orders) == len(game.get_orderable_locations("TURKEY")) > 0
    assert game.set_orders("TURKEY", decision.orders) == []
    assert choose_orders(Diarist(), game, "TURKEY").orders == []
    with pytest.raises(InputError, match="SPAIN"):
        choose_orders("random", game, "SPAIN")


def test_the_graphs_say_where_armies_and_fleets_can_go():
    names = location_names()
    for kind in ("army", "fleet"):
        for name, row in zip(names, adjacency(kind), strict=True):
            game, unit = Game(), f"{kind[0].upper()} {name}"
            try:
                game.set_state({"name": "S1901M", "units": {"ITALY": [unit]}, "centers": {}})
            except InputError:
                assert not row.any()
                continue
            moves = {it.split()[3] for it in game.get_all_possible_orders()[name] if " - " in it}
            assert {names[it] for it in row.nonzero()[0]} == moves
