"""What all the games of a run have in common, and what sets one apart."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.inference.adapter import Adapter
from diplo_gen.inference.adapters import choose_adapter
from diplo_gen.inference.batcher import Batcher, shared_batcher
from diplo_gen.inference.client import Endpoint
from diplo_gen.inference.dipnet import DIPNET_ADAPTER
from diplo_gen.inference.native import NATIVE_ADAPTER
from diplo_gen.selfplay.environment import EnvConstructor
from diplo_gen.selfplay.league import League
from diplo_gen.selfplay.past_versions import PastVersions
from diplo_gen.selfplay.players import AnyPlayer, is_search
from diplo_gen.selfplay.seating import OPPONENT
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
    league: League | None = None

    def __post_init__(self) -> None:
        if self.hparams.mode == "league" and self.league is None:
            object.__setattr__(self, "league", League(self.players, self.hparams))

    @property
    def past_versions(self) -> Endpoint | None:
        """The model whose versions a league draws from, if there is one."""
        endpoint = self.endpoints[min(self.league.seats)] if self.league else None
        return endpoint if endpoint and endpoint.model_name == OPPONENT else None

    def chosen_adapter(self) -> Adapter:
        """Raises InputError if the hparams name none that can serve these players."""
        adapter = choose_adapter(self.adapter, self.hparams)
        if adapter.decoder is DIPNET_ADAPTER.decoder and any(map(is_search, self.players)):
            raise InputError("the player 'search' needs logits, which the dipnet adapter has not")
        return adapter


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
    adapter, batchers = table.chosen_adapter(), {}
    async with contextlib.AsyncExitStack() as stack:
        for endpoint in filter(None, dict.fromkeys(table.endpoints)):
            kind = PastVersions if endpoint == table.past_versions else Batcher
            batchers[endpoint] = await stack.enter_async_context(
                shared_batcher(endpoint, adapter, table.hparams, kind)
            )
        yield batchers
