"""Folders that 0e20866 and 5e0ede2 wrote, on their way to format 2."""

import contextlib
import fcntl
import json
import shutil
import sqlite3
import subprocess
import sys

import pytest

from diplo_gen import GameDataset, InputError, read_games
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.data.store.run_reader import GameFilter, GameFinder, RunReader
from diplo_gen.data.store.upgrade import upgrade
from diplo_gen.generator.run_spec import settle_hparams
from tests.commands import ROOT

FIXTURES = ROOT / "tests/fixtures"
FOLDERS = sorted(str(path.parent.relative_to(FIXTURES)) for path in FIXTURES.glob("*/*/run.json"))


def copy_of(name, parent, **hparams):
    folder = shutil.copytree(FIXTURES / name, parent / "copy", ignore=lambda *_: ["models"])
    if hparams:
        fields = manifest(folder)
        (folder / "run.json").write_text(
            json.dumps(fields | {"hparams": fields["hparams"] | hparams})
        )
    return folder


def manifest(folder):
    return json.loads((folder / "run.json").read_text())


def contents(folder, pattern="*"):
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


def state(folder):
    with contextlib.closing(sqlite3.connect(folder / "index.sqlite")) as index:
        version = index.execute("PRAGMA user_version").fetchone()
        return manifest(folder), version, sorted(index.iterdump()), contents(folder, "*.pbz")


@pytest.mark.parametrize("name", FOLDERS)
def test_readers_change_nothing_and_an_upgrade_changes_no_game(name, tmp_path):
    def read():
        reader = RunReader(folder)
        page = GameFinder(reader).page(GameFilter())
        return list(read_games(folder)), len(GameDataset(folder)), page, reader.manifest().hparams

    folder = copy_of(name, tmp_path)
    files, records = contents(folder), contents(folder, "*.pbz")
    before = read()
    assert contents(folder) == files
    assert len(before[0]) == before[2].nb_matching > 0

    upgrade(folder)
    assert manifest(folder)["format_version"] == 2
    assert (read(), contents(folder, "*.pbz")) == (before, records)
    upgraded = contents(folder)
    upgrade(folder)
    assert contents(folder) == upgraded


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        ("format-1/run", {"players": ["model", "search"]}, ["model-1", "search:model-1"]),
        ("format-1/run", {"players": ["model"], "serving": "host:8500"}, ["model"]),
        ("format-1/run", {"players": ["random"], "serving": "host:8500"}, ["random"]),
        ("format-1-5e0ede2/run", {}, ["model-2", "dumbbot"]),
        ("format-1-5e0ede2/run", {"players": ["search", "model-1"]}, ["search:model-2", "model-1"]),
        ("format-1-5e0ede2/run-adapter", {}, ["model-1"]),
    ],
)
def test_model_becomes_the_one_that_it_meant_and_the_first_command_goes_on(
    name, written, meant, tmp_path
):
    folder = copy_of(name, tmp_path, **written)
    then = manifest(folder)["hparams"]
    with RunFolder(folder) as opened:
        for given in ({}, {"players": then["players"]}):
            hparams = settle_hparams(opened, given)
            assert (list(hparams.players), hparams.adapter) == (meant, then["adapter"])
            assert bool(hparams.serving) == (meant == ["model"])
    assert manifest(folder)["hparams"]["players"] == meant


def test_a_learner_that_had_every_seat_has_them_again_only_if_that_is_asked_for(tmp_path, caplog):
    with RunFolder(copy_of("format-1/served", tmp_path)) as opened:
        assert settle_hparams(opened, {}).learner_seats is None
        assert settle_hparams(opened, {"learner_seats": 7}).learner_seats == 7
        with pytest.raises(InputError, match="learner_seats"):
            settle_hparams(opened, {"learner_seats": 3})
        assert opened.manifest.upgraded["hparams_before"] == {"learner_seats": 7}


@pytest.mark.parametrize(
    ("name", "games", "partials"),
    [
        ("format-1/served", True, True),
        ("format-1-5e0ede2/run", False, False),
        ("format-1-5e0ede2/imported", False, False),
        ("format-1-5e0ede2/served", False, True),  # Its file of games begins with imported ones.
        ("format-1-5e0ede2/trained", True, True),
    ],
)
def test_only_a_file_that_holds_nothing_but_the_stream_may_be_dropped(
    name, games, partials, tmp_path
):
    with RunFolder(copy_of(name, tmp_path)) as opened:
        assert [opened.is_of_stream(kind, 0) for kind in (True, False)] == [games, partials]


def test_a_folder_that_an_earlier_release_is_writing_is_read_but_not_upgraded(tmp_path):
    folder = copy_of("format-1/served", tmp_path)
    files = contents(folder)
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(InputError, match="in use"):
            upgrade(folder)
        assert list(read_games(folder))
    assert contents(folder) == files


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    folder = copy_of("format-1/served", tmp_path)
    (folder / "run.json").write_text('{"format_version": 3}')
    files = contents(folder)
    for use in (upgrade, RunFolder, RunReader):
        with pytest.raises(InputError, match="format 3, of a newer diplo-gen"):
            use(folder)
    assert contents(folder) == files


# Each fork upgrades a copy, and is killed after one more of its calls into C than the one before.
KILLED = """
import itertools, os, shutil, sqlite3, sys
from pathlib import Path
from diplo_gen.data.store.upgrade import upgrade

WRITES = {"open", "write", "close", "__exit__", "fsync", "replace", "execute", "executescript",
          "executemany", "commit"}

def count(frame, event, function):
    global nb_left
    if event == "c_return" and function.__name__ in WRITES and (nb_left := nb_left - 1) < 0:
        os.kill(os.getpid(), 9)

source = Path(sys.argv[1])
upgrade(shutil.copytree(source, source.with_name("undisturbed")))
for nb_left in itertools.count():
    folder = shutil.copytree(source, source.with_name(f"killed-{nb_left}"))
    if not os.fork():
        sys.setprofile(count)
        upgrade(folder)
        os._exit(0)
    if (status := os.wait()[1]) != 9:
        sys.exit(status)
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format-1/served", "format-1-5e0ede2/run"])
def test_an_upgrade_that_is_killed_at_any_point_is_finished_by_the_next(name, tmp_path):
    source = copy_of(name, tmp_path)
    subprocess.run([sys.executable, "-P", "-c", KILLED, source], check=True, capture_output=True)
    games, expected, stages = list(read_games(source)), state(tmp_path / "undisturbed"), set()
    for folder in tmp_path.glob("killed-*"):
        assert list(read_games(folder)) == games
        assert len(RunReader(folder).latest()) == len(games)
        stages.add((manifest(folder)["format_version"], *state(folder)[1]))
        upgrade(folder)
        assert state(folder) == expected
    assert stages == {(1, 0), (2, 0), (2, 3)}
