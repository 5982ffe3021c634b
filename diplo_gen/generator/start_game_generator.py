"""`start_game_generator`: the generator with DipNet's two queues."""

import asyncio
import itertools
import numbers
import queue
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, Final, Protocol

from diplo_gen.base.errors import InputError
from diplo_gen.base.tasks import run_until_first_ends
from diplo_gen.config.hparams import HParams, as_hparams
from diplo_gen.config.idle import refuse_idle
from diplo_gen.config.repeatable import unrepeatable
from diplo_gen.data.store.item import Item
from diplo_gen.data.targets.advantages import AdvantageFunction
from diplo_gen.data.targets.rewards import RewardFunction
from diplo_gen.generator.generator import Generator
from diplo_gen.generator.pools import ExecutorPool
from diplo_gen.generator.prepared_run import PreparedRun, prepare_run
from diplo_gen.generator.run_spec import RunSpec, with_seed
from diplo_gen.generator.throttle import Lead, Throttle
from diplo_gen.models.inference.adapter_choice import choose_adapter
from diplo_gen.models.inference.interfaces import ReplyDecoder, RequestBuilder
from diplo_gen.play.episode.generate_trajectory import GamesQueue
from diplo_gen.protos.codecs import inflate

NEW_VERSION: Final = "new.version"
"""Tells `start_game_generator` that the learner has published a model. The text is DipNet's."""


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
    """Plays games in worker processes until it is told to stop, as DipNet's function does.

    Your classes travel to the workers by cloudpickle, so they may be local, and your main module is
    not imported there.

    Args:
        adapter_ctor: An `Adapter`'s decoder, or None for that of the hparams.
        dataset_builder_ctor: Its builder, or None likewise.
        reward_fn: An object, a name, or None for that of the hparams.
        advantage_fn: Likewise.
        hparams: The run's, with its `players`.
        cluster_config: None, or more hparams, such as `serving` and `workers`, which win.
        process_pool: None, or an executor of yours, in which a dead worker is not replaced.
        games_queue: Gets (is_full_game, nb_transitions, saved_game_bytes) for each partial and
            complete game. The count is of all the powers.
        transitions_queue: Put on it each count that the learner has taken in, `NEW_VERSION` when it
            has published a model, and None to stop. Play pauses while the counts since the last
            `NEW_VERSION`, scaled to the learner's seats, reach `nb_transitions_per_update`. So with
            one seat of seven, they reach seven quotas.

    Raises:
        InputError: For a bad argument, or anything else on `transitions_queue`.
        RunError: Play cannot go on. For an exception in a game, it is a `GameError`.
    """
    hparams = with_seed(as_hparams(hparams))
    if cluster_config is not None:
        if not isinstance(cluster_config, Mapping):
            raise InputError("cluster_config should be None, or a dict such as {'serving': ...}")
        hparams = hparams.replace(**cluster_config)
    refuse_idle(hparams, hparams.model_fields_set | ({"advantage_fn"} if advantage_fn else set()))
    if process_pool is not None:
        if hparams.pool != "local":
            raise InputError(f"give a process_pool or the hparam pool {hparams.pool}, not both")
        if size := getattr(process_pool, "_max_workers", None):
            hparams = hparams.replace(workers=min(hparams.workers or size, size))
    adapter = (
        choose_adapter(hparams, dataset_builder_ctor, adapter_ctor)
        if adapter_ctor or dataset_builder_ctor
        else None
    )
    if hparams.repeatable:
        raise unrepeatable("start_game_generator", "its queues have no quotas; use diplo-gen serve")
    spec = RunSpec(secrets.token_hex(6), hparams, reward_fn, advantage_fn, adapter)
    pool = ExecutorPool(process_pool) if process_pool else None
    with prepare_run(spec, "games", pool=pool) as run:
        asyncio.run(_generate(run, games_queue, transitions_queue))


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


async def _generate(run: PreparedRun, games: GamesQueue, counts: TransitionsQueue) -> None:
    hparams = run.spec.hparams
    # The queues count every seat's transitions, and the quota is of the learner's.
    loop, seating, is_wanted = asyncio.get_running_loop(), run.setup.seating, True
    quota = hparams.nb_transitions_per_update * len(seating.players)
    throttle = Throttle(quota, Lead(hparams.quotas_ahead))
    generator = Generator(run, _QueueAggregator(games), throttle)

    def apply(message: object) -> None:
        if isinstance(message, numbers.Integral):
            throttle.count(0, int(message) * seating.nb_learners)
        else:
            throttle.release_for_version(None)
            throttle.begin_version(throttle.counters.version + 1)
        generator.steer()

    def read_counts() -> None:
        while is_wanted:
            try:
                message = counts.get(timeout=0.25)
            except queue.Empty:
                continue
            if message is None:
                return
            if not isinstance(message, numbers.Integral) and message != NEW_VERSION:
                takes = "transitions_queue takes counts, NEW_VERSION and None"
                raise InputError(f"{takes}, not {message!r:.60}")
            loop.call_soon_threadsafe(apply, message)

    try:
        await run_until_first_ends(generator.run(), asyncio.to_thread(read_counts))
    finally:
        is_wanted = False
