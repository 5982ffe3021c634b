import json

import numpy as np
import pytest

from diplo_gen.learning.arena.ratings import fit_ratings
from tests.commands import diplo_gen
from tests.in_process import in_process
from tests.onnx_models import write_player

ELO = np.array([-300.0, -50, 100, 250])
OFFSETS = np.array([-60.0, 0, 40, -20, -50, 30, 60])


def simulate(nb_games, seed, is_shared):
    """A game has one winner, or its score is shared out with the same expectation."""
    random = np.random.default_rng(seed)
    players = random.integers(len(ELO), size=(nb_games, len(OFFSETS)))
    chances = 10 ** ((ELO[players] + OFFSETS) / 400)
    chances /= chances.sum(axis=1, keepdims=True)
    nb_shares = 5 if is_shared else 1
    return fit_ratings(players, random.multinomial(nb_shares, chances) / nb_shares, len(ELO))


@pytest.mark.parametrize("is_shared", [False, True])
def test_known_ratings_are_found_and_the_intervals_hold_them_95_times_in_100(is_shared):
    elo, _, offsets = simulate(20_000, 0, is_shared)
    np.testing.assert_allclose(elo, ELO, atol=12)
    np.testing.assert_allclose(offsets, OFFSETS, atol=12)
    fits = [simulate(400, seed, is_shared) for seed in range(200)]
    assert 0.92 < np.mean([abs(fit.elo - ELO) < fit.margins for fit in fits]) < 0.98


@pytest.mark.slow
def test_a_tournament_ranks_bots_and_versions_and_draws_them(tmp_path):
    for version in (1, 2):
        write_player(tmp_path / f"models/{version}")
    flags = "--num-games=60", "--max-nb-years=8", "--seed=1", "--workers=1", "--json"
    plot = tmp_path / "ratings.svg"
    done = diplo_gen("tournament", "dumbbot", "hold", tmp_path / "models", *flags, "--plot", plot)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    best, *others = result["ratings"].values()
    assert list(result["ratings"])[2:] == [f"model:{tmp_path}/models/{it}" for it in (1, 2)]
    assert all(best["low"] > it["high"] and best["score"] > it["score"] for it in others)
    assert all(30 < it["games"] <= 60 for it in result["ratings"].values())
    assert len(result["power_offsets"]) == 7
    assert "<svg" in plot.read_text()


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["easy"], "2 to 100"), (["easy", "easy"], "once"), (["easy", "esy"], "esy")],
)
def test_a_bad_field_is_one_line(names, cause):
    status, _, errors = in_process("tournament", *names)
    assert (status, cause in errors, len(errors.splitlines())) == (2, True, 1)
