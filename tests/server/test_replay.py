import zlib
from collections import Counter

import grpc
import pytest

from diplo_gen import InputError, ReplayClient
from diplo_gen.protos import stream_pb2
from diplo_gen.protos.game_pb2 import PolicyDetails
from tests.games import count_transitions, dipnet_games, play
from tests.server.servers import Server, drain


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("serve")) as running:
        running.wait_until_paused()
        with running.stream() as stream:
            drain(stream)
        yield running


@pytest.fixture
def replay(server):
    with ReplayClient(server.address) as client:
        yield client


def test_a_saved_game_is_stored_once_and_reaches_the_stream(server, replay):
    game, before = play("dumbbot"), replay.stats()
    with server.stream(name=None, position=before["position"]) as stream:
        assert [replay.save(game), replay.save(game)] == [True, False]
        (item,) = drain(stream)
    assert (item.game, item.is_full_game, item.nb_transitions) == (
        game,
        True,
        count_transitions(game),
    )
    assert replay.stats()["nb_games"] == before["nb_games"] + 1


def test_dipnets_games_can_be_saved(replay, reference_data):
    assert all(map(replay.save, dipnet_games(reference_data).values()))


def test_samples_are_uniform_over_the_window_and_follow_the_seed(replay):
    games = [play(game_number=number, hparams={"record": "compact"}) for number in range(4)]
    for game in games:
        replay.save(game)
    counts = Counter(item.game_id for item in replay.sample(800, seed=1, last_games=4))
    assert [counts[game.id] for game in games] == pytest.approx([200] * 4, abs=50)
    assert replay.stats(last_games=4)["nb_games"] == 4
    assert replay.sample(9, seed=1) == replay.sample(9, seed=1) != replay.sample(9, seed=2)


def test_a_window_of_versions_holds_the_games_that_they_played_up_to_the_current_one(
    server, replay
):
    ids = {}
    for version in (500, 501, 502, 10**12):
        game = play()
        game.phases[0].model_versions["ITALY"] = version
        ids[version] = game.id
        replay.save(game)
    assert replay.stats()["version"] == 0, "an actor's word must not move the server's version"
    with server.stream(name=None) as stream:
        stream.new_version(600)
    server.wait_until_paused()
    assert {item.game_id for item in replay.sample(50, last_versions=2)} == {ids[501], ids[502]}


def annex(game):
    game.phases[-1].state.centers["ITALY"].value.append(
        game.phases[-1].state.centers["TURKEY"].value.pop()
    )


def leap(game):
    game.phases[1].name = game.phases[1].state.name = "F1907M"


def teleport(game):
    game.phases[1].state.units["ITALY"].value.append("A SYR")


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda game: setattr(game, "is_partial_game", True), "partial"),
        (lambda game: setattr(game, "id", ""), "id"),
        (lambda game: setattr(game.meaning, "gamma", 0.5), "gamma is 0.5, and this run's is 0.99"),
        (lambda game: setattr(game.meaning, "reward_id", 3), "this run's is DefaultReward"),
        (lambda game: setattr(game, "map", "ancmed"), "map"),
        (lambda game: game.ClearField("phases"), "phases"),
        (lambda game: game.rewards["ITALY"].value.append(1), "rewards of ITALY"),
        (lambda game: game.phases[0].state_value.update(ITALY=float("nan")), "not finite"),
        (lambda game: game.phases[0].orders["ITALY"].value.append("charge"), "charge"),
        (teleport, "phase 1: the units are not where"),
        (annex, "the centres are not those"),
        (leap, "F1907M cannot follow S1901M"),
        (lambda game: setattr(game.phases[0].search["ITALY"], "value", float("inf")), "not finite"),
        (lambda game: game.phases[0].search["ITALY"].order_sets.add(probability=2), "cannot be 2"),
        (lambda game: setattr(game.kwargs["ITALY"], "temperature", -1), "temperature"),
        (
            lambda game: (
                game.phases[0].policy["ITALY"].MergeFrom(PolicyDetails(tokens=[9], log_probs=[1]))
            ),
            "log-probability",
        ),
        (lambda game: game.phases[0].model_versions.update(ITALY=-5), "version"),
        (lambda game: setattr(game, "actor", "x" * 10**6), "4096 characters"),
        (lambda game: game.phases[0].state.board_state.reverse(), "board_state of S1901M"),
        (lambda game: game.assigned_powers.append("ITALY"), "more than one seat"),
    ],
)
def test_a_bad_game_is_refused_with_the_reason(replay, spoil, named):
    game, before = play(), replay.stats()
    spoil(game)
    with pytest.raises(InputError, match=named):
        replay.save(game)
    assert replay.stats()["total_games"] == before["total_games"]


def test_bytes_past_the_limits_are_refused(server, replay):
    for payload, named in [
        (b"junk", "damaged"),
        (zlib.compress(bytes(80 << 20), 1), "limit of 64"),
    ]:
        with pytest.raises(InputError, match=named):
            replay.save(payload)
    with pytest.raises(InputError, match="limit of 16"):
        replay.save(bytes(17 << 20))
    request = stream_pb2.SaveRequest(zlib=bytes(17 << 20)).SerializeToString()
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary("/diplo_gen.Replay/Save")(request, 30)
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    with pytest.raises(InputError, match="count"):
        replay.sample(10**6)
