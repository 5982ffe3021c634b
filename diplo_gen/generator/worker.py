"""A worker: plays the games that it is dealt, hundreds at a time, on one event loop."""

import asyncio
import functools
import pickle
import socket
import sys
import time
import traceback
from collections.abc import Callable, Mapping

from diplo_gen.config.errors import InputError
from diplo_gen.generator.job import Job
from diplo_gen.generator.link import (
    Begin,
    Delivery,
    Failure,
    Link,
    Message,
    Play,
    Pulse,
    Received,
    SetPaused,
)
from diplo_gen.inference.batcher import Batcher
from diplo_gen.inference.client import Endpoint
from diplo_gen.selfplay.episode import play_game
from diplo_gen.selfplay.table import Table, open_batchers
from diplo_gen.store.item import Item

PULSE_SECONDS = 0.5


def work(address: str) -> None:
    """Returns when the generator closes the connection."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(address)
        except (ConnectionError, FileNotFoundError):
            return  # The generator has stopped while this worker was starting.
        asyncio.run(work_through(connection))


async def work_through(connection: socket.socket) -> None:
    _, link = await asyncio.get_running_loop().create_unix_connection(Link, sock=connection)
    try:
        begin = next(iter(await link.receive()), None)
        if not isinstance(begin, Begin):
            return
        sys.path.extend(entry for entry in begin.import_path if entry not in sys.path)
        job: Job = pickle.loads(begin.job)
        table = job.make_table()
        async with open_batchers(table) as batchers:
            await _Worker(link, table, batchers, begin).serve()
    except Exception as error:
        link.send(_describe(error))
        while await link.receive():
            pass
    finally:
        link.close()


def _describe(error: BaseException) -> Failure:
    details = "".join(traceback.format_exception(error.__cause__ or error))
    return Failure(isinstance(error, InputError), str(error) or repr(error), details)


class _Worker:
    def __init__(
        self, link: Link, table: Table, batchers: Mapping[Endpoint, Batcher], begin: Begin
    ) -> None:
        self._link, self._table, self._batchers = link, table, batchers
        self._room = asyncio.Semaphore(begin.window)
        self._outbox: list[Delivery] = []
        self._last_zlib = b""
        self._outbox_size = max(1, begin.window // 2)  # The other half keeps the games going.
        self._gather_seconds = begin.gather_seconds
        self._due_report: asyncio.TimerHandle | None = None
        self._may_play = asyncio.Event()
        self._games: dict[int, asyncio.Task[None]] = {}
        self._next_pulse = 0.0
        self._cpu_seconds = time.process_time()

    async def serve(self) -> None:
        pulsing = asyncio.create_task(self._keep_pulsing())
        try:
            while messages := await self._link.receive():
                for message in messages:
                    self._obey(message)
        finally:
            tasks = [pulsing, *self._games.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _obey(self, message: Message) -> None:
        match message:
            case Play():
                self._start(message)
            case Received():
                for _ in range(message.nb_items):
                    self._room.release()
            case SetPaused(is_paused=True):
                self._may_play.clear()
            case SetPaused():
                self._may_play.set()

    async def wait_for_turn(self) -> None:
        if not self._may_play.is_set():
            await self._may_play.wait()
        # Slow players can keep the loop from its timers for long, though all is well.
        if time.monotonic() >= self._next_pulse:
            self._report()
            await asyncio.sleep(0)

    async def deliver(self, make_item: Callable[[], Item], attempt: int) -> None:
        await self._room.acquire()
        try:
            await self._may_play.wait()
        except asyncio.CancelledError:
            self._room.release()
            raise
        item = make_item()
        self._outbox.append(Delivery(item, attempt).without_repeat_of(self._last_zlib))
        self._last_zlib = item.zlib
        if len(self._outbox) == self._outbox_size:
            self._report()
        elif len(self._outbox) == 1:
            loop = asyncio.get_running_loop()
            self._due_report = loop.call_later(self._gather_seconds, self._report)

    def _report(self, *more: Message) -> None:
        if self._due_report:
            self._due_report.cancel()
        deliveries, self._outbox = self._outbox, []
        self._link.send(self._take_pulse(), *deliveries, *more)

    def _start(self, order: Play) -> None:
        number = order.ticket.game_number
        if earlier := self._games.get(number):
            earlier.cancel()
        self._games[number] = asyncio.create_task(self._play(order))

    async def _play(self, order: Play) -> None:
        try:
            await play_game(self._table, order.ticket, self._batchers, _Outlet(self, order.attempt))
        except Exception as error:
            self._may_play.clear()
            self._report(_describe(error))
        del self._games[order.ticket.game_number]

    async def _keep_pulsing(self) -> None:
        while True:
            self._report()
            await asyncio.sleep(PULSE_SECONDS)

    def _take_pulse(self) -> Pulse:
        self._next_pulse = time.monotonic() + PULSE_SECONDS
        counts = [batcher.take_counts() for batcher in self._batchers.values()]
        cpu_before, self._cpu_seconds = self._cpu_seconds, time.process_time()
        learners_model = self._table.endpoints[0]
        return Pulse(
            self._batchers[learners_model].version if learners_model else 0,
            sum(own.batches for own in counts),
            sum(own.boards for own in counts),
            sum(own.queue_seconds for own in counts),
            sum(own.model_seconds for own in counts),
            self._cpu_seconds - cpu_before,
        )


class _Outlet:
    def __init__(self, worker: _Worker, attempt: int) -> None:
        self.wait_for_turn = worker.wait_for_turn
        self.deliver = functools.partial(worker.deliver, attempt=attempt)
