"""A batch as flat lists, so that the loss spends nothing on padding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.model.geography import NB_POWERS
from diplo_gen.store.batches import Batch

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
