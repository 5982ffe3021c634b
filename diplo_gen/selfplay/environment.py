"""The seam for a user's own starts, rules and endings."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from diplo_gen.config.hparams import HParams
from diplo_gen.engine.game import Game


class Environment(Protocol):
    """One instance a game. Both methods may be async, and may call `game.set_state`."""

    def reset(self, game: Game) -> Awaitable[None] | None:
        """Called with the position that the game is about to start from."""

    def step(
        self, game: Game, orders: Mapping[str, list[str]]
    ) -> str | Awaitable[str | None] | None:
        """Called after each phase, with the position reached and the orders executed.

        Returns a `done_reason` to end the game. The hparams' endings apply as well.
        """


EnvConstructor = Callable[[HParams], Environment]
