"""The disk budget, in a folder that several commands have filled in turn."""

import functools
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diplo_gen import GameDataset, InputError, read_games
from diplo_gen.data.store.budget import DiskBudget
from diplo_gen.data.store.item import item_of
from diplo_gen.data.store.replay import Windows, sample_entries
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.protos.codecs import proto_to_zlib
from tests.games import play

TURNS = st.tuples(
    st.sampled_from(["stream", "other"]),
    st.sampled_from([0, 1, 3, 9]),
    st.sampled_from(["", "", "index lost", "killed in a drop"]),
)


@functools.cache
def one_game():
    return play("random", hparams={"max_nb_years": 1, "record": "compact"})


def append(folder, game_id):
    game = one_game()
    game.id = game_id
    item = item_of(game, proto_to_zlib(game), None)
    folder.append(item)
    folder.commit()


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(TURNS, min_size=2, max_size=5))
def test_only_the_streams_games_are_dropped_and_replay_has_all_the_others(turns):
    with tempfile.TemporaryDirectory() as name:
        path, ids, dropped = Path(name), [], set()
        for sort, count, fault in turns:
            with RunFolder(path) as folder:
                budget = DiskBudget(folder, 1) if sort == "stream" else None
                for _ in range(count):
                    ids.append(f"{sort}-{len(ids)}")
                    append(folder, ids[-1])
                files = {file: file.read_bytes() for file in path.glob("games/*")}
                if budget:
                    budget.enforce(2**62)
                    # The budget of one byte leaves the stream only the file that it is writing.
                    dropped |= {it for it in ids[:-1] if it.startswith("stream")}
                kept = [it for it in ids if folder.has_game(it)]
                assert not dropped & set(kept)
                assert {it for it in ids if it.startswith("other")} <= set(kept)
                for last_games in (0, 2):
                    ranks = Windows(folder).ranks(last_games, 0)
                    drawn = sample_entries(folder.index, ranks, 300, 1) if kept else []
                    assert len(ranks) == len(kept[-last_games:])
                    assert {entry.game_id for entry in drawn} == set(kept[-last_games:])
            if fault == "index lost":
                (path / "index.sqlite").unlink()
            elif fault and count:
                for file, content in files.items():
                    file.write_bytes(content)
            with RunFolder(path):
                assert [game.id for game in (read_games(path) if kept else ())] == kept
                assert len(list(path.glob("games/*"))) <= len(kept)


def fill_stream(folder, nb_games, most_bytes):
    budget = DiskBudget(folder, most_bytes)
    game = play(hparams={"max_nb_years": 1, "record": "compact"})
    for number in range(nb_games):
        game.id = f"{number:0200}"  # Long ids make the index a large part of the folder.
        folder.append(item_of(game, proto_to_zlib(game), number))
    folder.commit()
    return budget


def test_a_lowered_budget_goes_to_games_and_not_to_the_indexs_empty_pages(tmp_path):
    with RunFolder(tmp_path) as folder:
        fill_stream(folder, 2000, 400_000)
        DiskBudget(folder, 400_000).enforce(needed_after=2000)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < 450_000
    assert len(list(read_games(tmp_path))) > 50


def test_a_data_set_passes_over_the_games_that_are_dropped_from_under_it(tmp_path, caplog):
    with RunFolder(tmp_path) as folder:
        budget = fill_stream(folder, 200, 200_000)
        games = GameDataset(tmp_path)
        budget.enforce(needed_after=200)
    (batch,) = games.batches(10_000)
    kept = [game.id for game in read_games(tmp_path)]
    assert [games[number].id for number in sorted(set(batch.game_ix))] == kept
    assert f"passed over {200 - len(kept)} games" in caplog.text
    with pytest.raises(InputError, match="max_disk_gb"):
        games[0]
