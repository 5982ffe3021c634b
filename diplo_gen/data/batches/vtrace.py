"""V-trace's targets for the rows of a batch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.data.batches.forms import Arrays
from diplo_gen.data.batches.order import next_rows
from diplo_gen.data.targets.advantages import get_advantage_fn
from diplo_gen.data.targets.rewards import Floats

SETTINGS = ("gamma", "lambda_", "c_bar", "p_bar", "penalty_per_phase")
UNSTATED = -1


class VTraceTargets(NamedTuple):
    """What `Batch.vtrace` gives.

    Attributes:
        advantages: float32 [T, 7]. r + gamma * v of the next position, less the present value, and
            not multiplied by the ratio. It is 0 for a power that is out or is not the learner's.
        values: float32 [T, 7]. The targets. That of a power that is out is what it goes on to earn,
            and that of a power that is not the learner's is its present value.
    """

    advantages: NDArray[np.float32]
    values: NDArray[np.float32]


def find_vtrace_targets(
    batch: Arrays, values: ArrayLike, log_ratios: ArrayLike | None, given: Mapping[str, float]
) -> VTraceTargets:
    present = np.array(values, np.float64)
    logs = np.zeros_like(present) if log_ratios is None else np.asarray(log_ratios, np.float64)
    if not present.shape == logs.shape == batch["rewards"].shape:
        raise InputError(
            f"values and log_ratios should have the shape {list(batch['rewards'].shape)}"
        )
    gamma, lambda_, c_bar, p_bar, penalty = _settings_by_row(batch, given)
    following = np.where(batch["done"], -1, next_rows(batch["game_keys"], batch["phase_ix"]))
    returns = batch["rewards"] - penalty + _recorded_rest(batch, following < 0, gamma, penalty)
    ratios = np.exp(np.minimum(logs, 50))  # They are clipped anyway.
    rhos, traces = np.minimum(ratios, p_bar), gamma * lambda_ * np.minimum(ratios, c_bar)

    # Rows of one phase number do not depend on each other, so all games go back side by side.
    targets, by_phase = np.zeros_like(present), np.argsort(-batch["phase_ix"], kind="stable")
    for rows in np.split(by_phase, np.flatnonzero(np.diff(batch["phase_ix"][by_phase])) + 1):
        later, goes_on = following[rows], following[rows, None] >= 0
        one_step = returns[rows] + np.where(goes_on, gamma[rows] * present[later], 0)
        correction = np.where(goes_on, targets[later] - present[later], 0)
        # The value of a power that is out is what it goes on to earn, whatever the model says.
        is_out = batch["is_learner"][rows] & ~batch["is_alive"][rows]
        present[rows] = value = np.where(is_out, one_step, present[rows])
        targets[rows] = value + rhos[rows] * (one_step - value) + traces[rows] * correction
        returns[rows] = one_step + gamma[rows] * correction
    advantages = np.where(batch["is_learner"], returns - present, 0)
    targets = np.where(batch["is_learner"], targets, present)
    return VTraceTargets(advantages.astype(np.float32), targets.astype(np.float32))


def _settings_by_row(batch: Arrays, given: Mapping[str, float]) -> list[Floats]:
    """Each [T, 1], in the order of SETTINGS."""
    get_advantage_fn("v_trace", **given)  # This checks them.
    is_stated = batch["gamma"][:, None] != UNSTATED
    if "gamma" not in given and not is_stated.all():
        game_id = batch["game_ids"][np.argmin(is_stated)]
        raise InputError(
            f"the game {str(game_id)!r} does not state its gamma, as no game stored by DipNet or"
            " before 0.2.0 does: give vtrace the gamma that it was played with"
        )
    return [
        np.full(is_stated.shape, float(given[name]))
        if name in given
        else np.where(
            is_stated, batch[name][:, None], np.float64(HParams.model_fields[name].default)
        )
        for name in SETTINGS
    ]


def _recorded_rest(
    batch: Arrays, is_last: NDArray[np.bool_], gamma: Floats, penalty: Floats
) -> Floats:
    """[T, 7]: the discounted worth of what follows the rows that have no next one in the batch."""
    own_gamma, own_penalty = batch["gamma"][:, None], batch["penalty_per_phase"][:, None]
    is_needed = (is_last & ~batch["done"])[:, None] & batch["is_learner"]
    is_stated, has_value = own_gamma != UNSTATED, batch["has_next_value"]
    beyond = batch["returns"].astype(np.float64) - batch["rewards"] + own_penalty
    rest = np.where(has_value, gamma * batch["next_values"], beyond * is_stated) * is_needed

    # Where a model played, only a power that is out has no value.
    if (is_needed & ~is_stated & ~has_value & (batch["versions"] < 0)).any():
        raise InputError(
            "a row has neither its next phase in the batch nor a value to bootstrap from, and its"
            " game does not state what its returns mean: give vtrace whole games"
        )
    is_alike = np.isclose(gamma, own_gamma, 1e-6, 0) & np.isclose(penalty, own_penalty, 1e-6, 0)
    if len(unfit := np.argwhere(is_stated & ~is_alike & (np.abs(rest) > 1e-5))):
        row = unfit[0, 0]
        raise InputError(
            f"vtrace would bootstrap from numbers of gamma {own_gamma[row, 0]:g} and"
            f" penalty_per_phase {own_penalty[row, 0]:g}, but is asked for {gamma[row, 0]:g} and"
            f" {penalty[row, 0]:g}: set these in the run's hparams, or give it whole games"
        )
    result: Floats = rest
    return result
