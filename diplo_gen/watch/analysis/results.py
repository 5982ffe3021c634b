"""How games ended, from their centres and summaries alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from diplo_gen.config.hparams import POWERS
from diplo_gen.data.store.run_reader import Summary
from diplo_gen.engine.maps import centers_to_win, load_map

_MOST_BARS = 20
_MOST_GROUPS = 100


def count_endings(games: Sequence[Summary]) -> dict[str, int]:
    return dict(Counter(game.ending for game in games).most_common())


def count_lengths(games: Sequence[Summary]) -> dict[str, Any]:
    """Bar n counts the games of `first + n * step` phases, or up to `step - 1` more."""
    lengths = np.array([game.nb_phases for game in games])
    first, step = int(lengths.min()), int(np.ptp(lengths)) // _MOST_BARS + 1
    return {"first": first, "step": step, "counts": np.bincount((lengths - first) // step).tolist()}


def results_by_power(games: Sequence[Summary]) -> dict[str, dict[str, float]]:
    """Each over the games on maps that have the power."""
    centers = np.frombuffer(b"".join(game.centers for game in games), np.uint8)
    centers = centers.reshape(-1, len(POWERS))
    powers_of = {name: load_map(name).powers for name in {game.map for game in games}}
    results = {}
    for slot, power in enumerate(POWERS):
        own = centers[[power in powers_of[game.map] for game in games], slot]
        if own.size:
            results[power] = {
                "mean_centers": float(own.mean()),
                "solo_share": float((own >= centers_to_win()).mean()),
                "survival_share": float((own > 0).mean()),
            }
    return results


def results_by_start(games: Sequence[Summary]) -> dict[str, dict[str, float]]:
    """Games that were recorded without the name of their start are left out."""
    return _results_by((game.start, game) for game in games if game.start)


def results_by_player(games: Sequence[Summary]) -> dict[str, dict[str, float]]:
    """Each over the games in which the player had any seat."""
    return _results_by((name, game) for game in games for name in set(game.players) if name)


def _results_by(pairs: Iterable[tuple[str, Summary]]) -> dict[str, dict[str, float]]:
    groups: dict[str, list[Summary]] = defaultdict(list)
    for name, game in pairs:
        groups[name].append(game)
    results = {}
    for name in sorted(groups, key=lambda name: (-len(groups[name]), name))[:_MOST_GROUPS]:
        own = groups[name]
        results[name] = {"games": len(own), "mean_phases": fmean(it.nb_phases for it in own)}
        if scores := [it.first_score for it in own if it.first_score is not None]:
            results[name]["first_seat_score"] = fmean(scores)
    return results
