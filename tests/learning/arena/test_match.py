import random

import pytest

from diplo_gen.learning.arena.match import GameResult, Gate, Match
from tests.games import POWERS


@pytest.mark.parametrize(
    ("centers", "outcome", "score"),
    [
        ([18, 10, 6, 0, 0, 0, 0], "win", 1),
        ([12, 12, 10, 0, 0, 0, 0], "most_centers", 144 / 388),
        ([16, 18, 0, 0, 0, 0, 0], "survived", 0),
        ([4, 15, 15, 0, 0, 0, 0], "survived", 16 / 466),
        ([0, 17, 17, 0, 0, 0, 0], "defeated", 0),
    ],
)
def test_a_game_has_the_papers_outcome_and_a_sum_of_squares_score(centers, outcome, score):
    result = GameResult("AUSTRIA", centers)
    assert (result.outcome, result.score) == (outcome, pytest.approx(score))


def solo(power, is_won):
    winner = POWERS.index(power) if is_won else POWERS.index(power) - 1
    return GameResult(power, [18 * (slot == winner % 7) for slot in range(7)])


def match_of(wins):
    return Match(7, games=[solo(POWERS[n % 7], is_won) for n, is_won in enumerate(wins)])


def test_equal_play_is_a_rate_of_one_half():
    assert match_of([True] + [False] * 6).rate == pytest.approx(0.5)


def test_the_interval_of_plain_wins_and_losses_is_wilsons():
    assert match_of([False] * 70).interval() == pytest.approx((0, 0.052), abs=1e-3)
    assert match_of([True, False] * 350).interval() == pytest.approx((0.463, 0.537), abs=1e-3)


@pytest.mark.parametrize("games_that_go_alike", [1, 7])
def test_the_interval_covers_the_true_score_even_if_a_rounds_games_go_alike(games_that_go_alike):
    coin, nb_covered = random.Random(1), 0
    for _ in range(300):
        flips = [coin.random() < 0.3 for _ in range(280 // games_that_go_alike)]
        low, high = match_of(
            [flip for flip in flips for _ in range(games_that_go_alike)]
        ).interval()
        nb_covered += low <= 0.3 <= high
    assert 0.9 <= nb_covered / 300 <= 0.99


def verdict(win_rate, coin):
    gate, match = Gate(0.55), Match(7)
    while len(match.games) < 700 and not gate.is_decided(match):
        match.games += [solo(power, coin.random() < win_rate) for power in POWERS]
    return gate.accepts(match), len(match.games)


def test_the_gate_seldom_accepts_an_equal_and_soon_accepts_a_far_better_player():
    coin = random.Random(2)
    assert sum(verdict(1 / 7, coin)[0] for _ in range(20)) <= 2
    assert all(accepted and games <= 140 for accepted, games in (verdict(0.5, coin) for _ in "abc"))
