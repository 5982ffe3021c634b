"""V-trace's targets for the rows of a batch."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.data.batches.forms import Arrays, goes_on
from diplo_gen.data.targets.advantages import VTrace


class VTraceTargets(NamedTuple):
    advantages: NDArray[np.float32]
    values: NDArray[np.float32]


def find_vtrace_targets(
    batch: Arrays, values: ArrayLike, log_ratios: ArrayLike | None, vtrace: VTrace
) -> VTraceTargets:
    rewards = batch["rewards"].astype(np.float64)
    present = np.asarray(values, np.float32)
    ratios = np.zeros_like(rewards) if log_ratios is None else np.asarray(log_ratios)
    if not present.shape == ratios.shape == rewards.shape:
        raise InputError(f"values and log_ratios should have the shape {list(rewards.shape)}")
    targets = VTraceTargets(np.zeros_like(present), np.zeros_like(present))
    for start, end in itertools.pairwise([0, *np.flatnonzero(~goes_on(batch)) + 1]):
        with_last = np.concatenate([present[start:end], batch["next_values"][end - 1 : end]])
        returns, targets.values[start:end] = vtrace.get_target_arrays(
            rewards[start:end], with_last, ratios[start:end]
        )
        targets.advantages[start:end] = returns - present[start:end]
    return targets
