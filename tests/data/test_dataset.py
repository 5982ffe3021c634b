import pytest

from diplo_gen import Batch, GameDataset, InputError, make_batch, read_games
from diplo_gen.data.batches import dataset
from tests.commands import diplo_gen
from tests.data.test_batch_forms import assert_same_rows, keys_of
from tests.games import POWERS, lists
from tests.in_process import in_process


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    flags = "--num-games=30", "--max-nb-years=3", "--record=compact", "--seed=1", "--workers=1"
    starts = "--start-strategy=beginning=1,random_opening=1"
    assert diplo_gen("run", "--out", out, "--players=dumbbot", starts, *flags).returncode == 0
    return out


def ids_of(games):
    return [game.id for game in games]


def test_it_has_the_folders_games_and_the_viewers_filters(folder):
    games, stored = GameDataset(folder), sorted(read_games(folder), key=lambda game: game.id)
    assert list(games) == stored
    assert (games[-1], ids_of(games[3:5])) == (stored[-1], ids_of(stored[3:5]))
    opened = [game.id for game in stored if game.start_strategy == "random_opening"]
    assert ids_of(GameDataset(folder, start="random_opening")) == opened != []
    with pytest.raises(InputError, match="winer"):
        GameDataset(folder, winer="ITALY")


def test_a_split_is_by_game_and_by_its_seed(folder):
    games = GameDataset(folder)
    few, rest = games.split(0.2, seed=1)
    assert len(few) == 6
    assert sorted(ids_of(few) + ids_of(rest)) == ids_of(games)
    assert ids_of(few) == ids_of(games.split(0.2, seed=1)[0]) != ids_of(games.split(0.2, seed=2)[0])
    for share in (0, 0.001, 1, float("nan")):
        with pytest.raises(InputError, match="split"):
            games.split(share)


@pytest.mark.parametrize("size", [7, 100])
def test_an_epoch_has_every_phase_once(folder, size, monkeypatch):
    monkeypatch.setattr(dataset, "_ROWS_AT_ONCE", 40)
    games = GameDataset(folder)
    whole = make_batch(games)
    assert_same_rows(Batch.join(games.batches(size)), whole)
    parts = list(games.batches(size, shuffle=True, seed=1))
    assert {len(part) for part in parts[:-1]} == {size}
    shuffled = Batch.join(parts)
    keys = keys_of(shuffled)
    assert (games.nb_phases, keys != sorted(keys)) == (len(keys), True)
    assert_same_rows(shuffled[sorted(range(len(keys)), key=keys.__getitem__)], whole)
    assert keys_of(Batch.join(games.batches(size, shuffle=True, seed=1))) == keys


def test_the_tables_have_a_row_for_each_game_phase_and_order(folder, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    assert in_process("export", folder, "--format=parquet", "--out", tmp_path)[0] == 0
    games, phases, orders = (
        parquet.read_table(tmp_path / f"{name}.parquet").to_pylist()
        for name in ("games", "phases", "orders")
    )
    stored = list(read_games(folder))
    assert [(it["game_id"], it["start_strategy"], it["player_italy"]) for it in games] == [
        (game.id, game.start_strategy, "dumbbot") for game in stored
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
