"""Games that play their phases together, and what each phase pays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from diplo_gen.data.targets.rewards import Floats, RewardFunction, is_tallied
from diplo_gen.data.targets.scoring import Scorer, score_phases
from diplo_gen.engine import _core
from diplo_gen.engine.maps import Map

Arrays = dict[str, NDArray[Any]]
T = TypeVar("T")


class Played(NamedTuple):
    tallies: Floats  # [2, 3, B, 7]: before and after the phase, each kind of count
    endings: dict[int, str]  # the `done_reason` of each row whose game is over

    @property
    def centers(self) -> Floats:
        """[B, 7], after the phase."""
        centers: Floats = self.tallies[1, 0]
        return centers


class Games:
    """A game in each row. The core works on them without the GIL, so one thread at a time may use
    this, or any of its trajectories.

    Unless it `keeps_history`, a trajectory that is seated keeps only its latest phase.
    """

    def __init__(
        self,
        game_map: Map,
        reward_fn: RewardFunction,
        nb_rows: int,
        nb_threads: int = 1,
        keeps_history: bool = False,
    ) -> None:
        self._map = game_map
        self._reward_fn = reward_fn
        self._core = _core.Lockstep(game_map.core, nb_rows, nb_threads, keeps_history)
        self._off_map = [
            slot for slot, power in enumerate(game_map.slots) if power not in game_map.powers
        ]
        self._scorers: dict[int, Scorer] = {}

    def seat(self, row: int, scorer: Scorer, choosers: int = 0) -> None:
        """Gives the row to the scorer's game. Call it again after setting that game's position.

        `choosers` is the mask of the powers whose orders come from `choose`.
        """
        self._core.seat(row, scorer.trajectory, choosers)
        self._scorers[row] = scorer

    def trajectory(self, row: int) -> _core.Trajectory:
        return self._scorers[row].trajectory

    def inputs(self, rows: Sequence[int] | None = None, temperature: float = 1.0) -> Arrays:
        """New arrays for `sample_orders`, of these rows or of all."""
        return self._core.inputs(rows, temperature)

    def inputs_after(
        self, change: Callable[[], T], rows: Sequence[int], temperature: float
    ) -> tuple[T, Arrays]:
        """Returns what `change` returns, and then the inputs of all the rows.

        `change` may seat new games in these rows. It must only read the others, since the other
        threads write their inputs meanwhile.
        """
        return self._core.inputs_after(change, rows, temperature)

    def random_choices(self) -> NDArray[np.int32]:
        return self._core.random_choices()

    def choose(self, choices: NDArray[np.int32]) -> None:
        """Takes [B, 7, S] for the next phase. Raises InputError, and takes none, for a bad one."""
        self._core.choose(choices)

    def play(self) -> Played:
        """A phase of every game, with the choices, the bots' orders and any that were given."""
        tallies, ended = self._core.play()
        return Played(tallies, {row: self.trajectory(row).done_reason() for row in ended})

    def rewards(self, played: Played) -> Floats:
        """[B, 7], for the latest phase. Ask before any of its games loses its row."""
        if is_tallied(self._reward_fn):
            rewards = score_phases(self._reward_fn, played.tallies, played.endings, self._map)
        else:
            rewards = np.array([self._ask_users_reward(row) for row in range(len(played.centers))])
        if self._off_map:
            rewards[:, self._off_map] = 0
        return rewards

    def _ask_users_reward(self, row: int) -> Floats:
        scorer = self._scorers[row]
        rewards: Floats = scorer.rewards(scorer.trajectory.nb_phases() - 1)[0]
        return rewards
