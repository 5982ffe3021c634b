"""V-trace over a batch, from the learner's present values and policy."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.store.batches import Batch
from diplo_gen.targets.advantages import VTrace


class Targets(NamedTuple):
    """Each [T, 7]."""

    advantages: NDArray[np.float32]
    values: NDArray[np.float32]


def find_targets(
    batch: Batch, values: NDArray[np.float32], log_ratios: NDArray[np.float32], vtrace: VTrace
) -> Targets:
    """Each item is one stretch of a game, which bootstraps from the value recorded at its end."""
    targets = Targets(np.zeros_like(values), np.zeros_like(values))
    starts = np.flatnonzero(np.diff(batch.game_ix, prepend=-1))
    for start, end in itertools.pairwise([*starts, len(batch)]):
        with_last = np.concatenate([values[start:end], batch.next_values[end - 1 : end]])
        returns, targets.values[start:end] = vtrace.get_target_arrays(
            batch.rewards[start:end].astype(np.float64), with_last, log_ratios[start:end]
        )
        targets.advantages[start:end] = returns - values[start:end]
    # A search knows more than one game's luck does, and one game's outcome more than a search.
    targets.values[batch.has_search] += (batch.search_values - targets.values)[batch.has_search] / 2
    return targets
