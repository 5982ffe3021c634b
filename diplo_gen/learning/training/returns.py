"""The learner's V-trace: for the run's own reward and gamma, whatever each game was played for."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.config.hparams import HParams
from diplo_gen.data.batches.batch import Batch
from diplo_gen.data.batches.order import next_rows
from diplo_gen.data.batches.vtrace import UNSTATED
from diplo_gen.data.targets.rewards import id_of_reward
from diplo_gen.models.network.export import ValueMeaning


def meaning_of(hparams: HParams) -> ValueMeaning:
    return ValueMeaning(hparams.gamma, id_of_reward(hparams.reward_fn), hparams.penalty_per_phase)


def return_arrays(batch: Batch, meaning: ValueMeaning) -> dict[str, NDArray[Any]]:
    """All that V-trace needs but the present values and ratios. Each game's rows are in order.

    `earned` is a row's reward, and where the next row is not of its game, the discounted rest.
    `has_return` is False where that rest is unknown, where the rewards are not the run's, and where
    the power is out or is not the learner's. Nothing is learnt there. So a row that `Batch.vtrace`
    would bootstrap from 0 serves only as the bootstrap of the row before it.
    """
    gamma, reward_id, penalty = meaning
    goes_on = next_rows(batch.game_keys, batch.phase_ix) == np.arange(len(batch)) + 1
    is_stated = batch.gamma != UNSTATED  # A game that says nothing means what the run does.
    is_alike = np.isclose(batch.gamma, gamma, 1e-6, 0)
    is_alike &= np.isclose(batch.penalty_per_phase, penalty, 1e-6, 0)
    has_reward = (~is_stated | (batch.reward_id == reward_id))[:, None]
    has_meaning = (~is_stated | is_alike)[:, None] & has_reward

    is_last = (~goes_on & ~batch.done)[:, None]
    has_rest = has_meaning & (batch.has_next_value | (is_stated[:, None] & ~batch.is_cut_short))
    recorded = batch.returns - batch.rewards + penalty
    rest = np.where(batch.has_next_value, gamma * batch.next_values, recorded)
    earned = batch.rewards - penalty + np.where(is_last & has_rest, rest, 0)

    # The value of a power that is out is what it goes on to earn, whatever the network says.
    is_out, values_when_out = batch.is_learner & ~batch.is_alive, earned.copy()
    for row in np.flatnonzero(is_out.any(axis=1) & goes_on)[::-1]:
        values_when_out[row] += gamma * values_when_out[row + 1]
    return {
        "earned": earned,
        "goes_on": goes_on,
        "has_return": batch.is_learner & batch.is_alive & has_reward & (has_rest | ~is_last),
        "is_out": is_out,
        "values_when_out": values_when_out,
        "has_search_value": batch.has_search & batch.has_value & has_meaning,
        "search_values": batch.search_values,
    }


def vtrace_targets(
    examples: Mapping[str, NDArray[Any]],
    values: NDArray[np.float32],
    log_ratios: NDArray[Any],
    hparams: HParams,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The advantages and the values to learn, from the arrays of `return_arrays`."""

    def later(rows: NDArray[Any], span: int = 1) -> NDArray[Any]:
        shifted = np.zeros_like(rows)
        shifted[:-span] = rows[span:]
        return shifted

    values = np.where(examples["is_out"], examples["values_when_out"], values)
    discounts, ratios = hparams.gamma * examples["goes_on"][:, None], np.exp(log_ratios)
    errors = (examples["earned"] + discounts * later(values) - values) * examples["has_return"]
    traces = discounts * hparams.lambda_ * np.minimum(ratios, hparams.c_bar)
    # Each round doubles the rows that a sum reaches over.
    sums, span = np.minimum(ratios, hparams.p_bar) * errors, 1
    while span < len(values) and traces.any():
        sums = sums + traces * later(sums, span)
        traces = traces * later(traces, span)
        span *= 2
    advantages, targets = errors + discounts * later(sums), values + sums
    return advantages.astype(np.float32), targets.astype(np.float32)
