"""The core beside a plain solver of the DATC's equations, and beside MILA's engine."""

import random

import diplomacy
import pytest

from diplo_gen import Game
from tests.engine.cases import read_cases
from tests.engine.reference import compare
from tests.engine.reference.geography import POWERS
from tests.engine.reference.positions import coordinated_case
from tests.games import position_of, tidy


@pytest.mark.slow
def test_crowded_boards_come_out_as_the_equations_say():
    nb_paradoxes = nb_rings = 0
    for seed in range(10**6, 10**6 + 2000):
        case = coordinated_case(seed)
        solver = compare.solve(case)
        assert compare.play(compare.set_up(Game(), case), case) == solver.outcome(), seed
        nb_paradoxes += solver.nb_paradoxes
        nb_rings += solver.nb_rings
    assert nb_paradoxes > 20
    assert nb_rings > 3


@pytest.mark.slow
def test_crowded_boards_differ_from_mila_only_in_the_documented_ways():
    seen = compare.compare(range(400))
    assert [what for what in seen if what.startswith("WRONG")] == []
    assert seen["own support helps a convoyed attack"] > 0


def test_the_solver_agrees_on_the_written_cases_whose_orders_are_all_legal():
    powers = {power[:3]: power for power in POWERS}
    nb_checked = 0
    for title, lines in (read_cases("datc.cases") | read_cases("faults.cases")).items():
        lines = lines[: lines.index("retreats")] if "retreats" in lines else lines
        if "winter" in lines or any(sign in "".join(lines) for sign in ("?", "=>", "units")):
            continue
        rows = [line.split(" ", 1) for line in lines if line[:3] in powers]
        case = [(powers[p], order.strip(" +!x")) for p, own in rows for order in own.split(";")]
        assert compare.play(compare.set_up(Game(), case), case) == compare.solve(case).outcome(), (
            title
        )
        nb_checked += 1
    assert nb_checked > 120


@pytest.mark.parametrize(
    "map_name", ["standard", "standard_france_austria", "standard_germany_italy"]
)
def test_whole_games_run_as_in_mila(map_name):
    draw = random.Random(map_name)
    ours, theirs = Game(map_name), diplomacy.Game(map_name=map_name)
    while not ours.is_game_done and ours.get_current_phase() != "S1921M":
        legal = compare.legal_lists(ours)
        assert legal == compare.legal_lists(theirs)
        assert ours.get_orderable_locations() == theirs.get_orderable_locations()
        for power, locs in ours.get_orderable_locations().items():
            # Some orders are left out, so that civil disorder is compared too.
            orders = [draw.choice(legal[loc]) for loc in locs if draw.random() < 0.8]
            assert ours.set_orders(power, orders) == []
            theirs.set_orders(power, [order for order in orders if order != "WAIVE"], expand=False)
        ours.process()
        theirs.process()
        state, their_state = ours.get_state(), theirs.get_state()
        assert position_of(state) == position_of(their_state)
        for key in ("homes", "influence"):
            assert tidy(state[key]) == tidy(their_state[key])
        for power, builds in their_state["builds"].items():
            assert state["builds"][power] == builds | {"homes": sorted(builds["homes"])}
