"""However a learner reads, it gets a quota for each version and its data does not age."""

import statistics
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from diplo_gen import InputError, ReplayClient, VersionError
from tests.commands import wait_for
from tests.light_serving import light_serving
from tests.oracle.cast import DeclaringModel
from tests.server.servers import Server, count, read_transitions, versions_in

QUOTA = 500


@pytest.fixture
def served(tmp_path):
    flags = {"nb_transitions_per_update": QUOTA, "record": "compact", "games_per_worker": 4}
    with (
        light_serving() as model,
        Server(tmp_path, players="model", serving=model.address, **flags) as server,
    ):
        yield server, model


@pytest.mark.parametrize("announces", ["before the model", "after the model", "never"])
@pytest.mark.slow
def test_a_learner_that_leaves_each_overshoot_unread_stays_fresh(served, announces):
    (server, model), offsets, nb_read = served, [], 0
    with server.stream(kind="all") as stream:
        for version in range(2, 27):
            items = read_transitions(stream, QUOTA)
            offsets += [item.offset for item in items]
            nb_read += count(items)
            unread = server.wait_until_paused()["transitions"] - nb_read
            if announces == "before the model":
                stream.new_version(version)
            model.version = version
            wait_for(lambda: server.status()["version"] == model.version)
            if announces == "after the model":
                stream.new_version(version)
        assert offsets == list(range(1, len(offsets) + 1))
        assert min(versions_in(items)) >= version - 4
        assert 1 <= server.status()["read_lag"] <= 4
        assert unread < QUOTA  # Left to pile up, the overshoots would be several quotas by now.


@pytest.mark.slow
def test_a_learner_that_reads_no_stream_gets_a_whole_quota_for_each_release(served):
    server, _ = served
    with server.stream() as stream, ReplayClient(server.address) as replay:
        for _ in range(3):
            before = server.wait_until_paused()["transitions"]
            stream.new_version()
            server.wait_until_paused()
            assert replay.stats()["total_transitions"] >= before + QUOTA


def assert_one_quota(items):
    assert count(items[:-1]) < QUOTA <= count(items)


def test_read_quota_ends_with_the_item_that_fills_it_even_after_a_peek(served):
    server, model = served
    with server.stream() as stream:
        for version in range(2, 6):
            assert_one_quota([next(stream) for _ in range(version - 2)] + stream.read_quota())
            status = server.wait_until_paused()
            assert (status["quotas_cut"], status["quotas_released"]) == (version - 1, version - 2)
            model.version = version
            stream.new_version(version)


@pytest.mark.slow
def test_a_learner_that_plays_ahead_gets_single_quotas_and_waits_for_a_slow_server(tmp_path):
    flags = {"nb_transitions_per_update": QUOTA, "record": "compact", "quotas_ahead": 1}
    with (
        light_serving() as model,
        Server(tmp_path, players="model", serving=model.address, **flags) as server,
        server.stream() as stream,
    ):
        for version in (2, 3, 4):  # None of them loads yet.
            server.wait_until_paused()
            assert_one_quota(stream.read_quota())
            stream.new_version(version)
        status = server.wait_until_paused()
        assert (status["quotas_cut"], status["read_lag"]) == (3, 2)
        model.version = 4
        assert 4 in versions_in(stream.read_quota())


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [0.99, 0.975])
def test_by_default_decisions_are_fresh_whether_or_not_games_can_be_cut(tmp_path, gamma):
    flags = dict.fromkeys(("games_per_worker", "update_phases")) | {"max_nb_years": 12}
    flags |= {"nb_transitions_per_update": 1500, "record": "compact", "players": "model"}
    lags = []
    with light_serving(DeclaringModel()) as model:
        model.begin([{"gamma": gamma}] * 12)
        model.REQUESTS_A_VERSION = 10**9
        with Server(tmp_path, serving=model.address, **flags) as server, server.stream() as stream:
            for version in range(1, 11):
                games = [item.game for item in stream.read_quota()]
                played = [phase for it in games for phase in it.phases[it.start_phase_ix : -1]]
                lags += [version - v for phase in played for v in phase.model_versions.values()]
                model.version, model.nb_batches = version + 1, version * 10**9
                stream.new_version(version + 1)
            assert server.status()["stale_items_replayed"] == 0
    assert (statistics.fmean(lags) <= 2, 1 <= max(lags) <= 4) == (True, True)


def test_a_read_quota_that_waits_in_a_thread_is_neither_committed_nor_released(served):
    server, _ = served
    with ThreadPoolExecutor() as threads, server.stream() as stream:
        last = stream.read_quota()[-1]
        for _ in range(3):
            following = threads.submit(stream.read_quota)
            server.wait_until_paused()
            assert stream.position == last.position
            stream.new_version()
            assert_one_quota(following.result(60))
            last = following.result()[-1]
        assert server.wait_until_paused()["quotas_cut"] == 4


def test_read_quota_gives_a_backlog_one_quota_at_a_time(served):
    server, _ = served
    with server.stream() as stream:
        for _ in range(3):
            server.wait_until_paused()
            stream.new_version()
        assert QUOTA <= count(stream.read_quota()) < QUOTA + 28


@pytest.mark.slow
def test_the_items_of_a_read_quota_that_raises_are_read_again(served):
    server, model = served
    with server.stream() as stream:
        read_transitions(stream, 300)
        server.wait_until_paused()
        position, offset = stream.position, stream.offset
        stream.new_version(2)
        threading.Timer(0.5, model.failed.add, [2]).start()
        with pytest.raises(VersionError):
            stream.read_quota()
        assert stream.position == position
        assert stream.read(60).offset == offset + 1


@pytest.mark.slow
def test_a_reader_of_complete_games_is_told_that_they_carry_no_quota(served):
    with served[0].stream(kind="games") as stream, pytest.raises(InputError, match="update_phases"):  # noqa: PT012
        for _ in range(5):
            served[0].wait_until_paused()
            stream.new_version()
        stream.read_quota()


def test_polling_asks_for_no_list_of_versions(served):
    server, model = served
    model.version = 300_000
    wait_for(lambda: server.status()["version"] == 300_000)
    model.version += 1
    wait_for(lambda: server.status()["version"] == 300_001)
    assert model.nb_listed < 100
