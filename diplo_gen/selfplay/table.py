"""What all the games of a run have in common, and what sets one apart."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from diplo_gen.config.hparams import HParams
from diplo_gen.inference.adapter import Adapter
from diplo_gen.inference.batcher import Batcher, shared_batcher
from diplo_gen.inference.client import Endpoint
from diplo_gen.inference.native import NATIVE_ADAPTER
from diplo_gen.selfplay.environment import EnvConstructor
from diplo_gen.selfplay.players import AnyPlayer
from diplo_gen.targets.advantages import AdvantageFunction
from diplo_gen.targets.rewards import RewardFunction


@dataclass(frozen=True)
class Table:
    run_id: str
    seed: int
    hparams: HParams
    players: tuple[AnyPlayer, ...]  # by seat
    endpoints: tuple[Endpoint | None, ...]  # by seat
    reward_fn: RewardFunction
    advantage_fn: AdvantageFunction
    adapter: Adapter = NATIVE_ADAPTER
    env_constructor: EnvConstructor | None = None
    set_player_seed: bool = False


@dataclass(frozen=True)
class Ticket:
    """An order to play one game."""

    game_number: int
    powers: tuple[str, ...]  # by seat
    state: bytes | None = None  # a State to start from
    start_source: str = ""
    start_version: int = 0
    # The zlib partial games already delivered. If there are any, they say how the game started.
    delivered: tuple[bytes, ...] = ()
    draw_number: int | None = None  # Games with the same one share their random draws.

    @property
    def draw_key(self) -> int:
        return self.game_number if self.draw_number is None else self.draw_number


@contextlib.asynccontextmanager
async def open_batchers(table: Table) -> AsyncIterator[dict[Endpoint, Batcher]]:
    async with contextlib.AsyncExitStack() as stack:
        yield {
            endpoint: await stack.enter_async_context(
                shared_batcher(endpoint, table.adapter, table.hparams)
            )
            for endpoint in dict.fromkeys(table.endpoints)
            if endpoint is not None
        }
