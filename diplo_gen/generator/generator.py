"""Keeps a pool of workers full of games, and hands what they deliver to an aggregator."""

import asyncio
import dataclasses
import itertools
import logging
import math
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import cloudpickle

from diplo_gen.config.errors import GameError, InputError, RunError
from diplo_gen.generator.connection import WorkerConnection, start_worker
from diplo_gen.generator.job import Stage, has_only_bots, usual_games_per_worker
from diplo_gen.generator.link import Begin, Delivery, Failure, Play, Pulse, Received, SetPaused
from diplo_gen.generator.pools import Pool
from diplo_gen.generator.sizing import count_items_on_the_way
from diplo_gen.generator.tasks import run_until_first_ends
from diplo_gen.inference.batcher import BatchCounts
from diplo_gen.processes import import_path
from diplo_gen.selfplay.cuts import has_partials
from diplo_gen.selfplay.table import Ticket
from diplo_gen.store.item import Item

log = logging.getLogger(__name__)

_MOST_FRUITLESS_STARTS = 5
_MOST_DEATHS_A_GAME = 10  # without any progress in it
_LONGEST_SOCKET_FOLDER = 60  # A Unix socket's whole path is limited to about 100 bytes.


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
class _Seat:
    """A worker that is ready, and the attempt that it is making at each of its games."""

    connection: WorkerConnection
    server: str | None  # its share of `serving`
    most_games: int
    is_paused: bool | None = None  # as it was last told
    last_zlib: bytes = b""
    attempts: dict[int, int] = field(default_factory=dict)


class Generator:
    """`nb_games` is how many the aggregator will ask for, or None if there is no end."""

    def __init__(
        self, stage: Stage, aggregator: Aggregator, pool: Pool, nb_games: int | None = None
    ) -> None:
        self._stage, self._aggregator, self._pool = stage, aggregator, pool
        self._hparams = hparams = stage.job.hparams
        if stage.model_server and pool.spans_machines:
            raise InputError(
                "workers on other machines cannot reach the embedded model server: serve the "
                "models yourself, give --serving, and name them `model`, without a path"
            )
        self.nb_workers = min(hparams.workers or pool.nb_cores, nb_games or sys.maxsize)
        self.servers = hparams.serving.split(",")[: self.nb_workers] if hparams.serving else []
        self._games_per_worker = hparams.games_per_worker or usual_games_per_worker(hparams)
        self._first_wave = self._games_per_worker
        if nb_games:
            self._first_wave = min(self._first_wave, math.ceil(nb_games / self.nb_workers))
        elif has_partials(hparams):
            # Games join as others get on, so that a learner does not see them all in one year.
            self._first_wave = min(self._first_wave, hparams.batch_size)
        self._seats: list[_Seat] = []
        self._orphans: deque[int] = deque()
        self._deaths: Counter[int] = Counter()  # by game
        self._attempt_numbers = itertools.count()
        self._finished = asyncio.Event()
        self._proven_servers: set[str | None] = set()  # whose workers have delivered
        self._held_servers: Set[str] = frozenset()
        self._pause_counted_until = time.monotonic()
        self.has_begun = asyncio.Event()  # A worker is ready.
        self.is_paused = False
        self.version = 0  # what start strategies are told; it never goes down
        self.counts = GeneratorCounts()

    @property
    def nb_ready_workers(self) -> int:
        return len(self._seats)

    @property
    def nb_games_in_play(self) -> int:
        return sum(len(seat.attempts) for seat in self._seats)

    async def run(self) -> None:
        """Returns when every game is complete, or on `stop`. No worker is left either way."""
        temporary = tempfile.gettempdir()
        parent = temporary if len(temporary) <= _LONGEST_SOCKET_FOLDER else "/tmp"
        servers = itertools.cycle(self.servers) if self.servers else itertools.repeat(None)
        with tempfile.TemporaryDirectory(prefix="diplo-gen-", dir=parent) as sockets:
            workers = [
                self._keep_worker(Path(sockets, str(number)), server)
                for number, server in zip(range(self.nb_workers), servers, strict=False)
            ]
            await run_until_first_ends(self._finished.wait(), self._keep_model_server(), *workers)

    def stop(self) -> None:
        self._finished.set()

    def set_paused(self, is_paused: bool) -> None:
        """Games stop before their next phase. Items already on their way still arrive."""
        if is_paused != self.is_paused:
            self._count_pause()
            self.is_paused = is_paused
            self._steer_all()

    def hold_servers(self, servers: Set[str]) -> None:
        """Pauses the workers of these model servers, and no longer those of any other."""
        if servers != self._held_servers:
            self._held_servers = servers
            self._steer_all()

    def _steer_all(self) -> None:
        for seat in self._seats:
            self._steer(seat)

    def _steer(self, seat: _Seat) -> None:
        is_paused = self.is_paused or seat.server in self._held_servers
        if is_paused != seat.is_paused:
            seat.is_paused = is_paused
            seat.connection.send(SetPaused(is_paused))
        seat.connection.send(*self._deal(seat))

    def _count_pause(self) -> None:
        before, self._pause_counted_until = self._pause_counted_until, time.monotonic()
        if self.is_paused:
            self.counts.paused_seconds += self._pause_counted_until - before

    async def _keep_model_server(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            if self._stage.model_server:
                self._stage.model_server.revive()

    async def _keep_worker(self, address: Path, server: str | None) -> None:
        nb_fruitless = 0
        while True:
            async with start_worker(
                self._pool, address, self._hparams.worker_timeout
            ) as connection:
                nb_fruitless = 0 if await self._serve(connection, server) else nb_fruitless + 1
            if not self._pool.replaces_workers:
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
            self._steer_all()  # A cluster that has lost a machine may have no room for a new one.

    async def _serve(self, connection: WorkerConnection, server: str | None) -> bool:
        """Until the worker is lost. Returns whether it delivered anything."""
        if not await connection.wait_until_connected():
            return False
        connection.send(self._begin(server))
        seat, has_delivered = _Seat(connection, server, self._first_wave), False
        try:
            while messages := await connection.receive():
                nb_items = 0
                for message in messages:
                    match message:
                        case Pulse():
                            self._note_pulse(seat, message)
                        case Delivery():
                            has_delivered, nb_items = True, nb_items + 1
                            await self._take_delivery(seat, message)
                        case Failure(is_users_mistake=True) if server in self._proven_servers:
                            # A new worker cannot reach the model server that the others wait for.
                            log.warning("%s", message.message)
                            return True
                        case Failure():
                            raise _as_error(message)
                if nb_items:
                    await self._make_room(seat, nb_items)
        finally:
            if seat in self._seats:
                self._seats.remove(seat)
                self._orphans.extend(seat.attempts)
                self._deaths.update(seat.attempts.keys())
        return has_delivered

    def _begin(self, server: str | None) -> Begin:
        hparams = self._hparams.model_copy(update={"serving": server})
        return Begin(
            cloudpickle.dumps(dataclasses.replace(self._stage.job, hparams=hparams)),
            import_path(),
            count_items_on_the_way(hparams, self._pool.window),
            # The few games of bots end together, and their worker would wait idle.
            0.0 if has_only_bots(hparams) else self._pool.gather_seconds,
        )

    def _note_pulse(self, seat: _Seat, pulse: Pulse) -> None:
        self.version = max(self.version, pulse.model_version)
        self.counts.batches += pulse.nb_batches
        self.counts.boards += pulse.nb_boards
        self.counts.queue_seconds += pulse.queue_seconds
        self.counts.model_seconds += pulse.model_seconds
        self.counts.worker_cpu_seconds += pulse.cpu_seconds
        self._count_pause()
        if seat not in self._seats:
            self._seats.append(seat)
            self.has_begun.set()
            self._steer(seat)

    async def _take_delivery(self, seat: _Seat, delivery: Delivery) -> None:
        item = delivery.made_whole(seat.last_zlib).item
        seat.last_zlib, number = item.zlib, item.game_number
        assert number is not None
        self._proven_servers.add(seat.server)
        if seat.attempts.get(number) == delivery.attempt:
            self._deaths.pop(number, None)
            if not await self._aggregator.accept(item):
                seat.connection.send(self._assign(seat, number))
            elif item.is_full_game:
                del seat.attempts[number]

    async def _make_room(self, seat: _Seat, nb_items: int) -> None:
        # Whatever else is due, such as a pause, comes before the worker gets room for more.
        await asyncio.sleep(0)
        seat.most_games = min(self._games_per_worker, seat.most_games + nb_items)
        seat.connection.send(Received(nb_items), *self._deal(seat))

    def _deal(self, seat: _Seat) -> Iterator[Play]:
        while len(seat.attempts) < seat.most_games and not seat.is_paused:
            number = (
                self._orphans.popleft() if self._orphans else self._aggregator.next_game_number()
            )
            if number is None:
                if self.nb_games_in_play == 0:
                    self._finished.set()
                return
            yield self._assign(seat, number)

    def _assign(self, seat: _Seat, number: int) -> Play:
        if delivered := self._aggregator.delivered(number):
            ticket = Ticket(number, powers=(), delivered=delivered)
        else:
            ticket = self._stage.starts.ticket(self._stage.table.seed, number, self.version)
        seat.attempts[number] = next(self._attempt_numbers)
        return Play(ticket, seat.attempts[number])


def _as_error(failure: Failure) -> Exception:
    if failure.is_users_mistake:
        return InputError(failure.message)
    error = GameError(failure.message)
    error.add_note(failure.traceback.rstrip())
    return error
