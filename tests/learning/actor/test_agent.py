"""Agents, a server and a model server, each in a process of its own."""

import contextlib
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from diplo_gen import InputError, ReplayClient, as_hparams, make_batch, read_games
from diplo_gen.base.ports import CHANNEL_OPTIONS
from diplo_gen.learning.actor.agent import agent_hparams
from diplo_gen.protos.stream_pb2 import SaveReply
from tests.commands import Background, diplo_gen, wait_for
from tests.games import by_number, count_transitions, replay
from tests.in_process import in_process
from tests.light_serving import light_serving
from tests.server.servers import Server, drain

LINE = re.compile(r"game (\S+): ([\d.]+) s, (\d+) moves?, ([\d.]+) s a move, \w+, (.*)")
# The server's own play pauses at once.
SMALL = {"max_nb_years": 3, "nb_transitions_per_update": 1, "search_simulations": 2}


@pytest.fixture(scope="module")
def network():
    with light_serving() as serving:
        yield serving


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    experts = tmp_path_factory.mktemp("experts")
    diplo_gen("run", "--out", experts, "--players=dumbbot", "--num-games=2", "--workers=1")
    starts = {"start_strategy": "uniform", "expert_dataset": experts}
    with Server(tmp_path_factory.mktemp("run"), gamma=0, **starts, **SMALL) as started:
        yield started


def flags(network, server, /, **more):
    given = {"network": network.address, "replay_buffer": server.address} | more
    return ["agent", *(f"--{key}={value}" for key, value in given.items() if value is not None)]


def agents_games(folder):
    return [game for game in read_games(folder) if game.actor]


@pytest.mark.slow
def test_the_games_of_two_agents_reach_the_stream(network, server):
    remote = flags(network, server, name="Zoë's/1", num_games=3, environment=server.address)
    alone = flags(network, server, name="b", num_games=2, temperature=0, games_per_worker=2)
    with Background(*remote) as first, Background(*alone) as second:
        results = [agent.finish() for agent in (first, second)]
        assert [status for status, _ in results] == [0, 0], first.errors + second.errors
    with server.stream(name=None) as stream:
        items = {item.game_id: item for item in drain(stream) if item.game.actor}
    lines = [LINE.fullmatch(line) for _, output in results for line in output.splitlines()]
    assert sorted(line[1] for line in lines) == sorted(items)
    assert [items[line[1]].game.actor for line in lines] == ["Zoë's/1"] * 3 + ["b"] * 2
    for line in lines:
        item, (seconds, nb_moves, each) = items[line[1]], map(float, line.groups()[1:4])
        game, is_remote = item.game, item.game.actor != "b"
        assert len(list(replay(game))) == nb_moves
        assert (each * nb_moves, line[5]) == (pytest.approx(seconds, abs=0.01), "saved")
        assert item.nb_transitions == count_transitions(game) == make_batch([item]).mask.sum()
        assert set(game.players) == {"search"}
        assert bool(game.start_source) == is_remote
        assert game.kwargs["ITALY"].temperature == is_remote
        # The run's hparams hold.
        assert (game.phases[-1].name, game.returns) == ("S1904M", game.rewards)


@pytest.mark.slow
def test_the_environment_referees_as_the_agents_own_engine_does(network, tmp_path):
    rules = SMALL | {"max_nb_years": 12, "auto_draw": True}
    with Server(tmp_path, max_open_games=1, **rules) as server:
        for name, environment in (("own", None), ("remote", server.address)):
            words = flags(network, server, name=name, environment=environment, seed=5)
            result = diplo_gen(*words, "--players=model", "--num-games=4", "--games-per-worker=2")
            assert result.returncode == 0, result.stderr
    assert "the limit of 1 open game is" in result.stderr
    games = agents_games(tmp_path)
    own, remote = (by_number(g for g in games if g.actor == name) for name in ("own", "remote"))
    assert len(own) == 4
    for number, game in own.items():
        game.actor, game.start_version = "remote", 0
        assert game == remote[number]


@contextlib.contextmanager
def losing_the_first_reply_to_save(address):
    """A proxy of the replay service. Yields its address, and the server's replies to Save."""
    replies = []

    def save(request, context):
        reply = channel.unary_unary("/diplo_gen.Replay/Save")(request)
        replies.append(SaveReply.FromString(reply).is_new)
        if len(replies) == 1:
            context.abort(grpc.StatusCode.UNAVAILABLE, "the connection broke")
        return reply

    def settings(request, context):
        return channel.unary_unary("/diplo_gen.Replay/Settings")(request)

    methods = {"Save": save, "Settings": settings}
    handlers = {name: grpc.unary_unary_rpc_method_handler(own) for name, own in methods.items()}
    service = grpc.method_handlers_generic_handler("diplo_gen.Replay", handlers)
    proxy = grpc.server(ThreadPoolExecutor(1), [service])
    port = proxy.add_insecure_port("127.0.0.1:0")
    with grpc.insecure_channel(address, CHANNEL_OPTIONS) as channel:
        proxy.start()
        try:
            yield f"127.0.0.1:{port}", replies
        finally:
            proxy.stop(0).wait()


def test_a_save_whose_reply_is_lost_is_made_again_and_stored_once(network, server):
    with losing_the_first_reply_to_save(server.address) as (address, were_new):
        words = flags(network, server, replay_buffer=address, name="retried", num_games=1)
        result = diplo_gen(*words, "--players=model")
    assert (result.returncode, result.stdout.count("saved"), were_new) == (0, 1, [True, False])
    with server.stream(name=None) as stream:
        assert [item.game.actor for item in drain(stream)].count("retried") == 1


@pytest.mark.slow
def test_an_agent_plays_on_through_a_restart_and_stops_while_the_server_is_away(network, tmp_path):
    with Server(tmp_path, **SMALL) as first:
        words = flags(network, first, environment=first.address, games_per_worker=8)
        agent = Background(*words, "--players=model")
        lines = [agent.read_line()]
        network.may_answer.clear()
        assert network.is_stuck.wait(60)  # So a game is open when the server goes.
    network.may_answer.set()
    with agent:
        with Server(tmp_path, port=first.port, **SMALL), ReplayClient(first.address) as client:
            wait_for(lambda: "starting it again" in agent.errors)
            nb_games = client.stats()["total_games"]
            wait_for(lambda: client.stats()["total_games"] > nb_games + 8)
        agent.process.terminate()
        assert agent.process.wait(10) == 128 + signal.SIGTERM
        lines += agent.process.stdout.read().splitlines()
        assert "Traceback" not in agent.errors
    stored = [game.id for game in agents_games(tmp_path)]
    assert len(stored) == len(set(stored))
    assert {LINE.fullmatch(line)[1] for line in lines} <= set(stored)


@pytest.mark.slow
def test_a_game_too_old_for_the_lag_is_reported_and_left_out(network, tmp_path):
    with light_serving() as newer:
        newer.version = 5
        own = {"players": "model", "serving": newer.address, "max_policy_lag": 1}
        with Server(tmp_path, max_nb_years=1, **own) as server:
            wait_for(lambda: server.status()["version"] == 5)
            result = diplo_gen(*flags(network, server, num_games=2, players="model"))
    assert (result.returncode, result.stdout.count("not saved: too old")) == (0, 2)
    assert agents_games(tmp_path) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"network": "UNUSED"}, "the network (--network): cannot reach"),
        ({"replay_buffer": "UNUSED"}, "the replay buffer (--replay_buffer): cannot reach"),
        ({"environment": "NETWORK"}, "the environment (--environment): diplo-gen serve is not"),
        ({"environment": "nowhere"}, "'nowhere' should be HOST:PORT"),
        ({"network": None}, "give --network"),
        ({"replay_buffer": None}, "give --replay_buffer"),
        ({"num_games": 0}, "at least 1"),
        ({"temperature": -1}, "temperature"),
        ({"gamma": 0.5}, "the run's games have gamma 0.0, not 0.5"),
        ({"reward_fn": "SumOfSquares"}, "the run's games have reward_fn"),
        ({"name": "x" * 101}, "--name"),
        ({"map": "standard_france_austria"}, "the run is on the map standard,"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(network, server, changes, named):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        real = {"UNUSED": f"127.0.0.1:{unused.getsockname()[1]}", "NETWORK": network.address}
        status, output, errors = in_process(
            *flags(network, server, **{key: real.get(v, v) for key, v in changes.items()})
        )
    (line,) = errors.splitlines()
    assert (status, output, named in line) == (2, "", True), line


def test_an_agent_imports_no_class_that_the_server_names():
    of_run = as_hparams({"reward_fn": "their.module:Reward"}).model_dump()
    with pytest.raises(InputError, match="give --reward_fn yourself"):
        agent_hparams({}, of_run)
    assert (
        agent_hparams({"reward_fn": "their.module:Reward"}, of_run).reward_fn
        == "their.module:Reward"
    )
