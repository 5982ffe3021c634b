"""Pads requests to a few shapes, for a model or a server that compiles each shape anew."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.config.hparams import HParams
from diplo_gen.models.inference.answer_checks import AnswerError
from diplo_gen.models.inference.backend import Backend, LoadState, Prediction
from diplo_gen.models.inference.interfaces import Tensors
from diplo_gen.protos.serving_pb2 import SignatureDef

USUAL_WIDTHS = (1024, 2048)
USUAL_STEPS = 18  # A power with more units has won, unless the game began so.
_RARE_WIDTHS = (4096, 2**15)  # No int16 in `step_starts` reaches beyond the last.
_MOST_STEPS = 2 * USUAL_STEPS

# The axes that vary, by the letters of `Shape`. Any other tensor varies only in B.
_AXES = {
    **dict.fromkeys(["options", "option_provinces", "candidates", "logits"], "BN"),
    **dict.fromkeys(["step_starts", "step_sizes"], "B_S"),
    **dict.fromkeys(["uniforms", "choices", "log_probs", "entropies"], "BR_S"),
    "temperature": "BR",
}


class Shape(NamedTuple):
    """Of a request."""

    B: int  # boards
    N: int  # options or candidates
    R: int = 1  # sets of orders
    S: int = 1  # steps


def varying_axes(name: str) -> list[tuple[int, str]]:
    """Of an input or output of our signatures: each one's place, and its letter."""
    return [(axis, letter) for axis, letter in enumerate(_AXES.get(name, "B")) if letter != "_"]


def board_counts(batch_size: int) -> tuple[int, int, int]:
    return math.ceil(batch_size / 16), math.ceil(batch_size / 4), batch_size


def shapes_for(hparams: HParams, nb_temperatures: int = 1) -> list[Shape]:
    """Twelve, the cheapest kinds first. There are none without the hparam `fixed_shapes`.

    A board has a set of orders for each of the temperatures that its seats play at.
    """
    if not hparams.fixed_shapes:
        return []
    few, some, full = board_counts(1 if hparams.repeatable else hparams.batch_size)
    played = nb_temperatures
    searched = played + 2 * hparams.search_candidates - 1  # with the sets that a search asks for
    return [
        *(
            Shape(count, n, played, USUAL_STEPS)
            for n in USUAL_WIDTHS
            for count in (few, some, full)
        ),
        *(Shape(count, n, searched, USUAL_STEPS) for n in USUAL_WIDTHS for count in (few, some)),
        *(Shape(few, n, searched, _MOST_STEPS) for n in _RARE_WIDTHS),
    ]


def choose_shape(shapes: Sequence[Shape], needed: Shape) -> Shape:
    """Of the first kind that is wide enough, the smallest that has the boards, or else the largest.

    Only `check` asks for more sets than a search does. Such a request is left as it is.
    """
    wide_enough = [
        shape
        for shape in shapes
        if shape.N >= needed.N and shape.R >= needed.R and shape.S >= needed.S
    ]
    of_a_kind = [shape for shape in wide_enough if shape[1:] == wide_enough[0][1:]] or [needed]
    return next((shape for shape in of_a_kind if shape.B >= needed.B), of_a_kind[-1])


class PaddingBackend:
    """Sends each request in one of the `shapes`, in several parts if it has more boards."""

    def __init__(self, backend: Backend, shapes: Sequence[Shape]) -> None:
        self._backend, self._shapes = backend, shapes

    @property
    def problem(self) -> str:
        return self._backend.problem

    async def get_versions(
        self, watched: Collection[int], in_full: bool
    ) -> Mapping[int, LoadState]:
        return await self._backend.get_versions(watched, in_full)

    async def get_signatures(self) -> Mapping[str, SignatureDef]:
        return await self._backend.get_signatures()

    async def close(self) -> None:
        await self._backend.close()

    async def predict(self, signature_name: str, inputs: Tensors) -> Prediction:
        lengths = {
            letter: array.shape[axis]
            for name, array in inputs.items()
            for axis, letter in varying_axes(name)
        }
        needed = Shape(**lengths)
        shape = choose_shape(self._shapes, needed)
        parts = []
        for first in range(0, needed.B, shape.B):
            rows = slice(first, first + shape.B)
            padded = {name: _pad(name, array[rows], shape) for name, array in inputs.items()}
            prediction = await self._backend.predict(signature_name, padded)
            kept = needed._replace(B=min(shape.B, needed.B - first))
            outputs = prediction.outputs.items()
            parts.append({name: _cut(name, array, shape, kept) for name, array in outputs})
        return prediction._replace(outputs=_join(parts))


def _pad(name: str, array: NDArray[Any], shape: Shape) -> NDArray[Any]:
    sizes = list(array.shape)
    for axis, letter in varying_axes(name):
        sizes[axis] = getattr(shape, letter)
    padded = np.zeros(sizes, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    padded[len(array) :] = padded[0]  # A board of zeros is none that a model has to accept.
    return padded


def _cut(name: str, array: NDArray[Any], sent: Shape, kept: Shape) -> NDArray[Any]:
    """An output without a row for each board is left for its reader to judge."""
    if array.shape[:1] != (sent.B,):
        return array
    cuts = [slice(None)] * array.ndim
    for axis, letter in varying_axes(name):
        if axis < array.ndim:
            cuts[axis] = slice(getattr(kept, letter))
    return array[tuple(cuts)]


def _join(parts: Sequence[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    try:
        return {
            name: np.concatenate([part[name] for part in parts]) if array.ndim else array
            for name, array in parts[0].items()
        }
    except (KeyError, ValueError):
        raise AnswerError("its outputs differ in shape between requests of one shape") from None
