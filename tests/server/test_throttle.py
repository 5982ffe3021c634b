import signal
import subprocess
import sys
from itertools import accumulate

import grpc
import pytest

from diplo_gen.protos.stream_pb2 import ReadRequest
from diplo_gen.protos.stream_pb2_grpc import StreamStub
from tests.commands import wait_for
from tests.games import check_delivery, count_transitions
from tests.light_serving import light_serving
from tests.server.servers import Server, count, drain, read_transitions, versions_in

pytestmark = pytest.mark.slow


def read_round(stream, quota, batch_size=8):
    """One worker's quota and its overshoot."""
    items, extra = read_transitions(stream, quota), drain(stream)
    assert len(extra) <= batch_size
    return items + extra


@pytest.mark.parametrize(
    ("flags", "nb_seats"),
    [({}, 7), ({"mode": "supervised"}, 1), ({"map": "standard_germany_italy"}, 2)],
)
def test_play_pauses_at_the_learners_exact_quota(tmp_path, flags, nb_seats):
    with Server(tmp_path, batch_size=2, **flags) as server, server.stream() as stream:
        for _ in range(2):
            items = read_round(stream, 1500, batch_size=2)
            assert server.status()["pending_transitions"] == count(items)
            stream.new_version()
    for item in items:
        assert item.nb_transitions == count_transitions(
            item.game, item.game.assigned_powers[:nb_seats]
        )


def test_saying_a_version_twice_releases_once(tmp_path):
    with Server(tmp_path) as server, server.stream() as stream:
        read_round(stream, 1500)
        stream.new_version(6)
        assert read_round(stream, 1500)[-1].game.start_version == 6
        stream.new_version(6)
        assert drain(stream) == []


def test_a_version_releases_once_when_the_model_server_has_it(tmp_path, fake):
    with (
        Server(tmp_path, players="model", serving=fake.address) as server,
        server.stream() as stream,
    ):
        read_round(stream, 1500)
        stream.new_version(2)
        assert drain(stream) == []
        fake.versions["player"] = 2
        items = read_round(stream, 1500)
        assert set(items[-1].game.phases[-2].model_versions.values()) == {2}
        stream.new_version(2)
        assert drain(stream) == []

        fake.versions["player"] = 3  # seen by polling first, then announced without a number
        wait_for(lambda: server.status()["version"] == 3)
        stream.new_version()
        read_round(stream, 1500)
        stream.new_version()  # and the other way round
        fake.versions["player"] = 4
        read_round(stream, 1500)
        assert (server.status()["version"], server.status()["releases"]) == (4, 3)


def test_a_learner_that_opens_a_stream_for_each_update_still_waits_for_its_version(tmp_path, fake):
    with Server(tmp_path, players="model", serving=fake.address) as server:
        with server.stream() as stream:
            read_round(stream, 1500)
            stream.commit()
            stream.new_version(2)
        with server.stream() as stream:
            assert stream.read(1) is None
            fake.versions["player"] = 2
            assert 2 in versions_in(stream.read_quota())


def test_with_two_model_servers_a_version_releases_once_and_each_waits_for_its_own(tmp_path):
    flags = {"players": "model", "workers": 2, "max_policy_lag": 0, "update_phases": None}
    with (
        light_serving() as early,
        light_serving() as late,
        Server(tmp_path, serving=f"{late.address},{early.address}", **flags) as server,
        server.stream() as stream,
    ):
        wait_for(lambda: server.status()["workers"] == 2)
        assert versions_in(read_round(stream, 1500, batch_size=16)) == {1}
        nb_asked = late.nb_batches
        early.version = 2
        assert versions_in(read_round(stream, 1500)) == {2}
        assert late.nb_batches == nb_asked
        late.version = 2
        assert drain(stream) == []
        late.version, nb_asked = 3, early.nb_batches
        assert versions_in(read_round(stream, 1500)) == {3}
        assert early.nb_batches == nb_asked
        assert (server.status()["releases"], server.status()["max_policy_lag_seen"]) == (2, 0)


def test_the_count_survives_a_restart(tmp_path):
    with Server(tmp_path) as server, server.stream() as stream:
        read_round(stream, 1500)
        stream.new_version()
        pending = count(read_round(stream, 1500))
        stream.commit()
    with Server(tmp_path) as server, server.stream() as stream:
        assert drain(stream) == []
        assert server.status()["pending_transitions"] == pending
        stream.new_version()
        read_round(stream, 1500)


def test_a_learner_killed_after_its_commit_gets_a_full_quota_again(tmp_path):
    program = """
import os, sys, diplo_gen
stream, total = diplo_gen.GameStream(sys.argv[1], "trainer"), 0
stream.new_version(9)
while total < 1000:
    total += next(stream).nb_transitions
stream.commit()
os._exit(9)
"""
    with Server(tmp_path) as server, server.stream(name="monitor"):
        assert subprocess.run([sys.executable, "-c", program, server.address]).returncode == 9
        server.wait_until_paused()
        with server.stream(name="trainer") as stream:
            read_transitions(stream, 1500)
            drain(stream)
            stream.new_version(3)  # It has gone back to an earlier checkpoint.
            read_round(stream, 1500)


def test_a_learner_that_resumes_in_mid_quota_gets_one_quota_with_any_client(tmp_path):
    with Server(tmp_path) as server:
        with server.stream() as stream:
            read_transitions(stream, 1000)
            stream.commit()
        with server.stream() as stream:
            items = stream.read_quota()
            assert count(items[:-1]) < 1500 <= count(items)
            stream.commit()
        with grpc.insecure_channel(server.address) as channel:
            replies = StreamStub(channel).Read(ReadRequest(name="learner"), timeout=60)
            assert any(total >= 1500 for total in accumulate(count(it.items) for it in replies))


def test_a_learner_that_starts_again_in_one_process_goes_on_too(tmp_path):
    with Server(tmp_path) as server:
        with server.stream() as stream:
            read_transitions(stream, 1000)
            stream.commit()
        with server.stream() as stream:
            assert count(read_transitions(stream, 1500)) >= 1500


@pytest.mark.parametrize(("lag", "step"), [(0, 1), (1, 1), (1, 3)])
def test_no_item_joins_later_than_max_policy_lag_even_if_versions_jump(tmp_path, fake, lag, step):
    flags = {"max_policy_lag": lag, "games_per_worker": None, "update_phases": None}
    messages = []
    with (
        Server(tmp_path, players="model", serving=fake.address, **flags) as server,
        server.stream(kind="all") as stream,
    ):
        for _ in range(5):
            for item in read_round(stream, 1500):
                game = item.game
                messages.append(game)
                versions = [
                    v for p in game.phases[game.start_phase_ix :] for v in p.model_versions.values()
                ]
                assert item.is_full_game or min(versions) >= fake.versions["player"] - lag
            fake.versions["player"] += step
        status = server.status()
    assert check_delivery(messages)
    assert status["max_policy_lag_seen"] <= lag
    assert status["stale_items_replayed"] > 0 or step <= lag


def test_with_no_consumer_play_stops_at_the_quota(tmp_path):
    with Server(tmp_path) as server:
        wait_for(lambda: "waits for a learner to connect" in server.errors)
        status = server.wait_until_paused()
        assert 1500 <= status["transitions"] <= 1500 + 8 * 4 * 7  # Eight items may be on their way.


@pytest.mark.parametrize("shard", [None, (0, 2)])
def test_read_quota_returns_after_a_look_that_has_passed_the_quotas_end(tmp_path, shard):
    with (
        Server(tmp_path, nb_transitions_per_update=5, games_per_worker=1) as server,
        server.stream(shard=shard) as stream,
    ):
        first = stream.read(60)
        assert (stream.read_quota(), stream.offset) == ([], first.offset)
        stream.new_version()
        assert [item.offset for item in stream.read_quota()] == [first.offset + 1]


def test_the_status_says_what_a_learner_that_reads_past_its_quota_waits_for(tmp_path):
    with Server(tmp_path) as server, server.stream() as stream:
        assert "is pending" in server.wait_until_paused()["waiting_for"]
        drain(stream)
        wait_for(lambda: "until it calls new_version" in server.status()["waiting_for"])


def test_a_learner_that_falls_silent_gives_up_its_name_and_a_busy_one_does_not(tmp_path):
    def nb_connections(name):
        return server.status()["consumers"][name]["connections"]

    program = (
        "import sys, diplo_gen; s = diplo_gen.GameStream(sys.argv[1]); print(s.offset); input()"
    )
    with Server(tmp_path, update_phases=1) as server, server.stream(name="busy") as busy:
        assert busy.offset == 0 < server.wait_until_paused()["offset"] - 32  # Its inbox is full.
        words = [sys.executable, "-u", "-c", program, server.address]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as learner:
            try:
                learner.stdout.readline()
                learner.send_signal(signal.SIGSTOP)
                wait_for(lambda: not nb_connections("learner"))
                with server.stream() as restarted:
                    restarted.commit()
            finally:
                learner.kill()
        assert nb_connections("busy") == 1
