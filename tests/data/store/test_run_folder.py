import json
import os
import resource
import shutil
import zlib
from pathlib import Path

import pytest

from diplo_gen import InputError, RunError, SavedGame, read_games
from diplo_gen.data.game_files.importing import import_games
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.protos.framing import read_records
from tests.commands import diplo_gen
from tests.games import by_number

FLAGS = ["--players", "random", "--max-nb-years", 3, "--update-phases", 4, "--workers", 1]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert diplo_gen("run", "--out", folder, "--num-games", 5, *FLAGS).returncode == 0
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def games_file(folder):
    return next(folder.glob("games/*.pbz"))


def records(folder):
    with games_file(folder).open("rb") as file:
        return list(read_records(file, ""))


def overwrite(path, position, data):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(data)


def entries(folder):
    with RunFolder(folder) as opened:
        rows = [
            entry._replace(offset=0, running_transitions=0) for entry in opened.index.select("")
        ]
        return sorted(rows), opened.index.totals._replace(offset=0)


def test_the_files_are_varint_framed_zlib_streams(folder):
    games = [SavedGame.FromString(zlib.decompress(record.payload)) for record in records(folder)]
    assert games == list(read_games(folder))
    assert len(games) == 5


@pytest.mark.parametrize("tail", [b"\x90", b"\x90\x4e\x78\x9c\x01", bytes(50)])
def test_an_interrupted_write_is_passed_over_and_then_removed(folder, original, tail):
    with games_file(folder).open("ab") as file:
        file.write(tail)
    assert len(list(read_games(folder))) == 5
    assert entries(folder) == entries(original)
    assert games_file(folder).read_bytes() == games_file(original).read_bytes()


def test_a_last_game_that_lost_its_end_is_reported_and_played_again(folder, original):
    last = records(folder)[-1]
    os.truncate(games_file(folder), last.end - 10)
    with pytest.raises(InputError, match=f"cut off in the record at offset {last.start_byte}"):
        list(read_games(folder))
    assert "5 of 5 (4 from before)" in diplo_gen("run", "--out", folder).stdout
    assert by_number(read_games(folder)) == by_number(read_games(original))


@pytest.mark.parametrize("keeps_index", [True, False])
@pytest.mark.parametrize(("offset", "data"), [(500, b"\xff" * 8), (0, b"\xff\xff\x7f"), (0, b"\0")])
def test_damage_is_reported_with_file_and_offset_and_never_cut_away(
    folder, keeps_index, offset, data
):
    path, position = games_file(folder), records(folder)[2].start_byte
    overwrite(path, position + offset, data)
    size = path.stat().st_size
    if not keeps_index:
        (folder / "index.sqlite").unlink()
    expected = f"{path.name} is damaged at offset {position}"
    with pytest.raises(InputError, match=expected):
        list(read_games(folder))
    for _ in range(2):
        with pytest.raises(InputError, match=expected), RunFolder(folder) as opened:
            list(map(opened.read, opened.index.select("")))
    assert path.stat().st_size == size


def test_a_lost_index_is_rebuilt_from_the_files(folder, original):
    (folder / "index.sqlite").unlink()
    assert entries(folder) == entries(original)
    with RunFolder(folder) as rebuilt, RunFolder(original) as earlier:
        assert rebuilt.index.note("dropped_through") > earlier.index.totals.offset


@pytest.mark.parametrize(
    "name", ["games", "partials", "index.sqlite", "lock", "history.jsonl", "changes.jsonl"]
)
def test_a_users_own_files_are_never_taken_for_a_runs(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        RunFolder(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_run_that_cannot_start_removes_only_what_it_made(tmp_path):
    seeded, new = tmp_path / "seeded", tmp_path / "new"
    (seeded / "opponents").mkdir(parents=True)
    for folder, name in ((seeded, "opponents/mine"), (new, "mine")):
        with pytest.raises(KeyError), RunFolder(folder):  # noqa: PT012
            (folder / name).write_text("mine")
            raise KeyError
        assert [path for path in folder.rglob("*") if path.is_file()] == [folder / name]


def test_every_report_of_a_full_disk_names_it(folder):
    with RunFolder(folder) as opened:
        with pytest.raises(RunError, match="make room"), opened.writing():
            Path("/dev/full").write_text("a record")
        with pytest.raises(RunError, match=r"No space left.*make room"):
            opened.commit()


@pytest.mark.parametrize("most_bytes", [0, 5000])
def test_a_disk_that_is_full_from_the_start_is_not_taken_for_damage(folder, most_bytes):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    result = diplo_gen("run", "--out", folder, "--num-games", 6, preexec_fn=limit_file_size)
    assert (result.returncode, "make room on the disk" in result.stderr) == (1, True)


def test_losing_several_imported_games_is_damage(original, tmp_path):
    import_games([original], tmp_path, pytest.fail)
    os.truncate(games_file(tmp_path), 1000)
    with pytest.raises(InputError, match=r"damaged at offset 1000.* 5 records"):
        RunFolder(tmp_path)


def test_two_writers_cannot_open_one_folder(folder):
    with RunFolder(folder):
        result = diplo_gen("run", "--out", folder)
    assert (result.returncode, "in use" in result.stderr) == (2, True)


def test_a_folder_of_a_later_format_is_refused(folder):
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | {"format_version": 3, "new": 1}))
    with pytest.raises(InputError, match="newer diplo-gen"):
        list(read_games(folder))


def spoil_the_index(folder):
    overwrite(folder / "index.sqlite", 4096, b"\xa5" * 4096)


def spoil_a_record(folder):
    overwrite(games_file(folder), records(folder)[2].start_byte + 500, b"\xff" * 8)
    (folder / "index.sqlite").unlink()


@pytest.mark.parametrize(
    ("spoil", "advice", "to_delete"),
    [
        (spoil_the_index, "delete it", ["index.sqlite"]),
        (lambda folder: games_file(folder).unlink(), "delete the folder's", ["index.sqlite"]),
        (spoil_a_record, "delete it and index.sqlite", ["games/00000000.pbz", "index.sqlite"]),
    ],
)
@pytest.mark.slow
def test_the_advice_about_damage_works(folder, original, spoil, advice, to_delete):
    spoil(folder)
    refused = diplo_gen("run", "--out", folder)
    assert (refused.returncode, advice in refused.stderr) == (2, True)
    for name in to_delete:
        (folder / name).unlink()
    assert diplo_gen("run", "--out", folder).returncode == 0
    assert by_number(read_games(folder)) == by_number(read_games(original))


def test_the_advice_about_a_damaged_run_json_works(folder, tmp_path):
    (folder / "run.json").write_text("{")
    assert "diplo-gen import" in diplo_gen("run", "--out", folder).stderr
    (folder / "run.json").unlink()
    assert "imported 5 games" in diplo_gen("import", folder, "--out", tmp_path / "new").stdout


def test_a_reader_names_a_damaged_index(folder, tmp_path):
    spoil_the_index(folder)
    result = diplo_gen("export", folder, "--out", tmp_path / "json")
    assert (result.returncode, "index.sqlite" in result.stderr) == (2, True)
