import pytest

from diplo_gen import Game
from tests.engine.cases import play_case, read_cases
from tests.games import position_of, read_json, tidy

CASES = read_cases("datc.cases") | read_cases("faults.cases")


@pytest.mark.parametrize("title", CASES)
def test_case_comes_out_as_written(title):
    play_case(CASES[title])


def test_every_numbered_case_of_the_datc_is_there():
    sizes = dict(zip("ABCDEFGHIJ", [12, 15, 9, 34, 15, 24, 18, 16, 7, 11], strict=True))
    numbers = [f"6.{section}.{n + 1}" for section, size in sizes.items() for n in range(size)]
    assert [title.split()[0] for title in read_cases("datc.cases")] == numbers


def test_a_case_with_a_wrong_outcome_fails():
    with pytest.raises(AssertionError):
        play_case(["AUS A VIE - TYR +", "ITA A VEN - TYR"])


# MILA labels these in ways that its own table of labels does not explain.
ODD_LABELS = {"6.B.14", "6.D.31", "6.G.2", "6.G.3", "6.G.4", "6.G.6", "6.G.7"}


@pytest.mark.parametrize("name", ["datc", "reported", "mila_wrong"])
def test_reference_cases_pass(reference_data, name):
    cases = read_json(reference_data / f"rules/{name}.jsonl")
    assert cases
    for case in cases:
        game = Game()
        game.set_state(case | {"name": case["phase"]})
        for step in case["steps"]:
            listed = {order for own in game.get_all_possible_orders().values() for order in own}
            for power, orders in step["orders"].items():
                game.set_orders(power, orders)
            results = game.process().results
            state, after = game.get_state(), step["after"]
            assert position_of(state) == position_of(after | {"name": after["phase"]}), case["id"]
            for power, retreats in state["retreats"].items():
                assert tidy(retreats) == tidy(after["retreats"].get(power, {})), case["id"]
            for orders in step.get("must_not_be_listed", {}).values():
                assert listed.isdisjoint(orders), case["id"]
            if step["results"] is not None and case["id"] not in ODD_LABELS:
                assert results == step["results"], case["id"]


def test_human_games_replay_to_their_recorded_positions(reference_data):
    differences = []
    for recorded in read_json(reference_data / "human/games.jsonl.gz"):
        game, expected = Game(), Game()
        for phase in recorded["phases"]:
            # Loading a state drops the trapped units that dipcc shows for a phase.
            expected.set_state(phase["state"])
            if phase["name"].endswith("R") and not any(expected.get_orderable_locations().values()):
                continue
            ours, theirs = game.get_state(), expected.get_state()
            if (position_of(ours), ours["retreats"]) != (position_of(theirs), theirs["retreats"]):
                differences.append((recorded["id"], phase["name"]))
                game.set_state(phase["state"])
            if not game.is_game_done:
                for power, orders in phase["orders"].items():
                    game.set_orders(power, orders)
                game.process()
    assert differences == [("cicero_443777", "F1907R")]
