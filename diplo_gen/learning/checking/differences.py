"""Whether two answers to the same boards differ by more than rounding.

Kernels sum in another order for another batch size, so equal bits cannot be asked for.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.learning.checking.boards import TrialBoard
from diplo_gen.learning.checking.probe import Readout

_ROUNDING, _HALF_ROUNDING = 2e-3, 4e-2  # relative, with 32 bits and with 16
_LEAST_GAP = 1e-4
_MASKED = 1e6  # A logit beyond this forbids an order, and says nothing of the others' scale.


def rounding_of(readings: Sequence[Readout]) -> float:
    """A model that computes with 16 bits gives fractions whose last 13 bits are all 0."""
    for name in {name for reading in readings for name in reading.numbers}:
        numbers = np.concatenate([it.numbers[name] for it in readings]).astype(np.float32)
        fractions = np.unique(numbers[numbers != numbers.round()])
        if len(fractions) > 7 and not (fractions.view(np.uint32) % 2**13).any():
            return _HALF_ROUNDING
    return _ROUNDING


def find_difference(
    boards: Sequence[TrialBoard],
    before: Sequence[Readout],
    after: Sequence[Readout],
    rounding: float,
) -> str | None:
    """The first one, as "on BOARD, OUTPUT is X and then Y"."""
    flips, nb_draws = [], 0
    for board, first, second in zip(boards, before, after, strict=True):
        for name, one in first.numbers.items():
            other = second.numbers[name]
            if (place := _find_gap(one, other, rounding)) is not None:
                return (
                    f"on {board.name}, {name}[{place}] is {one[place]:g} and then {other[place]:g}"
                )
        for (number, power), own in first.draws.items():
            theirs, nb_draws = second.draws.get((number, power), own), nb_draws + 1
            for step, (choice, again) in enumerate(zip(own.choices, theirs.choices, strict=False)):
                at = f"on {board.name}, at step {step} of {power},"
                if choice != again:
                    flips.append(f"{at} its choice is {choice!r} and then {again!r}")
                    break
                if own.log_probs and theirs.log_probs:
                    a, b = own.log_probs[step], theirs.log_probs[step]
                    if abs(a - b) > 2 * rounding * (1 + abs(a)):
                        return f"{at} log_probs is {a:g} and then {b:g}"
    # Rounding now and then moves a draw that lay on the edge between two options.
    return flips[0] if len(flips) > max(2, 5 * rounding * nb_draws) else None


def _find_gap(one: NDArray[Any], other: NDArray[Any], rounding: float) -> int | None:
    plain = one[np.abs(one) < _MASKED]
    # With 32 bits, a number that all the logits share costs next to no precision.
    middle = np.median(plain) if len(plain) and rounding == _ROUNDING else 0
    spread = np.abs(plain - middle).mean() if len(plain) else 0
    with np.errstate(invalid="ignore"):
        allowed = _LEAST_GAP + 1e-5 * np.abs(one) + rounding * (np.abs(one - middle) + spread)
        is_same = (one == other) | (np.isfinite(one) & (np.abs(one - other) <= allowed))
    return None if is_same.all() else int(is_same.argmin())
