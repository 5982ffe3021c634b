"""Return estimators. Time is the first axis; any further axes are carried along."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.plugins import load_plugin, require_method
from diplo_gen.config.hparams import HParams, as_hparams, power_named
from diplo_gen.data.targets.rewards import Floats, fold_name
from diplo_gen.protos.game_pb2 import SavedGame


class AdvantageFunction(Protocol):
    """One power's returns. `last_state_value` is 0 if the game ended after the last reward."""

    def get_returns(
        self, rewards: Sequence[float], state_values: Sequence[float], last_state_value: float
    ) -> Sequence[float]: ...


class Targets(NamedTuple):
    reward_target: list[float]  # less the state's value, this is the advantage
    value_target: list[float]


def _discounted_sums(terms: Floats, discount: float) -> Floats:
    """out[t] = terms[t] + discount * out[t + 1], in log2(T) array steps."""
    sums = terms.copy()
    span = 1
    while span < len(sums):
        sums[:-span] += discount**span * sums[span:]
        span *= 2
    return sums


@dataclass(frozen=True, kw_only=True)
class Estimator(ABC):
    gamma: float = 0.99
    penalty_per_phase: float = 0.0

    @abstractmethod
    def _returns(self, rewards: Floats, values: Floats) -> Floats: ...

    def get_return_array(self, rewards: Floats, values: Floats) -> Floats:
        """`values` has one row more than `rewards`: the value to bootstrap from."""
        return self._returns(rewards - self.penalty_per_phase, values)

    def get_returns(
        self, rewards: Sequence[float], state_values: Sequence[float], last_state_value: float = 0.0
    ) -> list[float]:
        if len(rewards) != len(state_values):
            raise InputError(f"{len(rewards)} rewards need as many values, not {len(state_values)}")
        values = np.array([*state_values, last_state_value], np.float64)
        return list(self.get_return_array(np.array([*rewards], np.float64), values).tolist())

    def get_targets(
        self, saved_game: SavedGame, power_name: str, log_ratios: ArrayLike | None = None
    ) -> Targets:
        """For every transition of the message, those before `start_phase_ix` too.

        `log_ratios` are of the learner's policy over the recorded one. Only V-trace reads them.
        """
        power = power_named(power_name, tuple(saved_game.rewards))
        rewards = np.array(saved_game.rewards[power].value[:], np.float64)
        values = np.array([phase.state_value.get(power, 0.0) for phase in saved_game.phases])
        if saved_game.done_reason or not saved_game.is_partial_game:
            values[-1] = 0.0  # DipNet's files repeat the value before.
        targets = self._targets(rewards - self.penalty_per_phase, values, log_ratios)
        return Targets(*(target.tolist() for target in targets))

    def _targets(
        self, rewards: Floats, values: Floats, log_ratios: ArrayLike | None
    ) -> tuple[Floats, Floats]:
        returns = self._returns(rewards, values)
        return returns, returns


class MonteCarlo(Estimator):
    def _returns(self, rewards: Floats, values: Floats) -> Floats:
        return _discounted_sums(np.concatenate([rewards, values[-1:]]), self.gamma)[:-1]


@dataclass(frozen=True, kw_only=True)
class NStep(MonteCarlo):
    nb_steps: int = 15

    def _returns(self, rewards: Floats, values: Floats) -> Floats:
        returns = super()._returns(rewards, values)
        steps = self.nb_steps
        # Past the horizon, the value takes the place of the rest of the return.
        returns[:-steps] += self.gamma**steps * (values[steps:-1] - returns[steps:])
        return returns


@dataclass(frozen=True, kw_only=True)
class GAE(Estimator):
    """Schulman et al. 2016, plus the value: the lambda-return."""

    lambda_: float = 0.9

    def _returns(self, rewards: Floats, values: Floats) -> Floats:
        errors = rewards + self.gamma * values[1:] - values[:-1]
        return values[:-1] + _discounted_sums(errors, self.gamma * self.lambda_)


@dataclass(frozen=True, kw_only=True)
class VTrace(GAE):
    """Espeholt et al. 2018. Its returns are the policy's targets, r[t] + gamma * v[t + 1]."""

    c_bar: float = 1.0
    p_bar: float = 1.0

    def get_target_arrays(
        self, rewards: Floats, values: ArrayLike, log_ratios: ArrayLike
    ) -> tuple[Floats, Floats]:
        """The policy's targets and the value's. `values` has one row more than the others."""
        return self._targets(rewards - self.penalty_per_phase, np.asarray(values), log_ratios)

    def _returns(self, rewards: Floats, values: Floats) -> Floats:
        return self._targets(rewards, values, None)[0]

    def _targets(
        self, rewards: Floats, values: Floats, log_ratios: ArrayLike | None
    ) -> tuple[Floats, Floats]:
        errors = rewards + self.gamma * values[1:] - values[:-1]
        decay = self.gamma * self.lambda_
        if log_ratios is None:
            sums = _discounted_sums(min(1.0, self.p_bar) * errors, decay * min(1.0, self.c_bar))
        else:
            ratios = np.exp(np.asarray(log_ratios, np.float64))
            if ratios.shape != rewards.shape:
                raise InputError(f"{len(rewards)} transitions need as many log_ratios")
            sums = np.minimum(ratios, self.p_bar) * errors
            traces = decay * np.minimum(ratios, self.c_bar)
            for step in reversed(range(len(sums) - 1)):
                sums[step] += traces[step] * sums[step + 1]
        corrected = np.concatenate([values[:-1] + sums, values[-1:]])
        return rewards + self.gamma * corrected[1:], corrected[:-1]


_BY_NAME: dict[str, type[Estimator]] = {
    "monte_carlo": MonteCarlo,
    "n_step": NStep,
    "gae": GAE,
    "v_trace": VTrace,
}
_PARAMS = ("gamma", "penalty_per_phase", "nb_steps", "lambda_", "c_bar", "p_bar")


def get_advantage_fn(name: str, **params: Any) -> AdvantageFunction:
    """By name, class name or `package.module:Class`. One set of `params` serves all four names."""
    if ":" in name:
        plugin: AdvantageFunction = load_plugin(name, "advantage function", "get_returns", **params)
        return plugin
    for key in params:
        if key not in _PARAMS:
            raise unknown_name("parameter of advantage_fn", key, _PARAMS)
    checked = as_hparams(params)
    for known, cls in _BY_NAME.items():
        if fold_name(known) == fold_name(name):
            return cls(**{f.name: getattr(checked, f.name) for f in dataclasses.fields(cls)})
    raise unknown_name("advantage_fn", name, _BY_NAME)


def choose_advantage_fn(
    given: AdvantageFunction | str | None, hparams: HParams
) -> AdvantageFunction:
    """None stands for the hparams' own. A user's class is made without arguments."""
    if given is not None and not isinstance(given, str):
        return require_method(given, "advantage function", "get_returns")
    name = given or hparams.advantage_fn
    keys = () if ":" in name else _PARAMS
    return get_advantage_fn(name, **{key: getattr(hparams, key) for key in keys})
