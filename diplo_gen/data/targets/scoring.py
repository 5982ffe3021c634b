"""The rewards and returns of a game in play, for all its powers."""

import numpy as np

from diplo_gen.data.targets.advantages import AdvantageFunction, Estimator
from diplo_gen.data.targets.rewards import DoneReason, Floats, RewardFunction, TallyReward
from diplo_gen.engine import _core
from diplo_gen.engine.maps import Map
from diplo_gen.protos.game_pb2 import State

_REASONS: dict[str, str] = {reason.value: reason for reason in DoneReason}


class Scorer:
    """Built-in functions work on arrays. A user's own is called once a power and transition."""

    def __init__(
        self,
        trajectory: _core.Trajectory,
        game_id: str,
        game_map: Map,
        reward_fn: RewardFunction,
        advantage_fn: AdvantageFunction,
    ) -> None:
        self._trajectory = trajectory
        self._game_id = game_id
        self._map = game_map
        self._reward_fn = reward_fn
        self._advantage_fn = advantage_fn
        self.users_rewards: list[list[float]] = []

    def score(self, begin: int) -> tuple[Floats, Floats]:
        """From phase `begin` to the position reached, each [transitions, 7]."""
        rewards = self.rewards(begin)
        return rewards, self._returns(rewards, self._trajectory.values(begin))

    def rewards(self, begin: int) -> Floats:
        reward_fn, trajectory = self._reward_fn, self._trajectory
        if isinstance(reward_fn, TallyReward) and _inherits(reward_fn, TallyReward, "get_reward"):
            return reward_fn.get_rewards(trajectory.tallies(begin), trajectory.done_reason())

        end = trajectory.nb_phases()
        before = self._state(len(self.users_rewards))
        for phase_ix in range(len(self.users_rewards) + 1, end + 1):
            after = self._state(phase_ix)
            text = trajectory.done_reason() if phase_ix == end else ""
            reason = _REASONS.get(text, text or None)
            self.users_rewards.append(
                [
                    float(reward_fn.get_reward(before, after, power, reason is not None, reason))
                    if power in self._map.powers
                    else 0.0
                    for power in self._map.slots
                ]
            )
            before = after
        return np.array(self.users_rewards[begin:])

    def _returns(self, rewards: Floats, values: Floats) -> Floats:
        estimator = self._advantage_fn
        if isinstance(estimator, Estimator) and _inherits(estimator, Estimator, "get_returns"):
            return estimator.get_return_array(rewards, values)

        returns = np.zeros_like(rewards)
        for power in self._map.powers:
            slot = self._map.slots.index(power)
            *earlier, last = values[:, slot].tolist()
            own = estimator.get_returns(rewards[:, slot].tolist(), earlier, last)
            if len(own) != len(rewards):
                raise ValueError(f"get_returns gave {len(own)} returns for {len(rewards)} rewards")
            returns[:, slot] = own
        return returns

    def _state(self, phase_ix: int) -> State:
        return State.FromString(self._trajectory.encode_state(phase_ix, self._game_id))


def _inherits(instance: object, base: type, method: str) -> bool:
    """False for a subclass with its own `method`, which the array form would bypass."""
    return getattr(type(instance), method) is getattr(base, method)
