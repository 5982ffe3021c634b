"""How games ended, from their centres and summaries alone."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from diplo_gen.config.hparams import POWERS
from diplo_gen.data.store.run_reader import Summary
from diplo_gen.engine.maps import centers_to_win, load_map

_MOST_BARS = 20


def score_of(power: str, centers: Sequence[int]) -> float:
    """Its sum-of-squares share of the seven powers' centres. A solo takes all."""
    own = centers[POWERS.index(power)]
    if max(centers) >= centers_to_win():
        return float(own >= centers_to_win())
    return own**2 / (sum(count**2 for count in centers) or 1)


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
