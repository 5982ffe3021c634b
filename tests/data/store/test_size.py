"""Work is counted in SQLite's own steps, which no load on the machine can change."""

import random

import pytest

from diplo_gen import InputError
from diplo_gen.data.store import index as index_file
from diplo_gen.data.store.budget import DiskBudget
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.replay import Windows, sample_entries
from diplo_gen.data.store.run_folder import RunFolder


def add_game(folder, version, payload=b"game"):
    number = folder.index.totals.next_game_number
    item = Item(
        f"g{number}", number, "standard", True, 0, 1, 7, 7, version, version, "", b"", payload
    )
    return folder.append(item)


def test_opening_and_sampling_take_no_more_steps_in_a_larger_folder(tmp_path, monkeypatch):
    steps, connect = [], index_file.sqlite3.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 1)
        return connection

    def count_steps(nb_games):
        with RunFolder(tmp_path / str(nb_games)) as folder:
            for number in range(nb_games):
                add_game(folder, 1 + (number >= nb_games - 20))
        with monkeypatch.context() as patch:
            patch.setattr(index_file.sqlite3, "connect", counting)
            steps.clear()
            with RunFolder(folder.path) as folder:
                windows = Windows(folder)
                for window in ((0, 0), (10, 0), (0, 1)):
                    assert len(sample_entries(folder.index, windows.ranks(*window), 8, 1)) == 8
                nb_steps = len(steps)
                windows.ranks(0, 2)  # It holds every game, and is listed once.
                add_game(folder, 2)
                folder.commit()
                steps.clear()
                assert len(windows.ranks(0, 2)) == nb_games + 1
                return nb_steps + len(steps)

    assert 0 < count_steps(5000) == count_steps(50)


def test_windows_follow_games_that_come_out_of_order_and_are_dropped(tmp_path):
    draws = random.Random(1)
    with RunFolder(tmp_path) as folder:
        windows = Windows(folder)
        budget = DiskBudget(folder, folder.index.size_in_bytes() + 100_000)
        for number in range(200):
            add_game(folder, number // 20 + draws.randrange(3), bytes(2000))
            folder.commit()
            budget.enforce(needed_after=number)
            entries = list(folder.index.select("ORDER BY offset"))
            last_games, last_versions = draws.choice([0, 5]), draws.randint(1, 6)
            since = max(entry.newest_version for entry in entries) - last_versions + 1
            expected = [e.game_rank for e in entries[-last_games:] if e.newest_version >= since]
            assert list(windows.ranks(last_games, last_versions)) == expected
        assert entries[0].game_rank > 100


@pytest.mark.parametrize("place", [0, 1, 100])
def test_damage_to_the_file_being_written_is_reported(tmp_path, place):
    with RunFolder(tmp_path) as folder:
        entry, _ = (add_game(folder, 1, bytes(200)) for _ in range(2))
        assert folder.read(entry) == bytes(200)
        with next(tmp_path.glob("games/*")).open("r+b") as file:
            file.seek(place)
            file.write(b"\x02")
        with pytest.raises(InputError, match=r"00000000.pbz is damaged at offset 0"):
            folder.read(entry)
