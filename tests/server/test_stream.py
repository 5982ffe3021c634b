import asyncio
import subprocess
import sys

import grpc
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from diplo_gen import GameStream, InputError, ReplayClient, RunError, read_games
from tests.commands import ROOT, diplo_gen, wait_for, wait_until_idle
from tests.games import check_delivery, count_transitions, run
from tests.server.servers import Server, count, drain, read_transitions


@pytest.fixture(scope="module")
def paused(tmp_path_factory):
    """A server that has filled its quota, its folder and its items. Tests must not release it."""
    folder = tmp_path_factory.mktemp("serve")
    with Server(folder) as server, server.stream(kind="all") as stream:
        server.wait_until_paused()
        yield server, folder, drain(stream)


def test_items_come_in_order_and_are_on_disk(paused):
    _, folder, items = paused
    assert [item.offset for item in items] == list(range(1, len(items) + 1))
    assert check_delivery(item.game for item in items) == list(read_games(folder)) != []
    for item in items:
        assert (item.game_id, item.is_full_game) == (item.game.id, not item.game.is_partial_game)
        assert item.nb_transitions == (0 if item.is_full_game else count_transitions(item.game))


def test_each_kind_gets_its_items_with_several_reading_at_once(paused):
    server, _, items = paused
    with server.stream(name=None) as partials, server.stream(name=None, kind="games") as games:
        assert drain(partials) == [item for item in items if not item.is_full_game]
        assert drain(games) == [item for item in items if item.is_full_game]


def test_a_name_resumes_after_its_commit_and_a_position_overrides_that(paused):
    server, _, items = paused
    with server.stream(name="resumer", kind="all") as stream:
        next(stream), next(stream)
        stream.commit()
        next(stream)
    with server.stream(name="resumer", kind="all") as stream:
        assert (stream.offset, next(stream)) == (2, items[2])
    with server.stream(name="resumer", kind="all", position=items[6].position) as stream:
        assert next(stream) == items[7]
        stream.commit(items[4].position)
    with server.stream(name="resumer", kind="all") as stream:
        assert next(stream) == items[5]


def test_a_stored_offset_becomes_a_position_and_is_taken_for_one_nowhere(paused):
    server, _, items = paused
    with ReplayClient(server.address) as replay:
        assert replay.position_at(np.int64(items[6].offset)) == items[6].position
        with pytest.raises(InputError, match="not of this run"):
            replay.position_at(10**9)
    with server.stream(name="counter") as stream, pytest.raises(InputError, match="position_at"):
        stream.commit(3)
    with grpc.insecure_channel(server.address) as channel:
        # What a client that was built from the earlier .proto sends for the name "a" and offset 3.
        with pytest.raises(grpc.RpcError, match="give a position"):
            next(channel.unary_stream("/diplo_gen.Stream/Read")(b"\x0a\x01a\x18\x03"))
        with pytest.raises(grpc.RpcError, match="is not a position"):
            channel.unary_unary("/diplo_gen.Stream/Commit")(b"\x0a\x01a\x10\x03")


def test_it_is_an_async_iterator_that_loses_nothing_to_a_timeout(paused):
    server, _, items = paused

    async def consume():
        received = []
        async with GameStream(server.address, "async", "all") as stream:
            while len(received) < len(items):
                try:
                    received.append(await asyncio.wait_for(anext(stream), 1e-4))
                except TimeoutError:
                    await asyncio.sleep(0.001)
            await stream.commit(items[0].position)
            stream.commit()
        return received

    assert run(consume()) == items
    assert server.status()["consumers"]["async"]["committed"] == items[-1].offset


def test_mistakes_are_named(paused):
    server = paused[0]
    for options, named in [
        ({"position": 0}, "position_at"),
        ({"kind": "game"}, "did you mean 'games'"),
        ({"name": "two\nlines"}, "printable"),
    ]:
        with pytest.raises(InputError, match=named), server.stream(**options):
            pass


def test_a_paused_server_uses_no_cpu_and_says_whom_it_waits_for(paused):
    server = paused[0]
    wait_until_idle([server.process, *server.workers()])
    wait_for(lambda: "play waits for the learner's new version" in server.errors)
    assert "play waits for" in server.get("/")
    assert server.get("/healthz") == "ok\n"


def test_metrics_are_the_status_and_a_name_stays_text(paused):
    server, _, items = paused
    name = 'a"} 1 <b>\\'
    with server.stream(name=name):
        families = list(text_string_to_metric_families(server.get("/metrics")))
    samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert samples["diplo_gen_transitions_total",] == server.status()["transitions"] == count(items)
    assert samples["diplo_gen_consumer_backlog", name] == count(items)


def test_the_example_with_only_grpc_reads_the_stream(paused):
    server, _, items = paused
    command = [sys.executable, "-X", "importtime", ROOT / "examples/plain_grpc_consumer.py"]
    result = subprocess.run([*command, server.address], capture_output=True, text=True, check=True)
    assert " diplo_gen" not in result.stderr
    ids = [item.game_id for item in items if not item.is_full_game]
    assert [line.split()[1] for line in result.stdout.splitlines()] == ids[:5]


@pytest.mark.slow
def test_the_example_learner_runs(tmp_path):
    with Server(tmp_path) as server:
        command = [sys.executable, ROOT / "examples/consumer.py", server.address]
        output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
        assert (len(output.stdout.splitlines()), server.status()["releases"]) == (3, 3)


def test_a_damaged_item_is_reported_after_those_before_it(tmp_path):
    with Server(tmp_path) as server:
        server.wait_until_paused()
        with next(tmp_path.glob("partials/*")).open("r+b") as file:
            file.seek(50_000)
            file.write(b"damage")
        with server.stream() as stream:
            assert next(stream).offset == 1
            with pytest.raises(RunError, match=r"00000000.pbz is damaged at offset \d+"):
                drain(stream)


@pytest.mark.slow
def test_the_disk_budget_drops_the_oldest_but_waits_for_a_named_consumer(tmp_path):
    def size():
        return sum(path.stat().st_size for path in tmp_path.glob("*/*.pbz"))

    with Server(tmp_path, max_disk_gb=0.003) as server, server.stream(kind="all") as learner:
        with server.stream(name="dead"):
            pass
        messages = []

        def learn():
            messages.extend(item.game for item in drain(learner))
            learner.commit()
            learner.new_version()
            return server.status()

        wait_for(lambda: "'dead'" in learn()["waiting_for"])
        held = learn()["offset"]
        assert learn()["offset"] == held
        assert size() < 4e6
        wait_for(lambda: "waits for the consumer 'dead', which is not connected" in server.errors)
        with server.stream(name="dead") as late:
            first = next(late)
            assert first.offset == 1

        assert diplo_gen("drop-consumer", "dead", "--server", server.address).returncode == 0
        wait_for(lambda: learn()["offset"] > 3 * held)
        server.wait_until_paused()
        assert size() < 4e6
        complete, kept = check_delivery(messages), list(read_games(tmp_path))
        assert complete[0] not in kept
        assert complete[-1] in kept
        with (
            pytest.raises(InputError, match="dropped"),
            server.stream(name=None, position=first.position),
        ):
            pass
        with server.stream(name="new") as stream:
            assert read_transitions(stream, 1)[0].offset > 1


@pytest.mark.slow
def test_among_bots_a_game_is_one_partial_and_then_the_same_phases_complete(tmp_path):
    with Server(tmp_path, update_phases=None) as server, server.stream(kind="all") as stream:
        items = read_transitions(stream, 1500)
    complete = check_delivery(item.game for item in items)
    assert len(complete) > 5
    assert all(item.game.partial_ix == 0 for item in items)
