"""A reader resumes in the history that it was reading, or is told that it does not."""

import contextlib
import os
import shutil
import sqlite3
import threading

import pytest

from diplo_gen import InputError, ReplayClient, RunError, make_batch, read_games
from tests.commands import diplo_gen, wait_for
from tests.server.servers import Server, drain, flags_for, phases_in

pytestmark = pytest.mark.slow

SMALL = {"record": "compact", "nb_transitions_per_update": 1000}


def learn(folder, nb_quotas=1, **flags):
    with Server(folder, **SMALL | flags) as server, server.stream() as stream:
        items = drain(stream)
        for _ in range(nb_quotas - 1):
            stream.commit()
            stream.new_version()
            items += drain(stream)
        return items


def refusal(server, **place):
    with pytest.raises(InputError) as raised, server.stream(**place):
        pass
    return str(raised.value)


def test_a_position_resumes_after_its_item_through_kills_and_moves(tmp_path, caplog):
    items = learn(tmp_path / "run")
    learn(tmp_path / "run")
    with Server((tmp_path / "run").rename(tmp_path / "moved"), **SMALL) as server:
        with server.stream(position=items[4].position) as stream:
            assert (stream.position, next(stream)) == (items[4].position, items[5])
        assert "is not a position" in refusal(server, position="12 34")
    assert not caplog.text


def test_another_folder_refuses_a_position(tmp_path):
    item = learn(tmp_path / "a")[5]
    with Server(tmp_path / "b", **SMALL) as server, ReplayClient(server.address) as replay:
        server.wait_until_paused()
        assert "another run folder" in refusal(server, position=item.position)
        with server.stream(position=replay.stats()["position"]) as stream:  # as it advises
            assert stream.read_quota()[0].offset > item.offset


@pytest.mark.parametrize("restored", ["the folder", "the index"])
def test_a_restored_backup_refuses_later_positions_and_keeps_earlier_ones(tmp_path, restored):
    folder = tmp_path / "run"
    early = learn(folder)[-1]
    backup = shutil.copytree(folder, tmp_path / "backup")
    late = learn(folder, 2)[-1]
    if restored == "the folder":
        folder = backup
    else:
        for path in folder.glob("index.sqlite*"):
            path.unlink()
        for path in backup.glob("index.sqlite*"):
            shutil.copy(path, folder)
    with Server(folder, **SMALL | {"nb_transitions_per_update": 4000}) as server:
        assert server.wait_until_paused()["offset"] > late.offset
        assert "no longer has" in refusal(server, position=late.position)
        with server.stream(position=early.position) as stream:
            assert next(stream).offset > early.offset


def cut_the_partials(folder):
    with sqlite3.connect(folder / "index.sqlite") as index:
        (position,) = index.execute(
            "SELECT position FROM items WHERE NOT is_full_game AND offset > 9"
        ).fetchone()
    index.close()
    os.truncate(folder / "partials/00000000.pbz", position + 5)


def lose_a_middle_file_and_follow_the_advice(folder):
    (folder / "partials/00000001.pbz").unlink()
    assert "delete the folder's index.sqlite" in diplo_gen(*flags_for(folder, **SMALL)).stderr
    for path in folder.glob("index.sqlite*"):
        path.unlink()


@pytest.mark.parametrize(
    ("damage", "max_disk_gb"),
    [(cut_the_partials, 1), (lose_a_middle_file_and_follow_the_advice, 0.001)],
)
def test_after_a_repair_a_reader_gets_each_phase_of_each_stored_game_once(
    tmp_path, damage, max_disk_gb
):
    learn(tmp_path, 2, max_disk_gb=max_disk_gb)
    damage(tmp_path)
    learn(tmp_path, 1, max_disk_gb=1)  # What has been repaired opens again.
    with Server(tmp_path, **SMALL) as server, server.stream(name="new") as stream:
        items = drain(stream)
        for _ in range(2):
            stream.new_version()
            items += drain(stream)
    by_game = {game.id: game for game in read_games(tmp_path)}
    stored = [(it.id, ix) for it in by_game.values() for ix in range(len(it.phases) - 1)]
    items = [item for item in items if item.game_id in by_game]
    assert sorted(phases_in(items)) == sorted(stored) != []
    parts, whole = make_batch(items), make_batch(by_game.values())
    for name in ("prev_orders_state", "rewards", "done"):
        assert getattr(parts, name).sum() == pytest.approx(getattr(whole, name).sum())


@pytest.mark.parametrize(
    "meddle",
    [
        lambda folder: (folder / "games/00000000.pbz").unlink(),
        lambda folder: os.truncate(folder / "partials/00000000.pbz", 100),
        lambda folder: shutil.move(
            shutil.copy(folder / "games/00000000.pbz", folder / "x"), folder / "games/00000000.pbz"
        ),
        lambda folder: (folder / "index.sqlite").unlink(),
        lambda folder: (folder / "index.sqlite-wal").unlink(),
        shutil.rmtree,
    ],
)
def test_a_server_whose_files_are_taken_from_under_it_stops_and_counts_no_more(tmp_path, meddle):
    with Server(tmp_path / "run", **SMALL) as server, server.stream() as stream:
        drain(stream)
        meddle(tmp_path / "run")
        threading.Thread(target=release, args=[stream], daemon=True).start()
        assert server.finish()[0] == 1
        assert "was removed or changed" in server.errors.splitlines()[-1]
        assert stream.read(0) is None


def release(stream):
    with contextlib.suppress(RunError):
        stream.new_version()


@pytest.mark.parametrize("kind", ["games", "transitions"])
def test_the_disk_hold_never_waits_for_a_consumer_that_has_committed_all_it_was_sent(
    tmp_path, kind
):
    """Its games are so many and long that the budget is spent before the first is complete."""
    flags = {"games_per_worker": 100, "max_nb_years": 10, "max_disk_gb": 0.0003}
    with Server(tmp_path, **SMALL | flags) as server, server.stream() as learner:
        with server.stream(name="archiver", kind=kind) as archiver:

            def take_turn():
                for stream in (archiver, learner):
                    while stream.read(0.05):
                        pass
                    stream.commit()
                learner.new_version()
                return server.status()["games"] > 150

            wait_for(take_turn)
        with server.stream(name="archiver", kind=kind) as archiver:
            learner.commit()
            assert archiver.offset > 0
