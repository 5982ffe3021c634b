"""The figures of one run that a report plots."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.history import Sample
from diplo_gen.data.store.item import score_of
from diplo_gen.data.store.run_reader import RunReader, Summary
from diplo_gen.data.targets.rewards import Floats
from diplo_gen.engine.maps import load_map
from diplo_gen.protos.game_pb2 import SavedGame
from diplo_gen.watch.analysis.results import (
    count_endings,
    results_by_player,
    results_by_power,
    results_by_start,
)

Points = dict[float | str, float]  # y by x

NB_GAMES_AVERAGED = 100  # games


class Curve(NamedTuple):
    """A figure of a `Report`, as lists of one length.

    Attributes:
        x: Numbers, or names such as those of the powers.
        mean: At each x, over the runs that reach it.
        low: The least of those runs.
        high: The most.
        nb_runs: How many they are.
    """

    x: list[float | str]
    mean: list[float]
    low: list[float]
    high: list[float]
    nb_runs: list[int]


class _Measures(NamedTuple):
    """Of one game, as means over the seats of its first player."""

    rewards: Floats
    score: float
    nb_first_choices: int
    nb_choices: int  # for which it is recorded whether they were the first


def game_curves(reader: RunReader, on_game: Callable[[], object]) -> dict[str, Points]:
    """Empty if the run has no complete game."""
    games = reader.latest()
    first_rank = games[0].rank if games else 1
    if all(game.number is not None for game in games):
        # Workers finish games in any order, which must not change what a seed gives.
        games.sort(key=lambda game: game.number or 0)
    kept = []
    for summary in games:
        try:
            kept.append((summary, _measure(reader.load(summary), summary)))
        except InputError:
            if reader.find(summary.id):  # If not, a server's disk budget has just dropped it.
                raise
        on_game()
    if not kept:
        return {}
    games, measures = [summary for summary, _ in kept], [own for _, own in kept]
    return _by_phase(measures) | _by_game(measures, first_rank) | _by_name(games)


def _measure(game: SavedGame, summary: Summary) -> _Measures:
    players = dict(zip(game.assigned_powers, game.players, strict=False))
    seats = list(game.learner_powers or game.assigned_powers or load_map(summary.map).powers)
    seats = [power for power in seats if players.get(power) == players.get(seats[0])]
    firsts = [
        is_first
        for phase in game.phases
        for power, policy in phase.policy.items()
        if power in seats
        for is_first in policy.is_first_choice
    ]
    return _Measures(
        np.mean([list(game.rewards[power].value) for power in seats], axis=0),
        float(np.mean([score_of(power, summary.centers) for power in seats])),
        sum(firsts),
        len(firsts),
    )


def _by_phase(measures: Sequence[_Measures]) -> dict[str, Points]:
    """A game that is over counts as 0. Otherwise the few longest would swamp the last phases."""
    means = np.zeros(max(len(game.rewards) for game in measures))
    for game in measures:
        means[: len(game.rewards)] += game.rewards / len(measures)
    return {
        "mean_reward": dict(enumerate(means.tolist(), 1)),
        "cumulative_reward": dict(enumerate(means.cumsum().tolist(), 1)),
    }


def _by_game(measures: Sequence[_Measures], first_rank: int) -> dict[str, Points]:
    def moving(parts: ArrayLike, wholes: ArrayLike) -> Points:
        tops, bottoms = (
            np.convolve(np.asarray(values, float), np.ones(NB_GAMES_AVERAGED))[
                : len(measures)
            ].tolist()
            for values in (parts, wholes)
        )
        pairs = enumerate(zip(tops, bottoms, strict=True), first_rank)
        return {rank: top / bottom for rank, (top, bottom) in pairs if bottom}

    ones = np.ones(len(measures))
    return {
        "moving_score": moving([game.score for game in measures], ones),
        "moving_reward": moving([game.rewards.sum() for game in measures], ones),
        "first_choice_share": moving(
            [game.nb_first_choices for game in measures], [game.nb_choices for game in measures]
        ),
    }


def _by_name(games: Sequence[Summary]) -> dict[str, Points]:
    results = results_by_power(games)
    curves: dict[str, Points] = {
        figure: {power: own[figure] for power, own in results.items()}
        for figure in ("mean_centers", "solo_share", "survival_share")
    }
    curves["endings"] = {name: n / len(games) for name, n in count_endings(games).items()}
    for by, rows in (("start", results_by_start(games)), ("player", results_by_player(games))):
        for figure in ("games", "mean_phases", "first_seat_score"):
            curves[f"{figure}_by_{by}"] = {
                name: own[figure] for name, own in rows.items() if figure in own
            }
    return curves


def phases_per_second(samples: Sequence[Sample], step: float) -> Points:
    """At the middle of each step of the time played. A last step of under half is left out."""
    seconds, phases = [0.0], [0.0]
    for before, after in itertools.pairwise(samples):
        if before["session"] == after["session"] and after["seconds"] > before["seconds"]:
            seconds.append(seconds[-1] + after["seconds"] - before["seconds"])
            phases.append(phases[-1] + after.get("phases", 0) - before.get("phases", 0))
    if not seconds[-1]:
        return {}
    edges = np.minimum(step * np.arange(max(1, round(seconds[-1] / step)) + 1), seconds[-1])
    rates = np.diff(np.interp(edges, seconds, phases)) / np.diff(edges)
    return {step * (n + 0.5): rate for n, rate in enumerate(rates.tolist())}
