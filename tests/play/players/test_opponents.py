from collections import Counter
from random import Random

import pytest

from diplo_gen import (
    InputError,
    as_hparams,
    make_player,
    read_games,
)
from diplo_gen.config.values import parse_weights
from diplo_gen.play.players.league import League
from diplo_gen.play.players.players import name_of
from diplo_gen.play.players.snapshots import Snapshots
from tests.commands import Background, diplo_gen, wait_for
from tests.games import check_delivery, play
from tests.play.episode.outlets import play_and_resume
from tests.play.players.versions import held, prune, publish, versions_by_seat
from tests.server.servers import Server


def shelf_for(tmp_path, **hparams):
    return Snapshots.for_mode(as_hparams(hparams), tmp_path / "player", tmp_path / "opponent")


@pytest.mark.parametrize(
    ("hparams", "expected"),
    [
        ({"mode": "supervised"}, [[1]] * 7),
        ({"mode": "staggered", "staggered_versions": 3}, [[1], [1], [3], [3], [7], [7], [30]]),
        (
            {"mode": "league", "league_interval": 2, "league_size": 3},
            [[1], [1, 2], [1, 2], [1, 2, 5], [2, 5, 7], [5, 7, 8], [7, 8, 30]],
        ),
    ],
)
def test_the_shelf_follows_a_learner_that_skips_and_prunes(tmp_path, hparams, expected):
    for version, versions in zip([1, 2, 3, 5, 7, 8, 30], expected, strict=True):
        publish(tmp_path / "player", version)
        prune(tmp_path / "player", *held(tmp_path / "player")[:-2])
        shelf_for(tmp_path, **hparams).update(playing=version)
        assert held(tmp_path / "opponent") == versions


def test_the_shelf_passes_over_an_empty_version_and_never_removes_the_users_own(tmp_path):
    publish(tmp_path / "opponent", 1)
    publish(tmp_path / "player", 5)
    (tmp_path / "player/4").mkdir()
    shelf_for(tmp_path, mode="staggered", staggered_versions=2).update(playing=5)
    assert held(tmp_path / "opponent") == [1, 5]


def test_a_league_fills_each_seat_by_weight_and_recalls_it_by_name():
    weights = {"past": 6, "Latest": 1, "easy": 2, "hold": 0, "tests.play.own_players:OwnRandom": 1}
    hparams = as_hparams({"league": weights, "league_decay": 0.5})
    league, random, counts = League([make_player("search")] * 7, hparams), Random(0), Counter()
    weights_now = parse_weights(hparams.league)
    for _ in range(1000):
        players = league.draw(random, weights_now, {10: 0, 20: 3})
        learner, *others = names = list(map(name_of, players))
        assert (learner, league.recall(names)) == ("search", players)
        counts.update(others)
    shares = {"search@10": 0.2, "search@20~3": 0.4, "search": 0.1, "easy": 0.2, "own_random": 0.1}
    assert {name: n / 6000 for name, n in counts.items()} == pytest.approx(shares, abs=0.025)


@pytest.mark.parametrize(
    ("players", "hparams", "message"),
    [
        ("model", {"league": "past=-1"}, "one weight of 0 or more"),
        ("model", {"league": "past=nan"}, "one weight of 0 or more"),
        ("model", {"league": "easy,easy"}, "each name one weight"),
        ("model", {"league": "past=0"}, "a weight above 0"),
        ("model", {"league": "dumbot=1"}, "did you mean 'dumbbot'"),
        ("model", {"league": "model:other=1"}, "no model folder"),
        ("random", {}, "no seat to fill"),
        ("model", {"learner_seats": 7}, "seats beyond learner_seats"),
        ("model", {"learner_seats": 8}, "this map has 7 seats"),
        ("model", {"serving_folder": "models"}, "but serving is not"),
        ("model:nowhere", {}, "no model folder"),
    ],
)
def test_a_league_that_cannot_be_is_refused(players, hparams, message):
    with pytest.raises(InputError, match=message):
        play(players, hparams={"mode": "league"} | hparams)


@pytest.mark.slow
def test_the_supervised_opponent_is_the_first_version_even_once_that_is_pruned(tmp_path):
    models, out = tmp_path / "models", tmp_path / "run"
    publish(models, 1, 2)
    flags = ["--players", f"model:{models}", "--mode=supervised", "--max-nb-years=1", "--workers=1"]
    assert diplo_gen("run", "--out", out, "--num-games=1", *flags).returncode == 0
    publish(models, 3)
    prune(models, 1, 2)
    assert diplo_gen("run", "--out", out, "--num-games=2").returncode == 0
    assert list(map(versions_by_seat, read_games(out))) == [[{n}] + [{1}] * 6 for n in (2, 3)]


@pytest.mark.parametrize(
    ("mode", "others"), [("self-play", 2), ("supervised", 1), ("staggered", 1), ("league", 1)]
)
def test_the_learner_has_as_many_seats_as_it_asks_for(tmp_path, mode, others):
    publish(tmp_path, 1, 2)
    hparams = {"mode": mode, "learner_seats": 3, "league": "past=1", "max_nb_years": 1}
    game = play(f"model:{tmp_path}", hparams=hparams)
    assert versions_by_seat(game) == [{2}] * 3 + [{others}] * 4
    assert game.learner_powers == game.assigned_powers[:3]


def test_the_staggered_copy_is_refreshed_on_the_embedded_server(tmp_path):
    publish(tmp_path, 1, 2)
    hparams = {"mode": "staggered", "staggered_versions": 3, "max_nb_years": 1}

    def seats():
        return versions_by_seat(play(f"model:{tmp_path}", hparams=hparams))

    assert seats() == [{2}] + [{1}] * 6
    publish(tmp_path, 3, 4)
    wait_for(lambda: seats() == [{4}] + [{3}] * 6)


@pytest.mark.slow
def test_a_league_goes_on_through_new_versions_a_dead_worker_and_a_restart(tmp_path):
    models, out, messages = tmp_path / "models", tmp_path / "run", []
    publish(models, 1)
    flags = {"players": f"model:{models}", "mode": "league", "league": "past=3,easy=1"}
    flags |= {"league_interval": 2, "league_size": 2, "nb_transitions_per_update": 100}

    def play_until(stream, version):
        def has_met_it():
            if item := stream.read(timeout=0.2):
                messages.append(item.game)
            else:
                stream.new_version()
            return item and item.is_full_game and f"model:{models}@{version}" in item.game.players

        wait_for(has_met_it)

    with Server(out, **flags) as server, server.stream(kind="all") as stream:
        play_until(stream, 1)
        publish(models, 2, 3)
        server.workers()[0].kill()
        play_until(stream, 2)
        stream.commit()
    prune(models, 1, 2)
    with Server(out, **flags) as server, server.stream(kind="all") as stream:
        play_until(stream, 2)
        publish(models, 4)
        play_until(stream, 4)
    assert held(out / "opponents") == [2, 4]
    lineups = {message.id: message.players for message in messages}
    assert all(message.players == lineups[message.id] for message in messages)
    for game in check_delivery(messages):
        assert game.learner_powers == game.assigned_powers[:1]
        for name, versions in list(zip(game.players, versions_by_seat(game), strict=True))[1:]:
            drawn = {int(name.rpartition("@")[2])} if name != "easy" else set()
            assert versions == drawn or (drawn == {1} and versions <= {1, 2})  # 1 was dropped.


@pytest.fixture(scope="module")
def external(tmp_path_factory):
    """A server of the user's, which loads every version of `opponent`."""
    folder = tmp_path_factory.mktemp("served")
    publish(folder / "player", 1, 2, 3)
    (folder / "opponent").mkdir()
    (folder / "config").write_text(
        f"""model_config_list {{
          config {{ name: "player" base_path: "{folder}/player" model_platform: "tensorflow" }}
          config {{ name: "opponent" base_path: "{folder}/opponent" model_platform: "tensorflow"
                    model_version_policy {{ all {{}} }} }}
        }}"""
    )
    publish(folder / "opponent", 1)
    flags = "--model_config_file", folder / "config", "--port", 0
    with Background("model-server", *flags) as server:
        yield folder, server.read_line().split()[-1]


@pytest.mark.slow
def test_a_league_on_the_users_server_keeps_its_lineup_and_outlives_its_versions(external):
    folder, address = external
    hparams = {"serving": address, "mode": "league", "league": "past=3,latest,easy"}
    hparams |= {"league_interval": 1, "league_size": 1, "max_nb_years": 1, "seed": 1}

    def is_past(version, **more):
        return f"model@{version}" in play("model", hparams=hparams | more).players

    def publish_another():
        publish(folder / "opponent", 2)
        wait_for(lambda: is_past(2))

    whole, resumed = play_and_resume(
        hparams | {"league_size": 2, "max_nb_years": 2}, publish_another
    )
    assert set(whole.players) == {"model", "model@1", "easy"}
    assert resumed == whole

    wait_for(lambda: is_past(3, serving_folder=folder))
