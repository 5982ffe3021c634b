"""The arrays that the learner's losses read, from a batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.data.batches.batch import Batch
from diplo_gen.learning.training.returns import return_arrays
from diplo_gen.models.network.export import ValueMeaning

Examples = dict[str, NDArray[Any]]

_LEAST_SEARCH_SHARE = 0.02  # A set that a search all but ruled out is not worth its cost.


def imitation_examples(batch: Batch) -> Examples:
    steps = batch.steps()
    steps["temperature"] = np.ones_like(steps["temperature"])
    return batch.inputs | steps | {"is_scored": steps["weights"] > 0}


def examples_of(batch: Batch, meaning: ValueMeaning) -> Examples:
    """Set 0 is the one played, and any others are those that searches weighed."""
    steps, arrays = batch.steps(), return_arrays(batch, meaning)
    for name in ("choices", "log_probs", "weights", "temperature", "is_sampled"):
        steps[name] = steps[name][:, :1]  # Another's server may have seats at other temperatures.
    steps["weights"] *= steps.pop("is_sampled")[..., None] * arrays["has_return"][:, None, :, None]
    if batch.has_search.any():
        searched = batch.steps(of_search=True)
        searched["weights"] *= searched["weights"] >= _LEAST_SEARCH_SHARE
        for name in ("choices", "log_probs", "weights", "temperature"):
            steps[name] = np.concatenate([steps[name], searched[name]], axis=1)
    return batch.inputs | steps | arrays | {"is_scored": steps["weights"] > 0}
