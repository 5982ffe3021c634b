"""A batch's arrays in the other forms that learners want: flat, and by steps."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.config.hparams import POWERS
from diplo_gen.engine import _core
from diplo_gen.engine.features import WAIVE_ID
from diplo_gen.engine.maps import load_map

Arrays = Mapping[str, NDArray[Any]]


def _is_sampled(batch: Arrays) -> NDArray[np.bool_]:
    """[T, 7]: whether the orders are draws from the recorded policy."""
    is_sampled: NDArray[np.bool_] = batch["has_policy"] & ~batch["is_searched"]
    return is_sampled & (batch["temperatures"] > 0)


def flatten(batch: Arrays) -> dict[str, NDArray[Any]]:
    counts = batch["candidate_counts"]
    is_real, row_ends = np.arange(batch["candidates"].shape[1]) < counts[:, None], np.cumsum(counts)
    is_choice = batch["choice_powers"] >= 0
    rows = np.nonzero(is_choice)[0]
    seats = len(POWERS) * rows + batch["choice_powers"][is_choice]
    nb_choices = is_choice.sum(axis=1)

    # A candidate is an option of a run of choices: of one, except in winter.
    first = batch["first_choice"][is_real]
    run_lengths = np.maximum(batch["last_choice"][is_real] - first.astype(np.int64) + 1, 0)
    run_starts = first + np.repeat(np.cumsum(nb_choices) - nb_choices, counts)
    options = np.repeat(np.arange(len(first)), run_lengths)
    choices = np.repeat(run_starts - np.cumsum(run_lengths) + run_lengths, run_lengths)
    choices += np.arange(len(options))
    waiving = np.flatnonzero(batch["may_waive"][is_choice])  # WAIVE is a row's last candidate.
    options = np.concatenate([options, row_ends[rows[waiving]] - 1])

    temperatures, has_search, is_sampled = (
        it.reshape(-1)[seats]
        for it in (batch["temperatures"], batch["has_search"], _is_sampled(batch))
    )
    integers = {
        "option_candidates": options,
        "option_choices": np.concatenate([choices, waiving]),
        "chosen": (row_ends - counts)[rows] + batch["choices"][is_choice],
        "seats": seats,
    }
    floats = {
        "option_search_policy": batch["search_policy"][is_real][options],
        "log_probs": batch["log_probs"][is_choice],
        "temperatures": np.where(is_sampled, temperatures, 1),
        "is_sampled": is_sampled,
        "has_search": has_search,
    }
    return {name: array.astype(np.int32) for name, array in integers.items()} | {
        name: array.astype(np.float32) for name, array in floats.items()
    }


def as_steps(batch: Arrays, of_search: bool) -> dict[str, NDArray[Any]]:
    candidates, due = batch["candidates"], batch["builds_due"]
    steps = _core.list_steps(load_map().core, candidates, batch["candidate_powers"], due)
    drawn = batch["search_choices"] if of_search else batch["choices"][:, None]
    nb_rows, nb_sets, _ = drawn.shape
    shape = nb_rows, nb_sets, *steps["step_starts"].shape[1:]

    # A power's options are its candidates in the same order, and then WAIVE.
    row, place = np.nonzero(batch["choice_powers"] >= 0)
    power, candidate = batch["choice_powers"][row, place], drawn[row, :, place]
    row, power, place = row[:, None], power[:, None], place[:, None]
    starts, sizes = steps["step_starts"][row, power], steps["step_sizes"][row, power]
    rank = _ranks_among_own(batch["candidate_powers"], row, candidate)
    option = (
        np.where(candidates[row, candidate] == WAIVE_ID, sizes[..., 0] - 1, rank) + starts[..., 0]
    )
    in_winter = place - np.argmax(batch["choice_powers"][row[:, 0]] == power, axis=1)[:, None]
    by_unit = ((starts <= option[..., None]) & (sizes > 0)).sum(axis=-1) - 1
    step = np.where(due[row, power] != 0, in_winter, by_unit)
    sets = np.arange(nb_sets)
    weight = batch["search_probs"][row, sets, power] if of_search else np.ones(step.shape)

    choices, weights = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    at = tuple(it[weight > 0] for it in np.broadcast_arrays(row, sets, power, step))
    choices[at] = (option - steps["step_starts"][row, power, step])[weight > 0]
    weights[at] = weight[weight > 0]
    log_probs = np.zeros(shape, np.float32)
    if not of_search:
        log_probs[at] = batch["log_probs"][row, place][:, 0]
    _fill_missing(choices, steps, due)
    is_sampled = np.broadcast_to(_is_sampled(batch)[:, None] & (not of_search), shape[:3])
    if not of_search and (is_in_set := _sets_by_temperature(batch)).shape[1] > 1:
        choices = choices.repeat(is_in_set.shape[1], axis=1)
        log_probs = log_probs * is_in_set[..., None]
        weights = weights * is_in_set[..., None]
        is_sampled = is_sampled & is_in_set
    temperature = (batch["temperatures"][:, None] * is_sampled).max(axis=2)
    return steps | {
        "temperature": np.where(temperature > 0, temperature, np.float32(1)),
        "is_sampled": is_sampled.astype(np.float32),
        "choices": choices,
        "log_probs": log_probs,
        "weights": weights,
    }


def _sets_by_temperature(batch: Arrays) -> NDArray[np.bool_]:
    """[T, R, 7]: which set each power is in. The first has the hottest, and those not sampled."""
    left = batch["temperatures"] * _is_sampled(batch)
    sets = [(left == 0) | (left == left.max(axis=1, keepdims=True))]
    while (left := left * ~sets[-1]).any():
        sets.append((left > 0) & (left == left.max(axis=1, keepdims=True)))
    return np.stack(sets, axis=1)


def _ranks_among_own(
    powers: NDArray[np.int8], rows: NDArray[np.intp], candidates: NDArray[np.int32]
) -> NDArray[np.intp]:
    """For each of these candidates, how many of its power's come before it in its row."""
    owners, ranks = powers[rows, candidates], np.zeros(candidates.shape, np.intp)
    row_starts = np.broadcast_to(rows * powers.shape[1], candidates.shape)
    for power in range(len(POWERS)):
        places, is_its = np.flatnonzero(powers == power), owners == power
        starts = row_starts[is_its]
        ranks[is_its] = places.searchsorted(starts + candidates[is_its])
        ranks[is_its] -= places.searchsorted(starts)
    return ranks


def _fill_missing(choices: NDArray[np.int32], steps: Arrays, due: NDArray[np.int32]) -> None:
    """A unit holds or disbands, which is its first option, and a build is waived, which is the
    last."""
    is_missing = (choices < 0) & (steps["step_sizes"] > 0)[:, None]
    for row, number, power in np.argwhere(is_missing.any(axis=3) & (due < 0)[:, None]):
        own = choices[row, number, power, : -due[row, power]]
        own[own < 0] = np.setdiff1d(np.arange(len(own)), own)[: (own < 0).sum()]
    waive = np.where(due[:, :, None] > 0, np.maximum(steps["step_sizes"] - 1, 0), 0)
    np.copyto(choices, waive[:, None], where=choices < 0)
