"""How TensorFlow Serving joins requests into a batch, and cuts the answer apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from diplo_gen.serving.config import BatchingSettings
from diplo_gen.serving.runtime import Arrays
from diplo_gen.serving.status import StatusError, failed_precondition, invalid

_HIGHEST_PADDED_RANK = 6


def count_rows(inputs: Arrays) -> int:
    if not inputs or any(array.ndim == 0 for array in inputs.values()):
        raise invalid("with batching on, every input needs at least one dimension")
    sizes = {name: len(array) for name, array in inputs.items()}
    if len(set(sizes.values())) > 1:
        raise invalid(f"with batching on, the inputs' first dimensions must be equal: {sizes}")
    return max(sizes.values())


def merge(requests: Sequence[Arrays], settings: BatchingSettings) -> Arrays:
    merged = {}
    for name in requests[0]:
        arrays = [request[name] for request in requests]
        if settings.pads:
            arrays = _padded(name, arrays)
        if len({array.shape[1:] for array in arrays}) > 1:
            raise failed_precondition(
                f"the requests of a batch differ in the shape of {name}: make them alike, or set "
                "pad_variable_length_inputs"
            )
        nb_rows = sum(map(len, arrays))
        size = next((size for size in settings.allowed_sizes if size >= nb_rows), nb_rows)
        merged[name] = np.concatenate([*arrays, arrays[-1][:1].repeat(size - nb_rows, axis=0)])
    return merged


def split(outputs: Arrays, sizes: Sequence[int], nb_rows_run: int) -> list[Arrays]:
    """Outputs keep the batch's width. Rows that only rounded it up are dropped."""
    for name, array in outputs.items():
        if array.shape[:1] != (nb_rows_run,):
            raise failed_precondition(
                f"the output {name} of shape {list(array.shape)} cannot be split among the "
                f"{nb_rows_run} rows of the batch"
            )
    return [
        {name: array[end - size : end] for name, array in outputs.items()}
        for size, end in zip(sizes, np.cumsum(sizes), strict=True)
    ]


def join(parts: Sequence[Arrays]) -> Arrays:
    """The answer to a request that was spread over batches."""
    if len(parts) == 1:
        return parts[0]
    try:
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    except ValueError:
        message = "the parts of a split request were answered in different shapes"
        raise StatusError(StatusCode.INTERNAL, message) from None


def _padded(name: str, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Each is filled out with its own first element, not with zeros."""
    if len({array.ndim for array in arrays}) > 1:
        raise failed_precondition(f"the requests of a batch differ in the rank of {name}")
    if arrays[0].ndim > _HIGHEST_PADDED_RANK:
        raise invalid(f"only ranks 1 to {_HIGHEST_PADDED_RANK} can be padded, not that of {name}")
    widest = tuple(map(max, zip(*(array.shape[1:] for array in arrays), strict=True)))

    def pad(array: NDArray[Any]) -> NDArray[Any]:
        if array.shape[1:] == widest:
            return array
        if not array.size:
            raise invalid(f"the input {name} is empty, and so cannot be padded")
        padded = np.empty((len(array), *widest), array.dtype)
        padded.fill(array.flat[0])
        padded[tuple(map(slice, array.shape))] = array
        return padded

    return [pad(array) for array in arrays]
