"""The environment service, as an actor of somebody else's would call it."""

import contextlib
import os
import time
from types import SimpleNamespace

import pytest

from diplo_gen import Game, InputError, as_hparams
from diplo_gen.client.channel import BusyError, Channel, LostGameError
from diplo_gen.generator.prepared_run import prepare_run
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.generator.throttle import Throttle
from diplo_gen.protos import environment_pb2 as pb
from diplo_gen.protos.game_pb2 import StringList
from diplo_gen.server import environment_service
from diplo_gen.server.environment_service import EnvironmentService, GameLimits
from diplo_gen.server.state import CallRefusedError
from tests.games import lists, position_of, run, state_dict, tidy
from tests.server.servers import Server


class Client:
    def __init__(self, address, token):
        self.channel = Channel(address, token, None, 30)

    def open(self, game_id, seed=0):
        request = pb.OpenRequest(game_id=game_id, seed=seed)
        return self.channel.call(self.channel.environment.Open, request)

    def observe(self, game_id):
        handle = pb.GameHandle(game_id=game_id)
        return self.channel.call(self.channel.environment.Observe, handle)

    def give(self, game_id, phase_ix, **orders):
        orders = {power: StringList(value=own) for power, own in orders.items()}
        request = pb.OrdersRequest(game_id=game_id, phase_ix=phase_ix, orders=orders)
        return self.channel.call(self.channel.environment.GiveOrders, request)

    def close(self, game_id):
        self.channel.call(self.channel.environment.Close, pb.GameHandle(game_id=game_id))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    popen = {"env": os.environ | {"DIPLO_GEN_TOKEN": "secret"}}
    flags = {"max_nb_years": 1, "max_open_games": 2}
    with Server(tmp_path_factory.mktemp("run"), popen, **flags) as started:
        yield started


@pytest.fixture
def client(server):
    client = Client(server.address, "secret")
    with contextlib.closing(client.channel):
        yield client
        for game_id in "abc":
            client.close(game_id)


def test_a_game_is_opened_observed_played_to_its_end_and_closed(client):
    game = Game()
    assert client.open("a") == client.open("a")
    seen = client.observe("a")
    assert lists(seen.possible_orders).keys() >= {"PAR", "STP/SC"}
    assert tidy(lists(seen.possible_orders)) == tidy(game.get_all_possible_orders())
    assert lists(seen.orderable_locations) == game.get_orderable_locations()

    seen = client.give("a", 0, france=["A PAR - BUR", "A MAR - MOS"])
    assert client.give("a", 0, FRANCE=["A PAR - BUR"]) == seen  # as after a lost reply
    game.set_orders("FRANCE", "A PAR - BUR")
    game.process()
    assert position_of(state_dict(seen.state)) == position_of(game.get_state())
    assert lists(seen.dropped_orders) == {"FRANCE": ["A MAR - MOS"]}

    assert client.give("a", 1).done_reason == "phase_limit"
    with pytest.raises(InputError, match="the game is over"):
        client.give("a", 2)
    client.close("a")
    with pytest.raises(LostGameError):
        client.observe("a")


def test_a_mistake_is_refused_and_changes_nothing(client):
    client.open("a")
    before = client.observe("a")
    good = {"AUSTRIA": ["A VIE - GAL"], "TURKEY": ["A CON - BUL"]}
    for phase_ix, orders, named in [
        (3, {}, "in phase 0"),
        (-1, {}, "in phase 0"),
        (0, {"PRUSSIA": []}, "unknown power"),
        (0, {"FRANCE": ["attack!"]}, "attack"),
        (0, {"FRANCE": ["A PAR H"] * 101}, "100 orders"),
    ]:
        with pytest.raises(InputError, match=named):
            client.give("a", phase_ix, **good, **orders)
    for game_id, named in (("a", "another game with this id"), ("", "1 to 200")):
        with pytest.raises(InputError, match=named):
            client.open(game_id, seed=1)
    assert client.observe("a") == before
    assert client.give("a", 0).state.units == before.state.units


def test_open_games_are_capped(client):
    client.open("a")
    client.open("b")
    with pytest.raises(BusyError, match="limit of 2 open games"):
        client.open("c")
    client.close("b")
    client.open("c")


def test_only_abandoned_games_expire(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(environment_service, "time", clock)
    spec = RunSpec("test", as_hparams({"players": "hold", "seed": 1}))
    with prepare_run(spec, "games", 1) as prepared:
        throttle = Throttle()
        service = EnvironmentService(prepared, GameLimits(2, 3), throttle, replay=None)
        now = 0
        for game_id in "ab":
            run(service.Open(pb.OpenRequest(game_id=game_id), None))
        now = 2
        run(service.Observe(pb.GameHandle(game_id="a"), None))
        now = 4
        run(service.Open(pb.OpenRequest(game_id="c"), None))
        run(service.Observe(pb.GameHandle(game_id="a"), None))
        with pytest.raises(CallRefusedError, match="idle for 3 s"):
            run(service.Observe(pb.GameHandle(game_id="b"), None))


@pytest.mark.slow
def test_the_timeout_is_the_one_that_the_server_was_given(tmp_path):
    with Server(tmp_path, open_game_timeout=1) as server:
        client = Client(server.address, None)
        with contextlib.closing(client.channel):
            client.open("a")
            time.sleep(1.1)  # Any longer does no harm.
            with pytest.raises(LostGameError, match="idle for 1 s"):
                client.observe("a")


def test_the_service_is_behind_the_token(server):
    stranger = Client(server.address, "guess")
    with contextlib.closing(stranger.channel), pytest.raises(InputError, match="token"):
        stranger.open("a")
