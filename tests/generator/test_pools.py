"""What every pool must do. The file runs once as it is, and once more in isolation for Ray."""

import contextlib
import os
import queue
import re
import socket

import pytest

from diplo_gen import NEW_VERSION, GameError, InputError, as_hparams, read_games
from diplo_gen.generator.pools import LocalPool
from diplo_gen.generator.prepared_run import prepare_run
from diplo_gen.generator.run_spec import RunSpec
from tests.commands import diplo_gen, is_gone, wait_for
from tests.games import by_number, check_delivery, play
from tests.generator.ray_cluster import IS_ISOLATED, NODE, ray_cluster, rerun_isolated
from tests.generator.running import generating, workers
from tests.light_serving import light_serving
from tests.onnx_models import write_player
from tests.server.servers import Server, read_transitions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster() as started:
        yield started


@pytest.fixture(params=["ray" if IS_ISOLATED else "local"])
def pool(request):
    if request.param == "ray":
        request.getfixturevalue("cluster")
    return request.param


def test_games_are_the_seeds_through_a_pause_a_killed_worker_and_a_hung_one(pool):
    hparams = {"players": "dumbbot,random", "max_nb_years": 8, "auto_draw": True}
    sizes = {"update_phases": 4, "games_per_worker": 6, "worker_timeout": 3}
    with generating(pool=pool, **sizes, **hparams) as running:
        messages = running.take_complete(1)
        running.counts.put(10**6)
        with contextlib.suppress(queue.Empty):
            for _ in range(100):
                messages.append(running.take(timeout=1)[1])
            pytest.fail("play has not paused")
        running.counts.put(NEW_VERSION)
        for fault in ("kill", "suspend"):
            (worker,) = workers()
            getattr(worker, fault)()
            messages += running.take_complete(16)  # More than can have been on their way.
            assert is_gone(worker)
    complete = by_number(check_delivery(messages))
    assert set(range(18)) <= set(complete)
    for number, game in complete.items():
        undisturbed = play(["dumbbot", "random"], hparams=hparams, game_number=number)
        assert game.phases == by_number([undisturbed])[number].phases


def test_an_exception_in_a_users_player_stops_play_with_its_traceback(pool):
    hparams = {"pool": pool, "players": "tests.play.own_players:Throws", "games_per_worker": 1}
    with pytest.raises(GameError) as raised, generating(**hparams) as running:
        running.future.result(120)
    assert "seed 1, game 0, phase F1902M" in str(raised.value)
    assert 'raise KeyError("no plan")' in raised.value.__notes__[0]
    wait_for(lambda: not workers(), 30)


if IS_ISOLATED:

    def test_losing_a_node_loses_and_repeats_nothing(cluster, tmp_path):
        second_node = cluster.add_node(**NODE)
        on_ray = {"pool": "ray", "ray_address": cluster.address, "workers": None}
        with light_serving() as first, light_serving() as second:
            flags = {"players": "model", "serving": f"{first.address},{second.address}"}
            with (
                Server(tmp_path / "ray", **flags, **on_ray) as server,
                server.stream(kind="all") as stream,
            ):
                items = []

                def learn():
                    items.extend(read_transitions(stream, 1500))
                    stream.new_version()

                wait_for(lambda: server.status()["workers"] == 2)
                while not (items and first.nb_batches and second.nb_batches):
                    learn()
                assert server.status()["games_in_play"] > 8  # so each worker has some
                cluster.remove_node(second_node, allow_graceful=False)
                # No CPU is free for a new worker: the other one has to finish the games.
                started = set(range(max(item.game.game_number for item in items) + 17))
                while started - {item.game.game_number for item in items if item.is_full_game}:
                    learn()
                status = server.status()
                # Until Ray misses the node, it may place the new worker there.
                nb_misplaced = server.errors.count("Ray could not start a worker")
                assert status["workers"] == 1
                assert 1 <= status["worker_restarts"] <= 1 + nb_misplaced
                server.process.terminate()
                assert server.finish(10) == (0, "")
                assert "Traceback" not in server.errors
            words = ["--seed=1", "--max-nb-years=5", "--serving", first.address, "--workers=1"]
            diplo_gen("run", "--out", tmp_path / "local", "--num-games", len(started), *words)
        assert [item.offset for item in items] == list(range(1, len(items) + 1))
        on_cluster = by_number(check_delivery(item.game for item in items))
        assert {n: on_cluster[n] for n in started} == by_number(read_games(tmp_path / "local"))

    def test_a_cluster_that_is_not_there_is_named_in_one_line(cluster, tmp_path):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{unused.getsockname()[1]}"
            result = diplo_gen("run", "--out", tmp_path, "--pool=ray", "--ray-address", address)
        (line,) = result.stderr.splitlines()
        assert (result.returncode, address in line) == (2, True)

    @pytest.mark.parametrize("token", [None, "another"])
    def test_a_refused_token_is_not_taken_for_a_missing_cluster(cluster, tmp_path, token):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_AUTH_TOKEN")}
        environment |= {"HOME": str(tmp_path)} | ({"RAY_AUTH_TOKEN": token} if token else {})
        on_ray = ["--pool=ray", "--ray-address", cluster.address]
        result = diplo_gen("run", "--out", tmp_path / "run", *on_ray, env=environment)
        message = result.stderr.splitlines()[-1]
        assert result.returncode == 2
        assert "token" in message
        assert "ray start" not in message

else:

    @pytest.mark.timeout(600)
    def test_all_of_this_holds_on_ray():
        result = rerun_isolated(__file__)
        assert result.returncode == 0, result.stdout + result.stderr
        if not re.search(r"\d passed", result.stdout):
            pytest.skip(result.stdout)

    def test_workers_on_other_machines_get_the_kernel_but_not_the_embedded_server(tmp_path):
        class Spread(LocalPool):
            spans_machines = True

        def prepare(players):
            spec = RunSpec("id", as_hparams({"seed": 1, "players": players}))
            with prepare_run(spec, "games", pool=Spread()) as run:
                return run.versions.playing

        assert prepare("model") == 1
        with pytest.raises(InputError, match="give --serving"):
            prepare(f"model:{write_player(tmp_path / '1')}")
