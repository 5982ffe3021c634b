"""DipNet's eleven reward functions, on arrays."""

import functools
import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, Protocol, TypeGuard

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.numbers import as_real
from diplo_gen.base.plugins import load_plugin, require_method
from diplo_gen.config.hparams import HParams, power_named
from diplo_gen.engine import _core
from diplo_gen.engine.maps import centers_to_win, load_map, recorded_map
from diplo_gen.protos.game_pb2 import State

Floats = NDArray[np.float64]


class DoneReason(StrEnum):
    """Why a game ended, as DipNet names it. An Environment may give any other text."""

    NOT_DONE = "not_done"
    GAME_ENGINE = "game_engine"
    AUTO_DRAW = "auto_draw"
    PHASE_LIMIT = "phase_limit"
    THRASHED = "thrashed"


class RewardFunction(Protocol):
    """What a class of your own needs, to be a `reward_fn`. It may have a `name` for the record."""

    def get_reward(
        self,
        prev_state_proto: State,
        state_proto: State,
        power_name: str,
        is_terminal_state: bool,
        done_reason: str | None,
    ) -> float:
        """Pays one power for one phase.

        Args:
            prev_state_proto: The position before the phase.
            state_proto: The position reached.
            power_name: Such as "FRANCE".
            is_terminal_state: Whether the game has ended.
            done_reason: None until then. It equals a member of `DoneReason` and that member's text,
                or is what an `Environment` gave.

        Returns:
            A finite number.
        """


class Tallies(NamedTuple):
    """Counts of centres, each [positions, 7] or [positions, games, 7]."""

    owned: Floats
    homes: Floats  # those owned that are the power's own homes
    held: Floats  # those that it would own if winter came now


class TallyReward(ABC):
    """A reward that counts centres, and so is computed for a whole game at once."""

    name: ClassVar[str]
    when_out: ClassVar[float] = 0.0  # what a power that is out is paid at the end

    @abstractmethod
    def _rewards(self, tallies: Tallies, done_reason: str) -> Floats: ...

    def get_rewards(self, tallies: Floats, done_reason: str) -> Floats:
        """[N, 7] from the core's [N + 1, 3, 7]. No `done_reason` means that the game goes on.

        For B games of one length and ending, it is [N, B, 7] from [N + 1, 3, B, 7].
        """
        return self._rewards(Tallies(*tallies.swapaxes(0, 1)), done_reason)

    def get_reward(
        self,
        prev_state_proto: State,
        state_proto: State,
        power_name: str,
        is_terminal_state: bool,
        done_reason: str | None,
    ) -> float:
        game_map = load_map(recorded_map(state_proto.map))
        states = (prev_state_proto, state_proto)
        tallies = np.stack([_core.tally(game_map.core, s.SerializeToString()) for s in states])
        # DipNet's callers give the reason as an enum, or not at all.
        reason = getattr(done_reason, "value", done_reason) or "game_engine"
        rewards = self.get_rewards(tallies, reason if is_terminal_state else "")
        return float(rewards[0, game_map.slots.index(power_named(power_name, game_map.powers))])


class _FinalReward(TallyReward):
    """Paid once, at the end."""

    when_thrashed: ClassVar[float] = 0.0

    @abstractmethod
    def _score(self, centers: Floats) -> Floats: ...

    def _rewards(self, tallies: Tallies, done_reason: str) -> Floats:
        rewards = np.zeros_like(tallies.owned[1:])
        if done_reason == "thrashed":
            rewards[-1:] = self.when_thrashed
        elif done_reason:
            rewards[-1:] = self._score(tallies.owned[-1])
        return rewards


class _ProgressReward(TallyReward):
    """Paid at every step: the change in some measure."""

    def _survivor_when_thrashed(self) -> float:
        return -centers_to_win()

    @abstractmethod
    def _measure(self, tallies: Tallies) -> Floats: ...

    def _rewards(self, tallies: Tallies, done_reason: str) -> Floats:
        measure = self._measure(tallies)
        rewards = measure[1:] - measure[:-1]
        if done_reason == "thrashed":
            rewards[-1:, tallies.owned[-1] > 0] = self._survivor_when_thrashed()
        return rewards


@dataclass(frozen=True)
class _PotReward(_FinalReward):
    """A pot, shared out by weight."""

    pot_size: float = 34

    @abstractmethod
    def _weights(self, centers: Floats) -> Floats: ...

    def _weights_after_solo(self, centers: Floats) -> Floats:
        return (centers >= centers_to_win()).astype(np.float64)

    def _score(self, centers: Floats) -> Floats:
        is_solo = centers.max(-1, keepdims=True) >= centers_to_win()
        weights = np.where(is_solo, self._weights_after_solo(centers), self._weights(centers))
        total = weights.sum(-1, keepdims=True)
        shares: Floats = self.pot_size * weights / np.where(total, total, 1.0)
        return shares


class NbCentersReward(_FinalReward):
    name = "nb_centers_reward"

    def _score(self, centers: Floats) -> Floats:
        return centers


class NormNbCentersReward(_FinalReward):
    name = "norm_nb_centers_reward"

    def _score(self, centers: Floats) -> Floats:
        return np.minimum(1.0, centers / centers_to_win())


class PlusOneMinusOneReward(_FinalReward):
    name = "plus_one_minus_one_reward"
    when_thrashed = when_out = -1.0

    def _score(self, centers: Floats) -> Floats:
        return np.where(centers > 0, 1.0, -1.0)


class IntNormNbCentersReward(_ProgressReward):
    name = "int_norm_nb_centers_reward"

    def _survivor_when_thrashed(self) -> float:
        return -1.0

    def _measure(self, tallies: Tallies) -> Floats:
        return tallies.owned / centers_to_win()


class CustomIntNbCentersReward(_ProgressReward):
    name = "custom_int_nb_centers_reward"

    def _measure(self, tallies: Tallies) -> Floats:
        return tallies.owned + tallies.homes


class CustomIntUnitReward(_ProgressReward):
    name = "custom_int_unit_reward"

    def _measure(self, tallies: Tallies) -> Floats:
        return tallies.held


class DrawSizeReward(_PotReward):
    name = "draw_size_reward"

    def _weights(self, centers: Floats) -> Floats:
        return np.sign(centers)


@dataclass(frozen=True)
class ProportionalReward(_PotReward):
    name = "proportional_reward"
    exponent: float = 1

    def _weights(self, centers: Floats) -> Floats:
        return np.sign(centers) * centers**self.exponent


class SumOfSquares(_PotReward):
    name = "sum_of_squares_reward"

    def _weights(self, centers: Floats) -> Floats:
        return centers**2


class SurvivorWinReward(DrawSizeReward):
    name = "survivor_win_reward"

    def _weights_after_solo(self, centers: Floats) -> Floats:
        return np.minimum(centers, centers_to_win())


class MixProportionalCustomIntUnitReward(TallyReward):
    name = "mix_proportional_custom_int_unit"

    def _rewards(self, tallies: Tallies, done_reason: str) -> Floats:
        final = ProportionalReward()._rewards(tallies, done_reason)
        return (final + CustomIntUnitReward()._rewards(tallies, done_reason)) / 2


_CLASSES: tuple[type[TallyReward], ...] = (
    NbCentersReward,
    NormNbCentersReward,
    IntNormNbCentersReward,
    CustomIntNbCentersReward,
    CustomIntUnitReward,
    PlusOneMinusOneReward,
    DrawSizeReward,
    ProportionalReward,
    SumOfSquares,
    SurvivorWinReward,
    MixProportionalCustomIntUnitReward,
)
_BY_NAME = {name: cls for cls in _CLASSES for name in (cls.name, cls.__name__)} | {
    "DefaultRewardFunction": MixProportionalCustomIntUnitReward
}


def reward_with_id(number: int) -> RewardFunction:
    """Models name their reward by these numbers, so the classes never change places."""
    return _CLASSES[number]()


def id_of_reward(reward: RewardFunction | str) -> int:
    """A user's own, or a built-in one with parameters, gets a number below -1 from its name."""
    reward_fn = get_reward_fn(reward) if isinstance(reward, str) else reward
    name = describe_reward(reward_fn)
    if name in _BY_NAME:
        return _CLASSES.index(_BY_NAME[name])
    return -2 - zlib.crc32(name.encode()) % 2**30


def describe_reward(reward_fn: RewardFunction) -> str:
    """A user's class goes by its path, since its `name` may be that of a built-in reward."""
    cls = type(reward_fn)
    if cls not in _CLASSES:
        return f"{cls.__module__}:{cls.__qualname__}"
    defaults = vars(cls())
    changed = [f"{key}={it}" for key, it in vars(reward_fn).items() if it != defaults.get(key)]
    return f"{cls.name}({', '.join(changed)})" if changed else cls.name


def is_tallied(reward_fn: RewardFunction) -> TypeGuard[TallyReward]:
    """False for a subclass with its own `get_reward`, which the array form would bypass."""
    is_ours = isinstance(reward_fn, TallyReward)
    return is_ours and type(reward_fn).get_reward is TallyReward.get_reward


@functools.lru_cache(maxsize=256)
def fold_name(name: str) -> str:
    """The same for `SumOfSquares`, `sum_of_squares` and `sum-of-squares`."""
    return "".join(filter(str.isalnum, name.lower()))


def get_reward_fn(name: str, **params: Any) -> RewardFunction:
    """Makes a reward function.

    Args:
        name: Either name of a reward in docs/hparams.md, or "package.module:Class".
        **params: `pot_size` for the four rewards that share out 34, and `exponent` for
            `ProportionalReward`. Your own class is made with them.

    Returns:
        The reward function.

    Raises:
        InputError: The name or a parameter is unknown, or the class cannot be made.
    """
    if ":" in name:
        plugin: RewardFunction = load_plugin(name, "reward function", "get_reward", **params)
        return plugin
    for known, cls in _BY_NAME.items():
        if fold_name(known) == fold_name(name):
            takes = vars(cls())
            for key in params.keys() - takes.keys():
                names = ", ".join(takes) or "none"
                raise InputError(f"{cls.name} has no parameter {key!r}; it takes {names}")
            return cls(**{key: as_real(key, value) for key, value in params.items()})
    raise unknown_name("reward_fn", name, _BY_NAME)


def choose_reward_fn(given: RewardFunction | str | None, hparams: HParams) -> RewardFunction:
    """None stands for the hparams' own."""
    if given is not None and not isinstance(given, str):
        return require_method(given, "reward function", "get_reward")
    return get_reward_fn(given or hparams.reward_fn)
