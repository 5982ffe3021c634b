"""Elo for games of any number of seats, with an offset for each power.

A seat's expected share of a game's score is proportional to 10 ** ((rating + offset) / 400), as in
Bakhtin et al., "Mastering the Game of No-Press Diplomacy via Human-Regularized Reinforcement
Learning and Planning" (2022).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_ELO_A_NAT = 400 / math.log(10)
_PRIOR_ELO = 1000  # Its only effect is to keep a player that never scores finite.
_Z_95 = 1.96


class Ratings(NamedTuple):
    """Both the ratings and the offsets have the mean 0."""

    elo: NDArray[np.float64]
    margins: NDArray[np.float64]  # half of each 95% interval
    offsets: NDArray[np.float64]


def fit_ratings(players: NDArray[Any], scores: NDArray[Any], nb_players: int) -> Ratings:
    """Both are [games, powers]: who played that power, and its share of the game's score."""
    nb_powers = players.shape[1]
    # Which parameters each seat has: [games, powers, players + powers].
    has_offset = np.broadcast_to(np.eye(nb_powers), (*players.shape, nb_powers))
    seats = np.concatenate([np.eye(nb_players)[players], has_offset], axis=2)
    prior = np.eye(seats.shape[2]) * (_ELO_A_NAT / _PRIOR_ELO) ** 2
    totals, fitted = scores.sum(axis=1, keepdims=True), np.zeros(seats.shape[2])
    for _ in range(200):
        strengths = np.exp(seats @ fitted)
        expected = strengths / strengths.sum(axis=1, keepdims=True)
        slopes = np.einsum("gs,gsp->gp", scores - totals * expected, seats)
        centred = seats - np.einsum("gs,gsp->gp", expected, seats)[:, None]
        flat = (centred * np.sqrt(totals * expected)[..., None]).reshape(-1, len(fitted))
        inverse = np.linalg.inv(flat.T @ flat + prior)
        step = inverse @ (slopes.sum(axis=0) - prior @ fitted)
        fitted += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-8:
            break
    # Shares vary less than wins and losses would, so the errors come from the games' own spread.
    # One game more, as uncertain as any can be, stops a few like results seeming sure.
    spread = slopes.T @ slopes + prior + flat.T @ flat / len(scores)
    centring = np.eye(nb_players) - 1 / nb_players
    covariance = centring @ (inverse @ spread @ inverse)[:nb_players, :nb_players] @ centring
    elo, offsets = _ELO_A_NAT * fitted[:nb_players], _ELO_A_NAT * fitted[nb_players:]
    margins = _Z_95 * _ELO_A_NAT * np.sqrt(np.diag(covariance))
    return Ratings(elo - elo.mean(), margins, offsets - offsets.mean())
