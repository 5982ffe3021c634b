"""A worker: plays the games that it is dealt, hundreds at a time, on one event loop."""

import asyncio
import dataclasses
import functools
import pickle
import socket
import sys
import time
import traceback
from collections.abc import Callable

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.item import Item
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.generator.worker_messages import (
    Begin,
    Delivery,
    Failure,
    Message,
    MessageSocket,
    Play,
    PlayOn,
    Pulse,
    Received,
    SetPaused,
    SetPins,
)
from diplo_gen.models.inference.batcher import BatchCounts
from diplo_gen.models.inference.batchers import Batchers
from diplo_gen.play.analysing.reanalysis import ReanalysisRequest, reanalyse_game
from diplo_gen.play.episode.episode import play_game
from diplo_gen.play.episode.setup import GameSetup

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
    _, link = await asyncio.get_running_loop().create_unix_connection(
        MessageSocket, sock=connection
    )
    try:
        begin = next(iter(await link.receive()), None)
        if not isinstance(begin, Begin):
            return
        sys.path.extend(entry for entry in begin.import_path if entry not in sys.path)
        spec: RunSpec = pickle.loads(begin.spec)
        setup = dataclasses.replace(spec.make_setup(), cuts=begin.cuts)
        await _Worker(link, setup, begin).serve()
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
    """Owns a task for each game that it has been dealt, and the items that wait to be sent.

    `serve` obeys the generator's messages. Games call `wait_for_turn` and `deliver`, which block
    them while play is paused or too many items are in flight. An exception in one game stops them
    all and is reported. Nothing outlives the process: the generator deals a lost worker's games
    anew.
    """

    def __init__(self, link: MessageSocket, setup: GameSetup, begin: Begin) -> None:
        self._link, self._setup = link, setup
        on_trouble = (lambda trouble: self._report()) if begin.is_patient else None
        hparams = setup.hparams
        self._batchers = Batchers(
            setup.make_codecs(),
            hparams.batch_size,
            on_trouble,
            setup.shapes,
            needs_same_bits=hparams.repeatable,
        )
        self._room = asyncio.Semaphore(begin.most_in_flight)
        self._outbox: list[Delivery] = []
        self._outbox_size = max(
            1, begin.most_in_flight // 2
        )  # The other half keeps the games going.
        self._gather_seconds = begin.gather_seconds
        self._due_report: asyncio.TimerHandle | None = None
        self._may_play = asyncio.Event()
        self._games: dict[int, asyncio.Task[None]] = {}
        self._waiting_at_cuts: dict[int | None, asyncio.Event] = {}  # by game
        self._nb_pauses, self._has_moved = 0, False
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
            await self._batchers.close()

    def _obey(self, message: Message) -> None:
        match message:
            case Play():
                self._start(message)
            case PlayOn():
                self._waiting_at_cuts.pop(message.game_number).set()
            case SetPins():
                self._batchers.set_pins(message.pins)
            case Received():
                for _ in range(message.nb_items):
                    self._room.release()
            case SetPaused(is_paused=True):
                self._set_paused(True)
                self._nb_pauses += 1
                self._report()
            case SetPaused():
                self._set_paused(False)

    def _set_paused(self, is_paused: bool) -> None:
        (self._may_play.clear if is_paused else self._may_play.set)()
        self._batchers.set_paused(is_paused)

    async def wait_for_turn(self) -> None:
        self._has_moved = True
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
        self._outbox.append(Delivery(item, attempt))
        if len(self._outbox) == self._outbox_size:
            self._report()
        elif len(self._outbox) == 1:
            loop = asyncio.get_running_loop()
            self._due_report = loop.call_later(self._gather_seconds, self._report)
        if self._setup.cuts.waits and not item.done_reason:
            self._waiting_at_cuts[item.game_number] = asyncio.Event()
            await self._waiting_at_cuts[item.game_number].wait()

    def _report(self, *more: Message) -> None:
        if self._due_report:
            self._due_report.cancel()
        deliveries, self._outbox = self._outbox, []
        self._link.send(*deliveries, self._take_pulse(), *more)

    def _start(self, order: Play) -> None:
        number = order.request.game_number
        if earlier := self._games.get(number):
            earlier.cancel()
            self._waiting_at_cuts.pop(number, None)
        self._games[number] = asyncio.create_task(self._play(order))

    async def _play(self, order: Play) -> None:
        outlet = _AttemptOutlet(self, order.attempt)
        try:
            if isinstance(order.request, ReanalysisRequest):
                await reanalyse_game(self._setup, order.request, self._batchers, outlet)
            else:
                await play_game(self._setup, order.request, self._batchers, outlet)
        except Exception as error:
            self._set_paused(True)
            self._report(_describe(error))
        del self._games[order.request.game_number]

    async def _keep_pulsing(self) -> None:
        while True:
            self._report()
            await asyncio.sleep(PULSE_SECONDS)

    def _take_pulse(self) -> Pulse:
        self._next_pulse = time.monotonic() + PULSE_SECONDS
        counts = BatchCounts()
        self._batchers.counts.move_to(counts)
        cpu_before, self._cpu_seconds = self._cpu_seconds, time.process_time()
        has_moved, self._has_moved = self._has_moved, False
        cpu_seconds = self._cpu_seconds - cpu_before
        return Pulse(self._nb_pauses, self._batchers.troubles, has_moved, counts, cpu_seconds)


class _AttemptOutlet:
    def __init__(self, worker: _Worker, attempt: int) -> None:
        self.wait_for_turn = worker.wait_for_turn
        self.deliver = functools.partial(worker.deliver, attempt=attempt)
