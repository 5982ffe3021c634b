"""Folders that earlier releases wrote open and go on, wherever they are moved to."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from diplo_gen import GameStream, ReplayClient, make_batch, read_games
from tests.released.commands import diplo_gen, serving

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures/format-1"
LATER_FIXTURES = FIXTURES.with_name("format-1-5e0ede2")
QUOTA = 300  # of the served folder
COMMITTED, LAST_OFFSET = 35, 60

pytestmark = pytest.mark.slow


def new_phases(item):
    game = item.game
    first = game.first_phase_ix + game.start_phase_ix
    return [(game.id, ix) for ix in range(first, game.first_phase_ix + len(game.phases) - 1)]


def learn(stream):
    items = []
    while sum(item.nb_transitions for item in items) < QUOTA:
        items.append(stream.read(120))
    stream.commit()
    stream.new_version()
    return items


def test_a_consumer_in_mid_stream_gets_every_other_phase_once_though_the_folder_moves(tmp_path):
    folder = shutil.copytree(FIXTURES / "served", tmp_path / "first")
    stored = list(read_games(folder))
    with serving(folder) as server:
        status = server.status()
        assert (status["offset"], status["version"], status["releases"]) == (LAST_OFFSET, 2, 1)
        assert status["consumers"]["learner"]["committed"] == COMMITTED
        with GameStream(server.address, name=None) as stream:
            items = [stream.read(120)]
            while items[-1].offset < COMMITTED:
                items.append(stream.read(120))
        with GameStream(server.address) as stream:
            items += learn(stream) + learn(stream)
    folder = folder.rename(tmp_path / "moved")
    with serving(folder) as server, GameStream(server.address) as stream:
        for _ in range(4):
            items += learn(stream)

    phases = [phase for item in items for phase in new_phases(item)]
    ended = {item.game_id for item in items if item.game.done_reason}
    games = [game for game in read_games(folder) if game.id in ended]
    assert games[: len(stored)] == stored != []
    assert set(range(15)) <= {game.game_number for game in games}  # Those in play went on.
    for game in games:
        own = [ix for game_id, ix in phases if game_id == game.id]
        assert own == list(range(len(game.phases) - 1))


def test_shards_that_were_being_handed_over_get_the_rest_once(tmp_path):
    folder = shutil.copytree(FIXTURES.with_name("format-2") / "served", tmp_path / "run")
    with serving(folder) as server, GameStream(server.address) as stream:
        assert server.status()["pending_transitions"] == 309 - 151
        offsets = [item.offset for item in stream.read_quota()]
        with GameStream(server.address, name=None) as whole:
            items = list(itertools.takewhile(lambda it: it.offset < offsets[-1], whole))
    committed = {0: 26, 1: 18}
    due = [it.offset for it in items if it.offset > committed[it.game.game_number % 2]]
    assert offsets[:-1] == due != []


def test_a_server_goes_on_with_its_consumers_settings_priorities_and_imported_games(tmp_path):
    folder = shutil.copytree(LATER_FIXTURES / "served", tmp_path / "run")
    stored = list(read_games(folder))
    with serving(folder, "--max-disk-gb=0.0001") as server, ReplayClient(server.address) as replay:
        assert server.status()["hparams"]["temperature"] == 0.5
        drawn = replay.sample_stretches(500, seed=1, by_priority=True)
        chances = {it.key: it.probability for it in drawn}
        assert chances[1] == pytest.approx(10 * chances[6])
        with GameStream(server.address, "archive", "games") as archive:
            assert archive.position == "4cf9b21c27e7:803544b3:9"
        replay.drop_consumer("archive")
        with GameStream(server.address, position="4cf9b21c27e7:803544b3:18") as stream:
            items = learn(stream)
            assert items[0].offset == 19
            while server.status()["oldest_offset"] < 60:
                items += learn(stream)
    phases = [phase for item in items for phase in new_phases(item)]
    assert len(phases) == len(set(phases))
    assert len(items[-1].game.learner_powers) == 1
    assert list(read_games(folder))[: len(stored)] == stored


@pytest.mark.parametrize(("name", "model"), [("run", "model-2"), ("run-adapter", "model-1")])
def test_a_run_goes_on_with_the_model_that_it_had(name, model, tmp_path):
    folder = shutil.copytree(LATER_FIXTURES / name, tmp_path / "run")
    stored = list(read_games(folder))
    diplo_gen("run", "--out", folder, "--num-games", len(stored) + 1)
    *earlier, new = read_games(folder)
    assert (earlier, new.players[0]) == (stored, model)


def updates(folder):
    lines = map(json.loads, (folder / "learner/metrics.jsonl").read_text().splitlines())
    return [line for line in lines if line["kind"] == "update"]


def test_a_training_run_goes_on_with_its_settings_though_the_folder_moves(tmp_path):
    folder = shutil.copytree(FIXTURES / "trained", tmp_path / "first")
    stored, before = list(read_games(folder)), updates(folder)
    diplo_gen("train", "--out", folder, "--http-port=0", "--versions=3")
    folder = folder.rename(tmp_path / "moved")
    diplo_gen("train", "--out", folder, "--http-port=0", "--versions=6")

    after = updates(folder)
    assert after[:2] == before
    assert [line["version"] for line in after] == [2, 3, 4, 5, 6, 7]
    assert after[2]["transitions"] > before[1]["transitions"]
    assert sorted(path.name for path in (folder / "models").iterdir()) == ["6", "7"]
    games = list(read_games(folder))
    assert games[: len(stored)] == stored != []
    assert {game.phases[-1].name for game in games} == {"S1903M"}
    assert make_batch(games).versions.max() >= 4
