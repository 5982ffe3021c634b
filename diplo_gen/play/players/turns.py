"""What a user's own player is shown."""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from diplo_gen.engine import _core
from diplo_gen.engine.game import Game


class PastPhase(NamedTuple):
    """A phase in `Turn.history`.

    Attributes:
        name: Such as S1901M.
        state: The position before the orders, as `Game.get_state` gives it.
        orders: By power, as executed.
        results: By unit, labels such as "bounce".
    """

    name: str
    state: dict[str, Any]
    orders: dict[str, list[str]]
    results: dict[str, list[str]]


class PastPhases(Sequence[PastPhase]):
    """The phases played so far. Each is made only when it is asked for."""

    def __init__(self, trajectory: _core.Trajectory) -> None:
        self._trajectory, self._places = trajectory, range(trajectory.nb_phases())

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[place] for place in self._places[index]]
        phase = self._trajectory.phase(self._places[index])
        return PastPhase(phase.name, phase.state, phase.orders, phase.results)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)


@dataclass(frozen=True)
class Turn:
    """What a `Player` is shown.

    Attributes:
        game: A copy of the position, for the player to do with as it likes.
        power_name: Whose orders are wanted.
        temperature: The hparam.
        player_seed: The power's. It is 0 without `set_player_seed` or `dropout_rate`.
        key: Names the run's seed, the game, the phase and the power.
        game_id: The same in all the phases of a game.
        history: The phases played so far.
        done_reason: Empty, but in `on_game_end`.
    """

    game: Game
    power_name: str
    temperature: float
    player_seed: int
    key: str
    game_id: str
    history: Sequence[PastPhase] = field(repr=False, compare=False)
    done_reason: str

    @functools.cached_property
    def random(self) -> random.Random:
        """Draw from this, and a seed gives the same game every time."""
        return random.Random(self.key)
