import pytest

from diplo_gen import Decision, make_batch, proto_to_zlib
from diplo_gen.protos.framing import length_prefix
from tests.games import POWERS, lists, play, state_bytes
from tests.in_process import in_process

parquet = pytest.importorskip("pyarrow.parquet")


class Builder:
    def get_orders(self, turn):
        is_winter = turn.game.get_current_phase().endswith("A")
        orders = ["F BRE B", "A MAR B"] if is_winter else ["A PAR H"]
        return Decision(orders, log_probs=[-1.0, -2.0][: len(orders)], value=0.25)


def tables(folder, *games):
    records = map(proto_to_zlib, games)
    (folder / "games").write_bytes(b"".join(length_prefix(len(it)) + it for it in records))
    assert in_process("export", folder / "games", "--format=parquet", "--out", folder)[0] == 0
    names = "games", "phases", "orders"
    return [parquet.read_table(folder / f"{name}.parquet").to_pylist() for name in names]


def test_the_tables_have_a_row_for_each_game_phase_and_order(tmp_path):
    stored = [play("dumbbot", hparams={"max_nb_years": 3}, game_number=n) for n in range(3)]
    games, phases, orders = tables(tmp_path, *stored)
    assert [(it["game_id"], it["start_strategy"], it["player_italy"]) for it in games] == [
        (game.id, "beginning", "dumbbot") for game in stored
    ]
    assert [it["return_italy"] for it in phases] == [
        it for game in stored for it in game.returns["ITALY"].value
    ]
    assert [(it["game_id"], it["phase"], it["order"], it["results"]) for it in orders] == [
        (game.id, phase.name, order, [it for it in lists(phase.results)[unit] if it])
        for game in stored
        for phase in game.phases
        for power in POWERS
        for order in phase.orders[power].value
        for unit in [" ".join(order.split()[:2])]
    ]


@pytest.fixture
def mixed():
    units = {"FRANCE": ["A PAR"], "ITALY": ["A ROM"]}
    start = state_bytes("F1901M", units, {"FRANCE": ["PAR", "BRE", "MAR"], "ITALY": ["ROM"]})
    hparams = {"max_nb_years": 1, "gamma": 0.5, "temperature": 0.75, "power": "FRANCE"}
    return play([Builder(), "random"], hparams=hparams, initial_state_bytes=start)


def test_each_number_comes_with_its_meaning_and_what_is_absent_is_null(tmp_path, mixed):
    mixed.models.add(powers=["FRANCE"], first_phase_ix=0, version=1, digest="aa")
    mixed.models.add(powers=["FRANCE"], first_phase_ix=1, digest="bb", has_foreign_values=True)
    for phase in mixed.phases:
        phase.model_versions["FRANCE"] = 1
    (game,), phases, orders = tables(tmp_path, mixed)
    assert (game["gamma"], game["reward"]) == (mixed.meaning.gamma, mixed.meaning.reward)
    columns = "value_france", "has_value_france", "digest_france", "value_italy", "digest_italy"
    assert [[it[name] for name in columns] for it in phases] == [
        [0.25, True, "aa", None, None],
        [0.25, False, "bb", None, None],
    ]
    columns = "order", "is_learner", "log_prob", "temperature", "digest"
    assert sorted([it[name] for name in columns] for it in orders if it["power"] == "FRANCE") == [
        ["A MAR B", True, -2, 0.75, "bb"],
        ["A PAR H", True, -1, 0.75, "aa"],
        ["F BRE B", True, -1, 0.75, "bb"],
    ]
    theirs = next(it for it in orders if it["power"] == "ITALY")
    assert [theirs[name] for name in columns[1:]] == [False, None, None, None]


def test_the_centre_count_that_an_earlier_release_stored_is_no_value(tmp_path, mixed):
    mixed.ClearField("meaning")
    mixed.phases[0].state_value["ITALY"] = 1
    (game,), (phase, _), _ = tables(tmp_path, mixed)
    assert (game["gamma"], phase["value_france"], phase["value_italy"]) == (None, 0.25, None)
    assert make_batch([mixed], POWERS).has_value[0].tolist() == [it == "FRANCE" for it in POWERS]
