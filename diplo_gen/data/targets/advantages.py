"""Return estimators. Time is the first axis; any further axes are carried along."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.plugins import load_plugin, require_method
from diplo_gen.config.hparams import POWERS, HParams, as_hparams, power_named
from diplo_gen.data.targets.rewards import Floats, fold_name
from diplo_gen.data.targets.values import usable_values
from diplo_gen.engine import _core
from diplo_gen.protos.game_pb2 import ReturnMeaning, SavedGame

PARAMS: tuple[str, ...] = ("gamma", "penalty_per_phase", "nb_steps", "lambda_", "c_bar", "p_bar")


class AdvantageFunction(Protocol):
    """What a class of your own needs, to be an `advantage_fn`.

    If it has an attribute `gamma`, the game records that as its discount.
    """

    def get_returns(
        self, rewards: Sequence[float], state_values: Sequence[float], last_state_value: float
    ) -> Sequence[float]:
        """Computes one power's returns over N phases.

        Args:
            rewards: One for each phase, less `penalty_per_phase`.
            state_values: The value before each phase. In the place of a missing one come the
                discounted rewards up to the next value, plus that value.
            last_state_value: That of the position reached. It is 0 if the game has ended.

        Returns:
            N finite numbers.
        """


class Targets(NamedTuple):
    """One power's targets in a game, one for each phase played.

    Attributes:
        reward_target: The policy's. Less the state's value, this is the advantage.
        value_target: The value head's. Only V-trace's differ from the policy's.
    """

    reward_target: list[float]
    value_target: list[float]


def _discounted_sums(terms: Floats, discount: float, last: Floats | float = 0.0) -> Floats:
    """out[t] = terms[t] + discount * out[t + 1], with `last` beyond the end."""
    sums = np.empty((len(terms) + 1, *terms.shape[1:]))
    sums[:-1], sums[-1] = np.nan, last
    return _core.fill_values(terms, sums, discount)[:-1]


def fill_values(rewards: Floats, values: Floats, gamma: float) -> Floats:
    """Where a value is NaN: the discounted rewards up to the next one that is not, plus that one.

    With no values at all, every estimator then gives Monte Carlo's returns. A last value that is
    missing becomes 0.
    """
    return _core.fill_values(rewards, values, gamma)


@dataclass(frozen=True, kw_only=True)
class Estimator(ABC):
    """A built-in estimator, as `get_advantage_fn` makes it.

    Attributes:
        gamma: The discount.
        penalty_per_phase: It takes this from each reward.
        unstated: The parameters that were left out, and so follow the run or the game.
    """

    gamma: float = 0.99
    penalty_per_phase: float = 0.0
    unstated: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def completed_by(self, settings: HParams | ReturnMeaning) -> Self:
        """Fills in the parameters that were left out.

        Args:
            settings: A run's hparams, or a saved game's `meaning`.

        Returns:
            A copy with those parameters taken from there.
        """
        taken = {name: getattr(settings, name) for name in self.unstated}
        return dataclasses.replace(self, **taken, unstated=frozenset())

    @abstractmethod
    def _returns(self, rewards: Floats, values: Floats) -> Floats: ...

    def get_return_array(self, rewards: Floats, values: Floats) -> Floats:
        """Computes returns on arrays. Any axes after the first are carried along.

        Args:
            rewards: float64 [N, ...], without the penalty.
            values: float64 [N + 1, ...], with NaN where there is none. The last is that of the
                position reached.

        Returns:
            The returns, float64 [N, ...].
        """
        rewards = rewards - self.penalty_per_phase
        return self._returns(rewards, fill_values(rewards, values, self.gamma))

    def get_returns(
        self, rewards: Sequence[float], state_values: Sequence[float], last_state_value: float = 0.0
    ) -> list[float]:
        """Computes one power's returns over N phases.

        Args:
            rewards: One for each phase, without the penalty.
            state_values: The value before each phase, or NaN where there is none.
            last_state_value: That of the position reached. It is 0 if the game has ended.

        Returns:
            N returns.

        Raises:
            InputError: The two lists differ in length.
        """
        if len(rewards) != len(state_values):
            raise InputError(
                f"each reward needs a value: there are {len(rewards)} and {len(state_values)}"
            )
        values = np.array([*state_values, last_state_value], np.float64)
        return list(self.get_return_array(np.array([*rewards], np.float64), values).tolist())

    def get_targets(
        self, saved_game: SavedGame, power_name: str, log_ratios: ArrayLike | None = None
    ) -> Targets:
        """Computes one power's targets again, from a saved game's rewards and values.

        The parameters that were left out are the game's, if it states them. With another gamma or
        penalty than the game's, its values are not used.

        Args:
            saved_game: Of N phases played. Those before `start_phase_ix` count too.
            power_name: Such as "FRANCE".
            log_ratios: Of the learner's policy over the recorded one, [N]. Only V-trace reads them.

        Returns:
            Two lists of N numbers.

        Raises:
            InputError: The game has no reward a phase for that power, or `log_ratios` has another
                shape.
        """
        power = power_named(power_name, tuple(saved_game.rewards))
        values = usable_values(saved_game)[:, POWERS.index(power)]
        own, meaning = self, saved_game.meaning
        if saved_game.HasField("meaning"):
            own = self.completed_by(meaning)
            if (own.gamma, own.penalty_per_phase) != (meaning.gamma, meaning.penalty_per_phase):
                values[:] = np.nan
        rewards = np.array(saved_game.rewards[power].value[:], np.float64) - own.penalty_per_phase
        if len(rewards) + 1 != len(values):
            raise InputError(f"{power} needs one reward a phase")
        targets = own._targets(rewards, fill_values(rewards, values, own.gamma), log_ratios)
        return Targets(*(target.tolist() for target in targets))

    def _targets(
        self, rewards: Floats, values: Floats, log_ratios: ArrayLike | None
    ) -> tuple[Floats, Floats]:
        returns = self._returns(rewards, values)
        return returns, returns


class MonteCarlo(Estimator):
    def _returns(self, rewards: Floats, values: Floats) -> Floats:
        return _discounted_sums(rewards, self.gamma, values[-1])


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
                raise InputError(
                    f"log_ratios should have the shape {rewards.shape}, not {ratios.shape}"
                )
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
ESTIMATOR_NAMES: dict[type, str] = {cls: name for name, cls in _BY_NAME.items()}


def get_advantage_fn(name: str, **params: Any) -> AdvantageFunction:
    """Makes a return estimator.

    Args:
        name: "monte_carlo", "n_step", "gae", "v_trace", or "package.module:Class".
        **params: For a built-in one, any of the hparams `gamma`, `penalty_per_phase`, `nb_steps`,
            `lambda_`, `c_bar` and `p_bar`. Those that are left out come from the hparams in play,
            and from the game in `get_targets`. Your own class is made with them.

    Returns:
        An `Estimator`, or an instance of your class.

    Raises:
        InputError: The name or a parameter is unknown, a value is bad, or the class cannot be made.
    """
    if ":" in name:
        plugin: AdvantageFunction = load_plugin(name, "advantage function", "get_returns", **params)
        return plugin
    for key in params:
        if key not in PARAMS:
            raise unknown_name("parameter of advantage_fn", key, PARAMS)
    checked = as_hparams(params)
    for known, cls in _BY_NAME.items():
        if fold_name(known) == fold_name(name):
            own = {it.name for it in dataclasses.fields(cls)}.intersection(PARAMS)
            settings = {key: getattr(checked, key) for key in own}
            return cls(**settings, unstated=frozenset(own.difference(params)))
    raise unknown_name("advantage_fn", name, _BY_NAME)


def choose_advantage_fn(
    given: AdvantageFunction | str | None, hparams: HParams
) -> AdvantageFunction:
    """None stands for the hparams' own. A user's class is made without arguments."""
    if given is None or isinstance(given, str):
        given = get_advantage_fn(given or hparams.advantage_fn)
    if isinstance(given, Estimator):
        return given.completed_by(hparams)
    return require_method(given, "advantage function", "get_returns")
