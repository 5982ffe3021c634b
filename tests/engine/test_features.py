import hashlib

import numpy as np

from diplo_gen import (
    Decision,
    Game,
    State,
    adjacency,
    board_state,
    model_inputs,
    order_table,
    order_vocabulary,
    prev_orders_state,
)
from diplo_gen.engine.features import WAIVE_ID
from diplo_gen.engine.maps import load_map
from diplo_gen.protos.game_pb2 import StringList
from tests.games import dipnet_games, play, read_json, replay

ROW = load_map().locs.index


def ones(array, loc):
    return np.flatnonzero(array[ROW(loc)]).tolist()


def test_arrays_equal_those_that_dipnet_stored(reference_data):
    nb_boards = nb_orders = 0
    for game in dipnet_games(reference_data).values():
        for phase in game.phases[:-1]:
            assert board_state(phase.state).ravel().tolist() == phase.state.board_state
            nb_boards += 1
            if phase.name.endswith("M"):
                assert prev_orders_state(phase).ravel().tolist() == phase.prev_orders_state
                nb_orders += 1
    assert (nb_boards, nb_orders) > (400, 300)


def test_vocabulary_and_adjacency_are_dipnets(reference_data):
    theirs = read_json(reference_data / "dipnet/vocabulary.json.gz")["orders"]
    assert order_vocabulary()[: len(theirs)] == theirs
    rows = read_json(reference_data / "dipnet/map.json")["adjacency_rows"]
    assert ["".join(map(str, row)) for row in adjacency().astype(int)] == rows


def test_ids_never_change():
    """Stored games and trained models depend on them."""
    digest = hashlib.sha256("\n".join(order_vocabulary()).encode()).hexdigest()
    assert (len(set(order_vocabulary())), digest[:16]) == (19367, "950d75fd5723e66b")


def test_every_order_is_recorded_under_its_own_id_and_one_that_is_never_legal_under_0():
    orders = [*order_vocabulary()[WAIVE_ID:], "A PAR - MOS", "F BRE S A MOS"]

    class SaysEverything:
        def get_orders(self, turn):
            return Decision(orders, [0.0] * len(orders))

    # With one build to make, no order is a loose spelling of a legal one.
    start = State(name="W1901A", centers={"FRANCE": StringList(value=["PAR"])}).SerializeToString()
    game = play(
        [SaysEverything(), "hold"],
        hparams={"max_nb_years": 1, "power": "FRANCE"},
        initial_state_bytes=start,
    )
    assert game.phases[0].policy["FRANCE"].tokens == [
        *range(WAIVE_ID, len(order_vocabulary())),
        0,
        0,
    ]


def test_the_order_table_describes_each_id():
    table, vocabulary = order_table(), order_vocabulary()
    assert table[vocabulary.index("F MAO S F POR - SPA/NC")].tolist() == [
        *(4, 1),
        *map(ROW, ["MAO", "POR", "SPA/NC"]),
    ]
    assert table[vocabulary.index("A PAR B")].tolist() == [8, 0, ROW("PAR"), -1, -1]


def test_a_fleet_on_a_coast_marks_that_coast_and_its_province():
    board = model_inputs([Game()])["board_state"][0]
    russian_fleet, no_unit, rest = [1, 8], [2, 10], [15, 23, 26, 32]
    assert ones(board, "STP") == ones(board, "STP/SC") == russian_fleet + rest
    assert ones(board, "STP/NC") == no_unit + rest


def test_a_move_by_convoy_has_nobody_at_its_destination_as_in_dipnet():
    game = Game()
    units = {"FRANCE": ["A BRE", "F ENG"]}
    game.set_state({"name": "S1901M", "units": units, "centers": {"ENGLAND": ["LON"]}})
    game.set_orders("FRANCE", ["A BRE - LON VIA", "F ENG C A BRE - LON"])
    game.process()
    orders = model_inputs([game])["prev_orders_state"][0]
    assert ones(orders, "BRE") == [0, 5, 12, 23, 31, 39]
    assert ones(orders, "ENG") == [1, 5, 14, 18, 25]


def test_a_model_sees_the_stored_arrays_and_what_they_omit():
    latest = np.zeros(81 * 40)
    for phase, game in replay(play("dumbbot", hparams={"max_nb_years": 8})):
        inputs = {name: array[0] for name, array in model_inputs([game]).items()}
        assert inputs["board_state"].ravel().tolist() == phase.state.board_state
        np.testing.assert_array_equal(inputs["prev_orders_state"].ravel(), latest)
        season, year, kind = phase.name[0], int(phase.name[1:5]), phase.name[5]
        assert inputs["phase"].tolist() == ["SFW".index(season), "MRA".index(kind), year - 1901]
        assert inputs["builds_due"].tolist() == [phase.state.builds[p].count for p in game.powers]
        if kind == "M":
            latest = prev_orders_state(phase).ravel()
            assert latest.tolist() == phase.prev_orders_state
        else:
            assert prev_orders_state(phase).tolist() == np.zeros((81, 40)).tolist()
