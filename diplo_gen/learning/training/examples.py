"""A batch as the loss wants it: flat lists without padding, and V-trace targets."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.data.batches import Batch
from diplo_gen.data.targets.advantages import VTrace
from diplo_gen.models.network.geography import NB_POWERS

Arrays = dict[str, NDArray[Any]]


def flatten(batch: Batch) -> Arrays:
    """A choice is one order drawn; its options are the candidates that it was drawn from.

    Candidates are numbered as in the network's logits, and a seat is 7 * row + power.
    """
    is_real = np.arange(batch.candidates.shape[1]) < batch.candidate_counts[:, None]
    row_ends = np.cumsum(batch.candidate_counts)
    is_choice = batch.choice_powers >= 0
    rows = np.nonzero(is_choice)[0]
    seats = NB_POWERS * rows + batch.choice_powers[is_choice]
    nb_choices = is_choice.sum(axis=1)

    # A candidate is an option of a run of choices: of one, except in winter.
    first = batch.first_choice[is_real]
    run_lengths = np.maximum(batch.last_choice[is_real] - first.astype(np.int64) + 1, 0)
    run_starts = first + np.repeat(np.cumsum(nb_choices) - nb_choices, batch.candidate_counts)
    options = np.repeat(np.arange(len(first)), run_lengths)
    choices = np.repeat(run_starts - np.cumsum(run_lengths) + run_lengths, run_lengths)
    choices += np.arange(len(options))
    waiving = np.flatnonzero(batch.may_waive[is_choice])  # WAIVE is a row's last candidate.
    options = np.concatenate([options, row_ends[rows[waiving]] - 1])

    temperatures = batch.temperatures.reshape(-1)[seats]
    has_search = batch.has_search.reshape(-1)[seats]
    is_sampled = batch.has_policy.reshape(-1)[seats] & ~has_search & (temperatures > 0)
    integers = {
        "option_candidates": options,
        "option_choices": np.concatenate([choices, waiving]),
        "chosen": (row_ends - batch.candidate_counts)[rows] + batch.choices[is_choice],
        "seats": seats,
    }
    floats = {
        "option_search_policy": batch.search_policy[is_real][options],
        "log_probs": batch.log_probs[is_choice],
        "temperatures": np.where(is_sampled, temperatures, 1),
        "is_sampled": is_sampled,
        "has_search": has_search,
    }
    return (
        batch.inputs
        | {name: array.astype(np.int32) for name, array in integers.items()}
        | {name: array.astype(np.float32) for name, array in floats.items()}
    )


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
