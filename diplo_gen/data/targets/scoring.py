"""The rewards and returns of a game in play, for all its powers."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.base.returned import LARGEST_FLOAT32, Method
from diplo_gen.data.targets.advantages import AdvantageFunction, Estimator, fill_values
from diplo_gen.data.targets.rewards import (
    DoneReason,
    Floats,
    RewardFunction,
    TallyReward,
    describe_reward,
    is_tallied,
)
from diplo_gen.engine import _core
from diplo_gen.engine.maps import Map
from diplo_gen.protos.game_pb2 import ReturnMeaning, State

_REASONS: dict[str, str] = {reason.value: reason for reason in DoneReason}


class Scorer:
    """A built-in reward works on arrays. A user's own is called once a power and transition."""

    def __init__(
        self, trajectory: _core.Trajectory, game_id: str, game_map: Map, reward_fn: RewardFunction
    ) -> None:
        self.trajectory = trajectory
        self._game_id = game_id
        self._map = game_map
        self._reward_fn = reward_fn
        self.users_rewards: list[list[float]] = []

    def rewards(self, begin: int) -> Floats:
        """From phase `begin` to the position reached: [transitions, 7]."""
        reward_fn, trajectory = self._reward_fn, self.trajectory
        if is_tallied(reward_fn):
            rewards = reward_fn.get_rewards(trajectory.tallies(begin), trajectory.done_reason())
        else:
            self._ask_for_rewards()
            rewards = np.array(self.users_rewards[begin:])
        return _checked_rewards(rewards, reward_fn, self._map)

    def _ask_for_rewards(self) -> None:
        reward_fn, end = self._reward_fn, self.trajectory.nb_phases()
        before = self._state(len(self.users_rewards))
        for phase_ix in range(len(self.users_rewards) + 1, end + 1):
            after = self._state(phase_ix)
            text = self.trajectory.done_reason() if phase_ix == end else ""
            reason = _REASONS.get(text, text or None)
            self.users_rewards.append(
                [
                    _ask_for_reward(reward_fn, before, after, power, reason)
                    if power in self._map.powers
                    else 0.0
                    for power in self._map.slots
                ]
            )
            before = after

    def _state(self, phase_ix: int) -> State:
        return State.FromString(self.trajectory.encode_state(phase_ix, self._game_id))


def _ask_for_reward(
    reward_fn: RewardFunction, before: State, after: State, power: str, done_reason: str | None
) -> float:
    returned = reward_fn.get_reward(before, after, power, done_reason is not None, done_reason)
    return Method(reward_fn, "get_reward").number(returned, f"the reward of {power}")


def score_phases(
    reward_fn: TallyReward, tallies: Floats, endings: Mapping[int, str], game_map: Map
) -> Floats:
    """One phase of each of many games: [B, 7], from the tallies before and after it, [2, 3, B, 7].

    `endings` has the `done_reason` of each row whose game the phase has ended.
    """
    rewards: Floats = reward_fn.get_rewards(tallies, "")[0]
    for done_reason in set(endings.values()):
        rows = [row for row, reason in endings.items() if reason == done_reason]
        rewards[rows] = reward_fn.get_rewards(tallies[:, :, rows], done_reason)[0]
    return _checked_rewards(rewards, reward_fn, game_map)


def score_states(
    reward_fn: RewardFunction, states: Sequence[bytes], done_reason: str, game_map: Map
) -> Floats:
    """A recorded game's: [transitions, 7], from each of its `State`s."""
    rewards = np.zeros((len(states) - 1, len(game_map.slots)))
    if is_tallied(reward_fn):
        tallies = np.stack([_core.tally(game_map.core, state) for state in states])
        rewards = reward_fn.get_rewards(tallies, done_reason)
    else:
        for row, (before, after) in enumerate(itertools.pairwise(map(State.FromString, states))):
            text = done_reason if row + 1 == len(rewards) else ""
            reason = _REASONS.get(text, text or None)
            for power in game_map.powers:
                reward = _ask_for_reward(reward_fn, before, after, power, reason)
                rewards[row, game_map.slots.index(power)] = reward
    return _checked_rewards(rewards, reward_fn, game_map)


def _checked_rewards(rewards: Floats, reward_fn: RewardFunction, game_map: Map) -> Floats:
    if fault := _find_unfit(rewards, game_map):
        raise InputError(f"the reward {describe_reward(reward_fn)} {fault}")
    return rewards


def find_returns(
    estimator: AdvantageFunction,
    meaning: ReturnMeaning,
    rewards: Floats,
    values: Floats,
    game_map: Map,
) -> Floats:
    """[transitions, 7]. `values` has one row more, and NaN where there is none to use."""
    if isinstance(estimator, Estimator) and type(estimator).get_returns is Estimator.get_returns:
        returns = estimator.get_return_array(rewards, values)
    else:
        earned = rewards - meaning.penalty_per_phase
        values, returns = fill_values(earned, values, meaning.gamma), np.zeros_like(rewards)
        given = rewards if isinstance(estimator, Estimator) else earned  # Ours count it themselves.
        for slot in map(game_map.slots.index, game_map.powers):
            *earlier, last = values[:, slot].tolist()
            returns[:, slot] = _ask_for_returns(estimator, given[:, slot].tolist(), earlier, last)
    if fault := _find_unfit(returns, game_map):
        raise InputError(f"the advantage function {meaning.advantage_fn} {fault}")
    return returns


def find_cut_short(
    reward_fn: RewardFunction,
    meaning: ReturnMeaning,
    last_values: Sequence[float],
    alive: int,
    game_map: Map,
) -> list[str]:
    """The powers that have no value at a cut, and may yet earn something. `alive` is a mask."""
    pays_the_out = not is_tallied(reward_fn) or reward_fn.when_out
    earning = -1 if pays_the_out or meaning.penalty_per_phase else alive
    lacking = (slot for slot, value in enumerate(last_values) if math.isnan(value))
    return [game_map.slots[slot] for slot in lacking if earning >> slot & 1]


def _ask_for_returns(
    estimator: AdvantageFunction, rewards: list[float], values: list[float], last_value: float
) -> list[float]:
    returned = estimator.get_returns(rewards, values, last_value)
    method = Method(estimator, "get_returns")
    returns = method.items(returned, "a list with a number for each reward", len(rewards))
    return [method.number(number, "a return") for number in returns]


def _find_unfit(numbers: Floats, game_map: Map) -> str | None:
    is_fit = np.abs(numbers) < LARGEST_FLOAT32
    if is_fit.all():
        return None
    row, slot = np.argwhere(~is_fit)[0]
    return f"gave {game_map.slots[slot]} {numbers[row, slot]:g}, which is not finite as a float32"
