import json
from collections import Counter

import pytest

from diplo_gen import read_games
from tests.commands import diplo_gen
from tests.games import POWERS, lists


def arena(*words):
    result = diplo_gen("arena", *words, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.slow
def test_the_figures_are_those_of_the_stored_games_whatever_the_workers(tmp_path):
    words = ("easy", "random", "--num-games", 23, "--seed", 3, "--max-nb-years", 14)
    figures = arena(*words, "--out", tmp_path / "games")
    assert arena(*words, "--workers", 1) == figures

    games = sorted(read_games(tmp_path / "games"), key=lambda game: game.game_number)
    assert [game.assigned_powers[0] for game in games] == (POWERS * 4)[:23]
    assert all(game.players == ["easy"] + ["random"] * 6 for game in games)
    outcomes, scores = Counter(), []
    for game in games:
        counts = {p: len(own) for p, own in lists(game.phases[-1].state.centers).items()}
        own, most = counts.get(game.assigned_powers[0], 0), max(counts.values())
        outcomes["win" if own >= 18 else "most_centers" if own == most else "other"] += 1
        scores.append(own >= 18 if most >= 18 else own**2 / sum(n**2 for n in counts.values()))
    assert (figures["win"], figures["most_centers"]) == (outcomes["win"], outcomes["most_centers"])
    assert figures["survived"] + figures["defeated"] == outcomes["other"]
    assert figures["score_low"] < figures["score"] < figures["score_high"]
    assert figures["score"] == pytest.approx(sum(scores) / 23)
    assert [own["games"] for own in figures["by_power"].values()] == [4, 4, 3, 3, 3, 3, 3]


def test_on_paired_seeds_a_player_scores_exactly_a_seventh_against_itself_and_is_rejected():
    figures = arena("dumbbot", "dumbbot", "--num-games", 28, "--max-nb-years", 5)
    assert figures["score"] == pytest.approx(1 / 7)
    assert not figures["accepted"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("a", "b", "accepted"), [("dumbbot", "easy", True), ("hold", "easy", False)]
)
def test_a_clear_verdict_comes_early(a, b, accepted):
    figures = arena(a, b, "--num-games", 7000, "--gate", "--seed", 1)
    assert figures["accepted"] == accepted
    assert figures["games"] <= 140


def test_a_map_for_two_has_two_seats_and_prints_a_table():
    result = diplo_gen("arena", "dumbbot", "hold", "--num-games=4", "--map=standard_france_austria")
    rows = [line.split() for line in result.stdout.splitlines()[1:4]]
    assert [row[:2] for row in rows] == [["AUSTRIA", "2"], ["FRANCE", "2"], ["all", "4"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["dumbot", "random"], "dumbbot"),
        (["easy", "random", "--acceptance-rate", "55"], "between 0 and 1"),
        (["easy", "random", "--players", "hold"], "--players"),
    ],
)
def test_a_mistake_is_one_line(words, cause):
    result = diplo_gen("arena", *words)
    assert result.returncode == 2
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.slow
def test_the_bundled_model_beats_six_dumbbots_far_more_often_than_an_equal_would():
    assert arena("model", "dumbbot", "--num-games", 28, "--seed", 5)["win"] >= 12
