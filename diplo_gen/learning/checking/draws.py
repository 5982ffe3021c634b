"""Whether a model draws its orders with the probabilities that it reports.

One step is drawn many times after the same earlier steps. Evenly spaced `uniforms` make each
option's share exact, if the model uses them as the signature says. Otherwise the shares are judged
as those of independent draws, with margins that chance all but never passes.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.config.hparams import POWERS
from diplo_gen.learning.checking.boards import TrialBoard
from diplo_gen.learning.checking.probe import Draw, Probe

_NB_DRAWS = 128
_SURPRISE = 20.0  # A share is unfit if its chance is below exp(-this).


class _Sample(NamedTuple):
    """The draws of one step, in the order of their uniforms."""

    where: str
    choices: list[int | str]
    log_probs: list[float]
    nb_options: int | None

    def reported(self) -> dict[int | str, float]:
        return dict(zip(self.choices, self.log_probs, strict=True))


async def judge_sampling(probe: Probe, boards: Sequence[TrialBoard], rounding: float) -> str | None:
    """For `sample_orders`. Returns the first misfit."""
    first_steps, samples = [], []
    for board in boards:
        by_heat = [await _draw_step(probe, board, heat, is_last=False) for heat in (1, 2)]
        last = await _draw_step(probe, board, 1, is_last=True)
        (greedy,) = await probe.read([board._replace(temperatures=(0,))])
        samples += [sample for it in (*by_heat, last) for sample in it.values()]
        first_steps += [
            (by_heat[0][power], by_heat[1][power], greedy.draws[0, power]) for power in last
        ]
    is_even = all(it.choices == sorted(it.choices) for it in samples)
    misfits = itertools.chain(
        *(_misfits(it, is_even, rounding) for it in samples),
        *(_temperature_misfits(*it, is_even, rounding) for it in first_steps),
    )
    return next(misfits, None)


async def judge_decisions(
    probe: Probe, board: TrialBoard, batch_size: int, rounding: float
) -> str | None:
    """For an adapter that gives orders: each power has one unit, and each game other seeds."""
    boards = [board._replace(seed=seed) for seed in range(2 * _NB_DRAWS)]
    by_power: defaultdict[str, list[Draw]] = defaultdict(list)
    for start in range(0, len(boards), batch_size):
        for reading in await probe.read(boards[start : start + batch_size]):
            for (_, power), draw in reading.draws.items():
                by_power[power] += [draw] if draw.log_probs else []
    samples = (
        _sample(f"on {board.name}, for {power}", it, 0) for power, it in by_power.items() if it
    )
    return next(itertools.chain(*(_misfits(it, False, rounding) for it in samples)), None)


async def _draw_step(
    probe: Probe, board: TrialBoard, heat: float, is_last: bool
) -> dict[str, _Sample]:
    """Each power's first step, or its last."""

    def spread(inputs: dict[str, NDArray[Any]]) -> None:
        uniforms = inputs["uniforms"] = np.repeat(inputs["uniforms"][:, :1], _NB_DRAWS, axis=1)
        for slot, count in enumerate(inputs["step_counts"][0]):
            step = max(0, count - 1) if is_last else 0
            uniforms[0, :, slot, step] = (np.arange(_NB_DRAWS) + 0.5) / _NB_DRAWS

    (reading,) = await probe.read([board._replace(temperatures=[heat] * _NB_DRAWS)], spread)
    samples = {}
    for power in (power for power in POWERS if (0, power) in reading.draws):
        draws = [reading.draws[number, power] for number in range(_NB_DRAWS)]
        step = len(draws[0].choices) - 1 if is_last else 0
        alike = [it for it in draws if it.choices[:step] == draws[0].choices[:step]]
        where = f"on {board.name}, at step {step} of {power} and temperature {heat:g}"
        samples[power] = _sample(where, alike, step)
    return samples


def _sample(where: str, draws: Sequence[Draw], step: int) -> _Sample:
    nb_options = draws[0].nb_options[step] if draws[0].nb_options else None
    choices, log_probs = [it.choices[step] for it in draws], [it.log_probs[step] for it in draws]
    return _Sample(where, choices, log_probs, nb_options)


def _misfits(sample: _Sample, is_even: bool, rounding: float) -> Iterator[str]:
    count, reported = len(sample.choices), sample.reported()
    for choice, log_prob in zip(sample.choices, sample.log_probs, strict=True):
        if abs(log_prob - reported[choice]) > 2 * rounding * (1 + abs(log_prob)):
            both = f"{log_prob:g} and {reported[choice]:g}"
            yield f"{sample.where}, the choice {choice!r} has the log_probs {both}"
    for choice, times in Counter(sample.choices).most_common():
        share, chance = times / count, math.exp(min(reported[choice], 1))
        gap = abs(share - chance) - rounding
        is_exact = is_even and count == _NB_DRAWS
        if gap > 1 / count and (is_exact or count * _divergence(share, chance) > _SURPRISE):
            yield (
                f"{sample.where}, the choice {choice!r} came in {times} of {count} draws, but its "
                f"log_probs of {reported[choice]:g} is a chance of {chance:.3f}"
            )
    total = sum(math.exp(min(it, 1)) for it in reported.values())
    unseen = (
        1
        if sample.nb_options is None
        else (sample.nb_options - len(reported)) * _rare(sample, is_even)
    )
    if not -unseen - 5 * rounding <= total - 1 <= 5 * rounding:
        yield f"{sample.where}, the log_probs of its choices add up to a chance of {total:.3f}"


def _temperature_misfits(
    plain: _Sample, hot: _Sample, greedy: Draw, is_even: bool, rounding: float
) -> Iterator[str]:
    """Twice the temperature halves the gaps between log-probabilities, and 0 takes the best."""
    at_one, at_two = plain.reported(), hot.reported()
    shifts = [at_two[it] - at_one[it] / 2 for it in at_one if it in at_two]
    if shifts and max(shifts) - min(shifts) > 10 * rounding:
        yield f"{hot.where}, the gaps between its log_probs are not half those at temperature 1"
    where = f"{plain.where.rpartition(' ')[0]} 0"
    if (furthest := max(greedy.log_probs, key=abs)) < -rounding:
        yield f"{where} or after it, log_probs is {furthest:g}, not 0"
    choice, best = greedy.choices[0], max(at_one, key=at_one.__getitem__)
    chance = math.exp(at_one[choice]) if choice in at_one else _rare(plain, is_even)
    if chance < math.exp(at_one[best]) - 5 * rounding:
        yield f"{where}, its choice is {choice!r}, though {best!r} is likelier"


def _rare(sample: _Sample, is_even: bool) -> float:
    """The most chance that an option can have which never came."""
    count = len(sample.choices)
    return (1 if is_even and count == _NB_DRAWS else _SURPRISE) / count


def _divergence(share: float, chance: float) -> float:
    """Of one coin from another. Chernoff's bound is exp(-draws * this)."""
    chance = min(max(chance, 1e-30), 1 - 1e-6)
    pairs = (share, chance), (1 - share, 1 - chance)
    return sum(own * math.log(own / theirs) for own, theirs in pairs if own)
