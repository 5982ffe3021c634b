"""What a run plays, checked before any process starts."""

import contextlib
import dataclasses
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from diplo_gen.config.hparams import HParams
from diplo_gen.engine.maps import load_map
from diplo_gen.inference.adapter import Adapter
from diplo_gen.inference.local_server import LocalModelServer
from diplo_gen.inference.native import NATIVE_ADAPTER
from diplo_gen.selfplay.model_servers import serve_models
from diplo_gen.selfplay.players import BOT_NAMES, seat_players
from diplo_gen.selfplay.seating import find_endpoints
from diplo_gen.selfplay.starts import Beginning, make_start_strategy
from diplo_gen.selfplay.table import Table
from diplo_gen.targets.advantages import AdvantageFunction, choose_advantage_fn
from diplo_gen.targets.rewards import RewardFunction, choose_reward_fn

_USUAL_GAMES_PER_WORKER = 256
_GAMES_PER_WORKER_AMONG_BOTS = 8
_GAMES_PER_WORKER_WITH_SEARCH = 64  # Each has many boards to ask about, and a tree to hold.


def with_seed(hparams: HParams) -> HParams:
    return hparams.replace(seed=secrets.randbits(32)) if hparams.seed is None else hparams


def has_only_bots(hparams: HParams) -> bool:
    """Then no game ever waits for an answer, and no decision goes stale."""
    return all(name in BOT_NAMES for name in hparams.players)


def usual_games_per_worker(hparams: HParams) -> int:
    if any(name.partition(":")[0].lower() == "search" for name in hparams.players):
        return _GAMES_PER_WORKER_WITH_SEARCH
    return _GAMES_PER_WORKER_AMONG_BOTS if has_only_bots(hparams) else _USUAL_GAMES_PER_WORKER


@dataclass(frozen=True)
class Job:
    """It travels to the workers, each of which makes its own players from their names."""

    run_id: str
    hparams: HParams
    reward_fn: RewardFunction | str | None = None
    advantage_fn: AdvantageFunction | str | None = None
    adapter: Adapter = NATIVE_ADAPTER
    embedded_address: str = ""
    folder: Path | None = None  # the run folder, which keeps the copies of past versions

    def make_table(self) -> Table:
        hparams = self.hparams
        assert hparams.seed is not None
        players = seat_players(hparams.players, len(load_map(hparams.map).powers))
        return Table(
            self.run_id,
            hparams.seed,
            hparams,
            players,
            find_endpoints(players, hparams, self.embedded_address),
            choose_reward_fn(self.reward_fn, hparams),
            choose_advantage_fn(self.advantage_fn, hparams),
            self.adapter,
        )


class Stage(NamedTuple):
    """A job with all that it needs at hand."""

    job: Job
    table: Table
    starts: Beginning
    model_server: LocalModelServer | None


@contextlib.contextmanager
def stage_job(job: Job) -> Iterator[Stage]:
    """Raises InputError for whatever is wrong, the quick checks first."""
    table = job.make_table()
    adapter = table.chosen_adapter()
    if any(table.endpoints):
        adapter.builder(job.hparams)
        adapter.decoder(job.hparams)
    starts = make_start_strategy(job.hparams)
    with serve_models(table.players, job.hparams, job.folder) as server:
        if server:
            job = dataclasses.replace(job, embedded_address=server.address)
            endpoints = find_endpoints(table.players, job.hparams, server.address)
            table = dataclasses.replace(table, endpoints=endpoints)
        yield Stage(job, table, starts, server)
