"""`start_game_generator`: the generator with DipNet's two queues."""

import asyncio
import contextlib
import itertools
import numbers
import queue
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, Final, Protocol

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams, as_hparams
from diplo_gen.engine.maps import load_map
from diplo_gen.generator.generator import Generator
from diplo_gen.generator.job import Job, Stage, stage_job, with_seed
from diplo_gen.generator.pools import ExecutorPool, Pool, make_pool
from diplo_gen.generator.tasks import run_until_first_ends
from diplo_gen.inference.adapter import Adapter, ReplyDecoder, RequestBuilder
from diplo_gen.inference.native import NATIVE_ADAPTER
from diplo_gen.protos.codecs import inflate
from diplo_gen.selfplay.seating import count_learner_seats
from diplo_gen.store.item import Item
from diplo_gen.targets.advantages import AdvantageFunction
from diplo_gen.targets.rewards import RewardFunction

NEW_VERSION: Final = "new_version"


class GamesQueue(Protocol):
    def put_nowait(self, item: tuple[bool, int, bytes], /) -> object: ...


class TransitionsQueue(Protocol):
    def get(self, *, timeout: float) -> object: ...


def start_game_generator(
    adapter_ctor: Callable[[HParams], ReplyDecoder] | None,
    dataset_builder_ctor: Callable[[HParams], RequestBuilder] | None,
    reward_fn: RewardFunction | str | None,
    advantage_fn: AdvantageFunction | str | None,
    hparams: HParams | Mapping[str, Any] | None,
    cluster_config: Mapping[str, Any] | None,
    process_pool: Executor | None,
    games_queue: GamesQueue,
    transitions_queue: TransitionsQueue,
) -> None:
    """Blocks, putting (is_full_game, nb_transitions, saved_game_bytes) on `games_queue`.

    Put on `transitions_queue` each count that the learner has taken in, NEW_VERSION when it has
    published a model, and None to stop. Play pauses while the counts since the last NEW_VERSION,
    scaled to the learner's seats, reach `nb_transitions_per_update`.
    `cluster_config` holds hparams, such as `serving` and `workers`, that override the others.
    """
    hparams = with_seed(as_hparams(hparams))
    if cluster_config is not None:
        if not isinstance(cluster_config, Mapping):
            raise InputError("cluster_config should be None, or a dict such as {'serving': ...}")
        hparams = hparams.replace(**cluster_config)
    opening: contextlib.AbstractContextManager[Pool] = make_pool(hparams)
    if process_pool is not None:
        if hparams.pool != "local":
            raise InputError(f"give a process_pool or the hparam pool {hparams.pool}, not both")
        opening = contextlib.nullcontext(ExecutorPool(process_pool))
        if size := getattr(process_pool, "_max_workers", None):
            hparams = hparams.replace(workers=min(hparams.workers or size, size))
    adapter = Adapter(
        dataset_builder_ctor or NATIVE_ADAPTER.builder, adapter_ctor or NATIVE_ADAPTER.decoder
    )
    job = Job(secrets.token_hex(6), hparams, reward_fn, advantage_fn, adapter)
    with opening as pool, stage_job(job) as stage:
        asyncio.run(_generate(stage, pool, games_queue, transitions_queue))


class _QueueAggregator:
    """Keeps each game's partials until it is complete, for a worker that has to take it over."""

    def __init__(self, games_queue: GamesQueue) -> None:
        self._queue = games_queue
        self._numbers = itertools.count()
        self._partials: dict[int | None, tuple[bytes, ...]] = {}

    def next_game_number(self) -> int:
        return next(self._numbers)

    def delivered(self, game_number: int) -> tuple[bytes, ...]:
        return self._partials.get(game_number, ())

    async def accept(self, item: Item) -> bool:
        entry = (item.is_full_game, item.nb_transitions, inflate(item.zlib))
        while True:
            try:
                self._queue.put_nowait(entry)
                break
            except queue.Full:
                await asyncio.sleep(0.01)
        earlier = self._partials.pop(item.game_number, ())
        if not item.is_full_game:
            self._partials[item.game_number] = (*earlier, item.zlib)
        return True


async def _generate(
    stage: Stage, pool: Pool, games_queue: GamesQueue, transitions_queue: TransitionsQueue
) -> None:
    generator = Generator(stage, _QueueAggregator(games_queue), pool)
    await run_until_first_ends(
        generator.run(), _throttle(generator, stage.job.hparams, transitions_queue)
    )


async def _throttle(generator: Generator, hparams: HParams, counts: TransitionsQueue) -> None:
    """Counts in a thread of its own, which keeps up however busy the event loop is."""
    loop, is_wanted = asyncio.get_running_loop(), True
    game_map = load_map(hparams.map)
    learner_seats, all_seats = count_learner_seats(hparams, game_map), len(game_map.powers)

    def steer(is_full: bool, nb_versions: int) -> None:
        generator.version = max(generator.version, nb_versions)
        generator.set_paused(is_full)

    def count() -> None:
        pending = nb_versions = 0
        while is_wanted:
            try:
                message = counts.get(timeout=0.25)
            except queue.Empty:
                continue
            if message is None:
                return
            if isinstance(message, numbers.Integral):
                pending += int(message)
            elif message == NEW_VERSION:
                pending, nb_versions = 0, nb_versions + 1
            else:
                takes = "transitions_queue takes counts, NEW_VERSION and None"
                raise InputError(f"{takes}, not {message!r:.60}")
            is_full = pending * learner_seats >= hparams.nb_transitions_per_update * all_seats
            loop.call_soon_threadsafe(steer, is_full, nb_versions)

    try:
        await asyncio.to_thread(count)
    finally:
        is_wanted = False
