"""Keeps a pool of workers full of games, and hands what they deliver to an aggregator."""

import asyncio
import functools
import itertools
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import cloudpickle

from diplo_gen.base.errors import GameError, InputError, RunError
from diplo_gen.base.processes import import_path
from diplo_gen.base.tasks import run_until_first_ends
from diplo_gen.data.store.item import Item
from diplo_gen.generator.prepared_run import PreparedRun
from diplo_gen.generator.throttle import Throttle
from diplo_gen.generator.worker_connection import WorkerConnection, start_worker
from diplo_gen.generator.worker_messages import (
    Begin,
    Delivery,
    Failure,
    Play,
    Pulse,
    Received,
    Request,
    SetPaused,
    SetPins,
)
from diplo_gen.models.inference.batcher import BatchCounts
from diplo_gen.models.inference.pins import Pins, Trouble
from diplo_gen.play.starts.requests import GameRequest

log = logging.getLogger(__name__)

_MOST_FRUITLESS_STARTS = 5
_MOST_DEATHS_A_GAME = 10  # without any progress in it


class Aggregator(Protocol):
    def next_game_number(self) -> int | None:
        """None when no more games are wanted."""

    def delivered(self, game_number: int) -> tuple[bytes, ...]:
        """The zlib partial games accepted so far of an unfinished game."""

    async def accept(self, item: Item) -> bool:
        """False refuses the item: its game is played again from the last one accepted."""


@dataclass
class GeneratorCounts(BatchCounts):
    """Running totals over all the workers."""

    worker_restarts: int = 0
    worker_cpu_seconds: float = 0.0  # their start-up aside
    paused_seconds: float = 0.0


@dataclass(eq=False)
class WorkerState:
    """A worker that is ready, and the attempt that it is making at each of its games."""

    connection: WorkerConnection
    server: str  # the outside server that it asks, if there is one
    most_games: int
    pins: Pins | None = None  # as it was last told
    is_paused: bool | None = None  # as it was last told
    nb_pauses: int = 0  # that it has been told of
    nb_pauses_obeyed: int = 0
    troubles: list[Trouble] = field(default_factory=list)
    attempts: dict[int, int] = field(default_factory=dict)


class Generator:
    """Owns the workers, and knows which games each of them has.

    It runs on its caller's event loop, and waits only for workers and for the aggregator. It
    reads the throttle, and whoever changes that calls `steer`. A worker that is lost costs only
    what it had not delivered: its games go to the others. `request` makes a new game from its
    number and the version, if the run's start strategy is not to do that alone.
    """

    def __init__(
        self,
        run: PreparedRun,
        aggregator: Aggregator,
        throttle: Throttle | None = None,
        request: Callable[[int, int], Request] | None = None,
    ) -> None:
        self._run, self._aggregator, self._hparams = run, aggregator, run.spec.hparams
        self._request = request or functools.partial(run.starts.request, run.setup.seed)
        self.throttle = throttle or Throttle()
        self.versions = run.versions
        self.versions.listeners.insert(0, self._follow_versions)  # before anybody resumes play
        self._line = len(self.versions.lineage.rollbacks)
        self.moved_at = time.monotonic()  # when play last got on, or was last held
        self._workers: list[WorkerState] = []
        self._orphans: deque[int] = deque()
        self._deaths: Counter[int] = Counter()  # by game
        self._attempt_numbers = itertools.count()
        self._finished = asyncio.Event()
        self._paused_since: float | None = None  # or since the pause was last counted
        self.has_begun = asyncio.Event()  # A worker is ready.
        self.counts = GeneratorCounts()

    @property
    def nb_ready_workers(self) -> int:
        return len(self._workers)

    @property
    def nb_games_in_play(self) -> int:
        return sum(len(worker.attempts) for worker in self._workers)

    @property
    def start_version(self) -> int:
        """What start strategies are told. Without a model it is the learner's own count."""
        has_model = self.versions.has_learner_model
        return self.versions.playing if has_model else self.throttle.counters.version

    @property
    def trouble(self) -> Trouble | None:
        """Why some worker's games get no answers from a model, if that is so."""
        troubles = (trouble for worker in self._workers for trouble in worker.troubles)
        return next(troubles, self.versions.trouble)

    @property
    def is_at_rest(self) -> bool:
        """Play is paused, and every item that was on its way has arrived."""
        return self.throttle.is_holding and all(
            worker.is_paused and worker.nb_pauses == worker.nb_pauses_obeyed
            for worker in self._workers
        )

    async def run(self) -> None:
        """Returns when every game is complete, or on `stop`. No worker is left either way."""
        workers = [
            self._keep_worker(self._run.server_of(ix)) for ix in range(self._run.sizes.workers)
        ]
        await run_until_first_ends(self._finished.wait(), self.versions.keep_polling(), *workers)

    def stop(self) -> None:
        self._finished.set()

    def steer(self) -> None:
        """Pauses or resumes each worker as the throttle says. Items on their way still arrive."""
        now, is_holding = time.monotonic(), self.throttle.is_holding
        self.counts.paused_seconds += now - (self._paused_since or now)
        if is_holding or self._paused_since:
            self.moved_at = now
        self._paused_since = now if is_holding else None
        behind = self.versions.servers_behind if self.versions.is_patient else ()
        for worker in self._workers:
            is_paused = is_holding or worker.server in behind
            if is_paused != worker.is_paused:
                worker.is_paused = is_paused
                worker.nb_pauses += is_paused
                worker.connection.send(SetPaused(is_paused), *self._deal(worker))

    async def _keep_worker(self, server: str) -> None:
        nb_fruitless = 0
        while True:
            async with start_worker(self._run.pool, self._hparams.worker_timeout) as connection:
                nb_fruitless = 0 if await self._serve(connection, server) else nb_fruitless + 1
            if not self._run.pool.replaces_workers:
                raise RunError(f"a worker {connection.fate}, and the caller's pool gets no other")
            if nb_fruitless == _MOST_FRUITLESS_STARTS:
                raise RunError(
                    f"{nb_fruitless} workers in a row {connection.fate} without delivering "
                    f"anything (seed {self._hparams.seed})"
                )
            for number, times in sorted(self._deaths.items()):
                if times >= _MOST_DEATHS_A_GAME:
                    raise RunError(
                        f"seed {self._hparams.seed}, game {number}: {times} workers have died or "
                        "hung without getting further in it"
                    )
            self.counts.worker_restarts += 1
            log.warning("a worker %s; another takes over its games", connection.fate)
            for worker in self._workers:  # A cluster may have no room left for a new one.
                worker.connection.send(*self._deal(worker))

    async def _serve(self, connection: WorkerConnection, server: str) -> bool:
        """Until the worker is lost. Returns whether it delivered anything."""
        if not await connection.wait_until_connected():
            return False
        connection.send(self._begin())
        worker = WorkerState(connection, server, self._run.sizes.first_games)
        has_delivered = False
        try:
            while messages := await connection.receive():
                nb_items = 0
                for message in messages:
                    match message:
                        case Pulse():
                            self._note_pulse(worker, message)
                        case Delivery():
                            has_delivered, nb_items = True, nb_items + 1
                            await self._take_delivery(worker, message)
                        case Failure():
                            raise _as_error(message)
                if nb_items:
                    await self._make_room(worker, nb_items)
        finally:
            if worker in self._workers:
                self._workers.remove(worker)
                self._release_games(worker)
                self._deaths.update(worker.attempts.keys())
        return has_delivered

    def _release_games(self, worker: WorkerState) -> None:
        self._orphans.extend(worker.attempts)

    def _begin(self) -> Begin:
        run = self._run
        # The few games of bots end together, and their worker would wait idle.
        gather_seconds = 0.0 if run.setup.seating.has_only_bots else run.pool.gather_seconds
        spec, sizes = cloudpickle.dumps(run.spec), run.sizes
        is_patient = self.versions.is_patient
        return Begin(
            spec, import_path(), is_patient, sizes.cuts, sizes.most_in_flight, gather_seconds
        )

    def _follow_versions(self) -> None:
        line = len(self.versions.lineage.rollbacks)
        for worker in self._workers:
            self._send_pins(worker)
            if line != self._line:  # What its games have not delivered may be of the old line.
                self._replay_games(worker)
        self._line = line

    def _replay_games(self, worker: WorkerState) -> None:
        worker.connection.send(*[self._assign(worker, game) for game in worker.attempts])

    def _send_pins(self, worker: WorkerState) -> None:
        pins = self.versions.pins[worker.server]
        if pins != worker.pins:
            worker.pins = pins
            worker.connection.send(SetPins(pins))

    def _note_pulse(self, worker: WorkerState, pulse: Pulse) -> None:
        worker.nb_pauses_obeyed, worker.troubles = pulse.nb_pauses, pulse.troubles
        for trouble in pulse.troubles:
            self.versions.note_trouble(trouble)
        if pulse.has_moved or pulse.counts.batches:
            self.moved_at = time.monotonic()
        pulse.counts.move_to(self.counts)
        self.counts.worker_cpu_seconds += pulse.cpu_seconds
        if worker not in self._workers:
            self._workers.append(worker)
            self._send_pins(worker)
            if not self.has_begun.is_set() and (device := self._run.models.embedded.device):
                log.info("the embedded model server runs on %s", device)
            self.has_begun.set()
        self.steer()

    async def _take_delivery(self, worker: WorkerState, delivery: Delivery) -> None:
        item, number = delivery.item, delivery.item.game_number
        assert number is not None
        self.versions.has_played = True
        sizes = self._run.sizes
        worker.most_games = sizes.games_after(item, worker.most_games, self.throttle.quota)
        if worker.attempts.get(number) == delivery.attempt:
            self._deaths.pop(number, None)
            await self._take_item(worker, item, number)

    async def _take_item(self, worker: WorkerState, item: Item, number: int) -> None:
        attempt = worker.attempts[number]
        is_accepted = await self._aggregator.accept(item)
        if is_accepted and item.is_last:
            del worker.attempts[number]
        # While the aggregator waited, a rollback may have dealt the game without this item.
        elif not is_accepted or worker.attempts[number] != attempt:
            worker.connection.send(self._assign(worker, number))

    async def _make_room(self, worker: WorkerState, nb_items: int) -> None:
        # Whatever else is due, such as a pause, comes before the worker gets room for more.
        await asyncio.sleep(0)
        worker.connection.send(Received(nb_items), *self._deal(worker))

    def _deal(self, worker: WorkerState) -> Iterator[Play]:
        while len(worker.attempts) < worker.most_games and not worker.is_paused:
            number = (
                self._orphans.popleft() if self._orphans else self._aggregator.next_game_number()
            )
            if number is None:
                if self.nb_games_in_play == 0:
                    self._finished.set()
                return
            yield self._assign(worker, number)

    def _assign(self, worker: WorkerState, number: int) -> Play:
        if delivered := self._aggregator.delivered(number):
            request: Request = GameRequest(number, powers=(), delivered=delivered)
        else:
            request = self._request(number, self.start_version)
        worker.attempts[number] = next(self._attempt_numbers)
        return Play(request, worker.attempts[number])


def _as_error(failure: Failure) -> Exception:
    if failure.is_users_mistake:
        return InputError(failure.message)
    error = GameError(failure.message)
    error.add_note(failure.traceback.rstrip())
    return error
