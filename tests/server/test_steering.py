import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from diplo_gen import InputError, make_report
from tests.commands import diplo_gen, wait_for
from tests.light_serving import light_serving
from tests.server.servers import DEFAULTS, Server, count

pytestmark = pytest.mark.slow

MIXTURE = "[{kind: beginning}, {kind: random_opening, name: Wild, weight: 0}]"


def changes_in(folder):
    return [json.loads(line) for line in (folder / "changes.jsonl").read_text().splitlines()]


def later_games(server, stream):
    """Some that began after every game that is in play now."""
    # After a restart, interrupted games are not counted as in play until a worker has them.
    first = server.status()["games"] + DEFAULTS["workers"] * DEFAULTS["games_per_worker"]
    games = []
    while len(games) < 8:
        stream.new_version()
        games += (it.game for it in stream.read_quota() if it.game.game_number >= first)
    return games


def test_set_changes_later_games_and_lasts_until_a_restart_gives_other_values(tmp_path):
    with Server(tmp_path, start_strategy=MIXTURE) as server, server.stream() as stream:
        assert {it.game.start_strategy for it in stream.read_quota()} == {"beginning"}
        offset = server.wait_until_paused()["offset"]
        result = diplo_gen(
            "set", "start-strategy=wild=2", "temperature=0.5", "--server", server.address
        )
        assert result.stdout == "start_strategy=beginning=0,Wild=2\ntemperature=0.5\n"
        games = later_games(server, stream)
        assert {(it.start_strategy, it.kwargs["ITALY"].temperature) for it in games} == {
            ("Wild", 0.5)
        }
    (change,) = changes_in(tmp_path)
    assert (change["offset"], change["by"], change["before"]["temperature"]) == (
        offset + 1,
        "set",
        1,
    )
    with Server(tmp_path, start_strategy=MIXTURE) as server, server.stream() as stream:
        assert {game.start_strategy for game in later_games(server, stream)} == {"Wild"}
    with Server(tmp_path, start_strategy="random_opening") as server, server.stream() as stream:
        assert "random_opening" in {game.start_strategy for game in later_games(server, stream)}
        assert server.status()["hparams"]["temperature"] == 0.5
        starts = wait_for(lambda: server.status()["game_health"].get("starts"))
        assert {"beginning", "Wild"} <= set(starts)
    assert [(it["by"], *it["hparams"]) for it in changes_in(tmp_path)[1:]] == [
        ("restart", "start_strategy")
    ]
    (curves,) = make_report(tmp_path).curves.values()
    assert {"beginning", "Wild"} <= set(curves["first_seat_score_by_start"].x)
    assert sum(curves["games_by_start"].mean) == curves["games_by_player"].mean[0]


def test_a_game_that_is_taken_over_keeps_its_temperature(tmp_path):
    with (
        Server(tmp_path, nb_transitions_per_update=100, max_nb_years=20) as server,
        server.stream() as stream,
    ):
        items = stream.read_quota()
        stream.set_hparams({"temperature": 0.25})
        server.workers()[0].kill()
        stream.set_hparams({"nb_transitions_per_update": 5000})
        stream.new_version()
        later = [it.game for it in stream.read_quota() if it.game_id == items[0].game_id]
        assert {game.kwargs["ITALY"].temperature for game in later} == {1}


def test_a_reader_that_waits_for_its_quota_hears_that_it_is_lowered(tmp_path):
    with (
        light_serving() as model,
        Server(
            tmp_path, players="model", serving=model.address, nb_transitions_per_update=10**9
        ) as server,
        server.stream() as stream,
        ThreadPoolExecutor() as threads,
    ):
        reading = threads.submit(stream.read_quota)
        wait_for(lambda: server.status()["transitions"] > 500)
        stream.set_hparams({"nb_transitions_per_update": 100})
        assert count(reading.result(60)) >= 100
        assert server.wait_until_paused()["quota"] == 100


def test_a_leagues_weights_change_among_bots_and_those_it_began_with(tmp_path):
    flags = {"players": "model", "mode": "league", "league": "latest=1"}
    with (
        light_serving() as model,
        Server(tmp_path, serving=model.address, **flags) as server,
        server.stream() as stream,
    ):
        stream.read_quota()
        for league, named in (("past=1", "no past versions"), ("this:Zen", "unknown league")):
            with pytest.raises(InputError, match=named):
                stream.set_hparams({"league": league})
        stream.set_hparams({"league": {"easy": 1}})
        assert {name for game in later_games(server, stream) for name in game.players[1:]} == {
            "easy"
        }


def test_a_refused_change_imports_nothing_and_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("DIPLO_GEN_TOKEN", "secret")
    (tmp_path / "marker.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    monkeypatch.setenv("PYTHONPATH", ":".join([str(tmp_path), *sys.path]))
    with Server(tmp_path / "run", max_policy_lag=1) as server, server.stream() as stream:
        for changes, named in [
            ({"start_strategy": "marker:Class"}, "unknown entry"),
            ({"start_strategy": [{"kind": "marker:Class"}]}, "only weights"),
            ({"start_strategy": "[{kind: positions, files: [x]}]"}, "only weights"),
            ({"start_strategy": "beginning=0"}, "weight"),
            ({"reward_fn": "marker:Class"}, "cannot change reward_fn"),
            ({"temperature": 2, "league": "easy"}, "no league"),
            ({"temperature": -1}, "temperature"),
            ({"temprature": 1}, "did you mean 'temperature'"),
            ({"nb_transitions_per_update": 5}, "max_policy_lag"),
            ({}, "give some"),
        ]:
            with pytest.raises(InputError, match=named):
                stream.set_hparams(changes)
        monkeypatch.setenv("DIPLO_GEN_TOKEN", "wrong")
        result = diplo_gen("set", "temperature=2", "--server", server.address)
        assert (result.returncode, "token" in result.stderr) == (2, True)
    assert not (tmp_path / "imported").exists()
    assert not (tmp_path / "run/changes.jsonl").exists()
