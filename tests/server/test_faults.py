"""Whatever dies, every started game ends and no phase is missing or repeated."""

import json
import resource
import signal
import subprocess
import sys
import time

import pytest

from diplo_gen import ReplayClient, read_games
from diplo_gen.models.inference.native_adapter import SAMPLE_ORDERS
from tests.commands import diplo_gen, is_gone, wait_for
from tests.drawing_model import drawing_model
from tests.games import by_number, check_delivery, play
from tests.server.servers import Server, flags_for, read_transitions

pytestmark = pytest.mark.slow

HPARAMS = {"max_nb_years": 12, "nb_transitions_per_update": 500}


def learn(stream, items):
    items += read_transitions(stream, 500)
    stream.new_version()


def finish_and_check(stream, items, folder, players="random", **hparams):
    """Reads on until every game begun so far is complete."""
    started = set(range(max(item.game.game_number for item in items) + 1))
    while started - {item.game.game_number for item in items if item.is_full_game}:
        learn(stream, items)
    assert [item.offset for item in items] == list(range(1, len(items) + 1))
    complete = check_delivery(item.game for item in items)
    assert complete == list(read_games(folder))[: len(complete)]
    for number, game in by_number(complete).items():
        undisturbed = play(players, hparams=HPARAMS | hparams, game_number=number)
        assert game.phases == by_number([undisturbed])[number].phases


@pytest.mark.parametrize(
    ("fault", "players"), [(signal.SIGKILL, "model"), (signal.SIGSTOP, "random")]
)
def test_a_worker_that_is_killed_or_hangs_is_replaced(tmp_path, fault, players):
    items = []
    with (
        Server(tmp_path, players=players, worker_timeout=2, **HPARAMS) as server,
        server.stream(kind="all") as stream,
    ):
        for _ in range(2):
            learn(stream, items)
            (worker,) = wait_for(server.workers)
            worker.send_signal(fault)
            wait_for(lambda worker=worker: is_gone(worker))
            learn(stream, items)
            learn(stream, items)
        finish_and_check(stream, items, tmp_path, players)
        assert server.status()["worker_restarts"] == 2


def test_play_resumes_when_the_model_server_returns(tmp_path, fake):
    fake.signature, fake.model = SAMPLE_ORDERS, drawing_model
    items, flags = [], {"players": "model", "serving": fake.address, "max_nb_years": 4}
    with Server(tmp_path, **HPARAMS | flags) as server, server.stream(kind="all") as stream:
        items += read_transitions(stream, 500)
        server.wait_until_paused()
        fake.stop()
        stream.new_version()
        wait_for(lambda: "games wait for it" in server.errors)
        nb_asked = len(fake.batches)
        fake.start()
        wait_for(lambda: len(fake.batches) > nb_asked)
        finish_and_check(stream, items, tmp_path, **flags)
        assert server.status()["worker_restarts"] == 0


def test_a_consumer_reads_on_through_kills_of_the_server(tmp_path):
    items = []
    with Server(tmp_path, workers=2, **HPARAMS) as server:
        stream = server.stream(kind="all")
        learn(stream, items)
        workers = server.workers()
    wait_for(lambda: all(map(is_gone, workers)), 10)
    with stream:
        for delay in (0, 0.01, 0.04):
            with Server(tmp_path, port=server.port, **HPARAMS):
                learn(stream, items)
                time.sleep(delay)
        with Server(tmp_path, port=server.port, **HPARAMS):
            finish_and_check(stream, items, tmp_path)


CONSUMER = """
import json, os, sys, diplo_gen
with diplo_gen.GameStream(sys.argv[1], kind="all", position=sys.argv[2] or None) as stream:
    offsets = [next(stream).offset for _ in range(3)]
    stream.commit()
    offsets += [next(stream).offset for _ in range(2)]
    print(json.dumps(offsets), flush=True)
    os.kill(os.getpid(), 9)
"""


def test_a_consumer_killed_before_its_commit_misses_nothing(tmp_path):
    def consume(position=""):
        command = [sys.executable, "-c", CONSUMER, server.address, position]
        return json.loads(subprocess.run(command, capture_output=True, timeout=60).stdout)

    with Server(tmp_path, **HPARAMS) as server, ReplayClient(server.address) as replay:
        assert consume() == [1, 2, 3, 4, 5]
        assert consume() == [4, 5, 6, 7, 8]
        assert consume(replay.position_at(8)) == [9, 10, 11, 12, 13]
        with server.stream(kind="all", position=replay.position_at(0)) as stream:
            items = []
            learn(stream, items)
            finish_and_check(stream, items, tmp_path)


def test_a_player_that_always_throws_stops_the_server_with_the_traceback(tmp_path):
    result = diplo_gen(*flags_for(tmp_path, players="tests.play.own_players:Throws"), timeout=60)
    assert (result.returncode, result.stderr.count('raise KeyError("no plan")')) == (1, 1)


def test_sigterm_stops_cleanly_and_the_games_go_on_afterwards(tmp_path):
    items = []
    with Server(tmp_path, **HPARAMS) as server, server.stream(kind="all") as stream:
        learn(stream, items)
        workers = server.workers()
        server.process.terminate()
        assert server.finish(10)[0] == 0
        assert all(map(is_gone, workers))
        assert "Traceback" not in server.errors
        with Server(tmp_path, port=server.port, **HPARAMS):
            finish_and_check(stream, items, tmp_path)


def test_a_full_disk_stops_the_server_and_loses_nothing_delivered(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21, 1 << 21))

    items, popen = [], {"preexec_fn": limit_file_size}
    with Server(tmp_path, popen, max_nb_years=12, nb_transitions_per_update=10**9) as server:
        stream = server.stream(kind="all")
        assert server.finish()[0] == 1
        assert "cannot write to" in server.errors.splitlines()[-1]
        assert "Traceback" not in server.errors
    with stream, Server(tmp_path, port=server.port, **HPARAMS):
        learn(stream, items)
        finish_and_check(stream, items, tmp_path)
