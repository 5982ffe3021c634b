import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from diplo_gen import Batch, GameDataset, InputError, make_batch, read_games
from diplo_gen.data.batches import dataset
from diplo_gen.data.game_files.exporting import game_to_json
from diplo_gen.data.store.item import final_centers
from diplo_gen.models.model_folders import NEWEST_BUNDLED
from tests.commands import diplo_gen
from tests.data.test_batch_forms import assert_same_rows, keys_of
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


@pytest.mark.parametrize(
    ("filters", "named"),
    [
        ({"ending": "year limt"}, "did you mean 'year limit'"),
        ({"ending": "game_engine"}, "choose from draw, solo"),
        ({"player": "dumbot"}, "did you mean 'dumbbot'"),
        ({"player": "model"}, "unknown player"),
        ({"start": "backplay"}, "unknown start"),
        ({"version": 3}, "version 3"),
        ({"version": "9-2"}, "version 9-2"),
        ({"id": "no such"}, "in its id"),
        ({"winner": "Prussia"}, "unknown power"),
        ({"winner": "italy", "ending": "draw"}, "no game can"),
        ({"winner": "Nobody", "ending": "solo"}, "no game can"),
        ({"winner": "italy", "leader": "france"}, "no game can"),
        ({"map": "standard_france_austria"}, "passed over 30 games"),
    ],
)
def test_a_filter_that_names_something_unknown_or_impossible_is_refused(folder, filters, named):
    with pytest.raises(InputError, match=named):
        GameDataset(folder, **filters)


def test_a_filter_takes_other_spellings_and_an_outcome_that_no_game_had(folder, caplog):
    for ending in ("year limit", "Year_Limit", "phase_limit"):
        assert len(GameDataset(folder, ending=ending, player="DumbBot", winner="NOBODY")) == 30
    assert len(GameDataset(folder, ending="solo")) == 0
    assert "no game passes" in caplog.text


def imported(out, games):
    out.mkdir()
    for number, game in enumerate(games):
        (out / f"{number}.pb").write_bytes(game.SerializeToString())
    assert in_process("import", out, "--out", out / "run")[0] == 0
    return out / "run"


def test_the_player_model_is_found_under_both_its_names_in_any_of_the_folders(folder, tmp_path):
    games = list(GameDataset(folder)[:3])
    for game, name in zip(games, ("model", NEWEST_BUNDLED, "model-1"), strict=True):
        game.players[0] = name
    folders = [folder, imported(tmp_path / "a", games)]
    assert ids_of(GameDataset(folders, player="model")) == ids_of(games[:2])
    assert ids_of(GameDataset(folders, player="model-1")) == ids_of(games[2:])


def test_a_split_is_by_game_and_by_its_seed(folder):
    games = GameDataset(folder)
    few, rest = games.split(0.3, seed=1)
    assert sorted(ids_of(few) + ids_of(rest)) == ids_of(games)
    assert ids_of(few) == ids_of(games.split(0.3, seed=np.int64(1))[0])
    assert ids_of(few) != ids_of(games.split(0.3, seed=2)[0])
    assert {len(games.split(0.1, seed)[0]) for seed in range(20)} == {3}
    assert (len(few), len(rest.split(0.5, seed=1)[0]) in range(6, 16)) == (9, True)
    for share in (0, 1e-9, 1, float("nan"), "0.5"):
        with pytest.raises(InputError, match="split"):
            games.split(share)


def test_a_game_keeps_its_side_in_a_part_a_copy_a_merger_and_under_a_new_id(folder, tmp_path):
    def sides(games):
        return [
            {(game.id.partition("~")[0], *final_centers(game)) for game in part}
            for part in games.split(0.5)
        ]

    whole = sides(GameDataset(folder))
    assert in_process("export", folder, "--out", tmp_path / "json")[0] == 0
    # Other games take the ids first, so the import has to give ours new ones.
    others = list(GameDataset(folder))
    for game, game_id in zip(others, ids_of(others)[::-1], strict=True):
        game.id = game_id
    merged = imported(tmp_path / "merged", others)
    assert in_process("import", tmp_path / "json", "--out", merged)[0] == 0
    assert sum("~" in game.id for game in GameDataset(merged)) == 30
    assert sides(GameDataset(tmp_path / "json")) == whole
    assert all(map(set.issubset, whole, sides(GameDataset(merged))))
    assert all(map(set.issuperset, whole, sides(GameDataset(folder)[:20])))


def test_games_that_share_one_id_are_split_too(folder, tmp_path):
    lines = [json.dumps(game_to_json(game) | {"id": "game"}) for game in read_games(folder)]
    (tmp_path / "games.jsonl").write_text("\n".join(lines))
    games = GameDataset(tmp_path / "games.jsonl")
    assert 12 < np.mean([len(games.split(0.5, seed)[0]) for seed in range(50)]) < 18


def test_a_pickled_data_set_has_its_games_in_another_working_folder(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder.parent)
    games = GameDataset([folder.name, next(folder.glob("games/*"))])[20:40]
    sent, expected = pickle.dumps(games), list(games)
    monkeypatch.chdir(tmp_path)
    del games
    assert list(pickle.loads(sent)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_loaders_workers_give_each_row_once(folder, context):
    pytest.importorskip("torch")
    program = f"""if 1:
        from torch.utils.data import DataLoader
        from diplo_gen import GameDataset, make_batch
        games = GameDataset([{str(folder)!r}, {str(next(folder.glob("games/*")))!r}])[20:40]
        loader = DataLoader(
            games, 3, True, collate_fn=make_batch, num_workers=2,
            multiprocessing_context={context!r},
        )
        def keys(batches):
            return sorted(key for it in batches for key in zip(it.game_ids, it.phase_ix))
        assert keys(loader) == keys([make_batch(games)]) != []
    """
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)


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
